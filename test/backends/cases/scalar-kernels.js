// Every scalar operation, in every type.

import { isFloat, isInteger } from "../../../dist/base/dtype.js";
import { UNARY_FUNCTIONS } from "../../../dist/kernel/unary-functions.js";
import { apply, kernel, load, store } from "./build.js";
import { edgeValues, filled } from "./compare.js";
import { blank, VALUE_TYPES } from "./inputs.js";

const EXACT_UNARY = "sqrt floor ceil trunc rint".split(" ");
const ROUNDED_UNARY = Object.keys(UNARY_FUNCTIONS).filter((op) => !EXACT_UNARY.includes(op));

/** Applies each of `ops`, given as `[op, result type, ...operands]`, to all pairs of edge values. */
function operations(label, type, ops, { tolerance, values = edgeValues(type) } = {}) {
  const n = values.length ** 2;
  const body = [load("x", type, "xs", "i"), load("y", type, "ys", "i"), apply("less", "bool", "lt", "x", "y")];
  const outputs = {};
  for (const [k, [op, result, ...operands]] of ops.entries()) {
    outputs[`out${k}`] = result;
    body.push(apply(`v${k}`, result, op, ...operands), store(`out${k}`, "i", `v${k}`));
  }
  const pairs = [(i) => values[i % values.length], (i) => values[Math.floor(i / values.length)]];
  const arrays = [...pairs.map((valueAt) => filled(type, n, valueAt)), ...ops.map(([, result]) => blank(result, n))];
  return {
    label: `${label} of ${type} (${ops.map(([op]) => op).join(" ")})`,
    kernel: kernel({ inputs: { xs: type, ys: type }, outputs, rows: { i: n }, body }),
    runs: [{ arrays, rows: n }],
    tolerance,
  };
}

export function* scalarOps() {
  for (const type of VALUE_TYPES) {
    const unary = (ops) => ops.map((op) => [op, type, "x"]);
    const binary = (ops, result = type) => ops.split(" ").map((op) => [op, result, "x", "y"]);
    yield operations("comparisons", type, [...binary("eq ne lt le", "bool"), ["where", type, "less", "x", "y"]]);
    const castable = isFloat(type)
      ? edgeValues(type)
          .filter(Number.isFinite)
          .concat(300.5, -70_000, 2 ** 40)
      : undefined;
    yield operations(
      "casts",
      type,
      VALUE_TYPES.map((result) => ["cast", result, "x"]),
      { values: castable },
    );
    if (!isFloat(type)) yield operations("bits", type, [...unary(["not"]), ...binary("and or xor")]);
    if (type !== "bool") {
      yield operations("arithmetic", type, [...unary(["neg", "abs"]), ...binary("add sub mul")]);
      yield operations("extremes", type, binary("max min"), { tolerance: Number.MIN_VALUE });
    }
    if (isInteger(type))
      yield operations("division", type, binary("floorDiv mod truncDiv rem intPow shiftLeft shiftRight"));
    if (isFloat(type)) {
      const signed = edgeValues(type).filter((value) => !Number.isNaN(value));
      yield operations("exact functions", type, [...unary(EXACT_UNARY), ...binary("div fmod")]);
      yield operations("signs", type, binary("copysign"), { values: signed });
      const tolerance = type === "float32" ? 2e-6 : 1e-13;
      yield operations("functions", type, [...unary(ROUNDED_UNARY), ...binary("pow atan2 hypot logAddExp")], {
        tolerance,
      });
    }
  }
  const values = [...edgeValues("float32"), 1 + 2 ** -8, 1 + 3 * 2 ** -8, 1 + 2 ** -11, 65_520, 3e-8, 3.4e38];
  yield operations(
    "rounding",
    "float32",
    ["roundToFloat16", "roundToBfloat16"].map((op) => [op, "float32", "x"]),
    { values },
  );
  yield operations("counts of bits", "int32", [["bitCount", "int32", "x"]]);
  yield operations("random numbers", "int64", [["uniform", "float64", "x", "y", "x"]]);
}
