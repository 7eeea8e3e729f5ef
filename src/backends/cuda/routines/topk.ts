import { bytesPerElement, type DType } from "../../../base/dtype.js";
import type { Memory } from "../../../device/backend.js";
import type { Routine, Signature } from "../../../device/routine.js";
import { sortKeyMacros } from "../../c-family/macros.js";
import { fusesTopk, likelySortOf, type Sort, type SortCall, type SortSizes, sortOf } from "../../calls.js";
import { addressOf } from "../gpu.js";
import TOPK from "../native/topk.cu.js";
import { TARGET } from "../target.js";
import { exactGrid, gridOf, type Library, THREADS, template } from "./library.js";
import { denseCopyFile } from "./matmul.js";
import { sort } from "./sort.js";

/** The threads that share a chunk, the keys that each holds, and the most that they can choose. */
const BY_BLOCK = { threads: THREADS, items: 32, maxK: 1024 };
const BY_WARP = [8, 32].map((items) => ({ threads: TARGET.subgroupSize, items, maxK: 256 }));

const groupFor = ({ length, k }: SortSizes) =>
  BY_WARP.find(({ threads, items, maxK }) => length <= threads * items && k <= maxK) ?? BY_BLOCK;

export const topkFile = template(
  TOPK,
  (dtype: DType, threads: number, items: number, maxK: number) => ({
    ...sortKeyMacros(dtype),
    GROUP_WARPS: threads / TARGET.subgroupSize,
    ITEMS: items,
    MAX_K: maxK,
  }),
  { hasDraft: true },
);

/** `candidates` has the addresses of a round's keys and of their positions, in `source`. */
function select(library: Library, work: Sort, source: Memory, candidates: readonly number[], length: number): void {
  const { dtype, rows, k, descending, out } = work;
  const { threads, items, maxK } = groupFor(work);
  const chunks = Math.ceil(length / (threads * items));
  const keptLength = (chunks - 1) * k + Math.min(k, length - (chunks - 1) * threads * items);
  const round = (target: Memory, keys: number, positions: number): void => {
    const values = [...candidates, keys, positions, rows, length, keptLength, k, Number(descending)];
    const grid = exactGrid((rows * chunks * threads) / THREADS);
    library.launch(topkFile(dtype, threads, items, maxK), "topk", grid, values, { reads: [source], writes: [target] });
  };
  if (chunks === 1) round(out, 0, addressOf(out));
  else
    library.withWorkspace(
      [rows * keptLength * bytesPerElement(dtype), rows * keptLength * 8],
      (kept, [keys, positions]) => {
        round(kept, keys, positions);
        select(library, work, kept, [keys, positions], keptLength);
      },
    );
}

function sortAndSlice(library: Library, work: Sort): void {
  const { rows, length, k, out } = work;
  library.withScratch(8 * rows * length, (order) => {
    sort(library, { ...work, k: length, out: order });
    const values = [addressOf(order), 0, length, 1, addressOf(out), rows * k, rows, k];
    const uses = { reads: [order], writes: [out] };
    library.launch(denseCopyFile("int64"), "dense_copy", gridOf((rows * k) / THREADS), values, uses);
  });
}

export function topk(signature: Signature, library: Library): Routine | undefined {
  if (fusesTopk(signature)) return undefined;
  return {
    prepare() {
      const likely = likelySortOf(signature);
      const { threads, items, maxK } = groupFor(likely);
      if (likely.k <= maxK) library.prefetch(topkFile(likely.dtype, threads, items, maxK));
    },
    run(call: SortCall) {
      const work = sortOf(call);
      if (work.k > BY_BLOCK.maxK) sortAndSlice(library, work);
      else select(library, work, work.keys, [addressOf(work.keys), 0], work.length);
    },
  };
}
