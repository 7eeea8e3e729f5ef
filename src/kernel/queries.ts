// What every renderer asks about the loop IR.

import {
  type Access,
  type Index,
  type Instruction,
  isLoop,
  type Kernel,
  type Loop,
  type Name,
  type Statement,
} from "./kernel.js";

export function namesIn(index: Index): Name[] {
  const names: Name[] = [];
  for (const { factors } of index) names.push(...factors);
  return names;
}

const namesInAccess = ({ index, guard }: Access): Name[] => [...namesIn(index), ...(guard ? [guard] : [])];

/** The indices and values that `instruction` reads. */
export function inputsOf(instruction: Instruction): readonly Name[] {
  switch (instruction.kind) {
    case "constant":
      return [];
    case "index":
      return instruction.operands.flatMap(namesIn);
    case "toIndex":
      return [instruction.value];
    case "fromIndex":
      return namesIn(instruction.index);
    case "inRange":
      return namesIn([...instruction.index, ...(instruction.extent ?? [])]);
    case "apply":
      return instruction.operands;
    case "load":
      return namesInAccess(instruction);
    case "search":
      return [...namesInAccess(instruction), ...namesIn(instruction.length), instruction.value];
    case "store":
      return [...namesInAccess(instruction), instruction.value];
    case "check":
      return [instruction.ok, instruction.witness];
  }
}

/** The names that a loop itself takes from each step. */
export function resultsOf(loop: Loop): Name[] {
  if (loop.kind === "map") return [];
  if (loop.kind === "reduce") return loop.reductions.map(({ value }) => value);
  return loop.kind === "scan" ? [loop.value, ...namesIn(loop.index)] : [loop.value, loop.keep];
}

/** The value of an index that has no names in it. */
export function constantOf(index: Index): number | undefined {
  return namesIn(index).length > 0 ? undefined : index.reduce((sum, term) => sum + term.coefficient, 0);
}

/** What the terms of `index` that name `axis` grow by in a step of it. */
export function strideAlong(index: Index, axis: Name): Index {
  return index.flatMap(({ coefficient, factors }) =>
    factors.includes(axis) ? [{ coefficient, factors: factors.toSpliced(factors.indexOf(axis), 1) }] : [],
  );
}

/** Whether an extent may be a count in memory, so that a launch has only a bound on its work. */
export const readsCounts = ({ prelude }: Kernel): boolean => prelude.some(({ kind }) => kind === "load");

/** All instructions, those inside loops too. */
export const instructionsIn = (statements: readonly Statement[]): Instruction[] =>
  statements.flatMap((statement) => (isLoop(statement) ? statement.body : statement));
