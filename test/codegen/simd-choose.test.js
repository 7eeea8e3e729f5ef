// What the speed of common programs on a CPU rests on, as it shows in their schedules.

import assert from "node:assert/strict";
import { test } from "node:test";
import { choose } from "../../dist/codegen/simd/choose/choose.js";
import * as torch from "../../dist/index.js";
import { constantOf } from "../../dist/kernel/queries.js";
import { kernel, load, reduce, store } from "../backends/cases/build.js";
import { kernelsOf } from "../support/plans.js";
import { TARGETS, versionsOf } from "../support/simd.js";

process.env.FULMEN_CPU = "js";

const F = torch.nn.functional;

const matrix = (dtype = "float32") => torch.zeros([256, 512], { dtype });
const softmax = (x) => x.softmax(1);

const versionOf = (...program) => versionsOf(...program)[0];
const pick = (object, ...keys) => keys.map((key) => object[key]);
/** The constant term of each index that a loop prefetches, and whether that is for the first cache. */
const prefetched = ({ prefetches }) =>
  prefetches.map(({ index, isNear }) => [constantOf(index.filter(({ factors }) => factors.length === 0)), isNear]);

test("a schedule is plain data", () => {
  const [kernel] = kernelsOf(softmax, torch.zeros([256, 1023]));
  const schedule = choose(kernel, TARGETS.AVX2);
  assert.deepEqual(JSON.parse(JSON.stringify(schedule)), schedule);
});

test("a vector has as many lanes as its widest type fits in a register", () => {
  const lanes = (fn, dtype) => Object.keys(TARGETS).map((isa) => versionOf(isa, fn, matrix(dtype)).rows.lanes);
  assert.deepEqual(lanes(torch.neg, "float32"), [16, 8, 4, 4]);
  assert.deepEqual(lanes(torch.neg, "int8"), [16, 8, 4, 4]);
  assert.deepEqual(
    lanes((x) => x.to("float64").mul(3).to("float32"), "float32"),
    [8, 4, 2, 2],
  );
});

test("a mask is counted in narrow lanes", () => {
  const { loops } = versionOf("AVX-512", (x) => x.index(x.gt(0)).sum().div(x.gt(0).sum()), matrix());
  assert.deepEqual(
    loops.map(({ lanes }) => lanes),
    [16],
  );
});

test("the lanes run along whichever of rows and loops is contiguous, unless that is too short", () => {
  const axisOf = (fn, x) => (versionOf("AVX2", fn, x).rows ? "rows" : "loops");
  assert.equal(
    axisOf((x) => x.sum(1), matrix()),
    "loops",
  );
  assert.equal(
    axisOf((x) => x.sum(0), matrix()),
    "rows",
  );
  assert.equal(
    axisOf((x) => x.cumsum(1), torch.zeros([4096, 2])),
    "rows",
  );
});

test("unrolling hides the latency of accumulators, polynomials and searches, and of nothing else", () => {
  const unrolling = (fn, ...args) => {
    const { rows, loops } = versionOf("AVX2", fn, ...args);
    return pick(rows ?? loops[0], "unroll", "interleave");
  };
  assert.deepEqual(unrolling(torch.neg, matrix()), [1, false]);
  assert.deepEqual(
    unrolling((x) => x.sum(1), matrix()),
    [4, false],
  );
  assert.deepEqual(unrolling(torch.tanh, matrix()), [4, true]);
  assert.deepEqual(unrolling(torch.log, matrix("float64")), [4, true]);
  assert.deepEqual(unrolling(torch.tanh, torch.zeros([20])), [2, true]);
  assert.deepEqual(unrolling(torch.bucketize, matrix(), torch.zeros([999])), [8, false]);
});

test("a tail is left out where steps divide the extent, and folded in where the loop is short or its body long", () => {
  const tailOf = (fn, length) => versionOf("AVX2", fn, torch.zeros([length])).rows.tail;
  assert.deepEqual(
    [64, 65, 7].map((length) => tailOf(torch.neg, length)),
    ["none", "masked", "folded"],
  );
  assert.equal(tailOf(torch.tanh, 40), "masked");
  const long = (x) => Array.from({ length: 110 }).reduce((y) => y.mul(x).add(x), x);
  assert.equal(tailOf(long, 64), "folded");
});

