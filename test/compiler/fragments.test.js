// Pointwise work that joins a call, as its epilogue or its prologue.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { planOf } from "../support/plans.js";
import { assertTensors, counted, ramp } from "../support/tensors.js";

const F = torch.nn.functional;

/** `x`, `w`, a bias, and a residual. */
const layerOf = (m, n, k, dtype = "float32") =>
  [ramp(2, m, k), ramp(n, k).cos().sub(0.8), ramp(n), ramp(2, m, n).mul(3).cos()].map((x) => x.to(dtype));

/** Each step: `call`, `launch`, `call+` with an epilogue, or `call=` with one that overwrites the call's result. */
const stepsOf = (fn) =>
  planOf(fn, ...layerOf(5, 12, 7)).steps.map(({ action: { kind, epilogue, results } }) => {
    if (!epilogue) return kind;
    return epilogue.kernel.buffers[epilogue.buffers.indexOf(results[0].buffer)].written ? "call=" : "call+";
  });

const PROGRAMS = [
  ["a bias", (x, w, b) => F.linear(x, w, b), ["call="]],
  ["an activation and a residual", (x, w, b, r) => F.gelu(F.linear(x, w, b)).add(r), ["call="]],
  ["a bias, a residual and relu", (x, w, b, r) => F.linear(x, w, b).add(r).relu(), ["call="]],
  ["a cast", (x, w) => F.linear(x, w).relu().double(), ["call+"]],
  ["a product that is kept", (x, w) => [F.linear(x, w)].flatMap((y) => [y, y.relu()]), ["call+"]],
  ["two results", (x, w, b) => [F.linear(x, w, b)].flatMap((y) => [y.relu(), y.neg()]), ["call="]],
  ["a gate", (x, w) => F.linear(x, w).relu().mul(F.linear(x.neg(), w)), ["call", "launch", "call="]],
  ["a scale that is computed later", (x, w, _, r) => F.linear(x, w).mul(r.amax([0, 1])), ["launch", "call="]],
  [
    "slices that a call reads",
    (x, w, b) => [F.linear(x, w, b).tensorSplit(3, -1)].map(([q, k]) => q.matmul(k.mT)),
    ["call=", "call"],
  ],
  [
    "a scale that needs the product",
    (x, w) => [F.linear(x, w)].map((y) => y.mul(y.amax([0, 1]))),
    ["call", "launch", "launch"],
  ],
  ["a neighbour", (x, w) => [F.linear(x, w)].map((y) => y.add(y.flip(1))), ["call", "launch"]],
  ["a softmax", (x, w) => F.linear(x, w).softmax(-1), ["call", "launch"]],
];

for (const [name, fn, steps] of PROGRAMS)
  test(`${name} after a product takes the steps ${steps.join(", ")}`, () => assert.deepEqual(stepsOf(fn), steps));

test("a write to an argument is no epilogue, since it may have to be skipped", () =>
  assert.deepEqual(
    stepsOf((x, w, _, r) => void r.add_(F.linear(x, w))),
    ["call", "launch"],
  ));

test("an epilogue has addends only if it does nothing but add them", () => {
  const addendsOf = (fn, dtype) => {
    const { addends } = planOf(fn, ...layerOf(5, 12, 7, dtype)).steps.at(-1).action.epilogue;
    return addends?.map(({ offset, length }) => `${length} from ${offset}`).join(", ");
  };
  const cases = [
    [(x, w, b) => F.linear(x, w, b), "12 from 0"],
    [(x, w, b, r) => r.add(F.linear(x, w, b)), "120 from 0, 12 from 0"],
    [(x, w, _, r) => F.linear(x, w).add(r.select(0, 1)), "60 from 60"],
    [(x, w, b) => F.linear(x, w).add(b.narrow(0, 2, 5).unsqueeze(1)), undefined],
    [(x, w, b) => F.linear(x, w).relu().add(b), undefined],
    [(x, w, b) => F.linear(x, w).sub(b), undefined],
    [(x, w) => [F.linear(x, w)].map((y) => y.add(y)), undefined],
    [(x, w, _, r) => F.linear(x, w).add(r.narrow(1, 0, 1)), undefined],
    [(x, w, b) => [F.linear(x, w)].flatMap((y) => [y, y.add(b)]), undefined],
  ];
  for (const dtype of ["float32", "bfloat16"])
    for (const [fn, expected] of cases) assert.equal(addendsOf(fn, dtype), expected, `${fn} in ${dtype}`);
});

test("epilogues give what separate operators do, at odd sizes and with NaN and infinities", async () => {
  const long = [70, 136, 520];
  for (const dtype of ["float32", "bfloat16"]) {
    const compiled = PROGRAMS.slice(0, dtype === "float32" ? 8 : 4).map(([, fn]) => torch.jit(fn, { dynamic: true }));
    const sizes = [[3, 33, 9], [27, 150, 3], [31, 7, 600], [5, 3, 0], long];
    for (const size of sizes) {
      const args = layerOf(...size, dtype);
      for (const [i, value] of [Number.NaN, Infinity, -Infinity].entries()) args[2].indexPut_([i], value);
      for (const [i, fn] of compiled.entries()) {
        if (size === long && i > 2) continue;
        const expected = PROGRAMS[i][1](...args);
        const tolerance = dtype === "float32" ? 1e-4 : 0.05;
        assertTensors(fn(...args), expected, tolerance);
        assertTensors(await fn.async(...args), expected, tolerance);
      }
    }
  }
});

