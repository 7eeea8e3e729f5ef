// Views as affine maps and as strides, against lists of the elements that they show.

import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { Layout } from "../../dist/frontend/tensor/layout.js";
import * as M from "../../dist/sizes/index-map.js";
import { range } from "../support/tensors.js";

const RUNS = { seed: 1, numRuns: 1000 };

const countOf = (shape) => shape.reduce((a, b) => a * b, 1);
const indicesOf = (shape) =>
  shape.reduce((all, size) => all.flatMap((index) => range(size).map((at) => [...index, at])), [[]]);
const flatten = (index, shape) => index.reduce((flat, at, dim) => flat * shape[dim] + at, 0);
const shownBy = (map, source) => indicesOf(map.shape).map((index) => flatten(M.sourceIndex(map, index), source));
const addressesOf = ({ shape, strides, offset }) =>
  indicesOf(shape).map((index) => index.reduce((address, at, dim) => address + at * strides[dim], offset));

/** Each makes a view of `shape` from three arbitrary numbers. */
const VIEWS = {
  transpose(shape, a, b) {
    const [one, other] = [a % shape.length, b % shape.length];
    return M.permutation(shape, range(shape.length).with(one, other).with(other, one));
  },
  slice(shape, a, b, c) {
    const dim = a % shape.length;
    const [start, step] = [b % shape[dim], 1 + (c % 3)];
    return M.slice(shape, dim, start, Math.ceil((shape[dim] - start) / step), step);
  },
  flip: (shape, a) => M.slice(shape, a % shape.length, shape[a % shape.length] - 1, shape[a % shape.length], -1),
  pick: (shape, a, b) => shape.length > 1 && M.pick(shape, a % shape.length, b % shape[a % shape.length]),
  diagonal: (shape) => shape.length > 1 && M.diagonal(shape, 0, 1, 0),
  expand: (shape, a) => M.broadcast(shape, [1 + (a % 2), ...shape]),
  windows(shape, a, b) {
    const length = 1 + (a % shape[0]);
    const starts = M.slice(shape, 0, 0, 1 + Math.floor((shape[0] - length) / (1 + (b % 3))), 1 + (b % 3));
    return { ...starts, shape: [...starts.shape, length], steps: [...starts.steps, M.along(shape.length, 0)] };
  },
};

const shapes = fc.array(fc.integer({ min: 1, max: 5 }), { minLength: 1, maxLength: 3 });
const chains = fc.array(fc.tuple(fc.constantFrom(...Object.keys(VIEWS)), fc.nat(59), fc.nat(59), fc.nat(59)), {
  maxLength: 4,
});

/** The chain as one map, and what its views show when they are taken one by one. */
function follow(source, chain) {
  let [map, shown] = [M.permutation(source, range(source.length)), range(countOf(source))];
  for (const [name, ...numbers] of chain) {
    const next = VIEWS[name](map.shape, ...numbers);
    if (next) [map, shown] = [M.compose(map, next), shownBy(next, map.shape).map((at) => shown[at])];
  }
  return { map, shown };
}

test("a chain of views is one map, and what is claimed of that map is so", () => {
  const property = (source, chain) => {
    const { map, shown } = follow(source, chain);
    assert.deepEqual(shownBy(map, source), shown);
    assert.deepEqual(addressesOf(new Layout(source).through(map)), shown);
    if (M.isInjective(map)) assert.equal(new Set(shown).size, shown.length);
    assert.equal(M.keepsOrder(map, source), String(shown) === String(range(countOf(source))));
    const dims = M.arrangementOf(map, source);
    if (dims) assert.deepEqual(shownBy(M.arrange(source.length, map.shape, dims), source), shown);
  };
  fc.assert(fc.property(shapes, chains, property), RUNS);
});

test("a reshape that needs no copy shows the same elements", () => {
  let views = 0;
  const property = (source, chain, factor) => {
    const { map, shown } = follow(source, chain);
    const reshaped = new Layout(source)
      .through(map)
      .reshaped(shown.length % factor ? [shown.length] : [factor, shown.length / factor]);
    if (!reshaped) return;
    views++;
    assert.deepEqual(addressesOf(reshaped), shown);
  };
  fc.assert(fc.property(shapes, chains, fc.integer({ min: 1, max: 4 }), property), RUNS);
  assert.ok(views > RUNS.numRuns / 4);
});
