// WebAssembly's linear memory, as a cache of the CPU's blocks. A module can address no other memory, but this one holds
// 4 GiB at most, and the garbage collector frees nothing in it. So a block is moved in when a module needs it, and is
// moved out to an `ArrayBuffer` when it has gone unused and its room is needed. There it dies with its owner.

import { type BlockPlacer, copyBytes, HostMemory, type Residence } from "./host.js";

export const PAGE_BYTES = 2 ** 16;

/** A `WebAssembly.Memory`. */
export interface GrowableMemory {
  readonly buffer: ArrayBuffer;
  grow(pages: number): number;
}

export interface LinearLayout {
  /** What `numbers` and `flags` cover. */
  readonly controlBytes: number;
  /** The addresses that blocks may take. */
  readonly start: number;
  readonly end: number;
  /** How much may be held beyond the blocks that have proved to be alive. It is finite where dead ones can't be found. */
  readonly slackBytes: number;
}

/** A load of a vector may start in the last block and end past it. */
const MARGIN = 64;
/** Each block counts for so many extra bytes, which limits the number of small ones. */
const OVERHEAD = 2 ** 12;

/** The free ranges of addresses, in order, and none next to another. */
class Gaps {
  readonly #gaps: { start: number; end: number }[] = [];

  /** The start of the first that is long enough. */
  take(bytes: number): number | undefined {
    const position = this.#gaps.findIndex(({ start, end }) => end - start >= bytes);
    if (position < 0) return undefined;
    const gap = this.#gaps[position];
    gap.start += bytes;
    if (gap.start === gap.end) this.#gaps.splice(position, 1);
    return gap.start - bytes;
  }

  give(start: number, end: number): void {
    const gaps = this.#gaps;
    let [position, past] = [0, gaps.length];
    while (position < past) {
      const middle = (position + past) >> 1;
      if (gaps[middle].start < start) position = middle + 1;
      else past = middle;
    }
    const [joinsLast, joinsNext] = [gaps[position - 1]?.end === start, gaps[position]?.start === end];
    const joined = { start: joinsLast ? gaps[position - 1].start : start, end: joinsNext ? gaps[position].end : end };
    gaps.splice(position - Number(joinsLast), Number(joinsLast) + Number(joinsNext), joined);
  }

  /** The length of the one that ends at `end`, or 0. */
  lengthBefore(end: number): number {
    const last = this.#gaps.at(-1);
    return last?.end === end ? end - last.start : 0;
  }
}

function move(block: HostMemory, buffer: ArrayBuffer, byteOffset: number): void {
  copyBytes(new HostMemory(buffer, byteOffset, block.bytes), block, block.bytes);
  block.rebind(buffer, byteOffset);
}

export class LinearMemory implements BlockPlacer {
  /** The first bytes of the memory. Its growth replaces these arrays. */
  numbers!: Float64Array;
  flags!: Int32Array;
  pages = 0;
  readonly #layout: LinearLayout;
  readonly #gaps = new Gaps();
  readonly #residents = new Set<HostMemory>();
  /** Where the last block may end now, and after all growth. */
  #top: number;
  readonly #limit: number;
  /** The bytes of the residents, and how many there may be before some are moved out. */
  #load = 0;
  #budget: number;
  #clock = 0;

  constructor(
    readonly memory: GrowableMemory,
    layout: LinearLayout,
  ) {
    this.#layout = layout;
    this.#top = layout.start;
    this.#limit = layout.end - MARGIN;
    this.#budget = layout.slackBytes;
    this.#takeUpGrowth();
  }

  create(bytes: number): HostMemory | undefined {
    this.#clock++;
    // With no garbage to push out, a new block displaces none: native code may have been given their addresses.
    const start = this.#layout.slackBytes === Infinity ? this.#findRoom(bytes) : this.#reserve(bytes);
    if (start === undefined) return undefined;
    const block = new HostMemory(this.memory.buffer, start, bytes);
    this.#enter(block);
    return block;
  }

