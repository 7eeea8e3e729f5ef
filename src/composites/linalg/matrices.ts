// What the factorizations are written with. Matrices are the last two dimensions of a node, and vectors the last one.

import { range } from "../../base/arrays.js";
import { type FloatDType, FRACTION_BITS } from "../../base/dtype.js";
import type { Node, TensorType } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import type { Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";
import * as M from "../../sizes/index-map.js";
import { only } from "../../transforms/bodies.js";
import { clock, whileLoop } from "../../transforms/control-flow.js";
import { padded } from "../windows.js";

export const lastDim = (x: TensorType): number => x.shape.length - 1;
export const heightOf = (x: TensorType): Size => x.shape[lastDim(x) - 1];
export const widthOf = (x: TensorType): Size => x.shape[lastDim(x)];
export const shortSideOf = (x: TensorType): Size => S.min(heightOf(x), widthOf(x));

/** The type with `sizes` in place of each matrix of `x`. */
export const perMatrix = (x: TensorType, sizes: readonly Size[], dtype = x.dtype): TensorType => ({
  dtype,
  device: x.device,
  shape: [...x.shape.slice(0, -2), ...sizes],
});

export const epsilonOf = ({ dtype }: TensorType): number => 2 ** -FRACTION_BITS[dtype as FloatDType];

export const rowNumbers = (x: TensorType): Node => P.iotaAlong(x, lastDim(x) - 1);
export const columnNumbers = (x: TensorType): Node => P.iotaAlong(x, lastDim(x));

/** Matrices whose element `(i, j)` is `vector[i]`. */
export const byRow = (vector: Node, like: TensorType): Node => P.broadcastAlong(vector, like.shape, [lastDim(like)]);

/** Matrices whose element `(i, j)` is `vector[j]`. */
export const byColumn = (vector: Node, like: TensorType): Node =>
  P.broadcastAlong(vector, like.shape, [lastDim(like) - 1]);

/** Repeats `values` over the further last dimensions of `like`. */
export const spread = (values: Node, like: TensorType): Node =>
  P.broadcastAlong(values, like.shape, range(like.shape.length).slice(values.shape.length));

export const magnitude = (x: Node): Node => P.pointwise("abs", x);
export const squareRoot = (x: Node): Node => P.pointwise("sqrt", x);
export const orOne = (divisor: Node): Node => P.where(P.eq(divisor, 0), 1, divisor);
export const rowSums = (x: Node): Node => P.reduce("add", x, [lastDim(x)]);
export const rowMaxima = (x: Node): Node => P.reduce("max", x, [lastDim(x)]);
export const largestMagnitude = (x: Node): Node => P.reduce("max", magnitude(x), [lastDim(x) - 1, lastDim(x)]);

export const mT = (x: Node): Node => P.moveDim(x, lastDim(x), lastDim(x) - 1);
export const times = (...matrices: Node[]): Node => matrices.reduce((a, b) => P.multiplyMatrices(a, b));

export const onDiagonal = (x: TensorType): Node => P.eq(rowNumbers(x), columnNumbers(x));
export const belowDiagonal = (x: TensorType): Node => P.lt(columnNumbers(x), rowNumbers(x));
export const identityLike = (x: TensorType): Node => P.cast(onDiagonal(x), x.dtype);
export const upperPart = (x: Node): Node => P.where(belowDiagonal(x), 0, x);
export const strictLowerPart = (x: Node): Node => P.where(belowDiagonal(x), x, 0);
export const unitLowerPart = (x: Node): Node => P.where(belowDiagonal(x), x, identityLike(x));
export const mirroredUpper = (x: Node): Node => P.where(belowDiagonal(x), mT(x), x);

export const diagonalOf = (x: Node): Node =>
  P.view(x, { ...M.diagonal(x.shape, lastDim(x) - 1, lastDim(x), 0), shape: perMatrix(x, [shortSideOf(x)]).shape });

/** The top left corner of each matrix. */
export const corner = (x: Node, height: Size, width: Size): Node =>
  P.slice(P.slice(x, lastDim(x) - 1, 0, height), lastDim(x), 0, width);

/** The same, with zeros where the matrix ends first. */
export const resized = (x: Node, height: Size, width: Size): Node =>
  padded(x, [
    [0, S.sub(height, heightOf(x))],
    [0, S.sub(width, widthOf(x))],
  ]);

/** These take a 0-d position. */
export const rowAt = (x: Node, k: Node): Node => P.gather(x, [lastDim(x) - 1], [k]);
export const columnAt = (x: Node, k: Node): Node => P.gather(x, [lastDim(x)], [k]);

/** Where `positions` are `k`, and where they are past it. */
export const isAt = (positions: Node, k: Node): Node => P.eq(positions, spread(k, positions));
export const isPast = (positions: Node, k: Node): Node => P.lt(spread(k, positions), positions);

const rowIndices = (order: Node): [dims: number[], indices: Node[]] => [
  range(order.shape.length),
  [...range(lastDim(order)).map((dim) => P.iotaAlong(order, dim)), order],
];

/** Row `i` of each result is row `order[i]` of its matrix. */
export const takeRows = (x: Node, order: Node): Node => P.gather(x, ...rowIndices(order));

/** The inverse of that, for a permutation. */
export const placeRows = (x: Node, order: Node): Node => P.scatter(P.fillLike(x, 0), ...rowIndices(order), x);

/** One more than the first position at which each vector of `mask` is true, or 0: LAPACK's `info`. */
export function firstWhere(mask: Node): Node {
  const [ordinals, none] = [P.add(columnNumbers(mask), 1), S.add(widthOf(mask), 1)];
  const first = P.reduce("min", P.where(mask, ordinals, P.fillLike(ordinals, none)), [lastDim(mask)]);
  return P.where(P.reduce("or", mask, [lastDim(mask)]), first, 0);
}

/**
 * Applies `step` to the state for each 0-d `k` below `count`. The host keeps a count of its own, so it never waits for
 * the device. The state's first node says which that is.
 */
export function repeat(count: Size, initial: readonly Node[], step: (k: Node, ...state: Node[]) => Node[]): Node[] {
  return whileLoop(
    [clock(0), P.scalar(0, "int64", initial[0].device), ...initial],
    ([time]) => only(P.lt(time, clock(count))),
    ([time, k, ...state]) => only(P.add(time, 1), P.add(k, 1), ...step(k, ...state)),
  ).slice(2);
}
