// The model's views, and the copies that only move elements.

import { convert, countOf, demand, promote, range, Unspecified } from "./elements.js";
import { change, denseStrides, fresh, generated, laidOutLike, sameShape, wrapDim } from "./tensor.js";

export const clone = (x) => laidOutLike([x], fresh(x.dtype, x.shape, x.data()));

export const permute = (x, order) => {
  demand(order.length === x.ndim, "not a permutation");
  return x.restrided(
    order.map((dim) => x.shape[dim]),
    order.map((dim) => x.strides[dim]),
  );
};

export function transpose(x, a, b) {
  const [i, j] = [wrapDim(a, x.ndim), wrapDim(b, x.ndim)];
  return permute(x, range(x.ndim).with(i, j).with(j, i));
}

export const movedim = (x, from, to) => permute(x, range(x.ndim).toSpliced(from, 1).toSpliced(to, 0, from));

export function narrow(x, dim, start, length) {
  const size = x.shape[wrapDim(dim, x.ndim)];
  const first = start < 0 ? start + size : Number(start);
  demand(first >= 0 && length >= 0 && first + length <= size, "narrowed out of range");
  return x.restrided(x.shape.with(dim, Number(length)), x.strides, first * x.strides.at(dim));
}

export function select(x, dim, position) {
  const { shape, strides, offset } = narrow(x, dim, position, 1);
  return x.restrided(shape.toSpliced(dim, 1), strides.toSpliced(dim, 1), offset - x.offset, x.isPlain && dim === 0);
}

export function unsqueeze(x, dim) {
  const at = wrapDim(dim, x.ndim + 1);
  return x.restrided(x.shape.toSpliced(at, 0, 1), x.strides.toSpliced(at, 0, 1), 0, x.isPlain);
}

export function expand(x, sizes) {
  const added = sizes.length - x.ndim;
  demand(added >= 0, "too few sizes");
  const shape = sizes.map((size, dim) => (size === -1 ? x.shape[dim - added] : Number(size)));
  const strides = shape.map((size, dim) => {
    demand(size >= 0 && (dim < added || [1, size].includes(x.shape[dim - added])), "can't be expanded");
    return x.shape[dim - added] === size ? x.strides[dim - added] : 0;
  });
  return x.restrided(shape, strides);
}

export function diagonal(x, shift, a, b) {
  demand(wrapDim(a, x.ndim) !== wrapDim(b, x.ndim), "the same dimension twice");
  const [down, right] = [Math.max(-shift, 0), Math.max(shift, 0)];
  const others = (list) => list.filter((_, dim) => dim !== a && dim !== b);
  return x.restrided(
    [...others(x.shape), Math.max(0, Math.min(x.shape[a] - down, x.shape[b] - right))],
    [...others(x.strides), x.strides[a] + x.strides[b]],
    down * x.strides[a] + right * x.strides[b],
  );
}

export function unfold(x, dim, size, step) {
  demand(size <= x.shape[wrapDim(dim, x.ndim)], "the window is too long");
  const windows = Math.floor((x.shape[dim] - size) / step) + 1;
  return x.restrided(
    [...x.shape.with(dim, windows), size],
    [...x.strides.with(dim, x.strides[dim] * step), x.strides[dim]],
  );
}

export function reshape(x, sizes) {
  const given = countOf(sizes.filter((size) => size !== -1));
  const shape = sizes.map((size) => (size === -1 ? countOf(x.shape) / given : Number(size)));
  demand(shape.every(Number.isInteger) && countOf(shape) === countOf(x.shape), "the shape does not fit");
  if (x.isPlain) return x.restrided(shape, denseStrides(shape), 0, true);
  // It may be a view or a copy, so neither side can be written from now on.
  const copy = fresh(x.dtype, shape, x.data());
  for (const { storage } of [x, copy]) change(storage, "isFrozen", true);
  return copy;
}

export const flatten = (x, first = 0) => reshape(x, [...x.shape.slice(0, first), countOf(x.shape.slice(first))]);

const moved = (x, dim, from, length = x.shape[wrapDim(dim, x.ndim)]) =>
  generated(x.dtype, x.shape.with(wrapDim(dim, x.ndim), length), (index) =>
    x.get(index.with(dim, from(index[dim], x.shape[dim]))),
  );

export const flip = (x, [dim]) => moved(x, dim, (i, size) => size - 1 - i);
export const roll = (x, by, dim) => moved(x, dim, (i, size) => (((i - by) % size) + size) % size);

export function repeatInterleave(x, repeats, dim) {
  demand(!repeats.shape || sameShape(repeats.shape, [x.shape[dim]]), "repeats of another shape", Unspecified);
  const counts = repeats.data?.() ?? range(x.shape[dim]).map(() => repeats);
  const sources = counts.flatMap((count, i) => range(count).fill(i));
  return moved(x, dim, (i) => sources[i], sources.length);
}

export const repeat = (x, times) =>
  generated(
    x.dtype,
    x.shape.map((size, dim) => size * times[dim]),
    (index) => x.get(index.map((i, dim) => i % x.shape[dim])),
  );

export function tril(x, shift) {
  demand(x.ndim >= 2, "not a matrix");
  return generated(x.dtype, x.shape, (index) => (index.at(-1) - index.at(-2) <= shift ? x.get(index) : 0));
}

export function cat(parts, dim) {
  const dtype = parts.map((part) => part.dtype).reduce(promote);
  const outline = (part) => part.shape.with(wrapDim(dim, part.ndim), 0);
  const fits = parts.every((part) => sameShape(outline(part), outline(parts[0])));
  demand(fits || !parts.some((part) => sameShape(part.shape, [0])), "an empty vector may be skipped", Unspecified);
  demand(fits, "the parts do not fit");
  const sources = parts.flatMap((part) => range(part.shape[dim]).map((i) => [part, i]));
  return generated(dtype, parts[0].shape.with(dim, sources.length), (index) => {
    const [part, i] = sources[index[dim]];
    return convert(part.get(index.with(dim, i)), dtype);
  });
}

export const stack = (parts, dim) =>
  cat(
    parts.map((part) => unsqueeze(part, dim)),
    dim,
  );
