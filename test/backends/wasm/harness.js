// WebAssembly backends, each with a heap of its own.

import { setFlagsFromString } from "node:v8";
import { spawnWorker } from "../../../dist/backends/cpu/device-node.js";
import { JsBackend } from "../../../dist/backends/js/backend.js";
import { WasmBackend } from "../../../dist/backends/wasm/backend.js";
import { HostHeap } from "../../../dist/device/memory/host.js";

process.env.FULMEN_CHECK_PASSES = "1";

export function openWasm(options = {}) {
  const heap = new HostHeap();
  return new WasmBackend(heap, new JsBackend(heap), { threads: 1, slackBytes: Infinity, ...options });
}

/** It has more threads than most test machines have cores, so that some are late. */
export const threaded = openWasm({ spawn: spawnWorker, threads: 3 });

if (!threaded.describe().includes("relaxed")) setFlagsFromString("--experimental-wasm-relaxed-simd");

/** It has relaxed SIMD, and a memory that is not shared, whose blocks move all the time. */
export const restless = openWasm({ slackBytes: 2 ** 12 });
