// WebGPU's routines, as a GPU with the default limits gets them, and as this machine's adapter does. One in software takes
// seconds to compile each of a GPU's variants, so it is given a few cases that reach every branch, and a real GPU many.

import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import * as torch from "../../dist/index.js";
import { backendOf } from "../../dist/runtime/devices.js";
import { counted, range } from "../support/tensors.js";
import { assertAttention } from "./cases/attention.js";
import { MATMUL_TYPES, scrambled } from "./cases/compare.js";
import { assertConvolution, claim, LARGE, randomSizes } from "./cases/convolution.js";
import { assertMatmuls, assertSorts } from "./cases/library.js";
import { deviceInWorker, needsAdapter } from "./webgpu/harness.js";

process.env.FULMEN_CPU = "wasm";

const F = torch.nn.functional;
const FORWARD_ONLY = [false, false, false];
const isSoftware = !needsAdapter.skip && backendOf("webgpu").gpu.adapter.isSoftware;
const needsRealGpu = { skip: needsAdapter.skip || (isSoftware && "it needs a GPU") };

/** Small whole numbers, whose sums are exact in any order. */
const wholeNumbers = (shape, seed) =>
  torch.tensor(
    new Float32Array(shape.reduce((a, b) => a * b)).map((_, i) => scrambled(4 * i + seed, 7) - 3),
    { shape },
  );

/** Compares `fn` on the device and on the CPU. Gives the counters of a call there. */
function assertAsCpu(device, fn, inputs) {
  const [jitted, moved] = [torch.jit(fn), inputs.map((input) => input.to(device))];
  const { result, ...counts } = counted(() => jitted(...moved));
  const [actual, expected] = [result, fn(...inputs)].map((results) => [results].flat().map((each) => each.data()));
  for (const [i, values] of expected.entries()) {
    const at = values.findIndex((value, j) => value !== actual[i][j] && !Object.is(value, actual[i][j]));
    assert.equal(at, -1, `result ${i} of [${inputs.map(({ shape }) => shape).join("], [")}] has ${actual[i][at]}`);
  }
  return counts;
}

function assertMatmul(device, [batch, m, n, k], isTransposed = false) {
  const turned = (x) => (isTransposed ? x.transpose(1, 2) : x);
  const inputs = [wholeNumbers([batch, m, k], 0), wholeNumbers([batch, k, n], 1)].map((x) => turned(x).contiguous());
  assertAsCpu(device, (a, b) => turned(a).matmul(turned(b)), inputs);
}

/** Both gradients of a layer of experts, in which group `e` has `sizes[e]` rows. The last row is NaN. */
function assertGrouped(device, { sizes, k, n, isSeparate, dtype = "float32" }) {
  const labels = torch.tensor(sizes.flatMap((size, e) => range(size, () => e)));
  const [x, change, stack] = [
    [labels.shape[0], k],
    [labels.shape[0], n],
    [sizes.length, n, k],
  ].map((shape, seed) => wholeNumbers(shape, seed).to(dtype));
  x.index(-1).fill_(NaN);
  function step(scores, change, ...inputs) {
    const [y, pullback] = torch.vjp(
      (x, ...weights) => {
        const [y, chosen] = [torch.zerosLike(change), scores.topk(1).indices.flatten()];
        for (const e of range(sizes.length)) {
          const rows = chosen.eq(e);
          y.indexPut_([rows], x.index(rows).matmul((isSeparate ? weights[e] : weights[0].index(e)).t()));
        }
        return y;
      },
      ...inputs,
    );
    return [y, ...pullback(change)];
  }
  const weights = isSeparate ? stack.unbind().map((matrix) => matrix.clone()) : [stack];
  const scores = F.oneHot(labels.long(), sizes.length).float();
  assert.equal(assertAsCpu(device, step, [scores, change, x, ...weights]).hostSyncs, 0);
}

/** `[batch, heads, keyHeads, queries, keys]`: the edges of tiles, groups of heads, decoding, and no keys. */
const HEADS = [
  [2, 2, 2, 17, 33],
  [1, 4, 2, 70, 131],
  [2, 4, 2, 1, 600],
  [1, 2, 2, 3, 0],
  [1, 2, 2, 7, 0],
];

function assertAttends(backend, dtype, widths, masks, options = {}) {
  for (const sizes of HEADS)
    for (const mask of masks)
      assertAttention(backend, dtype, [...sizes, ...widths], { ...options, mask, wanted: FORWARD_ONLY });
}

