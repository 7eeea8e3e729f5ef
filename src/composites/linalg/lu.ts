// The LU factorization, and what is computed from it: solutions of square systems, and determinants.

import type { Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import type { Size } from "../../sizes/index.js";
import {
  belowDiagonal,
  byColumn,
  byRow,
  columnAt,
  columnNumbers,
  diagonalOf,
  epsilonOf,
  heightOf,
  identityLike,
  isAt,
  isPast,
  largestMagnitude,
  lastDim,
  magnitude,
  mT,
  onDiagonal,
  orOne,
  perMatrix,
  placeRows,
  repeat,
  resized,
  rowAt,
  rowMaxima,
  rowNumbers,
  rowSums,
  shortSideOf,
  spread,
  strictLowerPart,
  takeRows,
  times,
  unitLowerPart,
  upperPart,
  widthOf,
} from "./matrices.js";
import { solveTriangular } from "./triangular.js";

export interface Factors {
  /** `L` below the diagonal, without its ones, and `U` in the rest. */
  readonly packed: Node;
  /** Step `k` exchanged the rows `k` and `pivots[k]`. */
  readonly pivots: Node;
  /** Row `i` of `L U` is row `order[i]` of the matrix. */
  readonly order: Node;
}

/** The first position from `k` on with the greatest magnitude. NaN counts as infinite. */
function pivotOf(column: Node, k: Node): Node {
  const positions = columnNumbers(column);
  const sizes = P.where(P.isNotANumber(column), Infinity, magnitude(column));
  const offered = P.where(P.lt(positions, spread(k, positions)), -1, sizes);
  const isBest = P.eq(offered, spread(rowMaxima(offered), offered));
  return P.reduce("min", P.where(isBest, positions, P.fillLike(positions, widthOf(column))), [lastDim(column)]);
}

/** The positions of `like`'s vectors, with `k` and `pivot` exchanged. */
function exchanging(like: Node, k: Node, pivot: Node): Node {
  const positions = columnNumbers(like);
  const others = P.where(isAt(positions, pivot), spread(k, positions), positions);
  return P.where(isAt(positions, k), spread(pivot, positions), others);
}

/** The `order` of `height` rows that `pivots` leave. */
export function orderAfter(pivots: Node, height: Size): Node {
  const unmoved = columnNumbers({ ...pivots, shape: pivots.shape.with(-1, height) });
  const [order] = repeat(widthOf(pivots), [unmoved], (k, sofar) => [
    P.takeFromRows(sofar, exchanging(sofar, k, columnAt(pivots, k))),
  ]);
  return order;
}

/** The `Factors` of `[...batch, m, n]`, the integers as int64. A pivot of 0 divides nothing. */
const lu = P.defineComposite<{ readonly pivoting: boolean }>({
  name: "lu",
  takesBatches: true,
  type: ([x]) => [P.typeOf(x), perMatrix(x, [shortSideOf(x)], "int64"), perMatrix(x, [heightOf(x)], "int64")],
  decompose([matrix], { pivoting }) {
    const unmoved = [shortSideOf(matrix), heightOf(matrix)].map((size) => columnNumbers(perMatrix(matrix, [size])));
    const factors = repeat(shortSideOf(matrix), [matrix, ...unmoved], (k, before, pivots, order) => {
      const pivot = pivoting ? pivotOf(columnAt(before, k), k) : k;
      const sources = exchanging(order, k, pivot);
      const x = takeRows(before, sources);
      const column = columnAt(x, k);
      const multipliers = byRow(P.div(column, spread(orOne(columnAt(column, k)), column)), x);
      const reduced = P.where(isPast(columnNumbers(x), k), P.sub(x, P.mul(multipliers, byColumn(rowAt(x, k), x))), x);
      return [
        P.where(isPast(rowNumbers(x), k), P.where(isAt(columnNumbers(x), k), multipliers, reduced), x),
        P.where(isAt(columnNumbers(pivots), k), spread(pivot, pivots), pivots),
        P.takeFromRows(order, sources),
      ];
    });
    return P.tuple(factors);
  },
  // One formula serves all shapes once both factors are made square, with ones on the rest of their diagonals.
  gradients([cotangent], node) {
    const [packed, , order] = P.resultsOf(node);
    const [m, n] = [heightOf(packed), widthOf(packed)];
    const [lower, cut] = [unitLowerPart(resized(packed, m, m)), resized(upperPart(packed), n, n)];
    const upper = P.where(P.lt(rowNumbers(cut), P.fillLike(cut, m, "int64")), cut, identityLike(cut));
    const [ofLower, ofUpper] = [strictLowerPart(cotangent as Node), upperPart(cotangent as Node)];
    const core = P.where(belowDiagonal(packed), times(mT(lower), ofLower), times(ofUpper, mT(upper)));
    const divided = solveTriangular(mT(lower), core, { upper: true, unit: true });
    return [placeRows(mT(solveTriangular(upper, mT(divided), { upper: true })), order)];
  },
  call: { layouts: ["contiguous"] },
});

export function factorize(matrix: Node, pivoting = true): Factors {
  const [packed, pivots, order] = P.resultsOf(lu([matrix], { pivoting }));
  return { packed, pivots, order };
}

/** The `X` with `A X = right`, or with `Aᵀ X = right`, from the factors of `A`. */
export function substitute(packed: Node, order: Node, right: Node, transposed: boolean): Node {
  const matrix = transposed ? mT(packed) : packed;
  const forward = solveTriangular(matrix, transposed ? right : takeRows(right, order), {
    upper: false,
    unit: !transposed,
  });
  const solution = solveTriangular(matrix, forward, { upper: true, unit: transposed });
  return transposed ? placeRows(solution, order) : solution;
}

/** `(A, right, packed, order)`: the same, with a derivative in `A` that costs far less than that of its factors. */
export const solve: P.CompositeBuilder<{ readonly transposed: boolean }> = P.defineComposite({
  name: "solve",
  takesBatches: true,
  type: ([, right]) => right,
  decompose: ([, right, packed, order], { transposed }) => substitute(packed, order, right, transposed),
  gradients([cotangent], solution, [isMatrixWanted]) {
    const { operands, attributes } = solution;
    const ofRight = solve(operands.with(1, cotangent as Node), { transposed: !attributes.transposed });
    const [a, b] = attributes.transposed ? [solution, ofRight] : [ofRight, solution];
    return [isMatrixWanted ? P.neg(times(a, mT(b))) : undefined, ofRight];
  },
});

const product = (vectors: Node): Node => P.reduce("mul", vectors, [lastDim(vectors)]);

/** The determinant of the permutation. */
const parityOf = (pivots: Node, like: Node): Node =>
  product(P.where(P.eq(pivots, columnNumbers(pivots)), 1, P.fillLike(pivots, -1, like.dtype)));

const inverseTransposed = (matrix: Node, packed: Node, order: Node): Node =>
  solve([matrix, identityLike(matrix), packed, order], { transposed: true });

/** `(A, packed, order, pivots)`. */
const determinant: P.CompositeBuilder<undefined> = P.defineComposite({
  name: "determinant",
  takesBatches: true,
  type: ([x]) => perMatrix(x, []),
  decompose: ([, packed, , pivots]) => P.mul(parityOf(pivots, packed), product(diagonalOf(packed))),
  // The cofactors are continuous, so those of a singular matrix are taken from one a rounding error away.
  gradients([cotangent], { operands: [matrix, packed, order, pivots] }) {
    const nudge = spread(P.mul(orOne(largestMagnitude(upperPart(packed))), epsilonOf(packed)), packed);
    const regular = P.where(P.and(onDiagonal(packed), P.eq(packed, 0)), nudge, packed);
    const scale = P.mul(cotangent as Node, determinant([matrix, regular, order, pivots], undefined));
    return [P.mul(spread(scale, matrix), inverseTransposed(matrix, regular, order))];
  },
});

/** `(A, packed, order)`: the logarithm of the determinant's magnitude. */
const logDeterminant = P.defineComposite<undefined>({
  name: "logDeterminant",
  takesBatches: true,
  type: ([x]) => perMatrix(x, []),
  decompose: ([, packed]) => rowSums(P.pointwise("log", magnitude(diagonalOf(packed)))),
  gradients: ([cotangent], { operands: [matrix, packed, order] }) => [
    P.mul(spread(cotangent as Node, matrix), inverseTransposed(matrix, packed, order)),
  ],
});

export function determinantOf(matrix: Node): Node {
  const { packed, order, pivots } = factorize(P.stopGradient(matrix));
  return determinant([matrix, packed, order, pivots], undefined);
}

export function signAndLogOfDeterminant(matrix: Node): [sign: Node, logarithm: Node] {
  const { packed, order, pivots } = factorize(P.stopGradient(matrix));
  const sign = P.mul(parityOf(pivots, packed), product(P.sign(diagonalOf(packed))));
  return [sign, logDeterminant([matrix, packed, order], undefined)];
}
