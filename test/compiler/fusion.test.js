// How many kernels and waits programs take.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { kernelsOf, planOf } from "../support/plans.js";
import { assertTensors, counted, ramp, range } from "../support/tensors.js";

const F = torch.nn.functional;

/** Name, function, arguments, and the launches of one call. None waits for the host. */
const PROGRAMS = [
  ["a pointwise chain", (x) => x.mul(2).exp().T.add(1).tanh(), () => [ramp(9, 17)], 1],
  ["a softmax with what feeds it", (x) => x.mul(0.125).softmax(-1).add(1), () => [ramp(70, 33)], 1],
  ["a norm and an activation", (x, r) => F.gelu(F.layerNorm(x.add(r), [33])), () => [ramp(70, 33), ramp(33)], 1],
  [
    "a sum that is kept, with its norm,",
    (x, r) => [x.add(r)].flatMap((sum) => [sum, F.rmsNorm(sum, [33])]),
    () => [ramp(70, 33), ramp(70, 33).cos()],
    1,
  ],
  [
    "a transposition that is kept, which stays apart from its softmax,",
    (x) => [x.contiguous()].flatMap((turned) => [turned, turned.softmax(1)]),
    () => [ramp(300, 400).T],
    2,
  ],
  [
    "a sum of sums that are kept",
    (x, y) => [[x.sum(), y.square().sum()]].flatMap((sums) => [...sums, torch.stack(sums).square().sum()]),
    () => [ramp(2).cos(), ramp(33)],
    2,
  ],
  ["a softmax of sums", (x) => x.sum(2).softmax(1), () => [ramp(7, 5, 33)], 2],
  [
    "a float32 product of widened operands",
    (a, b) => a.float().matmul(b.float().T),
    () => [ramp(20, 70).bfloat16(), ramp(9, 70).bfloat16()],
    1,
  ],
  [
    "a float32 product of two kinds of them",
    (a, b) => a.float().matmul(b.float().T),
    () => [ramp(20, 70).bfloat16(), ramp(9, 70).half()],
    3,
  ],
  [
    "attention to part of a 16-bit cache",
    (query, cache) => F.scaledDotProductAttention(query, ...cache.narrow(2, 0, 30).unbind(0)),
    () => [ramp(3, 2, 16).half(), ramp(2, 3, 50, 16).half()],
    // JavaScript has no routine for it.
    device === "cpu" && process.env.FULMEN_CPU === "js" ? 3 : 1,
  ],
  ["several results of one input", (x) => [x.sin(), x.cos(), x.exp()], () => [ramp(50)], 1],
  [
    "results of which one reads another",
    (x, m) => [m.lerp(x, 0.1)].flatMap((next) => [next, m.sub(next.sqrt())]),
    () => [ramp(50).abs(), torch.zeros([50])],
    1,
  ],
  ["a concatenation inside arithmetic", (x) => torch.cat([x.neg(), x]).mul(3), () => [ramp(5, 4)], 1],
  ["a costly value that is broadcast", (x, y) => x.exp().add(y), () => [ramp(40), ramp(30, 40)], 2],
  [
    "a search with its neighbours",
    (x, edges) => edges.index(torch.bucketize(x.mul(2), edges).clamp(0, 4)).add(x),
    () => [ramp(99), torch.arange(5).sub(2.5)],
    1,
  ],
  ["a mean of a large transposed selection", (x) => x.index(x.gt(0)).mean(), () => [ramp(300, 400).T], 2],
  ["a softmax of a large transposed matrix, which is turned first,", (x) => x.softmax(1), () => [ramp(300, 400).T], 2],
  [
    "a norm of a sum of two, which is turned as one,",
    (x, y) => F.layerNorm(x.add(y), [300]),
    () => range(2, () => ramp(300, 400).T),
    2,
  ],
  ["a store through a transposed mask", (x, y) => x.at(y.gt(0)).set(7), () => range(2, () => ramp(300, 400).T), 1],
  ["a store through a mask", (x) => x.at(x.gt(0)).set(7), () => [ramp(6, 50)], 1],
  ["an update through a mask of rows", (x) => x.at(x.index("...", 0).gt(0)).add(ramp(5)), () => [ramp(60, 5)], 1],
  ["a mean of a long selection", (x) => x.index(x.gt(0)).square().mean(), () => [ramp(100_000)], 2],
  [
    "a selection by coordinates that is reduced",
    (x) =>
      x
        .index(...torch.where(x.gt(0)))
        .exp()
        .sum(),
    () => [ramp(7, 9)],
    1,
  ],
  [
    "a product of transposed and sliced operands",
    (a, b) => a.T.matmul(b.index(1, torch.slice(2, 7))),
    () => [ramp(5, 3), ramp(2, 9, 4)],
    1,
  ],
];

for (const [name, program, makeArguments, launches] of PROGRAMS) {
  test(`${name} takes ${launches} launch${launches === 1 ? "" : "es"}`, () => {
    const [compiled, args] = [torch.jit(program), makeArguments()];
    compiled(...args);
    const { result, kernelLaunches, hostSyncs } = counted(() => compiled(...args));
    assert.deepEqual({ kernelLaunches, hostSyncs }, { kernelLaunches: launches, hostSyncs: 0 });
    assertTensors(result, program(...args));
  });
}

