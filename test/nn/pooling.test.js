// Holds pooling and its gradient to the definition, and batch norm's statistics to two passes in float64.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { scrambled } from "../backends/cases/compare.js";
import { backendShare } from "../support/backend.js";
import { kernelsOf } from "../support/plans.js";
import { assertTensors, ramp, range } from "../support/tensors.js";

const F = torch.nn.functional;

/** The flat places in each window, given the positions in each window of each dimension. */
const windowsOf = (sizes, lines) =>
  lines.reduce(
    (windows, line, d) =>
      windows.flatMap((window) => line.map((own) => window.flatMap((at) => own.map((i) => at * sizes[d] + i)))),
    [[0]],
  );

/** A pooling of one to three dimensions: the operator, its windows, and what a sum is divided by. */
function randomPooling(seed) {
  let draws = 0;
  const upTo = (most) => 1 + scrambled(64 * seed + draws++, most);
  const [rank, isMax, isAdaptive] = [upTo(3), seed % 2 === 0, seed % 3 === 0];
  const each = (valueAt) => range(rank, valueAt);
  const kind = `${isMax ? "Max" : "Avg"}Pool${rank}d`;
  if (isAdaptive) {
    const [sizes, counts] = [each(() => upTo([40, 15, 7][rank - 1])), each(() => upTo(6))];
    const line = (size, count) =>
      range(count, (o) => range(size).slice(Math.floor((o * size) / count), Math.ceil(((o + 1) * size) / count)));
    const lines = each((d) => line(sizes[d], counts[d]));
    return { sizes, isMax, lines, pool: (x, ...rest) => F[`adaptive${kind}`](x, counts, ...rest) };
  }
  const [taps, stride] = [each(() => upTo([40, 7, 4][rank - 1])), each(() => upTo(4))];
  const [dilation, padding] = [each(() => (isMax ? upTo(3) : 1)), each((d) => upTo((taps[d] >> 1) + 1) - 1)];
  const reaches = each((d) => (taps[d] - 1) * dilation[d] + 1);
  const sizes = each((d) => reaches[d] + upTo([30, 9, 4][rank - 1]) - 1);
  const lines = each((d) =>
    range(Math.floor((sizes[d] + 2 * padding[d] - reaches[d]) / stride[d]) + 1, (o) =>
      range(taps[d], (t) => o * stride[d] + t * dilation[d] - padding[d]).filter((i) => i >= 0 && i < sizes[d]),
    ),
  );
  const pool = isMax
    ? (x, returnIndices = false) => F[`maxPool${rank}d`](x, taps, stride, padding, dilation, false, returnIndices)
    : (x) => F[`avgPool${rank}d`](x, taps, stride, padding, { countIncludePad: false });
  return { sizes, isMax, lines, pool };
}

const SPECIAL = [NaN, Infinity, -Infinity];

for (const seed of backendShare(range(60)))
  test(`pooling ${seed} and its gradient`, () => {
    const { sizes, isMax, lines, pool } = randomPooling(seed);
    const [dtype, planes] = [["float32", "float64", "bfloat16"][scrambled(seed, 3)], seed % 11 === 10 ? 0 : 3];
    const [windows, area] = [windowsOf(sizes, lines), sizes.reduce((a, b) => a * b)];
    const values = range(planes * area, (i) => (i % 37 === 5 ? SPECIAL[i % 3] : scrambled(i + seed, 5)));
    const weights = range(planes * windows.length, (i) => scrambled(i, 4));
    const [pooled, places, gradient] = [[], [], values.map(() => 0)];
    for (const [i, weight] of weights.entries()) {
      const [first, window] = [Math.floor(i / windows.length) * area, windows[i % windows.length]];
      const own = window.map((at) => values[first + at]);
      pooled.push(isMax ? Math.max(...own) : own.reduce((a, b) => a + b) / own.length);
      places.push(BigInt(window[own.findIndex((value) => Object.is(value, pooled[i]))] ?? 0));
      if (isMax) gradient[first + Number(places[i])] += weight;
      else for (const at of window) gradient[first + at] += weight / own.length;
    }

    const shape = [planes / 3, 3, ...lines.map(({ length }) => length)];
    const x = torch.tensor(values, { dtype }).view(planes / 3, 3, ...sizes);
    const run = (input, cotangent) => [pool(input), torch.grad((y) => pool(y).mul(cotangent).sum())(input)];
    assertTensors(torch.jit(run)(x, torch.tensor(weights, { dtype }).view(shape)), [
      { dtype, shape, values: pooled },
      { dtype, shape: x.shape, values: gradient },
    ]);
    if (isMax) assertTensors(pool(x, true)[1], { dtype: "int64", shape, values: places });
  });

test("the gradient of pooling stores no windows, and its stores don't collide", () => {
  for (const pool of [(x) => F.maxPool2d(x, 3, 2, 1), (x) => F.avgPool2d(x, 7, 2), (x) => F.adaptiveMaxPool2d(x, 5)]) {
    const kernels = kernelsOf(
      torch.grad((x) => pool(x).square().sum()),
      ramp(2, 3, 22, 22),
    );
    assert.ok(kernels.length <= 3 && !kernels.some(({ collides }) => collides));
  }
});

test("batch norm measures long columns in one pass, and a large mean does no harm", () => {
  const [rows, offsets] = [2 ** 14 + 3, [0, 1e6, -3e4, 1e6, 7, 1e-3, 5e5, -1]];
  const x = ramp(rows, 8)
    .mul(torch.tensor([1, 1, 0.01, 0, 1e3, 1e-6, 3, 0]))
    .add(torch.tensor(offsets));
  const variances = (input) => {
    const running = torch.zeros(8);
    F.batchNorm(input, torch.zeros(8), running, { training: true, momentum: 1 });
    return running;
  };
  const [actual, expected] = [torch.jit(variances)(x).data(), x.double().var(0).data()];
  for (const [i, value] of expected.entries()) assert.ok(Math.abs(actual[i] - value) <= 1e-6 * value, `column ${i}`);
  const loops = kernelsOf(variances, x).flatMap(({ body }) => body.filter(({ kind }) => kind === "reduce"));
  assert.deepEqual(
    loops.map(({ reductions }) => reductions.length),
    [2, 2],
  );
});
