// `x[…]` and `x[…] = values`. Each is a direct function that takes the view which the basic indices make, and an
// operator that gathers from that view or scatters into it. `subscripts.ts` reads the indices, and the masks among them.

import { inverse, without } from "../../base/arrays.js";
import type { OperandLike } from "../../frontend/tensor/parameters.js";
import { clone } from "../shape/views.js";
import {
  assign,
  copyInto,
  defineDirect,
  defineMutation,
  defineOperator,
  expandNode,
  fail,
  known,
  M,
  type Node,
  nodeOf,
  type Operand,
  P,
  param,
  S,
  type Shape,
  storable,
  Tensor,
  tensorOf,
  toNode,
  workingType,
} from "../toolkit/index.js";
import { applyBasic, picks, resolvePicks, type Subscript, subscripts } from "./subscripts.js";

const gather = defineOperator("index", [param.tensor("input"), picks("picks")], (input, picks): Tensor => {
  const { source, dims, indices, order } = resolvePicks(input, picks);
  return tensorOf(P.permute(P.gather(source, dims, indices), order));
});

const read = defineDirect("index", [param.tensor("input"), subscripts("indices")], (input, indices): Tensor => {
  const { view, picks } = applyBasic(input, indices);
  return picks.length === 0 ? view : gather(view, picks);
});

/** `input[...indices]`: a view if they are all integers, slices, `null` and `"..."`, and otherwise a copy. */
export const index = (input: Tensor, ...indices: Subscript[]): Tensor => read(input, indices);

/** `values` broadcast to `shape`, after dropping any leading dimensions of size 1 that it has too many. */
function fitted(values: Operand, like: Tensor, shape: Shape): Node {
  let node = toNode(storable(values, workingType(like.dtype)), like.dtype, like.device);
  const misfit = S.message`values of shape ${node.shape} do not fit the ${shape} that the indices select`;
  while (node.shape.length > shape.length && known(S.eq(node.shape[0], 1)))
    node = P.view(node, M.pick(node.shape, 0, 0));
  return expandNode(node, shape, misfit);
}

const scatter = defineMutation(
  "indexPut_",
  [param.tensor("input"), picks("picks"), param.operand("values"), param.flag("accumulate")],
  (input, picks, values, accumulate): void => {
    const combiner = accumulate ? (input.dtype === "bool" ? "or" : "add") : undefined;
    if (picks.length === 0 && !accumulate && !(values instanceof Tensor && values.ndim > 0)) {
      copyInto(input, storable(values, workingType(input.dtype)));
      return;
    }
    if (picks.length === 0) {
      const written = fitted(values, input, input.sizes);
      assign(input, combiner ? P.pointwise(combiner, nodeOf(input), written) : written);
      return;
    }
    const { source, dims, indices, order } = resolvePicks(input, picks);
    const picked = [...indices[0].shape, ...without(source.shape, dims)];
    const written = P.permute(
      fitted(
        values,
        input,
        order.map((dim) => picked[dim]),
      ),
      inverse(order),
    );
    assign(input, P.reshape(P.scatter(source, dims, indices, written, combiner), input.sizes));
  },
);

const PUT = [
  param.tensor("input"),
  subscripts("indices"),
  param.operand("values"),
  param.flag("accumulate").or(false),
] as const;

/** `input[...indices] = values`. With `accumulate` they are added instead, and repeated indices add up. */
export const indexPut_ = defineDirect("indexPut_", PUT, (input, indices, values, accumulate): Tensor => {
  if (indices.length === 0) fail('the list of indices is empty; write ["..."] for the whole tensor');
  const { view, picks } = applyBasic(input, indices);
  scatter(view, picks, values, accumulate);
  return input;
});

/** A copy of `input` with `values` at `indices`, or with `accumulate` added there. */
export const indexPut = defineDirect(
  "indexPut",
  PUT,
  (input, indices, values, accumulate): Tensor => indexPut_(clone(input), indices, values as OperandLike, accumulate),
);

/** Some elements of a tensor, to be written to. */
export class Elements {
  readonly #tensor: Tensor;
  readonly #indices: readonly Subscript[];

  /** @internal */
  constructor(tensor: Tensor, indices: readonly Subscript[]) {
    this.#tensor = tensor;
    this.#indices = indices;
  }

  /** Writes `values` to them, and returns the tensor. */
  set_(values: OperandLike): Tensor {
    return indexPut_(this.#tensor, this.#indices, values);
  }

  /** Adds `values` to them, and returns the tensor. Repeated indices add up. */
  add_(values: OperandLike): Tensor {
    return indexPut_(this.#tensor, this.#indices, values, true);
  }

  /** A copy of the tensor with `values` in their place. */
  set(values: OperandLike): Tensor {
    return indexPut(this.#tensor, this.#indices, values);
  }

  /** A copy of the tensor with `values` added to them. */
  add(values: OperandLike): Tensor {
    return indexPut(this.#tensor, this.#indices, values, true);
  }
}

/** The elements that `index` would read: `x.at(i, mask).set_(v)` is `x[i, mask] = v`. */
export const at = (input: Tensor, ...indices: Subscript[]): Elements => new Elements(input, indices);
