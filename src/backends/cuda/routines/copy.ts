// A copy as a kernel, which unlike the driver's does not end a batch, and can be stopped by a failed check.

import type { Memory } from "../../../device/backend.js";
import { addressOf } from "../gpu.js";
import type { Source } from "../modules.js";
import { PACK_BYTES } from "../render/geometry.js";
import { gridOf, type Library, librarySource, THREADS } from "./library.js";

/** A longer copy takes long enough to hide the end of a batch. */
const MOST_BYTES = 2 ** 24;

export const copySource = (): Source =>
  librarySource(`(u8* __restrict__ target, const u8* __restrict__ source, i64 bytes, const Failure* gate) {
  if (has_failed(gate)) return;
  typedef Pack<u8, ${PACK_BYTES}> Bytes;
  const i64 stride = (i64)gridDim.x * ${THREADS * PACK_BYTES};
  for (i64 first = ((i64)blockIdx.x * ${THREADS} + threadIdx.x) * ${PACK_BYTES}; first < bytes; first += stride) {
    if (first + ${PACK_BYTES} <= bytes) *(Bytes*)(target + first) = *(const Bytes*)(source + first);
    else for (i64 at = first; at < bytes; at++) target[at] = source[at];
  }
}`);

/** A record of failures, and the block that it lies in. */
interface Gate {
  readonly memory: Memory;
  readonly address: number;
}

export function copy(library: Library, target: Memory, source: Memory, bytes: number, gate?: Gate): void {
  const [to, from] = [addressOf(target), addressOf(source)];
  if (bytes === 0) return;
  if (!gate && (bytes > MOST_BYTES || library.gpu.batch.isEmpty)) library.gpu.copy(to, from, bytes);
  else
    library.launch("copy", copySource, gridOf(bytes / PACK_BYTES / THREADS), [to, from, bytes, gate?.address ?? 0], {
      reads: gate ? [source, gate.memory] : [source],
      writes: [target],
    });
}
