// Epilogues inside hand-written kernels. Such a kernel is compiled with the text of its epilogue before it.

import { memoized } from "../../../base/arrays.js";
import { bytesPerElement } from "../../../base/dtype.js";
import { checkSubroutine } from "../../../codegen/low/check.js";
import { choose } from "../../../codegen/simt/choose.js";
import { type EpilogueSchedule, lowerEpilogue } from "../../../codegen/simt/epilogue.js";
import { environment } from "../../../base/environment.js";
import type { Memory } from "../../../device/backend.js";
import type { Epilogue, Strided } from "../../../device/routine.js";
import type { Kernel } from "../../../kernel/kernel.js";
import { braced } from "../../c-family/printer.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import { addressOf } from "../gpu.js";
import { CudaPrinter } from "../printer.js";
import { TARGET } from "../target.js";
import type { Field, KernelFile, Uses } from "./library.js";

/** A thread has the loads for so many vectors in flight. */
const UNROLL = 4;

export interface InlinedEpilogue extends Uses {
  /** The variant of `file` that has it. */
  variantOf(file: KernelFile): KernelFile;
  /** Those of its struct. */
  readonly fields: readonly Field[];
}

/** Defines `struct Epilogue`, whose `run` takes the last three parameters of codegen/simt/epilogue.ts. */
function textOf(kernel: Kernel, schedule: EpilogueSchedule): string {
  const lowered = lowerEpilogue(kernel, schedule, choose(kernel, TARGET));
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
export function inlined(epilogue: Epilogue, result: Pick<Strided, "dtype" | "memory">, columns: number): InlinedEpilogue | undefined {
  const { kernel, launch } = epilogue;
  const width = TARGET.vectorBytes / bytesPerElement(result.dtype);
  const scalar = (name: string): number => launch.scalars[kernel.scalars.findIndex((each) => each.name === name)];
  const terms = kernel.axes.at(-1)?.extent ?? [];
  // It is NaN if the kernel computes it.
  const extent = terms.reduce((sum, { coefficient, factors }) => sum + factors.reduce((a, b) => a * scalar(b), coefficient), 0);
  const [source, ...aliases] = kernel.buffers.filter((_, i) => launch.buffers[i] === result.memory);
  if (launch.isWrite || aliases.length > 0 || !(extent > 0 && extent % width === 0 && columns % width === 0)) return undefined;
  const multiples = kernel.scalars.filter(({ name, type }) => type === "index" && scalar(name) % width === 0);
  const schedule = {
    width,
    unroll: UNROLL,
    source: source.name,
    sharesColumn: extent === columns,
    multiples: multiples.map(({ name }) => name),
  };
  const memories = (areWritten: boolean): Memory[] => launch.buffers.filter((_, i) => kernel.buffers[i].written === areWritten);
  const scalars = kernel.scalars.map(({ type }, i) => (type === "index" ? launch.scalars[i] : { float: launch.scalars[i] }));
  return {
    variantOf: variantsOf(kernel, schedule),
    fields: [...launch.buffers.map(addressOf), ...scalars],
    reads: memories(false).filter((memory) => memory !== result.memory),
    writes: memories(true).filter((memory) => memory !== result.memory),
  };
}
