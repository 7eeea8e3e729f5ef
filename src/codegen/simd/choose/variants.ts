// Other schedules for a tuner to try. They differ in how memory is used, and group every sum as the chosen one does.

import type { Schedule, VectorLoop } from "../schedule.js";

const withLoops = (schedule: Schedule, changed: Partial<VectorLoop>): Schedule => ({
  ...schedule,
  versions: schedule.versions.map((version) => ({
    ...version,
    rows: version.rows && { ...version.rows, ...changed },
    loops: version.loops.map((loop) => ({ ...loop, ...changed })),
  })),
});

/** Whether prefetches and streaming stores pay depends on the processor, so each is tried without. */
export function variantsOf(chosen: Schedule): Schedule[] {
  const loops = chosen.versions.flatMap(({ rows, loops }) => (rows ? [rows] : loops));
  let all = [chosen];
  for (const [list, without] of [
    ["prefetches", { prefetches: [] }],
    ["streamed", { streamed: [], alignmentPeel: undefined }],
  ] as const) {
    if (loops.some((loop) => loop[list].length > 0)) all = [...all, ...all.map((each) => withLoops(each, without))];
  }
  return all.slice(1);
}
