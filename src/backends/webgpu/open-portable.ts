// Starts WebGPU in a page or in one of its workers.

import type { Backend } from "../../device/backend.js";
import { WebGpuBackend } from "./backend.js";
import type { GPU } from "./driver/api.js";
import { Driver, openDriver } from "./driver/driver.js";
import { errorOf } from "./faults.js";
import { adapterOf, linkOnThisThread, WorkerLink, workerScript } from "./link.js";

interface WebWorker {
  onmessage: (event: { readonly data: number }) => void;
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
  worker.onmessage = ({ data }) => link.answered(data);
  worker.onerror = (event) => {
    event.preventDefault();
    link.ended(event.message ?? "it did not start");
  };
  try {
    // A worker starts only while its parent is not blocked.
    await link.ask({ kind: "open" });
    return new WebGpuBackend(link, adapterOf(link));
  } catch (error) {
    worker.terminate();
    throw error;
  } finally {
    URL.revokeObjectURL(url);
  }
}

export async function openOnThisThread(gpu: GPU): Promise<Backend> {
  const driver = await openDriver(gpu);
  if (!(driver instanceof Driver)) throw errorOf(driver);
  return new WebGpuBackend(linkOnThisThread(driver), driver.adapter);
}

export const startWebGpu = (gpu: GPU): Promise<Backend> => openInWorker().catch(() => openOnThisThread(gpu));
