// Roughly how many nanoseconds a kernel takes as JavaScript.

import { type Instruction, isLoop, type Kernel, type Loop, type Statement } from "../../kernel/kernel.js";
import { OP_CLASSES, type OpClass } from "../../kernel/scalar-ops.js";

const PLAIN = 1;
const CALL = 15;
const SEARCH = 50;
const RANDOM_NUMBER = 150;
/** A `BigInt` is allocated. */
const WIDE_INTEGER = 8;
/** What a step does besides its body. That of a compaction makes up to 32 positions. */
const STEP: Record<Loop["kind"], number> = { map: 1, reduce: 2, scan: 4, compact: 200 };

/** Of the classes of operations, with `null` for those that are an operator. */
const OP_COSTS: Record<OpClass, number | null> = {
  simple: null,
  comparison: null,
  division: null,
  copysign: CALL,
  integerDivision: CALL,
  narrowing: CALL,
  function: CALL,
  random: RANDOM_NUMBER,
};

function costOf(instruction: Instruction): number {
  if (instruction.kind === "constant") return 0;
  if (instruction.kind === "search") return SEARCH;
  const called = instruction.kind === "apply" ? OP_COSTS[OP_CLASSES[instruction.op]] : null;
  return called ?? ("type" in instruction && instruction.type === "int64" ? WIDE_INTEGER : PLAIN);
}

const costOfAll = (statements: readonly Statement[]): number =>
  statements.reduce((sum, statement) => sum + (isLoop(statement) ? 0 : costOf(statement)), PLAIN);

/** For a row outside its loops, and for a step of all of them. */
export const costsOf = ({ body }: Kernel): [row: number, step: number] => [
  costOfAll(body),
  body.filter(isLoop).reduce((sum, loop) => sum + STEP[loop.kind] + costOfAll(loop.body), 0),
];
