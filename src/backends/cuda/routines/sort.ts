import { bytesPerElement, type DType } from "../../../base/dtype.js";
import type { Memory } from "../../../device/backend.js";
import type { Routine, Signature } from "../../../device/routine.js";
import { sortKeyMacros } from "../../c-family/macros.js";
import { likelySortOf, type Sort, type SortCall, type SortSizes, sortOf } from "../../calls.js";
import { addressOf } from "../gpu.js";
import RADIX_SORT from "../native/radix-sort.cu.js";
import SORT from "../native/sort.cu.js";
import { TARGET } from "../target.js";
import { exactGrid, gridOf, type Library, THREADS, template } from "./library.js";

/** Rows up to this length take a single kernel. */
const FIRST_RUN = 128;

export const sortFile = template(SORT, sortKeyMacros);
export const radixSortFile = template(RADIX_SORT, sortKeyMacros, { hasDraft: true });

function mergeSort(library: Library, { dtype, rows, length, descending, keys, out, sorted }: Sort): void {
  const count = rows * length;
  const grid = gridOf(count / THREADS);
  const results = sorted ? [out, sorted] : [out];
  const sortedAfter = (run: number): number => (sorted && run >= length ? addressOf(sorted) : 0);
  const sortFirstRuns = (runKeys: number, positions: number, writes: Memory[]): void => {
    const values = [addressOf(keys), runKeys, positions, sortedAfter(FIRST_RUN), count, length, Number(descending)];
    library.launch(sortFile(dtype), "sort_runs", grid, values, { reads: [keys], writes });
  };
  const runs: number[] = [];
  for (let run = FIRST_RUN; run < length; run *= 2) runs.push(run);
  if (runs.length === 0) {
    sortFirstRuns(0, addressOf(out), results);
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
      const values = [...sides[side], ...sides[1 - side], addressOf(keys), sortedAfter(2 * run), count, length, run];
      library.launch(sortFile(dtype), "merge_runs", grid, values, { reads: [keys], writes: [...results, scratch] });
      side = 1 - side;
    }
  });
}

/** As in native/radix-sort.cu. */
const RADIX = 256;
const tileOf = (dtype: DType): number => THREADS * (bytesPerElement(dtype) === 8 ? 8 : 16);

function radixSort(library: Library, { dtype, rows, length, descending, keys, out, sorted }: Sort): void {
  const [file, keyBytes, tiles] = [radixSortFile(dtype), bytesPerElement(dtype), Math.ceil(length / tileOf(dtype))];
  const count = rows * length;
  const sizes = [keyBytes * count, 4 * count, keyBytes * count, 4 * count, 4 * rows * RADIX * tiles, 4 * rows * RADIX];
  library.withWorkspace(sizes, (workspace, [keysA, positionsA, keysB, positionsB, counts, totals]) => {
    const sides = [
      [keysA, positionsA],
      [keysB, positionsB],
    ];
    const uses = { reads: [keys], writes: sorted ? [out, sorted, workspace] : [out, workspace] };
    const ends = [addressOf(keys), addressOf(out), sorted ? addressOf(sorted) : 0];
    for (let byte = 0; byte < keyBytes; byte++) {
      const [from, to] = [byte === 0 ? [addressOf(keys), 0] : sides[byte % 2], sides[1 - (byte % 2)]];
      const pass = [...from, ...to, ...ends, counts, totals, rows, length, tiles, byte, Number(descending)];
      library.launch(file, "count_digits", exactGrid(rows * tiles), pass, uses);
      library.launch(file, "scan_counts", exactGrid((rows * RADIX * TARGET.subgroupSize) / THREADS), pass, uses);
      library.launch(file, "move_keys", exactGrid(rows * tiles), pass, uses);
    }
  });
}

/** A radix sort takes three launches for each byte, and needs long rows to fill its tiles. Its positions have 32 bits. */
function suitsRadix({ dtype, rows, length }: SortSizes): boolean {
  const passes = bytesPerElement(dtype);
  return length >= 2 ** 11 * passes && rows * length >= 2 ** 15 * passes && length < 2 ** 32;
}

export const sort = (library: Library, work: Sort): void => (suitsRadix(work) ? radixSort : mergeSort)(library, work);

export const argsort = (signature: Signature, library: Library): Routine => ({
  prepare() {
    const likely = likelySortOf(signature);
    library.prefetch((suitsRadix(likely) ? radixSortFile : sortFile)(likely.dtype));
  },
  run: (call: SortCall) => sort(library, sortOf(call)),
});
