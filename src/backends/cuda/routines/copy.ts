// A copy as a kernel, which unlike the driver's does not end a batch, and can be stopped by a failed check.

import type { Memory } from "../../../device/backend.js";
import { addressOf } from "../gpu.js";
import COPY from "../native/copy.cu.js";
import { TARGET } from "../target.js";
import { gridOf, type Library, THREADS, template } from "./library.js";

/** A longer copy takes long enough to hide the end of a batch. */
const MOST_BYTES = 2 ** 24;

export const copyFile = template(COPY, () => ({}));

/** `gate` is a record of failures. The copy is skipped if that is set. */
export function copy(library: Library, target: Memory, source: Memory, bytes: number, gate?: Memory): void {
  const [to, from] = [addressOf(target), addressOf(source)];
  if (bytes === 0) return;
  if (!gate && (bytes > MOST_BYTES || library.gpu.batch.isEmpty)) library.gpu.copy(to, from, bytes);
  else
    library.launch(
      copyFile(),
      "copy",
      gridOf(bytes / TARGET.vectorBytes / THREADS),
      [to, from, bytes, gate ? addressOf(gate) : 0],
      {
        reads: gate ? [source, gate] : [source],
        writes: [target],
      },
    );
}
