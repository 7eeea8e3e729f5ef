// Roughly how many nanoseconds a kernel takes as JavaScript.

import { type Instruction, isLoop, type Kernel, type Loop, type Statement } from "../../kernel/kernel.js";

const PLAIN = 1;
const CALL = 15;
const SEARCH = 50;
const RANDOM_NUMBER = 150;
/** A `BigInt` is allocated. */
const WIDE_INTEGER = 8;
/** What a step does besides its body. That of a compaction makes up to 32 positions. */
const STEP: Record<Loop["kind"], number> = { map: 1, reduce: 2, scan: 4, compact: 200 };

const OPERATOR = /^(neg|abs|add|sub|mul|div|max|min|and|or|xor|not|eq|ne|lt|le|where|cast|shift.*|floor|ceil|trunc)$/;

function costOf(instruction: Instruction): number {
  if (instruction.kind === "constant") return 0;
  if (instruction.kind === "search") return SEARCH;
  if (instruction.kind === "apply" && instruction.op === "uniform") return RANDOM_NUMBER;
  if (instruction.kind === "apply" && !OPERATOR.test(instruction.op)) return CALL;
  return "type" in instruction && instruction.type === "int64" ? WIDE_INTEGER : PLAIN;
}

const costOfAll = (statements: readonly Statement[]): number =>
  statements.reduce((sum, statement) => sum + (isLoop(statement) ? 0 : costOf(statement)), PLAIN);

/** For a row outside its loops, and for a step of all of them. */
export const costsOf = ({ body }: Kernel): [row: number, step: number] => [
  costOfAll(body),
  body.filter(isLoop).reduce((sum, loop) => sum + STEP[loop.kind] + costOfAll(loop.body), 0),
];
