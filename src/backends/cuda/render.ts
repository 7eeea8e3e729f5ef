// From a kernel to a CUDA function: it is scheduled, lowered and printed.
//
// The parameters are the buffers and the scalars. A kernel with checks then takes the record of failures and its first
// site. Any other takes a record that stops it, or null. A repeated kernel takes a table of those, one entry a part.

import { environment } from "../../base/environment.js";
import { checkSubroutine } from "../../codegen/low/check.js";
import { choose } from "../../codegen/simt/choose.js";
import { maxThreadsOf } from "../../codegen/simt/geometry.js";
import { lower } from "../../codegen/simt/lower.js";
import type { Schedule } from "../../codegen/simt/schedule.js";
import type { Kernel } from "../../kernel/kernel.js";
import { instructionsIn } from "../../kernel/queries.js";
import { braced } from "../c-family/printer.js";
import type { GlobalFunction } from "./modules.js";
import { CudaPrinter } from "./printer.js";
import { TABLE_SLOTS, TARGET } from "./target.js";

export interface RenderedKernel extends GlobalFunction {
  readonly schedule: Schedule;
  readonly checks: boolean;
  readonly takesTable: boolean;
}

/** Defines the parameters, which are given as declarations, from the entry of the block's part. */
const fromTable = (parameters: readonly string[]): string[] => [
  `const TablePart part = find_part(table, ${parameters.length + 1});`,
  ...parameters.map((declaration, i) => `${declaration} = TableSlot{table.slots[part.start + ${i}]};`),
];

export const renderKernel = (kernel: Kernel, target = TARGET): RenderedKernel =>
  renderAs(kernel, choose(kernel, target));

export function renderAs(kernel: Kernel, schedule: Schedule): RenderedKernel {
  const lowered = lower(kernel, schedule);
  if (environment("FULMEN_CHECK_PASSES")) checkSubroutine(lowered);
  const takesTable = Boolean(kernel.isRepeated) && 2 * (lowered.parameters.length + 2) <= TABLE_SLOTS;
  const printer = new CudaPrinter(takesTable);
  const checks = instructionsIn(kernel.body).some(({ kind }) => kind === "check");
  const parameters = [
    ...lowered.parameters.map((parameter) => printer.parameter(parameter, "__restrict__")),
    ...(checks ? ["Failure* failure", "const i64 first_site"] : ["const Failure* gate"]),
  ];
  const body = [
    ...(takesTable ? fromTable(parameters) : []),
    ...(checks ? [] : ["if (has_failed(gate)) return;"]),
    ...printer.block(lowered.body),
  ];
  const text = braced(`(${takesTable ? "const ArgumentTable table" : parameters.join(", ")})`, body).join("\n");
  return { text, definitions: printer.definitions, maxThreads: maxThreadsOf(schedule), schedule, checks, takesTable };
}
