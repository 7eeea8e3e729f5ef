// Starts WebGPU in a page or in one of its workers.

import type { Backend } from "../../device/backend.js";
import { WebGpuBackend } from "./backend.js";
import type { GPU } from "./driver/api.js";
import { Driver, openDriver } from "./driver/driver.js";
import type { Answer } from "./driver/protocol.js";
import { bytesIn } from "./faults.js";
import { linkOnThisThread, WorkerLink, workerScript } from "./link.js";

interface WebWorker {
  onmessage: (event: { readonly data: { readonly ticket: number; readonly answer: Answer } }) => void;
  onerror: (event: Event & { readonly message?: string }) => void;
  postMessage(message: object, transfer: ArrayBuffer[]): void;
  terminate(): void;
}

const { Worker } = globalThis as { readonly Worker?: new (url: string) => WebWorker };

/** Throws where the thread may not block, or has no shared memory to block on, or may not start a worker. */
async function openInWorker(): Promise<Backend> {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 1, 0);
  const script = workerScript("self", "async () => navigator.gpu");
  const url = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
  const worker = new (Worker as NonNullable<typeof Worker>)(url);
  const link = new WorkerLink({ post: (message, transfer) => worker.postMessage(message, transfer) });
  worker.onmessage = ({ data }) => link.receive(data);
  worker.onerror = (event) => {
    event.preventDefault();
    link.ended(event.message ?? "it did not start");
  };
  try {
    return new WebGpuBackend(link, await link.ask({ kind: "open" }));
  } catch (error) {
    worker.terminate();
    throw error;
  } finally {
    URL.revokeObjectURL(url);
  }
}

export async function openOnThisThread(gpu: GPU): Promise<Backend> {
  const driver = await openDriver(gpu);
  if (!(driver instanceof Driver)) return bytesIn(driver) as never;
  return new WebGpuBackend(linkOnThisThread(driver), await driver.answer({ kind: "open" }));
}

export const startWebGpu = (gpu: GPU): Promise<Backend> => openInWorker().catch(() => openOnThisThread(gpu));
