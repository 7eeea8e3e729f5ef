// From CUDA C to functions that can be launched, by way of the caches in memory and on disk.

import { BoundedMap } from "../../base/bounded-map.js";
import { counters, times } from "../../base/metrics.js";
import { type Compilers, partition } from "../../base/partition.js";
import type { Stream } from "../../device/stream.js";
import { cacheKey, findCached, storeCached } from "../../host/disk-cache.js";
import { usableCores } from "../../host/processor.js";
import { Definitions } from "../c-family/definitions.js";
import { handleFrom } from "./api/binding.js";
import { type Compilation, type Compiler, loadCompiler } from "./api/nvrtc.js";
import { Draft } from "./draft.js";
import type { Gpu } from "./gpu.js";
import PREAMBLE from "./native/preamble.cuh.js";

/** A `__global__` function that has no name yet. */
export interface GlobalFunction {
  /** The most threads that a block of it has. */
  readonly maxThreads: number;
  /** Its parameters and its body. */
  readonly text: string;
  /** What it needs besides the preamble. */
  readonly definitions: Definitions;
}

/** Only this compute capability has wgmma, and only in code that is compiled for it alone. */
export const WGMMA_CAPABILITY = 90;

export const compilerOptions = (capability: number): string[] => [
  `--gpu-architecture=sm_${capability}${capability === WGMMA_CAPABILITY ? "a" : ""}`,
  "--std=c++17",
  "--fmad=false",
];

/** The text of a module that holds each source as a function, under the name it is listed by. */
export function moduleText(sources: readonly (readonly [name: string, source: GlobalFunction])[]): string {
  const definitions = new Definitions();
  const functions = sources.map(([name, source]) => {
    definitions.include(source.definitions);
    return `extern "C" __global__ void __launch_bounds__(${source.maxThreads}) ${name}${source.text}`;
  });
  return [PREAMBLE, definitions, ...functions].join("\n\n");
}

/** The text of the module that a hand-written file makes. */
export const fileText = (text: string): string => `${PREAMBLE}\n\n${text}`;

const functionName = (key: string): string => `kernel_${key}`;

const REMEMBERED_MODULES = 4096;
const COMPILERS: Compilers = { free: Math.min(usableCores(), 8), startCost: 4000 };

interface Module {
  readonly handle: bigint;
}

/** A function that can be launched. Its module is unloaded once none of its entries can be reached. */
export interface Entry {
  readonly handle: bigint;
  readonly module: Module;
}

/** A module that is being compiled. */
interface Build {
  readonly keys: readonly string[];
  readonly compilation: Compilation;
  readonly areCounted: boolean;
  /** The one whose run ends by waiting for it, unless a draft stands in. */
  stream: Stream | undefined;
  module?: Module;
  failure?: unknown;
}

export class Modules {
  readonly #gpu: Gpu;
  readonly #options: readonly string[];
  /** All that machine code depends on besides its source. The driver's major version stands in for NVRTC, which is slow to load. */
  readonly #target: string;
  readonly #modulesByKey = new BoundedMap<string, Module>(REMEMBERED_MODULES);
  readonly #modulesByPath = new BoundedMap<string, Module>(REMEMBERED_MODULES);
  readonly #unloader = new FinalizationRegistry<bigint>((module) => this.#gpu.unload(module));
  /** The unfinished builds, under each of their keys. */
  readonly #builds = new Map<string, Build>();
  /** By the key of the file that each stands in for. */
  readonly #drafts = new Map<string, Draft<Entry>>();
  #makesDrafts = true;
  #loadedCompiler: Compiler | undefined;

  constructor(gpu: Gpu) {
    this.#gpu = gpu;
    this.#options = compilerOptions(gpu.capability);
    this.#target = cacheKey(`CUDA ${gpu.driverMajor}`, ...this.#options, PREAMBLE);
  }

