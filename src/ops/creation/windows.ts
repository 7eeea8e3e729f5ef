// The windows that taper a frame of a signal. A `periodic` one is the symmetric window of one more point, less its last.

import type { Device } from "../../base/device.js";
import { type DType, isFloat } from "../../base/dtype.js";
import {
  DEFAULT_FLOAT,
  fail,
  type Node,
  newType,
  P,
  param,
  S,
  type Size,
  type Tensor,
  tensorOf,
} from "../toolkit/index.js";
import { defineFactory, PLACEMENT } from "./placement.js";

const LENGTH = [param.size("windowLength"), param.flag("periodic").or(true)] as const;

/** `shape` gives the height at each share of the way through the window. */
function tapered(
  length: Size,
  periodic: boolean,
  dtype: DType | null,
  device: Device | null,
  shape: (share: Node) => Node,
) {
  const type = newType([length], dtype ?? DEFAULT_FLOAT, device);
  if (!isFloat(type.dtype)) fail(`dtype must be a float, but is ${type.dtype}`, TypeError);
  const at = P.cast(P.iota(length, type.device), "float64");
  const heights = shape(P.div(at, P.fillLike(at, S.sub(length, Number(!periodic)))));
  return tensorOf(P.cast(P.where(P.fillLike(at, S.eq(length, 1), "bool"), 1, heights), type.dtype));
}

/** A sum of cosines that turn 0, 1, 2, … times, with these amplitudes. */
const cosines =
  (...amplitudes: number[]) =>
  (share: Node): Node =>
    amplitudes.map((each, turns) => P.mul(P.pointwise("cos", P.mul(share, 2 * Math.PI * turns)), each)).reduce(P.add);

const window = (name: string, shape: (share: Node) => Node) =>
  defineFactory(
    name,
    [...LENGTH, ...PLACEMENT],
    (windowLength, periodic, dtype, device): Tensor => tapered(windowLength, periodic, dtype, device, shape),
  );

/** One period of a cosine, from 0 up to 1 and back. */
export const hannWindow = window("hannWindow", cosines(0.5, -0.5));

/** A window of two cosines, with lower side lobes than `hannWindow`. */
export const blackmanWindow = window("blackmanWindow", cosines(0.42, -0.5, 0.08));

/** A triangle, from 0 up to 1 and back. */
export const bartlettWindow = window("bartlettWindow", (share) =>
  P.sub(1, P.pointwise("abs", P.sub(P.mul(share, 2), 1))),
);

/** `alpha - beta * cos(t)` over one period. */
export const hammingWindow = defineFactory(
  "hammingWindow",
  [...LENGTH, param.number("alpha").or(0.54), param.number("beta").or(0.46), ...PLACEMENT],
  (windowLength, periodic, alpha, beta, dtype, device): Tensor =>
    tapered(windowLength, periodic, dtype, device, cosines(alpha, -beta)),
);
