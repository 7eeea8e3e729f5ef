import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { Worker } from "node:worker_threads";
import { defaultStream } from "../../dist/device/stream.js";
import { InstalledToolchain } from "../../dist/host/toolchain.js";
import { elsewhere } from "../support/process.js";
import { BACKENDS, needsCompiler } from "./c/harness.js";
import { filled, launchOf, runOn } from "./cases/compare.js";
import { CHECKED_GATHER } from "./cases/kernels.js";

const JOB = fileURLToPath(new URL("c/job.js", import.meta.url));
const root = mkdtempSync(join(tmpdir(), "fulmen-test-"));
after(() => rmSync(root, { recursive: true, force: true }));

/** The variables of a process with an empty cache and an empty folder for temporary files. */
function freshMachine(variables) {
  const folder = mkdtempSync(join(root, "a 'b' $c "));
  mkdirSync(join(folder, "tmp"));
  return { ...process.env, FULMEN_CACHE_DIR: join(folder, "cache"), TMPDIR: join(folder, "tmp"), ...variables };
}

const spawnJob = (env, options) =>
  spawnSync(process.execPath, [JOB, JSON.stringify(options)], { env, encoding: "utf8", timeout: 60_000 });

function runJob(env, options) {
  const { status, stdout, stderr } = spawnJob(env, options);
  assert.equal(status, 0, stderr);
  const { total, kernelCompiles } = JSON.parse(stdout);
  assert.equal(total, options.length);
  assert.deepEqual(readdirSync(env.TMPDIR), []);
  return { kernelCompiles, stderr };
}

/** A compiler that tells its macros, and runs `script` when asked to build. */
function brokenCompiler(name, script) {
  const path = join(root, name);
  const tellMacros = 'case "$*" in *-dM*) while [ "$1" != -o ]; do shift; done; : > "$2"; exit;; esac';
  writeFileSync(path, `#!/bin/sh\n${tellMacros}\n${script}\n`, { mode: 0o755 });
  return path;
}

