// Reductions down columns with vectors of rows, on a simulated GPU.

import assert from "node:assert/strict";
import { test } from "node:test";
import { cpu } from "../../dist/backends/cpu/device-node.js";
import { TARGET } from "../../dist/backends/cuda/target.js";
import { choose } from "../../dist/codegen/simt/choose.js";
import { defaultStream } from "../../dist/device/stream.js";
import * as torch from "../../dist/index.js";
import { assertAsJavaScript, launchOf, smallNumbers } from "../backends/cases/compare.js";
import { planOf } from "../support/plans.js";
import { launcherOf, simulatedGpu } from "./simt/simulator.js";

const SMALL = { subgroupSize: 4, vectorBytes: 16, blockThreads: 16, maxThreads: 64, sharedBytes: 4096 };

const zeros = (dtype, ...shape) => torch.zeros(shape, { dtype, device: "cpu" });
const widthFor = (fn, x) => choose(planOf(fn, x).steps[0].action.kernel, TARGET).geometry.width;

test("many columns are read in the widest vectors that divide them", () => {
  const sums = (x) => x.sum(1);
  assert.equal(widthFor(sums, zeros("bfloat16", 32, 5, 768)), 8);
  assert.equal(widthFor(sums, zeros("float32", 32, 5, 768)), 4);
  assert.equal(widthFor(sums, zeros("float32", 32, 5, 770)), 2);
  assert.equal(widthFor(sums, zeros("float32", 32, 5, 769)), undefined);
  assert.equal(widthFor(sums, zeros("float32", 2, 5, 768)), undefined);
});

const CASES = {
  "a sum": [(x) => x.sum(1), zeros("bfloat16", 3, 37, 24)],
  "two results, with numbers for each column and each step": [
    (x, mean, scale) => [x.sub(mean).mul(scale).sum(1).add(mean), x.amax(1)],
    zeros("float32", 3, 21, 16),
    zeros("float32", 16),
    zeros("float32", 21, 1),
  ],
  "a total that is updated in place, by position": [
    (x, total) =>
      void total.add_(
        x
          .mul(torch.arange(8, { dtype: "int32", device: "cpu" }))
          .sum(0)
          .int(),
      ),
    zeros("int32", 70, 8),
    zeros("int32", 8),
  ],
};

for (const [name, [fn, ...args]] of Object.entries(CASES)) {
  test(`${name}, in vectors of rows`, () => {
    const { steps } = planOf(fn, ...args);
    const { kernel, rows, steps: lengths, buffers: ids } = steps[0].action;
    const arrays = kernel.buffers.map(({ dtype }, i) => smallNumbers(dtype, args[ids[i]]?.numel() ?? rows, i));
    assert.equal(steps.length, 1);
    for (const [target, width, unroll] of [
      [TARGET, 4, 2],
      [SMALL, 2, 3],
      [SMALL, 4, 1],
    ]) {
      const schedule = {
        ...choose(kernel, target),
        loops: [{ width: 1, unroll }],
        geometry: { kind: "alongRows", width },
      };
      const gpu = simulatedGpu();
      const launchers = new Map([
        [gpu, launcherOf(kernel, schedule)],
        [cpu.javascript, cpu.javascript.compile([kernel], defaultStream)[0]],
      ]);
      assertAsJavaScript(gpu, name, arrays, (backend, memories) =>
        launchers.get(backend)(launchOf(memories, { rows, steps: lengths[0] })),
      );
    }
  });
}
