import { bytesPerElement, type DType } from "../../../base/dtype.js";
import type { HostMemory } from "../../../device/memory/host.js";
import { sortKeyMacros } from "../../c-family/macros.js";
import { type Sort, type SortCall, sortOf } from "../../calls.js";
import type { Template } from "../backend.js";
import { addressOf, SCRATCH_BYTES } from "../call.js";
import SORT from "../native/sort.c.js";
import type { NativeQueue } from "../queue.js";
import { nativeUnit, type Unit } from "../unit.js";
import type { NativeRoutine } from "./routine.js";

/** From so many keys on, a sort in the background is worth another thread. */
const LONG_SORT = 2 ** 14;
const COST_PER_KEY = 200;

/** The bytes of working memory for each key of a row, as in native/sort.c. */
const BYTES_PER_KEY = 24;

const sortUnit = (dtype: DType): Unit => nativeUnit("sort", SORT, sortKeyMacros(dtype));

/** Calls a function that takes the arguments of native/sort.h, and needs `bytes` of working memory for each row. */
export function invokeOnRows(queue: NativeQueue, template: Template, work: Sort, bytes: number): void {
  const { dtype, rows, length, k, descending, keys, out } = work;
  const symbol = queue.instantiate(template, dtype);
  const values = queue.arguments;
  // Rows that are too long for a thread's own memory go a few at a time, one for each thread.
  const together = bytes <= SCRATCH_BYTES ? rows : Math.min(rows, queue.threads);
  const invoke = (workspace?: HostMemory): void => {
    for (let row = 0; row < rows; row += together) {
      values[0] = addressOf(keys as HostMemory) + row * length * bytesPerElement(dtype);
      values[1] = addressOf(out as HostMemory) + row * k * bytesPerElement("int64");
      values[2] = Math.min(together, rows - row);
      values[3] = length;
      values[4] = k;
      values[5] = Number(descending);
      values[6] = workspace ? addressOf(workspace) : 0;
      values[7] = bytes;
      queue.invoke(symbol, 8, rows * length >= LONG_SORT);
    }
  };
  if (bytes <= SCRATCH_BYTES) invoke();
  else queue.withScratch(together * bytes, invoke);
}

export const argsort = (): NativeRoutine<SortCall["attributes"]> => ({
  cost: ({ operands }) => operands[0].shape.reduce((cost, size) => cost * size, COST_PER_KEY),
  template: sortUnit,
  run(queue, call) {
    const work = sortOf(call);
    invokeOnRows(queue, sortUnit, work, work.length * BYTES_PER_KEY);
  },
});
