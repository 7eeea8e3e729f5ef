// The CPU under Node.js: the backend that `FULMEN_CPU` asks for, and the number of threads that it may use.

import { environmentChoice, warnOnce } from "../../base/environment.js";
import { CPU_BUSY_ROWS, type CpuKind } from "../../device/host-backend.js";
import { HostHeap } from "../../device/memory/host.js";
import { largeBlocks } from "../../device/memory/large-blocks.js";
import { TieredBackend } from "../../device/tiering.js";
import { nodeWorkers } from "../../host/builtins.js";
import { defaultThreads } from "../../host/processor.js";
import { CompilerError, systemToolchain } from "../../host/toolchain.js";
import { javaScriptNanoseconds } from "../../kernel/costs.js";
import { NativeBackend, nativeRoutine } from "../c/backend.js";
import { SHARED_COPY_BYTES } from "../c/routines/copy.js";
import { JsBackend, mayCompileJavaScript } from "../js/backend.js";
import { WasmBackend } from "../wasm/backend.js";

const heap = new HostHeap(largeBlocks);
const javascript = new JsBackend(heap);
let native: NativeBackend | undefined;
let wasm: WasmBackend | undefined;
let threadCount: number | undefined;

function threads(): number {
  threadCount ??= defaultThreads();
  return threadCount;
}

function openNative(): NativeBackend {
  native = new NativeBackend(heap, systemToolchain(), threads());
  return native;
}

export function spawnWorker(source: string, workerData: object, onFailure: () => void): void {
  const { Worker } = nodeWorkers();
  const text = `(${source})(require("node:worker_threads").workerData)`;
  new Worker(text, { eval: true, execArgv: [], env: {}, workerData }).on("error", onFailure).unref();
}

function openWasm(): WasmBackend {
  wasm ??= new WasmBackend(heap, javascript, { spawn: spawnWorker, threads: threads(), slackBytes: Infinity });
  return wasm;
}

const hasFirstTier = mayCompileJavaScript();

function choice(): string {
  const asked = environmentChoice("FULMEN_CPU", ["auto", "native", "wasm", "js"]);
  return asked === "auto" && !hasFirstTier ? "wasm" : asked;
}

/** Node may run without WebAssembly, or with too few addresses for its memory. */
function substitute(): WasmBackend | undefined {
  try {
    return openWasm();
  } catch {
    return undefined;
  }
}

/** Work starts as JavaScript, and moves to C once it is worth the compile, or without a compiler to WebAssembly. */
const openTiered = () =>
  new TieredBackend({
    heap,
    baseline: javascript,
    busyRows: CPU_BUSY_ROWS,
    leastCopyBytes: SHARED_COPY_BYTES,
    costsOf: javaScriptNanoseconds,
    routine: nativeRoutine,
    open: openNative,
    substitute,
    onError(error) {
      if (!(error instanceof CompilerError)) throw error;
      const kernels = native?.pool.isLoaded ? "CPU kernels that are not in the cache" : "CPU kernels";
      warnOnce("compiler", `${kernels} run as WebAssembly or JavaScript, which is slower: ${error.message}`);
    },
  });

export const cpu: CpuKind = {
  isNumbered: false,
  javascript,
  folding: () => (choice() === "wasm" ? openWasm() : javascript),

  open() {
    if (choice() === "js") return javascript;
    if (choice() === "wasm") return openWasm();
    if (choice() === "auto") return openTiered();
    try {
      return openNative();
    } catch (cause) {
      if (!(cause instanceof CompilerError)) throw cause;
      throw new CompilerError(`FULMEN_CPU is "native", but ${cause.message}`, { cause });
    }
  },

  threads,

  setThreads(count) {
    threadCount = count;
    native?.setThreads(count);
    wasm?.setThreads(count);
  },
};
