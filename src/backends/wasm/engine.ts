// What the host's engine offers. TypeScript declares WebAssembly only together with the DOM.

import type { GrowableMemory } from "../../device/memory/linear.js";
import { assemble, type DefinedFunction } from "./encode/binary.js";
import { OPCODES } from "./encode/opcodes.js";
import { bytesOfConstant } from "./encode/values.js";

interface Api {
  readonly Memory: new (limits: { initial: number; maximum: number; shared: boolean }) => GrowableMemory;
  readonly Module: new (bytes: Uint8Array) => object;
  readonly Instance: new (module: object, imports: object) => { readonly exports: unknown };
}

const api = (): Api => (globalThis as unknown as { WebAssembly: Api }).WebAssembly;

export function instantiate<Exports>(bytes: Uint8Array, imports: object): Exports {
  const { Instance, Module } = api();
  return new Instance(new Module(bytes), imports).exports as Exports;
}

/** An address just past the end must fit 32 bits too. */
const MOST_PAGES = 2 ** 16 - 1;

/** The largest memory that the host grants. Some phones refuse to reserve the addresses for 4 GiB. */
export function createMemory(initial: number, shared: boolean): { memory: GrowableMemory; mostPages: number } {
  for (let maximum = MOST_PAGES; ; maximum >>= 1) {
    try {
      return { memory: new (api().Memory)({ initial, maximum, shared }), mostPages: maximum };
    } catch (error) {
      if (!(error instanceof RangeError) || maximum < 4 * initial) throw error;
    }
  }
}

/** Chrome before 115 compiles no more than so many bytes on a page's main thread, which a trial must show. */
const PADDING = 4096;

/** The first lane of what an instruction makes of vectors that hold these float32s. */
function tryOut(memory: GrowableMemory, isShared: boolean, mnemonic: string, operands: readonly number[]): number {
  const op = (name: string, ...immediates: number[]): number[] => [...(OPCODES.get(name) as number[]), ...immediates];
  const vectors = operands.flatMap((x) =>
    op("v128.const", ...bytesOfConstant({ element: "float32", lanes: 4 }, () => x)),
  );
  const code = [
    ...Array(PADDING).fill(op("nop")[0]),
    ...vectors,
    ...op(mnemonic),
    ...op("f32x4.extract_lane", 0),
    ...op("end"),
  ];
  const probe: DefinedFunction = { name: "probe", parameters: [], result: "f32", locals: [], code };
  const bytes = assemble({ isShared, imports: new Map(), functions: [probe] });
  return instantiate<{ probe(): number }>(bytes, { host: { memory, scratch: 0 } }).probe();
}

/**
 * Whether the multiply-add of relaxed SIMD is there, and rounds once, which is up to the processor. Throws if the engine
 * has no vectors at all, or may not compile.
 */
export function fusesMultiplyAdd(memory: GrowableMemory, isShared: boolean): boolean {
  tryOut(memory, isShared, "f32x4.neg", [0]);
  try {
    return tryOut(memory, isShared, "f32x4.relaxed_madd", [1 + 2 ** -13, 1 - 2 ** -13, -1]) === -(2 ** -26);
  } catch {
    return false;
  }
}
