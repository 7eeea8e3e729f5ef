// `argsort` and `topk`, by a merge sort. Where few items are wanted, passes that keep the first of each run come before it.

import { bytesPerElement, type DType, infinityBits, isFloat, isSigned } from "../../../base/dtype.js";
import type { Memory } from "../../../device/backend.js";
import type { Routine, Signature } from "../../../device/routine.js";
import { fusesTopk, type Sort, type SortCall, sortOf } from "../../calls.js";
import type { Gpu } from "../gpu.js";
import MERGE_RUNS from "../native/merge-runs.wgsl.js";
import SORT_RUNS from "../native/sort-runs.wgsl.js";
import { type Queue, routineOf } from "./queue.js";

const SOURCES = { sort: { name: "sort runs", text: SORT_RUNS }, merge: { name: "merge runs", text: MERGE_RUNS } };
const [THREADS, ITEMS] = [256, 1024];

interface Pass {
  readonly kind: keyof typeof SOURCES;
  /** The items of a row before and after it. */
  readonly length: number;
  readonly kept: number;
  readonly run: number;
  /** How many items of a run stay. */
  readonly k: number;
}

function passesOf({ length: whole, k }: Sort): Pass[] {
  const passes: Pass[] = [];
  let length = whole;
  while (length > ITEMS && 2 * k <= ITEMS) {
    const kept = Math.floor(length / ITEMS) * k + Math.min(length % ITEMS, k);
    passes.push({ kind: "sort", length, kept, run: ITEMS, k });
    length = kept;
  }
  const add = (kind: Pass["kind"], run: number, sorted: number) =>
    passes.push({ kind, length, kept: sorted >= length ? k : length, run, k: run });
  const first = Math.min(2 ** Math.ceil(Math.log2(length)), ITEMS);
  add("sort", first, first);
  for (let run = first; run < length; run *= 2) add("merge", run, 2 * run);
  return passes;
}

/** The constants of native/sort-items.wgsl. Of infinity it takes the first 32 bits. */
function keyConstants(dtype: DType) {
  const bits = 8 * bytesPerElement(dtype);
  const infinity = isFloat(dtype) ? Number((infinityBits(dtype) << 32n) >> BigInt(bits)) : 0;
  return { KEY_BITS: bits, IS_SIGNED: isSigned(dtype), INFINITY: infinity };
}

function sort(queue: Queue, call: SortCall): void {
  const work = sortOf(call);
  const [{ dtype, rows, descending, keys, out }, passes] = [work, passesOf(work)];
  function launch(i: number, from: Memory, to: Memory): void {
    const { kind, ...sizes } = passes[i];
    const { length, run } = sizes;
    queue.launch({
      source: SOURCES[kind],
      constants: { THREADS, ITEMS, ...keyConstants(dtype), IS_FIRST: i === 0, IS_LAST: i === passes.length - 1 },
      buffers: { source: { memories: [from] }, out: { memories: [to], isWritten: true } },
      args: { rows, ...sizes, flip: descending ? -1 : 0 },
      workgroups: Math.ceil(
        kind === "sort" ? (rows * Math.ceil(length / run) * run) / ITEMS : (rows * length) / THREADS,
      ),
    });
  }
  if (passes.length === 1) {
    launch(0, keys, out);
    return;
  }
  const bytes = rows * passes[0].kept * (bytesPerElement(dtype) === 8 ? 12 : 8);
  queue.withScratch(bytes, (even) =>
    queue.withScratch(bytes, (odd) => {
      const targetOf = (i: number): Memory => (i === passes.length - 1 ? out : i % 2 ? odd : even);
      for (const i of passes.keys()) launch(i, i === 0 ? keys : targetOf(i - 1), targetOf(i));
    }),
  );
}

export const argsort = (_: Signature, gpu: Gpu): Routine => routineOf(gpu, sort);

export const topk = (signature: Signature, gpu: Gpu): Routine | undefined =>
  fusesTopk(signature) ? undefined : routineOf(gpu, sort);
