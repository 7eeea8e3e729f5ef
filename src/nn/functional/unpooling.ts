import { range } from "../../base/arrays.js";
import { extentCovered } from "../../composites/windows.js";
import {
  checkIndices,
  defineOperator,
  indexNode,
  nodeOf,
  P,
  param,
  requireSameShape,
  requireThat,
  S,
  type Tensor,
  tensorOf,
} from "../../ops/toolkit/index.js";
import { forEachDim, requireSpatial, slidingsOf, spatialSizes } from "./windows.js";

const maxUnpool = (rank: number) =>
  defineOperator(
    `maxUnpool${rank}d`,
    [
      param.tensor("input"),
      param.tensor("indices"),
      param.ints("kernelSize"),
      param.ints("stride").or(null),
      param.ints("padding").or([0]),
      param.sizes("outputSize").or(null),
    ],
    (input, indices, kernelSize, stride, padding, outputSize): Tensor => {
      requireSpatial(input, rank);
      const misfit = S.message`indices must have the shape of input, ${input.sizes}, but has ${indices.sizes}`;
      requireSameShape(indices.sizes, input.sizes, misfit);
      const taps = forEachDim("kernelSize", kernelSize, rank, 1);
      const slidings = slidingsOf(taps, { stride: stride ?? taps, padding, dilation: [1] });
      const [leading, counts] = [input.sizes.slice(0, -rank), input.sizes.slice(-rank)];
      const covered = slidings.map((sliding, dim) => extentCovered(counts[dim], sliding));
      const extents = outputSize ? spatialSizes(outputSize, input.ndim, rank) : covered;
      for (const [dim, { stride }] of slidings.entries()) {
        const excess = S.sub(extents[dim], covered[dim]);
        requireThat(
          S.and(S.ge(extents[dim], 0), S.lt(S.max(excess, S.neg(excess)), stride)),
          S.message`the output's sizes, ${extents}, can't be negative, and must be less than a stride from ${covered}`,
        );
      }
      const [x, area] = [nodeOf(input), S.product(extents)];
      const places = checkIndices(indexNode(indices, input.device, "indices"), area, leading.length, false);
      const planes = P.fill(0, { ...x, shape: [...leading, area] });
      const at = [...leading.map((_, dim) => P.iotaAlong(places, dim)), places];
      return tensorOf(P.reshape(P.scatter(planes, range(at.length), at, x), [...leading, ...extents]));
    },
  );

/** Puts the maxima of `maxPool1d` back at their `indices`, among zeros. */
export const maxUnpool1d = maxUnpool(1);

/** Puts the maxima of `maxPool2d` back at their `indices`, among zeros. */
export const maxUnpool2d = maxUnpool(2);

/** Puts the maxima of `maxPool3d` back at their `indices`, among zeros. */
export const maxUnpool3d = maxUnpool(3);
