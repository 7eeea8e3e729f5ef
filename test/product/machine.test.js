// The machines that programs are shipped to: images without a compiler, other users, quotas, and `fulmen doctor`.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { Worker } from "node:worker_threads";
import { userLocation } from "../../dist/base/location.js";
import { cpuQuota, extensionsIn, lackedBy } from "../../dist/host/processor.js";
import { wordsOf } from "../../dist/host/toolchain.js";
import { needsCompiler } from "../backends/c/harness.js";
import { folderWith, scratch } from "../support/folders.js";
import { elsewhere, node } from "../support/process.js";

const NOBODY = 65534;
const isRoot = process.getuid?.() === 0;
const needsAnotherUser = {
  skip: !(isRoot && node(["-e", 'import("fulmen")'], { uid: NOBODY }).status === 0) && "no other user can run it",
};
const needsX86 = { skip: !(process.platform === "linux" && process.arch === "x64") && "needs Linux on x86" };

/** With `MORE`, it goes on to work that the cache lacks, on the same tensors and beside an `async` call. */
async function service(torch) {
  const weight = torch.ones([512, 512]);
  const layer = torch.jit((x) => x.matmul(weight).div(512).relu());
  const inputs = torch.ones([512, 512]);
  const results = [];
  for (let i = 0; i < 100; i++) layer(inputs);
  const { peakBytes } = torch.metrics();
  if (process.env.MORE) {
    for (let i = 0; i < 3; i++) {
      const pending = layer.async(inputs);
      await new Promise(setImmediate);
      results.push(weight.exp().log().round().data()[7], (await pending).data()[7]);
      // These move both tensors into WebAssembly's memory.
      for (const tensor of [weight, inputs]) tensor.sin().sort();
      results.push(layer(inputs.mul(3).square()).data()[7], weight.double().matmul(weight.double()).data()[7]);
    }
  }
  results.push(layer(inputs).data()[7]);
  torch.finishCompiling();
  return { results, peakBytes, backend: torch.describeBackend() };
}

