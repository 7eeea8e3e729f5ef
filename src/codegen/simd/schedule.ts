// How a kernel runs on a CPU with vectors. A schedule is plain data: `choose` makes one, and `lower` obeys it.

import type { Access, Index, Name, Statement } from "../../kernel/kernel.js";
import { OP_CLASSES, type ScalarOp } from "../../kernel/scalar-ops.js";
import type { TileShape } from "../analysis/tiles.js";
import type { Uniformity } from "../analysis/uniformity.js";
import type { MathTarget } from "../math/elementary.js";

/** What a vector unit can do, as far as schedules and their lowering differ by it. */
export interface SimdTarget extends MathTarget {
  readonly vectorBytes: number;
  /** Whether square roots and roundings to whole numbers are vector instructions. */
  readonly hasRounding: boolean;
  /** Whether it has the intrinsics `permute` and `countBelow`, with which a search needs fewer loads. */
  readonly hasPermutes: boolean;
  /** The bytes of the narrowest element that a store can take past the cache, if any can. */
  readonly narrowestStreamed?: number;
}

/** An element that each vector of a step asks the cache for. The index is that of its first lane. */
export interface Prefetch {
  readonly buffer: Name;
  readonly index: Index;
  /** Whether it is used soon enough to belong in the first cache. */
  readonly isNear: boolean;
}

/** How the innermost axis of a loop runs in vectors. A *step* takes `unroll` vectors of `lanes` points each. */
export interface VectorLoop {
  readonly axis: Name;
  readonly lanes: number;
  /** A power of two. It decides how a reduction groups its operands, and so how it rounds. */
  readonly unroll: number;
  /** Whether the statements of an elementary function alternate between the vectors of a step. */
  readonly interleave: boolean;
  /**
   * What whole steps leave over: nothing, or some single vectors, which run `masked`. If the tail is `folded` into the
   * loop, all vectors run so.
   */
  readonly tail: "none" | "masked" | "folded";
  /** The buffers whose whole, aligned vectors are stored past the cache in a large launch. */
  readonly streamed: readonly Name[];
  /** A run of at least `shortest` points starts with a masked vector that aligns the streaming stores to `buffer`. */
  readonly alignmentPeel?: { readonly buffer: Name; readonly shortest: number };
  readonly prefetches: readonly Prefetch[];
}

/** A value that one loop of a row leaves in scratch memory, for later loops to load in place of their `repeats` of it. */
export interface Reuse {
  readonly value: Name;
  readonly repeats: readonly Name[];
  /** The most steps that there is room for. */
  readonly length: number;
}

/** The changes to a kernel's loops that come before vectors. */
export interface Structure {
  /** For a kernel that transposes. Each row becomes a tile. */
  readonly tile?: TileShape;
  readonly reuse: readonly Reuse[];
}

/** The lanes are either neighbouring rows, or the steps of each inner loop, in their order. Without both it is scalar. */
export interface Vectorization {
  readonly rows?: VectorLoop;
  readonly loops: readonly VectorLoop[];
  /** An estimate for a row outside its loops, and for a step of each. It tells a launch how many threads to wake. */
  readonly cycles: { readonly row: number; readonly steps: readonly number[] };
}

/** How threads share a kernel whose stores collide. A *run* takes the last axis from end to end, and stores within one line. */
export interface Ownership {
  /** The start of that line. */
  readonly line: Access;
  /** The starts of the lines that a run finds by an index in memory. They are fetched some runs ahead. */
  readonly prefetched: readonly Access[];
}

export interface Version extends Structure, Vectorization {
  /** It applies to the launches in which each of these extents is at most its limit. */
  readonly limits: readonly { readonly extent: Index; readonly most: number }[];
  /** Threads part the rows at multiples of this, which must be whole steps. */
  readonly grain?: number;
  /** Or they part them by where they store. With neither, one thread takes all, in order. */
  readonly ownership?: Ownership;
}

export interface Schedule {
  readonly target: SimdTarget;
  /** A launch runs the first that applies. The last has no limits. */
  readonly versions: readonly Version[];
}

/** Whether `statement` overwrites whole vectors, as a streaming store must. */
export const isStreamable = (
  statement: Statement,
  uniformity: Uniformity,
): statement is Statement & { kind: "store" } =>
  statement.kind === "store" &&
  !statement.guard &&
  !statement.combiner &&
  uniformity.patternOf(statement.index).kind === "contiguous";

/** Whether `op` runs lane by lane, unless there is a formula for it. */
export const isScalarized = (op: ScalarOp): boolean =>
  ["copysign", "integerDivision", "function"].includes(OP_CLASSES[op]);
