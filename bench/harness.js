// What the benchmarks share. Each takes --device, and those with a peer take --python.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import * as torch from "fulmen";

export const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    device: { type: "string", default: "cpu" },
    python: { type: "string" },
    exported: { type: "string" },
    onnx: { type: "string" },
  },
});
export const isGpu = options.device !== "cpu";
torch.setDefaultDevice(options.device);

const ROUNDS = 9;
const ROUND_MILLISECONDS = 40;

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Milliseconds a call, with the device's work. */
export function time(fn, calls = 1) {
  const start = performance.now();
  for (let i = 0; i < calls; i++) fn();
  torch.synchronize();
  return (performance.now() - start) / calls;
}

/** The median time of each function once it is warm. They take turns, so a machine's moods touch all alike. */
export function race(functions) {
  const entries = Object.entries(functions).map(([name, fn]) => {
    for (const start = performance.now(); performance.now() - start < 200; ) time(fn, 3);
    torch.finishCompiling();
    time(fn, 4);
    return { name, fn, calls: Math.ceil(ROUND_MILLISECONDS / time(fn, 2)), times: [] };
  });
  for (let round = 0; round < ROUNDS; round++) for (const { fn, calls, times } of entries) times.push(time(fn, calls));
  return Object.fromEntries(entries.map(({ name, times }) => [name, median(times)]));
}

/** What a function of peers.py prints. */
export function peer(...args) {
  const script = fileURLToPath(new URL("peers.py", import.meta.url));
  return JSON.parse(
    execFileSync(options.python, [script, options.device, ...args], { stdio: ["ignore", "pipe", "inherit"] }),
  );
}

/** A folder that goes with the process. */
export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "fulmen-bench-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const figure = (value) => Number(value.toPrecision(3));
