// The library in WGSL, on operands of every magnitude.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { cpu } from "../../dist/backends/cpu/device-node.js";
import { devices } from "../../dist/backends/devices.js";
import { UNARY_FUNCTIONS } from "../../dist/kernel/unary-functions.js";
import { Random } from "../fuzz/random.js";
import { mapOp } from "./kernels.js";
import { needsAdapter } from "./webgpu/harness.js";

const COUNT = 2000;
const LEAST_NORMAL = 2 ** -126;
const EDGES = [0, -0, 1, -1, 0.5, 2, -2, 3, -3, Infinity, -Infinity, NaN];

const random = new Random(1);
const word = () => BigInt(random.below(2 ** 32));
/** Runs of equal bits reach the ties and the carries. */
const bits = () =>
  random.pick(word() << 32n, 0n, -1n << 32n, (word() << 32n) | word(), (word() << 32n) | word()) ^
  (random.pick(word(), 0n, 1n) << BigInt(random.below(33)));
const fraction = () => Number(BigInt.asUintN(52, bits())) / 2 ** 52;
const float = (most) => random.pick(1, -1) * (1 + fraction()) * 2 ** random.between(-most, most);

const OPERANDS = {
  float32: () => Math.fround(random.oneIn(20) ? random.pick(...EDGES) : float(random.pick(1, 4, 7, 30, 125))),
  float64: () => (random.oneIn(20) ? random.pick(...EDGES) : float(random.pick(1, 30, 130, 1074))),
  int32: () => Number(BigInt.asIntN(32, bits())) >> random.below(32),
  int64: () => BigInt.asIntN(64, bits()) >> BigInt(random.below(64)),
};

/** `agree` takes a result, the right one, and the operands. */
function assertOp(op, from, to, { arity = 2, operand = OPERANDS[from], agree = Object.is } = {}) {
  const cases = Array.from({ length: COUNT }, () => Array.from({ length: arity }, operand));
  const [got, wanted] = [devices.backendOf("webgpu"), cpu.javascript].map((each) => mapOp(each, op, from, to, cases));
  const wrong = cases.flatMap((operands, i) =>
    agree(got[i], wanted[i], operands) ? [] : `${operands}: ${got[i]}, not ${wanted[i]}`,
  );
  assert.deepEqual(wrong.slice(0, 4), [], `${op} from ${from} to ${to} is wrong ${wrong.length} times`);
}

/** A GPU may take a subnormal float32 for 0. */
const within =
  (tolerance, floor = 0) =>
  (got, wanted) =>
    Object.is(got, wanted) ||
    (wanted !== 0 &&
      Number.isFinite(wanted) &&
      Math.abs(got - wanted) <= Math.max(tolerance * Math.max(Math.abs(wanted), floor), LEAST_NORMAL));

const ULP = 2 ** -23;

describe("the library in WGSL", needsAdapter, () => {
  test("has the functions of float32 to a few units in the last place", () => {
    for (const op of Object.keys(UNARY_FUNCTIONS)) {
      // Between the poles of `lgamma` are roots, where large terms cancel.
      const agree = op === "lgamma" ? within(16 * ULP, 1) : within(6 * ULP);
      assertOp(op, "float32", "float32", { arity: 1, agree });
    }
    for (const op of ["div", "atan2", "hypot"]) assertOp(op, "float32", "float32", { agree: within(3 * ULP) });
    assertOp("logAddExp", "float32", "float32", { agree: within(4 * ULP, 1) });
    assertOp("fmod", "float32", "float32", { agree: within(0) });
    // The error of a logarithm grows with the exponent.
    const agree = (got, wanted, [, exponent]) => within((4 + Math.min(Math.abs(exponent), 256)) * ULP)(got, wanted);
    assertOp("pow", "float32", "float32", { agree });
  });

  test("rounds the quotients and the roots of whole numbers correctly", () => {
    const operand = () => random.between(1, 2 ** random.between(1, 24));
    assertOp("div", "float32", "float32", { operand });
    assertOp("sqrt", "float32", "float32", { arity: 1, operand: () => random.between(0, 4096) ** 2 });
  });

  test("has the arithmetic of int64", () => {
    for (const op of ["add", "sub", "mul", "floorDiv", "mod", "truncDiv", "rem", "max"]) assertOp(op, "int64", "int64");
    const operand = (_, position) => (position === 0 ? OPERANDS.int64() : BigInt(random.between(-2, 66)));
    for (const op of ["shiftLeft", "shiftRight", "intPow"]) assertOp(op, "int64", "int64", { operand });
  });

  test("has the arithmetic of float64 to the last bit", () => {
    for (const op of ["add", "mul", "div", "fmod"]) assertOp(op, "float64", "float64");
    for (const op of ["sqrt", "floor", "ceil", "rint"]) assertOp(op, "float64", "float64", { arity: 1 });
    assertOp("le", "float64", "bool");
    assertOp("uniform", "int64", "float64", { arity: 3 });
  });

  test("has the functions of float64 that operators count on", () => {
    const agree = (got, wanted) =>
      Object.is(got, wanted) || Math.abs(got - wanted) <= 1e-12 * Math.abs(wanted) + 1e-320;
    for (const op of ["exp", "log"]) assertOp(op, "float64", "float64", { arity: 1, agree });
    assertOp("tan", "float64", "float64", { arity: 1, operand: () => float(0) / 1.3, agree });
  });

  test("converts as the host does", () => {
    for (const to of ["float32", "float64"]) assertOp("cast", "int64", to, { arity: 1 });
    assertOp("cast", "float32", "float64", { arity: 1 });
    assertOp("cast", "float64", "float32", { arity: 1, agree: within(0) });
    assertOp("cast", "float64", "int64", { arity: 1, operand: () => float(62) });
    assertOp("cast", "float32", "int32", { arity: 1, operand: () => Math.fround(float(62)) });
  });
});
