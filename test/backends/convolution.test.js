// The C routines for convolution and its gradients.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { BACKENDS, needsCompiler } from "./c/harness.js";
import { scrambled } from "./cases/compare.js";
import { claim, convolve, LARGE, testDType } from "./cases/convolution.js";

describe("convolution in C", needsCompiler, () => {
  for (const [isa, backend] of BACKENDS) describe(isa, () => testDType(backend, "float32"));
  const [widest] = BACKENDS.values();
  testDType(widest, "float64");

  test("leaves other dtypes to the decomposition", () => {
    for (const name of ["convolution", "convolutionBackward"])
      for (const dtype of ["int64", "int32", "uint8", "float16", "bfloat16"])
        assert.equal(claim(widest, name, dtype), undefined);
  });

  test("gives the same bits on any number of threads", (context) => {
    const { threads } = widest;
    context.after(() => widest.setThreads(threads));
    const valueAt = (i, seed) => scrambled(4 * i + seed, 4001) / 1000 - 2;
    for (const sizes of [...Object.values(LARGE), [1, 1, 30, 30, [14, 3, 1, 1, 1], [14, 3, 1, 1, 1]]]) {
      const [alone, together] = [1, 5].map((count) => {
        widest.setThreads(count);
        return convolve(widest, sizes, { valueAt }).actual;
      });
      assert.deepEqual(together, alone);
    }
  });
});
