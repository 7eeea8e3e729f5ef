// The cores of `eigh` and `svd`. They decompose into Jacobi's method, since it rotates all rows at once, in pairs, and so
// needs only whole-matrix kernels. A routine may use any method: their elements are finite and near 1 at most, and the
// results may come in any order and with either sign.

import { range } from "../../base/arrays.js";
import type { Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import { only } from "../../transforms/bodies.js";
import { whileLoop } from "../../transforms/control-flow.js";
import {
  byRow,
  columnNumbers,
  diagonalOf,
  epsilonOf,
  heightOf,
  identityLike,
  magnitude,
  mT,
  onDiagonal,
  perMatrix,
  repeat,
  rowSums,
  squareRoot,
  takeRows,
} from "./matrices.js";
import { qr } from "./qr.js";

export interface Spectral {
  /** Whether the vectors are wanted besides the values. */
  readonly vectors: boolean;
}

/** Convergence is quadratic, and takes about 10. */
const MOST_SWEEPS = 60;

/** For each row `i`, the symmetric matrix `[[own[i], coupling[i]], [coupling[i], own[partners[i]]]]`. */
interface Pairs {
  readonly partners: Node;
  readonly own: Node;
  readonly coupling: Node;
}

/** The tangent of the angle that makes each pair's matrix diagonal, or 0 if it is so within `tolerance`. */
function tangentsOf({ partners, own, coupling }: Pairs, tolerance: Node): Node {
  const other = P.takeFromRows(own, partners);
  const [gap, positions] = [P.sub(other, own), columnNumbers(own)];
  const noise = P.mul(P.mul(squareRoot(magnitude(own)), squareRoot(magnitude(other))), tolerance);
  const isCoupled = P.lt(P.pointwise("max", noise, epsilonOf(own) ** 3), magnitude(coupling));
  const doubled = P.mul(coupling, 2);
  const tangent = P.div(doubled, P.add(magnitude(gap), P.pointwise("hypot", gap, doubled)));
  const isRising = P.or(P.lt(0, gap), P.and(P.eq(gap, 0), P.lt(positions, partners)));
  return P.where(P.and(isCoupled, P.ne(partners, positions)), P.where(isRising, tangent, P.neg(tangent)), 0);
}

/** A rotation is added as a small change, since a cosine that rounds to 1 would lengthen the rows each time. */
function rotateRows(x: Node, partners: Node, tangents: Node): Node {
  const secants = squareRoot(P.add(P.square(tangents), 1));
  const [sines, halfTangents] = [P.div(tangents, secants), P.div(tangents, P.add(secants, 1))];
  return P.sub(x, P.mul(byRow(sines, x), P.add(takeRows(x, partners), P.mul(byRow(halfTangents, x), x))));
}

/**
 * Applies `step` until a whole sweep rotates nothing. In round `r` the partner of row `i` is `r - i`, modulo their
 * number, so each pair meets once in a sweep. Gives the matrix, and with `vectors` the product of the rotations.
 */
function converge(matrix: Node, vectors: boolean, step: (x: Node, partners: Node) => [next: Node, tangents: Node]) {
  const { device } = matrix;
  const size = heightOf(matrix);
  const still = P.fill(0, perMatrix(matrix, [size], "bool"));
  const sweep = (state: readonly Node[]) =>
    repeat(size, [still, ...state], (round, moved, x, ...rotations) => {
      const positions = columnNumbers(moved);
      const turned = P.sub(P.broadcast(round, moved.shape), positions);
      const partners = P.where(P.lt(turned, 0), P.add(turned, P.fillLike(turned, size)), turned);
      const [next, tangents] = step(x, partners);
      return [P.or(moved, P.ne(tangents, 0)), next, ...rotations.map((each) => rotateRows(each, partners, tangents))];
    });
  return whileLoop(
    [P.scalar(MOST_SWEEPS, "int32", device), matrix, ...(vectors ? [identityLike(matrix)] : [])],
    ([left]) => only(P.lt(0, left)),
    ([left, ...state]) => {
      const [moved, ...next] = sweep(state);
      return only(P.where(P.reduce("or", moved, range(moved.shape.length)), P.sub(left, 1), 0), ...next);
    },
  ).slice(1);
}

const valuesAndVectors = (x: Node, count: number) => [
  perMatrix(x, [heightOf(x)]),
  ...range(count).map(() => P.typeOf(x)),
];

/** Of symmetric matrices, the eigenvalues, and the eigenvectors as rows. */
export const eigenpairs = P.defineComposite<Spectral>({
  name: "eigenpairs",
  takesBatches: true,
  type: ([x], { vectors }) => valuesAndVectors(x, vectors ? 1 : 0),
  decompose([matrix], { vectors }) {
    const [diagonal, ...rotations] = converge(matrix, vectors, (x, partners) => {
      const [own, offered] = [diagonalOf(x), P.takeFromRows(x, partners)];
      // Both rows of a pair must see the same coupling, whatever rounding did to the symmetry.
      const coupling = P.mul(P.add(offered, P.takeFromRows(offered, partners)), 0.5);
      const tangents = tangentsOf({ partners, own, coupling }, P.fillLike(own, epsilonOf(x)));
      const rotated = rotateRows(mT(rotateRows(x, partners, tangents)), partners, tangents);
      const isCleared = P.and(P.eq(columnNumbers(x), byRow(partners, x)), P.ne(byRow(tangents, x), 0));
      const values = byRow(P.sub(own, P.mul(tangents, coupling)), x);
      return [P.where(onDiagonal(x), values, P.where(isCleared, 0, rotated)), tangents];
    });
    return P.tuple([diagonalOf(diagonal), ...rotations]);
  },
  call: { layouts: ["contiguous"] },
});

/** Of square matrices, the singular values, and the left and the right singular vectors as rows. */
export const singularTriples = P.defineComposite<Spectral>({
  name: "singularTriples",
  takesBatches: true,
  type: ([x], { vectors }) => valuesAndVectors(x, vectors ? 2 : 0),
  decompose([matrix], { vectors }) {
    const [orthogonal, left] = converge(matrix, vectors, (x, partners) => {
      const [own, coupling] = [rowSums(P.square(x)), rowSums(P.mul(x, takeRows(x, partners)))];
      const tolerance = P.mul(squareRoot(P.fillLike(own, heightOf(x))), epsilonOf(x));
      const tangents = tangentsOf({ partners, own, coupling }, tolerance);
      return [rotateRows(x, partners, tangents), tangents];
    });
    const values = squareRoot(rowSums(P.square(orthogonal)));
    if (!vectors) return P.tuple([values]);
    // QR scales the rows to length 1, and also finds directions for those that have vanished.
    const order = P.argsort(values, true);
    const [q, r] = qr(mT(takeRows(orthogonal, order)));
    const right = P.where(byRow(P.lt(diagonalOf(r), 0), q), P.neg(mT(q)), mT(q));
    return P.tuple([P.takeFromRows(values, order), takeRows(left, order), right]);
  },
  call: { layouts: ["contiguous"] },
});
