// Calls a backend's attention and its gradient, and holds them to the definition, computed in float64.

import assert from "node:assert/strict";
import { uniform } from "../../../dist/backends/js/philox.js";
import { decodeElements } from "../../../dist/base/elements.js";
import { Unknown } from "../../../dist/sizes/index.js";
import { contiguous, run } from "../calls.js";
import { filled, runOn, scrambled } from "./compare.js";

const TOLERANCES = { float16: 2e-3, bfloat16: 1.6e-2, float32: 1e-5, float64: 1e-13 };
const LEAST_FLOAT32 = -3.4028234663852886e38;

/** The offset and the strides of a tensor of shape `[batch, heads, rows, width]`. */
const LAYOUTS = {
  dense: ([, heads, rows, width]) => [0, heads * rows * width, rows * width, width, 1],
  /** As a projection gives it, beside others. */
  interleaved: ([, heads, rows, width]) => [8, 2 * heads * rows * width, width, 2 * heads * width, 1],
  unaligned: ([, heads, rows, width]) => [3, heads * rows * (width + 1), rows * (width + 1), width + 1, 1],
  shared: ([, , rows, width]) => [0, 0, rows * width, width, 1],
};

/** Each gives strides, and the element at a position. A causal call's first query then sees no key at all. */
const MASKS = {
  padding: ([, , , keys]) => ({ isBoolean: true, strides: [keys, 0, 0, 1], at: (i) => i % keys > keys / 3 }),
  random: ([, heads, queries, keys]) => ({
    isBoolean: true,
    strides: [heads * queries * keys, queries * keys, 1, queries],
    at: (i) => i % queries !== 2 && scrambled(i, 3) > 0,
  }),
  /** Narrower in each later head, and with a hole in some rows. */
  window: ([, heads, queries, keys]) => ({
    isBoolean: true,
    strides: [0, queries * keys, keys, 1],
    at(i) {
      const [head, query, key] = [Math.floor(i / keys / queries) % heads, Math.floor(i / keys) % queries, i % keys];
      const distance = Math.abs(key - ((query + 1) * keys) / queries + 2);
      return distance < keys / (3 + 2 * head) && !(query % 150 === 9 && distance < 2);
    },
  }),
  bias: ([, , queries, keys]) => ({
    strides: [0, queries * keys, keys, 1],
    at: (i) => (Math.floor(i / keys) === 1 || scrambled(i, 9) === 0 ? -Infinity : scrambled(i, 64) / 8 - 4),
  }),
  "key bias": ([, , , keys]) => ({ strides: [0, keys, 0, 1], at: (i) => scrambled(i, 64) / 8 - 4 }),
  /** As Transformers makes them. A row that has only such elements gets equal weights. */
  least: ([, , , keys]) => ({ strides: [0, 0, keys, 1], at: (i) => (i < keys || i % 3 ? LEAST_FLOAT32 : 0) }),
};

function tensor(dtype, shape, [offset, ...strides], valueAt) {
  const length = shape.reduce((end, size, dim) => end + (size - 1) * strides[dim], offset + 1);
  const array = filled(dtype, shape.includes(0) ? 1 : length, valueAt);
  const values = decodeElements(array.data, dtype);
  const start = (b, h, row) => offset + b * strides[0] + h * strides[1] + row * strides[2];
  return { dtype, shape, offset, strides, array, values, start };
}

/** What composites/attention-spans.ts gives for a boolean mask. */
function spansOf({ shape, strides, values, start }) {
  const [[, heads, queries, keys], rows] = [shape, shape.with(3, 1)];
  const array = filled("int64", Math.max(1, shape[0] * heads * queries), (row) => {
    const at = start(Math.floor(row / queries / heads), Math.floor(row / queries) % heads, row % queries);
    const seen = Array.from({ length: keys }, (_, key) => key).filter((key) => values[at + key * strides[3]]);
    const [first, end] = [seen[0] ?? keys, (seen.at(-1) ?? -1) + 1];
    return first + 2 ** 32 * (seen.length < end - first ? -end : end);
  });
  return { ...contiguous("int64", undefined, rows), array };
}

