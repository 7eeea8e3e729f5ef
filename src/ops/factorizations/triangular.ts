// Triangular systems, and the Cholesky factorization.

import { diagonalOf, identityLike, mT, times } from "../../composites/linalg/matrices.js";
import * as triangular from "../../composites/linalg/triangular.js";
import { requireAlike } from "../linear/operands.js";
import { defineOperator, type Node, P, param, type Tensor } from "../toolkit/index.js";
import {
  CHECK_ERRORS,
  infoOf,
  LEFT,
  MATRIX,
  matricesIn,
  type NamedTensors,
  namedResults,
  overSides,
  resultFor,
  SINGULAR,
  squareMatricesIn,
} from "./arguments.js";

const UPPER = param.flag("upper").or(false);
const UNIT = param.flag("unitriangular").or(false);

/** The `X` with `A X = B`, or unless `left` with `X A = B`. Only the `upper` or the lower triangle of `A` is read. */
export const solveTriangular = defineOperator(
  "linalg.solveTriangular",
  [MATRIX, param.tensor("B"), param.flag("upper"), LEFT, UNIT],
  (A, B, upper, left, unitriangular): Tensor => {
    requireAlike(A, B);
    const solution = overSides([squareMatricesIn(A)], matricesIn(B, "B"), left, ([matrix], right) =>
      triangular.solveTriangular(left ? matrix : mT(matrix), right, { upper: upper === left, unit: unitriangular }),
    );
    return resultFor(A, solution);
  },
);

function factorOf(A: Tensor, upper: boolean, checks: boolean): [factor: Node, info: Node] {
  const matrix = squareMatricesIn(A);
  const factor = triangular.cholesky([upper ? matrix : mT(matrix)], undefined);
  const complaint = "the matrix is not positive-definite: its leading minor of order {} is not";
  return [upper ? factor : mT(factor), infoOf(P.not(P.lt(0, diagonalOf(factor))), checks && complaint)];
}

/** The lower triangular `L` with `L Lᵀ = A`, or with `upper` its transpose. Throws unless `A` is positive-definite. */
export const cholesky = defineOperator(
  "linalg.cholesky",
  [MATRIX, UPPER],
  (A, upper): Tensor => resultFor(A, factorOf(A, upper, true)[0]),
);

/** `cholesky` that does not throw: `info` is the order of the first minor that is not positive-definite, or 0. */
export const choleskyEx = defineOperator(
  "linalg.choleskyEx",
  [MATRIX, UPPER, CHECK_ERRORS],
  (A, upper, checkErrors): NamedTensors<["L", "info"]> =>
    namedResults(A, ["L", "info"], factorOf(A, upper, checkErrors)),
);

/** The `X` with `A X = input`, given `input2`, the Cholesky factor of `A`. */
export const choleskySolve = defineOperator(
  "choleskySolve",
  [param.tensor("input"), param.tensor("input2"), UPPER],
  (input, input2, upper): Tensor => {
    requireAlike(input, input2);
    const factor = squareMatricesIn(input2, "input2");
    const solution = overSides([upper ? mT(factor) : factor], matricesIn(input, "input"), true, ([lower], right) =>
      triangular.solveTriangular(mT(lower), triangular.solveTriangular(lower, right, { upper: false }), {
        upper: true,
      }),
    );
    return resultFor(input, solution);
  },
);

/** The inverse of the matrix whose Cholesky factor is `input`. */
export const choleskyInverse = defineOperator(
  "choleskyInverse",
  [param.tensor("input"), UPPER],
  (input, upper): Tensor => {
    const factor = squareMatricesIn(input, "input");
    infoOf(P.eq(diagonalOf(factor), 0), SINGULAR);
    const inverse = triangular.solveTriangular(upper ? mT(factor) : factor, identityLike(factor), { upper: false });
    return resultFor(input, times(mT(inverse), inverse));
  },
);
