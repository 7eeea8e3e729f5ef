// What chromium.js runs in a page. The peers' own builds are served under /peers, so that each finds its files.

import { steadyTime } from "../steady.js";
import { rows as fulmen } from "./fulmen.js";
import { rows as jax } from "./jax.js";
import { rows as onnx } from "./onnx.js";
import { rows as tfjs } from "./tfjs.js";
import { WORKLOADS } from "./workloads.js";

const peer = (path) => import(new URL(`/peers/${path}`, location.href).href);

const script = (path) =>
  new Promise((onload, onerror) =>
    document.head.append(Object.assign(document.createElement("script"), { src: `/peers/${path}`, onload, onerror })),
  );

const LIBRARIES = {
  async fulmen(threads) {
    const [torch, models] = [await import("fulmen"), await import("fulmen/models")];
    torch.setNumThreads(threads);
    return [fulmen, { torch, models }, "cpu"];
  },
  async jax(threads) {
    // It has no other setting for them.
    Object.defineProperty(navigator, "hardwareConcurrency", { value: threads });
    const library = await peer("@jax-js/jax/dist/index.js");
    await library.init("wasm");
    return [jax, library, "wasm"];
  },
  async tfjs(threads) {
    // It takes no more than half of them.
    Object.defineProperty(navigator, "hardwareConcurrency", { value: 2 * threads });
    await script("@tensorflow/tfjs-core/dist/tf-core.min.js");
    await script("@tensorflow/tfjs-backend-wasm/dist/tf-backend-wasm.min.js");
    tf.wasm.setWasmPaths("/peers/@tensorflow/tfjs-backend-wasm/dist/");
    tf.wasm.setThreadsCount(threads);
    await tf.setBackend("wasm");
    if (threads > 1 && tf.wasm.getThreadsCount() !== threads) throw new Error("its threads did not start");
    return [tfjs, tf, "wasm"];
  },
  async onnx(threads) {
    const ort = await peer("onnxruntime-web/dist/ort.wasm.min.mjs");
    ort.env.wasm.numThreads = threads;
    return [onnx, ort, "wasm"];
  },
};

globalThis.measure = async (name, row, threads) => {
  const [rows, library, device] = await LIBRARIES[name](threads);
  const call = await rows[row](library, WORKLOADS[row](), device);
  // A page's workers start only while it is idle, and the timed calls never leave it so.
  await call();
  await new Promise((resolve) => setTimeout(resolve, 1500));
  const time = await steadyTime(call);
  const result = Float32Array.from(await call(), Number);
  return { time, base64: new Uint8Array(result.buffer).toBase64() };
};
