// Selects instructions for the low IR's intrinsics, and for its talk with JavaScript through the words of `layout.ts`.

import { range } from "../../../base/arrays.js";
import { InternalError } from "../../../base/errors.js";
import { type Builder, bufferParameter, subroutine } from "../../../codegen/low/builder.js";
import {
  add,
  apply,
  call,
  cast,
  constant,
  INT32,
  INT64,
  like,
  load,
  mul,
  shuffle,
  sub,
  typeOf,
  type Value,
  variable,
} from "../../../codegen/low/expressions.js";
import type { Access, Buffer, Call, Expression, Pointer, Statement, Subroutine } from "../../../codegen/low/ir.js";
import type { SimdIntrinsic } from "../../../codegen/low/simd-intrinsics.js";
import { CYCLES_PER_THREAD, FLAGS, NUMBERS } from "../layout.js";
import { addressOf, bytesIn, isAnySet } from "./accesses.js";
import { effect, instruction, packed, type Selection, shapeOf } from "./values.js";

type IntrinsicCall = Extract<Call, { kind: "intrinsic" }>;

const FLOAT64 = typeOf("float64");

/** The name of the buffer that starts at address 0. */
export const CONTROL = "%control";

const control = (dtype: Buffer["dtype"], index: Value): Access => ({
  buffer: bufferParameter(CONTROL, dtype, true),
  index: typeof index === "number" ? constant(index, INT32) : index,
});

export const numberAt = (position: number): Expression => load(control("float64", position));
export const flagAt = (position: number): Expression => load(control("int32", position));

/** Gives what the flag was before. */
export const updateFlag = (how: "add" | "xchg", position: Value, value: number): Expression =>
  instruction(`i32.atomic.rmw.${how}`, INT32, [addressOf(control("int32", position)), constant(value, INT32)], [2, 0]);

export const runTask = (task: string, begin: Value, end: Expression): Statement =>
  effect("call", [like(begin, FLOAT64), cast(end, "float64")], [task]);

/** Only the first failure is kept, since later ones may follow from it. */
export function selectFailure(b: Builder, { site, witness }: Statement & { kind: "fail" }): void {
  b.if(apply("eq", updateFlag("xchg", FLAGS.failed, 1), 0), () => {
    b.store(control("float64", NUMBERS.site), site);
    b.store(control("int64", NUMBERS.witness), witness);
  });
}

/** The columns of a square whose `rows` are variables. `hold` makes one. */
export function transposed(rows: readonly Expression[], hold: (value: Expression) => Expression): Expression[] {
  const pairs = (vectors: readonly Expression[], ...picks: number[][]) => picks.map((each) => shuffle(vectors, each));
  if (rows.length === 2) return pairs(rows, [0, 2], [1, 3]);
  const [upper, lower] = [0, 2].map((row) => pairs(rows.slice(row, row + 2), [0, 4, 1, 5], [2, 6, 3, 7]).map(hold));
  return [0, 1].flatMap((half) => pairs([upper[half], lower[half]], [0, 1, 4, 5], [2, 3, 6, 7]));
}

const BITS: Record<number, Buffer["dtype"]> = { 1: "uint8", 2: "int16", 4: "int32", 8: "int64" };

function transpose(s: Selection, b: Builder, side: number, { operands }: IntrinsicCall): void {
  const [target, pitch, source, stride] = operands as [Pointer, Expression, Pointer, Expression];
  const lineOf = ({ buffer, index }: Pointer, distance: Expression, line: number): Access => ({
    buffer: { ...buffer, dtype: BITS[bytesIn(buffer)] },
    index: add(index, mul(distance, line)),
  });
  const rows = range(side).map((line) => s.hold(load(lineOf(source, stride, line), side)));
  for (const [line, column] of transposed(rows, (value) => s.hold(value)).entries())
    b.store(lineOf(target, pitch, line), column);
}

function storePositions(): Subroutine {
  const [target, first, bits] = [
    bufferParameter("target", "int64", true),
    variable("first", INT64),
    variable("bits", INT32),
  ];
  return subroutine("store_positions", [target, first, bits], INT64, (b) => {
    const [count, rest] = [b.mutable("count", constant(0, INT64)), b.mutable("rest", bits)];
    b.while(apply("ne", rest, 0), () => {
      b.store({ buffer: target, index: count }, add(first, cast(instruction("i32.ctz", INT32, [rest]), "int64")));
      b.assign(count, add(count, 1));
      b.assign(rest, apply("and", rest, apply("sub", rest, 1)));
    });
    return count;
  });
}

const lacking = ({ intrinsic }: IntrinsicCall): Error => new InternalError(`WebAssembly has no ${intrinsic.name}`);

export function selectIntrinsic(s: Selection, expression: Expression & IntrinsicCall): Expression {
  const { type, operands } = expression;
  const intrinsic = expression.intrinsic as SimdIntrinsic;
  const [values, pointers] = [operands as Expression[], operands as Pointer[]];
  switch (intrinsic.name) {
    case "any":
      return isAnySet(values[0]);
    case "unlikely":
      return values[0];
    case "atLeast":
    case "atMost":
      return instruction(`${shapeOf(type)}.${intrinsic.name === "atLeast" ? "pmax" : "pmin"}`, type, operands);
    case "multiplyLowWords":
      return instruction("i64x2.extmul_low_i32x4_u", type, [packed(s, values[0]), packed(s, values[1])]);
    case "untilAligned": {
      const elements = apply("quotient", sub(0, addressOf(pointers[0])), bytesIn(pointers[0].buffer));
      return cast(apply("remainder", elements, intrinsic.length), "int32");
    }
    case "loadEach": {
      const [table, offsets] = pointers;
      const offsetAt = (lane: number) =>
        cast(load({ buffer: offsets.buffer, index: add(offsets.index, lane) }), "int64");
      const loads = range(type.lanes).map((lane) =>
        load({ buffer: table.buffer, index: add(table.index, offsetAt(lane)) }),
      );
      return shuffle(loads, range(type.lanes));
    }
    case "storePositions":
      return call(storePositions(), ...operands);
    case "launchSteps":
      return numberAt(NUMBERS.steps);
    default:
      throw lacking(expression);
  }
}

/** `tasks` are the module's, in their order. */
export function selectEffect(s: Selection, b: Builder, statement: IntrinsicCall, tasks: readonly string[]): void {
  const intrinsic = statement.intrinsic as SimdIntrinsic;
  switch (intrinsic.name) {
    case "prefetch":
      return;
    case "transpose":
      transpose(s, b, intrinsic.side, statement);
      return;
    case "runTask":
      b.add(runTask(intrinsic.task, 0, statement.operands[0] as Expression));
      return;
    case "distribute": {
      const [rows, cycles] = (statement.operands as Expression[]).map((operand) => s.hold(cast(operand, "float64")));
      const { task, grain, evenly = false } = intrinsic;
      const job = { task: tasks.indexOf(task), rows, grain, cycles, evenly: Number(evenly) };
      b.if(
        apply("lt", cycles, 2 * CYCLES_PER_THREAD),
        () => b.add(runTask(task, 0, rows)),
        () => {
          for (const [name, value] of Object.entries(job))
            b.store(control("float64", NUMBERS[name as keyof typeof job]), value);
        },
      );
      return;
    }
    default:
      throw lacking(statement);
  }
}
