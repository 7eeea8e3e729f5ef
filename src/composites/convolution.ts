// Convolutions decompose into matmuls: one for each group, between the weights and the windows of the whole batch.

import { inverse, range } from "../base/arrays.js";
import { workingType } from "../base/dtype.js";
import { mapShape, type Node } from "../ir/node.js";
import * as P from "../primitives/index.js";
import type { Shape, Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import { defineWithBackward } from "./backward.js";
import { overlapped, type Sliding, windowed } from "./windows.js";

export interface ConvolutionAttributes {
  readonly groups: number;
  /** For each spatial dimension, how the windows lie: on the input, or if it `isTransposed`, on the result. */
  readonly slidings: readonly Sliding[];
  /** The result's spatial sizes. */
  readonly extents: Shape;
  readonly isTransposed: boolean;
}

/** The order of a tensor of this rank in which the channels of one place, or of one tap, are neighbours. */
export const channelsLast = (rank: number): number[] => [0, ...range(rank).slice(2), 1];

/** The order that makes `[batch, channels, ...counts, ...taps]` into `[channels, ...taps, batch, ...counts]`. */
const columnOrder = (rank: number): number[] => [
  1,
  ...range(rank).map((d) => 2 + rank + d),
  0,
  ...range(rank).map((d) => 2 + d),
];

const swapFirstTwo = (x: Node): Node => P.moveDim(x, 0, 1);

/** `weight` as a matrix for each group. */
function groupMatrices(weight: Node, groups: number): Node {
  const [first, ...others] = weight.shape;
  return P.reshape(weight, [groups, S.floorDiv(first, groups), S.product(others)]);
}

/** Those of the result. */
export const channelsOf = ({ shape }: Node, { groups, isTransposed }: ConvolutionAttributes): Size =>
  isTransposed ? S.mul(shape[1], groups) : shape[0];

function correlate(x: Node, weight: Node, { groups, slidings, extents }: ConvolutionAttributes): Node {
  const matrices = groupMatrices(weight, groups);
  const places = [x.shape[0], ...extents];
  const columns = P.permute(windowed(x, slidings, extents), columnOrder(slidings.length));
  const rows = P.multiplyMatrices(matrices, P.reshape(columns, [groups, matrices.shape[2], S.product(places)]));
  return swapFirstTwo(P.reshape(rows, [weight.shape[0], ...places]));
}

function correlateTransposed(x: Node, weight: Node, attributes: ConvolutionAttributes): Node {
  const { groups, slidings, extents } = attributes;
  const matrices = groupMatrices(weight, groups);
  const places = x.shape.toSpliced(1, 1);
  const rows = P.reshape(swapFirstTwo(x), [groups, matrices.shape[1], S.product(places)]);
  const columns = P.multiplyMatrices(P.moveDim(matrices, 1, 2), rows);
  const shape = [channelsOf(weight, attributes), ...weight.shape.slice(2), ...places];
  return overlapped(P.permute(P.reshape(columns, shape), inverse(columnOrder(slidings.length))), slidings, extents);
}

/**
 * Of an input `[batch, channels, ...sizes]`, a weight and an optional bias `[out]`, all of one dtype:
 * `[batch, out, ...extents]`. The weight is `[out, channels / groups, ...taps]`, or if it `isTransposed`,
 * `[channels, out / groups, ...taps]`. The input may have any strides, so a routine sees channels-last as it is.
 */
export const convolution: P.CompositeBuilder<ConvolutionAttributes> = defineWithBackward<ConvolutionAttributes>(
  {
    name: "convolution",
    type: ([x, weight], attributes) => ({
      ...x,
      shape: [x.shape[0], channelsOf(weight, attributes), ...attributes.extents],
    }),
    decompose(operands, attributes) {
      const [x, weight, bias] = operands.map((operand) => P.cast(operand, workingType(operand.dtype)));
      const sums = (attributes.isTransposed ? correlateTransposed : correlate)(x, weight, attributes);
      const others = range(sums.shape.length).toSpliced(1, 1);
      return P.cast(bias ? P.add(sums, P.broadcastAlong(bias, sums.shape, others)) : sums, operands[0].dtype);
    },
    // Examples that share the weights are one longer batch.
    batch([x, ...shared], attributes, { mapped }) {
      if (mapped.includes(true, 1)) return undefined;
      const [examples, batch, ...image] = x.shape;
      const all = convolution([P.reshape(x, [S.mul(examples, batch), ...image]), ...shared], attributes);
      return P.reshape(all, [examples, batch, ...all.shape.slice(1)]);
    },
    mapNumbers: (attributes, replace) => ({ ...attributes, extents: mapShape(attributes.extents, replace) }),
    call: { layouts: ["strided", "contiguous", "contiguous"] },
  },
  { cotangent: "strided", savesResults: false },
);
