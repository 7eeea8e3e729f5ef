// Chooses how a kernel runs on a GPU. Every heuristic is here or in geometry.ts.

import { bytesPerElement, type DType, isFloat } from "../../base/dtype.js";
import { gpuCodeSize } from "../../kernel/costs.js";
import {
  type Access,
  type Axis,
  type Instruction,
  isLoop,
  type Kernel,
  type Loop,
  type Name,
  type Term,
  WORD_BITS,
} from "../../kernel/kernel.js";
import { constantOf, instructionsIn, namesIn, readsCounts, strideAlong } from "../../kernel/queries.js";
import { valueTypeOf } from "../../kernel/scalar-ops.js";
import { Ranges } from "../analysis/ranges.js";
import { inTiles, type Tiled, type TileShape } from "../analysis/tiles.js";
import { isLaunchUniform } from "../analysis/uniformity.js";
import { blockAlongSteps, clamp, floorPowerOfTwo, VECTORS_PER_THREAD } from "./geometry.js";
import { dtypeOf, lastOf, normalize } from "./normalize.js";
import { loadsAfterStores, splitIntoPhases } from "./phases.js";
import type { BlockShape, Geometry, LoopSchedule, Schedule, SimtTarget } from "./schedule.js";

const MAX_WIDTH = 8;
/** The lanes that a thread has in flight, where nothing speaks for another number. */
const LANES = 8;
/** The lanes of a row that fit a thread's registers. Narrow elements take one each once they are widened. */
const LANES_IN_REGISTERS = 16;
/** For a target that states none of its own. */
const [MAX_UNROLLED_SIZE, MAX_LANES] = [1600, 32];
/** With fewer rows, one vector a thread does not yet fill a device. */
const MANY_ROWS = 2 ** 19;
/** Scans and compactions stop at barriers all the time. Small blocks let others run meanwhile. */
const LOCKSTEP_THREADS = 128;
const [LEAST_SIDE, MOST_SIDE] = [16, 64];
const MAX_TREE_LEVELS = 11;
/** The parts of shared memory that tiles, search trees and the bits that a compaction keeps may take. */
const [TILES_SHARE, TREES_SHARE, KEPT_SHARE] = [5 / 12, 1 / 2, 1 / 4];
/** For a kernel that reads counts, whose bound on its rows may be loose. Idle blocks are not free. */
const MAX_COUNTED_WAVES = 16;
/** For blocks that fill search trees before they start. With a single wave, all would wait for the slowest. */
const MAX_COSTLY_WAVES = 4;

/** What is particular to each kind of schedule. */
type Choice<Each = Schedule> = Each extends Schedule ? Omit<Each, "target" | "searchTrees"> : never;

function accessesOf(loop: Loop): Access[] {
  const accesses = loop.body.filter((instruction) => instruction.kind === "load" || instruction.kind === "store");
  return loop.kind === "scan" ? [...accesses, loop] : accesses;
}

/** How many copies of `body` a thread may have. */
function affordableLanes(body: readonly Instruction[], target: SimtTarget): number {
  const { maxUnrolledSize = MAX_UNROLLED_SIZE, maxLanes = MAX_LANES } = target;
  return floorPowerOfTwo(clamp(maxUnrolledSize / gpuCodeSize(body), 1, maxLanes));
}

const bytesInShared = (dtype: DType, { sharedElementBytes = 1 }: SimtTarget): number =>
  Math.max(bytesPerElement(dtype), sharedElementBytes);

function usualLoop(body: readonly Instruction[], target: SimtTarget, width: number, lanes = LANES): LoopSchedule {
  return { width, unroll: clamp(affordableLanes(body, target) / width, 1, Math.max(2, lanes / width)) };
}

/** As many vectors as fit a thread's registers. */
function fullRegisters(width: number): LoopSchedule {
  return { width, unroll: Math.min(VECTORS_PER_THREAD, LANES_IN_REGISTERS / width) };
}

/** Where the lines of a matrix are no whole number of vectors, most vectors would be out of alignment. */
function alignedWidth(axes: readonly Axis[], widest: number): number {
  let width = widest;
  while ((constantOf(lastOf(axes).extent) ?? 0) % width !== 0) width /= 2;
  return width;
}

/** Whether `loop` loads whole vectors from an index that it has itself loaded. */
function gathersVectors({ axes, body }: Loop): boolean {
  const { uniform, vectorLoads } = splitIntoPhases(body, lastOf(axes).name);
  const isLoaded = (name: Name) => uniform.some((each) => each.kind === "toIndex" && each.name === name);
  return vectorLoads.some(({ index }) => namesIn(index).some(isLoaded));
}