test("a softmax keeps its exponentials, for as long as a row fits in the cache", () => {
  const [fixed] = kernelsOf(softmax, matrix());
  const [varying] = kernelsOf((x, n) => softmax(x.narrow(1, 0, n)), matrix(), torch.symInt(300));
  const summary = (kernel) =>
    choose(kernel, TARGETS.AVX2).versions.map(({ reuse, limits }) => ({
      kept: reuse.map(
        ({ value }) => kernel.body.flatMap((loop) => loop.body ?? []).find(({ name }) => name === value).op,
      ),
      room: reuse.map(({ length }) => length),
      limits: limits.map(({ most }) => most),
    }));
  assert.deepEqual(summary(fixed), [{ kept: ["exp"], room: [512], limits: [] }]);
  assert.deepEqual(summary(varying), [
    { kept: ["exp"], room: [2 ** 15], limits: [2 ** 15] },
    { kept: [], room: [], limits: [] },
  ]);
});

test("only costly values are kept, and of a chain only the last", () => {
  const kept = (...program) => versionOf("AVX-512", ...program).reuse.length;
  const norm = (x, y) => F.layerNorm(x.add(y), [512]);
  assert.equal(kept(norm, matrix(), matrix()), 0);
  assert.equal(kept(norm, matrix("bfloat16"), matrix("bfloat16")), 1);
  assert.equal(
    kept((x) => x.exp().tanh().div(x.exp().tanh().sum(1, true)), matrix()),
    1,
  );
});

test("stores stream where the target can, the kernel does not read them, and gathers leave no half lines", () => {
  const streams = (...program) => versionOf(...program).rows.streamed.length > 0;
  const where = (...program) => Object.keys(TARGETS).filter((isa) => streams(isa, ...program));
  assert.deepEqual(where(torch.neg, matrix()), ["AVX-512", "AVX2"]);
  assert.deepEqual(where(torch.exp, matrix("bfloat16")), ["AVX-512"]);
  assert.deepEqual(
    where((x) => x.mul_(2), matrix()),
    [],
  );
  assert.deepEqual(
    where((x, at) => x.flatten().index(at), matrix(), torch.arange(4096)),
    [],
  );
});

test("long rows of an odd length have an alignment peel", () => {
  const peels = (isa) =>
    versionOf(isa, softmax, torch.zeros([256, 1023])).loops.map((loop) => loop.alignmentPeel?.shortest);
  assert.deepEqual(peels("AVX2"), [undefined, undefined, 512]);
  assert.deepEqual(peels("NEON"), [undefined, undefined, undefined]);
  const { rows } = versionOf("AVX-512", torch.gt, torch.zeros([256, 1023]), torch.zeros([1023]));
  assert.deepEqual([rows.streamed.length, rows.alignmentPeel], [1, undefined]);
});

test("a reduction has none, since its rounding must not depend on an address", () => {
  const steps = [load("x", "float32", "xs", "i"), store("copy", "i", "x")];
  const body = [reduce({ i: 1023 }, steps, { name: "total", type: "float32", combiner: "add", value: "x" })];
  const copying = kernel({ inputs: { xs: "float32" }, outputs: { copy: "float32" }, body });
  const [loop] = choose(copying, TARGETS.AVX2).versions[0].loops;
  assert.deepEqual(pick(loop, "streamed", "tail", "alignmentPeel"), [["copy"], "masked", undefined]);
});

test("a long run of memory is prefetched, and a short one is not", () => {
  assert.deepEqual(prefetched(versionOf("NEON", (x) => x.square().sum(), matrix()).loops[0]), [[512, true]]);
  assert.deepEqual(prefetched(versionOf("NEON", (x) => x.narrow(1, 0, 64).neg(), matrix()).rows), []);
});

test("a row's costliest loop prefetches the next row", () => {
  assert.deepEqual(versionOf("AVX2", softmax, torch.zeros([64, 768])).loops.map(prefetched), [[], [[768, false]], []]);
});

test("a transposition goes by padded tiles, and each prefetches the next", () => {
  const { tile, loops } = versionOf("AVX-512", (x) => x.contiguous(), matrix().T);
  assert.deepEqual(pick(tile, "side", "elementStride"), [64, 80]);
  assert.deepEqual(loops.map(prefetched), [[[64, false]]]);
});

test("threads part the rows at whole steps, unless stores collide", () => {
  const grainOf = (...program) => versionsOf("AVX2", ...program).at(-1).grain;
  assert.equal(grainOf(torch.neg, matrix()), 64);
  assert.equal(grainOf(softmax, matrix()), 1);
  assert.equal(
    grainOf((x) => x.sum(0), matrix()),
    32,
  );
  assert.equal(
    grainOf((x, at) => x.indexAdd(0, at, x), matrix(), torch.arange(256)),
    undefined,
  );
});

test("what has no vector form is estimated lane by lane", () => {
  const [vector, scalarized] = [torch.tanh, torch.atan].map((fn) => versionOf("AVX2", fn, matrix()).cycles.row);
  assert.ok(scalarized > 4 * vector, `${scalarized} and ${vector} cycles`);
});
