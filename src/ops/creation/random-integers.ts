// Uniformly drawn integers, and permutations.

import { type DType, FRACTION_BITS, integerRange, isFloat } from "../../base/dtype.js";
import { pin } from "../../frontend/tensor/scope.js";
import type { SizeLike } from "../../frontend/tensor/sym-int.js";
import type { TensorType } from "../../ir/node.js";
import {
  defineMutation,
  fail,
  known,
  type Node,
  newType,
  overloaded,
  P,
  param,
  requireThat,
  S,
  type Size,
  type Tensor,
  tensorOf,
} from "../toolkit/index.js";
import { GENERATOR, type Generator } from "./generator.js";
import { defineFactory, overwrite, PLACEMENT, typeLike } from "./placement.js";

/** A bigint only where a size can't hold it. */
type Bound = Size | bigint;

const bound = param.kind<SizeLike | bigint, Bound>(
  param.size.expected,
  (given) =>
    param.size.accept(given) ??
    (typeof given === "bigint" || Number.isInteger(given) ? BigInt(given as number) : undefined),
  param.size.traits,
);

/** The least and the greatest of the run of whole numbers that `dtype` holds exactly. */
function exactRange(dtype: DType): [bigint, bigint] {
  if (!isFloat(dtype)) return integerRange(dtype);
  const limit = 2n ** BigInt(FRACTION_BITS[dtype] + 1);
  return [-limit, limit];
}

const shown = (bound: Bound) => (typeof bound === "bigint" ? `${bound}` : bound);
const emptyRange = (low: Bound, high: Bound) => S.message`there is no integer from ${shown(low)} up to ${shown(high)}`;
const tooWide = (low: Bound, high: Bound, dtype: DType) =>
  S.message`${dtype} can't hold all integers from ${shown(low)} up to ${shown(high)}`;

/** Up to this many values, scaling the 53 bits of one draw favours none by more than a part in two million. */
const MOST_FROM_ONE_DRAW = 2 ** 32;

const scaledDraw = (count: Size, type: TensorType, generator: Generator): Node => {
  const unit = generator.draw(type);
  return P.cast(P.mul(unit, P.fillLike(unit, count)), "int64");
};

function requireExact(low: Size, high: Size, dtype: DType): void {
  if (dtype === "int64" || dtype === "float64") return;
  const [least, greatest] = exactRange(dtype).map(Number);
  requireThat(S.and(S.le(least, low), S.le(high, greatest + 1)), tooWide(low, high, dtype));
}

function fromFew(low: Size, high: Size, type: TensorType, generator: Generator): Node {
  requireThat(S.lt(low, high), emptyRange(low, high));
  requireExact(low, high, type.dtype);
  const offsets = scaledDraw(S.sub(high, low), type, generator);
  return P.add(offsets, P.fillLike(offsets, low));
}

/** Folds 64 random bits into the range. The arithmetic wraps around. */
function fromMany(low: bigint, high: bigint, type: TensorType, generator: Generator): Node {
  const [least, greatest] = exactRange(type.dtype);
  if (low >= high) fail(emptyRange(low, high));
  if (low < least || high - 1n > greatest) fail(tooWide(low, high, type.dtype));
  const half = () => scaledDraw(2 ** 32, type, generator);
  const bits = P.add(P.mul(half(), 2 ** 32), half());
  const [first, last, count] = [low, high - 1n, high - low].map((value) => P.fillLike(bits, BigInt.asIntN(64, value)));
  if (high - low < 2n ** 63n) return P.add(P.pointwise("mod", bits, count), first);
  return P.where(P.and(P.le(first, bits), P.le(bits, last)), bits, P.sub(bits, count));
}

/** Int64s from `low` up to `high`, all of which the type's dtype can hold. */
function integers(low: Bound, high: Bound, type: TensorType, generator: Generator): Node {
  if (typeof low !== "bigint" && typeof high !== "bigint" && !known(S.gt(S.sub(high, low), MOST_FROM_ONE_DRAW)))
    return fromFew(low, high, type, generator);
  const [from, to] = [low, high].map((end) => (typeof end === "bigint" ? end : BigInt(pin(end))));
  return fromMany(from, to, type, generator);
}

const drawn = (low: Bound, high: Bound, type: TensorType, generator: Generator): Tensor =>
  tensorOf(P.cast(integers(low, high, type, generator), type.dtype));

const OPTIONS = [GENERATOR, ...PLACEMENT] as const;
const SIZE = param.listOf(param.size)("size");

/** Integers drawn uniformly from `low`, or 0, up to but without `high`. They are `int64` by default. */
export const randint = overloaded(
  defineFactory(
    "randint",
    [bound("high"), SIZE, ...OPTIONS],
    (high, size, generator, dtype, device): Tensor =>
      drawn(0, high, newType(size, dtype ?? "int64", device), generator),
  ),
  defineFactory(
    "randint",
    [bound("low"), bound("high"), SIZE, ...OPTIONS],
    (low, high, size, generator, dtype, device): Tensor =>
      drawn(low, high, newType(size, dtype ?? "int64", device), generator),
  ),
);

/** `randint`, with the shape, dtype and device of `input`. */
export const randintLike = overloaded(
  defineFactory(
    "randintLike",
    [param.tensor("input"), bound("high"), ...OPTIONS],
    (input, high, generator, dtype, device): Tensor => drawn(0, high, typeLike(input, dtype, device), generator),
  ),
  defineFactory(
    "randintLike",
    [param.tensor("input"), bound("low"), bound("high"), ...OPTIONS],
    (input, low, high, generator, dtype, device): Tensor => drawn(low, high, typeLike(input, dtype, device), generator),
  ),
);

function overwriteBetween(input: Tensor, from: Bound, to: Bound | null, generator: Generator): Tensor {
  const end = to ?? (bound.accept(exactRange(input.dtype)[1] + 1n) as Bound);
  return overwrite(input, (type) => integers(from, end, type, generator));
}

/**
 * Overwrites the tensor with integers drawn uniformly from `from`, or 0, up to but without `to`. With no `to` they go
 * as far as the dtype counts exactly.
 */
export const random_ = overloaded(
  defineMutation(
    "random_",
    [param.tensor("input"), bound("to").or(null), GENERATOR],
    (input, to, generator): Tensor => overwriteBetween(input, 0, to, generator),
  ),
  defineMutation(
    "random_",
    [param.tensor("input"), bound("from"), bound("to").or(null), GENERATOR],
    (input, from, to, generator): Tensor => overwriteBetween(input, from, to, generator),
  ),
);

/** The integers from 0 up to `n`, in a random order. */
export const randperm = defineFactory(
  "randperm",
  [param.size("n"), ...OPTIONS],
  (n, generator, dtype, device): Tensor => {
    const type = newType([n], dtype ?? "int64", device);
    requireExact(0, n, type.dtype);
    return tensorOf(P.cast(P.argsort(generator.draw(type), false), type.dtype));
  },
);
