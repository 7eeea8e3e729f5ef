import {
  broadcastNodes,
  commonDevice,
  defineOperator,
  definePointwise,
  fail,
  type Operand,
  overloaded,
  P,
  param,
  resultType,
  storable,
  type Tensor,
  tensorOf,
  toNode,
  workingType,
} from "../toolkit/index.js";
import { coordinates } from "./selection.js";

function choose(condition: Tensor, input: Operand, other: Operand): Tensor {
  if (condition.dtype !== "bool") fail(`condition must be bool, but is ${condition.dtype}`, TypeError);
  const [dtype, device] = [resultType(input, other), commonDevice([condition, input, other])];
  const [mask, a, b] = broadcastNodes([
    toNode(condition, "bool", device),
    toNode(storable(input, workingType(dtype)), dtype, device),
    toNode(storable(other, workingType(dtype)), dtype, device),
  ]);
  return tensorOf(P.where(mask, a, b));
}

/** The tensor where `condition` is true, and `other` elsewhere. */
export const whereMethod = definePointwise(
  "where",
  [param.tensor("input"), param.tensor("condition"), param.operand("other")],
  (input, condition, other): Tensor => choose(condition, input, other),
);

/** `input` where `condition` is true and `other` elsewhere. Of a condition alone: its true elements' coordinates. */
export const where = overloaded(
  definePointwise("where", [param.tensor("condition"), param.operand("input"), param.operand("other")], choose),
  defineOperator("where", [param.tensor("condition")], (condition): Tensor[] => coordinates(condition).map(tensorOf)),
);
