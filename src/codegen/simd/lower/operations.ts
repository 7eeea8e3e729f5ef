// The kernel IR's operations on whole vectors.

import { range } from "../../../base/arrays.js";
import type { Combiner, ScalarOp } from "../../../kernel/scalar-ops.js";
import { subroutine } from "../../low/builder.js";
import { apply, call, cast, extract, INT64, iota, shuffle, typeOf, variable } from "../../low/expressions.js";
import type { Expression, Type } from "../../low/ir.js";
import { printType } from "../../low/print.js";
import { elementary, hasFormula } from "../../math/elementary.js";
import { philox } from "../../math/philox.js";
import { isScalarized, type SimdTarget } from "../schedule.js";

const ROUNDINGS: readonly ScalarOp[] = ["sqrt", "rint", "floor", "ceil", "trunc"];

/** `op` with a result of `type`, or `undefined` if it has to go lane by lane. */
export function vectorForm(
  op: ScalarOp,
  type: Type,
  operands: readonly Expression[],
  target: SimdTarget,
): Expression | undefined {
  if (hasFormula(op, type.element, target)) return call(elementary(op, type, target), ...operands);
  if (op === "uniform") return call(philox(type.lanes), ...operands);
  if (op === "cast") return cast(operands[0], type.element);
  if (isScalarized(op) || (ROUNDINGS.includes(op) && !target.hasRounding)) return undefined;
  return { kind: "apply", type, op, operands };
}

/** Of two scalars, or of two vectors lane by lane. */
export function combine(combiner: Combiner, left: Expression, right: Expression): Expression {
  const { type } = left;
  if (type.lanes === 1 || !isScalarized(combiner)) return apply(combiner, left, right);
  const [a, b, lanes] = [variable("a", type), variable("b", type), range(type.lanes)];
  const inEachLane = () => lanes.map((lane) => apply(combiner, extract(a, lane), extract(b, lane)));
  const scalarized = subroutine(`${combiner}_${printType(type)}`, [a, b], type, () => shuffle(inEachLane(), lanes));
  return call(scalarized, left, right);
}

/** The mask of the lanes before `count`, which may be any int64. */
export function firstLanes(count: Expression, lanes: number): Expression {
  const parameter = variable("count", INT64);
  const before = subroutine(`first_lanes_of_${lanes}`, [parameter], typeOf("bool", lanes), () =>
    apply("lt", iota(typeOf("int32", lanes)), cast(apply("max", apply("min", parameter, lanes), 0), "int32")),
  );
  return call(before, count);
}
