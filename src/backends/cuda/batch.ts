// Launches are held back until a run ends or something must follow them. A batch that keeps coming becomes a CUDA graph,
// in which kernels wait only for those whose memory they share, and from then on only its changed arguments are sent.

import type { Memory } from "../../device/backend.js";
import { ffi } from "../../host/ffi.js";
import { type Address, handleFrom } from "./api/binding.js";
import type { Driver } from "./api/driver.js";

/** The threads of a launch: `blocks` blocks of `x` by `y`. */
export interface Grid {
  readonly blocks: number;
  readonly x: number;
  readonly y: number;
  /** Each block's dynamic shared memory. It is the same for all launches of a kernel. */
  readonly sharedBytes?: number;
}

/** A block of memory, as batches tell it from others. */
export interface Tracked extends Memory {
  /** The last batch that used it, and its number among that one's blocks. */
  batch: number;
  number: number;
}

/** How a launch uses a block. Reads need no order among themselves, and neither do the atomic reports of failures. */
export const Access = { read: 0, write: 1, atomic: 2 } as const;
export type Access = (typeof Access)[keyof typeof Access];

const ACCESS_BITS = 2;

/** A block's number and an access to it, as one number. */
export const useOf = (block: number, access: Access): number => (block << ACCESS_BITS) | access;

/** No kernel can take more than 32 KiB of parameters. */
const MAX_PARAMETERS = 4096;
const CAPACITY = 3 * MAX_PARAMETERS;
/** So that the device starts on a long program before the host is through with it. */
const MOST_LAUNCHES = 512;
const FEWEST_FOR_A_GRAPH = 2;
const SIGHTINGS_FOR_A_GRAPH = 3;
const MOST_GRAPHS = 128;
const MOST_SIGHTINGS_KEPT = 1024;

/** The words of a `CUDA_KERNEL_NODE_PARAMS_v2`, and where its fields start. */
const [NODE_WORDS, GRID, BLOCK, SHARED_BYTES, PARAMETERS] = [18, 2, 5, 8, 10];

interface Launch extends Required<Grid> {
  readonly entry: bigint;
  /** Its slots among the batch's arguments, and its end in the batch's pattern. */
  readonly start: number;
  readonly end: number;
  readonly patternEnd: number;
}

interface Graph {
  readonly pattern: readonly number[];
  readonly handle: bigint;
  readonly executable: bigint;
  readonly nodes: readonly bigint[];
  /** What the nodes hold now. */
  readonly words: Uint32Array;
  launches: readonly Launch[];
}

const sameNumbers = (a: readonly number[], b: readonly number[]): boolean =>
  a.length === b.length && a.every((number, i) => number === b[i]);

export class Batch {
  readonly #floats = new Float64Array(CAPACITY);
  readonly #words = new Uint32Array(this.#floats.buffer);
  /** A pointer to each argument, as the driver takes them. */
  readonly #pointers: BigUint64Array;
  readonly #table: Address;
  readonly #node = new Uint32Array(NODE_WORDS);
  readonly #graphs = new Map<number, Graph>();
  readonly #sightings = new Map<number, number>();
  #launches: Launch[] = [];
  /** For each launch, its use of each of its blocks, and then its function. */
  #pattern: number[] = [];
  #serial = 1;
  #slots = 0;
  #blocks = 0;

