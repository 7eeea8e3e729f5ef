// Run in a process or a worker of its own: launches one kernel on the CPU, and reports how that went.

import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { isMainThread, parentPort } from "node:worker_threads";
import { devices } from "../../../dist/backends/devices.js";
import { counters } from "../../../dist/base/metrics.js";
import { defaultStream } from "../../../dist/device/stream.js";
import { apply, kernel, load, store } from "../cases/build.js";

const { length, launches = 1, untilCompiled = false, mishap, write } = JSON.parse(process.argv[2]);

// From the given write to the cache on, only half of a file gets there.
if (mishap) {
  const { writeFileSync } = fs;
  let writes = 0;
  fs.writeFileSync = (path, data, options) => {
    if (!path.startsWith(process.env.FULMEN_CACHE_DIR) || ++writes < write) return writeFileSync(path, data, options);
    writeFileSync(path, data.slice(0, data.length / 2), options);
    if (mishap === "killed") process.kill(process.pid, "SIGKILL");
    throw new Error("ENOSPC: no space left on device");
  };
  syncBuiltinESMExports();
}

const backend = devices.backendOf("cpu");
const body = [load("x", "float32", "xs", "i"), apply("y", "float32", "exp", "x"), store("out", "i", "y")];
const [launch] = backend.compile(
  [kernel({ inputs: { xs: "float32" }, outputs: { out: "float32" }, indices: ["n"], rows: { i: "n" }, body })],
  defaultStream,
);
const buffers = [backend.allocate(4 * length), backend.allocate(4 * length)];
backend.write(buffers[0], 0, new Uint8Array(4 * length));

/** A launch may move the block. */
const out = () => buffers[1].view("float32").subarray(0, length);
const deadline = performance.now() + 30_000;
let total = 0;
for (let i = 0; i < launches || (untilCompiled && counters.kernelCompiles === 0 && performance.now() < deadline); i++) {
  out().fill(0);
  launch({ stream: defaultStream, buffers, scalars: Float64Array.of(length), rows: length, steps: 0, firstSite: 0 });
  total = out().reduce((sum, x) => sum + x, 0);
  if (total !== length) break;
}

const report = { total, kernelCompiles: counters.kernelCompiles };
if (isMainThread) console.log(JSON.stringify(report));
else parentPort.postMessage(report);
