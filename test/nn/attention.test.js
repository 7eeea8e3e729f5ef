// Attention in blocks of queries, and in 16 bits.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { runsOf } from "../support/routines.js";
import { assertTensors } from "../support/tensors.js";

const attend = torch.nn.functional.scaledDotProductAttention;

/** No routine takes a fifth dimension, so these go through the decomposition. */
const inputs = (queries, keys) => [
  torch.randn([1, 1, 4, queries, 2]),
  torch.randn([2, keys, 2]),
  torch.randn([2, keys, 3]),
  torch.rand([queries, keys]).gt(0.3),
];

test("blocks give the results and gradients of the whole, at any length", () => {
  torch.manualSeed(0);
  for (const isCausal of [false, true]) {
    const both = (query, key, value, attnMask) => {
      const [result, pullback] = torch.vjp(
        (...qkv) => attend(...qkv, { attnMask, isCausal, enableGqa: true }),
        ...[query, key, value],
      );
      return [result, ...pullback(result.cos())];
    };
    const [inBlocks, whole] = [0, 1].map(() => torch.jit((...args) => both(...args), { dynamic: true }));
    const launches = (f, args) => {
      torch.resetMetrics();
      f(...args);
      return torch.metrics().kernelLaunches;
    };
    // A trace keeps the number of blocks that suited its call.
    inBlocks(...inputs(1024, 2048));
    assert.ok(launches(inBlocks, inputs(9, 7)) > launches(whole, inputs(9, 7)));
    for (const args of [inputs(9, 7), inputs(5, 12), inputs(1, 3), inputs(0, 3), inputs(3, 0)])
      assertTensors(inBlocks(...args), whole(...args));
  }
});

test("long attention holds a small part of its scores", () => {
  const x = torch.ones([4096, 1]);
  torch.resetMetrics();
  const before = torch.metrics().liveBytes;
  assertTensors(
    attend(x, x, torch.arange(4096).float().view(-1, 1), { isCausal: true }),
    torch.arange(4096).div(2).view(-1, 1),
    1e-4,
  );
  assert.ok(torch.metrics().peakBytes - before < 4 * 4096 ** 2, "the scores were held whole");
});

test("16-bit attention rounds neither its scores nor those of its gradients", () => {
  torch.manualSeed(0);
  const both = (...qkv) => {
    const [result, pullback] = torch.vjp((...given) => attend(...given, { isCausal: true }), ...qkv);
    return [result, ...pullback(torch.onesLike(result))];
  };
  for (const dtype of ["bfloat16", "float16"]) {
    // What all keys share adds to every score, and would swamp their differences in 16 bits.
    const qkv = [0, 300, 0].map((shared) => torch.randn([2, 40, 16]).mul(2).add(shared).to(dtype));
    const exact = both(...qkv.map((x) => x.double())).map((x) => x.to(dtype));
    for (const run of [both, torch.jit(both)]) assertTensors(run(...qkv), exact);
  }
});

const hasRoutines = device !== "cpu" || process.env.FULMEN_CPU === "native";

test("routines give what the decomposition does", { skip: !hasRoutines && "JavaScript has none" }, () => {
  torch.manualSeed(0);
  const both = (packed, attnMask, isCausal) => {
    const attendPacked = (x) =>
      attend(...x.transpose(-3, -2).split([4, 2, 2], -3), { attnMask, isCausal, enableGqa: true });
    const [result, pullback] = torch.vjp(attendPacked, packed);
    return [result, ...pullback(result.cos())];
  };
  const packed = torch.randn([2, 75, 8, 24]);
  const isSeen = torch.rand([2, 1, 75, 75]).gt(0.4).logicalAnd(torch.arange(75).ne(3).view(-1, 1));
  for (const [mask, isCausal] of [
    [isSeen, true],
    [torch.randn([75]), false],
  ]) {
    const decomposed = both(packed.unsqueeze(0), mask, isCausal).map((x) => x.squeeze(0));
    for (const run of [both, torch.jit(both)])
      assert.equal(
        runsOf("attentionBackward", () => assertTensors(run(packed, mask, isCausal), decomposed)),
        1,
      );
  }
});
