// What is made of the norms of vectors.

import type { DType } from "../../base/dtype.js";
import { isInteger } from "../../base/dtype.js";
import { normOver } from "../../ops/reduction/norms.js";
import { requireFloat, Span } from "../../ops/reduction/span.js";
import {
  broadcastNodes,
  defineOperator,
  fail,
  floatTypeFor,
  type Node,
  P,
  param,
  resultType,
  type Tensor,
  tensorOf,
  workingType,
} from "../../ops/toolkit/index.js";
import { floatNodes, nodesAs, resultLike } from "./arguments.js";
import { atLeast } from "./formulas.js";

const VECTORS = [param.tensor("x1"), param.tensor("x2")] as const;

const together = (dtype: DType, x1: Tensor, x2: Tensor): Node[] =>
  broadcastNodes(Object.values(nodesAs(workingType(dtype), { x1, x2 })));

/** `input` divided by its `p`-norm over `dim`, or by `eps` if that is greater. */
export const normalize = defineOperator(
  "normalize",
  [param.tensor("input"), param.number("p").or(2), param.ints("dim").or([1]), param.number("eps").or(1e-12)],
  (input, p, dim, eps): Tensor => {
    const [x, span] = [floatNodes({ input }).input, new Span(input, dim)];
    return resultLike(input, P.div(x, span.spread(atLeast(normOver(x, p, span), eps))));
  },
);

/** The cosine of the angle between the vectors along `dim`. Each one's norm counts as at least `eps`. */
export const cosineSimilarity = defineOperator(
  "cosineSimilarity",
  [...VECTORS, param.int("dim").or(1), param.number("eps").or(1e-8)],
  (x1, x2, dim, eps): Tensor => {
    if (!(eps >= 0)) fail(`eps can't be negative, but is ${eps}`, RangeError);
    const dtype = requireFloat(resultType(x1, x2), "x1 or x2");
    const vectors = together(dtype, x1, x2);
    const span = new Span(tensorOf(vectors[0]), dim);
    const [a, b] = vectors.map((x) => {
      const norm = normOver(x, 2, span);
      // As in PyTorch, the gradient does not see the floor.
      return P.div(x, span.spread(P.reroute(atLeast(norm, eps), norm)));
    });
    return span.result(span.reduce("add", P.mul(a, b)), dtype);
  },
);

/** The `p`-norm of `x1 - x2 + eps` over the last dimension. */
export const pairwiseDistance = defineOperator(
  "pairwiseDistance",
  [...VECTORS, param.number("p").or(2), param.number("eps").or(1e-6), param.flag("keepdim").or(false)],
  (x1, x2, p, eps, keepdim): Tensor => {
    const dtype = floatTypeFor(resultType(x1, x2));
    // As in PyTorch, the differences of integers wrap around.
    const [a, b] = together(isInteger(resultType(x1, x2)) ? resultType(x1, x2) : dtype, x1, x2);
    const span = new Span(tensorOf(a), -1, keepdim);
    return span.result(normOver(P.add(P.cast(P.sub(a, b), workingType(dtype)), eps), p, span), dtype);
  },
);
