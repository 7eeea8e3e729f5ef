// Large blocks on Node. They are ordinary `ArrayBuffer`s, so they are freed with their thread and can never dangle.

import { ffi, ffiObstacle } from "../../host/ffi.js";
import { HostMemory, type LargeBlocks } from "./host.js";

const CACHE_LINE = 64;
const HUGE_PAGE = 2 ** 21;
const MADV_DONTNEED = 4;
const MADV_HUGEPAGE = 14;

let madvise: ((address: number, bytes: number, advice: number) => number) | undefined;

const usesHugePages = (bytes: number): boolean => process.platform === "linux" && bytes >= HUGE_PAGE;

/** Advice only: the block works the same if the kernel declines it. */
function advise(memory: HostMemory, advice: number): void {
  madvise ??= ffi().load(null).func("int madvise(uintptr_t address, size_t bytes, int advice)");
  madvise(memory.address, memory.bytes, advice);
}

/** Aligned for vector loads. On Linux the largest lie on huge pages, which makes their first touch far cheaper. */
export const largeBlocks: LargeBlocks = {
  minBytes: 2 ** 14,

  create(bytes) {
    if (ffiObstacle()) return undefined;
    const alignment = usesHugePages(bytes) ? HUGE_PAGE : CACHE_LINE;
    const buffer = new ArrayBuffer(bytes + alignment);
    const start = Number(ffi().address(buffer));
    const padding = (alignment - (start % alignment)) % alignment;
    const memory = new HostMemory(buffer, padding, bytes);
    memory.address = start + padding;
    if (usesHugePages(bytes)) advise(memory, MADV_HUGEPAGE);
    return memory;
  },

  destroy(memory) {
    // The buffer goes at some later collection, but its pages can go now.
    if (usesHugePages(memory.bytes) && !ffiObstacle()) advise(memory, MADV_DONTNEED);
  },
};
