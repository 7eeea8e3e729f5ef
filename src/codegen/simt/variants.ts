// Other schedules for a tuner to try. Each thread of a row takes the same steps in the same order, so no sum changes.

import type { BlockShape, PointwiseSchedule, Schedule } from "./schedule.js";

/** A thread's registers hold no more lanes in flight than this. */
const MOST_LANES = 32;
/** Fewer blocks at once keep their rows in the cache from one loop to the next. */
const WAVES = [0.5, 1, 4];

function withUnroll(schedule: PointwiseSchedule, unroll: number): PointwiseSchedule {
  const { geometry, loop } = schedule;
  const resized = (block: BlockShape) => ({ ...block, rows: block.x * loop.width * unroll });
  const changed = { ...schedule, loop: { ...loop, unroll } };
  if (geometry.kind === "fixed") return { ...changed, geometry: { ...geometry, block: resized(geometry.block) } };
  return geometry.kind === "byRows" ? { ...changed, geometry: { ...geometry, many: resized(geometry.many) } } : changed;
}

export function variantsOf(chosen: Schedule): Schedule[] {
  // Such a launch has only a bound on its rows, or its blocks are costly to start.
  if (chosen.maxWaves) return [];
  if (chosen.kind !== "pointwise") return WAVES.map((maxWaves) => ({ ...chosen, maxWaves }));
  const { width, unroll } = chosen.loop;
  const unrolls = [unroll >> 1, 2 * unroll].filter((each) => each >= 1 && each * width <= MOST_LANES);
  return [...unrolls.map((each) => withUnroll(chosen, each)), { ...chosen, maxWaves: 1 }];
}
