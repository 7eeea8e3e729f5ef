import { bytesPerElement } from "../../../base/dtype.js";
import type { Memory } from "../../../device/backend.js";
import type { Routine, Signature } from "../../../device/routine.js";
import { sortKeyMacros } from "../../c-family/macros.js";
import { type Sort, type SortCall, sortOf } from "../../calls.js";
import { addressOf } from "../gpu.js";
import SORT from "../native/sort.cu.js";
import { gridOf, type Library, THREADS, template } from "./library.js";

/** Rows up to this length take a single kernel. */
const FIRST_RUN = 128;

export const sortFile = template(SORT, sortKeyMacros);

function sort(library: Library, { dtype, rows, length, descending, keys, out }: Sort): void {
  const count = rows * length;
  const grid = gridOf(count / THREADS);
  const sortFirstRuns = (runKeys: number, positions: number, writes: Memory[]): void => {
    const values = [addressOf(keys), runKeys, positions, count, length, Number(descending)];
    library.launch(sortFile(dtype), "sort_runs", grid, values, { reads: [keys], writes });
  };
  const runs: number[] = [];
  for (let run = FIRST_RUN; run < length; run *= 2) runs.push(run);
  if (runs.length === 0) {
    sortFirstRuns(0, addressOf(out), [out]);
    return;
  }

  const keyBytes = count * bytesPerElement(dtype);
  library.withScratch(8 * count + 2 * keyBytes, (scratch) => {
    const spare = addressOf(scratch);
    const sides = [
      [spare + 8 * count, addressOf(out)],
      [spare + 8 * count + keyBytes, spare],
    ] as const;
    // Each pass moves to the other side, and the last ends on that of `out`.
    let side = runs.length % 2;
    sortFirstRuns(sides[side][0], sides[side][1], [out, scratch]);
    for (const run of runs) {
      const values = [...sides[side], ...sides[1 - side], count, length, run];
      library.launch(sortFile(dtype), "merge_runs", grid, values, { reads: [], writes: [out, scratch] });
      side = 1 - side;
    }
  });
}

export const argsort = (_: Signature, library: Library): Routine => ({
  run: (call: SortCall) => sort(library, sortOf(call)),
});
