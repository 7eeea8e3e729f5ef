import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { JsBackend } from "../../dist/backends/js/backend.js";
import { philox } from "../../dist/backends/js/philox.js";
import { bytesPerElement, integerRange } from "../../dist/base/dtype.js";
import { HostHeap } from "../../dist/device/memory/host.js";
import { ffi } from "../../dist/host/ffi.js";
import { UNARY_FUNCTIONS } from "../../dist/kernel/unary-functions.js";
import { mapOp } from "./kernels.js";

const backend = new JsBackend(new HostHeap());
const pairs = (values) => values.flatMap((a) => values.map((b) => [a, b]));
const singles = (values) => values.map((value) => [value]);
const withSigns = (values) => values.flatMap((value) => [value, -value]);

describe("functions of floats agree with the C library", { skip: process.platform !== "linux" }, () => {
  const special = [
    NaN,
    ...withSigns([0, 5e-324, 1e-300, 1e-9, 0.5, 1, 1.5, 2, 2.5, 3, 26, 709, 2 ** 52, 1e300, Infinity]),
  ];
  const nearRoots = [1 - 1e-9, 1 + 1e-9, 2 - 1e-9, 2 + 1e-9, 0.49999999999999994];
  const sweep = withSigns(Array.from({ length: 3000 }, (_, i) => (i * Math.SQRT2) / 150));
  const ops = [
    ...Object.keys(UNARY_FUNCTIONS).map((op) => [op, singles([...special, ...nearRoots, ...sweep])]),
    ...["pow", "atan2", "hypot", "fmod", "copysign"].map((op) => [op, pairs(special)]),
  ];
  for (const [op, cases] of ops) {
    test(op, () => {
      const parameters = cases[0].map(() => "double");
      const reference = ffi().load("libm.so.6").func(op, "double", parameters);
      mapOp(backend, op, "float64", "float64", cases).forEach((got, i) => {
        const want = reference(...cases[i]);
        // The reflection formula cancels near the negative roots of lgamma, so only the absolute error is small there.
        const scale = Math.max(Math.abs(want), op === "lgamma" && cases[i][0] < -2 ? 4 : 2 ** -1022);
        const close = want !== 0 && Number.isFinite(want) && Math.abs(got - want) <= 2e-15 * scale;
        assert.ok(close || Object.is(got, want), `${op}(${cases[i]}) is ${got}, not ${want}`);
      });
    });
  }
});

describe("integer operations agree with exact arithmetic", () => {
  const absolute = (a) => (a < 0n ? -a : a);
  const remainder = (a, b) => (b === 0n ? 0n : a % b);
  const modulo = (a, b) => remainder(remainder(a, b) + b, b);
  function power(base, exponent) {
    if (exponent < 0n) return base * base === 1n ? base ** -(exponent % 2n) : 0n;
    if (exponent === 0n) return 1n;
    return (power(base, exponent / 2n) ** 2n * base ** (exponent % 2n)) % 2n ** 64n;
  }
  const definitions = {
    neg: (a) => -a,
    abs: absolute,
    not: (a) => -1n - a,
    add: (a, b) => a + b,
    sub: (a, b) => a - b,
    mul: (a, b) => a * b,
    max: (a, b) => (a + b + absolute(a - b)) / 2n,
    min: (a, b) => (a + b - absolute(a - b)) / 2n,
    and: (a, b) => a & b,
    or: (a, b) => a | b,
    xor: (a, b) => a ^ b,
    truncDiv: (a, b) => (b === 0n ? 0n : a / b),
    floorDiv: (a, b) => (b === 0n ? 0n : (a - modulo(a, b)) / b),
    rem: remainder,
    mod: modulo,
    intPow: power,
    shiftLeft: (a, b, width) => (b < 0n || b >= width ? 0n : a * 2n ** b),
    shiftRight: (a, b, width) => a >> (b < 0n || b >= width ? 200n : b),
  };
  for (const type of ["uint8", "int8", "int16", "int32", "int64"]) {
    test(type, () => {
      const width = 8 * bytesPerElement(type);
      const wrap = (value) => (type === "uint8" ? BigInt.asUintN : BigInt.asIntN)(width, value);
      const native = type === "int64" ? BigInt : Number;
      const [least, greatest] = integerRange(type);
      const small = withSigns([0n, 1n, 2n, 3n, 7n, 8n, 16n, 31n, 32n, 63n, 64n]);
      const values = [least, least + 1n, greatest, greatest / 3n, ...small].map(wrap);
      for (const [op, definition] of Object.entries(definitions)) {
        const cases = definition.length === 1 ? singles(values) : pairs(values);
        const operands = cases.map((exact) => exact.map(native));
        const want = cases.map((exact) => native(wrap(definition(...exact, width))));
        assert.deepEqual(mapOp(backend, op, type, type, operands), want, op);
      }
    });
  }
});

