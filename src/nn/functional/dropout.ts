import { rand } from "../../ops/creation/random.js";
import { defineMutation, fail, type Node, nodeOf, P, p, S, type Shape, type Tensor } from "../../ops/toolkit/index.js";
import { floatNodes, INPLACE, requireProbability, resultLike, storedIf } from "./arguments.js";

const PARAMETERS = [p.tensor("input"), p.number("p").or(0.5), p.flag("training").or(true), INPLACE] as const;

/** Drops together the elements that differ only along the last `together` dimensions. */
function drop(input: Tensor, probability: number, training: boolean, inplace: boolean, together = 0): Tensor {
  requireProbability("p", probability);
  if (!training || probability === 0) return input;
  const x = floatNodes({ input }).input;
  if (probability === 1) return storedIf(inplace, input, resultLike(input, P.mul(x, 0)));
  const shape: Shape = x.shape.map((size, dim) => (dim < input.ndim - together ? size : 1));
  const isKept: Node = P.le(probability, nodeOf(rand(shape, { dtype: "float64", device: x.device })));
  const factors = P.mul(P.cast(isKept, x.dtype), 1 / (1 - probability));
  return storedIf(inplace, input, resultLike(input, P.mul(x, P.broadcast(factors, x.shape))));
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
