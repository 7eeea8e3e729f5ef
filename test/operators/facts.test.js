// Operators whose answers are no tensors, and what operators say to bad input.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { assertTensors, f32, range } from "../support/tensors.js";

test("dtypes know their limits and how they combine", () => {
  assert.deepEqual([torch.finfo("float16").max, torch.finfo("bfloat16").eps], [65504, 2 ** -7]);
  assert.deepEqual([torch.iinfo("int8").min, torch.iinfo("uint8").max].map(Number), [-128, 255]);
  assert.deepEqual(
    [torch.promoteTypes("uint8", "int8"), torch.promoteTypes("float16", "bfloat16")],
    ["int16", "float32"],
  );
  assert.deepEqual([torch.canCast("float32", "int64"), torch.canCast("int64", "float16")], [false, true]);
  const bytes = torch.ones([2], { dtype: "uint8" });
  assert.deepEqual([torch.resultType(bytes, 1), torch.resultType(bytes, 1.5)], ["uint8", "float32"]);
  assert.deepEqual([bytes.elementSize(), bytes.isSigned(), bytes.isFloatingPoint()], [1, false, false]);
});

test("tensors compare as wholes, and shapes broadcast", () => {
  const x = torch.tensor([1, 2]);
  assert.deepEqual([x.equal(x.clone()), x.equal(x.add(1e-6)), x.equal(x.view(1, 2))], [true, false, false]);
  assert.deepEqual([x.allclose(x.add(1e-6)), x.allclose(x.add(1e-3))], [true, false]);
  assert.deepEqual(torch.broadcastShapes([2, 1], [3]), [2, 3]);
  assert.equal(x.cpu().to(device).device, x.device);
});

test("at writes through every kind of index", () => {
  const x = torch.zeros([3, 2]);
  x.at(torch.slice(null, null, 2), -1).set_(5);
  x.at([1, 1], 0).add_(1);
  assertTensors([x.at(x.eq(0)).set(-1), x], [f32([-1, 5, 2, -1, -1, 5], [3, 2]), f32([0, 5, 2, 0, 0, 5], [3, 2])]);
});

test("a change of shape in place is refused where jit could not repeat it", () => {
  assert.throws(() => torch.jit((x) => x.t_())(torch.ones([2, 3])), /t_: .*outside jit.*use t,/);
  const x = torch.ones([2, 3]);
  torch.lazy(() => x.add_(1).t_());
  assert.deepEqual([x.shape, x.sum().item()], [[3, 2], 12]);
});

test("bad shapes and dtypes throw at once, naming the operator and the shapes", () => {
  const x = torch.ones([2, 3]);
  assert.throws(() => x.add(torch.ones([4])), /add: .*\[2, 3\].*\[4\]/);
  assert.throws(() => torch.cat([x, torch.ones([2, 4])]), /cat: .*\[2, 4\]/);
  assert.throws(() => x.gather(0, x), /gather: index .*float32/);
  assert.throws(() => x.sum(2), /sum: dim 2 is out of range/);
  assert.throws(() => x.view(4, -1), /view: .*\[2, 3\]/);
  assert.throws(() => x.expand(4, 2, 3).add_(1), /add_: .*one location/);
});

test("a bad index throws by the next read, and touches no other memory", () => {
  const base = torch.zeros([3, 4]);
  const bad = torch.tensor([1n, 5n]);
  assert.throws(() => base.index(1).indexFill_(0, bad, 7).data(), /indexFill_: index 5 is out of range/);
  assert.equal(base.index([0, 2]).abs().sum().item(), 0);
  assert.throws(() => torch.jagged.sum(base, torch.tensor([0n, 2n, 1n, 3n])).data(), /ascend.*at 2/);
  assert.throws(() => torch.jagged.sum(base, torch.tensor([0n, 2n])).data(), /ascend.*at 1/);
});