/** The axis of the rows along which more of the loops' accesses are contiguous than along their own steps, if any. */
function contiguousRowAxis(axes: readonly Axis[], loops: readonly Loop[]): number | undefined {
  const contiguous = (loop: Loop, { name }: Axis): number =>
    accessesOf(loop).filter(({ index }) => constantOf(strideAlong(index, name)) === 1).length;
  const count = (axisOf: (loop: Loop) => Axis): number =>
    loops.reduce((sum, loop) => sum + contiguous(loop, axisOf(loop)), 0);
  const counts = axes.map((axis) => count(() => axis));
  const most = Math.max(...counts);
  return most > count((loop) => lastOf(loop.axes)) ? counts.indexOf(most) : undefined;
}

/** A staged line is one element longer than the side, so that a column lies in different banks. */
function tileShape(staged: readonly DType[], target: SimtTarget): TileShape {
  const bytes = staged.reduce((sum, dtype) => sum + bytesInShared(dtype, target), 0);
  let side = MOST_SIDE;
  while (side > LEAST_SIDE && side * (side + 1) * bytes > TILES_SHARE * target.sharedBytes) side /= 2;
  return { side, elementStride: 1, lineStride: side + 1 };
}

class Chooser {
  readonly #ranges: Ranges;

  constructor(
    readonly kernel: Kernel,
    readonly target: SimtTarget,
  ) {
    this.#ranges = new Ranges(kernel);
  }

