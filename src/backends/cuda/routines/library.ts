// The hand-written kernels of ../native. Each variant of a file is compiled when it is first needed.

import { memoized } from "../../../base/arrays.js";
import type { Memory } from "../../../device/backend.js";
import { type Derivation, withDerived } from "../../../device/memory/derived.js";
import type { Pool } from "../../../device/memory/pool.js";
import type { Stream } from "../../../device/stream.js";
import { type Macros, withMacros } from "../../c-family/macros.js";
import { encodeTensorMap, type TensorMap } from "../api/tensor-map.js";
import { Access, type Grid } from "../batch.js";
import type { Draft } from "../draft.js";
import { addressOf, type DeviceMemory, type Gpu } from "../gpu.js";
import type { Entry, Modules } from "../modules.js";
import { MAX_BLOCKS } from "../target.js";

/** The threads of a library kernel's block, as in native/routine.cuh. */
export const THREADS = 256;

/** The first compute capability whose tensor cores take both 16-bit floats. */
export const TENSOR_CORE_CAPABILITY = 80;

/** That of a cache line. */
const ALIGNMENT = 128;

/** A hand-written file with its macros defined. */
export interface KernelFile {
  readonly text: string;
  /** Whether it is slow enough to compile, and light enough to run, that a draft should serve its first launches. */
  readonly hasDraft?: boolean;
}

/** A trie over a template's arguments, since to join them into a key would take a good part of a launch's time. */
class Variants {
  file: KernelFile | undefined;
  readonly byArgument = new Map<string | number | boolean, Variants>();
}

const newVariants = (): Variants => new Variants();

/** Gives the variants of `source`: the same object for the same arguments. */
export function template<Arguments extends readonly (string | number | boolean)[]>(
  source: string,
  macrosOf: (...args: Arguments) => Macros,
  traits: Omit<KernelFile, "text"> = {},
): (...args: Arguments) => KernelFile {
  const all = new Variants();
  return (...args) => {
    let variants = all;
    for (const argument of args) variants = memoized(variants.byArgument, argument, newVariants);
    variants.file ??= { text: withMacros(macrosOf(...args), source), ...traits };
    return variants.file;
  };
}

/** Blocks that are `x` threads wide. */
export const gridOf = (blocks: number, x = THREADS): Grid => ({
  blocks: Math.min(Math.ceil(blocks), MAX_BLOCKS),
  x,
  y: THREADS / x,
});

/** For a kernel with no grid-stride loop. */
export const exactGrid = (blocks: number): Grid => ({ blocks: Math.ceil(blocks), x: THREADS, y: 1 });

/** An int64, an address, a float64, or a tensor map. Maps come first in their struct, which aligns them. */
export type Field = number | { readonly float: number } | TensorMap;

/** The memory that a launch touches. */
export interface Uses {
  readonly reads: readonly Memory[];
  readonly writes: readonly Memory[];
  /** Whether it may find nothing to do. Its blocks then take one wave, since each waits for memory to learn that. */
  readonly mayBeIdle?: boolean;
}

/** A kernel, and how many of its blocks the device holds at once. */
interface LibraryKernel extends Entry {
  readonly wave: number;
  /** If it is from one. */
  readonly draft: Draft<Entry> | undefined;
}

type KernelFinder = (name: string, grid: Grid) => LibraryKernel;

/** One stream's launches of hand-written kernels. This is what routines work with. */
export class Library {
  readonly #stream: Stream;
  readonly #modules: Modules;
  readonly #pool: Pool<DeviceMemory>;
  readonly #files = new Map<KernelFile, KernelFinder>();

  constructor(
    readonly gpu: Gpu,
    stream: Stream,
    modules: Modules,
    pool: Pool<DeviceMemory>,
  ) {
    this.#stream = stream;
    this.#modules = modules;
    this.#pool = pool;
  }

