// Chooses the group of threads that takes a row, and what each of them takes of its loops.

import type { Axis, Loop, Name } from "../../../kernel/kernel.js";
import { constantOf, strideAlong } from "../../../kernel/queries.js";
import { indexText } from "../../c-family/syntax.js";
import { accessesOf, lastOf, mostPoints } from "./analysis.js";
import {
  type Block,
  type BlockChoice,
  blockAlongRows,
  blockAlongSteps,
  clamp,
  PACKS_PER_WORKER,
  packsPerWorker,
} from "./geometry.js";
import type { InstructionText } from "./instructions.js";
import { LOCKSTEP_THREADS, MAX_THREADS } from "./preamble.js";
import { affordableLanes, alignedWidth, naturalWidth, type Sweep, usualPacks } from "./sweep.js";

/** The axis of the rows along which more of the loops' accesses are contiguous than along their own steps, if any. */
function contiguousRowAxis(axes: readonly Axis[], loops: readonly Loop[]): Axis | undefined {
  const contiguous = (loop: Loop, { name }: Axis): number =>
    accessesOf(loop).filter(({ index }) => constantOf(strideAlong(index, name)) === 1).length;
  const count = (axisOf: (loop: Loop) => Axis): number =>
    loops.reduce((sum, loop) => sum + contiguous(loop, axisOf(loop)), 0);
  let [best, most]: [Axis | undefined, number] = [undefined, count((loop) => lastOf(loop.axes))];
  for (const axis of axes) if (count(() => axis) > most) [best, most] = [axis, count(() => axis)];
  return best;
}

export type Packing = Pick<Sweep, "width" | "packs" | "isHeld">;

/** How a row whose length is not known is taken if it turns out to fit its threads' registers. */
export interface Holding {
  readonly length: Name;
  readonly packing: Packing;
}

/** How a row's loops are shared among a group of threads. */
interface Sharing {
  /** The axis of the rows along which neighbouring threads lie, if they don't lie along the steps. */
  readonly across?: Axis;
  /** The block, if it is known before the launch. Loops then unroll, and a row that fits is read only once. */
  readonly fixed?: Block;
  readonly maxThreads: number;
  readonly chooseBlock: BlockChoice;
  readonly holding?: Holding;
  packingOf(loop: Loop): Packing;
}

/** Neighbouring threads take neighbouring steps. The block is fixed if the steps are known. */
function alongSteps(loops: readonly Loop[], maxThreads: number, blockFor: (steps: number) => Block) {
  const steps = Math.max(...loops.map((loop) => mostPoints(loop.axes)));
  if (steps === Infinity) return { maxThreads, chooseBlock: (_: number, bound: number) => blockFor(bound) };
  const fixed = blockFor(steps);
  return { fixed, maxThreads: fixed.x * fixed.y, chooseBlock: () => fixed };
}

/** Holding pays if several loops go over a row in the same packs. Its length must be the same for all rows. */
function holdingOf(
  text: InstructionText,
  loops: readonly Loop[],
  packingOf: (loop: Loop) => Packing,
): Holding | undefined {
  const [{ axes }] = loops;
  const [length, { width }] = [indexText(axes[0].extent), packingOf(loops[0])];
  const packs = packsPerWorker(width);
  const suits = (loop: Loop): boolean =>
    loop.kind !== "scan" &&
    loop.axes.length === 1 &&
    indexText(loop.axes[0].extent) === length &&
    packingOf(loop).width === width &&
    affordableLanes(loop.body) >= packs * width &&
    !loop.body.some(({ kind }) => kind === "search");
  const isHeld = loops.length > 1 && text.isInvariant(length) && loops.every(suits);
  return isHeld ? { length, packing: { width, packs, isHeld } } : undefined;
}

export function shareLoops(text: InstructionText, axes: readonly Axis[], loops: readonly Loop[]): Sharing {
  if (loops.some(({ kind }) => kind === "compact")) {
    // A step of a compaction is work enough for a thread.
    const blockFor = (steps: number) => blockAlongSteps(steps, 1, LOCKSTEP_THREADS, 1);
    return { ...alongSteps(loops, LOCKSTEP_THREADS, blockFor), packingOf: () => ({ width: 1, packs: 1 }) };
  }
  const across = contiguousRowAxis(axes, loops);
  if (across) {
    const packingOf = ({ body }: Loop) => ({ width: 1, packs: usualPacks(body, 1) });
    return { across, maxThreads: MAX_THREADS, chooseBlock: blockAlongRows, packingOf };
  }
  const naturalWidthOf = (loop: Loop): number => naturalWidth(text, loop.axes, loop.body, accessesOf(loop));
  const widest = Math.max(...loops.map(naturalWidthOf));
  const most = loops.some(({ kind }) => kind === "scan") ? LOCKSTEP_THREADS : MAX_THREADS;
  const blocks = alongSteps(loops, most, (steps) => blockAlongSteps(steps, widest, most, packsPerWorker(widest)));
  const packingOf = (loop: Loop) => {
    const width = alignedWidth(loop.axes, naturalWidthOf(loop));
    if (!blocks.fixed) return { width, packs: usualPacks(loop.body, width) };
    const needed = Math.ceil(mostPoints(loop.axes) / width / blocks.fixed.x);
    const mostPacks = (PACKS_PER_WORKER * naturalWidthOf(loop)) / width;
    return { width, packs: clamp(Math.min(needed, affordableLanes(loop.body) / width), 1, mostPacks) };
  };
  return {
    ...blocks,
    packingOf,
    holding: blocks.fixed ? undefined : holdingOf(text, loops, packingOf),
  };
}
