// Each backend's selection, against the start of JavaScript's stable sort.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { cpu } from "../../dist/backends/cpu/device-node.js";
import { DTYPES } from "../../dist/base/dtype.js";
import { BACKENDS, needsCompiler } from "./c/harness.js";
import { contiguous, run, sort } from "./calls.js";
import { edgeValues, filled, runOn, scrambled } from "./cases/compare.js";
import { gpu, needsGpu } from "./cuda/harness.js";

/** `[rows, length, ...ks]`: around the sizes of buffers and chunks, and with too great a k for either. */
const SHAPES = [
  [70, 33, 1, 2, 33],
  [9, 256, 8, 256],
  [3, 257, 1, 41, 200, 257],
  [9, 1024, 5],
  [2, 8193, 3, 1024, 1025],
];
const LONG_SHAPES = [[2, 70_001, 50, 1000, 70_000]];

const PATTERNS = {
  "edge values": (dtype) => {
    const special = edgeValues(dtype);
    return (i) => special[scrambled(i, 400)] ?? (dtype === "bool" ? scrambled(i, 2) : scrambled(i, 70_000) - 35_000);
  },
  ties: () => (i) => scrambled(i, 2),
  rising: () => (i) => i,
  "NaN alone": () => () => NaN,
};

function assertSelects(backend, dtype, pattern, [rows, length, ...ks]) {
  const elements = filled(dtype, rows * length, PATTERNS[pattern](dtype));
  const positions = (each, count, use) => runOn(each, [elements, filled("int64", count + 1, () => -1)], use)[1].data;
  for (const descending of [false, true]) {
    const order = positions(cpu.javascript, rows * length, (each, [keys, out]) =>
      sort(each, { dtype, rows, length, descending, keys, out }),
    );
    for (const k of ks) {
      const actual = positions(backend, rows * k, (each, [keys, out]) => {
        const [operands, results] = [[contiguous(dtype, keys, [rows, length])], [contiguous("int64", out, [rows, k])]];
        run(each, "topk", { operands, results, attributes: { k, descending } });
      });
      const expected = (at) => (at < rows * k ? order[Math.floor(at / k) * length + (at % k)] : -1n);
      const wrong = actual.findIndex((position, at) => position !== expected(at));
      assert.equal(wrong, -1, `${pattern}: ${k} of ${length}, descending: ${descending}`);
    }
  }
}

for (const [name, options, open] of [
  ["C", needsCompiler, () => [...BACKENDS.values()][0]],
  ["CUDA", needsGpu, gpu],
]) {
  describe(`topk in ${name}`, options, () => {
    for (const dtype of DTYPES) {
      test(`${dtype} gives the start of the stable order`, () => {
        for (const shape of SHAPES) assertSelects(open(), dtype, "edge values", shape);
      });
    }
    for (const pattern of Object.keys(PATTERNS)) {
      test(`long rows of ${pattern}`, () => {
        for (const shape of [...SHAPES, ...LONG_SHAPES]) assertSelects(open(), "float32", pattern, shape);
      });
    }
  });
}
