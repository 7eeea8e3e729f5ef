// Truncated singular value decompositions, by Halko, Martinsson and Tropp's random projections.

import {
  byColumn,
  heightOf,
  mT,
  perMatrix,
  rowSums,
  shortSideOf,
  times,
  widthOf,
} from "../../composites/linalg/matrices.js";
import { qr } from "../../composites/linalg/qr.js";
import { randn } from "../creation/random.js";
import { requireAlike } from "../linear/operands.js";
import { workingNode } from "../reduction/span.js";
import {
  defineOperator,
  expandNode,
  fail,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Size,
  type Tensor,
} from "../toolkit/index.js";
import { MATRIX, matricesIn, type NamedTensors, namedResults } from "./arguments.js";
import { singularTriplesOf } from "./spectra.js";

const RANK = param.size("q").or(null);
const ITERATIONS = param.int("niter").or(2);
const DEFAULT_RANK = 6;

/** Singular values `S`, with their vectors as the columns of `U` and of `V`. */
type Triples = NamedTensors<["U", "S", "V"]>;

function truncated(A: Tensor, matrix: Node, rank: Size, iterations: number): Triples {
  requireThat(S.ge(rank, 0), S.message`q can't be negative, but is ${rank}`);
  if (iterations < 0) fail(`niter can't be negative, but is ${iterations}`, RangeError);
  const { shape, ...placement } = perMatrix(matrix, [widthOf(matrix), S.min(rank, shortSideOf(matrix))]);
  const spanOf = (x: Node, columns: Node) => qr(times(x, columns))[0];
  let basis = spanOf(matrix, nodeOf(randn(shape, placement)));
  for (let i = 0; i < iterations; i++) basis = spanOf(matrix, spanOf(mT(matrix), basis));
  const [values, u, v] = singularTriplesOf(times(mT(basis), matrix), true);
  return namedResults(A, ["U", "S", "V"], [times(basis, u), values, v]);
}

/** About the `q` greatest singular values of `A - M`, by default 6, with `U diag(S) Vᵀ` near that. `niter` refines them. */
export const svdLowrank = defineOperator(
  "svdLowrank",
  [MATRIX, RANK, ITERATIONS, param.tensor("M").or(null)],
  (A, q, niter, M): Triples => {
    if (M) requireAlike(A, M);
    const matrix = M ? P.sub(matricesIn(A), expandNode(workingNode(M), A.sizes)) : matricesIn(A);
    return truncated(A, matrix, q ?? DEFAULT_RANK, niter);
  },
);

/** The `q` principal directions of the rows of `A`, as the columns of `V`: `svdLowrank` with the mean row taken out. */
export const pcaLowrank = defineOperator(
  "pcaLowrank",
  [MATRIX, RANK, param.flag("center").or(true), ITERATIONS],
  (A, q, center, niter): Triples => {
    const matrix = matricesIn(A);
    requireThat(S.le(q ?? 0, shortSideOf(matrix)), S.message`q, ${q ?? 0}, can't exceed either side of ${A.sizes}`);
    const means = P.div(byColumn(rowSums(mT(matrix)), matrix), P.fillLike(matrix, heightOf(matrix)));
    return truncated(A, center ? P.sub(matrix, means) : matrix, q ?? DEFAULT_RANK, niter);
  },
);