describe("on a GPU with the default limits", needsAdapter, () => {
  const device = needsAdapter.skip || deviceInWorker({ after }, { posesAsSmallGpu: true });

  test("matmuls in small tiles, and with the depth in parts", () => {
    assertMatmul(device, [2, 33, 21, 37]);
    assertMatmul(device, [1, 9, 5, 1101]);
  });

  test("a matmul in large blocks, of transposed factors", () => assertMatmul(device, [130, 68, 72, 20], true));

  test("matmuls of few rows", () => {
    assertMatmul(device, [2, 7, 21, 1030], true);
    assertMatmul(device, [1, 5, 3, 9001], true);
  });

  test("a bias and a residual take no launch of their own", () => {
    const inputs = [[1, 64], [64, 44], [44], [1, 44]].map((shape, seed) => wholeNumbers(shape, seed).to("bfloat16"));
    const counts = assertAsCpu(device, (x, weight, bias, skip) => x.matmul(weight).add(bias).add(skip), inputs);
    assert.equal(counts.kernelLaunches, 1);
  });

  test("grouped products of more stacks than one shader binds", () =>
    assertGrouped(device, { sizes: [3, 0, 9, 1, 0, 6, 2], k: 7, n: 5, isSeparate: true }));

  test("attention under masks, with NaN among the keys", () => {
    const backend = backendOf(device);
    assertAttends(backend, "float32", [5, 9], ["random", "window"], { isCausal: true });
    const edit = (name, at) => (name === "key" && at === 25 ? NaN : undefined);
    assertAttends(backend, "float32", [5, 9], ["window"], { isCausal: true, edit });
  });

  test("a sort of 64 bits, whose runs are merged", () => {
    const keys = range(2 * 1500, (i) => (BigInt(scrambled(i, 9) - 4) << 32n) + (BigInt(scrambled(i + 7, 16)) << 28n));
    assertAsCpu(device, (x) => x.argsort({ descending: true, stable: true }), [torch.tensor(keys).view([2, -1])]);
  });

  test("every kind of routine, in every dtype", needsRealGpu, () => {
    const backend = backendOf(device);
    for (const dtypes of MATMUL_TYPES) if (dtypes[0] !== "float64") assertMatmuls(backend, dtypes);
    for (const dtype of ["bool", "int8", "int16", "int32", "int64", "float16", "float32", "float64"])
      assertSorts(backend, dtype);
    assertAttends(backend, "bfloat16", [64, 64], [undefined, "padding", "bias"]);
    assertAttends(backend, "float16", [133, 256], ["window"], { layout: "unaligned" });
    for (const sizes of [...range(12, randomSizes), ...Object.values(LARGE)])
      assertConvolution(backend, sizes, { wanted: FORWARD_ONLY });
    assertMatmul(device, [3, 68, 72, 2900]);
    assertGrouped(device, { sizes: [500, 0, 77], k: 260, n: 516 });
    assertGrouped(device, { sizes: [90, 0, 41], k: 15, n: 11, isSeparate: true, dtype: "float16" });
  });
});

describe("on this adapter", needsAdapter, () => {
  test("matmuls of any strides, whose rows may be counted", () =>
    assertMatmuls(backendOf("webgpu"), ["float16", "float16"]));

  test("attention with a bias", () => assertAttends(backendOf("webgpu"), "float32", [13, 37], ["bias", "key bias"]));

  test("convolutions with strides, margins, dilation and groups, and of nothing", () => {
    for (const [layout, ...sizes] of [
      ["sliced", 2, 2, 3, 9, [5, 2, 1, 2, 1, 0], [9, 3, 2, 1, 1, 2], [8, 2, 3, 1, 2, 1]],
      ["channels last", 1, 3, 1, 1, [4, 2], [3, 3, 1, 1, 1], [37, 2, 1, 2, 3]],
      ["dense", 2, 1, 2, 3, [2, 2], [0, 3, 1, 1, 2], [2, 2]],
    ])
      assertConvolution(backendOf("webgpu"), sizes, { layout, wanted: FORWARD_ONLY });
  });

  test("convolutions of integers are left to the decomposition", () =>
    assert.equal(claim(backendOf("webgpu"), "convolution", "int32"), undefined));

  test("topk gives the start of the stable order", () => {
    const special = [NaN, -0, 0, Infinity, -Infinity];
    const x = torch.tensor(range(2 * 5000, (i) => special[scrambled(i, 90)] ?? scrambled(i, 900) - 450)).view([2, -1]);
    for (const [k, descending] of [
      [1, true],
      [300, true],
      [300, false],
      [3000, false],
    ]) {
      const order = x.argsort({ descending, stable: true }).narrow(1, 0, k);
      assert.deepEqual(x.to("webgpu").topk(k, -1, descending).indices.data(), order.data());
    }
  });
});
