// The CUDA routines for convolution and its gradients.

import { describe, test } from "node:test";
import { precision } from "../../dist/device/precision.js";
import { assertConvolution, testDType } from "./cases/convolution.js";
import { gpu, needsGpu } from "./cuda/harness.js";

const SAME = (size, taps = 3, stride = 1) => [size, taps, stride, 1, taps >> 1];

/** Operands that are read where they lie, or whose few channels are packed closely. */
const NETWORKS = [
  [2, 1, 64, 72, SAME(9), SAME(7)],
  [3, 1, 24, 136, SAME(7, 3, 2), SAME(9, 3, 2)],
  [2, 1, 136, 40, SAME(6, 1, 2), SAME(9, 1, 2)],
  [2, 3, 8, 16, [9, 3, 2, 2, 1], [12, 2, 3, 1, 0]],
  [2, 1, 3, 16, SAME(15, 7, 2), SAME(18, 7, 2)],
  [2, 2, 3, 8, [16, 8, 8], [24, 8, 8]],
  [2, 1, 1, 40, [403, 10, 4]],
  [2, 24, 1, 1, SAME(9, 5), SAME(11, 5)],
  [2, 40, 1, 1, SAME(9, 3, 2), SAME(12, 3, 2)],
];

/** Enough places for the largest tiles, and for many splits of the weight's gradient. */
const MANY_PLACES = [8, 40, 72].map((outputs) => [1, 1, 8, outputs, [131, 1], [133, 2]]);

function testNetworks(dtype) {
  for (const sizes of NETWORKS)
    for (const isTransposed of [false, true])
      assertConvolution(gpu(), sizes, { dtype, isTransposed, layout: "channels last", givesChannelsLast: true });
  for (const sizes of MANY_PLACES) assertConvolution(gpu(), sizes, { dtype, givesChannelsLast: true });
}

describe("convolution on CUDA", needsGpu, () => {
  if (needsGpu.skip) return;
  for (const dtype of ["bfloat16", "float32"]) testDType(gpu(), dtype);

  for (const dtype of ["float16", "bfloat16", "float32", "float64"])
    test(`${dtype} as networks have it`, () => testNetworks(dtype));

  test("float32 in TF32, which holds small whole numbers", (context) => {
    context.after(() => Object.assign(precision, { float32Matmul: "highest" }));
    precision.float32Matmul = "high";
    testNetworks("float32");
  });
});
