// Complex numbers. Primitives that move or add elements take them as they are. All other arithmetic is done on their
// parts, which gives PyTorch's gradients: that of the real part, plus `i` times that of the imaginary one.

import { complexTypeOf, type DType, isComplex, realTypeOf } from "../base/dtype.js";
import { UsageTypeError } from "../base/errors.js";
import { build, currentOrigin } from "../ir/graph.js";
import { is, type Node, type Primitive, rankOf } from "../ir/node.js";
import * as M from "../sizes/index-map.js";
import { stopGradient } from "./markers.js";
import { add, and, cast, div, eq, lt, mul, ne, neg, or, type PointwiseOp, pointwise, sub, where } from "./pointwise.js";
import { fillLike } from "./sources.js";
import { concat, reshape, view } from "./views.js";

export type Parts = [real: Node, imaginary: Node];

/** `(real, imaginary)`. */
export const COMPLEX: Primitive<undefined> = {
  name: "complex",
  elementwise: true,
  alike: { dtypes: 2, ranks: 2 },
  type: ([real]) => ({ ...real, dtype: complexTypeOf(real.dtype) }),
  gradient: (cotangent, _, operand) => partsOf(cotangent)[operand],
  batch: (_, __, { all }) => complex(...(all() as Parts)),
  element: null,
};

export const complex = (real: Node, imaginary: Node): Node => build(COMPLEX, [real, imaginary], undefined);

/** The real part, or with a `position` of 1 the imaginary one. */
export const PART: Primitive<{ position: number }> = {
  name: "part",
  elementwise: true,
  type: ([z]) => ({ ...z, dtype: realTypeOf(z.dtype) }),
  simplify: ([z], { position }) => (is(z, COMPLEX) ? z.operands[position] : undefined),
  gradient(cotangent, { attributes: { position } }) {
    const zero = fillLike(cotangent, 0);
    return position === 0 ? complex(cotangent, zero) : complex(zero, cotangent);
  },
  batch: ([z], { position }) => partsOf(z)[position],
  element: null,
};

export const partsOf = (z: Node): Parts =>
  isComplex(z.dtype) ? ([0, 1].map((position) => build(PART, [z], { position })) as Parts) : [z, fillLike(z, 0)];

/** The parts along a new last dimension, which is how they lie in memory. */
export function toPairs(z: Node): Node {
  const columns = partsOf(z).map((part) => reshape(part, [...z.shape, 1]));
  return concat(columns, rankOf(z));
}

export const fromPairs = (pairs: Node): Node =>
  complex(...([0, 1].map((position) => view(pairs, M.pick(pairs.shape, rankOf(pairs) - 1, position))) as Parts));

export function conjugate(z: Node): Node {
  if (!isComplex(z.dtype)) return z;
  const [real, imaginary] = partsOf(z);
  return complex(real, neg(imaginary));
}

/** One that would drop the imaginary part comes from a definition that took its operand for an integer, and so throws. */
export function castComplex(x: Node, dtype: DType): Node {
  if (x.dtype === dtype) return x;
  if (!isComplex(dtype) && dtype !== "bool") refuseComplex();
  const [real, imaginary] = partsOf(x).map((part) => cast(part, realTypeOf(dtype)));
  return isComplex(dtype) ? complex(real, imaginary) : or(real, imaginary);
}

/** The product of `x` and `y`, given that of real tensors. */
export function multiplyComplex(x: Node, y: Node, times: (a: Node, b: Node) => Node): Node {
  const [[a, b], [c, d]] = [partsOf(x), partsOf(y)];
  return complex(sub(times(a, c), times(b, d)), add(times(a, d), times(b, c)));
}

/** The greater magnitude of the parts. It is a constant to derivatives, and never 0 or infinite. */
export function scaleOf([real, imaginary]: Parts): Node {
  const greater = stopGradient(pointwise("max", pointwise("abs", real), pointwise("abs", imaginary)));
  return where(and(lt(0, greater), lt(greater, Number.POSITIVE_INFINITY)), greater, 1);
}

/** The divisor is scaled, so that its squares neither overflow nor vanish. */
function divide(x: Node, y: Node): Node {
  const [[a, b], scale] = [partsOf(x), scaleOf(partsOf(y))];
  const [c, d] = partsOf(y).map((part) => div(part, scale));
  const norm = add(mul(c, c), mul(d, d));
  const [isZero, safe] = [eq(norm, 0), where(eq(norm, 0), 1, norm)];
  const part = (own: Node, product: Node) => div(div(where(isZero, own, product), safe), where(isZero, 0, scale));
  return complex(part(a, add(mul(a, c), mul(b, d))), part(b, sub(mul(b, c), mul(a, d))));
}

const compare = (op: typeof eq, x: Node, y: Node) => partsOf(x).map((part, i) => op(part, partsOf(y)[i])) as Parts;

const ARITHMETIC: Partial<Record<PointwiseOp, (x: Node, y: Node) => Node>> = {
  mul: (x, y) => multiplyComplex(x, y, mul),
  div: divide,
  eq: (x, y) => and(...compare(eq, x, y)),
  ne: (x, y) => or(...compare(ne, x, y)),
};

/** `op` on complex operands, unless its primitive takes them as they are. */
export function complexArithmetic(op: PointwiseOp, [x, y]: readonly Node[]): Node | undefined {
  if (op === "add" || op === "sub" || op === "neg" || op === "where") return undefined;
  return (ARITHMETIC[op] ?? refuseComplex)(x, y);
}

export function refuseComplex(): never {
  throw new UsageTypeError(
    `${currentOrigin()?.operator ?? "fulmen"}: it is not defined for complex numbers; use their abs(), real or imag`,
  );
}
