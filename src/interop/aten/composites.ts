// ATen's private operators that exported models keep, each a few of the library's.

import { range, without } from "../../base/arrays.js";
import * as F from "../../nn/functional/index.js";
import { arange, tensordot as contracted, einsum, searchsorted, stack, where } from "../../ops/functions.js";
import { vectorNorm } from "../../ops/linalg.js";
import {
  defineDirect,
  defineOperator,
  elementwise,
  fail,
  fromStart,
  P,
  param,
  type Size,
  type Tensor,
  workingType,
  wrapDim,
} from "../../ops/toolkit/index.js";

const INPUT = param.tensor("input");

/** `selu` and `celu` decompose into this. */
export const scaledElu = defineOperator(
  "elu",
  [INPUT, param.number("alpha").or(1), param.number("scale").or(1), param.number("inputScale").or(1)],
  (input, alpha, scale, inputScale): Tensor =>
    elementwise([input], input.dtype, (x) => {
      const isPositive = P.lt(0, x);
      const below = P.pointwise("expm1", P.mul(P.where(isPositive, 0, x), inputScale));
      return P.where(isPositive, P.mul(x, scale), P.mul(below, alpha * scale));
    }),
);

/** A row that is masked throughout gives zeros. */
export const safeSoftmax = defineDirect(
  "softmax",
  [INPUT, param.int("dim"), param.dtype("dtype").or(null)],
  (input, dim, dtype): Tensor => {
    const isMasked = input.isneginf().all(dim, true);
    return input.maskedFill(isMasked, 0).softmax(dim, dtype).maskedFill(isMasked, 0);
  },
);

/** A `dim` of -1 stands for none. */
export const normExceptDim = defineDirect(
  "weightNorm",
  [param.tensor("v"), param.number("pow").or(2), param.int("dim").or(0)],
  (v, pow, dim): Tensor => {
    if (dim === -1) return vectorNorm(v, pow);
    const others = without(range(v.ndim), [wrapDim(dim, v.ndim)]);
    return vectorNorm(v.unsqueeze(-1), pow, [...others, v.ndim], true).select(-1, 0);
  },
);

/** The weight, and the norms of `v`. */
export const weightNorm = defineDirect(
  "weightNorm",
  [param.tensor("v"), param.tensor("g"), param.int("dim").or(0)],
  (v, g, dim): Tensor[] => {
    const norms = normExceptDim(v.to(workingType(v.dtype)), 2, dim);
    return [v.mul(g.div(norms)).to(v.dtype), norms];
  },
);

/** The sum of a product of three, each of which first gains some dimensions. `bilinear` decomposes into this. */
export const trilinear = defineDirect(
  "bilinear",
  [
    param.tensor("i1"),
    param.tensor("i2"),
    param.tensor("i3"),
    param.ints("expand1"),
    param.ints("expand2"),
    param.ints("expand3"),
    param.ints("sumdim"),
  ],
  (i1, i2, i3, expand1, expand2, expand3, sumdim): Tensor => {
    const rank = i1.ndim + expand1.length;
    const allBut = (dims: number[]) => {
      const absent = dims.map((dim) => wrapDim(dim, rank));
      return String.fromCharCode(...without(range(rank), absent).map((dim) => 97 + dim));
    };
    return einsum(`${[expand1, expand2, expand3].map(allBut)}->${allBut(sumdim)}`, [i1, i2, i3]);
  },
);

export const tensordot = defineDirect(
  "tensordot",
  [INPUT, param.tensor("other"), param.ints("dimsSelf"), param.ints("dimsOther")],
  (input, other, dimsSelf, dimsOther): Tensor => contracted(input, other, [dimsSelf, dimsOther]),
);

/** For each of `length` positions, the group that it lies in, where the groups end at `ends`. */
const groupsOf = (ends: Tensor, length: Size): Tensor =>
  searchsorted(ends, arange(length, { dtype: ends.dtype, device: ends.device }), { right: true });

