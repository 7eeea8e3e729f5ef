// The QR factorization, and its reflectors.

import { heightOf, mT, shortSideOf, widthOf } from "../../composites/linalg/matrices.js";
import { columnsOfQ, qr as factorize, type Reflectors, reflectorsOf, timesQ } from "../../composites/linalg/qr.js";
import { requireAlike } from "../linear/operands.js";
import { workingNode } from "../reduction/span.js";
import { defineOperator, fail, param, requireSameShape, requireThat, S, type Tensor } from "../toolkit/index.js";
import { LEFT, MATRIX, matricesIn, type NamedTensors, namedResults, nothingLike, resultFor } from "./arguments.js";

/** Orthonormal columns and an upper triangle, with `Q R = A`. `"complete"` makes `Q` square, and `"r"` leaves it empty. */
export const qr = defineOperator(
  "linalg.qr",
  [MATRIX, param.choice("reduced", "complete", "r")("mode").or("reduced")],
  (A, mode): NamedTensors<["Q", "R"]> => {
    const [q, r] = factorize(matricesIn(A), mode === "complete");
    return namedResults(A, ["Q", "R"], [mode === "r" ? nothingLike(q) : q, r]);
  },
);

/** QR as LAPACK packs it: `R` with the Householder reflectors below it, and their factors. */
export const geqrf = defineOperator("geqrf", [param.tensor("input")], (input): NamedTensors<["a", "tau"]> => {
  const { packed, taus } = reflectorsOf(matricesIn(input, "input"));
  return namedResults(input, ["a", "tau"], [packed, taus]);
});

function reflectorsIn(input: Tensor, tau: Tensor): Reflectors {
  requireAlike(input, tau);
  const [packed, taus] = [matricesIn(input, "input"), workingNode(tau)];
  const misfit = S.message`tau, of shape ${tau.sizes}, must have at most one factor for each reflector in ${input.sizes}`;
  if (tau.ndim === 0) fail(misfit);
  requireSameShape(tau.sizes.slice(0, -1), input.sizes.slice(0, -2), misfit);
  requireThat(S.le(widthOf(taus), shortSideOf(packed)), misfit);
  return { packed, taus };
}

/** The first columns of `Q`, as many as `input` has, from the results of `geqrf`. */
export const householderProduct = defineOperator(
  "linalg.householderProduct",
  [param.tensor("input"), param.tensor("tau")],
  (input, tau): Tensor => {
    const reflectors = reflectorsIn(input, tau);
    const [height, width] = input.sizes.slice(-2);
    requireThat(S.le(width, height), S.message`input can't be wider than tall, but has shape ${input.sizes}`);
    return resultFor(input, columnsOfQ(reflectors, 0, width));
  },
);

/** `Q other`, or unless `left` `other Q`, from the results of `geqrf`. With `transpose` it takes `Qᵀ`. */
export const ormqr = defineOperator(
  "ormqr",
  [param.tensor("input"), param.tensor("tau"), param.tensor("other"), LEFT, param.flag("transpose").or(false)],
  (input, tau, other, left, transpose): Tensor => {
    requireAlike(input, other);
    const [reflectors, given] = [reflectorsIn(input, tau), matricesIn(other, "other")];
    const x = left ? given : mT(given);
    const misfit = S.message`the reflectors in the shape ${input.sizes} do not fit other, of shape ${other.sizes}`;
    requireSameShape(x.shape.slice(0, -1), [...input.sizes.slice(0, -2), heightOf(reflectors.packed)], misfit);
    const product = timesQ(reflectors, x, transpose === left);
    return resultFor(input, left ? product : mT(product));
  },
);
