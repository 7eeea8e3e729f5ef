// Launches and calls of vendors' libraries are held back until a run ends or something must follow them. A batch that
// keeps coming becomes a graph.

import { memoized } from "../../base/arrays.js";
import { BoundedMap } from "../../base/bounded-map.js";
import type { Memory } from "../../device/backend.js";
import { ffi } from "../../host/ffi.js";
import type { Driver } from "./api/driver.js";
import { Access, type Arguments, CAPTURE_COST, type Command, canOverlap, Graph, type Grid, useOf } from "./graph.js";
import { MAX_BLOCKS, TABLE_SLOTS } from "./target.js";

export { Access, type Grid };

/** A block of memory, as batches tell it from others. */
export interface Tracked extends Memory {
  /** The last batch that used it, and its number among that one's blocks. */
  batch: number;
  number: number;
}

/** No kernel can take more than 32 KiB of parameters. */
const MAX_PARAMETERS = 4096;
const CAPACITY = 4 * MAX_PARAMETERS;
/** So that the device starts on a long program before the host is through with it. */
const MOST_COMMANDS = 1024;
const FEWEST_FOR_A_GRAPH = 2;
const SIGHTINGS_FOR_A_GRAPH = 3;
const MOST_GRAPHS = 128;
const MOST_SIGHTINGS_KEPT = 1024;
/** Calls make a graph costly to build, and tie it to their sizes. So it is only for a batch that comes again soon. */
const MOST_SIGHTINGS_WITH_CALLS = 32;
const REMEMBERED_FORMS = 4096;

const sameNumbers = (a: readonly number[], b: readonly number[]): boolean =>
  a.length === b.length && a.every((number, i) => number === b[i]);

/** Counts how often each batch comes, among the last `window` different ones. */
class Sightings {
  readonly #counts = new Map<number, number>();

  constructor(readonly window: number) {}

