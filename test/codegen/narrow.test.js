import assert from "node:assert/strict";
import { test } from "node:test";
import { Ranges } from "../../dist/codegen/analysis/ranges.js";
import { counterType, narrowIndices, narrowValues } from "../../dist/codegen/legalize/narrow.js";
import { apply, axes, constant, fromIndex, index, indexOp, kernel, load, store } from "../backends/cases/build.js";

const withBody = (body) =>
  kernel({ inputs: { xs: "int64" }, outputs: { out: "int64" }, indices: ["n"], rows: { r: 10, s: "n" }, body });

test("ranges follow sums, products and clamps", () => {
  const ranges = new Ranges(withBody([indexOp("chunk", "min", "n + -64 * s", 64)]));
  assert.deepEqual(ranges.ofIndex(index("5 + -2 * r * r")), [-157, 5]);
  assert.deepEqual(ranges.ofIndex(index("r * s")), [0, Infinity]);
  assert.deepEqual(ranges.of("chunk"), [-Infinity, 64]);
  assert.equal(ranges.mostPoints(axes({ i: "chunk", j: "r + 1" })), 640);
  assert.equal(ranges.mostPoints(axes({ i: 0, j: "n" })), 0);
});

test("a counter has 32 bits only if a step past its end fits too", () => {
  const ranges = new Ranges(withBody([]));
  const types = [2 ** 30 - 1, 2 ** 30, "n"].map((extent) => counterType(ranges, axes({ i: extent })));
  assert.deepEqual(types, ["uint32", "uint64", "uint64"]);
});

test("positions, modest constants and choices among them are narrow", () => {
  const body = [
    fromIndex("near", "r"),
    fromIndex("far", "s"),
    constant("none", "int64", -1),
    constant("huge", "int64", 2n ** 53n + 1n),
    load("x", "int64", "xs", "r"),
    apply("less", "bool", "lt", "near", "none"),
    apply("chosen", "int64", "where", "less", "near", "none"),
    apply("clamped", "int64", "min", "huge", "near"),
    apply("sum", "int64", "add", "near", "near"),
  ];
  const within = (limit) => Object.values(narrowValues(withBody(body), limit)).map((names) => [...names].join(" "));
  assert.deepEqual(within(2 ** 31 - 1), ["near none chosen", "less chosen"]);
  assert.deepEqual(within(Number.MAX_SAFE_INTEGER), ["near far none chosen", "less chosen"]);
});

test("an index is truncated early only if nothing needs its high bits", () => {
  const casts = ["low", "whole"].flatMap((name) => [fromIndex(name, "i"), apply(`${name}32`, "int32", "cast", name)]);
  const loop = { kind: "map", axes: axes({ i: "n" }), body: [...casts, store("out", "i", "whole")] };
  const [{ body }] = narrowIndices(withBody([loop])).body;
  assert.deepEqual([body[0].type, body[2].type], ["int32", "int64"]);
});
