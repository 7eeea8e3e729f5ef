// When a number counts as right.

import * as torch from "../../dist/index.js";

/** Rounding errors that a chain of a few operations may add up to, in units of the last place. */
const ULPS = { float32: 256, float16: 4, bfloat16: 4 };

/** How far a result may be from `want`, where it comes from a sum of terms as large as `scale`. */
export function toleranceFor(want, scale, dtype) {
  const { eps, tiny } = torch.finfo(dtype);
  return ULPS[dtype] * eps * Math.max(Math.abs(want), scale, tiny / eps ** Number(dtype !== "float16"));
}

export const isWithin = (got, want, tolerance) =>
  Number.isFinite(want) ? Math.abs(got - want) <= tolerance : Object.is(got, want);

/**
 * What is wrong with `got`, if anything. PyTorch gave `same` in that dtype, and `exact` in float64. Either will do, and
 * so will a number that is as near to the second as the first is.
 */
export function faultOf(got, same, exact, scale, dtype) {
  const rounded = Math.abs(exact) > torch.finfo(dtype).max ? exact * Infinity : exact;
  if (Number.isNaN(same) || [same, rounded].some((want) => isWithin(got, want, toleranceFor(want, scale, dtype))))
    return undefined;
  // A formula such as `y * (1 - y)` cancels in float64 too.
  if (exact === 0 && Math.abs(got) < Number.EPSILON) return undefined;
  if (!Number.isFinite(same)) return Number.isFinite(got) && Number.isFinite(rounded) ? undefined : "pole";
  if (!Number.isFinite(got)) return "not finite";
  return Math.abs(got - exact) <= 4 * Math.abs(same - exact) && Number.isFinite(exact) ? undefined : "inexact";
}