  isFrequent(hash: number): boolean {
    if (this.#counts.size >= this.window) this.#counts.clear();
    const count = (this.#counts.get(hash) ?? 0) + 1;
    this.#counts.set(hash, count % SIGHTINGS_FOR_A_GRAPH);
    return count === SIGHTINGS_FOR_A_GRAPH;
  }
}

export class Batch {
  readonly #floats = new Float64Array(CAPACITY);
  readonly #words = new Uint32Array(this.#floats.buffer);
  readonly #pointers: BigUint64Array;
  readonly #arguments: Arguments;
  readonly #graphs = new Map<number, Graph>();
  readonly #sightings = new Sightings(MOST_SIGHTINGS_KEPT);
  readonly #sightingsWithCalls = new Sightings(MOST_SIGHTINGS_WITH_CALLS);
  /** A negative number for each form of call, which takes the place of a function in patterns. */
  readonly #forms = new BoundedMap<string, number>(REMEMBERED_FORMS);
  #lastForm = 0;
  #commands: Command[] = [];
  /** For each command, its use of each of its blocks, and then its function. */
  #pattern: number[] = [];
  #serial = 1;
  #slots = 0;
  #blocks = 0;
  #calls = 0;

  /** `enter` gives the driver with the right context current. */
  constructor(
    readonly enter: () => Driver,
    readonly stream: bigint,
  ) {
    const first = BigInt(ffi().address(this.#floats));
    this.#pointers = BigUint64Array.from(this.#floats, (_, slot) => first + BigInt(8 * slot));
    this.#arguments = { words: this.#words, table: Number(ffi().address(this.#pointers)) };
  }

  get isEmpty(): boolean {
    return this.#commands.length === 0;
  }

  /** Adds an int64 or an address to the next command. */
  integer(value: number): void {
    this.#words[2 * this.#slots] = value;
    this.#words[2 * this.#slots++ + 1] = Math.floor(value / 2 ** 32);
  }

  float(value: number): void {
    this.#floats[this.#slots++] = value;
  }

  /** Adds an even number of words. */
  words(words: Uint32Array): void {
    this.#words.set(words, 2 * this.#slots);
    this.#slots += words.length / 2;
  }

  /** Notes memory that the next command touches. */
  uses(memory: Memory, access: Access): void {
    const tracked = (memory.whole ?? memory) as Tracked;
    if (tracked.batch !== this.#serial) {
      tracked.batch = this.#serial;
      tracked.number = this.#blocks++;
    }
    this.#pattern.push(useOf(tracked.number, access));
  }

  launch(entry: bigint, { blocks, x, y, sharedBytes = 0 }: Grid): void {
    const start = this.#commands.at(-1)?.end ?? 0;
    const patternEnd = this.#pattern.push(Number(entry));
    this.#add({ entry, blocks, x, y, sharedBytes, start, end: this.#slots, patternEnd });
  }

  /**
   * The same for a kernel that takes a table, with an entry for each part: its arguments, and the end of its blocks.
   * The part joins the last launch if it can. Says whether it did.
   */
  launchPart(entry: bigint, grid: Grid): boolean {
    const last = this.#commands.at(-1);
    const joins =
      last !== undefined &&
      !last.issue &&
      last.entry === entry &&
      last.x === grid.x &&
      last.y === grid.y &&
      last.blocks + grid.blocks <= MAX_BLOCKS &&
      this.#slots - last.start < TABLE_SLOTS &&
      this.#isIndependentOfLast();
    const blocks = grid.blocks + (joins ? last.blocks : 0);
    if (joins) {
      this.#pattern.splice(last.patternEnd - 1, 1);
      this.#commands.pop();
    }
    this.integer(blocks);
    this.launch(entry, { ...grid, blocks });
    return joins;
  }

  /** `form` stands for all that the work depends on, other than the addresses that have been added. */
  call(form: string, issue: () => void): void {
    const start = this.#commands.at(-1)?.end ?? 0;
    const patternEnd = this.#pattern.push(memoized(this.#forms, form, () => --this.#lastForm));
    this.#calls++;
    this.#add({ issue, start, end: this.#slots, patternEnd });
  }

  /** Puts all commands so far on the stream. */
  submit(): void {
    const [commands, pattern, hasCalls] = [this.#commands, this.#pattern, this.#calls > 0];
    if (commands.length === 0) return;
    [this.#commands, this.#pattern] = [[], []];
    this.#slots = this.#blocks = this.#calls = 0;
    this.#serial++;
    const driver = this.enter();
    const isLong = commands.length >= (hasCalls ? CAPTURE_COST : FEWEST_FOR_A_GRAPH);
    if (isLong && this.#graphFor(commands, pattern, hasCalls)?.replay(commands)) return;
    for (const command of commands) {
      if (command.issue) command.issue();
      else {
        const { entry, blocks, x, y, sharedBytes, start } = command;
        const parameters = this.#arguments.table + 8 * start;
        const status = driver.tryLaunch(entry, blocks, 1, 1, x, y, 1, sharedBytes, this.stream, parameters, 0);
        driver.check("cuLaunchKernel", status);
      }
    }
  }

  /** Destroys the oldest graphs. */
  forgetGraphs(kept = 0): void {
    for (const [hash, graph] of this.#graphs) {
      if (this.#graphs.size <= kept) return;
      this.#graphs.delete(hash);
      this.enter();
      graph.destroy();
    }
  }

  #add(command: Command): void {
    if (this.#commands.push(command) === MOST_COMMANDS || this.#slots > CAPACITY - MAX_PARAMETERS) this.submit();
  }

  /** Whether the next command need not wait for the last. */
  #isIndependentOfLast(): boolean {
    const [start, end] = [-2, -1].map((at) => this.#commands.at(at)?.patternEnd ?? 0);
    const earlier = this.#pattern.slice(start, end - 1);
    return this.#pattern.slice(end).every((use) => earlier.every((other) => canOverlap(use, other)));
  }

  #graphFor(commands: readonly Command[], pattern: readonly number[], hasCalls: boolean): Graph | undefined {
    let hash = 0;
    for (const number of pattern) hash = (Math.imul(hash, 0x01000193) ^ number) & 0x3fffffff;
    const known = this.#graphs.get(hash);
    if (known) return sameNumbers(known.pattern, pattern) ? known : undefined;
    if (!(hasCalls ? this.#sightingsWithCalls : this.#sightings).isFrequent(hash)) return undefined;

    this.forgetGraphs(MOST_GRAPHS - 1);
    const graph = new Graph(this.enter(), this.stream, this.#arguments, commands, pattern);
    this.#graphs.set(hash, graph);
    return graph;
  }
}
