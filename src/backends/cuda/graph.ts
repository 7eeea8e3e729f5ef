// A batch as a CUDA graph, in which work waits only for that whose memory it shares. A replay sends only the arguments
// that have changed. A call of a vendor's library is captured from the stream, as a child graph.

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

/** How a launch uses a block. Reads need no order among themselves, and neither do the atomic reports of failures. */
export const Access = { read: 0, write: 1, atomic: 2 } as const;
export type Access = (typeof Access)[keyof typeof Access];

const ACCESS_BITS = 2;

/** A block's number and an access to it, as one number. */
export const useOf = (block: number, access: Access): number => (block << ACCESS_BITS) | access;

export const canOverlap = (a: number, b: number): boolean =>
  a >> ACCESS_BITS !== b >> ACCESS_BITS || (a === b && a % 2 ** ACCESS_BITS !== Access.write);

/** Where a command's slots are among the batch's arguments, and where it ends in the batch's pattern. */
interface Placed {
  readonly start: number;
  readonly end: number;
  readonly patternEnd: number;
}

export interface KernelLaunch extends Placed, Required<Grid> {
  readonly entry: bigint;
  readonly issue?: undefined;
}

export interface VendorCall extends Placed {
  /** Queues the work on the stream. Its arguments are the addresses that it uses. */
  issue(): void;
}

export type Command = KernelLaunch | VendorCall;

/** The arguments of the batch that is being submitted. */
export interface Arguments {
  /** Two for each slot. */
  readonly words: Uint32Array;
  /** Of a pointer to each slot, as the driver takes them. */
  readonly table: Address;
}

/** To capture a call again takes as long as to issue this many commands. */
export const CAPTURE_COST = 8;
/** It restricts no other thread. */
const RELAXED_CAPTURE = 2;
/** The words of a `CUDA_KERNEL_NODE_PARAMS_v2`, and where its fields start. */
const [NODE_WORDS, GRID, BLOCK, SHARED_BYTES, PARAMETERS] = [18, 2, 5, 8, 10];

const description = new Uint32Array(NODE_WORDS);

/** Copies the arguments of `command`, and says whether that changed anything. */
function keep(held: Uint32Array, now: Uint32Array, { start, end }: Command): boolean {
  let hasChanged = false;
  for (let word = 2 * start; word < 2 * end; word++) {
    if (held[word] === now[word]) continue;
    held[word] = now[word];
    hasChanged = true;
  }
  return hasChanged;
}

export class Graph {
  readonly #driver: Driver;
  readonly #stream: bigint;
  readonly #arguments: Arguments;
  readonly #nodes: bigint[] = [];
  readonly #handle: bigint;
  /** There is none if a library's work can't be a part of a graph. */
  #executable: bigint | undefined;
  /** What the nodes hold. */
  #commands: readonly Command[];
  readonly #held: Uint32Array;
  /** The calls' addresses when the batch last came, even if the nodes did not take them. */
  readonly #latest: Uint32Array;

  constructor(
    driver: Driver,
    stream: bigint,
    given: Arguments,
    commands: readonly Command[],
    readonly pattern: readonly number[],
  ) {
    this.#driver = driver;
    this.#stream = stream;
    this.#arguments = given;
    this.#commands = commands;
    this.#held = given.words.slice(0, 2 * commands[commands.length - 1].end);
    this.#latest = this.#held.slice();
    this.#handle = handleFrom((result) => driver.createGraph(result, 0));
    const uses = commands.map(({ patternEnd }, i) => pattern.slice(commands[i - 1]?.patternEnd ?? 0, patternEnd - 1));
    if (dependencies(uses).every((awaited, i) => this.#add(commands[i], awaited)))
      this.#executable = handleFrom((result) => driver.instantiateGraph(result, this.#handle, 0));
  }

  /** Launches it with the arguments of `commands`, unless it is quicker to issue those one by one. Says whether it did. */
  replay(commands: readonly Command[]): boolean {
    const { words } = this.#arguments;
    const executable = this.#executable;
    let moved = 0;
    for (const command of commands) if (command.issue && keep(this.#latest, words, command)) moved++;
    if (executable === undefined || moved * CAPTURE_COST > commands.length) return false;
    for (let i = 0; i < commands.length; i++) {
      const [command, before] = [commands[i], this.#commands[i] as KernelLaunch];
      const hasChanged = keep(this.#held, words, command);
      if (!command.issue) {
        if (hasChanged || command.blocks !== before.blocks || command.x !== before.x || command.y !== before.y)
          this.#driver.updateKernelNode(executable, this.#nodes[i], this.#describe(command));
      } else if (
        hasChanged &&
        !this.#captured(command, (child) => this.#driver.tryUpdateChildNode(executable, this.#nodes[i], child))
      ) {
        this.#destroyExecutable();
        return false;
      }
    }
    this.#commands = commands;
    this.#driver.launchGraph(executable, this.#stream);
    return true;
  }

  /** One that is in flight is freed when it has finished. */
  destroy(): void {
    this.#destroyExecutable();
    this.#driver.destroyGraph(this.#handle);
  }

  #destroyExecutable(): void {
    if (this.#executable !== undefined) this.#driver.destroyGraphExecutable(this.#executable);
    this.#executable = undefined;
  }

  #add(command: Command, awaited: readonly number[]): boolean {
    const { addKernelNode, tryAddChildNode } = this.#driver;
    const node = new BigUint64Array(1);
    const before = BigUint64Array.from(awaited, (position) => this.#nodes[position]);
    const place = [node, this.#handle, before.length ? before : null, before.length];
    if (!command.issue) addKernelNode(...place, this.#describe(command));
    else if (!this.#captured(command, (child) => tryAddChildNode(...place, child))) return false;
    this.#nodes.push(node[0]);
    return true;
  }

  /** Lends the call's work to `use`, which gives a status. Says whether all went well. */
  #captured(call: VendorCall, use: (child: bigint) => number): boolean {
    const { beginCapture, tryEndCapture, destroyGraph } = this.#driver;
    let isIssued = true;
    beginCapture(this.#stream, RELAXED_CAPTURE);
    try {
      call.issue();
    } catch {
      // If the capture is not at fault, the call throws again when it is issued on its own.
      isIssued = false;
    }
    const child = handleFrom((result) => tryEndCapture(this.#stream, result));
    if (child === 0n) return false;
    const isUsed = isIssued && use(child) === 0;
    destroyGraph(child);
    return isUsed;
  }

  #describe({ entry, blocks, x, y, sharedBytes, start }: KernelLaunch): Uint32Array {
    const parameters = this.#arguments.table + 8 * start;
    description.set([Number(entry & 0xffffffffn), Number(entry >> 32n)]);
    description.set([blocks, 1, 1], GRID);
    description.set([x, y, 1], BLOCK);
    description[SHARED_BYTES] = sharedBytes;
    description.set([parameters, Math.floor(parameters / 2 ** 32)], PARAMETERS);
    return description;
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