test("long scans and compactions, which go by chunks, are right at the chunks' edges", () => {
  for (const length of [256, 257, 288, 32_769, 40_960, 40_961]) {
    const values = range(length, (i) => Number(i % 8192 === 0 || i % 8192 === 8191 || i % 5 === 0));
    const x = torch.tensor(values, { dtype: "int32" });
    let running = 0;
    assert.deepEqual(
      x.cumsum(0).tolist(),
      values.map((value) => (running += value)),
    );
    assert.deepEqual(
      torch.where(x)[0].tolist(),
      range(length).filter((i) => values[i]),
    );
  }
});

test("a softmax of any length is right on both sides of the longest row that is kept in scratch memory", () => {
  const softmax = torch.jit((x) => x.softmax(1), { dynamic: true });
  for (const length of [5, 32_768, 32_769]) {
    const x = ramp(2, length);
    assertTensors(softmax(x).mul(length), x.exp().div(x.exp().mean(1, true)));
  }
});

test("a sum in place shares the kernel of its norm", () => {
  const step = (x, r) => F.layerNorm(x.add_(r), [600]);
  const [compiled, [x, y], r] = [torch.jit(step), range(2, () => ramp(70, 600)), ramp(600).cos()];
  assertTensors([compiled(x, r), x], [step(y, r), y]);
  assert.equal(counted(() => compiled(x, r)).kernelLaunches, 1);
});

test("rows of a symbolic length are right, whether or not they fit a GPU's registers", () => {
  const rows = (x, bias) => [x.add(bias).softmax(1), F.layerNorm(x, [x.symSize(1)])];
  const compiled = torch.jit(rows, { dynamic: true });
  for (const dtype of ["float32", "bfloat16"]) {
    for (const length of [8, 256, 264, 511, 512, 520, 2056, 4096, 8192, 8200]) {
      const [x, bias] = [ramp(5, length + 8).narrow(1, length % 3, length), ramp(length)].map((each) => each.to(dtype));
      for (const given of [x, x.contiguous()]) {
        const [weights, normed] = compiled(given, bias);
        const [powers, wide] = [x.add(bias).double().exp(), x.double()];
        const centred = wide.sub(wide.mean(1, true));
        assertTensors(weights.mul(length), powers.div(powers.mean(1, true)).to(dtype));
        assertTensors(normed, centred.div(centred.square().mean(1, true).add(1e-5).sqrt()).to(dtype));
      }
    }
  }
});

test("large results with rows of any length and alignment are whole", () => {
  const scale = torch.jit((x, by) => [x.mul(by), x.sub(x.amax(1, true))], { dynamic: true });
  for (const [dtype, length] of [
    ["float32", 513],
    ["float32", 4099],
    ["bfloat16", 1031],
    ["float64", 263],
  ]) {
    const rows = Math.ceil(2 ** 21 / length);
    const x = torch
      .arange(rows * length)
      .remainder(61)
      .view(rows, length)
      .to(dtype);
    const [scaled, shifted] = scale(x, torch.arange(length).remainder(3).to(dtype)).map((y) => y.to("float64").data());
    const isRight = (_, i) => scaled[i] === (i % 61) * ((i % length) % 3) && shifted[i] === (i % 61) - 60;
    assert.ok(scaled.every(isRight), `${dtype} rows of ${length}`);
  }
});

test("the steps of an unrolled loop share their kernels, unless their sizes differ", () => {
  const steps = (lengthAt) => (x) =>
    range(9, (step) =>
      x
        .narrow(0, 100 * step + 1, lengthAt(step))
        .add(step + 0.5)
        .cumsum(0),
    );
  const [alike, growing, x] = [steps(() => 50), steps((step) => 50 + step), ramp(1000)];
  assert.deepEqual(
    [alike, growing].map((fn) => new Set(kernelsOf(fn, x)).size),
    [1, 9],
  );
  assertTensors(torch.jit(alike)(x), alike(x));
});

test("kernels that differ in a constant which can't be passed stay apart", () => {
  const wide = range(4, (step) => 2n ** 60n + BigInt(step));
  const sums = torch.jit((x) => wide.map((value) => x.add(value).cumsum(0)))(torch.tensor([0n, 0n]));
  assert.deepEqual(
    sums.map((sum) => sum.data()[0]),
    wide,
  );
});

test("a selection is right whatever share the last call kept", () => {
  const select = torch.jit((x, limit) => [x.index(x.lt(limit)), ...torch.where(x.view(-1, 1000).lt(limit))]);
  const x = torch.arange(300_000, { dtype: "int32" }).flip([0]);
  for (const kept of [200_000, 300_000, 150_001, 7, 0, 299_999, 250_000]) {
    const [values, rows, columns] = select(x, torch.tensor(kept));
    assert.ok(values.equal(x.narrow(0, 300_000 - kept, kept)));
    assert.ok(
      rows
        .mul(1000)
        .add(columns)
        .equal(torch.arange(300_000 - kept, 300_000)),
    );
  }
});

test("a gather that feeds a scatter is not stored, though it reads the zeros that the scatter starts from", () => {
  const passMessages = (x, from, to) => torch.zerosLike(x).indexAdd(0, to, x.relu().index(from));
  const edges = torch.arange(400, { dtype: "int64" });
  const args = [ramp(10, 16), edges.remainder(7), edges.remainder(10)];
  assert.ok(planOf(passMessages, ...args).buffers.every(({ bytes }) => bytes < 4 * 400 * 16));
  assertTensors(torch.jit(passMessages)(...args), passMessages(...args));
});