/** The matrix of each expert times its own rows, columns or terms of the other operand, which end at `offs`. */
export const groupedMm = defineDirect(
  "groupedMm",
  [INPUT, param.tensor("mat2"), param.tensor("offs").or(null), param.tensor("bias").or(null)],
  (input, mat2, offs, bias): Tensor => {
    if (bias) fail("a bias is not supported");
    if (!offs) return input.bmm(mat2);
    if (input.ndim === 3 && mat2.ndim === 2) return groupedMm(mat2.mT, input.mT, offs).mT;
    if (input.ndim !== 2) fail("with offs, one operand must be a matrix");
    const groups = groupsOf(offs, input.sizes[mat2.ndim === 2 ? 1 : 0]);
    // Selected as a hand-written loop over experts does, so the host need not wait for the counts.
    const members = range(offs.size(0)).map((group) => where(groups.eq(group))[0]);
    if (mat2.ndim === 2) return stack(members.map((own) => input.indexSelect(1, own).mm(mat2.indexSelect(0, own))));
    return members.reduce(
      (total, own, group) => total.indexAdd(0, own, input.indexSelect(0, own).mm(mat2.select(0, group))),
      input.newZeros([input.sizes[0], mat2.sizes[2]]),
    );
  },
);

/** Gives too each index's bag, the bags' sizes, and in the mode "max" the row that each element came from. */
export const embeddingBag = defineDirect(
  "embeddingBag",
  [
    param.tensor("weight"),
    param.tensor("indices"),
    param.tensor("offsets"),
    param.flag("scaleGradByFreq").or(false),
    param.choice("sum", "mean", "max")("mode").or("sum"),
    param.tensor("perSampleWeights").or(null),
    param.flag("includeLastOffset").or(false),
    param.int("paddingIdx").or(null),
  ],
  (weight, indices, offsets, scaleGradByFreq, mode, perSampleWeights, includeLastOffset, paddingIdx): Tensor[] => {
    const options = { scaleGradByFreq, mode, perSampleWeights, includeLastOffset, paddingIdx };
    const combined = F.embeddingBag(indices, weight, offsets, options);
    const bags = groupsOf(offsets, indices.sizes[0]).sub(1);
    const padding = paddingIdx === null ? -1 : fromStart(paddingIdx, weight.sizes[0]);
    const isUsed = indices.ne(padding).logicalAnd(bags.lt(combined.sizes[0]));
    const [usedBags, usedIndices] = [bags, indices.long()].map((each) => each.index(isUsed));
    const sizes = bags.newZeros([combined.sizes[0]]).indexPut([usedBags], 1, true);
    if (mode !== "max") return [combined, ...[bags, sizes, sizes].map((each) => each.to(indices.dtype))];
    const isChosen = weight.indexSelect(0, usedIndices).eq(combined.indexSelect(0, usedBags));
    const candidates = where(isChosen, usedIndices.unsqueeze(1), 0);
    const chosen = bags.newZeros(combined.sizes).indexReduce(0, usedBags, candidates, "amax");
    return [combined, ...[bags, sizes, chosen].map((each) => each.to(indices.dtype))];
  },
);

/** Shrinks in place the rows that `indices` name. */
export const embeddingRenorm = defineDirect(
  "embedding",
  [INPUT, param.tensor("indices"), param.number("maxNorm"), param.number("normType")],
  (input, indices, maxNorm, normType): Tensor => {
    F.embedding(indices, input, { maxNorm, normType });
    return input;
  },
);

/** `dropout` of whole channels, in any number of dimensions. */
export const featureDropout = defineDirect(
  "dropout",
  [INPUT, param.number("p"), param.flag("training")],
  (input, p, training): Tensor =>
    training ? F.dropout1d(input.unsqueeze(-1).flatten(2), p).reshapeAs(input) : input.alias(),
);

/** Gives the slopes too, where ATen's other form writes them to `noise`. */
export const rreluWithNoise = defineDirect(
  "rrelu",
  [
    INPUT,
    param.tensor("noise"),
    param.number("lower").or(1 / 8),
    param.number("upper").or(1 / 3),
    param.flag("training").or(false),
  ],
  (input, noise, lower, upper, training): Tensor[] => {
    if (!training) return [F.rrelu(input, lower, upper), noise.clone()];
    const slopes = noise.clone().uniform_(lower, upper).maskedFill(input.gt(0), 1);
    return [input.mul(slopes), slopes];
  },
);
