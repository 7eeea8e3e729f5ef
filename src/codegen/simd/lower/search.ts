// Counts the elements of a sorted table that come before a value. No search branches on what it finds.
//
// All use one scheme. The count is one of `outcomes` numbers from `start` on; a step looks at the element before
// `start + outcomes / 2`, moves `start` there if that element is passed, and keeps the larger half of `outcomes`.
// So the steps' sizes depend on the length alone, and many values can take them side by side.

import { type DType, isFloat } from "../../../base/dtype.js";
import { valueTypeOf } from "../../../kernel/scalar-ops.js";
import { bufferParameter, subroutine } from "../../low/builder.js";
import {
  add,
  allOf,
  apply,
  call,
  cast,
  constant,
  INT64,
  like,
  load,
  pointer,
  sub,
  typeOf,
  type Value,
  variable,
  where,
} from "../../low/expressions.js";
import type { Access, Buffer, Expression, Subroutine, Variable } from "../../low/ir.js";

export const LENGTH = variable("length", INT64);

export const suffixOf = (dtype: DType, right: boolean): string => `${right ? "right" : "left"}_${dtype}`;

export const passes = (right: boolean, element: Expression, value: Expression): Expression =>
  apply(right ? "le" : "lt", element, value);

export const at = (buffer: Buffer, index: Value): Access => ({ buffer, index: like(index, INT64) });

export const halved = (outcomes: Expression): Expression => apply("shr", outcomes, 1);

/** `(table, length, value)`. */
export function searchOne(dtype: DType, right: boolean): Subroutine {
  const [table, value] = [bufferParameter("table", dtype), variable("value", typeOf(valueTypeOf(dtype)))];
  return subroutine(`search_${suffixOf(dtype, right)}`, [table, LENGTH, value], INT64, (b) => {
    const [start, outcomes] = [b.mutable("start", constant(0, INT64)), b.mutable("outcomes", add(LENGTH, 1))];
    b.while(apply("lt", 1, outcomes), () => {
      const half = b.let("half", halved(outcomes));
      const passed = passes(right, load(at(table, sub(add(start, half), 1))), value);
      b.assign(start, add(start, apply("and", half, sub(0, cast(passed, "int64")))));
      b.assign(outcomes, sub(outcomes, half));
    });
    return isFloat(dtype) ? where(apply("ne", value, value), LENGTH, start) : start;
  });
}

/** `(table, length, value, guess)`, for the last result as the guess: queries often come in order. */
export function searchNear(dtype: DType, right: boolean): Subroutine {
  const search = searchOne(dtype, right);
  const [table, , value] = search.parameters as [Buffer, Variable, Variable];
  const guess = variable("guess", INT64);
  const passed = (index: Expression): Expression => passes(right, load(at(table, index)), value);
  return subroutine(`search_near_${suffixOf(dtype, right)}`, [table, LENGTH, value, guess], INT64, () => {
    const isBetween = apply("and", passed(sub(guess, 1)), apply("not", passed(guess)));
    const isRight = allOf(apply("lt", 0, guess), apply("lt", guess, LENGTH), isBetween) as Expression;
    return where(isRight, guess, call(search, pointer(table), LENGTH, value));
  });
}
