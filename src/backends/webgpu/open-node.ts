// Starts WebGPU in Node: the package `webgpu`, which is Chrome's implementation, in a worker.

import { pathToFileURL } from "node:url";
import type { Backend } from "../../device/backend.js";
import { nodeWorkers, resolvePackage } from "../../host/builtins.js";
import { WebGpuBackend } from "./backend.js";
import { adapterOf, WorkerLink, workerScript } from "./link.js";

const THREADS = 'require("node:worker_threads")';

export function openWebGpu(): Backend {
  const workerData = pathToFileURL(resolvePackage("webgpu")).href;
  const script = workerScript(`${THREADS}.parentPort`, `async () => (await import(${THREADS}.workerData)).create([])`);
  const worker = new (nodeWorkers().Worker)(script, { eval: true, execArgv: [], env: {}, workerData });
  const link = new WorkerLink({
    post: (message, transfer) => worker.postMessage(message, transfer),
    keepAlive: (isNeeded) => (isNeeded ? worker.ref() : worker.unref()),
  });
  worker.on("message", (ticket) => link.answered(ticket));
  worker.on("error", ({ message }) => link.ended(message));
  worker.unref();
  try {
    const backend = new WebGpuBackend(link, adapterOf(link));
    // Node ends a worker wherever it is, and inside the package that aborts the process.
    process.once("exit", () => link.wait({ kind: "pause" }));
    return backend;
  } catch (error) {
    worker.terminate();
    throw error;
  }
}
