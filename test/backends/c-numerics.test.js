import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { JsBackend } from "../../dist/backends/js/backend.js";
import { defaultStream } from "../../dist/device/stream.js";
import { BACKENDS, heap, needsCompiler } from "./c/harness.js";
import { apply, kernel, load, reduce, store } from "./cases/build.js";
import { filled, launchOf, runOn, scrambled } from "./cases/compare.js";

/** Applies `op` to `values`, in `type`. */
function mapped(backend, op, type, values) {
  const dtype = values instanceof Float32Array ? "float32" : "float64";
  const body = [
    load("x", dtype, "xs", "i"),
    apply("y", type, "cast", "x"),
    apply("z", type, op, "y"),
    store("out", "i", "z"),
  ];
  const [launch] = backend.compile(
    [kernel({ inputs: { xs: dtype }, outputs: { out: type }, indices: ["n"], rows: { i: "n" }, body })],
    defaultStream,
  );
  const arrays = [{ dtype, data: values }, filled(type, values.length, () => 0)];
  return runOn(backend, arrays, (_, buffers) => launch(launchOf(buffers, { scalars: [values.length] })))[1].data;
}

/** Floats of every exponent and sign, NaN among them; many of a moderate size; and those next to multiples of pi / 2. */
const SAMPLES = Float32Array.from([
  ...new Float32Array(Uint32Array.from({ length: 100_000 }, (_, i) => i * 42_949 + 7).buffer),
  ...Array.from({ length: 100_000 }, (_, i) => (scrambled(i, 2 ** 24) / 2 ** 23 - 1) * (i % 2 ? 5 : 105)),
  ...Array.from({ length: 11_000 }, (_, i) => (i * Math.PI) / 2),
  ...[0, -0, 1, Infinity, -Infinity, 88.72283, 88.72284, -103.97, 2 ** -149],
]);

const DOUBLES = Float64Array.from([
  ...new Float64Array(BigUint64Array.from({ length: 100_000 }, (_, i) => BigInt(i) * 184_467_440_737_093n).buffer),
  ...Array.from({ length: 100_000 }, (_, i) => Math.sin(i) * [1, 3, 25, 750][i % 4]),
  ...[0, -0, 1, Infinity, -Infinity, 709.782712893384, 709.782712893385, -745.13, Number.MIN_VALUE],
]);

/** For float64 the reference is itself off by one ULP or more. */
const FORMATS = {
  float32: { ops: ["exp", "log", "tanh", "erf", "sin", "cos"], samples: SAMPLES, fraction: 23, least: -149, most: 3 },
  float64: { ops: ["exp", "log", "tanh"], samples: DOUBLES, fraction: 52, least: -1074, most: 4 },
};

function sums(backend, values, rows, at) {
  const total = { name: "total", type: "float32", combiner: "add", value: "x" };
  const body = [reduce({ i: "n" }, [load("x", "float32", "xs", at)], total), store("out", "r", "total")];
  const [launch] = backend.compile(
    [kernel({ inputs: { xs: "float32" }, outputs: { out: "float32" }, indices: ["m", "n"], rows: { r: "m" }, body })],
    defaultStream,
  );
  const scalars = [rows, values.data.length / rows];
  return runOn(backend, [values, filled("float32", rows, () => 0)], (_, buffers) =>
    launch(launchOf(buffers, { scalars })),
  )[1].data;
}

describe("the arithmetic of C kernels", needsCompiler, () => {
  for (const [dtype, { ops, samples, fraction, least, most }] of Object.entries(FORMATS)) {
    const ulpOf = (x) => 2 ** Math.max(Math.floor(Math.log2(Math.abs(x))) - fraction, least);
    for (const op of ops) {
      test(`${op} of ${dtype} is within ${most} ULP, and the same in any lane`, (context) => {
        const exact = mapped(new JsBackend(heap), op, "float64", samples);
        const rounded = samples.map((_, i) => exact[i]);
        for (const [isa, backend] of BACKENDS) {
          const results = mapped(backend, op, dtype, samples);
          let worst = 0;
          for (const [i, result] of results.entries()) {
            if (Object.is(result, rounded[i])) continue;
            const error = exact[i] === 0 ? Infinity : Math.abs(result - exact[i]) / ulpOf(exact[i]);
            if (!(error <= most)) assert.fail(`${isa}: ${op}(${samples[i]}) is ${result}, not ${exact[i]}`);
            worst = Math.max(worst, error);
          }
          context.diagnostic(`${isa}: ${worst.toFixed(2)} ULP at worst`);
          for (let start = 150_000; start < 150_300; start += 3)
            assert.deepEqual(
              mapped(backend, op, dtype, samples.slice(start, start + 3)),
              results.slice(start, start + 3),
            );
        }
      });
    }
  }

  for (const [isa, backend] of BACKENDS) {
    test(`${isa}: long sums are accurate, and the same on any number of threads`, () => {
      for (const at of ["r * n + i", "i * m + r"]) {
        for (const total of sums(
          backend,
          filled("float32", 3 * 65_536, () => 0.1),
          3,
          at,
        )) {
          assert.ok(Math.abs(total / 6553.6 - 1) < 1e-6, `the sum is ${total}`);
        }
        const values = filled("float32", 301 * 999, (i) => Math.sin(i) * 1e3);
        const [one, ...more] = [1, 7, 3].map((threads) => {
          backend.setThreads(threads);
          return sums(backend, values, 301, at);
        });
        for (const other of more) assert.deepEqual(other, one);
      }
    });
  }
});
