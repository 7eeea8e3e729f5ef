import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { defaultStream } from "../../dist/device/stream.js";
import { filled, launchOf, runOn } from "./cases/compare.js";
import { CHECKED_GATHER, FAMILIES, fillFive } from "./cases/kernels.js";
import { transpositions } from "./cases/vector-kernels.js";
import { assertSameOnBoth, gpu, needsGpu } from "./cuda/harness.js";

describe("CUDA kernels", needsGpu, () => {
  for (const [family, build] of Object.entries({ ...FAMILIES, transpositions })) {
    test(`${family} agree with JavaScript`, async (context) => {
      const cases = [...build()];
      gpu().compile(
        cases.map(({ kernel }) => kernel),
        defaultStream,
      );
      for (const { label, kernel, runs, tolerance } of cases) {
        await context.test(label, () => {
          for (const run of runs) {
            const launch = (backend, buffers) => backend.compile([kernel], defaultStream)[0](launchOf(buffers, run));
            assertSameOnBoth(`with the scalars [${run.scalars ?? ""}]`, run.arrays, launch, tolerance);
          }
        });
      }
    });
  }

  test("the first failed check is reported once, and the device goes on working", () => {
    const [launch] = gpu().compile([CHECKED_GATHER], defaultStream);
    const gather = (indices, firstSite) => {
      const n = indices.length;
      const arrays = [
        filled("float32", 10, (i) => i + 1),
        filled("int64", n, (i) => indices[i]),
        filled("float32", n, () => 9),
      ];
      return [
        ...runOn(gpu(), arrays, (_, buffers) => launch(launchOf(buffers, { scalars: [n], rows: n, firstSite })))[2]
          .data,
      ];
    };
    assert.deepEqual(gather([1, -(2 ** 40), 9], 2 ** 33), [2, 0, 10]);
    gather([10], 0);
    assert.deepEqual(gpu().takeFailure(defaultStream), { site: 2 ** 33 + 3, witness: -(2n ** 40n) });
    assert.deepEqual(gather([0, 4], 0), [1, 5]);
    assert.equal(gpu().takeFailure(defaultStream), undefined);
  });

  test("indices pass 2^32", () => {
    const memory = gpu().allocate(2 ** 32 + 16);
    gpu().write(memory, 2 ** 32, new Uint8Array(8));
    gpu().compile([fillFive(7)], defaultStream)[0](launchOf([memory], { scalars: [2 ** 32 + 1], rows: 5 }));
    const result = new Uint8Array(8);
    gpu().read(memory, 2 ** 32, result);
    gpu().release(memory);
    assert.deepEqual([...result], [0, 7, 7, 7, 7, 7, 0, 0]);
  });
});
