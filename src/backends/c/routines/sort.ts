import { bytesPerElement, type DType } from "../../../base/dtype.js";
import type { HostMemory } from "../../../device/memory/host.js";
import { sortKeyMacros } from "../../c-family/macros.js";
import { type SortCall, sortOf } from "../../calls.js";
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

/** The working memory that each row needs from the caller, since a thread's own is too small for it. */
export const workspaceBytes = (length: number): number =>
  length * BYTES_PER_KEY > SCRATCH_BYTES ? length * BYTES_PER_KEY : 0;

export const sortUnit = (dtype: DType): Unit => nativeUnit("sort", SORT, sortKeyMacros(dtype));

function sort(queue: NativeQueue, call: SortCall): void {
  const { dtype, rows, length, descending, keys, out } = sortOf(call);
  const symbol = queue.instantiate(sortUnit, dtype);
  const values = queue.arguments;
  // Long rows go a few at a time, one for each thread, to bound the working memory.
  const bytes = workspaceBytes(length);
  const together = bytes === 0 ? rows : Math.min(rows, queue.threads);
  const sortRows = (workspace?: HostMemory): void => {
    for (let row = 0; row < rows; row += together) {
      values[0] = addressOf(keys as HostMemory) + row * length * bytesPerElement(dtype);
      values[1] = addressOf(out as HostMemory) + row * length * bytesPerElement("int64");
      values[2] = Math.min(together, rows - row);
      values[3] = length;
      values[4] = Number(descending);
      values[5] = workspace ? addressOf(workspace) : 0;
      queue.invoke(symbol, 6, rows * length >= LONG_SORT);
    }
  };
  if (bytes === 0) sortRows();
  else queue.withScratch(together * bytes, sortRows);
}

export const argsort = (): NativeRoutine => ({
  cost: ({ operands }) => operands[0].shape.reduce((cost, size) => cost * size, COST_PER_KEY),
  symbol: (queue, { operands }) => queue.instantiate(sortUnit, operands[0].dtype),
  run: sort,
});
