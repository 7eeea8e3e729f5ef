// Functions of pairs of vectors.

import { triangleOf } from "../../ops/creation/triangle-indices.js";
import { einsum } from "../../ops/linear/einsum.js";
import { normOver } from "../../ops/reduction/norms.js";
import { Span } from "../../ops/reduction/span.js";
import {
  defineOperator,
  fail,
  nodeOf,
  P,
  param,
  requireSameShape,
  S,
  type Tensor,
  tensorOf,
  workingType,
} from "../../ops/toolkit/index.js";
import { floatNodes, nodesAs, requireOneDType, resultLike } from "./arguments.js";

/** The `p`-norm distance between each two rows of a matrix: the upper triangle of `cdist`, as a vector. */
export const pdist = defineOperator(
  "pdist",
  [param.tensor("input"), param.number("p").or(2)],
  (input, order): Tensor => {
    if (input.ndim !== 2) fail(S.message`input must be a matrix, but has shape ${input.sizes}`);
    if (!(order >= 0)) fail(`p can't be negative, but is ${order}`, RangeError);
    const [x, [rows]] = [floatNodes({ input }).input, input.sizes];
    const [first, second] = triangleOf("upper", rows, rows, 1, x.device).map((index) => P.gather(x, [0], [index]));
    const differences = P.sub(first, second);
    return resultLike(input, normOver(differences, order, new Span(tensorOf(differences), -1)));
  },
);

/** `input1 @ weight[k] @ input2 + bias[k]` for each `k`, over the last dimensions of the inputs. */
export const bilinear = defineOperator(
  "bilinear",
  [param.tensor("input1"), param.tensor("input2"), param.tensor("weight"), param.tensor("bias").or(null)],
  (input1, input2, weight, bias): Tensor => {
    const tensors = { input1, input2, weight, bias };
    const nodes = nodesAs(workingType(requireOneDType(tensors)), tensors);
    const misfit = S.message`input1, [..., m], input2, [..., n], and weight, [k, m, n], have the shapes ${input1.sizes}, ${input2.sizes} and ${weight.sizes}`;
    if (weight.ndim !== 3) fail(misfit);
    const [[outputs, m, n], leading] = [weight.sizes, input1.sizes.slice(0, -1)];
    requireSameShape(input1.sizes, [...leading, m], misfit);
    requireSameShape(input2.sizes, [...leading, n], misfit);
    if (bias)
      requireSameShape(bias.sizes, [outputs], S.message`bias must have shape [${outputs}], but has ${bias.sizes}`);
    const forms = nodeOf(einsum("...m,kmn,...n->...k", [nodes.input1, nodes.weight, nodes.input2].map(tensorOf)));
    return resultLike(input1, nodes.bias ? P.add(forms, P.broadcast(nodes.bias, forms.shape)) : forms);
  },
);