  /** `enter` gives the driver with the right context current. */
  constructor(
    readonly enter: () => Driver,
    readonly stream: bigint,
  ) {
    const first = BigInt(ffi().address(this.#floats));
    this.#pointers = BigUint64Array.from(this.#floats, (_, slot) => first + BigInt(8 * slot));
    this.#table = Number(ffi().address(this.#pointers));
  }

  get isEmpty(): boolean {
    return this.#launches.length === 0;
  }

  /** Adds an int64 or an address to the next launch. */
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

  /** Notes memory that the next launch touches. */
  uses(memory: Memory, access: Access): void {
    const tracked = (memory.whole ?? memory) as Tracked;
    if (tracked.batch !== this.#serial) {
      tracked.batch = this.#serial;
      tracked.number = this.#blocks++;
    }
    this.#pattern.push(useOf(tracked.number, access));
  }

  launch(entry: bigint, { blocks, x, y, sharedBytes = 0 }: Grid): void {
    const start = this.#launches.at(-1)?.end ?? 0;
    const patternEnd = this.#pattern.push(Number(entry));
    const count = this.#launches.push({ entry, blocks, x, y, sharedBytes, start, end: this.#slots, patternEnd });
    if (count === MOST_LAUNCHES || this.#slots > CAPACITY - MAX_PARAMETERS) this.submit();
  }

  /** Puts all launches so far on the stream. */
  submit(): void {
    const [launches, pattern] = [this.#launches, this.#pattern];
    if (launches.length === 0) return;
    [this.#launches, this.#pattern] = [[], []];
    this.#slots = this.#blocks = 0;
    this.#serial++;
    const driver = this.enter();
    const graph = launches.length >= FEWEST_FOR_A_GRAPH ? this.#graphFor(launches, pattern) : undefined;
    if (graph) {
      this.#update(graph, launches);
      driver.launchGraph(graph.executable, this.stream);
      return;
    }
    for (const { entry, blocks, x, y, sharedBytes, start } of launches) {
      const parameters = this.#table + 8 * start;
      const status = driver.tryLaunch(entry, blocks, 1, 1, x, y, 1, sharedBytes, this.stream, parameters, 0);
      driver.check("cuLaunchKernel", status);
    }
  }

  /** Destroys the oldest graphs. One that is in flight is freed when it has finished. */
  forgetGraphs(kept = 0): void {
    for (const [hash, { executable, handle }] of this.#graphs) {
      if (this.#graphs.size <= kept) return;
      this.#graphs.delete(hash);
      this.enter().destroyGraphExecutable(executable);
      this.enter().destroyGraph(handle);
    }
  }

  #graphFor(launches: readonly Launch[], pattern: readonly number[]): Graph | undefined {
    let hash = 0;
    for (const number of pattern) hash = (Math.imul(hash, 0x01000193) ^ number) & 0x3fffffff;
    const known = this.#graphs.get(hash);
    if (known) return sameNumbers(known.pattern, pattern) ? known : undefined;
    if (this.#sightings.size >= MOST_SIGHTINGS_KEPT) this.#sightings.clear();
    const sightings = (this.#sightings.get(hash) ?? 0) + 1;
    this.#sightings.set(hash, sightings % SIGHTINGS_FOR_A_GRAPH);
    if (sightings < SIGHTINGS_FOR_A_GRAPH) return undefined;

    this.forgetGraphs(MOST_GRAPHS - 1);
    const graph = this.#build(launches, pattern);
    this.#graphs.set(hash, graph);
    return graph;
  }

  #build(launches: readonly Launch[], pattern: readonly number[]): Graph {
    const { createGraph, addKernelNode, instantiateGraph } = this.enter();
    const handle = handleFrom((result) => createGraph(result, 0));
    const uses = launches.map(({ patternEnd }, i) => pattern.slice(launches[i - 1]?.patternEnd ?? 0, patternEnd - 1));
    const nodes: bigint[] = [];
    for (const [i, awaited] of dependencies(uses).entries()) {
      const before = BigUint64Array.from(awaited, (position) => nodes[position]);
      const description = this.#describe(launches[i]);
      nodes.push(
        handleFrom((result) =>
          addKernelNode(result, handle, before.length ? before : null, before.length, description),
        ),
      );
    }
    const executable = handleFrom((result) => instantiateGraph(result, handle, 0));
    const words = this.#words.slice(0, 2 * launches[launches.length - 1].end);
    return { pattern, handle, executable, nodes, words, launches };
  }

  #update(graph: Graph, launches: readonly Launch[]): void {
    const [now, held] = [this.#words, graph.words];
    for (let i = 0; i < launches.length; i++) {
      const [launch, before] = [launches[i], graph.launches[i]];
      let isSame = launch.blocks === before.blocks && launch.x === before.x && launch.y === before.y;
      for (let word = 2 * launch.start; word < 2 * launch.end; word++) {
        if (held[word] === now[word]) continue;
        held[word] = now[word];
        isSame = false;
      }
      if (!isSame) this.enter().updateKernelNode(graph.executable, graph.nodes[i], this.#describe(launch));
    }
    graph.launches = launches;
  }

  #describe({ entry, blocks, x, y, sharedBytes, start }: Launch): Uint32Array {
    const node = this.#node;
    const parameters = this.#table + 8 * start;
    node.set([Number(entry & 0xffffffffn), Number(entry >> 32n)]);
    node.set([blocks, 1, 1], GRID);
    node.set([x, y, 1], BLOCK);
    node[SHARED_BYTES] = sharedBytes;
    node.set([parameters, Math.floor(parameters / 2 ** 32)], PARAMETERS);
    return node;
  }
}

/** For each launch, the earlier ones that it waits for, less those that it waits for through another. */
export function dependencies(uses: readonly (readonly number[])[]): number[][] {
  // A block's latest users, which may overlap, and those that they wait for.
  const blocks: { access: number; latest: number[]; before: number[] }[] = [];
  const ancestors: bigint[] = [];
  return uses.map((used, position) => {
    const awaited = new Set<number>();
    for (const use of used) {
      const [number, access] = [use >> ACCESS_BITS, use % 2 ** ACCESS_BITS];
      if (access === Access.write || access !== blocks[number]?.access)
        blocks[number] = { access, latest: [], before: blocks[number]?.latest ?? [] };
      blocks[number].latest.push(position);
      for (const other of blocks[number].before) if (other !== position) awaited.add(other);
    }
    const implied = [...awaited].reduce((all, other) => all | ancestors[other], 0n);
    ancestors.push([...awaited].reduce((all, other) => all | (1n << BigInt(other)), implied));
    return [...awaited].filter((other) => ((implied >> BigInt(other)) & 1n) === 0n);
  });
}
