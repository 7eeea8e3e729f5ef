// What a training step keeps in memory, and in how many kernels.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { planOf } from "../support/plans.js";
import { assertTensors, ramp, range } from "../support/tensors.js";

const F = torch.nn.functional;
const [ROWS, WIDTH] = [257, 259];

const kernelsIn = (plan) => plan.steps.filter(({ action }) => action.kind === "launch");

/** The dtypes of the values of `shape` that get memory. */
const storedOf = (plan, shape) =>
  [...plan.materialized.keys()]
    .filter((node) => node.primitive.element && `${node.shape}` === `${shape}`)
    .map(({ dtype }) => dtype);

/** Compares the compiled gradients with those of the tape, and gives their plan. */
function gradientPlan(loss, args, argnums, tolerance) {
  const gradients = torch.grad(loss, { argnums });
  const leaves = args.map((x, i) => (argnums.includes(i) ? x.detach().requiresGrad_() : x));
  loss(...leaves).backward();
  const expected = argnums.map((i) => leaves[i].grad);
  assertTensors(torch.jit(gradients)(...args), expected, tolerance);
  return planOf(gradients, ...args);
}

for (const dtype of ["float32", "bfloat16"]) {
  const operands = () => [ramp(ROWS, WIDTH), ramp(WIDTH).cos(), ramp(WIDTH, 3).div(8)].map((x) => x.to(dtype));

  test(`the stages of a ${dtype} activation are recomputed for its gradient`, () => {
    const loss = (x, bias, weight) => F.gelu(x.add(bias)).matmul(weight).float().square().mean();
    const plan = gradientPlan(loss, operands(), [0, 2]);
    assert.deepEqual(storedOf(plan, [ROWS, WIDTH]), [dtype, dtype], "the activation, and the input's gradient");
  });

  test(`a ${dtype} norm is one kernel each way, with only statistics between`, () => {
    const loss = (x, gain, weight) => F.layerNorm(x, [WIDTH], gain).matmul(weight).float().square().mean();
    const plan = gradientPlan(loss, operands(), [0, 2]);
    assert.deepEqual(storedOf(plan, [ROWS, WIDTH]), [dtype, dtype]);
    assert.deepEqual(storedOf(plan, [ROWS]), ["float32", "float32"]);
    const readers = kernelsIn(plan).filter(({ action }) => action.buffers.includes(0));
    assert.equal(readers.length, 2);
  });

  test(`${dtype} cross entropy stores its gradient alone, from the kernel that sums its rows`, () => {
    const labels = torch.tensor(
      range(ROWS, (i) => (i % 7 === 3 ? -100 : (i * 31) % WIDTH)),
      { dtype: "int64" },
    );
    const logits = ramp(ROWS, WIDTH).mul(9).to(dtype);
    logits.indexPut_([torch.slice(), 5], -Infinity);
    const loss = (x, y) => F.crossEntropy(x.float(), y).mul(ROWS);
    const plan = gradientPlan(loss, [logits, labels], [0]);
    assert.deepEqual(storedOf(plan, [ROWS, WIDTH]), [dtype]);
    assert.equal(kernelsIn(plan).filter(({ action }) => action.buffers.includes(0)).length, 1);

    const counts = labels.ge(0).unsqueeze(1);
    const expected = logits
      .float()
      .softmax(1)
      .sub(F.oneHot(labels.clamp(0), WIDTH))
      .mul(counts);
    assertTensors(torch.jit(torch.grad(loss))(logits, labels), expected.mul(ROWS).div(counts.sum()).to(dtype));
  });

  test(`the ${dtype} gradients of chunks are written side by side, with no fill`, () => {
    const heads = (part) => part.unflatten(1, [3, -1]).transpose(0, 1);
    const loss = (x) =>
      x.chunk(3, 1).reduce((sum, part, i) => sum.add(heads(part).cumsum(i).sin().sum()), x.newZeros([]));
    const plan = gradientPlan(loss, [ramp(5, 18).to(dtype)], [0]);
    const writers = plan.steps.filter(({ work }) => work.targets.some(({ shape }) => `${shape}` === "5,18"));
    assert.deepEqual(
      writers.map(({ work }) => `${work.targets[0].primitive.name} ${work.targets[0].dtype}`),
      range(3, () => `update ${dtype}`),
    );
  });
}

test("an elementary function whose values are compared is computed once", () => {
  const isHighest = (x) => [x.exp()].map((powers) => powers.eq(powers.amax(0)))[0];
  assert.deepEqual(storedOf(planOf(isHighest, ramp(ROWS, WIDTH)), [ROWS, WIDTH]).sort(), ["bool", "float32"]);
});

test("a value is stored if what it comes from takes more memory", () => {
  const centered = (a, b) => [a.mul(b).exp()].map((x) => x.sub(x.sum(0)))[0];
  assert.equal(storedOf(planOf(centered, ramp(ROWS, WIDTH), ramp(ROWS, WIDTH)), [ROWS, WIDTH]).length, 2);
});

test("slices that overlap, or leave gaps, have the right gradient", () => {
  for (const ranges of [
    [
      [0, 3],
      [2, 5],
      [5, 6],
    ],
    [
      [4, 6],
      [0, 2],
    ],
    [
      [0, 2],
      [4, 6],
      [2, 4],
    ],
    [
      [0, 3],
      [3, 6],
      [0, 3],
    ],
    [
      [0, 2],
      [2, 4],
      [2, 4],
    ],
  ]) {
    const loss = (x) =>
      torch
        .stack(
          ranges.map(([from, to], i) =>
            x
              .narrow(1, from, to - from)
              .sum()
              .mul(i + 1),
          ),
        )
        .sum();
    const row = range(6, (at) => ranges.reduce((sum, [from, to], i) => sum + (from <= at && at < to ? i + 1 : 0), 0));
    assert.deepEqual(torch.jit(torch.grad(loss))(ramp(2, 6)).tolist(), [row, row]);
  }
});

test("the statistics of rows are stored by the kernel that writes the rows, and those of columns are not", () => {
  const withMeans = (dim) => (x) => [x.add(1)].flatMap((y) => [y, y.mean(dim), y.sub(y.mean(dim, true))]);
  for (const [dim, kernels] of [
    [1, 1],
    [0, 3],
  ]) {
    for (const x of [ramp(33, 33), ramp(70, 70).half()]) {
      assertTensors(torch.jit(withMeans(dim))(x), withMeans(dim)(x));
      assert.ok(kernelsIn(planOf(withMeans(dim), x)).length <= kernels);
      assert.equal(kernelsIn(planOf(withMeans(dim), x)).length === 1, dim === 1);
    }
  }
});
