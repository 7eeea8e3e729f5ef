// Triangular systems, and the Cholesky factorization. As in the other files here, the decomposition is the textbook's
// elimination, with one step of a loop for each row and masks in place of shrinking blocks.

import type { Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import {
  byColumn,
  byRow,
  columnAt,
  heightOf,
  isAt,
  isPast,
  lastDim,
  mirroredUpper,
  mT,
  onDiagonal,
  repeat,
  rowAt,
  rowNumbers,
  spread,
  squareRoot,
  strictLowerPart,
  times,
  upperPart,
} from "./matrices.js";

export interface Triangle {
  /** Which triangle of the matrix is read. */
  readonly upper: boolean;
  /** Whether its diagonal is taken to be ones. */
  readonly unit?: boolean;
}

/** `(L, B)`: the `X` with `L X = B`, of which `L` is `[...batch, n, n]` and the others `[...batch, n, k]`. */
const solveLower: P.CompositeBuilder<{ readonly unit: boolean }> = P.defineComposite({
  name: "solveLower",
  takesBatches: true,
  type: ([, right]) => right,
  decompose([lower, right], { unit }) {
    const [solution] = repeat(heightOf(lower), [right], (k, x) => {
      const [column, row] = [columnAt(lower, k), rowAt(x, k)];
      const solved = byColumn(unit ? row : P.div(row, spread(columnAt(column, k), row)), x);
      const reduced = P.sub(x, P.mul(byRow(column, x), solved));
      return [P.where(isPast(rowNumbers(x), k), reduced, P.where(isAt(rowNumbers(x), k), solved, x))];
    });
    return solution;
  },
  gradients([cotangent], solution, [isMatrixWanted]) {
    const { unit } = solution.attributes;
    const ofRight = solveTriangular(mT(solution.operands[0]), cotangent as Node, { upper: true, unit });
    if (!isMatrixWanted) return [undefined, ofRight];
    const whole = P.neg(times(ofRight, mT(solution)));
    return [unit ? strictLowerPart(whole) : mT(upperPart(mT(whole))), ofRight];
  },
  call: { layouts: ["contiguous", "contiguous"] },
});

/** The `X` with `matrix X = right`. An upper triangle is a lower one that is read backwards. */
export function solveTriangular(matrix: Node, right: Node, { upper, unit = false }: Triangle): Node {
  if (!upper) return solveLower([matrix, right], { unit });
  const upsideDown = (x: Node) => P.flip(x, lastDim(x) - 1);
  return upsideDown(solveLower([upsideDown(P.flip(matrix, lastDim(matrix))), upsideDown(right)], { unit }));
}

/**
 * The upper triangular `U` with `Uᵀ U = A`, of which only the upper triangle is read. If that is not positive definite,
 * the first element of the diagonal that is not positive says where it fails, and those after it mean nothing.
 */
export const cholesky = P.defineComposite<undefined>({
  name: "cholesky",
  takesBatches: true,
  decompose([matrix]) {
    const [factor] = repeat(heightOf(matrix), [matrix], (k, x) => {
      const row = rowAt(x, k);
      const root = spread(squareRoot(columnAt(row, k)), row);
      const scaled = P.div(row, root);
      const finished = P.where(onDiagonal(x), byColumn(root, x), byColumn(scaled, x));
      const reduced = P.sub(x, P.mul(byRow(scaled, x), byColumn(scaled, x)));
      return [P.where(isPast(rowNumbers(x), k), reduced, P.where(isAt(rowNumbers(x), k), finished, x))];
    });
    return upperPart(factor);
  },
  // As in PyTorch, the gradient is symmetric.
  gradient(cotangent, factor) {
    const divide = (x: Node) => mT(solveTriangular(factor, x, { upper: true }));
    return divide(divide(P.mul(mirroredUpper(times(upperPart(cotangent), mT(factor))), 0.5)));
  },
  call: { layouts: ["contiguous"] },
});
