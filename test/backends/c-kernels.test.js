import { describe, test } from "node:test";
import { BACKENDS, needsCompiler } from "./c/harness.js";
import { assertKernels } from "./cases/compare.js";
import { FAMILIES } from "./cases/kernels.js";
import * as vectorFamilies from "./cases/vector-kernels.js";

describe("C kernels agree with JavaScript", needsCompiler, () => {
  for (const [isa, backend] of BACKENDS) {
    for (const [family, build] of Object.entries({ ...FAMILIES, ...vectorFamilies })) {
      test(`${isa}: ${family}`, () => assertKernels(backend, [...build()]));
    }
  }
});
