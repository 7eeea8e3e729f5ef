import { decodeElements } from "../../base/elements.js";
import type { HostMemory } from "../../device/memory/host.js";
import type { Routine } from "../../device/routine.js";
import type { Literal } from "../../kernel/scalar-ops.js";
import { type SortCall, sortOf } from "../calls.js";

/** Orders keys with NaN as the greatest. */
function compareKeys(a: Literal, b: Literal): number {
  if (a < b) return -1;
  if (a > b) return 1;
  return Number(Number.isNaN(a)) - Number(Number.isNaN(b));
}

/** A stable merge sort, since V8's own takes no comparison from 2^27 elements on. Gives whichever array has the result. */
function mergeSort(order: Uint32Array, spare: Uint32Array, precedes: (i: number, j: number) => boolean): Uint32Array {
  let [from, to] = [order, spare];
  for (let run = 1; run < from.length; run *= 2) {
    for (let first = 0; first < from.length; first += 2 * run) {
      const middle = Math.min(first + run, from.length);
      const end = Math.min(middle + run, from.length);
      for (let at = first, left = first, right = middle; at < end; at++) {
        const takesRight = right < end && (left === middle || precedes(from[right], from[left]));
        to[at] = from[takesRight ? right++ : left++];
      }
    }
    [from, to] = [to, from];
  }
  return from;
}

function sort(call: SortCall): void {
  const { dtype, rows, length, descending, keys, out } = sortOf(call);
  const stored = (keys as HostMemory).view(dtype).subarray(0, rows * length);
  const values = decodeElements(stored, dtype);
  const positions = (out as HostMemory).view("int64");
  const direction = descending ? -1 : 1;
  const [order, spare] = [new Uint32Array(length), new Uint32Array(length)];
  for (let start = 0; start < values.length; start += length) {
    for (let i = 0; i < length; i++) order[i] = i;
    const sorted = mergeSort(order, spare, (i, j) => direction * compareKeys(values[start + i], values[start + j]) < 0);
    for (let i = 0; i < length; i++) positions[start + i] = BigInt(sorted[i]);
  }
}

export const argsort = (): Routine => ({ run: sort });
