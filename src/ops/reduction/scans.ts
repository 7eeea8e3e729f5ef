// Running sums, products and extremes.

import { emulatesFloat64 } from "../../base/device.js";
import {
  defineOperator,
  floatTypeFor,
  nodeOf,
  P,
  param,
  type Tensor,
  type ValuesAndIndices,
  valuesAndIndices,
} from "../toolkit/index.js";
import type { Extreme } from "./extremes.js";
import { along, lastDim, takeFromRows, toRows } from "./rows.js";
import { combinerFor, totalType, workingNode } from "./span.js";

const runningTotal = (name: string, combiner: "add" | "mul") =>
  defineOperator(
    name,
    [param.tensor("input"), param.int("dim"), param.dtype("dtype").or(null)],
    (input, dim, dtype): Tensor => {
      const [axis, type] = [along(input, dim), dtype ?? totalType(input.dtype)];
      const rows = toRows(workingNode(input, type), axis.dim);
      return axis.fromRows(P.cast(P.scan(combinerFor(combiner, type), rows), type));
    },
  );

/** The running sum along `dim`. Integers and booleans add up as `int64`. */
export const cumsum = runningTotal("cumsum", "add");

/** The running product along `dim`. Integers and booleans multiply as `int64`. */
export const cumprod = runningTotal("cumprod", "mul");

/** `log(cumsum(exp(input)))` along `dim`, without overflow or underflow. */
export const logcumsumexp = defineOperator(
  "logcumsumexp",
  [param.tensor("input"), param.int("dim")],
  (input, dim): Tensor => {
    const axis = along(input, dim);
    // Far into a long row, each element adds less than a float32 can tell. A GPU's scan adds short runs first.
    const rows = toRows(workingNode(input, emulatesFloat64(input.device) ? "float32" : "float64"), axis.dim);
    return axis.fromRows(P.cast(P.scan("logAddExp", rows), floatTypeFor(input.dtype)));
  },
);

const runningExtreme = (name: string, extreme: Extreme) =>
  defineOperator(name, [param.tensor("input"), param.int("dim")], (input, dim): ValuesAndIndices => {
    const axis = along(input, dim);
    const rows = toRows(nodeOf(input), axis.dim);
    const values = P.scan(combinerFor(extreme, rows.dtype), rows);
    const positions = P.scan("max", P.where(P.isChosen(rows, values), P.iotaAlong(rows, lastDim(rows)), 0));
    return valuesAndIndices(axis.fromRows(P.reroute(values, takeFromRows(rows, positions))), axis.fromRows(positions));
  });

/** The greatest element so far along `dim`, and where it last was. From a NaN on, it is NaN. */
export const cummax = runningExtreme("cummax", "max");

/** The least element so far along `dim`, and where it last was. From a NaN on, it is NaN. */
export const cummin = runningExtreme("cummin", "min");
