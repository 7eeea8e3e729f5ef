// Runs the C backend's tests and some random programs under AddressSanitizer and UBSan, and the thread pool under
// ThreadSanitizer. It needs GCC on Linux.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import THREAD_POOL from "../dist/backends/c/native/thread-pool.c.js";
import { scratch } from "./support/folders.js";
import { root } from "./support/process.js";

/** The compiler would inherit the sanitizer, and take several times as long. */
const SPARE_COMPILER = ["--import", "data:text/javascript,delete process.env.LD_PRELOAD"];

function sanitized(context, args) {
  const { NODE_TEST_CONTEXT: _, ...inherited } = process.env;
  const env = {
    ...inherited,
    CC: "gcc -fsanitize=address,undefined -fno-sanitize-recover=all",
    LD_PRELOAD: execFileSync("gcc", ["-print-file-name=libasan.so"], { encoding: "utf8" }).trim(),
    // Node keeps what it allocates until the end.
    ASAN_OPTIONS: "detect_leaks=0",
    FULMEN_CPU: "native",
    FULMEN_CACHE_DIR: scratch(context),
  };
  const { status, stdout, stderr } = spawnSync(process.execPath, [...SPARE_COMPILER, ...args], {
    cwd: root,
    env,
    encoding: "utf8",
  });
  return { status, output: stdout + stderr };
}

for (const args of [
  ["test/backends/c-kernels.test.js"],
  ["test/backends/c-library.test.js"],
  ["test/backends/attention.test.js"],
  ["test/backends/convolution.test.js"],
  ["test/backends/topk.test.js"],
  ["test/compiler/fragments.test.js"],
  ["test/fuzz/run.js", "--count", "40", "--modes", "dynamic,jitOfVmap,jitOfGrad", "--calls", "2"],
  ["test/fuzz/run.js", "--count", "40", "--kind", "networks", "--calls", "2"],
]) {
  test(`${args.join(" ")} stays in bounds and does nothing undefined`, (context) => {
    const { status, output } = sanitized(context, args);
    assert.equal(status, 0, output);
  });
}

test("a kernel that reads one element too many is caught", (context) => {
  const { output } = sanitized(context, ["test/backends/c/overrun.js"]);
  assert.match(output, /heap-buffer-overflow/);
});

test("the thread pool has no data race", (context) => {
  const folder = scratch(context);
  const [source, library, program] = ["pool.c", "pool.so", "stress"].map((name) => join(folder, name));
  const stress = readFileSync(new URL("backends/c/pool-stress.c", import.meta.url), "utf8");
  const flags = ["-O1", "-g", "-D_GNU_SOURCE", "-fsanitize=thread", "-pthread"];
  writeFileSync(source, THREAD_POOL + stress);
  execFileSync("gcc", [...flags, "-shared", "-fPIC", source, "-o", library]);
  execFileSync("gcc", [...flags, library, "-o", program]);
  // The sanitizer's fixed address map does not fit newer kernels' random layouts.
  const run = (...args) => spawnSync("setarch", ["-R", program, ...args], { encoding: "utf8" });
  const { status, stderr } = run();
  assert.equal(status, 0, stderr);
  assert.match(run("--race").stderr, /data race/);
});
