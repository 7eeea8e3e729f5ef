// Turns units into functions that can be called: from memory, from the disk cache, or through the compiler.

import { BoundedMap } from "../../base/bounded-map.js";
import { counters } from "../../base/metrics.js";
import { partition } from "../../base/partition.js";
import { until } from "../../device/stream.js";
import { beforeChildrenAreKilled } from "../../host/process.js";
import { usableCores } from "../../host/processor.js";
import { CompilerError, type CompilerRun, type Library, type Toolchain } from "../../host/toolchain.js";
import type { NativeFunction } from "./call.js";
import { sourceFile, type Unit } from "./unit.js";

const REMEMBERED_SYMBOLS = 4096;
/** In characters of source that take as long to compile. */
const START_COST = 3000;

/** A unit on its way to being loaded. */
export class NativeSymbol {
  readonly name: string;
  address = 0n;
  /** The address of the unit's task, if it exports one and is loaded. */
  task = 0;
  run: NativeFunction | undefined;
  /** The compile that is making it. */
  build: Build | undefined;
  /** Whether it has code of its own, rather than none or its draft's. */
  isLoaded = false;

  /** A draft lends its code to the symbol that it is `draftOf`, until that has its own. */
  constructor(
    readonly key: string,
    readonly unit: Unit,
    readonly draftOf?: NativeSymbol,
  ) {
    this.name = `${unit.kind}_${key.slice(0, 12)}`;
  }

  bind(library: Library): void {
    this.address = library.symbol(this.name);
    if (this.unit.task) this.task = Number(library.symbol(`${this.name}_${this.unit.task}`));
    this.run = library.func(this.name, "void", ["uintptr_t"]);
    this.isLoaded = true;
    if (this.draftOf && !this.draftOf.isLoaded) this.draftOf.run = this.run;
  }
}

interface Build {
  readonly symbols: readonly NativeSymbol[];
  readonly run: CompilerRun;
}

/** Its methods throw a `CompilerError` when the compiler fails. */
export class Linker {
  readonly #symbols = new BoundedMap<string, NativeSymbol>(REMEMBERED_SYMBOLS);
  readonly #builds = new Set<Build>();
  /** The symbols that have a draft. */
  readonly #drafted = new Set<NativeSymbol>();

  constructor(readonly toolchain: Toolchain) {}

  /** Whether more compilers would leave the program itself no core. */
  get isBusy(): boolean {
    return this.#builds.size >= Math.max(1, usableCores() - 1);
  }

  /** The symbol of `unit`, which is ready at once if this or an earlier process has compiled it. */
  find(unit: Unit, draftOf?: NativeSymbol): NativeSymbol {
    const key = this.toolchain.keyOf(sourceFile([["unnamed", unit]]), draftOf !== undefined);
    const known = this.#symbols.get(key);
    if (known !== undefined) return known;
    // Remembered first, so that a library which won't load is tried once.
    const symbol = this.#symbols.set(key, new NativeSymbol(key, unit, draftOf));
    const library = this.toolchain.find(key);
    if (library !== undefined) symbol.bind(library);
    return symbol;
  }

  /** Generated kernels have none: they are short, and share a compiler. */
  draftOf(symbol: NativeSymbol): NativeSymbol | undefined {
    if (symbol.unit.kind === "kernel" || !this.toolchain.makesDrafts) return undefined;
    if (this.#drafted.size === 0) beforeChildrenAreKilled(() => this.#replaceDrafts());
    this.#drafted.add(symbol);
    return this.find(symbol.unit, symbol);
  }

  /** Starts to compile those of `symbols` that are neither ready nor being compiled. */
  start(symbols: readonly NativeSymbol[]): void {
    const missing = [...new Set(symbols)].filter((symbol) => !symbol.isLoaded && symbol.build === undefined);
    const support = missing.filter(({ unit }) => unit.kind === "support").map((symbol) => [symbol]);
    const kernels = missing.filter(({ unit }) => unit.kind === "kernel");
    // Routines start first, and would leave their cores idle while one long file of kernels was still at work.
    const busy = [...this.#builds].filter(({ symbols: [{ unit }] }) => unit.kind === "kernel").length;
    const compilers = { free: usableCores() - busy, startCost: START_COST };
    for (const file of [...partition(kernels, ({ unit }) => unit.text(""), compilers), ...support]) {
      const source = sourceFile(file.map(({ name, unit }) => [name, unit]));
      const build = { symbols: file, run: this.toolchain.build(source, file[0].draftOf !== undefined) };
      this.#builds.add(build);
      for (const symbol of file) symbol.build = build;
    }
  }

  /** Loads whatever has been compiled by now. */
  poll(): void {
    for (const build of this.#builds) if (build.run.hasEnded()) this.#finish(build);
  }

  /** Waits for every compile that has been started. */
  finishAll(): void {
    for (const build of this.#builds) this.#finish(build);
  }

  /** Waits until all of `symbols` are ready. */
  require(symbols: readonly NativeSymbol[]): void {
    this.start(symbols);
    for (const symbol of symbols) if (symbol.build !== undefined) this.#finish(symbol.build);
  }

  /** Resolves when `require` would not wait. */
  whenCompiled(symbols: readonly NativeSymbol[]): Promise<void> {
    this.start(symbols);
    return until(() => symbols.every(({ build }) => build?.run.hasEnded() ?? true));
  }

  /** Otherwise a short program would be left with its drafts however often it ran. */
  #replaceDrafts(): void {
    try {
      this.require([...this.#drafted].filter(({ run }) => run !== undefined));
    } catch (error) {
      if (!(error instanceof CompilerError)) throw error;
    }
  }

  #finish(build: Build): void {
    const { symbols, run } = build;
    this.#builds.delete(build);
    for (const symbol of symbols) symbol.build = undefined;
    const keys = symbols.map(({ key }) => key);
    const library = this.toolchain.finish(run, keys);
    for (const symbol of symbols) symbol.bind(library);
    counters.kernelCompiles += symbols.filter(({ unit }) => unit.kind === "kernel").length;
  }
}
