// Stores that collide, as threads share them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { simdTargetOf } from "../../dist/backends/c/render/kernel.js";
import { choose } from "../../dist/codegen/simd/choose/choose.js";
import { VECTOR_UNITS } from "../../dist/host/vector-units.js";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { kernelsOf, planOf } from "../support/plans.js";
import { assertTensors, ramp, range } from "../support/tensors.js";

const indices = (count, below, seed) =>
  torch.tensor(
    range(count, (i) => (Math.imul(i + seed, 2654435761) >>> 8) % below),
    { dtype: "int64" },
  );

const passMessages = (x, from, to) => torch.zerosLike(x).indexAdd(0, to, x.index(from));

function ownershipOf(fn, ...args) {
  const kernel = kernelsOf(fn, ...args).find(({ collides }) => collides);
  return choose(kernel, simdTargetOf(VECTOR_UNITS[0])).versions[0].ownership;
}

test("a gather that feeds a scatter stores nothing between, nor do their gradients", () => {
  const loss = (x, weights, from, to) => torch.zerosLike(x).indexAdd(0, to, x.index(from).mul(weights)).square().sum();
  const args = [ramp(90, 40), ramp(5000, 1), indices(5000, 90, 1), indices(5000, 90, 2)];
  const { materialized } = planOf(torch.grad(loss, { argnums: [0, 1] }), ...args);
  assert.deepEqual([...materialized.keys()].filter(({ shape }) => `${shape}` === "5000,40").length, 0);
});

test("an index that several kernels read for whole lines is made once", () => {
  const twice = (x, from, to) => passMessages(passMessages(x, from, to), from, to);
  const { materialized } = planOf(
    twice,
    ramp(9, 24),
    torch.zeros([2 ** 16], { dtype: "int64" }),
    indices(2 ** 16, 9, 1),
  );
  assert.ok([...materialized.keys()].some(({ dtype, primitive }) => dtype === "int64" && primitive.element));
});

test("threads share a scatter of whole lines, whose gathered lines are prefetched, and no other", () => {
  const edges = [indices(50, 9, 1), indices(50, 9, 2)];
  assert.equal(ownershipOf(passMessages, ramp(9, 24), ...edges).prefetched.length, 2);
  assert.equal(ownershipOf(passMessages, ramp(9, 3), ...edges), undefined);
  assert.equal(ownershipOf(passMessages, ramp(9), ...edges), undefined);
  const windows = torch.grad((x) => x.unfold(0, 16, 3).sin().sum());
  assert.equal(ownershipOf(windows, ramp(100)), undefined, "windows overlap in part");
});

for (const [dtype, nodes, width] of [
  ["float32", 700, 37],
  ["float32", 3, 64],
  ["float64", 300, 8],
  ["int32", 500, 24],
]) {
  test(`a ${dtype} scatter of ${width} columns into ${nodes} rows adds in order, on any number of threads`, () => {
    const [count, round] = [9001, dtype === "float32" ? Math.fround : (sum) => sum];
    const x = ramp(nodes, width).mul(1000).to(dtype);
    const [from, to] = [1, 2].map((seed) => indices(count, nodes, seed));
    const [values, sources, expected] = [x.tolist(), from.tolist(), range(nodes, () => range(width, () => 0))];
    for (const [edge, node] of to.tolist().entries())
      expected[node] = expected[node].map((sum, column) => round(sum + values[sources[edge]][column]));

    const [compiled, before] = [torch.jit(passMessages), torch.getNumThreads()];
    try {
      for (const threads of [1, 2, 3, 7]) {
        torch.setNumThreads(threads);
        const result = compiled(x, from, to);
        if (device === "cpu") assert.deepEqual(result.tolist(), expected);
        else assertTensors(result.div(1e4), torch.tensor(expected, { dtype }).div(1e4), 1e-3);
      }
    } finally {
      torch.setNumThreads(before);
    }
  });
}

test("a scatter within each line is shared by lines, but one across them is not", () => {
  const [x, at] = [ramp(300, 90), indices(300 * 90, 70, 3).view(300, 90)];
  const sumAlong = (dim) => (values, index) => torch.zeros([300, 90]).scatterAdd(dim, index, values);
  assert.deepEqual(ownershipOf(sumAlong(1), x, at).prefetched, []);
  assert.equal(ownershipOf(sumAlong(0), x, at), undefined);

  const [values, expected] = [x.tolist(), range(300, () => range(90, () => 0))];
  for (const [row, places] of at.tolist().entries())
    for (const [i, place] of places.entries())
      expected[row][place] = Math.fround(expected[row][place] + values[row][i]);
  assertTensors(torch.jit(sumAlong(1))(x, at), torch.tensor(expected), device === "cpu" ? 0 : undefined);
});

test("16-bit lines are added whole, at any width", () => {
  for (const dtype of ["float16", "bfloat16"]) {
    for (const width of [4, 12, 24]) {
      const [x, from, to] = [ramp(11, width).mul(3).round(), indices(60, 11, 1), indices(60, 11, 2)];
      assertTensors(torch.jit(passMessages)(x.to(dtype), from, to), passMessages(x, from, to).to(dtype), 0);
    }
  }
});

test("an index out of range is reported by whichever thread has it", () => {
  const [from, to] = [1, 2].map((seed) => indices(9001, 700, seed));
  to.indexPut_([8000], 2 ** 50);
  assert.throws(() => torch.jit(passMessages)(ramp(700, 32), from, to).tolist(), /1125899906842624/);
});
