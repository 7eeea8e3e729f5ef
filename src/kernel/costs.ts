// The cost model. Its figures are rough: they only rank one way to run a program against another.

import { sameFor } from "../base/arrays.js";
import { type Instruction, isLoop, type Kernel, type Loop, type Statement } from "./kernel.js";
import { OP_CLASSES, type OpClass, type ScalarOp } from "./scalar-ops.js";

/** What one piece of work costs, in the unit that each decision needs. */
export interface Cost {
  /** On any device, for the choice between computing a value again and storing it. */
  readonly additions: number;
  /** Of a CPU, for the choice of a vector axis and of how many threads to wake. */
  readonly cycles: number;
  /** As JavaScript, for the choice of when a kernel is worth compiling. */
  readonly nanoseconds: number;
  /** The size of a GPU's code, which limits unrolling. */
  readonly instructions: number;
}

type Work = OpClass | "free" | "access" | "indexOperation" | "bookkeeping" | "search";

const cost = (additions: number, cycles: number, nanoseconds: number, instructions: number): Cost => ({
  additions,
  cycles,
  nanoseconds,
  instructions,
});

// biome-ignore format: a table
export const COSTS: Record<Work, Cost> = {
  free:            cost( 0,  0,   0,   0),
  simple:          cost( 1,  1,   1,   1),
  comparison:      cost( 1,  1,   1,   1),
  bookkeeping:     cost( 1,  1,   1,   2),
  access:          cost( 2,  1,   1,   2),
  indexOperation:  cost( 1,  4,   1,   2),
  copysign:        cost( 1, 20,  15,   1),
  narrowing:       cost( 1,  8,  15,   1),
  division:        cost( 3,  8,   1,   1),
  integerDivision: cost( 3, 20,  15, 100),
  function:        cost(20, 20,  15,  20),
  search:          cost(30, 50,  50,  40),
  random:          cost(60, 80, 150, 100),
};

/** What a step of a loop adds to its body. That of a compaction makes up to 32 positions. */
export const STEP_COSTS: Record<Loop["kind"], Pick<Cost, "cycles" | "nanoseconds">> = {
  map: { cycles: 0, nanoseconds: 1 },
  reduce: { cycles: 0, nanoseconds: 2 },
  scan: { cycles: 4, nanoseconds: 4 },
  compact: { cycles: 24, nanoseconds: 200 },
};

/** Where a CPU's vector code differs from its scalar code. */
export const VECTOR_CYCLES = {
  /** A vector's load or store, or that of one of its lanes. */
  access: 4,
  searchPerLane: 10,
  /** A loop's own counting and branching. */
  loop: 2,
  /** One of the halving steps that combine a vector's lanes. */
  fold: 4,
} as const;

/** The functions whose code on a GPU is far from the usual size. */
const GPU_INSTRUCTIONS: Partial<Record<ScalarOp, number>> = {
  ...sameFor(["sin", "cos", "tan", "pow", "fmod", "lgamma", "intPow"], 100),
  bitCount: 1,
};

/** JavaScript allocates a `BigInt` for each int64. */
const BIGINT_NANOSECONDS = 8;

const WORK: Record<Exclude<Instruction["kind"], "apply">, Work> = {
  ...sameFor(["constant", "toIndex"], "free"),
  ...sameFor(["fromIndex", "inRange", "check"], "bookkeeping"),
  ...sameFor(["load", "store"], "access"),
  index: "indexOperation",
  search: "search",
};

const costOf = (instruction: Instruction): Cost =>
  COSTS[instruction.kind === "apply" ? OP_CLASSES[instruction.op] : WORK[instruction.kind]];

/** The cycles that a CPU takes for `instruction` on scalars. */
export const scalarCycles = (instruction: Instruction): number => costOf(instruction).cycles;

/** How many machine instructions `body` takes on a GPU. */
export function gpuCodeSize(body: readonly Instruction[]): number {
  const sizeOf = (instruction: Instruction): number => {
    if (instruction.kind !== "apply") return costOf(instruction).instructions;
    const size = GPU_INSTRUCTIONS[instruction.op] ?? costOf(instruction).instructions;
    return instruction.type === "float64" ? 2 * size : size;
  };
  return body.reduce((sum, instruction) => sum + sizeOf(instruction), 0);
}

function nanosecondsOf(statement: Statement): number {
  if (isLoop(statement)) return 0;
  const { nanoseconds } = costOf(statement);
  const allocates = nanoseconds > 0 && "type" in statement && statement.type === "int64";
  return allocates ? Math.max(nanoseconds, BIGINT_NANOSECONDS) : nanoseconds;
}

/** What JavaScript takes for a row outside its loops, and for a step of all of them. */
export function javaScriptNanoseconds({ body }: Kernel): [row: number, step: number] {
  const total = (statements: readonly Statement[]) => statements.reduce((sum, each) => sum + nanosecondsOf(each), 1);
  const steps = body.filter(isLoop).map((loop) => STEP_COSTS[loop.kind].nanoseconds + total(loop.body));
  return [total(body), steps.reduce((sum, step) => sum + step, 0)];
}
