// Strided views of plain arrays. Every operation happens at once and in place, element by element.

import { arithmetic, convert, countOf, demand, range, Unspecified } from "./elements.js";

/** What the model may still compute. Nested loops, batches and differences multiply. */
export const budget = { elements: Infinity };

let storagesMade = 0;
const journal = [];

export const nextSerial = () => storagesMade;

/** Gives a function that takes back every change made from now on. */
export function checkpoint() {
  const length = journal.length;
  return () => {
    while (journal.length > length) journal.pop()();
  };
}

export const forgetChanges = () => journal.splice(0);

export function change(object, key, value) {
  const old = object[key];
  journal.push(() => Object.assign(object, { [key]: old }));
  object[key] = value;
}

export function wrapDim(dim, rank) {
  demand(rank > 0, "a dimension of a 0-d tensor", Unspecified);
  demand(dim >= -rank && dim < rank, "no such dimension", Unspecified);
  return dim < 0 ? dim + rank : dim;
}

/** `valueAt(index)` for each index of `shape`, in row-major order. */
export function tabulate(shape, valueAt) {
  demand(countOf(shape) <= 2 ** 19 && shape.length <= 5, "too large", Unspecified);
  budget.elements -= 10 + countOf(shape);
  demand(budget.elements >= 0, "too much work", Unspecified);
  const [index, values] = [shape.map(() => 0), []];
  for (let left = countOf(shape); left > 0; left--) {
    values.push(valueAt(index));
    for (let dim = shape.length - 1; dim >= 0 && ++index[dim] === shape[dim]; dim--) index[dim] = 0;
  }
  return values;
}

export class Tensor {
  /** `isPlain` is for what is contiguous at all sizes. */
  constructor(storage, shape, strides, offset, isPlain = false) {
    Object.assign(this, { storage, dtype: storage.dtype, shape, ndim: shape.length, strides, offset, isPlain });
  }

  address(index) {
    let address = this.offset;
    for (let dim = 0; dim < index.length; dim++) address += index[dim] * this.strides[dim];
    return address;
  }

  get(index) {
    return this.storage.values[this.address(index)];
  }

  addresses() {
    return tabulate(this.shape, (index) => this.address(index));
  }

  data() {
    return tabulate(this.shape, (index) => this.get(index));
  }

  restrided(shape, strides, shift = 0, isPlain = false) {
    return new Tensor(this.storage, shape, strides, this.offset + shift, isPlain);
  }

  /** Writes `values` to `addresses`, which are among this tensor's. */
  store(addresses, values) {
    demand(!this.storage.isFrozen, "a write that a reshape may or may not share", Unspecified);
    const repeats = this.strides.some((stride, dim) => stride === 0 && this.shape[dim] > 1);
    demand(!repeats && new Set(this.addresses()).size === countOf(this.shape), "overlaps itself", Unspecified);
    const written = new Map();
    for (const [i, address] of addresses.entries()) {
      const value = convert(values[i], this.dtype);
      // Repeated indices each get the whole gradient, as in PyTorch, which differences don't show.
      demand(!(arithmetic.rounds && written.has(address)), "repeated indices under a derivative", Unspecified);
      demand(Object.is(written.get(address) ?? value, value), "a race between repeated indices", Unspecified);
      written.set(address, value);
    }
    change(
      this.storage,
      "values",
      this.storage.values.map((old, address) => written.get(address) ?? old),
    );
    return this;
  }
}

export const denseStrides = (shape) => shape.map((_, dim) => countOf(shape.slice(dim + 1).map((size) => size || 1)));

export const fresh = (dtype, shape, values) =>
  new Tensor({ dtype, values, serial: storagesMade++ }, shape, denseStrides(shape), 0, true);

export const generated = (dtype, shape, valueAt) => fresh(dtype, shape, tabulate(shape, valueAt));

/** A result that lies in memory as its operands do is sure to be contiguous only if they are. */
export const laidOutLike = (operands, result) =>
  Object.assign(result, { isPlain: operands.every((x) => x.isPlain ?? true) });

export function broadcastShapes(shapes) {
  const rank = Math.max(...shapes.map((shape) => shape.length));
  return range(rank).map((dim) => {
    const sizes = new Set(shapes.map((shape) => shape[dim - rank + shape.length] ?? 1));
    sizes.delete(1);
    demand(sizes.size <= 1, "the shapes do not broadcast");
    return [...sizes][0] ?? 1;
  });
}

export const asTensor = (x, dtype) => (x instanceof Tensor ? x : fresh(dtype, [], [convert(Number(x), dtype)]));

export const sameShape = (a, b) => a.join() === b.join();
