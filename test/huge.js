// Tensors longer than V8's plain arrays, on which some of its built-ins fail. It takes minutes and several gigabytes.

import assert from "node:assert/strict";
import { test } from "node:test";
import { elsewhere } from "./support/process.js";

Object.assign(process.env, { FULMEN_CPU: "js", FULMEN_JIT: "check" });
const torch = await import("../dist/index.js");

const LENGTH = 2 ** 27 + 5;

/** Zeros, between a 7 and a 3. */
function row(dtype) {
  const x = torch.zeros([LENGTH], { dtype });
  x.select(0, 0).fill_(7);
  x.select(0, -1).fill_(3);
  return x;
}

const ends = (x) => [0, 1, -2, -1].map((at) => x.select(0, at).item());

for (const dtype of ["uint8", "bfloat16"]) {
  test(`a row of ${dtype} sorts`, () => assert.deepEqual(ends(row(dtype).argsort()), [1, 2, LENGTH - 1, 0]));

  test(`a row of ${dtype} is scanned, selected from and read`, () => {
    const x = row(dtype);
    assert.deepEqual(ends(x.cumsum(0)), [7, 7, 7, 10]);
    assert.deepEqual(x.nonzero().tolist(), [[0], [LENGTH - 1]]);
    assert.equal(x.data().at(-1), 3);
    assert.equal(torch.tensor(x.data()).sum().item(), 10);
  });
}

test("rows of halves multiply", () => {
  const x = row("float16");
  assert.deepEqual(x.unsqueeze(0).matmul(x.unsqueeze(1)).tolist(), [[58]]);
});

test("a compiled result is compared with the plain one", () => {
  assert.deepEqual(ends(torch.jit((x) => x.add(1))(row("uint8"))), [8, 1, 1, 4]);
});

test("a program with more than WebAssembly's 4 GiB runs where there is no compiler", () => {
  function job(torch) {
    const parts = [1, 2, 3, 4, 5].map((value) => torch.full([2 ** 28], value));
    const total = torch.jit((all) => all.reduce((sum, part) => sum.add(part)).max());
    return [...parts.map((part) => part.max().item()), total(parts).item()];
  }
  for (const env of [{ FULMEN_CPU: "wasm" }, { FULMEN_CPU: "auto", CC: "no-such-compiler" }])
    assert.deepEqual(elsewhere(job, { ...env, FULMEN_JIT: "" }).result, [1, 2, 3, 4, 5, 15]);
});