describe("a warmed cache, with no compiler", needsCompiler, () => {
  const image = fs.mkdtempSync(join(tmpdir(), "fulmen-test-"));
  const FULMEN_CACHE_DIR = join(image, "cache");
  const bare = { FULMEN_CACHE_DIR, FULMEN_CPU: "auto", CC: "", PATH: "" };
  const locked = { ...bare, HOME: "/nonexistent", TMPDIR: "/nonexistent" };
  after(() => fs.rmSync(image, { recursive: true }));
  before(() => {
    process.umask(0o022);
    fs.chmodSync(image, 0o755);
    elsewhere(service, { FULMEN_CACHE_DIR, FULMEN_CPU: "native" });
  });

  function copied(name, command) {
    const copy = join(image, name);
    execFileSync("sh", ["-c", `cp -a "$0" "$1" && ${command} "$1"`, FULMEN_CACHE_DIR, copy]);
    return { ...bare, FULMEN_CACHE_DIR: copy };
  }

  function assertNative({ result, stderr }) {
    assert.equal(stderr, "");
    assert.deepEqual(result.results, [1]);
    assert.match(result.backend, /^C .*in the cache/);
    assert.ok(result.peakBytes < 50e6, `the loop took ${result.peakBytes} bytes`);
  }

  test("runs native code, and frees tensors as promptly", () => assertNative(elsewhere(service, bare)));

  test("serves another user, who can write nowhere", needsAnotherUser, () => {
    assertNative(elsewhere(service, locked, [], NOBODY));
    const { stdout, status } = node(["dist/cli/main.js", "doctor"], { env: locked, uid: NOBODY });
    assert.match(stdout, /ok +cache .*read-only.*absent +C compiler +only the cache's kernels/s);
    assert.equal(status, 0);
  });

  test("shares tensors with WebAssembly, which runs what it lacks", () => {
    const { result, stderr } = elsewhere(service, { ...bare, MORE: "1" });
    assert.deepEqual(result.results, [...Array(3).fill([1, 1, 9, 512]).flat(), 1]);
    assert.match(stderr, /^fulmen: CPU kernels that are not in the cache run as WebAssembly.*"cc" was not found.*\n$/);
  });

  test("is refused for the true reason, if a user must not or can't read it", needsAnotherUser, () => {
    for (const [env, reason] of [
      [copied("private", "chmod -R go-rx"), /this user can't read .*chmod -R a\+rX/],
      [copied("foreign", "chown -R 1"), /belongs to user 1, who could change/],
      [copied("open", "chmod -R a+w"), /others can write/],
    ]) {
      const { stdout, status } = node(["dist/cli/main.js", "doctor"], { env, uid: NOBODY });
      assert.match(stdout.match(/FAILED +cache.*/)[0], reason);
      assert.equal(status, 1);
    }
  });

  test("serves another processor if that has the extensions which its code may use", needsX86, () => {
    const onOther = (edit) => {
      const preload = `import fs from "node:fs";
        import { syncBuiltinESMExports } from "node:module";
        const { openSync, readFileSync, writeFileSync } = fs;
        const path = ${JSON.stringify(join(image, "cpuinfo"))};
        writeFileSync(path, readFileSync("/proc/cpuinfo", "latin1")${edit});
        fs.openSync = (name, ...more) => openSync(name === "/proc/cpuinfo" ? path : name, ...more);
        syncBuiltinESMExports();`;
      return elsewhere(service, bare, ["--import", `data:text/javascript,${encodeURIComponent(preload)}`]);
    };
    assertNative(onOther('.replace(/model name.*/, "model name: Other").replace(/ (aes|sse4a)\\b/g, "")'));
    const { result, stderr } = onOther('.replace(" popcnt", "")');
    assert.match(result.backend, /^WebAssembly/);
    assert.match(stderr, /filled for a processor with popcnt, which this one lacks/);
  });
});

test("a compiler's macros are matched with Linux's names for extensions", () => {
  const macros = ["SSE3", "SSE4_1", "SSE_MATH", "SSE2_MATH", "BMI", "AVX512VPOPCNTDQ", "AVX512FP16", "AMX_TILE"];
  const extensions = extensionsIn(macros.map((name) => `#define __${name}__ 1\n`).join(""));
  assert.deepEqual(lackedBy("flags\t: pni sse4_1 bmi1 avx512_vpopcntdq", extensions), ["avx512fp16"]);
});

test("CC is split as a shell would split it", () => {
  assert.deepEqual(wordsOf(`ccache "/a b/cc"  -I'c d' e\\ f "-DX=\\"1\\""`), [
    "ccache",
    "/a b/cc",
    "-Ic d",
    "e f",
    '-DX="1"',
  ]);
});

describe("the number of threads", () => {
  const quotaWith = (t, groups, files) => {
    const entries = Object.entries(files).map(([name, text]) => [`sys/fs/cgroup/${name}`, `${text}\n`]);
    return cpuQuota(folderWith(t, { "proc/self/cgroup": groups, ...Object.fromEntries(entries) }));
  };

  test("has a quota from either version of control groups, the least of all that enclose the process", (t) => {
    assert.equal(quotaWith(t, "0::/\n", { "cpu.max": "150000 100000" }), 1.5);
    assert.equal(quotaWith(t, "0::/a/b\n", { "a/b/cpu.max": "max 100000", "a/cpu.max": "200000 100000" }), 2);
    const version1 = (quota) => ({ "cpu/cpu.cfs_quota_us": quota, "cpu/cpu.cfs_period_us": 100000 });
    assert.equal(quotaWith(t, "3:cpuset:/x\n2:cpu,cpuacct:/docker/1f\n0::/\n", version1(50000)), 0.5);
    assert.equal(quotaWith(t, "2:cpu:/\n", version1(-1)), Infinity);
    assert.equal(cpuQuota(scratch(t)), Infinity);
  });

  test("is FULMEN_NUM_THREADS if that is set", () => {
    const count = (FULMEN_NUM_THREADS) => elsewhere((torch) => torch.getNumThreads(), { FULMEN_NUM_THREADS }).result;
    assert.equal(count("37"), 37);
    assert.throws(() => count("0"), /FULMEN_NUM_THREADS is "0", but must be/);
  });
});

describe("doctor", needsCompiler, () => {
  const FULMEN_CACHE_DIR = fs.mkdtempSync(join(tmpdir(), "fulmen-test-"));
  after(() => fs.rmSync(FULMEN_CACHE_DIR, { recursive: true }));
  const run = (command, more) =>
    node(["dist/cli/main.js", ...command], { env: { FULMEN_CACHE_DIR, FULMEN_CPU: "js", ...more } });
  const CC = process.env.CC || "cc";

  test("passes a sound machine, whose compiler may have spaces in its path", (t) => {
    const path = join(folderWith(t, { "my cc": `#!/bin/sh\nexec ${CC} "$@"` }), "my cc");
    fs.chmodSync(path, 0o755);
    const { stdout, status } = run(["doctor"], { CC: `"${path}" -O1` });
    assert.match(stdout, /ok +C compiler .*my cc, for/);
    assert.equal(status, 0, stdout);
  });

  test("fails with the real cause, whatever the cache holds", () => {
    for (const [env, cause] of [
      [{ CC: "no-such-compiler" }, /"no-such-compiler" was not found/],
      [{ CC: `${CC} -x c++ -std=c++11` }, /compiles C\+\+/],
      [{ CC: `${CC} -nostdinc -isystem /` }, /header \w+\.h is missing/],
      [{ CC: `${CC} -c` }, /could not be loaded/],
      [{ TMPDIR: "/nonexistent" }, /temporary folder \/nonexistent can't be written/],
    ]) {
      const { stdout, status } = run(["doctor"], env);
      assert.match(stdout.match(/FAILED +C compiler.*/)?.[0] ?? stdout, cause);
      assert.equal(status, 1);
    }
  });

  test("cache shows what that left, and clears it", () => {
    assert.match(run(["cache"]).stdout, / [1-9]\d* entries/);
    assert.match(run(["cache", "clear"]).stdout, / 0 entries, 0 B/);
  });
});

test("a worker that is terminated leaves no temporary folder", needsCompiler, async (t) => {
  const script = `import("${new URL("../../dist/host/disk-cache.js", import.meta.url)}").then(({ scratchFolder }) => {
    require("node:fs").writeFileSync(scratchFolder() + "/file", "");
    require("node:worker_threads").parentPort.postMessage(scratchFolder());
    for (;;);
  })`;
  const worker = new Worker(script, { eval: true, env: { TMPDIR: folderWith(t, {}) } });
  const [folder] = await once(worker, "message");
  const existed = fs.existsSync(folder);
  await worker.terminate();
  assert.deepEqual([existed, fs.existsSync(folder)], [true, false]);
});

test("the user's line is found among frames that mix URLs and paths, as under tsx", (t) => {
  const { prepareStackTrace } = Error;
  t.after(() => Object.assign(Error, { prepareStackTrace }));
  const lineIn = (...frames) => {
    Error.prepareStackTrace = () => ["Error", ...frames.map((frame) => `    at f (${frame}:7:1)`)].join("\n");
    return userLocation();
  };
  assert.equal(lineIn("file:///a%20b/dist/base/location.js", "/a b/dist/jit.js", "/app/mine.ts"), "mine.ts:7");
  assert.equal(lineIn("C:\\dist\\base\\location.js", "file:///C:/dist/jit.js?v=1", "file:///C:/m%C3%A9.ts"), "mé.ts:7");
});
