// One int64 in a loop halves the lanes of all its vectors, so an index that is only cast to int32 starts out as one.

import { type Instruction, isLoop, type Kernel, type Name } from "../../../kernel/kernel.js";
import { inputsOf, resultsOf } from "../../../kernel/queries.js";

/** Gives a loop's `fromIndex` the type `int32` if only the low bits of its index are needed. */
export function narrowIndices(kernel: Kernel): Kernel {
  const body = kernel.body.map((statement) =>
    isLoop(statement) ? { ...statement, body: narrowed(statement.body, resultsOf(statement)) } : statement,
  );
  return { ...kernel, body };
}

function narrowed(body: readonly Instruction[], results: readonly Name[]): Instruction[] {
  const narrows = (each: Instruction) => each.kind === "apply" && each.op === "cast" && each.type === "int32";
  const neededWhole = new Set([...results, ...body.flatMap((each) => (narrows(each) ? [] : inputsOf(each)))]);
  return body.map((each) =>
    each.kind === "fromIndex" && !neededWhole.has(each.name) ? { ...each, type: "int32" } : each,
  );
}
