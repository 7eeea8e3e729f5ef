// Graham's fractional max pooling, whose windows start at pseudorandom strides.

import { range } from "../../base/arrays.js";
import { rand } from "../../ops/creation/random.js";
import { requireFloat } from "../../ops/reduction/span.js";
import {
  defineOperator,
  fail,
  type Node,
  nodeOf,
  P,
  param,
  requireSameShape,
  requireThat,
  S,
  type Size,
  type Tensor,
  tensorOf,
  toNode,
  workingType,
} from "../../ops/toolkit/index.js";

import { forEachDim, requireSpatial } from "./windows.js";

/** Where the window at each of `positions` starts: the last at `latest`, and the others in strides offset by `sample`. */
function startsOf(positions: Node, sample: Node, count: Size, latest: Size): Node {
  const stride = P.div(P.fillLike(sample, latest), P.fillLike(sample, S.max(S.sub(count, 1), 1)));
  const at = (x: Node) => P.cast(P.mul(x, stride), "int64");
  const starts = P.sub(at(P.add(P.cast(positions, sample.dtype), sample)), at(sample));
  return P.where(P.eq(positions, P.fillLike(positions, S.sub(count, 1))), P.fillLike(positions, latest), starts);
}

const fractionalMaxPool = (rank: number) =>
  defineOperator(
    `fractionalMaxPool${rank}d`,
    [
      param.tensor("input"),
      param.ints("kernelSize"),
      param.sizes("outputSize").or(null),
      param.oneOrMore(param.number)("outputRatio").or(null),
      param.flag("returnIndices").or(false),
      param.tensor("randomSamples").or(null),
    ],
    (
      input,
      kernelSize,
      outputSize,
      outputRatio,
      returnIndices,
      randomSamples,
    ): Tensor | [output: Tensor, indices: Tensor] => {
      requireSpatial(input, rank);
      const [extents, taps] = [input.sizes.slice(-rank), forEachDim("kernelSize", kernelSize, rank, 1)];
      if ((outputSize === null) === (outputRatio === null)) fail("give either outputSize or outputRatio");
      const scaled = (ratio: number, dim: number) => Math.floor(input.size(dim - rank) * ratio);
      const counts = forEachDim(
        "outputSize",
        outputSize ?? forEachDim("outputRatio", outputRatio ?? [], rank).map(scaled),
        rank,
        1,
      );
      const latest = extents.map((extent, dim) => S.sub(extent, taps[dim]));
      requireThat(
        S.and(...counts.map((count, dim) => S.le(count, S.add(latest[dim], 1)))),
        S.message`${counts} windows of ${taps} do not fit in ${extents}`,
      );
      const [x, leading] = [nodeOf(input), input.sizes.slice(0, -rank)];
      const [dtype, drawn] = [workingType(requireFloat(x.dtype)), [...[1, ...leading].slice(-2), rank]];
      const given = randomSamples ?? rand(drawn, { dtype, device: x.device });
      requireSameShape(given.sizes, drawn, S.message`randomSamples must have shape ${drawn}, but has ${given.sizes}`);
      const samples = P.reshape(P.stopGradient(toNode(given, dtype, x.device)), [...leading, rank]);
      const positions = range(input.ndim).map((dim) => P.iotaAlong({ ...x, shape: [...leading, ...counts] }, dim));
      const starts = range(rank).map((dim) => {
        // In two dimensions PyTorch has the width's sample first.
        const own = P.reshape(P.slice(samples, leading.length, rank === 2 ? 1 - dim : dim, 1), [
          ...leading,
          ...taps.map(() => 1),
        ]);
        return startsOf(
          positions[leading.length + dim],
          P.broadcast(own, positions[0].shape),
          counts[dim],
          latest[dim],
        );
      });
      const axes = extents.map((extent, dim) => ({
        dim: leading.length + dim,
        extent,
        count: S.add(latest[dim], 1),
        spacing: { taps: taps[dim], stride: 1, dilation: 1, before: 0 },
      }));
      const picked = (all: Node) =>
        tensorOf(P.gather(all, range(input.ndim), [...positions.slice(0, -rank), ...starts]));
      const output: Tensor = picked(P.maxPool(x, axes));
      return returnIndices ? [output, picked(P.argmaxPool(x, axes))] : output;
    },
  );

/**
 * The maxima of `outputSize` windows, or of `outputRatio` times the input's sizes, at random strides over the last two
 * dimensions. `randomSamples`, `[batch, channels, 2]` from 0 up to 1, takes the place of the draws.
 */
export const fractionalMaxPool2d = fractionalMaxPool(2);

/** `fractionalMaxPool2d` in three dimensions. */
export const fractionalMaxPool3d = fractionalMaxPool(3);
