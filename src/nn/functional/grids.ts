// Sampling images and volumes at the points of a grid, whose coordinates run from -1 to 1.

import { range } from "../../base/arrays.js";
import {
  defineOperator,
  fail,
  M,
  type Node,
  P,
  param,
  requireSameShape,
  requireThat,
  S,
  type Size,
  type Tensor,
} from "../../ops/toolkit/index.js";
import { floatNodes, resultLike } from "./arguments.js";
import { cubic, type Tap, TRIANGLE, tapsAround } from "./filters.js";

const ALIGN_CORNERS = param.flag("alignCorners").or(false);

/** `x` from `low` to `high`, with no gradient at the ends. NaN becomes `low`. */
function clipped(x: Node, low: number, high: Size): Node {
  const top = P.fillLike(x, high);
  return P.where(P.lt(low, x), P.where(P.lt(x, top), x, top), low);
}

/** Where a position along a dimension of `extent` elements takes its value from. */
type Padding = (position: Node, extent: Size, alignCorners: boolean) => Node;

const PADDINGS = {
  zeros: (position) => position,
  border: (position, extent) => clipped(position, 0, S.sub(extent, 1)),
  reflection(position, extent, alignCorners) {
    const [mirror, span] = alignCorners ? [0, S.max(S.sub(extent, 1), 1)] : [-0.5, extent];
    const period = P.fillLike(position, S.mul(span, 2));
    const phase = P.pointwise("fmod", P.pointwise("abs", P.sub(position, mirror)), period);
    const folded = P.where(P.lt(P.mul(phase, 2), period), phase, P.sub(period, phase));
    return clipped(P.add(folded, mirror), 0, S.sub(extent, 1));
  },
} satisfies Record<string, Padding>;

/** A coordinate as a position among `extent` elements. */
function positionOf(coordinate: Node, extent: Size, alignCorners: boolean): Node {
  const span = P.fillLike(coordinate, alignCorners ? S.sub(extent, 1) : extent);
  return P.sub(P.mul(P.add(coordinate, 1), P.mul(span, 0.5)), alignCorners ? 0 : 0.5);
}

/** The weighted sum over the taps of each dimension, with the channels last. `indices` pick from the first dimensions. */
function sampled(x: Node, indices: readonly Node[], [taps, ...others]: readonly Tap[][]): Node {
  if (!taps) return P.gather(x, range(x.shape.length).toSpliced(1, 1), indices);
  const terms = taps.map(({ position, weight }) => {
    const index = P.cast(clipped(position, -1, x.shape[indices.length + 1]), "int64");
    const values = sampled(x, [...indices, index], others);
    return P.mul(values, P.broadcastAlong(weight, values.shape, [weight.shape.length]));
  });
  return terms.reduce(P.add);
}

/**
 * The values of `input`, `[batch, channels, height, width]`, at the points of `grid`, `[batch, rows, columns, 2]`, which
 * holds `x` and then `y`. Volumes have one dimension and one coordinate more. -1 and 1 are the outer edges of the corner
 * elements, or with `alignCorners` their centres.
 */
export const gridSample = defineOperator(
  "gridSample",
  [
    param.tensor("input"),
    param.tensor("grid"),
    param.choice("bilinear", "nearest", "bicubic")("mode").or("bilinear"),
    param.choice("zeros", "border", "reflection")("paddingMode").or("zeros"),
    ALIGN_CORNERS,
  ],
  (input, grid, mode, paddingMode, alignCorners): Tensor => {
    const [batch, , ...extents] = input.sizes;
    const rank = extents.length;
    if (rank !== 2 && (rank !== 3 || mode === "bicubic"))
      fail(
        S.message`"${mode}" needs ${mode === "bicubic" ? "4" : "4 or 5"} dimensions, but input has shape ${input.sizes}`,
      );
    const misfit = S.message`grid must hold ${rank} coordinates for each point of ${batch} grids of ${rank} dimensions, but has shape ${grid.sizes}`;
    requireSameShape(grid.sizes.toSpliced(1, rank), [batch, rank], misfit);
    requireThat(S.gt(S.product(extents), 0), S.message`there is nothing to sample in the shape ${input.sizes}`);

    const nodes = floatNodes({ input, grid });
    const taps = extents.map((extent, dim): Tap[] => {
      const coordinate = P.view(nodes.grid, M.pick(grid.sizes, rank + 1, rank - 1 - dim));
      const centre = positionOf(coordinate, extent, alignCorners);
      const pad = (position: Node) => PADDINGS[paddingMode](position, extent, alignCorners);
      if (mode === "bilinear") return tapsAround(pad(centre), TRIANGLE);
      if (mode === "nearest") return [{ position: P.pointwise("rint", pad(centre)), weight: P.fillLike(centre, 1) }];
      return tapsAround(centre, cubic(-0.75)).map(({ position, weight }) => ({ position: pad(position), weight }));
    });
    const example = P.iotaAlong(taps[0][0].position, 0);
    return resultLike(input, P.moveDim(sampled(nodes.input, [example], taps), rank + 1, 1));
  },
);

/**
 * The grid for `gridSample` that maps an output of shape `size` through the affine matrices `theta`, which are
 * `[batch, 2, 3]`, or for volumes `[batch, 3, 4]`.
 */
export const affineGrid = defineOperator(
  "affineGrid",
  [param.tensor("theta"), param.listOf(param.size)("size"), ALIGN_CORNERS],
  (theta, size, alignCorners): Tensor => {
    const [batch, , ...extents] = size;
    const rank = extents.length;
    if (rank !== 2 && rank !== 3) fail(S.message`size must have 4 or 5 numbers, but is ${size}`);
    for (const extent of size.slice(1)) requireThat(S.gt(extent, 0), S.message`size must be positive, but is ${size}`);
    const wanted = [batch, rank, rank + 1];
    requireSameShape(theta.sizes, wanted, S.message`theta must have shape ${wanted}, but has ${theta.sizes}`);

    const matrices = floatNodes({ theta }).theta;
    const shape = [batch, ...extents, rank];
    const column = (j: number) =>
      P.broadcastAlong(P.view(matrices, M.pick(matrices.shape, 2, j)), shape, range(rank + 1).slice(1));
    const terms = range(rank).map((j) => {
      const at = P.cast(P.iotaAlong({ shape, device: matrices.device }, rank - j), matrices.dtype);
      const last = S.sub(shape[rank - j], 1);
      const span = alignCorners ? S.max(last, 1) : shape[rank - j];
      return P.mul(P.div(P.sub(P.mul(at, 2), P.fillLike(at, last)), P.fillLike(at, span)), column(j));
    });
    return resultLike(theta, [...terms, column(rank)].reduce(P.add));
  },
);
