import { describe, test } from "node:test";
import { defaultStream } from "../../dist/device/stream.js";
import { BACKENDS, needsCompiler } from "./c/harness.js";
import { assertAsJavaScript, launchOf } from "./cases/compare.js";
import { FAMILIES } from "./cases/kernels.js";
import * as vectorFamilies from "./cases/vector-kernels.js";

describe("C kernels agree with JavaScript", needsCompiler, () => {
  for (const [isa, backend] of BACKENDS) {
    for (const [family, build] of Object.entries({ ...FAMILIES, ...vectorFamilies })) {
      test(`${isa}: ${family}`, () => {
        const cases = [...build()];
        backend.compile(
          cases.map(({ kernel }) => kernel),
          defaultStream,
        );
        for (const { label, kernel, runs, tolerance } of cases) {
          for (const run of runs) {
            const launch = (each, buffers) => each.compile([kernel], defaultStream)[0](launchOf(buffers, run));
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
  }
});
