import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { isHalf } from "../../dist/base/dtype.js";
import * as torch from "../../dist/index.js";
import { BACKENDS, needsCompiler } from "./c/harness.js";
import { assertAttention } from "./cases/attention.js";
import { gpu, needsGpu } from "./cuda/harness.js";
import { restless, threaded } from "./wasm/harness.js";

const F = torch.nn.functional;
const FORWARD_ONLY = [false, false, false];

/** `[batch, heads, keyHeads, queries, keys]`: the edges of blocks and steps, groups, decoding, and nothing to do. */
const SIZES = [
  [1, 1, 1, 1, 1],
  [2, 2, 2, 17, 33],
  [1, 6, 2, 70, 131],
  [1, 2, 1, 200, 97],
  [2, 4, 2, 1, 1100],
  [1, 2, 2, 3, 0],
  [1, 2, 1, 0, 5],
];

/** Adds the tests of one dtype and one pair of widths, which a GPU compiles for. */
function testWidths(open, dtype, widths, hasGradients, masks, hasDropout = true) {
  const check = (sizes, options) =>
    assertAttention(open(), dtype, [...sizes, ...widths], {
      ...options,
      ...(!hasGradients && { wanted: FORWARD_ONLY }),
    });

  test(`${dtype}, ${widths.join(" and ")} wide, at any size`, () => {
    for (const [i, sizes] of SIZES.entries())
      for (const isCausal of [false, true])
        check(sizes, { isCausal, layout: ["interleaved", "shared", "dense"][i % 3] });
    check(SIZES[1], { scale: -0.1, wanted: [false, true, false] });
    check(SIZES[2], { scale: 0, wanted: [true, false, true] });
  });

  if (!masks) return;
  test(`${dtype}, ${widths.join(" and ")} wide, with masks, infinities and unaligned rows`, () => {
    for (const sizes of SIZES.slice(1, 5)) {
      for (const [i, mask] of ["padding", "random", "window", "bias", "key bias"].entries())
        check(sizes, { mask, isCausal: (i + sizes[3]) % 2 === 0 });
      check(sizes, { mask: "least" });
      check(sizes, { layout: "unaligned" });
    }
    for (const isCausal of [false, true]) check([1, 2, 1, 330, 400], { mask: "window", isCausal });
    for (const special of [NaN, Infinity]) {
      const edit = (name, at) => (name === "key" && at === 5 * widths[0] ? special : undefined);
      for (const sizes of [SIZES[1], SIZES[4]]) {
        check(sizes, { edit, wanted: FORWARD_ONLY });
        check(sizes, { edit, wanted: FORWARD_ONLY, mask: "padding" });
      }
    }
  });

  if (!hasDropout) return;
  test(`${dtype}, ${widths.join(" and ")} wide, with dropout and a bias's gradient`, () => {
    for (const [i, sizes] of SIZES.slice(1, 6).entries()) {
      const options = { dropout: 0.3, mask: "bias", isCausal: i % 2 === 1 };
      check(sizes, { ...options, wanted: [i < 3, i < 3, i < 3, true] });
    }
  });
}

function testThreads(backend) {
  test("gives the same bits on any number of threads", (context) => {
    const { threads } = backend;
    context.after(() => backend.setThreads(threads));
    for (const sizes of [
      [1, 2, 1, 150, 300, 24, 24],
      [1, 2, 1, 1, 3000, 24, 24],
    ]) {
      const [alone, together] = [1, 5].map((count) => {
        backend.setThreads(count);
        return assertAttention(backend, "float32", sizes);
      });
      assert.deepEqual(together, alone);
    }
  });
}

describe("attention in C", needsCompiler, () => {
  for (const [isa, backend] of BACKENDS)
    describe(isa, () => testWidths(() => backend, "float32", [13, 37], true, true));
  const [widest] = BACKENDS.values();
  testWidths(() => widest, "float32", [256, 256], true, false);
  for (const dtype of ["float64", "bfloat16", "float16"])
    testWidths(() => widest, dtype, [20, 9], !isHalf(dtype), true);
  testThreads(widest);
});

describe("attention in WebAssembly", () => {
  testWidths(() => threaded, "float32", [13, 37], true, true, false);
  testWidths(() => restless, "float64", [20, 9], true, true, false);
  testWidths(() => threaded, "bfloat16", [256, 256], false, false);
  testThreads(threaded);
});

describe("attention in CUDA", needsGpu, () => {
  testWidths(gpu, "bfloat16", [64, 64], true, true);
  testWidths(gpu, "bfloat16", [128, 128], true, false);
  testWidths(gpu, "bfloat16", [192, 256], false, false);
  testWidths(gpu, "float16", [128, 64], true, false);
  testWidths(gpu, "bfloat16", [80, 40], true, false);
  testWidths(gpu, "float16", [40, 24], true, true);
  testWidths(gpu, "bfloat16", [5, 7], true, false);
  testWidths(gpu, "float32", [20, 36], true, true);
  testWidths(gpu, "float32", [64, 64], true, false);

  test("with enough rows for large blocks", () => {
    for (const dtype of ["bfloat16", "float32"]) {
      assertAttention(gpu(), dtype, [14, 10, 10, 133, 140, 16, 16], { isCausal: true });
      assertAttention(gpu(), dtype, [14, 20, 10, 70, 140, 16, 16], { mask: "padding", dropout: 0.5 });
    }
    assertAttention(gpu(), "bfloat16", [14, 10, 10, 133, 140, 128, 128], { isCausal: true, wanted: FORWARD_ONLY });
  });

  test("long sequences, whose tiles the copy engine loads, give what float32 does", () => {
    torch.manualSeed(0);
    for (const [dtype, width, queries, keys, isCausal] of [
      ["bfloat16", 128, 2100, 2203, true],
      ["bfloat16", 128, 2049, 2048, false],
      ["float16", 72, 2300, 2050, true],
    ]) {
      const both = (...qkv) => {
        const attend = (...given) => F.scaledDotProductAttention(...given, { isCausal, enableGqa: true });
        const [result, pullback] = torch.vjp(attend, ...qkv);
        return [result, ...pullback(qkv[0])];
      };
      const heads = (count, rows) => torch.randn([2, rows, count, width], { device: "cuda" }).to(dtype).transpose(1, 2);
      const qkv = [heads(6, queries), heads(3, keys), heads(3, keys)];
      const exact = both(...qkv.map((x) => x.float()));
      for (const [i, actual] of both(...qkv).entries()) {
        const error = actual.sub(exact[i]).norm(2, -1).div(exact[i].norm(2, -1).add(0.1)).max().item();
        assert.ok(error < 0.03, `${dtype}, ${queries} by ${keys}: result ${i} is off by ${error}`);
      }
    }
  });

  test("what all keys share does not swamp the query's gradient in 16 bits", () => {
    const edit = (name, at) => (name === "key" && at % 4 === 0 ? 200 : undefined);
    for (const width of [16, 64]) assertAttention(gpu(), "bfloat16", [1, 2, 2, 40, 40, width, width], { edit });
  });
});
