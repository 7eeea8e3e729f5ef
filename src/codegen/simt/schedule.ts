// How a kernel runs on a GPU, as plain data: `choose` makes it, and `lower` follows it. Threads run in *blocks*, which
// share memory and barriers, and within those in *subgroups* (warps), which exchange values by shuffles. All sizes but
// `unroll` are powers of two.

import type { Name } from "../../kernel/kernel.js";
import type { TileShape } from "../analysis/tiles.js";

/** What a schedule needs to know of a GPU. */
export interface SimtTarget {
  /** A block's threads make up its subgroups in order. 1 asks for no subgroups. */
  readonly subgroupSize: number;
  /** The widest load or store of a thread. */
  readonly vectorBytes: number;
  /** Whether a vector of floats, but for float64, can be added to memory atomically. */
  readonly addsVectors?: boolean;
  /** The threads of a block, where nothing speaks for another number. */
  readonly blockThreads: number;
  readonly maxThreads: number;
  /** The shared memory of a block. */
  readonly sharedBytes: number;
  /** The least that an element takes there, if that is more than a byte. */
  readonly sharedElementBytes?: number;
  /** The most machine instructions that copies of a body are allowed, to keep compiling quick. */
  readonly maxUnrolledSize?: number;
  /** The most copies of a body, however short. */
  readonly maxLanes?: number;
  /** A bound on the rows of any launch, and on the steps of its loops. */
  readonly maxPoints?: number;
}

/** What a thread takes of a loop in one iteration: `unroll` vectors, each of `width` neighbouring steps. */
export interface LoopSchedule {
  readonly width: number;
  readonly unroll: number;
}

/** A block of `x` by `y` threads, which takes `rows` rows at a time. */
export interface BlockShape {
  readonly x: number;
  readonly y: number;
  readonly rows: number;
}

/** How a launch gets its block. It may have any number of those, since each strides over the rows. */
export type Geometry =
  | { readonly kind: "fixed"; readonly block: BlockShape }
  /** `many` if the launch has `threshold` rows or more. Both have the same threads. */
  | { readonly kind: "byRows"; readonly threshold: number; readonly few: BlockShape; readonly many: BlockShape }
  /** The threads along x share a row: as many as take it in one iteration of `loop`. */
  | { readonly kind: "alongSteps"; readonly loop: LoopSchedule; readonly maxThreads: number }
  /** The threads along y share a row: as many as it takes to fill the device. */
  | { readonly kind: "alongRows" };

interface Common {
  readonly target: SimtTarget;
  readonly geometry: Geometry;
  /** How many times over a launch may fill the device with blocks. */
  readonly maxWaves?: number;
  /** For a search of one sequence by all rows, how many levels of its tree each block keeps in shared memory. */
  readonly searchTrees: Readonly<Record<Name, number>>;
}

/** A grid-stride loop over the rows of a kernel that has no inner loops. */
export interface PointwiseSchedule extends Common {
  readonly kind: "pointwise";
  readonly loop: LoopSchedule;
  /** The threads that take neighbouring vectors. With `grid`, a launch may give each thread fewer than `unroll`. */
  readonly group: "block" | "grid";
}

/** A transposition. A block takes a tile at a time, and reads what lies across it by way of shared memory. */
export interface TiledSchedule extends Common {
  readonly kind: "tiled";
  readonly tile: TileShape;
  readonly loop: LoopSchedule;
}

/** A group of threads takes each row, and shares its loops. */
export interface RowSchedule extends Common {
  readonly kind: "rows";
  /** With the geometry `alongRows`, the position among the kernel's axes of the one that neighbouring threads lie along. */
  readonly across?: number;
  /** For each of the row's loops. */
  readonly loops: readonly LoopSchedule[];
  /**
   * A second version, for a row whose loops all have one extent that only the launch knows. It runs if that is whole
   * vectors, and fills more than half of one iteration. The row then stays in registers, and is read once.
   */
  readonly inRegisters?: LoopSchedule;
}

export type Schedule = PointwiseSchedule | TiledSchedule | RowSchedule;