/** A routine that was claimed for any number of rows must also take those that it would decline. */
function runForAnyRows(backend, name, call) {
  const operands = call.operands.map((x) => ({ ...x, shape: x.shape.with(2, new Unknown("rows", 0).size) }));
  run(backend, name, call, { ...call, operands });
}

const seedOf = (matrix) => 2n ** 52n + 12_345n * BigInt(matrix);

/** The output, the log-sum-exp, and the gradients of query, key, value and bias. */
function byDefinition([query, key, value, mask], cotangent, { scale, isCausal, dropout }) {
  const [[batch, heads, queries, width], [, keyHeads, keys, valueWidth]] = [query.shape, value.shape];
  const [rows, keyRows] = [batch * heads * queries, batch * keyHeads * keys];
  const sizes = [rows * valueWidth, rows, rows * width, keyRows * width, keyRows * valueWidth, rows * keys];
  const [out, logSumExp, dq, dk, dv, dBias] = sizes.map((size) => new Float64Array(size));
  const dot = (a, i, b, j, count) => {
    let sum = 0;
    for (let at = 0; at < count; at++) sum += a[i + at] * b[j + at];
    return sum;
  };
  const add = (a, i, b, j, count, factor) => {
    for (let at = 0; at < count; at++) a[i + at] += factor * b[j + at];
  };
  for (let row = 0; row < rows; row++) {
    const [b, h, i] = [Math.floor(row / queries / heads), Math.floor(row / queries) % heads, row % queries];
    const g = Math.floor((h * keyHeads) / heads);
    const [q, c] = [query.start(b, h, i), cotangent.start(b, h, i)];
    const scores = Array.from({ length: isCausal ? Math.min(keys, i + 1) : keys }, (_, j) => {
      const score = scale * dot(query.values, q, key.values, key.start(b, g, j), width);
      const element = mask?.values[mask.start(b, h, i) + j * mask.strides[3]] ?? 0;
      return mask?.dtype === "bool" ? (element ? score : -Infinity) : score + element;
    });
    const top = scores.reduce((a, x) => Math.max(a, x), -Infinity);
    const total = scores.reduce((sum, score) => sum + Math.exp(score - top), 0);
    logSumExp[row] = top === -Infinity ? top : top + Math.log(total);
    const weights = top === -Infinity ? [] : scores.map((score) => Math.exp(score - top) / total);
    const drawOf = (j) =>
      (uniform(seedOf(b * heads + h), 0n, BigInt(i * keys + j - (j % 4))) * 2 ** (13 * (j % 4))) % 1;
    const isDropped = (j) => dropout > 0 && drawOf(j) < dropout;
    const factors = weights.map((_, j) => (isDropped(j) ? 0 : 1 / (1 - dropout)));
    for (const [j, weight] of weights.entries())
      add(out, row * valueWidth, value.values, value.start(b, g, j), valueWidth, weight * factors[j]);
    const delta = dot(cotangent.values, c, out, row * valueWidth, valueWidth);
    for (const [j, weight] of weights.entries()) {
      const towardsValue = dot(cotangent.values, c, value.values, value.start(b, g, j), valueWidth);
      dBias[row * keys + j] = weight * (factors[j] * towardsValue - delta);
      const slope = scale * dBias[row * keys + j];
      const keyRow = (b * keyHeads + g) * keys + j;
      add(dq, row * width, key.values, key.start(b, g, j), width, slope);
      add(dk, keyRow * width, query.values, q, width, slope);
      add(dv, keyRow * valueWidth, cotangent.values, c, valueWidth, weight * factors[j]);
    }
  }
  return [out, logSumExp, dq, dk, dv, dBias];
}

/**
 * `sizes` are `[batch, heads, keyHeads, queries, keys, keyWidth, valueWidth]`. `edit(name, position)` may give another
 * element for an operand. Gives the results as they are in memory.
 */
