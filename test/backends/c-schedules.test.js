// A schedule changes how fast a kernel runs, and not what it gives. These are schedules that `choose` would not make.

import { describe, test } from "node:test";
import { printKernel, simdTargetOf } from "../../dist/backends/c/render/kernel.js";
import { choose } from "../../dist/codegen/simd/choose/choose.js";
import { lower } from "../../dist/codegen/simd/lower/lower.js";
import { defaultStream } from "../../dist/device/stream.js";
import { BACKENDS, needsCompiler } from "./c/harness.js";
import { assertAsJavaScript, launchOf, scrambled } from "./cases/compare.js";
import { FAMILIES } from "./cases/kernels.js";
import { columnScans, narrowedIndices, transpositions } from "./cases/vector-kernels.js";

const CASES_OF_EACH = 4;

/** `schedule` with other unroll factors, tails and so on, which depend on `seed` alone. */
function varied({ target, versions }, seed) {
  let draws = 100 * seed;
  const oneOf = (...choices) => choices[scrambled(draws++, choices.length)];
  const vary = (loop) => ({
    ...loop,
    unroll: oneOf(1, 2, 4),
    interleave: oneOf(false, true),
    tail: oneOf("masked", "masked", "folded"),
    alignmentPeel: loop.alignmentPeel && { ...loop.alignmentPeel, shortest: 1 },
  });
  return {
    target,
    versions: versions.map((version) => ({
      ...version,
      rows: version.rows && vary(version.rows),
      loops: version.loops.map(vary),
      cycles: { ...version.cycles, row: oneOf(version.cycles.row, 1e5) },
      grain: version.grain && oneOf(1, 3, 64),
    })),
  };
}

describe("C kernels give the same under other schedules", needsCompiler, () => {
  const [backend] = BACKENDS.values();
  for (const [family, build] of Object.entries({ ...FAMILIES, columnScans, narrowedIndices, transpositions })) {
    test(family, () => {
      const { target } = backend.linker.toolchain;
      const all = [...build()];
      const cases = all.filter((_, i) => i % Math.ceil(all.length / CASES_OF_EACH) === 0);
      const symbols = cases.map(({ kernel }, seed) => {
        const schedule = varied(choose(kernel, simdTargetOf(target)), seed);
        return backend.linker.find(printKernel(lower(kernel, schedule), target));
      });
      backend.require(symbols);
      for (const [i, { label, kernel, runs, tolerance }] of cases.entries()) {
        for (const run of runs) {
          // So large a launch streams its stores, and so peels its loops.
          const large = { ...run, steps: 2 ** 24 };
          const launch = (each, buffers) =>
            each === backend
              ? backend.launch(symbols[i], launchOf(buffers, large))
              : each.compile([kernel], defaultStream)[0](launchOf(buffers, run));
          assertAsJavaScript(
            backend,
            `${label}, with the scalars [${run.scalars ?? ""}]`,
            run.arrays,
            launch,
            tolerance,
          );
        }
      }
    });
  }
});
