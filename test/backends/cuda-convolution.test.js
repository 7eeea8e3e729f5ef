// The CUDA routines for convolution and its gradients.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { precision } from "../../dist/device/precision.js";
import * as torch from "../../dist/index.js";
import { assertConvolution, testDType } from "./cases/convolution.js";
import { gpu, needsGpu } from "./cuda/harness.js";

const SAME = (size, taps = 3, stride = 1) => [size, taps, stride, 1, taps >> 1];

/** Operands that are read where they lie, or whose few channels are packed closely. */
const NETWORKS = [
  [2, 1, 64, 72, SAME(9), SAME(7)],
  [3, 1, 24, 136, SAME(7, 3, 2), SAME(9, 3, 2)],
  [2, 1, 136, 40, SAME(6, 1, 2), SAME(9, 1, 2)],
  [2, 3, 8, 16, [9, 3, 2, 2, 1], [12, 2, 3, 1, 0]],
  [2, 16, 8, 8, SAME(5), SAME(6)],
  [1, 2, 64, 72, SAME(5, 3, 2), SAME(6, 3, 2)],
  [2, 12, 1, 2, SAME(5), SAME(6)],
  [2, 1, 3, 16, SAME(15, 7, 2), SAME(18, 7, 2)],
  [2, 2, 3, 40, [16, 8, 8], [24, 8, 8]],
  [2, 1, 1, 40, [403, 10, 4]],
  [2, 24, 1, 1, SAME(9, 5), SAME(11, 5)],
  [2, 8, 1, 1, [45, 17, 1, 2, 16]],
  [2, 40, 1, 1, SAME(9, 3, 2), SAME(12, 3, 2)],
];

/** Enough places for the largest tiles, for several in a block, and for many splits of the weight's gradient. */
const MANY_PLACES = [
  [1, 1, 8, 40, [131, 1], [133, 2]],
  [1, 1, 8, 72, [131, 1], [133, 2]],
  [1, 1, 40, 8, [231, 1], [233, 1]],
  [1, 1, 8, 40, [331, 1, 2], [333, 3, 2]],
];

function testNetworks(dtype) {
  for (const sizes of NETWORKS)
    for (const isTransposed of [false, true])
      assertConvolution(gpu(), sizes, { dtype, isTransposed, layout: "channels last", givesChannelsLast: true });
  for (const sizes of MANY_PLACES) assertConvolution(gpu(), sizes, { dtype, givesChannelsLast: true });
}

const F = torch.nn.functional;

/** Of a convolution's result, a value for each channel, and a tensor like the result. */
const EPILOGUES = {
  "a residual": (y, _, other) => y.add(other).relu(),
  "a scale and a residual": (y, scale, other) => y.mul(scale.float()).add(other).to(y.dtype).relu(),
  "two results": (y, scale) => y.mul(scale).add(y.sum([0, 2, 3], true).sign()),
};

function testEpilogue(finish, dtype, [channels, outputs, groups, side]) {
  torch.manualSeed(0);
  const whole = (...shape) => torch.randint(-2, 3, shape, { device: "cuda" }).to(dtype);
  const weights = [
    [channels, 8, 1, 1],
    [outputs, channels / groups, 3, 3],
    [8, outputs, 1, 1],
    [outputs, 8, 1, 1],
  ];
  const network = (x, scale, first, weight, last, skip) => {
    const y = F.conv2d(F.conv2d(x, first), weight, null, { padding: 1, groups });
    return F.conv2d(finish(y, scale, F.conv2d(x, skip)), last);
  };
  const jitted = torch.jit(network);
  const operands = [whole(3, 8, side, side), whole(outputs, 1, 1), ...weights.map((shape) => whole(...shape))];
  // Later calls find the weights packed, and the last finds one changed.
  for (let call = 0; call < 6; call++) {
    if (call === 5) operands[3].neg_();
    const expected = network(...operands.map((x) => x.clone()));
    assert.ok(jitted(...operands).equal(expected), `call ${call} with ${[channels, outputs, groups, side]}`);
  }
}

describe("convolution on CUDA", needsGpu, () => {
  if (needsGpu.skip) return;
  for (const dtype of ["bfloat16", "float32"]) testDType(gpu(), dtype);

  for (const dtype of ["float16", "bfloat16", "float32", "float64"])
    test(`${dtype} as networks have it`, () => testNetworks(dtype));

  for (const [name, finish] of Object.entries(EPILOGUES))
    test(`an epilogue with ${name} gives what separate operators give`, () => {
      for (const sizes of [
        [64, 72, 1, 9],
        [16, 32, 2, 7],
        [24, 24, 24, 9],
      ])
        testEpilogue(finish, "bfloat16", sizes);
      testEpilogue(finish, "float32", [8, 12, 1, 5]);
    });

  test("float32 in TF32, which holds small whole numbers", (context) => {
    context.after(() => Object.assign(precision, { float32Matmul: "highest" }));
    precision.float32Matmul = "high";
    testNetworks("float32");
  });

  test("float32 is exact unless TF32 is allowed, which rounds to the nearest", (context) => {
    context.after(() => torch.setFloat32MatmulPrecision("highest"));
    const value = 1 + 2 ** -11 + 2 ** -12;
    for (const [level, factor] of Object.entries({ highest: value, high: 1 + 2 ** -10 }))
      for (const channels of [8, 32]) {
        torch.setFloat32MatmulPrecision(level);
        const [x, weight] = [value, 1].map((each) => torch.full([2, channels, 3, 1], each, { device: "cuda" }));
        assert.deepEqual(F.conv2d(x, weight).flatten().tolist(), Array(4).fill(3 * channels * factor));
      }
  });
});
