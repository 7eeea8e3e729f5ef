import { matmul } from "../../ops/linear/matmul.js";
import { transpose } from "../../ops/shape/views.js";
import {
  defineOperator,
  expandNode,
  fail,
  P,
  param,
  requireThat,
  S,
  type Tensor,
  workingType,
} from "../../ops/toolkit/index.js";
import { nodesAs, requireOneDType, resultLike } from "./arguments.js";

/** `input @ weight.T + bias`. */
export const linear = defineOperator(
  "linear",
  [param.tensor("input"), param.tensor("weight"), param.tensor("bias").or(null)],
  (input, weight, bias): Tensor => {
    const dtype = requireOneDType({ input, weight, bias });
    const misfit = S.message`input, [..., n], and weight, [m, n] or [n], have the shapes ${input.sizes} and ${weight.sizes}`;
    if (input.ndim === 0 || weight.ndim === 0 || weight.ndim > 2) fail(misfit);
    requireThat(S.eq(input.sizes[input.ndim - 1], weight.sizes[weight.ndim - 1]), misfit);
    const product = matmul(input, transpose(weight, 0, -1));
    if (!bias) return product;
    const terms = nodesAs(workingType(dtype), { product, bias });
    const biasMisfit = S.message`bias, of shape ${bias.sizes}, does not broadcast to the result, ${product.sizes}`;
    return resultLike(input, P.add(terms.product, expandNode(terms.bias, product.sizes, biasMisfit)));
  },
);
