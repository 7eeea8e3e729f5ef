// Reads a list of indices as PyTorch does. Integers, slices and `null` make a view; index tensors and masks then pick
// from that view with one gather or scatter.

import { range, without } from "../../base/arrays.js";
import { UsageTypeError } from "../../base/errors.js";
import { describe } from "../../frontend/tensor/describe.js";
import { asSize, type SizeLike } from "../../frontend/tensor/sym-int.js";
import {
  broadcastNodes,
  checkIndices,
  fail,
  indexNode,
  insertDim,
  M,
  type Node,
  nodeOf,
  P,
  param,
  requireSameShape,
  requireThat,
  S,
  sliceView,
  Tensor,
  viewOf,
  wrapIndex,
} from "../toolkit/index.js";
import { type IndexArray, toIndexTensor } from "./index-data.js";
import { Slice } from "./slice.js";

/** What can stand between the brackets of `x[…]`. `null` adds a dimension, and `"..."` stands for all that are left. */
export type Subscript = SizeLike | bigint | boolean | Slice | null | "..." | Tensor | IndexArray;

const isSubscript = (given: unknown): boolean =>
  given === null ||
  given === "..." ||
  typeof given === "boolean" ||
  given instanceof Slice ||
  given instanceof Tensor ||
  Array.isArray(given) ||
  asSize(given) !== undefined;

export const subscripts = param.kind<readonly Subscript[]>(
  "an array of indices",
  (given) => {
    if (!Array.isArray(given)) return undefined;
    const stranger = given.findIndex((item) => !isSubscript(item));
    if (stranger < 0) return given;
    throw new UsageTypeError(
      `an index must be a whole number, a slice, null, "...", a tensor or an array, but got ${describe(given[stranger])}`,
    );
  },
  { mapOperands: (given: readonly Subscript[], replace) => given.map((item) => mapSubscript(item, replace)) },
);

function mapSubscript(item: Subscript, replace: (leaf: unknown) => unknown): unknown {
  if (!(item instanceof Slice)) return replace(item);
  const [start, stop] = [item.start, item.stop].map((part) => replace(part) as typeof part);
  return new Slice(start, stop, item.step);
}

/** For each dimension that is left, or each run of them under a mask: what picks from it, or `null` to take it whole. */
export type Picks = (Tensor | null)[];

export const picks = param.kind<Picks>("index tensors", (given) => given as Picks);

const isMask = (index: Tensor): boolean => index.dtype === "bool" || index.dtype === "uint8";

const dimsTaken = (item: unknown): number =>
  item instanceof Tensor ? (isMask(item) ? item.ndim : 1) : Number(item !== null && item !== "...");

/** The view that the basic indices make, and what remains to pick from it. */
export function applyBasic(input: Tensor, given: readonly Subscript[]): { view: Tensor; picks: Picks } {
  const items = given.map((item) =>
    Array.isArray(item) || typeof item === "boolean" ? toIndexTensor(item, input.device) : item,
  );
  const skipped = items.reduce<number>((left, item) => left - dimsTaken(item), input.ndim);
  if (skipped < 0) fail(S.message`too many indices for a tensor of shape ${input.sizes}`, RangeError);
  if (items.indexOf("...") !== items.lastIndexOf("...")) fail('an index can have only one "..."');

  let view = input.alias();
  let [dim, inputDim] = [0, 0];
  const picks: Picks = [];
  for (const item of items) {
    const position = asSize(item);
    if (position !== undefined)
      view = viewOf(view, M.pick(view.sizes, dim, wrapIndex(position, view.sizes[dim], inputDim)));
    else if (item instanceof Tensor) {
      picks.push(item);
      dim += dimsTaken(item);
    } else {
      if (item === null) view = insertDim(view, dim);
      if (item instanceof Slice) {
        requireThat(
          S.gt(item.step, 0),
          S.message`a slice's step must be positive, but is ${item.step}; use flip to reverse`,
        );
        view = sliceView(view, dim, item.start, item.stop, item.step);
      }
      const passed = item === "..." ? skipped : 1;
      picks.push(...range(passed).map(() => null));
      dim += passed;
    }
    inputDim += item === "..." ? skipped : dimsTaken(item);
  }
  return { view, picks: picks.some((pick) => pick !== null) ? picks : [] };
}

/** A gather or a scatter, as `picks` describe it. */
export interface Picking {
  /** The tensor's value, with the dimensions under each mask merged. */
  readonly source: Node;
  readonly dims: number[];
  readonly indices: Node[];
  /** Permutes what the primitive gives, whose index dimensions come first, to what the user sees. */
  readonly order: number[];
}

export function resolvePicks(view: Tensor, picks: Picks): Picking {
  const shape = [...view.sizes];
  const [dims, indices]: [number[], Node[]] = [[], []];
  for (const [dim, pick] of picks.entries()) {
    if (!pick) continue;
    dims.push(dim);
    if (!isMask(pick)) {
      indices.push(checkIndices(indexNode(pick, view.device), shape[dim], dim, true));
      continue;
    }
    const covered = shape.slice(dim, dim + pick.ndim);
    requireSameShape(
      pick.sizes,
      covered,
      S.message`a mask of shape ${pick.sizes} does not fit the sizes ${covered} of a tensor of shape ${view.sizes}`,
    );
    shape.splice(dim, pick.ndim, S.product(covered));
    // A mask indexes by the positions where it is true. The pass in `passes/masks.ts` makes it a mask again if it can.
    indices.push(P.compact(P.reshape(P.cast(P.transfer(nodeOf(pick), view.device), "bool"), [shape[dim]])));
  }

  // A 0-d index counts as an integer. The others leave their dimensions in place if they are neighbours, else first.
  const isInteger = (dim: number) => dims.includes(dim) && indices[dims.indexOf(dim)].shape.length === 0;
  const left = range(shape.length).filter((dim) => !isInteger(dim));
  const places = dims.filter((dim) => !isInteger(dim)).map((dim) => left.indexOf(dim));
  const together = broadcastNodes(indices);
  const rank = together[0].shape.length;
  const place = places.every((at, i) => at === places[0] + i) ? (places[0] ?? 0) : 0;
  const order = without(shape, dims)
    .map((_, i) => rank + i)
    .toSpliced(place, 0, ...range(rank));
  return { source: P.reshape(nodeOf(view), shape), dims, indices: together, order };
}
