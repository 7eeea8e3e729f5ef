// The quickly compiled kernels that serve a hand-written file's first launches.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Draft } from "../../dist/backends/cuda/draft.js";
import { scratch } from "../support/folders.js";
import { elsewhere } from "../support/process.js";
import { needsGpu } from "./cuda/harness.js";

test("a draft serves until it is replaced", () => {
  let isReplaced = false;
  const draft = new Draft({}, undefined, () => isReplaced);
  assert.equal(draft.serves, true);
  isReplaced = true;
  assert.equal(draft.serves, false);
});

test("a draft is given up for the time that its own launches take, and not for that of earlier work", (t) => {
  let [now, queued] = [0, 1000];
  t.mock.method(performance, "now", () => now);
  const synchronize = () => ([now, queued] = [now + queued, 0]);
  const draft = new Draft({ synchronize }, undefined, () => false);
  const servesAfter = (milliseconds) => {
    draft.run(() => (queued += milliseconds));
    return draft.serves;
  };
  assert.deepEqual([60, 60].map(servesAfter), [true, false]);
});

/** Each of the operations that have drafts, once. It exits while their compilers are at work. */
function once(torch) {
  const x = torch
    .arange(3 * 300_001, { device: "cuda" })
    .float()
    .sin()
    .view(3, -1);
  const matrix = (rows, columns, dtype) =>
    x
      .view(-1)
      .narrow(0, 0, rows * columns)
      .view(rows, columns)
      .to(dtype);
  const product = (m, k, n, dtype) =>
    matrix(m, k, dtype)
      .matmul(matrix(n, k, dtype).t())
      .float();
  const heads = (dtype) => matrix(2 * 333, 24, dtype).view(1, 2, 333, 24);
  const attend = (q) => torch.nn.functional.scaledDotProductAttention(q, q, q, { isCausal: true }).float();
  const results = [
    attend(heads("bfloat16")),
    torch.grad((q) => attend(q).square().sum())(heads("float32")),
    x.sort({ descending: true }).indices,
    x.topk(70).indices,
    product(3, 1000, 77, "float32"),
    product(3, 1000, 77, "bfloat16"),
    product(33, 101, 77, "float32"),
  ];
  const hashOf = ({ buffer, byteOffset, byteLength }) =>
    new Int32Array(buffer, byteOffset, byteLength / 4).reduce((hash, bits) => Math.imul(hash, 31) ^ bits);
  console.log(JSON.stringify(results.map((result) => hashOf(result.data()))));
  process.exit(0);
}

test("drafts give the optimized kernels' very bits, and leave the next process nothing to compile", needsGpu, (t) => {
  const env = { FULMEN_CACHE_DIR: scratch(t) };
  const cached = () => readdirSync(join(env.FULMEN_CACHE_DIR, "kernels")).sort();
  const [drafted, files] = [elsewhere(once, env).result, cached()];
  assert.deepEqual(elsewhere(once, env).result, drafted);
  assert.deepEqual(cached(), files);
});
