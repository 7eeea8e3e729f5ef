// A stable merge sort in which each element finds its own place: first in a short run, by counting the elements that
// belong before it, and then in runs of twice the length, by a binary search of the other half.

import { bytesPerElement, type DType, infinityBits, isFloat, isSigned } from "../../../base/dtype.js";
import type { Memory } from "../../../device/backend.js";
import type { Routine, Signature } from "../../../device/routine.js";
import { type Sort, type SortCall, sortOf } from "../../calls.js";
import { addressOf } from "../gpu.js";
import type { Source } from "../modules.js";
import { gridOf, type Library, librarySource, THREADS } from "./library.js";

/** Rows up to this length take a single kernel. */
const FIRST_RUN = 128;

/** The unsigned integer of an element's size, whose order stands for that of the elements. */
const keyType = (dtype: DType): string => `u${8 * bytesPerElement(dtype)}`;

function ascendingKey(dtype: DType): string {
  if (!isSigned(dtype)) return "bits";
  if (!isFloat(dtype)) return "bits ^ SIGN";
  return `(bits & ~SIGN) > 0x${infinityBits(dtype).toString(16)} ? ~(Key)0 : bits & SIGN ? SIGN - (bits & ~SIGN) : SIGN + bits`;
}

const EACH_ELEMENT = `for (i64 element = (i64)blockIdx.x * ${THREADS} + threadIdx.x; element < count; element += (i64)gridDim.x * ${THREADS})`;

export const firstRunsSource = (dtype: DType): Source =>
  librarySource(`(const ${keyType(dtype)}* __restrict__ input, ${keyType(dtype)}* __restrict__ keys, i64* __restrict__ positions,
    i64 count, i64 length, i64 descending) {
  typedef ${keyType(dtype)} Key;
  [[maybe_unused]] constexpr Key SIGN = (Key)1 << (8 * sizeof(Key) - 1);
  const auto key_at = [&](i64 at) -> Key {
    const Key bits = input[at];
    return (${ascendingKey(dtype)}) ^ -descending;
  };
  ${EACH_ELEMENT} {
    const i64 position = element % length;
    const int own = position % ${FIRST_RUN}, size = min(length - (position - own), ${FIRST_RUN}LL);
    const i64 first = element - own;
    const Key key = key_at(element);
    int rank = 0;
    for (int other = 0; other < size; other++) {
      const Key rival = key_at(first + other);
      rank += rival < key || (rival == key && other < own);
    }
    if (keys) keys[first + rank] = key;
    positions[first + rank] = position;
  }
}`);

export const mergeSource = (dtype: DType): Source =>
  librarySource(`(const ${keyType(dtype)}* __restrict__ keys, const i64* __restrict__ positions,
    ${keyType(dtype)}* __restrict__ merged_keys, i64* __restrict__ merged_positions, i64 count, i64 length, i64 run) {
  ${EACH_ELEMENT} {
    const i64 place = element % length, row = element - place;
    const i64 own = place & -run, other = own ^ run, size = max(0LL, min(run, length - other));
    const auto key = keys[element];
    const auto read = [&](i64 at) { return keys[row + other + at]; };
    // Of equal keys, those of the earlier run come first.
    const i64 before = other < own ? bisect<true>(read, size, key, 0, size) : bisect<false>(read, size, key, 0, size);
    const i64 target = row + min(own, other) + (place - own) + before;
    merged_keys[target] = key;
    merged_positions[target] = positions[element];
  }
}`);

function sort(library: Library, { dtype, rows, length, descending, keys, out }: Sort): void {
  const count = rows * length;
  const grid = gridOf(count / THREADS);
  const sortFirstRuns = (runKeys: number, positions: number, writes: Memory[]): void => {
    const values = [addressOf(keys), runKeys, positions, count, length, Number(descending)];
    library.launch(`first runs ${dtype}`, () => firstRunsSource(dtype), grid, values, { reads: [keys], writes });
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
      library.launch(`merge ${dtype}`, () => mergeSource(dtype), grid, values, { reads: [], writes: [out, scratch] });
      side = 1 - side;
    }
  });
}

export const argsort = (_: Signature, library: Library): Routine => ({
  run: (call: SortCall) => sort(library, sortOf(call)),
});