  /**
   * Starts to compile those of `sources` that are missing. Gives, for each, a function that waits for its entry. If
   * `stream` may not block, its backlog does the waiting.
   */
  request(sources: readonly GlobalFunction[], stream: Stream): (() => Entry)[] {
    const keys = sources.map(({ maxThreads, definitions, text }) =>
      cacheKey(this.#target, `${maxThreads}`, `${definitions}`, text),
    );
    const found = keys.map((key) => this.#find(key));
    const missing = new Map(keys.flatMap((key, i) => (found[i] ? [] : [[key, sources[i]]])));
    const files = partition([...missing], ([, { text }]) => text, COMPILERS).map((file) => ({
      keys: file.map(([key]) => key),
      text: moduleText(file.map(([key, source]) => [functionName(key), source])),
    }));
    if (files.length > 0) this.#start(files, stream, { areCounted: true, isEarly: files.length > 1 });
    return keys.map((key, i) => {
      const source = found[i] ?? (this.#builds.get(key) as Build);
      return () => this.#entry(source, functionName(key));
    });
  }

  /** The same for a hand-written file. One compile gives all of its kernels, which are found by name. */
  requestFile(text: string, stream: Stream, isEarly = false, options: readonly string[] = []): (name: string) => Entry {
    const key = cacheKey(this.#target, text, ...options);
    const found = this.#find(key);
    if (!found) this.#start([{ keys: [key], text: fileText(text) }], stream, { isEarly, options });
    else if ("compilation" in found && !stream.mayBlock) stream.defer(found.compilation.start);
    const source = found ?? (this.#builds.get(key) as Build);
    return (name) => this.#entry(source, name);
  }

  /** A draft of a file that has yet to be compiled. That then goes on in the background, beyond the end of the run. */
  requestDraft(text: string, stream: Stream, isEarly = false): Draft<Entry> | undefined {
    if (!this.#makesDrafts || !stream.mayBlock) return undefined;
    const key = cacheKey(this.#target, text);
    if (this.#drafts.has(key) || this.#find(key)) return this.#drafts.get(key);
    const { draftOptions } = this.#compiler;
    if (!draftOptions) return undefined;
    if (this.#drafts.size === 0) process.prependOnceListener("exit", () => this.finishInBackground());
    const entryNamed = this.requestFile(text, stream, isEarly, draftOptions);
    this.requestFile(text, stream, true);
    const build = this.#builds.get(key) as Build;
    build.stream = undefined;
    const draft = new Draft(this.#gpu, entryNamed, build.compilation.isDone);
    this.#drafts.set(key, draft);
    return draft;
  }

  /** Replaces each draft, and makes no more of them. */
  stopDrafting(): void {
    this.#makesDrafts = false;
    this.finishInBackground();
  }

  /** Waits for the files that drafts stand in for, and so has them cached. A failure is thrown where they are launched. */
  finishInBackground(): void {
    for (const build of this.#builds.values()) if (!build.stream) this.#settle(build);
  }

  /** Waits for all that `stream` has asked for, so that it is in the cache even if it is never launched. */
  finishAll(stream: Stream): void {
    for (const build of this.#builds.values()) if (build.stream === stream) this.#finish(build);
  }

  get #compiler(): Compiler {
    this.#loadedCompiler ??= loadCompiler(this.#gpu);
    return this.#loadedCompiler;
  }

  #find(key: string): Module | Build | undefined {
    const known = this.#builds.get(key) ?? this.#modulesByKey.get(key);
    const cached = known ? undefined : findCached(key);
    return cached ? this.#register([key], cached.path, cached.bytes) : known;
  }

  /** A compile that is not early is left to the thread that needs it. */
  #start(
    files: readonly { keys: readonly string[]; text: string }[],
    stream: Stream,
    { areCounted = false, isEarly = false, options = [] as readonly string[] },
  ): void {
    const started: Promise<unknown>[] = [];
    for (const { keys, text } of files) {
      const compilation = this.#compiler(text, [...this.#options, ...options]);
      const build = { keys, compilation, areCounted, stream };
      for (const key of keys) this.#builds.set(key, build);
      if (isEarly || !stream.mayBlock) started.push(compilation.start());
    }
    if (!stream.mayBlock) stream.defer(() => Promise.all(started));
  }

  #finish(build: Build): Module {
    if (this.#builds.get(build.keys[0]) === build) this.#settle(build);
    if (!build.module) throw build.failure;
    return build.module;
  }

  #settle(build: Build): void {
    const { keys, compilation } = build;
    for (const key of keys) this.#builds.delete(key);
    // This thread is about to be busy, so the compiles that were left to it go to others.
    for (const other of this.#builds.values()) other.compilation.start();
    try {
      const cubin = times.kernels.time(compilation.finish);
      const path = storeCached(keys, cubin) ?? keys[0];
      if (build.areCounted) counters.kernelCompiles += keys.length;
      build.module = this.#register(keys, path, cubin);
    } catch (error) {
      build.failure = error;
    }
  }

  #register(keys: readonly string[], path: string, cubin: Uint8Array): Module {
    let module = this.#modulesByPath.get(path);
    if (module === undefined) {
      const handle = handleFrom((result) => this.#gpu.enter().loadModule(result, cubin));
      module = this.#modulesByPath.set(path, { handle });
      this.#unloader.register(module, handle);
    }
    for (const key of keys) this.#modulesByKey.set(key, module);
    return module;
  }

  #entry(source: Module | Build, name: string): Entry {
    const module = "handle" in source ? source : this.#finish(source);
    return { handle: handleFrom((result) => this.#gpu.enter().getFunction(result, module.handle, name)), module };
  }
}
