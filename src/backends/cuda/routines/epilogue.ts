// Epilogues inside hand-written kernels. Such a kernel is compiled with the text of its epilogue before it.

import { memoized } from "../../../base/arrays.js";
import { bytesPerElement } from "../../../base/dtype.js";
import { environment } from "../../../base/environment.js";
import { checkSubroutine } from "../../../codegen/low/check.js";
import { type EpilogueSchedule, lowerEpilogue } from "../../../codegen/simt/epilogue.js";
import type { Kernel, Term } from "../../../kernel/kernel.js";
import { braced } from "../../c-family/printer.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import { CudaPrinter } from "../printer.js";
import { TARGET } from "../target.js";
import type { KernelFile } from "./library.js";
import type { OutlinedEpilogue, ScriptField, SlotTensor } from "./script.js";

/** A thread has the loads for so many vectors in flight. */
const UNROLL = 4;

export interface InlinedEpilogue {
  /** The variant of `file` that has it. */
  variantOf(file: KernelFile): KernelFile;
  /** Those of its struct. */
  readonly fields: readonly ScriptField[];
}

/** Defines `struct Epilogue`, whose `run` takes the last three parameters of codegen/simt/epilogue.ts. */
function textOf(kernel: Kernel, schedule: EpilogueSchedule): string {
  const lowered = lowerEpilogue(kernel, schedule, TARGET);
  if (environment("FULMEN_CHECK_PASSES")) checkSubroutine(lowered);
  const printer = new CudaPrinter();
  const parameters = lowered.parameters.map((parameter) => printer.parameter(parameter, "__restrict__"));
  const subroutine = braced(`INLINE void ${lowered.name}(${parameters.join(", ")})`, printer.block(lowered.body));
  const types = [
    ...kernel.buffers.map(({ dtype }) => `${TYPE_NAMES[dtype]}*`),
    ...kernel.scalars.map(({ type }) => (type === "index" ? "i64" : "f64")),
  ];
  const isInPlace = kernel.buffers.some(({ name, written }) => written && name === schedule.source);
  const call = `${lowered.name}(${types.map((_, i) => `field${i}`).join(", ")}, rest...);`;
  const struct = braced("struct Epilogue", [
    `static constexpr int VECTORS = ${schedule.unroll};`,
    `static constexpr bool IS_IN_PLACE = ${isInPlace};`,
    ...types.map((type, i) => `${type} field${i};`),
    `template <typename... Rest> INLINE void run(Rest... rest) const { ${call} }`,
  ]);
  return ["#define HAS_EPILOGUE 1", printer.definitions, subroutine.join("\n"), `${struct.join("\n")};\n`].join("\n\n");
}

type Variants = (file: KernelFile) => KernelFile;

/** By the key of a schedule. */
const variantsOfKernels = new WeakMap<Kernel, Map<string, Variants>>();

function variantsOf(kernel: Kernel, schedule: EpilogueSchedule): Variants {
  const known = memoized(variantsOfKernels, kernel, () => new Map<string, Variants>());
  return memoized(known, String(Object.values(schedule)), () => {
    const [text, files] = [textOf(kernel, schedule), new Map<KernelFile, KernelFile>()];
    return (file) => memoized(files, file, () => ({ text: text + file.text }));
  });
}

/**
 * For a kernel whose threads each have vectors at one column of the `result`, a matrix with so many `columns`. Gives
 * nothing if the epilogue must be launched apart.
 */
export function inlined(
  { kernel, slots, scalars }: OutlinedEpilogue,
  result: Pick<SlotTensor, "dtype" | "slot">,
  columns: number,
): InlinedEpilogue | undefined {
  const width = TARGET.vectorBytes / bytesPerElement(result.dtype);
  const scalar = (name: string): number => scalars[kernel.scalars.findIndex((each) => each.name === name)];
  const termOf = ({ coefficient, factors }: Term): number => factors.reduce((a, b) => a * scalar(b), coefficient);
  // It is NaN if the kernel computes it.
  const extent = (kernel.axes.at(-1)?.extent ?? []).reduce((sum, term) => sum + termOf(term), 0);
  const sources = kernel.buffers.filter((_, i) => slots[i] === result.slot);
  if (sources.length !== 1 || !(extent > 0 && extent % width === 0)) return undefined;
  const multiples = kernel.scalars.flatMap(({ name, type }) =>
    type === "index" && scalar(name) % width === 0 ? name : [],
  );
  const schedule = { width, unroll: UNROLL, source: sources[0].name, sharesColumn: extent === columns, multiples };
  return {
    variantOf: variantsOf(kernel, schedule),
    fields: [
      ...kernel.buffers.map(({ written }, i) => ({ slot: slots[i], offset: 0, isWritten: written })),
      ...kernel.scalars.map(({ type }, i) => (type === "index" ? scalars[i] : { float: scalars[i] })),
    ],
  };
}
