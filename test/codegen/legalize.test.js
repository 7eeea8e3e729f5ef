// The passes that make a kernel legal for WGSL. Their results run in backends/webgpu-kernels.test.js.

import assert from "node:assert/strict";
import { test } from "node:test";
import { bindingsOf, layoutsIn } from "../../dist/backends/webgpu/render/bindings.js";
import { legalize } from "../../dist/backends/webgpu/render/legalize.js";
import { renderKernel } from "../../dist/backends/webgpu/render.js";
import { Facts } from "../../dist/codegen/legalize/facts.js";
import * as E from "../../dist/codegen/low/expressions.js";
import { printOperand } from "../../dist/codegen/low/print.js";
import { walk } from "../../dist/codegen/low/visit.js";
import { blockOf, maxThreadsOf } from "../../dist/codegen/simt/geometry.js";
import { apply, kernel, load, store } from "../backends/cases/build.js";
import { FAMILIES } from "../backends/cases/kernels.js";
import { transpositions } from "../backends/cases/vector-kernels.js";
import { Random } from "../fuzz/random.js";

process.env.FULMEN_CHECK_PASSES = "1";

/** What every adapter has. */
const LIMITS = { maxStorageBuffersPerShaderStage: 8, maxComputeWorkgroupStorageSize: 16_384 };

function legalized(each) {
  const { schedule, bindings } = renderKernel(each, LIMITS);
  return { schedule, bindings, ...legalize(each, schedule, bindings) };
}

const scaling = (dtype, rows) =>
  kernel({
    inputs: { xs: "float32" },
    outputs: { out: dtype },
    indices: ["n"],
    floats: ["factor"],
    rows: { i: rows },
    body: [
      load("x", "float32", "xs", "i"),
      apply("rounded", "float32", "cast", "factor"),
      apply("y", "float32", "mul", "x", "rounded"),
      store("out", "i", "y"),
    ],
  });

test("memory is vectors where all stores are whole, and atomic where a word may be shared", () => {
  const layouts = (dtype, rows) => [...layoutsIn(legalized(scaling(dtype, rows)).body).values()];
  const plain = (lanes) => ({ lanes, isAtomic: false });
  assert.deepEqual(layouts("float32", 5000), [plain(4), plain(4)]);
  assert.deepEqual(layouts("float16", 5000), [plain(4), plain(2)]);
  assert.deepEqual(layouts("float32", 5001), [plain(4), plain(1)]);
  assert.deepEqual(layouts("float16", "n"), [plain(4), { lanes: 1, isAtomic: true }]);
});

test("a kernel of float32 computes nothing in 64 bits, though it is passed a size and a number", () => {
  for (const rows of [5000, "n"]) {
    const wide = walk(legalized(scaling("float32", rows)).body).filter(({ type }) => type?.element.endsWith("64"));
    assert.deepEqual(wide.map(printOperand), []);
  }
});

test("the smallest buffers are packed, and no more of them than must be", () => {
  const buffers = [false, false, true, false, true, true].map((written) => ({ written }));
  const positions = (most) => bindingsOf({ buffers }, most, [10, 600, 500, 20, 30, 40]).map((each) => each.buffers);
  assert.deepEqual(positions(6), [[0], [1], [2], [3], [4], [5]]);
  assert.deepEqual(positions(5), [[1], [2], [4], [5], [0, 3]]);
  assert.deepEqual(positions(4), [[1], [2], [0, 3], [4, 5]]);
});

test("kernels keep to the limits that every adapter has", () => {
  const random = new Random(1);
  for (const build of [...Object.values(FAMILIES), transpositions]) {
    for (const { label, kernel: each } of random.shuffled([...build()]).slice(0, 4)) {
      const { schedule, bindings, body } = legalized(each);
      const shared = walk(body).filter(({ kind, buffer }) => kind === "allocate" && buffer.space === "shared");
      const bytes = shared.reduce((sum, { buffer, length }) => sum + length * (buffer.dtype.endsWith("64") ? 8 : 4), 0);
      assert.ok(bytes <= LIMITS.maxComputeWorkgroupStorageSize, `${label} takes ${bytes} bytes`);
      assert.ok(bindings.length <= LIMITS.maxStorageBuffersPerShaderStage, label);
      // A shader has one size of workgroup for all launches.
      const { x, y } = blockOf(schedule, 2 ** random.below(20), 2 ** random.below(20), 2 ** 17);
      assert.equal(x * y, maxThreadsOf(schedule), label);
    }
  }
});

test("what is known of an integer holds of its value", () => {
  const random = new Random(1);
  const WRAPS = {
    int32: (x) => BigInt.asIntN(32, x),
    uint32: (x) => BigInt.asUintN(32, x),
    int64: (x) => BigInt.asIntN(64, x),
  };
  const OPS = {
    add: (a, b) => a + b,
    sub: (a, b) => a - b,
    mul: (a, b) => a * b,
    and: (a, b) => a & b,
    min: (a, b) => a + (b - a) * BigInt(b < a),
    quotient: (a, b) => (b === 0n ? a : a / b),
    remainder: (a, b) => (b === 0n ? 0n : a % b),
  };
  const TESTS = { lt: (a, b) => a < b, le: (a, b) => a <= b, eq: (a, b) => a === b };
  const given = new Map();
  const small = () => random.between(-2, 9) * 2 ** random.pick(0, 0, 0, 2, 28, 31, 52);
  function leaf(element) {
    const value = WRAPS[element](BigInt(small()));
    if (random.oneIn(2)) return [E.constant(value, E.typeOf(element)), value];
    const name = `x${given.size}`;
    given.set(
      name,
      random.oneIn(4) ? {} : { range: [Number(value) - random.below(3), Number(value) + random.below(3)] },
    );
    return [E.variable(name, E.typeOf(element)), value];
  }
  function tree(element, depth) {
    if (depth === 0) return leaf(element);
    const from = random.pick(element, element, ...Object.keys(WRAPS));
    const [[a, x], [b, y]] = [tree(from, random.below(depth)), tree(from, random.below(depth))];
    const [op, compute] = random.pick(...Object.entries({ ...OPS, ...TESTS }));
    return [E.cast(E.apply(op, a, b), element), WRAPS[element](WRAPS[from](BigInt(compute(x, y))))];
  }
  let bounded = 0;
  for (let trial = 0; trial < 5000; trial++) {
    given.clear();
    const [expression, value] = tree(random.pick(...Object.keys(WRAPS)), 3);
    const { range, divisor } = new Facts(given).of(expression);
    const isDivided = divisor === Infinity ? value === 0n : value % BigInt(divisor) === 0n;
    assert.ok(
      range[0] <= value && value <= range[1] && isDivided,
      `${printOperand(expression)} is ${value}: ${range}, ${divisor}`,
    );
    bounded += range[1] - range[0] < 2 ** 31;
  }
  assert.ok(bounded > 2500, `${bounded}`);
});
