// Reductions that are told what to keep, and not what to run over.

import { range, without } from "../../base/arrays.js";
import { isFloat } from "../../base/dtype.js";
import {
  decide,
  defineOperator,
  expansion,
  fail,
  P,
  param,
  S,
  type Tensor,
  tensorOf,
  wrapDim,
} from "../toolkit/index.js";
import { normOver } from "./norms.js";
import { requireFloat, Span, totalType, workingNode } from "./span.js";

/** The sums over the dimensions along which `size` broadcasts to the shape of `input`. */
export const sumToSize = defineOperator(
  "sumToSize",
  [param.tensor("input"), param.sizes("size").spread()],
  (input, size): Tensor => {
    const map = expansion(size, input.sizes);
    // As in PyTorch, integers keep their dtype where there is nothing to sum.
    const isSame = () => size.length === input.ndim && size.every((each, dim) => decide(S.eq(each, input.sizes[dim])));
    const dtype = isFloat(input.dtype) || isSame() ? input.dtype : totalType(input.dtype);
    const x = workingNode(input, dtype);
    return tensorOf(P.cast(P.spreadOver(P.fill(0, { ...x, shape: size }), map, x), dtype));
  },
);

/** A copy in which each slice along `dim` whose `p`-norm is above `maxnorm` is scaled down to that. */
export const renorm = defineOperator(
  "renorm",
  [param.tensor("input"), param.number("p"), param.int("dim"), param.number("maxnorm")],
  (input, order, dim, maxnorm): Tensor => {
    if (input.ndim < 2) fail(S.message`input must have at least 2 dimensions, but has shape ${input.sizes}`);
    if (!(order > 0)) fail(`p must be positive, but is ${order}`, RangeError);
    if (!(maxnorm >= 0)) fail(`maxnorm can't be negative, but is ${maxnorm}`, RangeError);
    const x = workingNode(input, requireFloat(input.dtype));
    const span = new Span(input, without(range(input.ndim), [wrapDim(dim, input.ndim)]));
    const norms = normOver(x, order, span);
    const isOver = P.lt(maxnorm, norms);
    const factors = P.where(isOver, P.div(maxnorm, P.where(isOver, P.add(norms, 1e-7), 1)), 1);
    return tensorOf(P.cast(P.mul(x, span.spread(factors)), input.dtype));
  },
);
