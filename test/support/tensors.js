// Tensors as plain data, and comparisons that use nothing of the library but `data()`.

import assert from "node:assert/strict";
import * as torch from "../../dist/index.js";

const shapeOf = (values) => (Array.isArray(values) ? [values.length, ...shapeOf(values[0])] : []);

/** A tensor's description. `shape` is needed only where nested arrays can't show it. */
const described =
  (dtype) =>
  (values, shape = shapeOf(values)) => ({ dtype, shape, values: [values].flat(Infinity) });

export const bool = described("bool");
export const u8 = described("uint8");
export const i8 = described("int8");
export const i16 = described("int16");
export const i32 = described("int32");
export const i64 = described("int64");
export const f16 = described("float16");
export const bf16 = described("bfloat16");
export const f32 = described("float32");
export const f64 = described("float64");

export const make = ({ dtype, shape, values }) => torch.tensor(values, { dtype }).view(shape);

export const describe = (tensor) => ({
  dtype: tensor.dtype,
  shape: [...tensor.shape],
  values: Array.from(tensor.data()),
});

export const range = (length, valueAt = (i) => i) => Array.from({ length }, (_, i) => valueAt(i));

/** Varied numbers between -1 and 1. */
export const ramp = (...shape) =>
  torch
    .arange(shape.reduce((a, b) => a * b))
    .mul(0.37)
    .sin()
    .view(shape);

const TOLERANCES = { float16: 4e-3, bfloat16: 3e-2, float32: 2e-5, float64: 1e-9 };

/** Compares tensors, or arrays of them, with descriptions or other tensors. Anything else must be equal. */
export function assertTensors(actual, expected, tolerance) {
  if (Array.isArray(expected)) {
    assert.equal(actual.length, expected.length, "the number of results");
    for (const [i, item] of expected.entries()) assertTensors(actual[i], item, tolerance);
    return;
  }
  if (!expected?.dtype) return assert.equal(actual, expected);
  const [got, want] = [actual, expected].map((side) => (side instanceof torch.Tensor ? describe(side) : side));
  assert.deepEqual([got.dtype, got.shape], [want.dtype, want.shape]);
  const within = tolerance ?? TOLERANCES[want.dtype] ?? 0;
  for (const [i, value] of want.values.entries()) {
    const [a, b] = [Number(got.values[i]), Number(value)];
    const isNear = Number.isFinite(b) ? Math.abs(a - b) <= within * (1 + Math.abs(b)) : Object.is(a, b);
    if (typeof value === "bigint" ? got.values[i] !== value : !isNear) {
      assert.fail(
        `element ${i} is ${got.values[i]}, not ${value}\n  got  ${got.values.slice(0, 40)}\n  want ${want.values.slice(0, 40)}`,
      );
    }
  }
}

/** What each counter of `metrics()` grew by during `body`. */
export function counted(body) {
  const before = torch.metrics();
  const result = body();
  const after = torch.metrics();
  return { result, ...Object.fromEntries(Object.keys(after).map((name) => [name, after[name] - before[name]])) };
}

/** `run` gets `jit` or nothing, and gives plain data. */
export const assertAsPlain = (run) =>
  assert.deepEqual(
    run(torch.jit),
    run((fn) => fn),
  );

/** Whether the device under test has tensors of `dtype`. */
export const isUsable = (dtype) => dtype !== "float64" || process.env.TEST_DEVICE !== "webgpu";
