import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, test } from "node:test";
import { Worker } from "node:worker_threads";
import { WINDOWS } from "../../dist/backends/cuda/api/libraries.js";
import { devices } from "../../dist/backends/devices.js";
import { defaultStream } from "../../dist/device/stream.js";
import { ffi } from "../../dist/host/ffi.js";
import { filled, runOn } from "./cases/compare.js";
import { gpu, needsGpu } from "./cuda/harness.js";

/** The text of an expression that runs a kernel for each of `values`, and gives a promise of what happened. */
function job(values) {
  const load = (path) => `await import(${JSON.stringify(new URL(path, import.meta.url))})`;
  return `(async () => {
    const { filled, runOn } = ${load("./cases/compare.js")};
    const { gpu } = ${load("./cuda/harness.js")};
    const { fillFive } = ${load("./cases/kernels.js")};
    const { defaultStream } = ${load("../../dist/device/stream.js")};
    const { counters } = ${load("../../dist/base/metrics.js")};
    const results = gpu().compile([${values}].map(fillFive), defaultStream).map((launch) => {
      const use = (_, buffers) => launch({ stream: defaultStream, buffers, scalars: new Float64Array(1), rows: 5, steps: 0, firstSite: 0 });
      return runOn(gpu(), [filled("uint8", 5, () => 0)], use)[0].data[4];
    });
    return { results, compiles: counters.kernelCompiles };
  })()`;
}

test("a GPU that is not there is refused with a cure", () => {
  assert.throws(
    () => devices.backendOf(`cuda:${devices.count("cuda")}`),
    /driver.*Install|nvidia-smi|Update the driver/,
  );
});

describe("the CUDA runtime", needsGpu, () => {
  test("copies in order, and keeps no hold on what it was given", () => {
    const arrays = [filled("uint8", 4, () => 0), filled("uint8", 4, () => 9)];
    const [, { data }] = runOn(gpu(), arrays, (backend, [source, target]) => {
      const bytes = Uint8Array.of(1, 2);
      backend.write(source, 1, bytes);
      bytes.fill(7);
      backend.copy(target, source, 3, defaultStream);
    });
    assert.deepEqual([...data], [0, 1, 2, 9]);
  });

  test("refuses more memory than there is, and goes on", () => {
    assert.throws(() => gpu().allocate(2 ** 40), /out of memory.*1099511627776/);
    assert.ok(gpu().allocate(100).bytes >= 100);
  });

  test("compiles a kernel once, whatever program or process it comes in", (context) => {
    const folder = mkdtempSync(join(tmpdir(), "fulmen-test-"));
    context.after(() => rmSync(folder, { recursive: true }));
    const inProcess = (values) => {
      const script = `${job(values)}.then((outcome) => console.log(JSON.stringify(outcome)))`;
      return JSON.parse(
        execFileSync(process.execPath, ["-e", script], { env: { ...process.env, FULMEN_CACHE_DIR: folder } }),
      );
    };
    assert.deepEqual(inProcess([1, 2, 1]), { results: [1, 2, 1], compiles: 2 });
    assert.deepEqual(inProcess([3, 2]), { results: [3, 2], compiles: 1 });
  });

  test("serves worker threads side by side", async () => {
    const inWorker = async (value) => {
      const script = `${job([value])}.then((outcome) => require("node:worker_threads").parentPort.postMessage(outcome))`;
      const [{ results }] = await once(new Worker(script, { eval: true }), "message");
      return results[0];
    };
    assert.deepEqual(await Promise.all([4, 5, 6].map(inWorker)), [4, 5, 6]);
  });

  test("a worker that is terminated gives its memory back", async () => {
    const harness = JSON.stringify(new URL("./cuda/harness.js", import.meta.url));
    const script = `import(${harness}).then(({ gpu }) => {
      require("node:worker_threads").parentPort.postMessage(gpu().allocate(2 ** 26).address);
      for (;;);
    })`;
    // This thread gets a context in which to ask.
    gpu().synchronize();
    const worker = new Worker(script, { eval: true });
    const [address] = await once(worker, "message");
    const rangeOf = ffi()
      .load(WINDOWS ? "nvcuda.dll" : "libcuda.so.1")
      .func("int cuMemGetAddressRange_v2(void *, void *, uint64)");
    const isAllocated = () => rangeOf(null, new BigUint64Array(1), address) === 0;
    const before = isAllocated();
    await worker.terminate();
    assert.deepEqual([before, isAllocated()], [true, false]);
  });
});
