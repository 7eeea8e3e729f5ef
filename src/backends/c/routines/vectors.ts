// Hand-written C on vectors of floats, made for its dtypes and the vector unit.

import { type DType, isHalf } from "../../../base/dtype.js";
import { INT64, variable } from "../../../codegen/low/expressions.js";
import { elementary, interleaved } from "../../../codegen/math/elementary.js";
import { philox } from "../../../codegen/math/philox.js";
import { fold } from "../../../codegen/simd/lower/accumulator.js";
import { firstLanes } from "../../../codegen/simd/lower/operations.js";
import type { CpuTarget } from "../../../host/vector-units.js";
import { valueTypeOf } from "../../../kernel/scalar-ops.js";
import { Definitions } from "../../c-family/definitions.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import ROUTINE_H from "../native/routine.h.js";
import { simdTargetOf } from "../render/kernel.js";
import { CPrinter } from "../render/printer.js";
import { load, store } from "../simd/memory.js";
import { transposeSquare } from "../simd/permutations.js";
import { bytesOf, laneOf } from "../simd/vectors.js";
import { nativeUnit, type Unit } from "../unit.js";

/** Defines what native/vectors.h declares. It has the same include guard, and so takes that header's place. */
function vectorsHeader(dtype: DType, outDtype: DType, printer: CPrinter): string {
  const { target } = printer;
  const lane = laneOf(dtype);
  const real = isHalf(dtype) ? "float32" : dtype;
  const v = printer.vectors({ lanes: target.vectorBytes / bytesOf(lane) });
  const mask = printer.expression(firstLanes(variable("count", INT64), v.lanes));
  const type = { element: valueTypeOf(dtype), lanes: v.lanes };
  const sum = printer.subroutine(fold("add", type));
  const exp = printer.subroutine(elementary("softmaxExp", type, simdTargetOf(target)));
  const exps = printer.subroutine(interleaved("softmaxExp", type, simdTargetOf(target), 4));
  const loads = (stored: DType): string =>
    `return count >= ${v.lanes} ? ${load(v, stored, "p")} : ${load(v, stored, "p", mask)};`;
  const stores = (stored: DType): string =>
    `if (count >= ${v.lanes}) ${store(v, stored, "p", "x")}; else ${store(v, stored, "p", "x", mask)};`;
  return `#define FULMEN_VECTORS_H
typedef ${TYPE_NAMES[dtype]} Element;
typedef ${lane} Real;
typedef ${TYPE_NAMES[outDtype]} Result;
typedef ${v.type(lane)} Vector;
enum { VECTOR_REGISTERS = ${target.registers} };
INLINE Real to_real(Element x) { return ${isHalf(dtype) ? printer.decode(dtype, "x") : "x"}; }
INLINE Result to_result(Real x) { return ${isHalf(outDtype) ? printer.encode(outDtype, "x") : "x"}; }
INLINE Vector splat(Real x) { return ${v.splat(lane, "x")}; }
INLINE Vector multiply_add(Vector a, Vector b, Vector c) { return ${v.fma(lane, "a", "b", "c")}; }
INLINE Real sum_lanes(Vector x) { return ${sum}(x); }
INLINE Vector weight_of(Vector x) { return ${exp}(x); }
INLINE void four_weights_of(Vector *x) { ${exps}(x, x + 1, x + 2, x + 3); }
INLINE void transpose(Vector *x) { ${transposeSquare(v, lane)}(x); }
INLINE Vector load_elements(const Element *p, i64 count) { ${loads(dtype)} }
INLINE Vector load_reals(const Real *p, i64 count) { ${loads(real)} }
INLINE void store_reals(Real *p, Vector x, i64 count) { ${stores(real)} }
INLINE void store_results(Result *p, Vector x, i64 count) { ${stores(outDtype)} }
`;
}

/** Defines what native/vectors.h declares for random numbers. */
function randomHeader(printer: CPrinter): string {
  const v = printer.vectors({ lanes: printer.target.vectorBytes / 8 });
  return `typedef ${v.type("i64")} Counters;
typedef ${v.type("f64")} Uniforms;
#define philox ${printer.subroutine(philox(v.lanes))}
`;
}

/** The function `entry` of a file that includes native/vectors.h. */
export function vectorUnit(
  entry: string,
  source: string,
  dtype: DType,
  target: CpuTarget,
  outDtype: DType,
  isRandom = false,
): Unit {
  const definitions = new Definitions();
  const printer = new CPrinter(definitions, target);
  const header = vectorsHeader(dtype, outDtype, printer) + (isRandom ? randomHeader(printer) : "");
  return { ...nativeUnit(entry, ROUTINE_H + header + source), definitions };
}
