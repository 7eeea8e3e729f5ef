// Square systems, inverses and determinants, all by the LU factorization.

import {
  determinantOf,
  factorize,
  orderAfter,
  signAndLogOfDeterminant,
  solve as solveFactored,
  substitute,
} from "../../composites/linalg/lu.js";
import {
  byColumn,
  corner,
  diagonalOf,
  heightOf,
  identityLike,
  perMatrix,
  rowNumbers,
  shortSideOf,
  unitLowerPart,
  upperPart,
  widthOf,
} from "../../composites/linalg/matrices.js";
import { requireAlike } from "../linear/operands.js";
import { workingNode } from "../reduction/span.js";
import {
  checked,
  commonDevice,
  defineOperator,
  fail,
  known,
  type Node,
  nodeOf,
  P,
  param,
  requireSameShape,
  S,
  type Tensor,
} from "../toolkit/index.js";
import {
  CHECK_ERRORS,
  infoOf,
  LEFT,
  MATRIX,
  matricesIn,
  type NamedTensors,
  namedResults,
  nothingLike,
  overSides,
  resultFor,
  SINGULAR,
  squareMatricesIn,
} from "./arguments.js";

const PIVOT = param.flag("pivot").or(true);
const SYSTEM = [MATRIX, param.tensor("B"), LEFT] as const;

const infoOfFactors = (packed: Node, checks: boolean): Node => infoOf(P.eq(diagonalOf(packed), 0), checks && SINGULAR);

function packedFactors(A: Tensor, pivot: boolean, checks: boolean): Node[] {
  const { packed, pivots } = factorize(matricesIn(A), pivot);
  return [packed, P.cast(P.add(pivots, 1), "int32"), infoOfFactors(packed, checks)];
}

/** `L` and `U` in one matrix, and the row that each step exchanged its own with, from 1 on. Throws if `A` is singular. */
export const luFactor = defineOperator(
  "linalg.luFactor",
  [MATRIX, PIVOT],
  (A, pivot): NamedTensors<["LU", "pivots"]> =>
    namedResults(A, ["LU", "pivots"], packedFactors(A, pivot, true).slice(0, 2)),
);

/** `luFactor` that does not throw: `info` numbers the first zero on the diagonal of `U`, or is 0. */
export const luFactorEx = defineOperator(
  "linalg.luFactorEx",
  [MATRIX, PIVOT, CHECK_ERRORS],
  (A, pivot, checkErrors): NamedTensors<["LU", "pivots", "info"]> =>
    namedResults(A, ["LU", "pivots", "info"], packedFactors(A, pivot, checkErrors)),
);

const triangles = (packed: Node): Node[] => [
  unitLowerPart(corner(packed, heightOf(packed), shortSideOf(packed))),
  upperPart(corner(packed, shortSideOf(packed), widthOf(packed))),
];

function permutationMatrices(packed: Node, order: Node): Node {
  const square = perMatrix(packed, [heightOf(packed), heightOf(packed)]);
  return P.cast(P.eq(rowNumbers(square), byColumn(order, square)), packed.dtype);
}

/** A permutation, a lower triangle with ones on its diagonal and an upper triangle, with `P L U = A`. */
export const lu = defineOperator("linalg.lu", [MATRIX, PIVOT], (A, pivot): NamedTensors<["P", "L", "U"]> => {
  const { packed, order } = factorize(matricesIn(A), pivot);
  const permutation = pivot ? permutationMatrices(packed, order) : nothingLike(packed);
  return namedResults(A, ["P", "L", "U"], [permutation, ...triangles(packed)]);
});

/** The order of the rows, from the results of `luFactor`. */
function orderIn(factors: Tensor, pivots: Tensor): Node {
  if (pivots.dtype !== "int32") fail(`the pivots must be int32, but are ${pivots.dtype}`, TypeError);
  commonDevice([factors, pivots]);
  const [packed, rows] = [nodeOf(factors), P.cast(nodeOf(pivots), "int64")];
  const { shape } = perMatrix(packed, [shortSideOf(packed)]);
  requireSameShape(rows.shape, shape, S.message`the pivots must have shape ${shape}, but have ${rows.shape}`);
  const isRow = P.and(P.le(1, rows), P.le(rows, P.fillLike(rows, heightOf(packed))));
  const valid = checked(rows, isRow, S.message`the pivots must be from 1 to ${heightOf(packed)}, but one is {}`, rows);
  return orderAfter(P.sub(valid, 1), heightOf(packed));
}