  /** Queues the kernel `name` of `file`. It takes `values` one by one or as one struct. */
  launch(file: KernelFile, name: string, grid: Grid, values: readonly Field[], uses: Uses): void {
    const kernelNamed = memoized(this.#files, file, this.#request);
    this.enqueue(() => {
      const kernel = kernelNamed(name, grid);
      if (kernel.draft) kernel.draft.run(() => this.#launch(kernel, grid, values, uses));
      else this.#launch(kernel, grid, values, uses);
    });
  }

  /** Starts to compile `file`, so that its first launch waits less. */
  prefetch(file: KernelFile): void {
    if (!this.#files.has(file) && !this.#draftOf(file, true)) this.#modules.requestFile(file.text, this.#stream, true);
  }

  /**
   * Queues a call of a vendor's library. `form` names all that it depends on but its `addresses`. `issue` only queues
   * work on the GPU's stream: it runs later, and not at all if a graph has that work already.
   */
  call(form: string, addresses: readonly number[], uses: Uses, issue: () => void): void {
    this.enqueue(() => {
      this.#pass(addresses, uses);
      this.gpu.batch.call(form, issue);
    });
  }

  /** Calls the driver in its turn, since an earlier launch may be waiting for its compiler. */
  enqueue(work: () => void): void {
    this.#stream.enqueue(work);
  }

  /** Lends one block with an aligned array of each size, in bytes, and gives their addresses. */
  withWorkspace(sizes: readonly number[], queue: (workspace: Memory, addresses: number[]) => void): void {
    let end = 0;
    const starts = sizes.map((size) => {
      const start = end;
      end += Math.ceil(size / ALIGNMENT) * ALIGNMENT;
      return start;
    });
    this.withScratch(end, (workspace) => {
      const addresses = starts.map((start) => addressOf(workspace) + start);
      queue(workspace, addresses);
    });
  }

  /** Lends memory to the work that `queue` queues. */
  withScratch(bytes: number, queue: (scratch: Memory) => void): void {
    this.#stream.withScratch(this.#pool, bytes, queue);
  }

  /** As in device/memory/derived.ts. */
  withDerived(derivation: Derivation<Memory>, use: (value?: Memory) => void): void {
    withDerived(this.#pool, this.#stream, derivation, use);
  }

  #launch({ handle, wave }: LibraryKernel, grid: Grid, values: readonly Field[], uses: Uses): void {
    this.#pass(values, uses);
    const rounds = uses.mayBeIdle ? Math.ceil(grid.blocks / wave) : 1;
    this.gpu.batch.launch(handle, rounds > 1 ? { ...grid, blocks: Math.ceil(grid.blocks / rounds) } : grid);
  }

  #pass(values: readonly Field[], { reads, writes }: Uses): void {
    const { batch } = this.gpu;
    for (const value of values) {
      if (typeof value === "number") batch.integer(value);
      else if ("float" in value) batch.float(value.float);
      else batch.words(encodeTensorMap(this.gpu.enter(), value));
    }
    for (const memory of reads) batch.uses(memory, Access.read);
    for (const memory of writes) batch.uses(memory, Access.write);
  }

  #draftOf({ text, hasDraft }: KernelFile, isEarly = false): Draft<Entry> | undefined {
    return hasDraft ? this.#modules.requestDraft(text, this.#stream, isEarly) : undefined;
  }

  readonly #request = (file: KernelFile): KernelFinder => {
    const draft = this.#draftOf(file);
    const optimized = this.#finderOf(this.#modules.requestFile(file.text, this.#stream));
    if (!draft) return optimized;
    const drafted = this.#finderOf(draft.entryNamed, draft);
    return (name, grid) => {
      try {
        if (draft.serves) return drafted(name, grid);
      } catch {
        // If the fault is the file's rather than the draft's, it is thrown again below.
      }
      this.#files.set(file, optimized);
      return optimized(name, grid);
    };
  };

  #finderOf(entryNamed: (name: string) => Entry, draft?: Draft<Entry>): KernelFinder {
    const kernels = new Map<string, LibraryKernel>();
    const load = (name: string, { x, y, sharedBytes }: Grid): LibraryKernel => {
      const entry = entryNamed(name);
      if (sharedBytes) this.gpu.allowSharedBytes(entry.handle, sharedBytes);
      return { ...entry, wave: this.gpu.residentBlocks(entry.handle, x * y), draft };
    };
    return (name, grid) => memoized(kernels, name, () => load(name, grid));
  }
}
