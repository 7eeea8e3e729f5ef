import assert from "node:assert/strict";
import { test } from "node:test";
import { Builder } from "../../dist/codegen/low/builder.js";
import { checkSubroutine } from "../../dist/codegen/low/check.js";
import * as E from "../../dist/codegen/low/expressions.js";
import { printOperand, printSubroutine } from "../../dist/codegen/low/print.js";

const input = { name: "x", dtype: "float16", space: "global", written: false };
const output = { name: "y", dtype: "float32", space: "global", written: true };
const [n, i] = [E.variable("n", E.INT64), E.variable("i", E.INT64)];

function subroutineOf(write) {
  const b = new Builder();
  return { name: "f", parameters: [input, output, n], body: b.collect(() => write(b)) };
}

test("a vector loop is built, checked and printed", () => {
  const doubling = subroutineOf((b) =>
    b.for(i, { end: n, step: 4 }, () => {
      const mask = b.let("live", E.apply("lt", E.add(E.iota(E.typeOf("int64", 4)), i), n));
      b.store({ buffer: output, index: i, mask }, E.mul(E.load({ buffer: input, index: i, mask }, 4), 2));
    }),
  );
  checkSubroutine(doubling);
  assert.equal(
    printSubroutine(doubling),
    `f(x: global float16[], y: global float32[], n: int64):
  for i in range(0, n, 4):
    let live: boolx4 = lt(add(iota, splat(i)), splat(n))
    y[i if live] = mul(x[i if live], 2)`,
  );
});

test("identities are left out of indices, and kept in floats, where they decide a zero's sign", () => {
  const index = [
    { coefficient: 1, factors: ["i", "n"] },
    { coefficient: -3, factors: [] },
  ];
  assert.equal(printOperand(E.fromIndex(index)), "sub(mul(i, n), 3)");
  assert.equal(printOperand(E.add(E.variable("v", E.typeOf("float32")), 0)), "add(v, 0)");
});

const FAULTS = {
  "i is not defined": (b) => {
    b.for(i, { end: n }, () => {});
    b.let("after", i);
  },
  "n is defined twice": (b) => b.block(() => b.let("n", n)),
  "n is not mutable": (b) => b.assign(n, 0),
  "x may only be read": (b) => b.store({ buffer: input, index: n }, 0),
  "n is int64, not float32": (b) => b.store({ buffer: output, index: n }, n),
  "n is int64, not int32": (b) => b.let("sum", E.add(E.cast(n, "int32"), n)),
  "n is int64, not bool": (b) => b.if(n, () => {}),
};

for (const [fault, write] of Object.entries(FAULTS))
  test(`the checker finds that ${fault}`, () =>
    assert.throws(
      () => checkSubroutine(subroutineOf(write)),
      ({ message }) => message.includes(fault),
    ));