  pointwise(): Choice {
    const { axes, body } = this.kernel;
    const rows: Loop = { kind: "map", axes, body: instructionsIn(body) };
    const [width, points] = [this.#naturalWidth(rows), this.#ranges.mostPoints(axes)];
    // A gather waits for memory twice, first for its index, and so has twice as much in flight.
    const lanes = gathersVectors(rows) ? 2 * LANES : LANES;
    const loop = points < MANY_ROWS ? { width, unroll: 1 } : usualLoop(rows.body, this.target, width, lanes);
    const [few, many] = [this.#blockOfLanes(width), this.#blockOfLanes(width * loop.unroll)];
    return points < Infinity
      ? { kind: "pointwise", loop, group: "block", geometry: { kind: "fixed", block: many } }
      : { kind: "pointwise", loop, group: "grid", geometry: { kind: "byRows", threshold: MANY_ROWS, few, many } };
  }

  tiled({ shape: tile }: Tiled): Choice {
    const inTile = this.kernel.body.find(isLoop) as Loop;
    const [width, lanes] = [this.#naturalWidth(inTile), tile.side ** 2 / this.target.blockThreads];
    const loop = { width, unroll: clamp(Math.min(lanes, affordableLanes(inTile.body, this.target)) / width, 1, 2) };
    return { kind: "tiled", tile, loop, geometry: { kind: "fixed", block: this.#blockOfLanes(lanes) } };
  }

  rows(): Choice {
    const loops = this.kernel.body.filter(isLoop);
    if (loops.some(({ kind }) => kind === "compact")) {
      // A step of a compaction is work enough for a thread.
      const loop = { width: 1, unroll: 1 };
      return { kind: "rows", loops: loops.map(() => loop), geometry: this.#alongSteps(loops, loop) };
    }
    const across = contiguousRowAxis(this.kernel.axes, loops);
    if (across !== undefined)
      return {
        kind: "rows",
        across,
        loops: loops.map(({ body }) => usualLoop(body, this.target, 1)),
        geometry: { kind: "alongRows" },
      };

    const natural = loops.map((loop) => this.#naturalWidth(loop));
    const widths = loops.map(({ axes }, i) => alignedWidth(axes, natural[i]));
    const geometry = this.#alongSteps(loops, fullRegisters(Math.max(...natural)));
    if (geometry.kind !== "fixed") {
      const inRegisters = this.#inRegisters(loops, widths);
      const usual = loops.map(({ body }, i) => usualLoop(body, this.target, widths[i]));
      return { kind: "rows", loops: usual, geometry, ...(inRegisters && { inRegisters }) };
    }
    // If one iteration takes the whole row, the compiler keeps in registers what several loops compute alike.
    const unrolled = loops.map(({ axes, body }, i) => {
      const width = widths[i];
      const needed = Math.ceil(this.#ranges.mostPoints(axes) / width / geometry.block.x);
      const most = (VECTORS_PER_THREAD * natural[i]) / width;
      return { width, unroll: clamp(Math.min(needed, affordableLanes(body, this.target) / width), 1, most) };
    });
    return { kind: "rows", loops: unrolled, geometry };
  }

  /** Gives trees to the searches of a sequence that all rows share, while there is room. */
  searchTrees(): Record<Name, number> {
    const trees: [Name, number][] = [];
    let room = TREES_SHARE * this.target.sharedBytes;
    for (const search of instructionsIn(this.kernel.body).filter((each) => each.kind === "search")) {
      const { name, buffer, index, length, guard } = search;
      if (guard || !isLaunchUniform(this.kernel, [...index, ...length])) continue;
      const levels = Math.min(Math.ceil(Math.log2((constantOf(length) ?? Infinity) + 1)), MAX_TREE_LEVELS);
      const bytes = bytesInShared(valueTypeOf(dtypeOf(this.kernel, buffer)), this.target) * 2 ** levels;
      if (levels === 0 || bytes > room) continue;
      room -= bytes;
      trees.push([name, levels]);
    }
    return Object.fromEntries(trees);
  }

  /** The width at which the widest elements fill a vector. With more lanes, a subgroup's accesses would have gaps. */
  #naturalWidth(loop: Loop): number {
    const { axes, body } = loop;
    const isAtomic = body.some((each) => each.kind === "store" && each.combiner && !this.#addsVectors(each, axes));
    const sizes = accessesOf(loop)
      .filter(({ index }) => (constantOf(strideAlong(index, lastOf(axes).name)) ?? 1) === 1)
      .map(({ buffer }) => bytesPerElement(dtypeOf(this.kernel, buffer)));
    if (sizes.length === 0 || isAtomic || loadsAfterStores(body).size > 0) return 1;
    const width = clamp(
      this.target.vectorBytes / Math.max(...sizes),
      1,
      Math.min(MAX_WIDTH, affordableLanes(body, this.target)),
    );
    return axes.length > 1 ? alignedWidth(axes, width) : width;
  }

  /** Whether an atomic `store` takes whole, aligned vectors. Lane by lane, a subgroup's accesses would have gaps. */
  #addsVectors({ buffer, index, combiner }: Instruction & { kind: "store" }, axes: readonly Axis[]): boolean {
    const [{ name }, dtype] = [lastOf(axes), dtypeOf(this.kernel, buffer)];
    if (!this.target.addsVectors || combiner !== "add" || !isFloat(dtype) || dtype === "float64") return false;
    const isAligned = ({ coefficient, factors }: Term) => factors.includes(name) || coefficient % 4 === 0;
    return constantOf(strideAlong(index, name)) === 1 && index.every(isAligned);
  }

  /** Each thread takes `lanes` rows at a time. */
  #blockOfLanes(lanes: number): BlockShape {
    const { blockThreads } = this.target;
    return { x: blockThreads, y: 1, rows: blockThreads * lanes };
  }

  /** Neighbouring threads take neighbouring steps. The block is fixed if the steps have a bound. */
  #alongSteps(loops: readonly Loop[], loop: LoopSchedule): Geometry {
    const isLockstep = loops.some(({ kind }) => kind === "scan" || kind === "compact");
    const keptBytes = loops.some(({ kind }) => kind === "compact")
      ? WORD_BITS * bytesInShared("int16", this.target)
      : 0;
    const fitting = floorPowerOfTwo((KEPT_SHARE * this.target.sharedBytes) / keptBytes);
    const maxThreads = Math.min(this.target.maxThreads, fitting, isLockstep ? LOCKSTEP_THREADS : Infinity);
    const geometry = { kind: "alongSteps", loop, maxThreads } as const;
    const steps = Math.max(...loops.map(({ axes }) => this.#ranges.mostPoints(axes)));
    return steps === Infinity ? geometry : { kind: "fixed", block: blockAlongSteps(geometry, this.target, steps) };
  }

  /** It pays if several loops go over a row in the same vectors. */
  #inRegisters(loops: readonly Loop[], widths: readonly number[]): LoopSchedule | undefined {
    const [{ extent }] = loops[0].axes;
    const { width, unroll } = fullRegisters(widths[0]);
    const suits = ({ kind, axes, body }: Loop, position: number): boolean =>
      kind !== "scan" &&
      axes.length === 1 &&
      JSON.stringify(axes[0].extent) === JSON.stringify(extent) &&
      widths[position] === width &&
      affordableLanes(body, this.target) >= unroll * width &&
      !body.some((instruction) => instruction.kind === "search");
    const pays = loops.length > 1 && isLaunchUniform(this.kernel, extent) && loops.every(suits);
    return pays ? { width, unroll } : undefined;
  }
}

export function choose(kernel: Kernel, target: SimtTarget): Schedule {
  const tiled = inTiles(kernel, (staged) => tileShape(staged, target));
  const chooser = new Chooser(normalize(tiled ? withStaged(tiled) : kernel), target);
  const choice = tiled ? chooser.tiled(tiled) : kernel.body.some(isLoop) ? chooser.rows() : chooser.pointwise();
  const searchTrees = chooser.searchTrees();
  const isCounted = readsCounts(kernel);
  const maxWaves = Object.keys(searchTrees).length > 0 ? MAX_COSTLY_WAVES : isCounted ? MAX_COUNTED_WAVES : undefined;
  return { ...choice, target, searchTrees, ...(maxWaves && { maxWaves }) };
}

/** The kernel, with its staged tiles among its buffers. */
function withStaged({ kernel, stagings }: Tiled): Kernel {
  const tiles = stagings.map(({ target, dtype }) => ({ name: target, dtype, written: false }));
  return { ...kernel, buffers: [...kernel.buffers, ...tiles] };
}
