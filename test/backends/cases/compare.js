// Runs the same work on a backend and on the JavaScript backend, and compares what they leave in memory.

import assert from "node:assert/strict";
import { cpu } from "../../../dist/backends/cpu/device-node.js";
import { integerRange, isFloat, isHalf, STORAGE_ARRAYS } from "../../../dist/base/dtype.js";
import { HALF_CODECS } from "../../../dist/base/half.js";
import { defaultStream } from "../../../dist/device/stream.js";

export const launchOf = (buffers, { scalars = [], rows = 1, steps = 0, firstSite = 0 }) => ({
  stream: defaultStream,
  buffers,
  scalars: Float64Array.from(scalars),
  rows,
  steps,
  firstSite,
});

/** `length` elements of `dtype`, as they are in memory. */
export function filled(dtype, length, valueAt) {
  const convert = isHalf(dtype) ? HALF_CODECS[dtype].encode : dtype === "int64" ? BigInt : Number;
  const data = new STORAGE_ARRAYS[dtype](length);
  for (let i = 0; i < length; i++) data[i] = convert(valueAt(i));
  return { dtype, data };
}

/** A whole number below `limit` that looks random, and depends on `i` alone. */
export const scrambled = (i, limit) => (Math.imul(Math.imul(i + 1, 0x9e3779b1) ^ (i >>> 3), 0x85ebca6b) >>> 8) % limit;

/** Small whole numbers, whose sums are exact in any order. */
export const smallNumbers = (dtype, length, seed = 0) =>
  filled(dtype, length, (i) => (dtype === "bool" ? scrambled(i + seed, 2) : scrambled(i + seed, 7) - 3));

export function edgeValues(dtype) {
  if (isFloat(dtype))
    return [0, -0, 1, -1, 0.5, -0.75, 1.5, 2.5, -3.25, 7, 1e-3, 20.125, 1e-40, Infinity, -Infinity, NaN];
  const [least, greatest] = integerRange(dtype);
  return [least, greatest, 0n, 1n, -1n, 2n, -2n, 3n, 7n, -7n, 8n, 31n, 32n, 63n, 64n].filter(
    (x) => least <= x && x <= greatest,
  );
}

/** Gives what `use` leaves in memory that starts out as `arrays`. */
export function runOn(backend, arrays, use) {
  const bytesOf = (data) => new Uint8Array(data.buffer);
  const memories = arrays.map(({ data }) => backend.allocate(data.byteLength));
  for (const [i, { data }] of arrays.entries()) backend.write(memories[i], 0, bytesOf(data));
  use(backend, memories);
  return arrays.map(({ dtype, data }, i) => {
    const result = new data.constructor(data.length);
    backend.read(memories[i], 0, bytesOf(result));
    backend.release(memories[i]);
    return { dtype, data: result };
  });
}

/** With a `tolerance`, floats may differ by that fraction of their size, or of 1 if that is more. */
export function assertAsJavaScript(backend, label, arrays, use, tolerance = 0) {
  const [actual, expected] = [backend, cpu.javascript].map((each) => runOn(each, arrays, use));
  for (const [position, { dtype, data }] of actual.entries()) {
    const decode = isHalf(dtype) ? HALF_CODECS[dtype].decode : (element) => element;
    for (let i = 0; i < data.length; i++) {
      const [got, wanted] = [decode(data[i]), decode(expected[position].data[i])];
      if (Object.is(got, wanted)) continue;
      if (tolerance > 0 && isFloat(dtype) && Math.abs(got - wanted) / Math.max(1, Math.abs(wanted)) <= tolerance)
        continue;
      assert.fail(`${label}: element ${i} of buffer ${position} is ${got}, not ${wanted}`);
    }
  }
}

/** Runs each of a family's `cases` with all its arguments. */
export function assertKernels(backend, cases) {
  const kernels = cases.map(({ kernel }) => kernel);
  const launchers = new Map([backend, cpu.javascript].map((each) => [each, each.compile(kernels, defaultStream)]));
  for (const [position, { label, runs, tolerance }] of cases.entries()) {
    for (const run of runs) {
      const launch = (each, buffers) => launchers.get(each)[position](launchOf(buffers, run));
      assertAsJavaScript(backend, `${label}, with the scalars [${run.scalars ?? ""}]`, run.arrays, launch, tolerance);
    }
  }
}

/** The dtypes of a product's operands and of its result. */
export const MATMUL_TYPES = [
  ...["float16", "bfloat16", "float32", "float64"].map((dtype) => [dtype, dtype]),
  ["float16", "float32"],
  ["bfloat16", "float32"],
];
