// Times the workloads on WebGPU, from Node, beside the peers in a folder: webgpu.js --peers FOLDER [--only LIBRARY] [ROW ...]
// That has @jax-js/jax, @tensorflow/tfjs-core, @tensorflow/tfjs-backend-webgpu and onnxruntime-web installed. jax-js needs Node 22.
// Each library runs each row in a process of its own. A time includes reading the result, which must agree with the first.

import { fork } from "node:child_process";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { steadyTime } from "../steady.js";
import { compare } from "./compare.js";
import { WORKLOADS } from "./workloads.js";

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: { peers: { type: "string", default: "." }, only: { type: "string", multiple: true } },
});

/** The peers look for WebGPU where a page has it. */
async function asInPage() {
  const { create, globals } = await import("webgpu");
  Object.assign(globalThis, globals);
  Object.defineProperty(globalThis, "navigator", { value: { gpu: create([]), userAgent: "" } });
  return createRequire(resolve(options.peers, "package.json"));
}

const LIBRARIES = {
  fulmen: async () => ({ torch: await import("fulmen"), models: await import("fulmen/models") }),
  async jax() {
    const jax = (await asInPage())("@jax-js/jax");
    await jax.init("webgpu");
    return jax;
  },
  async tfjs() {
    const require = await asInPage();
    require("@tensorflow/tfjs-backend-webgpu");
    return require("@tensorflow/tfjs-core");
  },
  async onnx() {
    await asInPage();
    // Its heap is shared memory, which a page's WebGPU takes and Node's does not.
    const { writeBuffer } = GPUQueue.prototype;
    GPUQueue.prototype.writeBuffer = function (buffer, offset, data, ...range) {
      writeBuffer.call(this, buffer, offset, data.buffer instanceof SharedArrayBuffer ? data.slice() : data, ...range);
    };
    const ort = await import(
      pathToFileURL(join(options.peers, "node_modules/onnxruntime-web/dist/ort.webgpu.min.mjs"))
    );
    ort.env.wasm.numThreads = 1;
    return ort;
  },
};

async function measure(library, row) {
  const { rows } = await import(`./${library}.js`);
  if (!rows[row]) return { failure: "it has no such operation" };
  const call = await rows[row](await LIBRARIES[library](), WORKLOADS[row](), "webgpu");
  const time = await steadyTime(call);
  return { time, result: Float64Array.from(await call(), Number) };
}

const measureApart = (library, row) =>
  new Promise((resolve) => {
    const args = ["--peers", options.peers, "--only", library, row];
    const child = fork(fileURLToPath(import.meta.url), args, { serialization: "advanced" });
    let outcome = { failure: "its process failed" };
    child.on("message", (message) => {
      outcome = message;
      child.kill();
    });
    child.on("exit", () => resolve(outcome));
  });

if (process.send) {
  // The listener also keeps the process alive while it waits for nothing but the GPU.
  process.on("disconnect", () => process.exit());
  process.send(await measure(options.only[0], positionals[0]));
} else await compare(options.only ?? Object.keys(LIBRARIES), positionals, measureApart);
