import { requireAlike } from "../linear/operands.js";
import {
  broadcastNodes,
  broadcastShapes,
  commonDevice,
  defineOperator,
  expandNode,
  fail,
  type Node,
  P,
  param,
  requireThat,
  resultType,
  S,
  type Tensor,
  tensorOf,
  toNode,
  workingType,
} from "../toolkit/index.js";
import { normOver, vectorNorm } from "./norms.js";
import { powerFlatAtZero } from "./powers.js";
import { lastDim, rowLength } from "./rows.js";
import { requireFloat, Span, workingNode } from "./span.js";

/** The `p`-norm of `input - other`. */
export const dist = defineOperator(
  "dist",
  [param.tensor("input"), param.tensor("other"), param.number("p").or(2)],
  (input, other, order): Tensor => {
    const [dtype, device] = [requireFloat(resultType(input, other)), commonDevice([input, other])];
    const [a, b] = broadcastNodes([input, other].map((x) => toNode(x, workingType(dtype), device)));
    return tensorOf(toNode(vectorNorm(tensorOf(P.sub(a, b)), order), dtype, device));
  },
);

/** Euclidean distances from `|a|² - 2 a·b + |b|²`, which is quick for long rows but cancels for near ones. */
function throughProduct(a: Node, b: Node): Node {
  const last = lastDim(a);
  const products = P.multiplyMatrices(a, P.moveDim(b, last, last - 1));
  const squares = (x: Node, across: number) =>
    P.broadcastAlong(P.reduce("add", P.mul(x, x), [last]), products.shape, [across]);
  const squared = P.sub(P.add(squares(a, last), squares(b, last - 1)), P.mul(products, 2));
  return powerFlatAtZero(P.pointwise("max", squared, 0), 0.5);
}

/** The differences are reduced as they are computed, and never stored. */
function throughDifferences(a: Node, b: Node, order: number): Node {
  const last = lastDim(a);
  const shape = [...a.shape.slice(0, -1), b.shape[last - 1], rowLength(a)];
  const differences = P.sub(P.broadcastAlong(a, shape, [last]), P.broadcastAlong(b, shape, [last - 1]));
  return normOver(differences, order, new Span(tensorOf(differences), -1));
}

/**
 * The `p`-norm distance between each row of `x1` and each row of `x2`. Dimensions before the last two broadcast. Only
 * `"use_mm_for_euclid_dist"` goes through a matrix product, which is quicker but loses small distances.
 */
export const cdist = defineOperator(
  "cdist",
  [
    param.tensor("x1"),
    param.tensor("x2"),
    param.number("p").or(2),
    param
      .choice(
        "use_mm_for_euclid_dist_if_necessary",
        "use_mm_for_euclid_dist",
        "donot_use_mm_for_euclid_dist",
      )("computeMode")
      .or(null),
  ],
  (x1, x2, order, computeMode): Tensor => {
    const misfit = S.message`x1 and x2 must be matrices with rows of one length, but have shapes ${x1.sizes} and ${x2.sizes}`;
    if (x1.ndim < 2 || x2.ndim < 2) fail(misfit);
    requireThat(S.eq(x1.sizes[x1.ndim - 1], x2.sizes[x2.ndim - 1]), misfit);
    if (!(order >= 0)) fail(`p can't be negative, but is ${order}`);
    requireFloat(x1.dtype, "x1");
    requireAlike(x1, x2);
    const batch = broadcastShapes([x1, x2].map((x) => x.sizes.slice(0, -2)));
    const [a, b] = [x1, x2].map((x) => expandNode(workingNode(x), [...batch, ...x.sizes.slice(-2)]));
    const usesProduct = order === 2 && computeMode === "use_mm_for_euclid_dist";
    return tensorOf(P.cast(usesProduct ? throughProduct(a, b) : throughDifferences(a, b, order), x1.dtype));
  },
);
