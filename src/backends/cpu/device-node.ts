// The CPU under Node.js: the backend that `FULMEN_CPU` asks for, and the number of threads that it may use.

import { availableParallelism } from "node:os";
import { environmentChoice } from "../../base/environment.js";
import type { CpuKind } from "../../device/host-backend.js";
import { HostHeap } from "../../device/memory/host.js";
import { largeBlocks } from "../../device/memory/large-blocks.js";
import { CompilerError, systemToolchain } from "../../host/toolchain.js";
import { NativeBackend } from "../c/backend.js";
import { JsBackend } from "../js/backend.js";
import { TieredBackend } from "./tiered.js";

const heap = new HostHeap(largeBlocks);
let native: NativeBackend | undefined;
let threads = availableParallelism();

function openNative(): NativeBackend {
  native = new NativeBackend(heap, systemToolchain(), threads);
  return native;
}

export const cpu: CpuKind = {
  isNumbered: false,
  count: () => 1,
  javascript: new JsBackend(heap),

  open() {
    const choice = environmentChoice("FULMEN_CPU", ["auto", "native", "js"]);
    if (choice === "js") return new JsBackend(heap);
    if (choice === "auto") return new TieredBackend(heap, openNative);
    try {
      return openNative();
    } catch (cause) {
      if (!(cause instanceof CompilerError)) throw cause;
      throw new CompilerError(`FULMEN_CPU is "native", so CC must name a working C compiler: ${cause.message}`, {
        cause,
      });
    }
  },

  threads: () => threads,

  setThreads(count) {
    threads = count;
    native?.setThreads(count);
  },
};
