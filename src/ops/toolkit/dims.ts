import { range } from "../../base/arrays.js";
import { fail } from "../../frontend/tracing/tracing.js";

/** A dimension from 0 on, given one that may count from the end. As in PyTorch, a 0-d tensor has dimension 0. */
export function wrapDim(dim: number, rank: number): number {
  const count = Math.max(rank, 1);
  if (dim < -count || dim >= count)
    fail(`dim ${dim} is out of range; it must be from ${-count} to ${count - 1}`, RangeError);
  return dim < 0 ? dim + count : dim;
}

/** Distinct dimensions, in the order given; `null` is all of them. A 0-d tensor has none. */
export function wrapDims(dims: readonly number[] | null, rank: number): number[] {
  const wrapped = dims ? dims.map((dim) => wrapDim(dim, rank)) : range(rank);
  const repeated = wrapped.find((dim, i) => wrapped.indexOf(dim) !== i);
  if (repeated !== undefined) fail(`dim ${repeated} is given more than once`);
  return rank === 0 ? [] : wrapped;
}
