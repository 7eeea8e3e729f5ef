// From a kernel to a CUDA function: it is scheduled, lowered and printed.
//
// The parameters are the buffers and the scalars. A kernel with checks then takes the record of failures and its first
// site. Any other takes a record that stops it, or null.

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
import { TARGET } from "./target.js";

export interface RenderedKernel extends GlobalFunction {
  readonly schedule: Schedule;
  readonly checks: boolean;
}

export function renderKernel(kernel: Kernel): RenderedKernel {
  const schedule = choose(kernel, TARGET);
  const lowered = lower(kernel, schedule);
  if (environment("FULMEN_CHECK_PASSES")) checkSubroutine(lowered);
  const printer = new CudaPrinter();
  const checks = instructionsIn(kernel.body).some(({ kind }) => kind === "check");
  const parameters = [
    ...lowered.parameters.map((parameter) => printer.parameter(parameter, "__restrict__")),
    ...(checks ? ["Failure* failure", "const i64 first_site"] : ["const Failure* gate"]),
  ];
  const body = [...(checks ? [] : ["if (has_failed(gate)) return;"]), ...printer.block(lowered.body)];
  const text = braced(`(${parameters.join(", ")})`, body).join("\n");
  return { text, definitions: printer.definitions, maxThreads: maxThreadsOf(schedule), schedule, checks };
}
