// Signs, rounding and other functions of one element that keep its dtype.

import { isFloat } from "../../base/dtype.js";
import { definePointwise, elementwise, type Node, P, param, type Tensor } from "../toolkit/index.js";
import { anyType, floats, numbers, unary } from "./define.js";
import { finfo } from "./dtypes.js";
import { flatIn, magnitude } from "./formulas.js";

/** `-input`. */
export const neg = unary("neg", numbers, P.neg);
/** `input`, unchanged. */
export const positive = unary("positive", numbers, (x) => x);
/** The absolute value. */
export const abs = unary("abs", numbers, magnitude);
/** `max(input, 0)`. */
export const relu = unary("relu", numbers, (x) => P.where(P.le(x, 0), 0, x));

const signOf = (x: Node): Node => (x.dtype === "bool" ? x : flatIn(x, P.sign(x)));

/** -1, 0 or 1, as the element is negative, zero or positive. NaN gives 0. */
export const sign = unary("sign", anyType, signOf);
/** `sign`, which also takes a complex number, and divides it by its magnitude. */
export const sgn = unary("sgn", anyType, signOf);

const rounding = (op: P.PointwiseOp) => (x: Node) => (isFloat(x.dtype) ? P.pointwise(op, x) : x);

/** Rounds down. */
export const floor = unary("floor", numbers, rounding("floor"));
/** Rounds up. */
export const ceil = unary("ceil", numbers, rounding("ceil"));
/** Rounds towards zero. */
export const trunc = unary("trunc", numbers, rounding("trunc"));
/** What `trunc` takes away. */
export const frac = unary("frac", floats, (x) => P.sub(x, P.pointwise("trunc", x)));

/** Rounds to `decimals` places, which may be negative. Ties go to the even neighbour. */
export const round = definePointwise(
  "round",
  [param.tensor("input"), param.int("decimals").or(0)],
  (input, decimals): Tensor => {
    if (decimals === 0) return elementwise([input], numbers(input.dtype), rounding("rint"));
    const [there, back] = decimals > 0 ? [P.mul, P.div] : [P.div, P.mul];
    const scale = 10 ** Math.abs(decimals);
    return elementwise([input], floats(input.dtype), (x) => back(P.pointwise("rint", there(x, scale)), scale));
  },
);

/** Replaces NaN and the infinities: by default with 0, and the greatest and least finite values of the dtype. */
export const nanToNum = definePointwise(
  "nanToNum",
  [param.tensor("input"), param.scalar("nan").or(0), param.scalar("posinf").or(null), param.scalar("neginf").or(null)],
  (input, nan, posinf, neginf): Tensor => {
    if (!isFloat(input.dtype)) return input;
    const { min, max } = finfo(input.dtype);
    return elementwise([input, nan, posinf ?? max, neginf ?? min], input.dtype, (x, neither, high, low) =>
      P.where(P.isNotANumber(x), neither, P.where(P.eq(x, Infinity), high, P.where(P.eq(x, -Infinity), low, x))),
    );
  },
);
