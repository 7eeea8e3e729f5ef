// The CPU of any JavaScript host, such as a browser: WebAssembly if the host has its vectors, and otherwise JavaScript.

import { environmentChoice } from "../../base/environment.js";
import type { Backend } from "../../device/backend.js";
import type { CpuKind } from "../../device/host-backend.js";
import { HostHeap } from "../../device/memory/host.js";
import { JsBackend } from "../js/backend.js";
import { WasmBackend } from "../wasm/backend.js";

/** What a page or a worker may have. */
const host = globalThis as {
  readonly crossOriginIsolated?: boolean;
  readonly navigator?: { readonly hardwareConcurrency?: number };
  readonly Worker?: new (url: string) => { postMessage(data: object): void; onerror: ((event: Event) => void) | null };
};

/** No death is reported inside a synchronous loop, so about this much of the linear memory may be garbage. */
const SLACK_BYTES = 2 ** 27;

const heap = new HostHeap();
const javascript = new JsBackend(heap);
let opened: Backend | undefined;
/** Only an isolated page may share memory with a worker. */
const Worker = host.crossOriginIsolated ? host.Worker : undefined;
let threads = (Worker && host.navigator?.hardwareConcurrency) || 1;

function spawn(source: string, data: object, onFailure: () => void): void {
  const url = URL.createObjectURL(
    new Blob([`onmessage = ({ data }) => (${source})(data)`], { type: "text/javascript" }),
  );
  const worker = new (Worker as NonNullable<typeof Worker>)(url);
  worker.onerror = (event) => {
    event.preventDefault();
    onFailure();
  };
  worker.postMessage(data);
}

function choose(): Backend {
  const choice = environmentChoice("FULMEN_CPU", ["auto", "native", "wasm", "js"]);
  if (choice === "js") return javascript;
  try {
    return new WasmBackend(heap, javascript, { spawn: Worker && spawn, threads, slackBytes: SLACK_BYTES });
  } catch (error) {
    if (choice === "wasm") throw error;
    return javascript;
  }
}

function open(): Backend {
  opened ??= choose();
  return opened;
}

export const cpu: CpuKind = {
  isNumbered: false,
  javascript,
  folding: open,
  open,
  threads: () => threads,

  setThreads(count) {
    if (Worker) threads = count;
    if (opened instanceof WasmBackend) opened.setThreads(threads);
  },
};
