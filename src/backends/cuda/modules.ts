// From CUDA C to functions that can be launched, by way of the caches in memory and on disk.

import { availableParallelism } from "node:os";
import { BoundedMap } from "../../base/bounded-map.js";
import { counters, times } from "../../base/metrics.js";
import { type Compilers, partition } from "../../base/partition.js";
import { background, NotReady } from "../../device/background.js";
import { cacheKey, findCached, storeCached } from "../../host/disk-cache.js";
import { Definitions } from "../c-family/definitions.js";
import { handleFrom } from "./api/binding.js";
import { type Compilation, type Compiler, loadCompiler } from "./api/nvrtc.js";
import type { Gpu } from "./gpu.js";
import { PREAMBLE } from "./render/preamble.js";

/** A `__global__` function that has no name yet. */
export interface Source {
  /** The most threads that a block of it has. */
  readonly maxThreads: number;
  /** Its parameters and its body. */
  readonly text: string;
  /** What it needs besides the preamble. */
  readonly definitions: Definitions;
}

export const compilerOptions = (capability: number): string[] => [
  `--gpu-architecture=sm_${capability}`,
  "--std=c++17",
  "--fmad=false",
];

/** The text of a module that holds each source as a function, under the name it is listed by. */
export function moduleText(sources: readonly (readonly [name: string, source: Source])[]): string {
  const definitions = new Definitions();
  const functions = sources.map(([name, source]) => {
    definitions.include(source.definitions);
    return `extern "C" __global__ void __launch_bounds__(${source.maxThreads}) ${name}${source.text}`;
  });
  return [PREAMBLE, definitions, ...functions].join("\n\n");
}

const functionName = (key: string): string => `kernel_${key}`;

const REMEMBERED_ENTRIES = 4096;
const COMPILERS: Compilers = { free: Math.min(availableParallelism(), 8), startCost: 4000 };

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
  readonly lane: number;
  /** What it has made, by key. */
  readonly entries: Map<string, Entry>;
  failure?: unknown;
}

export class Modules {
  readonly #gpu: Gpu;
  readonly #options: readonly string[];
  /** All that machine code depends on besides its source. The driver stands in for NVRTC, which is slow to load. */
  readonly #target: string;
  readonly #entriesByKey = new BoundedMap<string, Entry>(REMEMBERED_ENTRIES);
  readonly #modulesByPath = new BoundedMap<string, Module>(REMEMBERED_ENTRIES);
  readonly #unloader = new FinalizationRegistry<bigint>((module) => this.#gpu.unload(module));
  /** The unfinished builds, under each of their keys. */
  readonly #builds = new Map<string, Build>();
  #compiler: Compiler | undefined;

  constructor(gpu: Gpu) {
    this.#gpu = gpu;
    this.#options = compilerOptions(gpu.capability);
    this.#target = cacheKey(`CUDA ${gpu.driver.version}`, ...this.#options, PREAMBLE);
  }

  /** Starts to compile those of `sources` that are missing. Gives, for each, a function that waits for its entry. */
  request(sources: readonly Source[], areCounted = false): (() => Entry)[] {
    const keys = sources.map(({ maxThreads, definitions, text }) =>
      cacheKey(this.#target, `${maxThreads}`, `${definitions}`, text),
    );
    const found = keys.map((key) => this.#builds.get(key) ?? this.#find(key));
    const missing = new Map(keys.flatMap((key, i) => (found[i] ? [] : [[key, sources[i]]])));
    if (missing.size > 0) this.#start([...missing], areCounted);
    return keys.map((key, i) => {
      const source = found[i] ?? (this.#builds.get(key) as Build);
      return () => ("handle" in source ? source : (this.#finish(source).get(key) as Entry));
    });
  }

  /** Waits for all that this lane is compiling, so that it is in the cache even if it is never launched. */
  finishAll(): void {
    for (const build of this.#builds.values()) if (build.lane === background.lane) this.#finish(build);
  }

  #find(key: string): Entry | undefined {
    const known = this.#entriesByKey.get(key);
    const cached = known ? undefined : findCached(key);
    return cached ? this.#register(key, cached.path, cached.bytes) : known;
  }

  #start(sources: readonly (readonly [key: string, source: Source])[], areCounted: boolean): void {
    this.#compiler ??= loadCompiler(this.#gpu.driver.major);
    const files = partition(sources, ([, { text }]) => text, COMPILERS);
    const started: Promise<unknown>[] = [];
    for (const file of files) {
      const text = moduleText(file.map(([key, source]) => [functionName(key), source]));
      const compilation = this.#compiler(text, this.#options);
      const build = {
        keys: file.map(([key]) => key),
        compilation,
        areCounted,
        lane: background.lane,
        entries: new Map(),
      };
      for (const key of build.keys) this.#builds.set(key, build);
      if (files.length > 1 || background.lane === 1) started.push(compilation.start());
    }
    if (background.lane === 1) throw new NotReady(Promise.all(started));
  }

  #finish(build: Build): ReadonlyMap<string, Entry> {
    const { keys, compilation, entries } = build;
    if (this.#builds.get(keys[0]) === build) {
      for (const key of keys) this.#builds.delete(key);
      try {
        const cubin = times.kernels.time(compilation.finish);
        const path = storeCached(keys, cubin);
        if (build.areCounted) counters.kernelCompiles += keys.length;
        for (const key of keys) entries.set(key, this.#register(key, path, cubin));
      } catch (error) {
        build.failure = error;
      }
    }
    if (build.failure) throw build.failure;
    return entries;
  }

  #register(key: string, path: string, cubin: Uint8Array): Entry {
    const { loadModule, getFunction } = this.#gpu.enter();
    let module = this.#modulesByPath.get(path);
    if (module === undefined) {
      module = this.#modulesByPath.set(path, { handle: handleFrom((result) => loadModule(result, cubin)) });
      this.#unloader.register(module, module.handle);
    }
    const handle = handleFrom((result) => getFunction(result, module.handle, functionName(key)));
    return this.#entriesByKey.set(key, { handle, module });
  }
}
