// The devices of any JavaScript host, such as a browser.

import type { Platform } from "../device/backend.js";
import { HostHeap } from "../device/memory/host.js";
import { JsBackend } from "./js/backend.js";

const heap = new HostHeap();
const cpu = new JsBackend(heap);
// A backend of its own, so that a check which fails while folding is not taken for one of a running program.
const javascript = new JsBackend(heap);

export const platform: Platform = {
  cpu: () => cpu,
  javascript: () => javascript,
  gpu() {
    throw new Error("CUDA is not available: it needs Node.js");
  },
  gpuCount: () => 0,
  threads: () => 1,
  setThreads() {},
};
