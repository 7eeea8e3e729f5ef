// A kernel as C: scheduled, lowered, and printed as an exported entry and the tasks that it hands to the thread pool.

import { isBuffer, type Parameter } from "../../../codegen/low/ir.js";
import { choose } from "../../../codegen/simd/choose/choose.js";
import { variantsOf } from "../../../codegen/simd/choose/variants.js";
import { type LoweredKernel, lower } from "../../../codegen/simd/lower/lower.js";
import type { Schedule, SimdTarget } from "../../../codegen/simd/schedule.js";
import type { CpuTarget } from "../../../host/vector-units.js";
import type { Kernel } from "../../../kernel/kernel.js";
import { Definitions } from "../../c-family/definitions.js";
import { braced } from "../../c-family/printer.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import type { Unit } from "../unit.js";
import { OWN_NAME } from "./intrinsics.js";
import { CPrinter } from "./printer.js";

const AVX2 = { hasFma: true, hasScale: false, hasRounding: true, hasPermutes: true, narrowestStreamed: 4 };

/** What the printer has instructions for. */
const FEATURES: Record<CpuTarget["isa"], Omit<SimdTarget, "vectorBytes">> = {
  "AVX-512": { ...AVX2, hasScale: true, narrowestStreamed: 1 },
  AVX2,
  NEON: { hasFma: true, hasScale: false, hasRounding: true, hasPermutes: false },
  generic: { hasFma: false, hasScale: false, hasRounding: false, hasPermutes: false },
};

export const simdTargetOf = ({ isa, vectorBytes }: CpuTarget): SimdTarget => ({ ...FEATURES[isa], vectorBytes });

function unpacked(printer: CPrinter, parameter: Parameter, position: number): string {
  const argument = `_call->arguments[${position}]`;
  if (!isBuffer(parameter)) return `${printer.parameter(parameter)} = ${argument};`;
  const type = `${parameter.written ? "" : "const "}${TYPE_NAMES[parameter.dtype]}`;
  return `${type} *restrict ${printer.name(parameter.name)} = POINTER(${argument});`;
}

export function printKernel({ entry, tasks }: LoweredKernel, target: CpuTarget, isFragment = false): Unit {
  const definitions = new Definitions();
  const functions = [...tasks, entry].flatMap((subroutine) => {
    const printer = new CPrinter(definitions, target);
    const start = entry.parameters.map((parameter, position) => unpacked(printer, parameter, position));
    const body = [...start, ...printer.block(subroutine.body)];
    if (subroutine === entry) return braced(`void ${OWN_NAME}(const Call *_call)`, body);
    const [begin, end] = subroutine.parameters.slice(-2).map(({ name }) => name);
    const head = `void ${OWN_NAME}_${subroutine.name}(const void *_context, i64 ${begin}, i64 ${end}, void *_scratch)`;
    return [
      `${isFragment ? "" : "static "}__attribute__((noinline, noclone))`,
      ...braced(head, ["const Call *_call = _context;", ...body]),
      "",
    ];
  });
  const parts = functions.join("\n").split(OWN_NAME);
  return {
    kind: "kernel",
    definitions,
    text: (name) => parts.join(name),
    task: isFragment ? tasks[0].name : undefined,
  };
}

/** The function takes the kernel's buffers, then its scalars. */
export const renderKernel = (kernel: Kernel, target: CpuTarget): Unit =>
  printKernel(lower(kernel, choose(kernel, simdTargetOf(target))), target, kernel.fragment !== undefined);

/** The schedules that a tuner may try in the place of the chosen one. */
export const otherSchedules = (kernel: Kernel, target: CpuTarget): Schedule[] =>
  variantsOf(choose(kernel, simdTargetOf(target)));

export const renderAs = (kernel: Kernel, schedule: Schedule, target: CpuTarget): Unit =>
  printKernel(lower(kernel, schedule), target);
