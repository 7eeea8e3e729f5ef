// Least squares: by QR where the rank is sure to be full, and otherwise by singular values.

import { range } from "../../base/arrays.js";
import {
  diagonalOf,
  epsilonOf,
  heightOf,
  identityLike,
  largestMagnitude,
  mT,
  perMatrix,
  rowSums,
  shortSideOf,
  spread,
  squareRoot,
  times,
  widthOf,
} from "../../composites/linalg/matrices.js";
import { qr } from "../../composites/linalg/qr.js";
import { asPseudoinverse } from "../../composites/linalg/spectra.js";
import { solveTriangular } from "../../composites/linalg/triangular.js";
import { nextNodeId } from "../../ir/graph.js";
import { apart, only } from "../../transforms/bodies.js";
import { cond } from "../../transforms/control-flow.js";
import { requireAlike } from "../linear/operands.js";
import { workingNode } from "../reduction/span.js";
import { decide, defineOperator, fail, known, type Node, P, param, S } from "../toolkit/index.js";
import {
  infoOf,
  MATRIX,
  matricesIn,
  type NamedTensors,
  namedResults,
  nothingLike,
  overSides,
  overSystems,
} from "./arguments.js";
import { holdsVectors } from "./lu.js";
import { countOf, pseudoinverseFrom, rejectNaN, significant, uncheckedTriplesOf } from "./spectra.js";

/** The pseudoinverse of a matrix of full rank, with the triangle of its QR and the inverse of that. */
function invertByQr(matrix: Node, isTall: boolean) {
  const [q, r] = qr(isTall ? matrix : mT(matrix));
  const inverseOfR = solveTriangular(r, identityLike(r), { upper: true });
  return { inverse: isTall ? times(inverseOfR, mT(q)) : times(q, mT(inverseOfR)), r, inverseOfR };
}

/** A bound on the condition number of `r`. The fourth powers of its singular values give a far closer one than squares. */
function conditionBound(r: Node, inverseOfR: Node): Node {
  const norm = (x: Node) => squareRoot(rowSums(rowSums(P.square(x))));
  const scale = spread(largestMagnitude(r), r);
  const scaled = P.div(r, scale);
  return P.mul(squareRoot(norm(times(mT(scaled), scaled))), norm(P.mul(inverseOfR, scale)));
}

/** The pseudoinverse and the rank. */
function invert(matrix: Node, rcond: P.Scalar | null): Node[] {
  const [height, width] = [heightOf(matrix), widthOf(matrix)];
  const bySvd = () => {
    const triples = uncheckedTriplesOf(matrix, true);
    const kept = significant(matrix, triples[0], null, rcond);
    return [pseudoinverseFrom(triples, kept), countOf(kept)];
  };
  const isTall = known(S.ge(height, width));
  if (isTall === undefined) return bySvd();
  const { inverse, r, inverseOfR } = invertByQr(matrix, isTall);
  const bound = conditionBound(r, inverseOfR);
  const cutoff =
    rcond === null ? P.mul(P.fillLike(bound, S.max(height, width)), epsilonOf(r)) : P.fillLike(bound, rcond);
  const isFull = P.reduce("and", P.lt(P.mul(bound, cutoff), 1), range(bound.shape.length));
  const [fullRank, since] = [P.fill(shortSideOf(matrix), perMatrix(matrix, [], "int64")), nextNodeId()];
  return cond(
    isFull,
    only(inverse, fullRank),
    apart(() => only(...bySvd())),
    since,
  );
}

const FIT = ["solution", "residuals", "rank", "singularValues"] as const;

/**
 * The `X` of least norm that minimizes `‖A X - B‖`. Singular values up to `rcond` times the largest count as 0, except
 * with `"gels"`, which assumes full rank. The `driver` says which other results are not empty: `"gelsy"` gives the rank,
 * `"gels"` the residuals of a tall matrix, and the others both, with the singular values.
 */
export const lstsq = defineOperator(
  "linalg.lstsq",
  [
    MATRIX,
    param.tensor("B"),
    param.scalar("rcond").or(null),
    param.choice("gels", "gelsy", "gelsd", "gelss")("driver").or("gelsy"),
  ],
  (A, B, rcond, driver): NamedTensors<typeof FIT> => {
    requireAlike(A, B);
    const [matrix, isVector] = [matricesIn(A), holdsVectors(A, B)];
    const sides = isVector ? P.reshape(workingNode(B), [...B.sizes, 1]) : matricesIn(B, "B");
    if (sides.shape.length !== A.ndim)
      fail(S.message`B must have as many dimensions as A, or one fewer, but the shapes are ${A.sizes} and ${B.sizes}`);
    rejectNaN(matrix);
    const isTall = () => decide(S.gt(heightOf(matrix), widthOf(matrix)));
    const assumingFullRank = () => {
      const { inverse, r } = invertByQr(P.stopGradient(matrix), isTall());
      infoOf(P.eq(diagonalOf(r), 0), 'the driver "gels" needs full rank, but diagonal element {} of R is zero');
      return [inverse, nothingLike(matrix, "int64")];
    };
    const [value, rank] = driver === "gels" ? assumingFullRank() : invert(P.stopGradient(matrix), rcond);
    const inverse = asPseudoinverse([matrix, value], undefined);
    const solution = overSides([mT(inverse)], sides, true, ([transposed], right) => times(mT(transposed), right));
    const fitted = overSystems([matrix], solution, ([own], x) => times(own, x));
    const errors = P.sub(fitted, P.broadcast(sides, fitted.shape));
    return namedResults(A, FIT, [
      isVector ? P.reshape(solution, solution.shape.slice(0, -1)) : solution,
      driver !== "gelsy" && isTall() ? rowSums(mT(P.square(errors))) : nothingLike(matrix),
      rank,
      driver === "gelsd" || driver === "gelss" ? uncheckedTriplesOf(matrix, false)[0] : nothingLike(matrix),
    ]);
  },
);
