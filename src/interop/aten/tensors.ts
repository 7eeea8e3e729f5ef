// ATen's views, copies and indexing, where the library has no operator of the same arguments.

import { range } from "../../base/arrays.js";
import { pad } from "../../nn/functional/padding.js";
import { PLACEMENT } from "../../ops/creation/placement.js";
import { scalarTensor as ofNumber } from "../../ops/functions.js";
import { slice as between } from "../../ops/indexing/slice.js";
import {
  decide,
  defineDirect,
  M,
  param,
  requireThat,
  S,
  type Size,
  sliceView,
  Tensor,
  viewOf,
  wrapDim,
  wrapDims,
} from "../../ops/toolkit/index.js";
import { RECORDED } from "./recorded.js";

const INPUT = param.tensor("input");

export const alias = defineDirect("alias", [INPUT], (input): Tensor => input.alias());

export const detach = defineDirect("detach", [INPUT], (input): Tensor => input.detach());

export const reversedDims = defineDirect("T", [INPUT], (input): Tensor => input.T);

/** Where nothing is written later a copy will do, so the program also takes inputs of other strides than it recorded. */
export const view = defineDirect(
  "view",
  [INPUT, param.sizes("size"), RECORDED],
  (input, size, { precedesWrite }): Tensor => (precedesWrite ? input.view(size) : input.reshape(size)),
);

export const viewAs = defineDirect(
  "viewAs",
  [INPUT, param.tensor("other"), RECORDED],
  (input, other, recorded): Tensor => view(input, other.sizes, { recorded }),
);

export const slice = defineDirect(
  "slice",
  [INPUT, param.int("dim").or(0), param.size("start").or(null), param.size("end").or(null), param.size("step").or(1)],
  (input, dim, start, end, step): Tensor => {
    requireThat(S.gt(step, 0), S.message`step must be positive, but is ${step}`);
    return sliceView(input, wrapDim(dim, input.ndim), start, end, step);
  },
);

/** The rest of the graph has the rank that was recorded, so a symbolic size stays even where it is 1. */
export const squeeze = defineDirect(
  "squeeze",
  [INPUT, param.ints("dim").or(null), RECORDED],
  (input, dim, { operands: [{ sizes }] }): Tensor => {
    const dropped = wrapDims(dim, input.ndim).filter((each) => sizes[each] === 1);
    const kept = range(input.ndim).filter((each) => !dropped.includes(each));
    return viewOf(input, M.permutation(input.sizes, kept));
  },
);

export const copy = defineDirect(
  "copy",
  [INPUT, param.operand("src")],
  (input, src): Tensor => input.clone().copy_(src),
);

/** The value may be a symbolic float, which comes as a tensor. */
export const scalarTensor = defineDirect(
  "scalarTensor",
  [param.operand("value"), ...PLACEMENT],
  (value, dtype, device): Tensor =>
    value instanceof Tensor ? value.to(device, dtype, { copy: true }) : ofNumber(value, { dtype, device }),
);

/** ATen takes a dimension whole where it has no index. */
const INDICES = param.kind<readonly (Tensor | null)[], (Tensor | ReturnType<typeof between>)[]>(
  "index tensors",
  (given) => (Array.isArray(given) ? given.map((index) => index ?? between()) : undefined),
)("indices");

export const index = defineDirect("index", [INPUT, INDICES], (input, indices): Tensor => input.index(...indices));

export const indexPut = defineDirect(
  "indexPut",
  [INPUT, INDICES, param.operand("values"), param.flag("accumulate").or(false)],
  (input, indices, values, accumulate): Tensor => input.indexPut(indices, values, accumulate),
);

export const indexPut_ = defineDirect(
  "indexPut_",
  [INPUT, INDICES, param.operand("values"), param.flag("accumulate").or(false)],
  (input, indices, values, accumulate): Tensor => input.indexPut_(indices, values, accumulate),
);

/** Where `mask` is false the indices may be out of range, and so are replaced. */
function within(input: Tensor, indices: readonly (Tensor | ReturnType<typeof between>)[]) {
  const clamped = (index: Tensor, size: Size) => index.clamp(S.neg(size), S.sub(size, 1));
  return indices.map((each, dim) => (each instanceof Tensor ? clamped(each, input.sizes[dim]) : each));
}

export const maskedIndex = defineDirect(
  "index",
  [INPUT, param.tensor("mask"), INDICES, param.scalar("fill")],
  (input, mask, indices, fill): Tensor => input.index(...within(input, indices)).maskedFill(mask.logicalNot(), fill),
);

export const maskedIndexAdd = defineDirect(
  "indexPut",
  [INPUT, param.tensor("mask"), INDICES, param.tensor("values")],
  (input, mask, indices, values): Tensor =>
    input.indexPut(within(input, indices), values.maskedFill(mask.logicalNot(), 0), true),
);

/** The storage from the tensor's first element on, in another shape. One that is too short is copied and lengthened. */
export const resize = defineDirect("resize", [INPUT, param.sizes("size")], (input, size): Tensor => {
  const [storage, { offset }] = [input.storageView(), input.layout];
  const rest = sliceView(storage.flatten(), 0, offset, null, 1);
  const [length, needed] = [rest.sizes[0], S.product(size)];
  return (decide(S.le(needed, length)) ? rest.narrow(0, 0, needed) : pad(rest, [0, S.sub(needed, length)])).view(size);
});

export const bernoulli = defineDirect(
  "bernoulli",
  [INPUT, param.tensor("p")],
  (input, p): Tensor => input.clone().bernoulli_(p),
);