/** `x`, a weight in int8, and a scale for each group of 4 of its elements. */
const quantizedOf = (m, n, k, dtype = "float32") => [
  ramp(m, k).to(dtype),
  ramp(n, k).mul(100).to("int8"),
  ramp(n, k / 4, 1)
    .div(500)
    .to(dtype),
];
const dequantized = (q, scales) => q.unflatten(1, [-1, 4]).mul(scales).flatten(1);
const quantizedLinear = (x, q, scales) => F.linear(x, dequantized(q, scales));

test("a large operand that only a product of few rows reads is its prologue", () => {
  const prologuesOf = (fn, m = 2, n = 300) =>
    planOf(fn, ...quantizedOf(m, n, 240)).steps.filter(({ action }) => action.prologue).length;
  assert.equal(prologuesOf(quantizedLinear), 1);
  assert.equal(prologuesOf(quantizedLinear, 100), 0);
  assert.equal(prologuesOf(quantizedLinear, 2, 30), 0);
  assert.equal(
    prologuesOf((x, q, s) => [quantizedLinear(x, q, s), dequantized(q, s)]),
    0,
  );
  assert.equal(
    prologuesOf((x, q, s) => [quantizedLinear(x, q, s), quantizedLinear(x.neg(), q, s)]),
    0,
  );
  assert.equal(
    prologuesOf((x, q, s) => [dequantized(q, s)].map((w) => F.linear(w.narrow(0, 0, x.size(0)), w))),
    0,
  );
});

test("prologues give the bits of separate operators", async () => {
  const layers = [
    (x, q, scales) => quantizedLinear(x, q, scales).relu(),
    (x, q, scales) => F.linear(x, dequantized(q, scales).narrow(0, 1, q.size(0) - 1)),
    (x, q, scales) => quantizedLinear(x, q, scales).matmul(q.to(x.dtype)),
  ];
  const cases = [
    [1, 263, 252, "float32"],
    [11, 77, 1004, "float32"],
    [3, 263, 252, "bfloat16"],
  ];
  for (const [i, size] of cases.entries()) {
    const args = quantizedOf(...size);
    for (const [row, value] of [Number.NaN, Infinity].entries()) args[2].indexPut_([5 + row, 1], value);
    for (const layer of i === 0 ? layers : [layers[0]]) {
      const [fn, expected] = [torch.jit(layer), layer(...args)];
      assertTensors(fn(...args), expected, 0);
      assertTensors(await fn.async(...args), expected, 0);
    }
  }
});

const needsC = { skip: (device !== "cpu" || process.env.FULMEN_CPU !== "native") && "it needs C" };

test("C applies a prologue, and GEMM's epilogue, but leaves GEMV's to a launch", needsC, () => {
  const launches = (fn, args) => counted(() => torch.jit(fn)(...args)).kernelLaunches;
  assert.equal(launches(PROGRAMS[1][1], layerOf(20, 40, 16)), 1);
  assert.equal(launches(PROGRAMS[1][1], layerOf(2, 40, 16)), 2);
  assert.equal(launches(quantizedLinear, quantizedOf(1, 263, 252)), 1);
});

test("cuBLASLt adds a bias and a residual, wherever they lie, and leaves the rest to a launch", {
  skip: device === "cpu" && "it needs a GPU",
}, () => {
  const layers = [
    [(x, w, b) => F.linear(x, w, b), 1],
    [(x, w, b, r) => F.linear(x, w, b).add(r), 1],
    [(x, w, _, r) => F.linear(x, w).add(r), 1],
    [(x, w, b) => F.linear(x, w, b).relu(), 2],
    [(x, w, b) => F.linear(x, w.narrow(0, 1, b.size(0) - 1), b.narrow(0, 1, b.size(0) - 1)), 2],
  ];
  for (const [dtype, tolerance] of [
    ["float32", 1e-4],
    ["bfloat16", 0.05],
  ]) {
    for (const [layer, launches] of layers) {
      const fn = torch.jit(layer);
      // Enough calls for a graph to replay, each on other memory.
      for (let call = 0; call < 6; call++) {
        const args = layerOf(389, 1001, 333, dtype).map((x, i) => (i === 0 ? x.div(16) : x.add(call / 8)));
        args[0].indexPut_([0, 3, 3], Number.NaN);
        const { result, kernelLaunches } = counted(() => fn(...args));
        const expected = layer(...args.map((x) => x.double()));
        assert.equal(kernelLaunches, launches, `${layer}`);
        assert.ok(result.double().allclose(expected, { rtol: tolerance, atol: tolerance, equalNan: true }), `${layer}`);
      }
    }
  }
});