test("vmap of indexFill is a loop, for every mix of mapped arguments", () => {
  for (const [shape, dim] of [
    [[], 0],
    [[], -1],
    [[4], -1],
    [[2, 4], -1],
    [[4, 2], 0],
  ]) {
    const all = [
      torch.randn([3, ...shape]),
      torch
        .tensor([
          [0n, 3n],
          [1n, 1n],
          [2n, -1n],
        ])
        .mul(Number(shape.length > 0)),
      torch.randn([3]),
    ];
    const fill = (x, index, value) => x.indexFill(dim, index, value);
    const slope = torch.grad(
      (...args) =>
        fill(...args)
          .square()
          .sum(),
      { argnums: 2 },
    );
    for (let mix = 1; mix < 8; mix++) {
      const inDims = range(3, (i) => ((mix >> i) & 1 ? 0 : null));
      const example = (n) => all.map((arg, i) => arg.index(inDims[i] === 0 ? n : 0));
      const args = all.map((arg, i) => (inDims[i] === 0 ? arg : arg.index(0)));
      for (const f of [fill, slope])
        assertTensors(torch.vmap(f, { inDims })(...args), torch.stack(range(3, (n) => f(...example(n)))));
    }
  }
  const write = torch.vmap((x, value) => x.indexFill_(0, [0], value), { inDims: [null, 0] });
  assert.throws(() => write(torch.ones([2]), torch.ones([3])), /mapped/);
});

test("a fill refuses a number that would become an infinity, also one that has become a program's argument", () => {
  const [mask, first] = [torch.tensor([true, false]), torch.tensor([0n])];
  const fills = [
    (x, value) => torch.fullLike(x, value),
    (x, value) => x.clone().fill_(value),
    (x, value) => x.maskedFill(mask, value),
    (x, value) => x.indexFill(0, first, value),
    (x, value) => x.scatter(0, first, value),
    (x, value) => torch.nn.functional.pad(x, [1, 0], { value }),
  ];
  for (const [dtype, tooLarge] of [
    ["float16", [-1e9, 65520, -70000.5]],
    ["bfloat16", [-3.4e38]],
    ["float32", [1e39]],
  ]) {
    const [x, { min, max }] = [torch.ones([2], { dtype }), torch.finfo(dtype)];
    for (const fill of fills) {
      for (const value of [1, 2, 0.5, 1.5, min, max, -Infinity, NaN]) assert.equal(fill(x, value).tolist()[0], value);
      for (const value of tooLarge) assert.throws(() => fill(x, value), /out of range for .*finfo/);
    }
  }
  assert.deepEqual(torch.where(mask, torch.ones(2).half(), -1e9).tolist(), [1, -Infinity]);
});

test("a view as another dtype keeps every bit, and refuses the writes that it could not pass on", () => {
  const bits = torch.tensor([0x7fa00001, 1, -(2 ** 31)], { dtype: "int32" });
  const roundTrip = (x) => x.flip(0).view("float32").view("uint8").view("int32").flip(0);
  for (const run of [roundTrip, torch.jit(roundTrip)]) assertTensors(run(bits), bits);
  const write = (x) => x.view("float32").narrow(0, 0, 1).zero_();
  for (const run of [write, torch.jit(write)]) assert.throws(() => run(bits), /view\(dtype\).* give a copy/);
  assert.throws(() => bits.view("int64"), /no whole number of int64s/);
});

test("max pooling points at the last NaN, and past a window of padding, as PyTorch does", () => {
  const indices = (values, ...window) =>
    torch.nn.functional.maxPool1d(torch.tensor([values]), ...window, { returnIndices: true })[1].tolist();
  assert.deepEqual(indices([NaN, 5, NaN, 2, 2, 1], 3), [[2, 3]]);
  assert.deepEqual(indices([7, 8], 2, 1, 1, 3), [[2]]);
});

test("an operator that takes an array and gives one makes a new one on every call", () => {
  const window = [2, 1, 1];
  for (const _ of range(3)) {
    const results = torch.nn.functional.maxPool3d(torch.ones(1, 2, 2, 2), window, { returnIndices: true });
    assert.deepEqual([results.length, window], [2, [2, 1, 1]]);
  }
});

test("integers wrap around inside the margin losses, as in PyTorch", () => {
  const F = torch.nn.functional;
  const [small, large, one] = [1, 17, 1].map((value) => torch.tensor([value], { dtype: "uint8" }));
  assertTensors(F.marginRankingLoss(large, small, one), f32(240));
  assertTensors(F.tripletMarginLoss(small, large, one), f32(241));
  assertTensors(F.cosineEmbeddingLoss(large, small, one.squeeze()), f32(1 - 17 / Math.sqrt(33)));
});

test("running statistics that a momentum of 0 freezes can be shared under vmap", () => {
  const [mean, variance] = [torch.zeros(1), torch.ones(1)];
  const normalize = (x) => torch.nn.functional.instanceNorm(x, mean, variance, { momentum: 0, eps: 0 });
  assertTensors(
    torch
      .vmap(normalize)(torch.tensor([1, 3, 8, 4]).view(2, 1, 1, 2))
      .flatten(),
    f32([-1, 1, 1, -1]),
  );
});
