// What the speed of common programs on a GPU rests on, as it shows in their schedules and their low IR.

import assert from "node:assert/strict";
import { test } from "node:test";
import { TARGET } from "../../dist/backends/cuda/target.js";
import { walk } from "../../dist/codegen/low/visit.js";
import { choose } from "../../dist/codegen/simt/choose.js";
import { blockOf } from "../../dist/codegen/simt/geometry.js";
import { lower } from "../../dist/codegen/simt/lower.js";
import * as torch from "../../dist/index.js";
import { kernelsOf } from "../support/plans.js";

process.env.FULMEN_CPU = "js";

const matrix = (dtype = "float32") => torch.zeros([256, 512], { dtype });
const softmax = (x) => x.softmax(1);
const softmaxOfSome = (x, n) => x.narrow(1, 0, n).softmax(1);
const gather = (x, at) => x.index(at);
const transposed = (...shape) => [(x) => x.contiguous(), torch.zeros(shape).T];

/** Of the program's last kernel. */
const scheduleOf = (program, target = TARGET) => choose(kernelsOf(...program).at(-1), target);

/** All statements and expressions of that kernel's low IR. */
function nodesOf(program) {
  const kernel = kernelsOf(...program).at(-1);
  return walk(lower(kernel, choose(kernel, TARGET)).body);
}

const fixed = (x, y, rows = y) => ({ kind: "fixed", block: { x, y, rows } });
const loop = (width, unroll) => ({ width, unroll });
const thrice = (each) => [each, each, each];

/** For each program, some parts of its schedule. */
const CASES = {
  "a small pointwise kernel gives each thread one vector": [
    [torch.neg, matrix()],
    { kind: "pointwise", group: "block", loop: loop(4, 1), geometry: fixed(256, 1, 1024) },
  ],
  "a large one gives it two": [[torch.neg, torch.zeros([2 ** 19])], { loop: loop(4, 2) }],
  "the widest elements fill a vector": [[(x) => x.to("float64"), matrix("bfloat16")], { loop: loop(2, 1) }],
  "a bfloat16 result goes in vectors of 8": [[torch.exp, matrix("bfloat16")], { loop: loop(8, 1) }],
  "a store through a mask moves whole vectors": [
    [(x, y) => x.at(y.gt(0)).set(1), matrix(), matrix()],
    { loop: loop(4, 1) },
  ],
  "a gather of whole rows has twice the usual vectors in flight": [
    [gather, matrix(), torch.arange(4096).remainder(256)],
    { loop: loop(4, 4) },
  ],
  "atomic sums go one by one, and are spread over all blocks if they may be few": [
    [
      (x, at, n) => x.indexAdd(0, at.narrow(0, 0, n), x.narrow(0, 0, n)),
      ...[matrix("bfloat16"), torch.arange(256), torch.symInt(3)],
    ],
    { group: "grid", loop: loop(1, 8) },
  ],
  "a row that fits takes one iteration": [
    [softmax, torch.zeros([256, 4096])],
    { kind: "rows", geometry: fixed(256, 1), loops: thrice(loop(4, 4)), inRegisters: undefined },
  ],
  "a thread holds no more 16-bit floats than it would of 32": [
    [softmax, matrix("bfloat16")],
    { geometry: fixed(32, 8), loops: thrice(loop(8, 2)) },
  ],
  "rows of an odd length are read by neighbouring threads, with nothing out of alignment": [
    [softmax, torch.zeros([256, 511])],
    { geometry: fixed(32, 8), loops: thrice(loop(1, 16)) },
  ],
  "a row of any length stays in registers if it fits": [
    [softmaxOfSome, matrix(), torch.symInt(300)],
    { inRegisters: loop(4, 4), loops: thrice(loop(4, 2)) },
  ],
  "neighbouring threads sum neighbouring columns": [
    [(x) => x.sum(0), matrix()],
    { across: 0, geometry: { kind: "alongRows" }, loops: [loop(1, 8)] },
  ],
  "a scan takes small blocks": [[(x) => x.cumsum(1), torch.zeros([256, 4096])], { geometry: fixed(128, 1) }],
  "a long mask is compacted by a fixed group of threads": [
    [(x) => torch.where(x.gt(0)), torch.zeros([100_001])],
    { geometry: fixed(128, 1), loops: [loop(1, 1)] },
  ],
  "a transposition goes by tiles, whose columns lie in different banks": [
    transposed(256, 512),
    { kind: "tiled", tile: { side: 64, elementStride: 1, lineStride: 65 }, loop: loop(4, 2) },
  ],
  "a kernel over a count starts a bounded number of blocks": [
    [(x) => x.index(x.gt(0)).exp(), matrix()],
    { maxWaves: 16 },
  ],
};

