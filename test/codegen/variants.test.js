// The schedules that a tuner tries give the very bits of the chosen one.

import assert from "node:assert/strict";
import { test } from "node:test";
import { printKernel, simdTargetOf } from "../../dist/backends/c/render/kernel.js";
import { choose as chooseForCpu } from "../../dist/codegen/simd/choose/choose.js";
import { variantsOf as cpuVariantsOf } from "../../dist/codegen/simd/choose/variants.js";
import { lower } from "../../dist/codegen/simd/lower/lower.js";
import { choose as chooseForGpu } from "../../dist/codegen/simt/choose.js";
import { variantsOf as gpuVariantsOf } from "../../dist/codegen/simt/variants.js";
import * as torch from "../../dist/index.js";
import { BACKENDS, needsCompiler } from "../backends/c/harness.js";
import { filled, launchOf, runOn } from "../backends/cases/compare.js";
import { kernelsOf } from "../support/plans.js";
import { launcherOf, simulatedGpu } from "./simt/simulator.js";

const [ROWS, WIDTH] = [3, 2051];
const kernelOf = (fn) => kernelsOf(fn, torch.zeros([ROWS, WIDTH], { device: "cpu" }))[0];
const CASES = [
  { kernel: kernelOf((x) => x.mul(3).exp()), rows: ROWS * WIDTH, steps: 0 },
  { kernel: kernelOf((x) => x.softmax(1)), rows: ROWS, steps: WIDTH },
];
const ARRAYS = [Math.sin, () => 0].map((valueAt) => filled("float32", ROWS * WIDTH, valueAt));

function assertSameBits(backend, launchers, run) {
  const [chosen, ...others] = launchers.map((launcher) =>
    runOn(backend, ARRAYS, (_, buffers) => launcher(launchOf(buffers, run))),
  );
  assert.ok(others.length > 0 && chosen[1].data.every((value) => value > 0));
  for (const other of others) assert.deepEqual(other, chosen);
}

test("in C", needsCompiler, () => {
  const [backend] = BACKENDS.values();
  const { target } = backend.linker.toolchain;
  for (const { kernel, rows } of CASES) {
    const chosen = chooseForCpu(kernel, simdTargetOf(target));
    const symbols = [chosen, ...cpuVariantsOf(chosen)].map((each) =>
      backend.linker.find(printKernel(lower(kernel, each), target)),
    );
    assert.equal(new Set(symbols).size, symbols.length, "two are the same code");
    backend.require(symbols);
    // So long a launch streams its stores.
    assertSameBits(
      backend,
      symbols.map((symbol) => (launch) => backend.launch(symbol, launch)),
      { rows, steps: 2 ** 24 },
    );
  }
});

test("on a GPU", () => {
  const target = { subgroupSize: 4, vectorBytes: 16, blockThreads: 16, maxThreads: 64, sharedBytes: 4096 };
  for (const { kernel, ...run } of CASES) {
    const chosen = chooseForGpu(kernel, target);
    assertSameBits(
      simulatedGpu(),
      [chosen, ...gpuVariantsOf(chosen)].map((each) => launcherOf(kernel, each)),
      run,
    );
  }
});
