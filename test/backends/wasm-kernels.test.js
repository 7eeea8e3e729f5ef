import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { DTYPES } from "../../dist/base/dtype.js";
import { assertKernels, MATMUL_TYPES, scrambled } from "./cases/compare.js";
import { assertConvolution, claim, convolve, LARGE, randomSizes } from "./cases/convolution.js";
import { FAMILIES } from "./cases/kernels.js";
import { assertMatmuls, assertSorts } from "./cases/library.js";
import * as vectorFamilies from "./cases/vector-kernels.js";
import { restless, threaded } from "./wasm/harness.js";

describe("WebAssembly agrees with JavaScript", () => {
  for (const [family, build] of Object.entries({ ...FAMILIES, ...vectorFamilies }))
    test(family, () => assertKernels(threaded, [...build()]));
  for (const dtypes of MATMUL_TYPES) test(`products of ${dtypes.join(" in ")}`, () => assertMatmuls(threaded, dtypes));
  for (const dtype of DTYPES) test(`sorting ${dtype}`, () => assertSorts(threaded, dtype));

  test("with relaxed SIMD", () => {
    assertKernels(restless, [...FAMILIES["scalar operations"]()]);
    for (const dtype of ["float32", "float64"]) assertMatmuls(restless, [dtype, dtype]);
  });
});

describe("convolution in WebAssembly", () => {
  const forward = (dtype, hasBias) => ({ dtype, wanted: Array(hasBias ? 3 : 2).fill(false) });

  test("with any stride, padding, dilation, groups, layout and float dtype", () => {
    for (let seed = 0; seed < 48; seed++) {
      const dtype = ["float32", "float64", "float32", "bfloat16", "float16"][seed % 5];
      const layout = ["dense", "channels last", "sliced", "broadcast"][scrambled(seed, 4)];
      assertConvolution(threaded, randomSizes(seed), {
        ...forward(dtype, seed % 7 > 1),
        layout,
        givesChannelsLast: seed % 2 === 0,
      });
    }
  });

  test("across tiles, and with nothing to add", () => {
    for (const sizes of [...Object.values(LARGE), [2, 1, 0, 3, [5, 3]], [2, 1, 2, 3, [0, 3, 1, 1, 2]]])
      for (const layout of ["dense", "channels last", "sliced"])
        assertConvolution(threaded, sizes, { ...forward("float32", true), layout });
  });

  test("with NaN and infinities beside the padding", () => {
    for (const operand of [0, 2])
      for (const special of [NaN, Infinity]) {
        const valueAt = (i, seed) => (seed === operand && (i === 0 || i === 17) ? special : undefined);
        assertConvolution(restless, [2, 2, 3, 3, [5, 3, 2, 1, 1], [9, 3, 1, 1, 1]], {
          ...forward("float32", true),
          valueAt,
        });
      }
  });

  test("gives the same bits on any number of threads, and leaves integers to the decomposition", (context) => {
    context.after(() => threaded.setThreads(3));
    const valueAt = (i, seed) => scrambled(4 * i + seed, 4001) / 1000 - 2;
    const [alone, together] = [1, 5].map((count) => {
      threaded.setThreads(count);
      return convolve(threaded, [1, 1, 30, 30, [14, 3, 1, 1, 1], [14, 3, 1, 1, 1]], {
        ...forward("float32", true),
        valueAt,
      });
    });
    assert.deepEqual(together.actual, alone.actual);
    assert.equal(claim(threaded, "convolution", "int32"), undefined);
  });
});
