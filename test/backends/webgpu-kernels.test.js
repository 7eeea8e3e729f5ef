import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { devices } from "../../dist/backends/devices.js";
import { HALF_CODECS } from "../../dist/base/half.js";
import { defaultStream } from "../../dist/device/stream.js";
import { Random } from "../fuzz/random.js";
import { apply, constant, fromIndex, kernel, load, store } from "./cases/build.js";
import { assertKernels, filled, launchOf, runOn, scrambled, smallNumbers } from "./cases/compare.js";
import { blank } from "./cases/inputs.js";
import { CHECKED_GATHER, FAMILIES } from "./cases/kernels.js";
import { accesses, narrowedIndices, transpositions } from "./cases/vector-kernels.js";
import { needsAdapter } from "./webgpu/harness.js";

process.env.FULMEN_CHECK_PASSES = "1";

/** A software adapter takes most of a second to compile each. `FUZZ_SEED` picks others. */
const CASES_IN_SOFTWARE = Number(process.env.TEST_CASES ?? 3);

const gpu = () => devices.backendOf("webgpu");

/** A GPU may take a subnormal float32 for 0. Its `div` and `sqrt` may miss the nearest float, if rarely. */
function forGpu(each) {
  for (const array of each.runs.flatMap(({ arrays }) => arrays)) {
    const { dtype, data } = array;
    if (dtype !== "float32" && dtype !== "bfloat16") continue;
    const decode = HALF_CODECS[dtype]?.decode ?? Number;
    const isSubnormal = (x) => x !== 0 && Math.abs(x) < 2 ** -126;
    array.data = filled(dtype, data.length, (i) => (isSubnormal(decode(data[i])) ? 1e-15 : decode(data[i]))).data;
  }
  return each.label.startsWith("exact functions of float32") ? { ...each, tolerance: 2 ** -23 } : each;
}

describe("WebGPU kernels", needsAdapter, () => {
  for (const [family, build] of Object.entries({ ...FAMILIES, accesses, narrowedIndices, transpositions })) {
    test(`${family} agree with JavaScript`, () => {
      // The functions of float64 are less exact than on the CPU, and have tests of their own.
      const all = [...build()].filter(({ label }) => !/^(functions|logAddExp) of float64/.test(label)).map(forGpu);
      const some = new Random(Number(process.env.FUZZ_SEED ?? 1)).shuffled(all).slice(0, CASES_IN_SOFTWARE);
      assertKernels(gpu(), gpu().gpu.adapter.isSoftware ? some : all);
    });
  }

  test("colliding stores lose no update, and leave the neighbours in their word alone", () => {
    const n = 3000;
    const scatter = ([dtype, combiner, valueAt]) => ({
      label: `${combiner} into ${dtype}`,
      kernel: kernel({
        inputs: { xs: dtype, places: "int64" },
        outputs: { out: dtype },
        rows: { i: n },
        collides: true,
        body: [
          load("x", dtype, "xs", "i"),
          load("place", "int64", "places", "i"),
          { kind: "toIndex", name: "at", value: "place" },
          store("out", "at", "x", { combiner }),
        ],
      }),
      runs: [
        {
          arrays: [filled(dtype, n, valueAt), filled("int64", n, (i) => 2 * scrambled(i, 5)), smallNumbers(dtype, 11)],
          rows: n,
        },
      ],
    });
    const large = (i) => (scrambled(i, 2 ** 20) - 2 ** 19) * 2 ** 20 + i;
    const cases = [
      ["int64", "add", large],
      ["int64", "max", large],
      ["float32", "add", (i) => i % 7],
      ["int8", "add", (i) => i % 7],
      ["float16", "min", (i) => -(i % 700)],
    ];
    assertKernels(gpu(), cases.map(scatter));

    // Larger outputs leave no binding for `out`. In a pack with `mark`, its words are stored one by one.
    const packed = scatter(["int64", "mul", (i) => 2 * scrambled(i, 2 ** 20) + 1]);
    packed.kernel.buffers.push({ name: "mark", dtype: "int32", written: true });
    packed.kernel.body.push(constant("seven", "int32", 7), store("mark", 0, "seven"));
    packed.runs[0].arrays.push(blank("int32", 1));
    for (let k = 0; k < 32; k++) {
      packed.kernel.buffers.push({ name: `unused${k}`, dtype: "int64", written: true });
      packed.runs[0].arrays.push(blank("int64", 2 * n));
    }
    assertKernels(gpu(), [packed]);
  });

  test("a kernel may have more buffers than a shader", () => {
    const dtypes = Array.from({ length: 20 }, (_, k) => ["float32", "int16", "int64", "bfloat16", "int32"][k % 5]);
    const named = (prefix) => Object.fromEntries(dtypes.map((dtype, k) => [`${prefix}${k}`, dtype]));
    const body = dtypes.flatMap((dtype, k) => {
      const loaded = load(`x${k}`, dtype, `in${k}`, "i");
      return [loaded, apply(`y${k}`, loaded.type, "neg", loaded.name), store(`out${k}`, "i", `y${k}`)];
    });
    const arrays = [
      ...dtypes.map((dtype, k) => smallNumbers(dtype, 37, k)),
      ...dtypes.map((dtype) => blank(dtype, 37)),
    ];
    const many = kernel({ inputs: named("in"), outputs: named("out"), rows: { i: 37 }, body });
    assertKernels(gpu(), [{ label: "40 buffers", kernel: many, runs: [{ arrays, rows: 37 }] }]);
  });

  test("indices are values of 64 bits, and a launch that is too long is refused", () => {
    const counting = kernel({
      outputs: { out: "int64" },
      indices: ["n", "step"],
      rows: { i: "n" },
      body: [fromIndex("x", "step * i + -5"), store("out", "i", "x")],
    });
    const runs = [2 ** 31 - 1, -(2 ** 45)].map((step) => ({
      arrays: [blank("int64", 9)],
      scalars: [9, step],
      rows: 9,
    }));
    assertKernels(gpu(), [{ label: "multiples", kernel: counting, runs }]);
    const [launch] = gpu().compile([counting], defaultStream);
    const tooLong = (_, buffers) => launch(launchOf(buffers, { scalars: [2 ** 32, 1], rows: 2 ** 32 }));
    assert.throws(() => runOn(gpu(), runs[0].arrays, tooLong), /fewer than 2\^30 elements, not 4294967296/);
    assertKernels(gpu(), [{ label: "multiples, afterwards", kernel: counting, runs }]);
  });

  test("an index whose low word is in range still fails its check", () => {
    const [launch] = gpu().compile([CHECKED_GATHER], defaultStream);
    const arrays = [
      filled("float32", 10, (i) => i + 1),
      filled("int64", 2, (i) => i * 2 ** 32 + 1),
      blank("float32", 2),
    ];
    const results = runOn(gpu(), arrays, (_, buffers) =>
      launch(launchOf(buffers, { scalars: [2], rows: 2, firstSite: 2 ** 33 })),
    );
    assert.deepEqual([...results[2].data.subarray(0, 2)], [2, 0]);
    gpu().synchronize();
    assert.deepEqual(gpu().takeFailure(defaultStream), { site: 2 ** 33 + 3, witness: 2n ** 32n + 1n });
  });
});
