import { rand } from "../../ops/creation/random.js";
import {
  defineMutation,
  fail,
  type Node,
  nodeOf,
  P,
  param,
  S,
  type Shape,
  type Tensor,
} from "../../ops/toolkit/index.js";
import { floatNodes, INPLACE, requireProbability, resultLike, storedIf } from "./arguments.js";

const PARAMETERS = [
  param.tensor("input"),
  param.number("p").or(0.5),
  param.flag("training").or(true),
  INPLACE,
] as const;

/** Which elements of `x` stay. Those that differ only along the last `together` dimensions share their fate. */
function keptOf(x: Node, probability: number, together: number): Node {
  const shape: Shape = x.shape.map((size, dim) => (dim < x.shape.length - together ? size : 1));
  return P.broadcast(P.le(probability, nodeOf(rand(shape, { dtype: "float64", device: x.device }))), x.shape);
}

function drop(input: Tensor, probability: number, training: boolean, inplace: boolean, together = 0): Tensor {
  requireProbability("p", probability);
  if (!training || probability === 0) return input;
  const x = floatNodes({ input }).input;
  if (probability === 1) return storedIf(inplace, input, resultLike(input, P.mul(x, 0)));
  const factors = P.mul(P.cast(keptOf(x, probability, together), x.dtype), 1 / (1 - probability));
  return storedIf(inplace, input, resultLike(input, P.mul(x, factors)));
}

/** In `training`, zeroes each element with probability `p`, and divides the others by `1 - p`. */
export const dropout = defineMutation(
  "dropout",
  PARAMETERS,
  (input, p, training, inplace): Tensor => drop(input, p, training, inplace),
);

const channelDropout = (name: string, ranks: readonly number[], spatialRank: (rank: number) => number) =>
  defineMutation(name, PARAMETERS, (input, p, training, inplace): Tensor => {
    if (!ranks.includes(input.ndim))
      fail(S.message`input must have ${ranks.join(" or ")} dimensions, but has shape ${input.sizes}`);
    return drop(input, p, training, inplace, spatialRank(input.ndim));
  });

/** `dropout` of whole channels of `[batch, channels, length]` or `[channels, length]`. */
export const dropout1d = channelDropout("dropout1d", [2, 3], () => 1);

/** `dropout` of whole channels of `[batch, channels, height, width]`. As in PyTorch, the first dimension is always a batch. */
export const dropout2d = channelDropout("dropout2d", [2, 3, 4], (rank) => rank - 2);

/** `dropout` of whole channels of `[batch, channels, depth, height, width]`, or of one such example. */
export const dropout3d = channelDropout("dropout3d", [4, 5], () => 3);

/** What `selu` tends to far below 0. */
const SATURATION = -1.7580993408473766;

const selfNormalizing = (name: string, spatialRank: (rank: number) => number) =>
  defineMutation(
    name,
    [param.tensor("input"), param.number("p").or(0.5), param.flag("training").or(false), INPLACE],
    (input, p, training, inplace): Tensor => {
      if (!training || !(p > 0 && p < 1)) return drop(input, p, training, inplace);
      const x = floatNodes({ input }).input;
      const dropped = P.where(keptOf(x, p, spatialRank(input.ndim)), x, SATURATION);
      const deviation = Math.sqrt((1 - p) * (1 + p * SATURATION ** 2));
      return storedIf(inplace, input, resultLike(input, P.div(P.sub(dropped, p * SATURATION), deviation)));
    },
  );

/** The `dropout` for `selu`, which keeps a mean of 0 and a variance of 1. */
export const alphaDropout = selfNormalizing("alphaDropout", () => 0);

/** `alphaDropout` of whole channels of `[batch, channels, ...]`. */
export const featureAlphaDropout = selfNormalizing("featureAlphaDropout", (rank) => rank - 2);

/** `leakyRelu` with a slope from `lower` to `upper`: in `training` a random one for each element, and else their mean. */
export const rrelu = defineMutation(
  "rrelu",
  [
    param.tensor("input"),
    param.number("lower").or(1 / 8),
    param.number("upper").or(1 / 3),
    param.flag("training").or(false),
    INPLACE,
  ],
  (input, lower, upper, training, inplace): Tensor => {
    if (!(lower <= upper)) fail(`lower, ${lower}, can't be greater than upper, ${upper}`, RangeError);
    const x = floatNodes({ input }).input;
    const share = training ? nodeOf(rand(x.shape, { dtype: x.dtype, device: x.device })) : P.fillLike(x, 0.5);
    const slopes = P.add(P.mul(share, upper - lower), lower);
    return storedIf(inplace, input, resultLike(input, P.where(P.lt(0, x), x, P.mul(x, slopes))));
  },
);
