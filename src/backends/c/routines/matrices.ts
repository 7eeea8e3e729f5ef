// What the two ways of multiplying matrices share.

import { type DType, isHalf } from "../../../base/dtype.js";
import type { Target } from "../../../host/vector-units.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import type { Scalars } from "../scalars.js";
import { load, store } from "../simd/memory.js";
import { bytesOf, type Lane, laneOf, Vectors } from "../simd/vectors.js";

/** The arithmetic of a product. In C an `Element` is read, a `Real` is added up, and a `Result` is written. */
export class Arithmetic {
  readonly lane: Lane;
  readonly v: Vectors;

  constructor(
    readonly dtype: DType,
    readonly outDtype: DType,
    scalars: Scalars,
    readonly target: Target,
  ) {
    this.lane = laneOf(dtype);
    this.v = new Vectors(scalars, target, target.vectorBytes / bytesOf(this.lane));
  }

  /** Types, functions on vectors, and `read_product`, which takes the arguments that `NativeBackend` gives. */
  declarations(): string {
    const { v, dtype, outDtype, lane } = this;
    const real = isHalf(dtype) ? "float32" : dtype;
    const loader = (
      suffix: string,
      type: string,
      stored: DType,
    ): string => `INLINE Vector load_${suffix}(const ${type} *p, i64 count) {
  return count >= LANES ? ${load(v, stored, "p")} : ${load(v, stored, "p", v.firstLanes("count"))};
}`;
    const storer = (
      suffix: string,
      type: string,
      stored: DType,
    ): string => `INLINE void store_${suffix}(${type} *p, Vector x, i64 count) {
  if (count >= LANES) ${store(v, stored, "p", "x")};
  else ${store(v, stored, "p", "x", v.firstLanes("count"))};
}`;
    return `#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

typedef ${TYPE_NAMES[dtype]} Element;
typedef ${lane} Real;
typedef ${TYPE_NAMES[outDtype]} Result;
typedef ${v.type(lane)} Vector;
enum { LANES = ${v.lanes}, WIDENS = sizeof(Element) < sizeof(Real), ROUNDS = sizeof(Result) < sizeof(Real) };

INLINE i64 least(i64 a, i64 b) { return a < b ? a : b; }
INLINE i64 parts(i64 whole, i64 part) { return (whole + part - 1) / part; }
INLINE Real to_real(Element x) { return ${v.scalars.decode(dtype, "x")}; }
INLINE Result to_result(Real x) { return ${v.scalars.encode(outDtype, "x")}; }
INLINE Vector splat(Real x) { return ${v.splat(lane, "x")}; }
INLINE Vector multiply_add(Vector a, Vector b, Vector c) { return ${v.fma(lane, "a", "b", "c")}; }

// These touch the first count lanes, which may be all or none.
${loader("elements", "Element", dtype)}
${loader("reals", "Real", real)}
${storer("reals", "Real", real)}
${storer("results", "Result", outDtype)}

typedef struct { const Element *data; i64 batch_stride, row_stride, column_stride; } Matrices;
typedef struct { i64 batch, m, n, k; Matrices a, b; Result *out; } Product;

INLINE Matrices read_matrices(const f64 *arguments) {
  return (Matrices){POINTER(arguments[0]), arguments[1], arguments[2], arguments[3]};
}

INLINE Product read_product(const Call *call) {
  const f64 *x = call->arguments;
  return (Product){x[0], x[1], x[2], x[3], read_matrices(x + 4), read_matrices(x + 8), POINTER(x[12])};
}`;
  }
}
