// A stable sort of rows. Keys become unsigned integers in the wanted order; short rows are ranked by counting, and
// long ones sorted by radix.

import { bytesPerElement, type DType, infinityBits, isFloat, isSigned } from "../../../base/dtype.js";
import type { HostMemory } from "../../../device/memory/host.js";
import { type SortCall, sortOf } from "../../calls.js";
import type { NativeBackend } from "../backend.js";
import { addressOf, SCRATCH_BYTES } from "../call.js";
import { supportUnit, type Unit } from "../unit.js";
import type { NativeRoutine } from "./routine.js";

/** From so many keys on, a sort in the background is worth another thread. */
const LONG_SORT = 2 ** 14;
const COST_PER_KEY = 200;

function orderOf(dtype: DType): string {
  if (!isFloat(dtype)) return isSigned(dtype) ? "return bits ^ SIGN;" : "return bits;";
  return `Key magnitude = bits & ~SIGN;
  return magnitude > 0x${infinityBits(dtype).toString(16)} ? (Key)-1 : bits & SIGN ? SIGN - magnitude : SIGN + magnitude;`;
}

/** The bytes of working memory for each key of a row. */
const BYTES_PER_KEY = 24;

/** The working memory that each row needs from the caller, since a thread's own is too small for it. */
export const workspaceBytes = (length: number): number =>
  length * BYTES_PER_KEY > SCRATCH_BYTES ? length * BYTES_PER_KEY : 0;

/** Takes the keys, the result, the rows, their length, whether to descend, and working memory or 0. */
export function sortUnit(dtype: DType): Unit {
  return supportUnit(
    () => (name) =>
      `typedef u${8 * bytesPerElement(dtype)} Key;
#define SIGN ((Key)1 << (8 * sizeof(Key) - 1))
enum { LONGEST_RANKED = 40, DIGITS = sizeof(Key) };

static inline Key order_of(Key bits) {
  ${orderOf(dtype)}
}

static void sort_by_rank(const Key *keys, i64 *out, i64 length) {
  for (int i = 0; i < length; i++) {
    int rank = 0;
    for (int j = 0; j < length; j++) rank += (keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i));
    out[rank] = i;
  }
}

static void sort_by_radix(Key *keys, Key *spare_keys, i64 *out, i64 *spare, i64 length) {
  i64 counts[DIGITS][256] = {0};
  for (i64 i = 0; i < length; i++)
    _Pragma("GCC unroll 8") for (int digit = 0; digit < DIGITS; digit++) counts[digit][keys[i] >> 8 * digit & 255]++;

  // A digit that all keys share needs no pass. The positions start where the passes will leave them in out.
  int digits[DIGITS], passes = 0;
  for (int digit = 0; digit < DIGITS; digit++)
    if (counts[digit][keys[0] >> 8 * digit & 255] < length) digits[passes++] = digit;
  i64 *from = passes % 2 ? spare : out, *to = passes % 2 ? out : spare;
  for (i64 i = 0; i < length; i++) from[i] = i;

  for (int pass = 0; pass < passes; pass++) {
    i64 *next = counts[digits[pass]];
    for (i64 bucket = 0, start = 0; bucket < 256; bucket++) {
      i64 count = next[bucket];
      next[bucket] = start, start += count;
    }
    for (i64 i = 0, shift = 8 * digits[pass]; i < length; i++) {
      i64 place = next[keys[i] >> shift & 255]++;
      spare_keys[place] = keys[i], to[place] = from[i];
    }
    Key *sorted_keys = spare_keys;
    i64 *sorted = to;
    spare_keys = keys, keys = sorted_keys, to = from, from = sorted;
  }
}

static void sort_rows(const void *context, i64 begin, i64 end, void *scratch) {
  const f64 *arguments = ((const Call *)context)->arguments;
  const i64 length = arguments[3];
  const Key flip = arguments[4] ? -1 : 0;
  for (i64 row = begin; row < end; row++) {
    const Key *source = (const Key *)POINTER(arguments[0]) + row * length;
    i64 *out = (i64 *)POINTER(arguments[1]) + row * length;
    i64 *spare = arguments[5] ? (i64 *)POINTER(arguments[5]) + row * length * ${BYTES_PER_KEY / 8} : scratch;
    Key *keys = (Key *)(spare + length);
    for (i64 i = 0; i < length; i++) keys[i] = order_of(source[i]) ^ flip;
    if (length <= LONGEST_RANKED) sort_by_rank(keys, out, length);
    else sort_by_radix(keys, keys + length, out, spare, length);
  }
}

void ${name}(const Call *call) {
  f64 rows = call->arguments[2], length = call->arguments[3];
  distribute(call, sort_rows, call, rows, 1, rows * length * 30);
}`,
  );
}

function sort(native: NativeBackend, call: SortCall): void {
  const { dtype, rows, length, descending, keys, out } = sortOf(call);
  const symbol = native.instantiate(sortUnit, dtype);
  const values = native.argumentsFor(symbol);
  // Long rows go a few at a time, one for each thread, to bound the working memory.
  const bytes = workspaceBytes(length);
  const together = bytes === 0 ? rows : Math.min(rows, native.threads);
  const sortRows = (workspace?: HostMemory): void => {
    for (let row = 0; row < rows; row += together) {
      values[0] = addressOf(keys as HostMemory) + row * length * bytesPerElement(dtype);
      values[1] = addressOf(out as HostMemory) + row * length * bytesPerElement("int64");
      values[2] = Math.min(together, rows - row);
      values[3] = length;
      values[4] = Number(descending);
      values[5] = workspace ? addressOf(workspace) : 0;
      native.invoke(symbol, 6, rows * length >= LONG_SORT);
    }
  };
  if (bytes === 0) sortRows();
  else native.withScratch(together * bytes, sortRows);
}

export const argsort = (): NativeRoutine => ({
  cost: ({ operands }) => operands[0].shape.reduce((cost, size) => cost * size, COST_PER_KEY),
  symbol: (native, { operands }) => native.instantiate(sortUnit, operands[0].dtype),
  run: sort,
});