  destroy(block: HostMemory): void {
    if (this.#residents.has(block)) this.#leave(block, block.byteOffset);
  }

  /** Moves `blocks` in, so that the `byteOffset` of each is its address, unless there is no room for all. */
  admit(blocks: readonly HostMemory[]): boolean {
    const now = ++this.#clock;
    let areResident = true;
    for (let i = 0; i < blocks.length; i++) {
      const { residence } = blocks[i].whole;
      if (residence?.memory) residence.lastUse = now;
      else areResident = false;
    }
    if (areResident) return true;
    const distinct = [...new Set(blocks.map(({ whole }) => whole))];
    if (distinct.reduce((sum, { bytes }) => sum + bytes, 0) > this.#limit - this.#layout.start) return false;
    if (distinct.every((block) => this.#moveIn(block))) return true;
    // Those that are in may lie in the way of the others.
    for (const block of this.#residents) this.#moveOut(block);
    return distinct.every((block) => this.#moveIn(block));
  }

  #moveIn(block: HostMemory): boolean {
    const { residence, bytes } = block;
    if (residence?.memory) return true;
    if (!residence?.hasReturned) this.#budget += bytes + OVERHEAD;
    const start = this.#reserve(bytes);
    if (start === undefined) return false;
    move(block, this.memory.buffer, start);
    this.#enter(block).hasReturned = true;
    return true;
  }

  #moveOut(block: HostMemory): void {
    const start = block.byteOffset;
    move(block, new ArrayBuffer(block.bytes), 0);
    this.#leave(block, start);
  }

  #enter(block: HostMemory): Residence {
    block.residence ??= { memory: block, lastUse: 0, hasReturned: false };
    block.residence.memory = block;
    block.residence.lastUse = this.#clock;
    this.#residents.add(block);
    this.#load += block.bytes + OVERHEAD;
    return block.residence;
  }

  #leave(block: HostMemory, start: number): void {
    (block.residence as Residence).memory = undefined;
    this.#residents.delete(block);
    this.#load -= block.bytes + OVERHEAD;
    this.#gaps.give(start, start + block.bytes);
  }

  /** Finds room for a block, at the cost of those that are not in use at this tick of the clock. */
  #reserve(bytes: number): number | undefined {
    if (bytes > this.#limit - this.#layout.start) return undefined;
    // A quarter of the slack is cleared at once, so that the residents are seldom sorted.
    if (this.#load > this.#budget) this.#evictUntil(() => this.#load <= this.#budget - this.#layout.slackBytes / 4);
    let start = this.#findRoom(bytes);
    if (start === undefined) {
      this.#evictUntil(() => {
        start = this.#gaps.take(bytes);
        return start !== undefined;
      });
    }
    return start ?? this.#findRoom(bytes);
  }

  /** Finds room in a gap, or by growth. */
  #findRoom(bytes: number): number | undefined {
    const start = this.#gaps.take(bytes);
    if (start !== undefined) return start;
    return this.#grow(bytes - this.#gaps.lengthBefore(this.#top)) ? this.#gaps.take(bytes) : undefined;
  }

  #evictUntil(isEnough: () => boolean): void {
    const lastUse = ({ residence }: HostMemory): number => (residence as Residence).lastUse;
    for (const block of [...this.#residents].sort((a, b) => lastUse(a) - lastUse(b))) {
      if (lastUse(block) === this.#clock) return;
      this.#moveOut(block);
      if (isEnough()) return;
    }
  }

  /** Growth is slow, so it adds a quarter if it can. */
  #grow(bytes: number): boolean {
    if (this.#top + bytes > this.#limit) return false;
    for (const top of [Math.min(this.#limit, Math.max(this.#top + bytes, 1.25 * this.#top)), this.#top + bytes]) {
      try {
        this.memory.grow(Math.ceil((top + MARGIN) / PAGE_BYTES) - this.pages);
        this.#takeUpGrowth();
        return true;
      } catch (error) {
        if (!(error instanceof RangeError)) throw error;
      }
    }
    return false;
  }

  /** A memory that is not shared detaches its buffer when it grows. */
  #takeUpGrowth(): void {
    const { buffer } = this.memory;
    const { controlBytes } = this.#layout;
    this.pages = buffer.byteLength / PAGE_BYTES;
    this.numbers = new Float64Array(buffer, 0, controlBytes / 8);
    this.flags = new Int32Array(buffer, 0, controlBytes / 4);
    for (const block of this.#residents) block.rebind(buffer, block.byteOffset);
    const top = Math.min(this.#limit, buffer.byteLength - MARGIN);
    this.#gaps.give(this.#top, top);
    this.#top = top;
  }
}
