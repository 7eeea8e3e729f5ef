// Lists of views that divide a tensor. Only the number of parts must be known while tracing; their sizes need not be.

import { range } from "../../base/arrays.js";
import { pin } from "../../frontend/tensor/scope.js";
import {
  decide,
  defineDirect,
  fail,
  integerIn,
  M,
  overloaded,
  param,
  requireThat,
  S,
  type Size,
  sliceView,
  Tensor,
  viewOf,
  wrapDim,
} from "../toolkit/index.js";

function dimToDivide(input: Tensor, dim: number): number {
  if (input.ndim === 0) fail("a 0-d tensor has no dimension to divide");
  return wrapDim(dim, input.ndim);
}

/** Views of the given lengths, one after another. */
function consecutive(input: Tensor, along: number, lengths: readonly Size[]): Tensor[] {
  let end: Size = 0;
  return lengths.map((length) => {
    const start = end;
    end = S.add(start, length);
    return viewOf(input, M.slice(input.sizes, along, start, length));
  });
}

/** `count` views of one length, but for the last, which has the rest. */
function evenly(input: Tensor, along: number, length: Size, count: number): Tensor[] {
  const rest = S.sub(input.sizes[along], S.mul(length, count - 1));
  return consecutive(input, along, [...range(count - 1).map(() => length), rest]);
}

/** A view for each position along `dim`, without that dimension. */
export const unbind = defineDirect(
  "unbind",
  [param.tensor("input"), param.int("dim").or(0)],
  (input, dim): Tensor[] => {
    const along = dimToDivide(input, dim);
    return range(pin(input.sizes[along])).map((position) => viewOf(input, M.pick(input.sizes, along, position)));
  },
);

/** Views of the given sizes, which must add up to that of `dim`. */
export const splitWithSizes = defineDirect(
  "splitWithSizes",
  [param.tensor("input"), param.listOf(param.size)("splitSizes"), param.int("dim").or(0)],
  (input, splitSizes, dim): Tensor[] => {
    const along = dimToDivide(input, dim);
    const extent = input.sizes[along];
    const misfit = S.message`the sizes ${splitSizes} must not be negative, and add up to the ${extent} of dim ${along}`;
    for (const size of splitSizes) requireThat(S.ge(size, 0), misfit);
    requireThat(S.eq(S.sum(splitSizes), extent), misfit);
    return consecutive(input, along, splitSizes);
  },
);

const sizeOrSizes = param.either(param.size, param.listOf(param.size));
const isList = (given: Size | Size[]): given is Size[] => Array.isArray(given);

function splitBy(input: Tensor, size: Size | Size[], dim: number): Tensor[] {
  if (isList(size)) return splitWithSizes(input, size, dim);
  const along = dimToDivide(input, dim);
  const extent = input.sizes[along];
  requireThat(
    S.ge(size, S.min(extent, 1)),
    S.message`dim ${along} of size ${extent} can't be split into parts of ${size}`,
  );
  return evenly(input, along, size, pin(S.max(S.ceilDiv(extent, S.max(size, 1)), 1)));
}

/** Views along `dim` of the listed sizes, or of one size, which the last may fall short of. */
export const split = overloaded(
  defineDirect(
    "split",
    [param.tensor("input"), sizeOrSizes("splitSize"), param.int("dim").or(0)],
    (input, splitSize, dim): Tensor[] => splitBy(input, splitSize, dim),
  ),
  // PyTorch's function and its method name this parameter differently.
  defineDirect(
    "split",
    [param.tensor("input"), sizeOrSizes("splitSizeOrSections"), param.int("dim").or(0)],
    (input, splitSizeOrSections, dim): Tensor[] => splitBy(input, splitSizeOrSections, dim),
  ),
);

/** At most `chunks` views along `dim`, of one size but for the last. `tensorSplit` always gives as many as asked for. */
export const chunk = defineDirect(
  "chunk",
  [param.tensor("input"), param.int("chunks"), param.int("dim").or(0)],
  (input, chunks, dim): Tensor[] => {
    if (chunks <= 0) fail(`chunks must be positive, but is ${chunks}`);
    const along = dimToDivide(input, dim);
    const extent = input.sizes[along];
    const length = S.ceilDiv(extent, chunks);
    const dividesEvenly = S.same(S.mul(length, chunks), extent);
    const isAll = dividesEvenly || decide(S.or(S.eq(extent, 0), S.lt(S.mul(length, chunks - 1), extent)));
    return evenly(input, along, length, isAll ? chunks : pin(S.ceilDiv(extent, length)));
  },
);

const cuts = param.either(sizeOrSizes, param.tensor);

function cutsIn(tensor: Tensor): Size | Size[] {
  if (tensor.ndim > 1) fail(S.message`indicesOrSections must have at most 1 dimension, but has shape ${tensor.sizes}`);
  const held = (each: Tensor) => integerIn(each, "indicesOrSections");
  return tensor.ndim === 0 ? held(tensor) : unbind(tensor).map(held);
}

/** Views along `dim`: between the listed positions, or as many as asked for, whose sizes differ by at most 1. */
export const tensorSplit = defineDirect(
  "tensorSplit",
  [param.tensor("input"), cuts("indicesOrSections"), param.int("dim").or(0)],
  (input, indicesOrSections, dim): Tensor[] => {
    const along = dimToDivide(input, dim);
    const given = indicesOrSections instanceof Tensor ? cutsIn(indicesOrSections) : indicesOrSections;
    if (isList(given))
      return range(given.length + 1).map((i) => sliceView(input, along, given[i - 1] ?? null, given[i] ?? null, 1));
    const [sections, extent] = [pin(given), input.sizes[along]];
    if (sections <= 0) fail(`the number of sections must be positive, but is ${sections}`);
    const start = (i: number) => S.add(S.mul(S.floorDiv(extent, sections), i), S.min(S.mod(extent, sections), i));
    return range(sections).map((i) =>
      viewOf(input, M.slice(input.sizes, along, start(i), S.floorDiv(S.add(extent, sections - 1 - i), sections))),
    );
  },
);

const splitAlong = (name: string, leastRank: number, dimOf: (rank: number) => number) =>
  defineDirect(
    name,
    [param.tensor("input"), sizeOrSizes("indicesOrSections")],
    (input, indicesOrSections): Tensor[] => {
      if (input.ndim < leastRank)
        fail(S.message`input must have at least ${leastRank} dimensions, but has shape ${input.sizes}`);
      const along = dimOf(input.ndim);
      if (!isList(indicesOrSections)) {
        requireThat(
          S.eq(S.mod(input.sizes[along], indicesOrSections), 0),
          S.message`dim ${along} of size ${input.sizes[along]} does not divide into ${indicesOrSections} equal parts`,
        );
      }
      return tensorSplit(input, indicesOrSections, along);
    },
  );

/** `tensorSplit` into columns. A number of sections must divide the size. */
export const hsplit = splitAlong("hsplit", 1, (rank) => Math.min(rank - 1, 1));

/** `tensorSplit` into rows. A number of sections must divide the size. */
export const vsplit = splitAlong("vsplit", 2, () => 0);

/** `tensorSplit` along the third dimension. A number of sections must divide the size. */
export const dsplit = splitAlong("dsplit", 3, () => 2);
