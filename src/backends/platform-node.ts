// The devices that Node.js can reach.

import type { Platform } from "../device/backend.js";
import { HostHeap } from "../device/memory/host.js";
import { largeBlocks } from "../device/memory/large-blocks.js";
import { Cpu } from "./cpu/cpu.js";
import { gpuCount } from "./cuda/api/driver.js";
import { CudaBackend } from "./cuda/backend.js";
import { JsBackend } from "./js/backend.js";

const heap = new HostHeap(largeBlocks);
const cpu = new Cpu(heap);
// A backend of its own, so that a check which fails while folding is not taken for one of a running program.
const javascript = new JsBackend(heap);
const gpus: CudaBackend[] = [];

export const platform: Platform = {
  cpu: () => cpu.backend,
  javascript: () => javascript,
  gpu: (ordinal) => (gpus[ordinal] ??= new CudaBackend(ordinal)),
  gpuCount,
  threads: () => cpu.threads,
  setThreads: (count) => cpu.setThreads(count),
};
