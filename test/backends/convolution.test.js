// The C routines for convolution and its gradients.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { BACKENDS, needsCompiler } from "./c/harness.js";
import { scrambled } from "./cases/compare.js";
import { assertConvolution, claim, convolve, LARGE, randomSizes, testDType } from "./cases/convolution.js";

/** Sizes for which the routines prefer channels last: images with few channels or many, and depthwise. */
function wideSizes(seed) {
  const [batch, groups, , , ...axes] = randomSizes(seed);
  const wide = (salt) => 8 + scrambled(seed + salt, 14);
  const shortened = axes.map(([size, taps, stride, dilation, ...margins]) => [
    Math.min(size, (taps - 1) * dilation + [30, 8, 3][axes.length - 1]),
    ...[taps, stride, dilation, ...margins],
  ]);
  const channels = [
    [groups, wide(1), wide(2)],
    [1, groups, wide(3)],
    [wide(4) * groups, 1, 1],
  ][scrambled(seed, 3)];
  return [Math.min(batch, 2), ...channels, ...shortened];
}

const LARGE_LAID_OUT = [
  [2, 1, 70, 9, [7, 3, 1, 1, 1], [7, 3, 1, 1, 1]],
  [1, 1, 9, 150, [31, 2]],
  [1, 1, 8, 8, [262, 256, 1, 1, 2]],
  [3, 1, 8, 8, [23, 3, 2, 1, 1], [61, 1]],
  [300, 1, 8, 8, [2, 2], [1, 1]],
  [2, 1, 3, 17, [9, 7, 2, 1, 3], [64, 7, 2, 1, 3]],
  [2, 9, 1, 1, [1100, 3, 1, 1, 1]],
  [1, 140, 1, 1, [9, 3]],
  [1, 37, 4, 5, [13, 3, 2, 1, 1]],
  [0, 1, 8, 8, [5, 3]],
  [0, 8, 1, 1, [5, 3]],
  [2, 1, 8, 8, [0, 3, 1, 1, 2]],
];

/** The layout that they then get. */
const laidOut = ([, groups, channels]) => ({
  layout: "channels last",
  givesChannelsLast: true,
  hasDenseImages: groups === 1 && channels < 8,
});

function testLaidOut(backend, dtype) {
  const bothWays = (sizes, options) => {
    for (const isTransposed of [false, true])
      assertConvolution(backend, sizes, { dtype, isTransposed, ...laidOut(sizes), ...options });
  };

  test(`${dtype} in the layout that it prefers`, () => {
    const wishes = [
      [true, true, true],
      [true, true],
      [false, true, true],
    ];
    for (let seed = 0; seed < 18; seed++) bothWays(wideSizes(seed), { wanted: wishes[scrambled(seed + 9, 3)] });
    for (const sizes of LARGE_LAID_OUT) bothWays(sizes);
  });

  test(`${dtype} in that layout, with NaN and infinities beside the padding`, () => {
    for (const operand of [0, 1, 2])
      for (const [stride, special] of [
        [1, Infinity],
        [2, -Infinity],
        [2, NaN],
      ])
        for (const channels of [
          [8, 1, 1],
          [1, 8, 8],
          [1, 2, 8],
        ]) {
          const valueAt = (i, seed) => (seed === operand && (i === 0 || i === 17) ? special : undefined);
          bothWays([1, ...channels, [3, 3, stride, 1, 1], [8, 3, stride, 1, 1]], { valueAt });
        }
  });
}

describe("convolution in C", needsCompiler, () => {
  for (const [isa, backend] of BACKENDS)
    describe(isa, () => {
      testDType(backend, "float32");
      testLaidOut(backend, "float32");
    });
  const [widest] = BACKENDS.values();
  testDType(widest, "float64");
  testLaidOut(widest, "float64");

  test("leaves other dtypes to the decomposition", () => {
    for (const name of ["convolution", "convolutionBackward"])
      for (const dtype of ["int64", "int32", "uint8", "float16", "bfloat16"])
        assert.equal(claim(widest, name, dtype), undefined);
  });

  test("gives the same bits on any number of threads", (context) => {
    const { threads } = widest;
    context.after(() => widest.setThreads(threads));
    const valueAt = (i, seed) => scrambled(4 * i + seed, 4001) / 1000 - 2;
    const square = [1, 1, 30, 30, [14, 3, 1, 1, 1], [14, 3, 1, 1, 1]];
    for (const sizes of [...Object.values(LARGE), square, ...LARGE_LAID_OUT.slice(0, 4)]) {
      const [alone, together] = [1, 5].map((count) => {
        widest.setThreads(count);
        return convolve(widest, sizes, { valueAt, ...(LARGE_LAID_OUT.includes(sizes) && laidOut(sizes)) }).actual;
      });
      assert.deepEqual(together, alone);
    }
  });
});
