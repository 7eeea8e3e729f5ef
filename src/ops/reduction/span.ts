// What a reduction runs over, and how its result is shaped.

import { type DType, isContinuous } from "../../base/dtype.js";
import { type Combiner, LOGICAL_COMBINERS } from "../../kernel/scalar-ops.js";
import {
  checked,
  fail,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Shape,
  type Size,
  type Tensor,
  tensorOf,
  workingType,
  wrapDims,
} from "../toolkit/index.js";

export const OVER_DIMS = [param.tensor("input"), param.ints("dim").or(null), param.flag("keepdim").or(false)] as const;
export const OVER_ONE_DIM = [
  param.tensor("input"),
  param.int("dim").or(null),
  param.flag("keepdim").or(false),
] as const;

/** `bool` has no arithmetic in kernels. */
export const combinerFor = (combiner: Combiner, dtype: DType): Combiner =>
  dtype === "bool" ? LOGICAL_COMBINERS[combiner] : combiner;

/** Sums and products of integers and booleans are `int64`. */
export const totalType = (dtype: DType): DType => (isContinuous(dtype) ? dtype : "int64");

export const requireFloat = (dtype: DType, name = "input"): DType =>
  isContinuous(dtype) ? dtype : fail(`${name} must be a float, but is ${dtype}`, TypeError);

/** The dtype of a result that must be a float, and is the input's unless another is asked for. */
export const floatResultType = (input: Tensor, dtype: DType | null): DType =>
  dtype ? requireFloat(dtype, "dtype") : requireFloat(input.dtype, "without a dtype, input");

/** The elements of `input` as `dtype` holds them, in the type that arithmetic on those is done in. */
export const workingNode = (input: Tensor, dtype: DType = input.dtype): Node =>
  P.cast(P.cast(nodeOf(input), dtype), workingType(dtype));

/** The dimensions of a tensor that are reduced. */
export class Span {
  readonly shape: Shape;
  readonly dims: readonly number[];

  /** As in PyTorch, an empty list of dimensions stands for all of them, as `null` does. */
  constructor(
    input: Tensor,
    dim: number | readonly number[] | null,
    readonly keepdim = false,
  ) {
    const listed = [dim ?? []].flat();
    this.shape = input.sizes;
    this.dims = wrapDims(listed.length > 0 ? listed : null, input.ndim);
  }

  /** How many elements go into each result. */
  get count(): Size {
    return S.product(this.dims.map((dim) => this.shape[dim]));
  }

  reduce(combiner: Combiner, x: Node): Node {
    return P.reduce(combinerFor(combiner, x.dtype), x, this.dims);
  }

  mean(x: Node): Node {
    const total = this.reduce("add", x);
    return P.div(total, P.fillLike(total, this.count));
  }

  /** How many elements of `mask` are true, as an int64. */
  tally(mask: Node): Node {
    return this.reduce("add", P.cast(mask, "int64"));
  }

  /** Repeats each result over the elements that went into it. */
  spread(reduced: Node): Node {
    return P.broadcastAlong(reduced, this.shape, this.dims);
  }

  /** `reduced`, failing the call if it is of no elements. The device checks a selection, so that nothing waits. */
  nonEmpty(reduced: Node): Node {
    const hasElements = S.gt(this.count, 0);
    const complaint = `there is no element to choose from along dim ${this.dims.join(", ")}`;
    if (P.dependsOnValues(hasElements)) return checked(reduced, P.fillLike(reduced, hasElements, "bool"), complaint);
    requireThat(hasElements, S.message`${complaint} of the shape ${this.shape}`);
    return reduced;
  }

  get resultShape(): Shape {
    return this.shape.flatMap((size, dim) => (!this.dims.includes(dim) ? [size] : this.keepdim ? [1] : []));
  }

  result(reduced: Node, dtype: DType = reduced.dtype): Tensor {
    return tensorOf(P.reshape(P.cast(reduced, dtype), this.resultShape));
  }
}