describe("native kernels", needsCompiler, () => {
  for (const [isa, backend] of BACKENDS) {
    test(`${isa}: the first failed check is reported once`, () => {
      const [launch] = backend.compile([CHECKED_GATHER], defaultStream);
      const gather = (indices, firstSite) => {
        const n = indices.length;
        const arrays = [
          filled("float32", 10, (i) => i + 1),
          filled("int64", n, (i) => indices[i]),
          filled("float32", n, () => 9),
        ];
        return [
          ...runOn(backend, arrays, (_, buffers) => launch(launchOf(buffers, { scalars: [n], firstSite })))[2].data,
        ];
      };
      assert.deepEqual(gather([1, -(2 ** 40), 9, 11], 2 ** 33), [2, 0, 10, 0]);
      gather([10], 0);
      assert.deepEqual(backend.takeFailure(defaultStream), { site: 2 ** 33 + 3, witness: -(2n ** 40n) });
      assert.deepEqual(gather([0, 4], 0), [1, 5]);
      assert.equal(backend.takeFailure(defaultStream), undefined);
    });
  }

  test("a second process compiles nothing", () => {
    const env = freshMachine({ FULMEN_CPU: "native" });
    assert.deepEqual(
      [1, 2].map(() => runJob(env, { length: 5 }).kernelCompiles),
      [1, 0],
    );
  });

  test("a process that is killed at any write to the cache spoils nothing", () => {
    for (const write of [1, 2, 3, 4]) {
      const env = freshMachine({ FULMEN_CPU: "native" });
      const { signal } = spawnJob({ ...env, TMPDIR: root }, { length: 5, mishap: "killed", write });
      assert.equal(signal, "SIGKILL");
      runJob(env, { length: 5 });
    }
  });

  test("a cache that fills up gives one warning, and the right answer", () => {
    const { stderr } = runJob(freshMachine({ FULMEN_CPU: "native" }), { length: 5, mishap: "full", write: 3 });
    assert.equal(stderr.match(/won't be kept.*no space/g)?.length, 1, stderr);
  });

  test("worker threads share the pool, which outlives them", async () => {
    const options = {
      argv: [JSON.stringify({ length: 100_000, launches: 30 })],
      env: freshMachine({ FULMEN_CPU: "native" }),
    };
    const work = async () => {
      const worker = new Worker(JOB, options);
      const [[{ total }]] = await Promise.all([once(worker, "message"), once(worker, "exit")]);
      return total;
    };
    assert.deepEqual([...(await Promise.all([work(), work(), work()])), await work()], Array(4).fill(100_000));
  });

  test("by default small work starts no compiler, warm work compiles aside, and large work waits", () => {
    const auto = () => freshMachine({ FULMEN_CPU: "auto" });
    const quiet = auto();
    assert.equal(runJob(quiet, { length: 5 }).kernelCompiles, 0);
    assert.deepEqual(readdirSync(join(quiet.TMPDIR, "..")), ["tmp"]);
    assert.equal(runJob(auto(), { length: 100_000 }).kernelCompiles, 0);
    assert.equal(runJob(auto(), { length: 1000, untilCompiled: true }).kernelCompiles, 1);
    assert.equal(runJob(auto(), { length: 5_000_000 }).kernelCompiles, 1);
  });

  test("a draft gives the routine's very bits, and leaves the next process nothing to compile", (t) => {
    if (!new InstalledToolchain(process.env.CC || "cc").makesDrafts) return t.skip("this compiler makes no drafts");
    const [CC, log] = [join(root, "logging"), join(root, "compiles")];
    writeFileSync(CC, `#!/bin/sh\necho "$@" >> "${log}"\nexec ${process.env.CC || "cc"} "$@"\n`, { mode: 0o755 });
    const env = freshMachine({ FULMEN_CPU: "auto", CC });
    const attend = (torch) => {
      const ramp = (step) => Float32Array.from({ length: 4 * 501 * 37 }, (_, i) => Math.sin(i * step));
      const [q, k, v] = [1, 2, 3].map((step) => torch.tensor(ramp(step)).view(1, 4, 501, 37));
      const out = torch.nn.functional.scaledDotProductAttention(q, k, v, { isCausal: true }).data();
      return new Int32Array(out.buffer, out.byteOffset, out.length).reduce((hash, bits) => Math.imul(hash, 31) ^ bits);
    };
    const drafted = elsewhere(attend, env).result;
    const compiles = readFileSync(log, "utf8");
    assert.equal(compiles.split(" -Og ").length - 1, 1);
    assert.equal(elsewhere(attend, env).result, drafted);
    assert.equal(readFileSync(log, "utf8"), compiles);
  });
});

describe("without a working compiler", { skip: process.platform === "win32" && "needs a POSIX shell" }, () => {
  test("the default warns once, and goes on without it", () => {
    for (const CC of [join(root, "missing"), brokenCompiler("failing", "echo out of order; exit 1")]) {
      const { stderr } = runJob(freshMachine({ FULMEN_CPU: "auto", CC }), { length: 5_000_000, launches: 2 });
      assert.equal(stderr.match(/run as WebAssembly.*(not found|out of order)/g)?.length, 1, stderr);
    }
  });

  test("a compiler that hangs does not keep the process alive", () => {
    const env = freshMachine({ FULMEN_CPU: "auto", CC: brokenCompiler("hanging", "sleep 600") });
    assert.deepEqual(runJob(env, { length: 100_000, launches: 3 }), { kernelCompiles: 0, stderr: "" });
  });

  test("asking for native code is an error that names the cause", () => {
    const { stderr } = spawnJob(freshMachine({ FULMEN_CPU: "native", CC: join(root, "missing") }), { length: 5 });
    assert.match(stderr, /FULMEN_CPU is "native".*missing" was not found/);
  });
});
