// WebGPU for the tests: the device as Node has it, and others that misbehave on request.

import { Worker } from "node:worker_threads";
import { devices } from "../../../dist/backends/devices.js";
import { WebGpuBackend } from "../../../dist/backends/webgpu/backend.js";
import { adapterOf, WorkerLink, workerScript } from "../../../dist/backends/webgpu/link.js";
import { openOnThisThread } from "../../../dist/backends/webgpu/open-portable.js";
import * as torch from "../../../dist/index.js";

/** The options of a test that needs an adapter. */
export const needsAdapter = {
  skip: await torch.webgpu.start().then(
    () => false,
    (error) => error.message,
  ),
};

/**
 * Node's `navigator.gpu`, whose device has no room for a buffer of more than `mostBytes`, and is lost when one of
 * `fatalBytes` is made. If it `posesAsSmallGpu`, it has the default limits and is not in software.
 * It counts some calls in `calls`. A worker gets this function as text.
 */
async function faultyGpu(url, { mostBytes = Infinity, fatalBytes, posesAsSmallGpu }, calls = {}) {
  const gpu = (await import(url)).create([]);
  const counted = (owner, name) => {
    const method = owner[name].bind(owner);
    calls[name] = 0;
    Object.defineProperty(owner, name, {
      value(...args) {
        calls[name]++;
        return method(...args);
      },
    });
  };
  function spoil(device) {
    const [push, pop, create] = ["pushErrorScope", "popErrorScope", "createBuffer"].map((name) =>
      device[name].bind(device),
    );
    const scopes = [];
    const methods = {
      pushErrorScope(filter) {
        scopes.push({ filter });
        push(filter);
      },
      popErrorScope() {
        const { error } = scopes.pop();
        return pop().then((real) => error ?? real);
      },
      createBuffer(options) {
        if (options.size === fatalBytes) device.destroy();
        if (options.size <= mostBytes) return create(options);
        scopes.findLast(({ filter }) => filter === "out-of-memory").error = { message: "the heap is full" };
        push("validation");
        const invalid = create({ size: 4, usage: 0 });
        pop();
        return invalid;
      },
    };
    for (const [name, value] of Object.entries(methods)) Object.defineProperty(device, name, { value });
    counted(device, "createBindGroup");
    counted(device, "createCommandEncoder");
    return device;
  }
  return {
    async requestAdapter(options) {
      const adapter = await gpu.requestAdapter(options);
      const { info, features, limits } = adapter;
      if (posesAsSmallGpu) {
        const device = await adapter.requestDevice();
        return {
          info: { vendor: "a small", architecture: "GPU", device: "", description: "" },
          features: device.features,
          limits: device.limits,
          requestDevice: () => device,
        };
      }
      return { info, features, limits, requestDevice: (wishes) => adapter.requestDevice(wishes).then(spoil) };
    },
  };
}

const PACKAGE = import.meta.resolve("webgpu");
let registered = 0;

function register(backend) {
  const device = "webgpu".padEnd(7 + registered++, "x");
  devices.register(device, { isNumbered: false, open: () => backend });
  return device;
}

/** A new device whose driver is on this thread, as on a page. Gives its name, and the counts of its calls. */
export async function deviceOnThisThread(faults = {}) {
  const calls = {};
  return { device: register(await openOnThisThread(await faultyGpu(PACKAGE, faults, calls))), calls };
}

/** The name of a new device whose driver is in a worker, which ends with the test `t`. */
export function deviceInWorker(t, faults) {
  const load = `() => (${faultyGpu})(...${JSON.stringify([PACKAGE, faults])})`;
  const worker = new Worker(workerScript('require("node:worker_threads").parentPort', load), { eval: true });
  const link = new WorkerLink({ post: (message, transfer) => worker.postMessage(message, transfer) });
  worker.on("message", (ticket) => link.answered(ticket));
  t.after(() => worker.terminate());
  return register(new WebGpuBackend(link, adapterOf(link)));
}
