// Making a bigint is slow, so an int64 that surely fits a number is held as one.

import type { Kernel, Name } from "../../kernel/kernel.js";
import { instructionsIn } from "../../kernel/queries.js";
import type { ScalarOp } from "../../kernel/scalar-ops.js";

/** The operations that give one of their operands, or compare them. */
const CHOICES: ReadonlySet<ScalarOp> = new Set(["where", "min", "max", "eq", "ne", "lt", "le"]);

export interface SmallIntegers {
  /** The values that are held as numbers, each with the text that gives it as a bigint. */
  readonly asBigints: ReadonlyMap<Name, string>;
  /** The operations that take their operands as numbers. */
  readonly choices: ReadonlySet<Name>;
}

/** Finds positions, modest constants, and choices among those. */
export function smallIntegersOf({ prelude, body }: Kernel): SmallIntegers {
  const asBigints = new Map<Name, string>();
  const choices = new Set<Name>();
  for (const instruction of instructionsIn([...prelude, ...body])) {
    if (instruction.kind === "fromIndex") asBigints.set(instruction.name, `BigInt(${instruction.name})`);
    if (instruction.kind === "constant" && instruction.type === "int64") {
      if (Number.isSafeInteger(Number(instruction.value))) asBigints.set(instruction.name, `(${instruction.value}n)`);
    }
    if (instruction.kind === "apply" && CHOICES.has(instruction.op)) {
      const { name, op, type, operands } = instruction;
      if (!operands.slice(op === "where" ? 1 : 0).every((operand) => asBigints.has(operand))) continue;
      choices.add(name);
      if (type === "int64") asBigints.set(name, `BigInt(${name})`);
    }
  }
  return { asBigints, choices };
}