/** The results of `linalg.lu`, from those of `linalg.luFactor`. */
export const luUnpack = defineOperator(
  "luUnpack",
  [
    param.tensor("LUData"),
    param.tensor("LUPivots"),
    param.flag("unpackData").or(true),
    param.flag("unpackPivots").or(true),
  ],
  (LUData, LUPivots, unpackData, unpackPivots): NamedTensors<["P", "L", "U"]> => {
    const packed = matricesIn(LUData, "LUData");
    const nothing = nothingLike(packed);
    const permutation = unpackPivots ? permutationMatrices(packed, orderIn(LUData, LUPivots)) : nothing;
    return namedResults(
      LUData,
      ["P", "L", "U"],
      [permutation, ...(unpackData ? triangles(packed) : [nothing, nothing])],
    );
  },
);

/** `solve`, from the results of `luFactor`. With `adjoint` the system is that of `Aᵀ`. */
export const luSolve = defineOperator(
  "linalg.luSolve",
  [param.tensor("LU"), param.tensor("pivots"), param.tensor("B"), LEFT, param.flag("adjoint").or(false)],
  (LU, pivots, B, left, adjoint): Tensor => {
    requireAlike(LU, B);
    const factors = [squareMatricesIn(LU, "LU"), orderIn(LU, pivots)];
    const solution = overSides(factors, matricesIn(B, "B"), left, ([packed, order], right) =>
      substitute(packed, order, right, adjoint === left),
    );
    return resultFor(LU, solution);
  },
);

/** As in PyTorch, `B` holds vectors if it is 1-d, or has the shape of `A` without its last size. */
export const holdsVectors = (A: Tensor, B: Tensor): boolean =>
  B.ndim === 1 || (B.ndim === A.ndim - 1 && B.sizes.every((size, dim) => known(S.eq(size, A.sizes[dim]))));

function solutionOf(A: Tensor, B: Tensor, left: boolean, checks: boolean): Node[] {
  requireAlike(A, B);
  const [matrix, isVector] = [squareMatricesIn(A), holdsVectors(A, B)];
  if (isVector && !left) fail("B can't be a vector unless left is set; give it a dimension of size 1");
  const { packed, order } = factorize(P.stopGradient(matrix));
  const sides = isVector ? P.reshape(workingNode(B), [...B.sizes, 1]) : matricesIn(B, "B");
  const solution = overSides([matrix, packed, order], sides, left, ([own, ...factors], right) =>
    solveFactored([own, right, ...factors], { transposed: !left }),
  );
  return [isVector ? P.reshape(solution, solution.shape.slice(0, -1)) : solution, infoOfFactors(packed, checks)];
}

/** The `X` with `A X = B`, or unless `left` with `X A = B`. `B` may hold vectors. Throws if `A` is singular. */
export const solve = defineOperator(
  "linalg.solve",
  SYSTEM,
  (A, B, left): Tensor => resultFor(A, solutionOf(A, B, left, true)[0]),
);

/** `solve` that does not throw: `info` is not 0 for a singular matrix. */
export const solveEx = defineOperator(
  "linalg.solveEx",
  [...SYSTEM, CHECK_ERRORS],
  (A, B, left, checkErrors): NamedTensors<["result", "info"]> =>
    namedResults(A, ["result", "info"], solutionOf(A, B, left, checkErrors)),
);

function inverseOf(A: Tensor, checks: boolean): Node[] {
  const matrix = squareMatricesIn(A);
  const { packed, order } = factorize(P.stopGradient(matrix));
  const inverse = solveFactored([matrix, identityLike(matrix), packed, order], { transposed: false });
  return [inverse, infoOfFactors(packed, checks)];
}

/** The inverse of each square matrix. Throws if one is singular. */
export const inv = defineOperator("linalg.inv", [MATRIX], (A): Tensor => resultFor(A, inverseOf(A, true)[0]));

/** `inv` that does not throw: `info` is not 0 for a singular matrix. */
export const invEx = defineOperator(
  "linalg.invEx",
  [MATRIX, CHECK_ERRORS],
  (A, checkErrors): NamedTensors<["inverse", "info"]> =>
    namedResults(A, ["inverse", "info"], inverseOf(A, checkErrors)),
);

/** The determinant of each square matrix. */
export const det = defineOperator(
  "linalg.det",
  [MATRIX],
  (A): Tensor => resultFor(A, determinantOf(squareMatricesIn(A))),
);

/** The sign of each determinant and the logarithm of its magnitude, which does not overflow. */
export const slogdet = defineOperator(
  "linalg.slogdet",
  [MATRIX],
  (A): NamedTensors<["sign", "logabsdet"]> =>
    namedResults(A, ["sign", "logabsdet"], signAndLogOfDeterminant(squareMatricesIn(A))),
);

/** The logarithm of each determinant, which is NaN where that is negative. */
export const logdet = defineOperator("logdet", [param.tensor("input")], (input): Tensor => {
  const [sign, logarithm] = signAndLogOfDeterminant(squareMatricesIn(input, "input"));
  return resultFor(input, P.where(P.lt(sign, 0), Number.NaN, logarithm));
});
