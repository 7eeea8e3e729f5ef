// Index narrowing. Indices and positions are int64, which is slow everywhere: it halves the lanes of a vector, a GPU
// divides it in software, and JavaScript allocates a bigint. An integer may be narrower where its range fits, or
// where only its low bits are used.

import { type Axis, type Instruction, isLoop, type Kernel, type Name } from "../../kernel/kernel.js";
import { inputsOf, instructionsIn, resultsOf } from "../../kernel/queries.js";
import { isComparison } from "../../kernel/scalar-ops.js";
import { Ranges } from "../analysis/ranges.js";

/** The int64 values that a signed integer of some width holds exactly, and the operations that need no more. */
export interface NarrowValues {
  readonly values: ReadonlySet<Name>;
  /** The comparisons of such values, and the choices among them. */
  readonly operations: ReadonlySet<Name>;
}

/** Finds the positions and constants whose magnitude is at most `limit`, and all that is chosen from those alone. */
export function narrowValues(kernel: Kernel, limit: number): NarrowValues {
  const ranges = new Ranges(kernel);
  const fits = (name: Name): boolean => ranges.of(name).every((end) => Math.abs(end) <= limit);
  const [values, operations] = [new Set<Name>(), new Set<Name>()];
  for (const instruction of instructionsIn([...kernel.prelude, ...kernel.body])) {
    if (instruction.kind === "apply") {
      const { name, op, operands } = instruction;
      if (!operands.slice(op === "where" ? 1 : 0).every((operand) => values.has(operand))) continue;
      if (fits(name)) values.add(name);
      if (fits(name) || isComparison(op)) operations.add(name);
    } else if ("type" in instruction && fits(instruction.name)) values.add(instruction.name);
  }
  return { values, operations };
}

/** Gives a loop's `fromIndex` the type `int32` if it is only ever cast to that. */
export function narrowIndices(kernel: Kernel): Kernel {
  const body = kernel.body.map((statement) =>
    isLoop(statement) ? { ...statement, body: truncated(statement.body, resultsOf(statement)) } : statement,
  );
  return { ...kernel, body };
}

function truncated(body: readonly Instruction[], results: readonly Name[]): Instruction[] {
  const truncates = (each: Instruction) => each.kind === "apply" && each.op === "cast" && each.type === "int32";
  const neededWhole = new Set([...results, ...body.flatMap((each) => (truncates(each) ? [] : inputsOf(each)))]);
  return body.map((each) =>
    each.kind === "fromIndex" && !neededWhole.has(each.name) ? { ...each, type: "int32" } : each,
  );
}

/** The type that counts the points of `axes`. It leaves room for a strided loop to step past the end. */
export const counterType = (ranges: Ranges, axes: readonly Axis[], most = Infinity): "uint32" | "uint64" =>
  Math.min(ranges.mostPoints(axes), most) < 2 ** 30 ? "uint32" : "uint64";