for (const [name, [program, expected]] of Object.entries(CASES)) {
  test(name, () => {
    const schedule = scheduleOf(program);
    assert.deepEqual(Object.fromEntries(Object.keys(expected).map((part) => [part, schedule[part]])), expected);
  });
}

test("a schedule is plain data", () => {
  for (const [program] of Object.values(CASES)) {
    const schedule = scheduleOf(program);
    assert.deepEqual(JSON.parse(JSON.stringify(schedule)), schedule);
  }
});

test("a search keeps its first steps in shared memory, where there is room", () => {
  const program = [torch.bucketize, matrix("bfloat16"), torch.zeros([999], { dtype: "bfloat16" })];
  const { searchTrees, maxWaves } = scheduleOf(program);
  assert.deepEqual([Object.values(searchTrees), maxWaves], [[10], 4]);
  assert.deepEqual(scheduleOf(program, { ...TARGET, sharedBytes: 4096 }).searchTrees, {});
});

test("tiles shrink to fit a target's shared memory", () => {
  assert.equal(scheduleOf(transposed(256, 512), { ...TARGET, sharedBytes: 16 * 1024 }).tile.side, 32);
});

test("a row alone is added up in the order that it is in a batch", () => {
  const [alone, batched] = [1, 2].map((rows) => scheduleOf([(x) => x.sum(1), torch.zeros([rows, 1001])]));
  assert.deepEqual([alone.geometry, alone.loops], [fixed(64, 4), [loop(1, 16)]]);
  assert.deepEqual(batched, alone);
  const anyLength = scheduleOf([softmaxOfSome, matrix(), torch.symInt(300)]);
  assert.deepEqual(blockOf(anyLength, 1, 1001, 2 ** 18), blockOf(anyLength, 2 ** 20, 1001, 2 ** 18));
});

test("few columns are each shared by many threads, and many by few", () => {
  const schedule = scheduleOf([(x) => x.sum(0), matrix()]);
  const sharers = [8, 2 ** 15, 2 ** 20].map((columns) => blockOf(schedule, columns, 4096, 2 ** 18).y);
  assert.deepEqual(sharers, [64, 8, 1]);
});

test("a gather of whole rows checks each vector once, and tests none for the end", () => {
  const nodes = nodesOf([gather, matrix(), torch.arange(256)]);
  const failuresIn = (some) => some.filter(({ kind }) => kind === "fail").length;
  const overLanes = nodes.filter(({ kind, counter }) => kind === "for" && counter.name === "lane");
  assert.deepEqual([failuresIn(nodes), overLanes.length, failuresIn(walk(overLanes))], [1, 1, 0]);
  assert.ok(!nodes.some(({ kind, name }) => kind === "variable" && name === "live"));
});

test("a bfloat16 result is rounded only by its store", () => {
  const ops = nodesOf([torch.exp, matrix("bfloat16")]).map(({ op }) => op);
  assert.ok(ops.includes("exp") && !ops.includes("roundToBfloat16"));
});

test("a single tile, or a part of one, is no loop over blocks", () => {
  const strides = (...shape) => nodesOf(transposed(...shape)).some(({ counter }) => counter?.name === "tile");
  assert.deepEqual([strides(64, 64), strides(40, 50), strides(64, 65)], [false, false, true]);
});

test("places are counted in 32 bits where their number has a bound", () => {
  const counterOf = (program) => nodesOf(program).find(({ kind }) => kind === "for").counter.type.element;
  assert.equal(counterOf([(x) => torch.where(x.gt(0)), torch.zeros([100_001])]), "uint32");
  assert.equal(counterOf([(x, n) => x.narrow(0, 0, n).neg(), matrix(), torch.symInt(3)]), "uint64");
});
