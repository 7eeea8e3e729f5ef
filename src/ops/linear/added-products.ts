// `beta * input + alpha * product`, for each kind of product.

import { promoteTypes } from "../../base/dtype.js";
import {
  commonDevice,
  defineOperator,
  elementwise,
  expandNode,
  nodeOf,
  P,
  param,
  S,
  type Tensor,
  tensorOf,
  toNode,
  workingType,
} from "../toolkit/index.js";
import { matmul } from "./matmul.js";
import { requireAlike, requireEqualBatches, requireRank } from "./operands.js";
import { tensordot } from "./tensordot.js";
import { outer } from "./vectors.js";

const SCALES = [param.scalar("beta").or(1), param.scalar("alpha").or(1)] as const;

/** With a `beta` of 0, `input` is not looked at, and its NaNs do no harm. */
function scaledSum(input: Tensor, product: Tensor, beta: P.Scalar, alpha: P.Scalar, dtype = input.dtype): Tensor {
  const misfit = S.message`input of shape ${input.sizes} does not broadcast to the product's shape ${product.sizes}`;
  const base = tensorOf(expandNode(toNode(input, dtype, commonDevice([input, product])), product.sizes, misfit));
  const sum = elementwise([base, product, beta, alpha], workingType(dtype), (x, y, scaleX, scaleY) => {
    if (dtype === "bool") return P.or(P.and(x, scaleX), P.and(y, scaleY));
    const scaled = P.literalOf(scaleX) ? P.mul(x, scaleX) : P.where(P.eq(scaleX, 0), 0, P.mul(x, scaleX));
    return P.add(scaled, P.mul(y, scaleY));
  });
  return tensorOf(P.cast(nodeOf(sum), dtype));
}

/** `beta * input + alpha * mm(mat1, mat2)`. */
export const addmm = defineOperator(
  "addmm",
  [param.tensor("input"), param.tensor("mat1"), param.tensor("mat2"), ...SCALES],
  (input, mat1, mat2, beta, alpha): Tensor => {
    requireRank(2, { mat1, mat2 });
    requireAlike(input, mat1);
    return scaledSum(input, matmul(mat1, mat2), beta, alpha);
  },
);

/** `beta * input + alpha * mv(mat, vec)`. */
export const addmv = defineOperator(
  "addmv",
  [param.tensor("input"), param.tensor("mat"), param.tensor("vec"), ...SCALES],
  (input, mat, vec, beta, alpha): Tensor => {
    requireRank(2, { mat });
    requireRank(1, { vec });
    requireAlike(input, mat);
    return scaledSum(input, matmul(mat, vec), beta, alpha);
  },
);

/** `beta * input + alpha * bmm(batch1, batch2)`. */
export const baddbmm = defineOperator(
  "baddbmm",
  [param.tensor("input"), param.tensor("batch1"), param.tensor("batch2"), ...SCALES],
  (input, batch1, batch2, beta, alpha): Tensor => {
    requireEqualBatches({ batch1, batch2 });
    requireAlike(input, batch1);
    return scaledSum(input, matmul(batch1, batch2), beta, alpha);
  },
);

/** `beta * input + alpha * bmm(batch1, batch2).sum(0)`. */
export const addbmm = defineOperator(
  "addbmm",
  [param.tensor("input"), param.tensor("batch1"), param.tensor("batch2"), ...SCALES],
  (input, batch1, batch2, beta, alpha): Tensor => {
    requireEqualBatches({ batch1, batch2 });
    requireAlike(input, batch1);
    return scaledSum(
      input,
      tensordot(batch1, batch2, [
        [0, 2],
        [0, 1],
      ]),
      beta,
      alpha,
    );
  },
);

/** `beta * input + alpha * outer(vec1, vec2)`. */
export const addr = defineOperator(
  "addr",
  [param.tensor("input"), param.tensor("vec1"), param.tensor("vec2"), ...SCALES],
  (input, vec1, vec2, beta, alpha): Tensor => {
    requireRank(1, { vec1, vec2 });
    const dtype = [input, vec1, vec2].map((x) => x.dtype).reduce(promoteTypes);
    const [column, row] = [vec1, vec2].map((x) => tensorOf(P.cast(nodeOf(x), workingType(dtype))));
    return scaledSum(input, outer(column, row), beta, alpha, dtype);
  },
);