export function assertAttention(backend, dtype, sizes, options = {}) {
  const {
    layout = "dense",
    mask,
    isCausal = false,
    scale = null,
    wanted = [true, true, true],
    edit,
    dropout = 0,
  } = options;
  const [batch, heads, keyHeads, queries, keys, keyWidth, valueWidth] = sizes;
  const working = dtype === "float64" ? dtype : "float32";
  const shapes = {
    query: [batch, heads, queries, keyWidth],
    key: [batch, keyHeads, keys, keyWidth],
    value: [batch, keyHeads, keys, valueWidth],
    cotangent: [batch, heads, queries, valueWidth],
  };
  const inputs = Object.entries(shapes).map(([name, shape], seed) =>
    tensor(dtype, shape, LAYOUTS[layout](shape), (i) => edit?.(name, i) ?? scrambled(4 * i + seed, 4001) / 1000 - 2),
  );
  const cotangent = inputs.pop();
  if (mask) {
    const { isBoolean, strides, at } = MASKS[mask]([batch, heads, queries, keys]);
    inputs.push(tensor(isBoolean ? "bool" : working, [batch, heads, queries, keys], [0, ...strides], at));
    if (isBoolean) inputs.push(spansOf(inputs[3]));
  }
  const attributes = { scale, isCausal, dropout, wanted, widths: [keyWidth, valueWidth] };
  const expected = byDefinition(inputs, cotangent, { isCausal, dropout, scale: scale ?? keyWidth ** -0.5 });
  if (dropout > 0)
    inputs.push({
      ...contiguous("int64", undefined, [batch, heads, 1, 1]),
      array: filled("int64", batch * heads, seedOf),
    });
  const outputs = [
    ["output", dtype, shapes.cotangent],
    ["log-sum-exp", working, [batch, heads, queries]],
    ...["query", "key", "value"].map((name) => [`${name}'s gradient`, dtype, shapes[name]]),
    ...(wanted[3] ? [["bias's gradient", working, [batch, heads, queries, keys]]] : []),
  ];
  const blanks = outputs.map(([, type], i) => filled(type, expected[i].length + 1, () => 7777));
  const arrays = runOn(backend, [...blanks, cotangent.array, ...inputs.map(({ array }) => array)], (_, memories) => {
    const [out, logSumExp, ...gradients] = outputs.map(([, type, shape], i) => contiguous(type, memories[i], shape));
    const [bound, ...operands] = [cotangent, ...inputs].map((each, i) => ({
      ...each,
      memory: memories[outputs.length + i],
    }));
    if (queries > 0) runForAnyRows(backend, "attention", { operands, results: [out, logSumExp], attributes });
    const results = gradients.filter((_, i) => wanted[i]);
    if (results.length > 0)
      runForAnyRows(backend, "attentionBackward", {
        operands: [bound, ...operands, out, logSumExp],
        results,
        attributes,
      });
  });

  for (const [i, [name, type]] of outputs.entries()) {
    if (wanted[i - 2] === false) continue;
    const label = `${dtype} ${sizes} ${JSON.stringify(options)}: ${name}`;
    const actual = decodeElements(arrays[i].data, type);
    assert.equal(arrays[i].data.at(-1), blanks[i].data.at(-1), `${label} is overrun`);
    const usual = expected[i].reduce((sum, x) => sum + (Math.abs(x) < 1e6 ? Math.abs(x) : 0), 0) / expected[i].length;
    for (const [at, exact] of expected[i].entries()) {
      // A gradient is no more exact than what it is computed from.
      const isNear =
        Math.abs(actual[at] - exact) <=
        TOLERANCES[i < 2 ? type : dtype] * (Math.abs(exact) + 4 * usual + (i < 2 ? 0.1 : 0.5));
      if (!(Number.isFinite(exact) ? isNear : Object.is(actual[at], exact)))
        assert.fail(`${label} has ${actual[at]} at ${at}, not ${exact}`);
    }
  }
  return arrays.slice(0, outputs.length);
}