test("booleans stay 0 or 1", () => {
  const table = { and: [0, 0, 0, 1], or: [0, 1, 1, 1], xor: [0, 1, 1, 0], add: [0, 1, 1, 1], lt: [0, 1, 0, 0] };
  for (const [op, want] of Object.entries(table))
    assert.deepEqual(mapOp(backend, op, "bool", "bool", pairs([0, 1])), want);
  assert.deepEqual(mapOp(backend, "not", "bool", "bool", singles([0, 1])), [1, 0]);
});

test("NaN spreads through max and min, and is unequal to itself", () => {
  const cases = pairs([1, NaN]);
  assert.deepEqual(mapOp(backend, "max", "float32", "float32", cases), [1, NaN, NaN, NaN]);
  assert.deepEqual(mapOp(backend, "min", "float32", "float32", cases), [1, NaN, NaN, NaN]);
  assert.deepEqual(mapOp(backend, "le", "float32", "bool", cases), [1, 0, 0, 0]);
  assert.deepEqual(mapOp(backend, "ne", "float32", "bool", cases), [0, 1, 1, 1]);
});

test("casts truncate, wrap, and round once", () => {
  const cast = (from, to, values) => mapOp(backend, "cast", from, to, singles(values));
  assert.deepEqual(cast("float64", "bool", [0, -0, 1e-300, NaN]), [0, 0, 1, 1]);
  assert.deepEqual(cast("int64", "bool", [0n, 2n ** 32n]), [0, 1]);
  assert.deepEqual(cast("float64", "uint8", [-1.9, 257.9, 2 ** 40 + 3]), [255, 1, 3]);
  assert.deepEqual(cast("float32", "int64", [-2.5, 2 ** 62]), [-2n, 2n ** 62n]);
  assert.equal(cast("float32", "int64", [NaN, Infinity, 1e30]).length, 3, "what does not fit must not trap");
  assert.deepEqual(cast("int64", "int16", [2n ** 60n + 0x8001n]), [-32767]);
  const justAboveTie = 2n ** 60n + 2n ** 36n + 1n;
  assert.deepEqual(cast("int64", "float32", withSigns([justAboveTie])), withSigns([2 ** 60 + 2 ** 37]));
  assert.deepEqual(cast("int64", "float32", withSigns([justAboveTie - 2n])), withSigns([2 ** 60]));
});

test("values round to the 16-bit floats", () => {
  const round = (op, values) => mapOp(backend, op, "float32", "float32", singles(values));
  assert.deepEqual(round("roundToFloat16", [2049, 2051, 65520, -0]), [2048, 2052, Infinity, -0]);
  assert.deepEqual(round("roundToBfloat16", [257, 259, NaN]), [256, 260, NaN]);
});

describe("Philox", () => {
  // The known answers that the generator's authors publish: counter, key, result.
  const answers = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
  ].map((line) => line.split(" ").map((word) => Number.parseInt(word, 16)));

  test("gives the known answers", () => {
    for (const words of answers) {
      const state = Uint32Array.from(words.slice(0, 6));
      philox(state);
      assert.deepEqual([...state.subarray(0, 4)], words.slice(6));
    }
  });

  test("is keyed by the seed, and counts by element and draw", () => {
    const join = (words, at) => BigInt.asIntN(64, BigInt(words[at]) + (BigInt(words[at + 1]) << 32n));
    const cases = answers.map((words) => [join(words, 4), join(words, 2), join(words, 0)]);
    const want = answers.map((words) => ((words[6] >>> 5) * 2 ** 26 + (words[7] >>> 6)) / 2 ** 53);
    assert.deepEqual(mapOp(backend, "uniform", "int64", "float64", cases), want);
  });
});
