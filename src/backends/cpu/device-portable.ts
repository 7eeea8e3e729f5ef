// The CPU of any JavaScript host, such as a browser.

import type { CpuKind } from "../../device/host-backend.js";
import { HostHeap } from "../../device/memory/host.js";
import { JsBackend } from "../js/backend.js";

const javascript = new JsBackend(new HostHeap());

export const cpu: CpuKind = {
  isNumbered: false,
  count: () => 1,
  javascript,
  folding: () => javascript,
  open: () => javascript,
  threads: () => 1,
  setThreads() {},
};
