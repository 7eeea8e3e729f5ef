// The instructions that the C printer selects for the low IR, where a compiler would find slower ones by itself.

import assert from "node:assert/strict";
import { test } from "node:test";
import { CPrinter } from "../../dist/backends/c/render/printer.js";
import { Definitions } from "../../dist/backends/c-family/definitions.js";
import { bufferParameter } from "../../dist/codegen/low/builder.js";
import * as E from "../../dist/codegen/low/expressions.js";
import { VECTOR_UNITS } from "../../dist/host/vector-units.js";

const vector = (element, lanes, name = "x") => E.variable(name, E.typeOf(element, lanes));
const at = (dtype, more) => ({ buffer: bufferParameter("p", dtype, true), index: E.variable("i", E.INT64), ...more });
const printerOf = (isa) =>
  new CPrinter(
    new Definitions(),
    VECTOR_UNITS.find((unit) => unit.isa === isa),
  );

/** An expression, given the lanes of 32 bits in a register, and the instructions that its text names on each unit. */
const SELECTIONS = {
  "a multiply-add": [
    (lanes) => E.apply("fma", ...["a", "b", "c"].map((name) => vector("float32", lanes, name))),
    { AVX2: ["vfmadd231ps"], NEON: ["fmla"], generic: [] },
  ],
  "a step of Horner's rule": [
    (lanes) => E.apply("fma", vector("float32", lanes, "sum"), vector("float32", lanes), 0.5),
    { AVX2: ["vfmadd213ps"], NEON: ["fmla"] },
  ],
  "a minimum of integers": [
    (lanes) => E.apply("min", vector("int32", lanes), 3),
    { "AVX-512": ["vpminsd"], AVX2: ["vpminsd"], generic: [] },
  ],
  "a widening of floats": [
    (lanes) => E.cast(vector("float32", lanes / 2), "float64"),
    { "AVX-512": ["vcvtps2pd"], AVX2: ["vcvtps2pd"] },
  ],
  "a load of float16": [(lanes) => E.load(at("float16"), lanes), { "AVX-512": ["vcvtph2ps"], AVX2: ["vcvtph2ps"] }],
  "a rounding to float16": [
    (lanes) => E.apply("roundToFloat16", vector("float32", lanes)),
    { AVX2: ["vpmovzxwd", "vcvtps2ph", "vcvtph2ps"], generic: [] },
  ],
  "a masked load": [
    (lanes) => E.load(at("float32", { mask: vector("bool", lanes) }), lanes),
    { "AVX-512": ["vpmovd2m", "vmovups"], AVX2: ["vmaskmovps"] },
  ],
  "a masked load of narrow elements, which is whole if its mask is": [
    (lanes) => E.load(at("int16", { mask: vector("bool", lanes) }), lanes),
    { "AVX-512": ["vpmovd2m", "vpmovsxwd"], AVX2: ["vmovmskps", "vpmovsxwd"] },
  ],
  "a gather": [
    (lanes) => E.load(at("float32", { index: vector("int64", lanes / 2) })),
    { "AVX-512": ["vpmovd2m", "vgatherqps"], AVX2: [] },
  ],
};

for (const [name, [build, expectations]] of Object.entries(SELECTIONS)) {
  test(name, () => {
    for (const [isa, expected] of Object.entries(expectations)) {
      const printer = printerOf(isa);
      printer.expression(build(printer.target.vectorBytes / 4));
      const named = [...`${printer.definitions}`.matchAll(/__asm__\("(\w+)/g)].map(([, instruction]) => instruction);
      assert.deepEqual(named, expected, isa);
    }
  });
}

test("a condition stays as wide as the lanes that it compares and selects", () => {
  const x = vector("float64", 4);
  assert.equal(
    printerOf("AVX2").expression(E.where(E.apply("lt", x, 1), x, E.mul(x, 2))),
    "select_f64x4(x < 1.0, x, x * 2.0)",
  );
});

test("a subroutine is defined for each printer that calls it, in that printer's instructions", () => {
  const x = vector("float32", 4);
  const body = [{ kind: "return", value: E.apply("fma", x, x, x) }];
  const usesFmla = (isa) => {
    const printer = printerOf(isa);
    printer.subroutine({ name: "square_and_add", parameters: [x], result: x.type, body });
    return `${printer.definitions}`.includes("fmla");
  };
  assert.deepEqual(["NEON", "generic", "NEON"].map(usesFmla), [true, false, true]);
});
