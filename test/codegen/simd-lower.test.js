// What common programs lower to on a CPU. Nothing is compiled.

import assert from "node:assert/strict";
import { test } from "node:test";
import { printType } from "../../dist/codegen/low/print.js";
import { walk, withCallees } from "../../dist/codegen/low/visit.js";
import { choose } from "../../dist/codegen/simd/choose/choose.js";
import { lower } from "../../dist/codegen/simd/lower/lower.js";
import * as torch from "../../dist/index.js";
import { kernelsOf } from "../support/plans.js";
import { TARGETS } from "../support/simd.js";

process.env.FULMEN_CPU = "js";
process.env.FULMEN_CHECK_PASSES = "1";

const matrix = (dtype = "float32") => torch.zeros([256, 512], { dtype });

const tasksOf = (isa, ...program) =>
  kernelsOf(...program).flatMap((kernel) => lower(kernel, choose(kernel, TARGETS[isa])).tasks);
const nodesOf = (subroutines) => subroutines.flatMap(({ body }) => walk(body));
const calleesOf = (tasks) => nodesOf(tasks).flatMap(({ callee }) => callee?.name ?? []);
const intrinsicsOf = (tasks) =>
  nodesOf(tasks.flatMap((task) => withCallees([task]))).flatMap(({ intrinsic }) => intrinsic?.name ?? []);
const isScalarized = (tasks) => nodesOf(tasks).some(({ counter }) => counter?.name === "_lane");

const OPTIONAL = {
  scale: ({ hasScale }) => hasScale,
  permute: ({ hasPermutes }) => hasPermutes,
  countBelow: ({ hasPermutes }) => hasPermutes,
  stream: ({ narrowestStreamed }) => narrowestStreamed !== undefined,
  streamFence: ({ narrowestStreamed }) => narrowestStreamed !== undefined,
};

test("a target is asked for just the optional intrinsics that it has", () => {
  const program = (x, table) => [torch.bucketize(x, table), torch.where(x.exp().gt(2))];
  for (const [isa, target] of Object.entries(TARGETS)) {
    const used = intrinsicsOf(tasksOf(isa, program, matrix(), torch.zeros([999])));
    for (const [name, has] of Object.entries(OPTIONAL))
      assert.equal(used.includes(name), has(target), `${isa}: ${name}`);
  }
});

test("a softmax computes each exponential once, in vectors", () => {
  const tasks = tasksOf("NEON", (x) => x.softmax(1), matrix());
  assert.deepEqual(
    calleesOf(tasks).filter((name) => name.startsWith("exp")),
    ["exp_of_4_float32x4"],
  );
  assert.ok(!isScalarized(tasks));
});

test("float64 has vector functions too", () => {
  const tasks = tasksOf("AVX2", (x) => x.exp().tanh().log(), matrix("float64"));
  assert.deepEqual(calleesOf(tasks), ["exp_of_4_float64x4", "tanh_of_4_float64x4", "log_of_4_float64x4"]);
});

test("without a fused multiply-add, a sine goes lane by lane", () => {
  assert.deepEqual(
    ["NEON", "generic"].map((isa) => isScalarized(tasksOf(isa, torch.sin, matrix()))),
    [false, true],
  );
});

test("the polynomials of a step's vectors are interleaved", () => {
  const [tanh] = withCallees(tasksOf("AVX2", torch.tanh, matrix()));
  const copies = tanh.body.filter(({ value }) => value.op === "fma").map(({ variable }) => variable.name.at(-1));
  assert.equal(copies.join(""), "0123".repeat(9));
});

test("a sum of float32 runs in float64, in whole registers", () => {
  const running = nodesOf(tasksOf("AVX2", (x) => x.sum(1), matrix())).filter(
    ({ kind, variable }) => kind === "let" && variable.name.startsWith("_running"),
  );
  assert.deepEqual(
    running.map(({ variable }) => printType(variable.type)),
    ["float64x4", "float64x4"],
  );
});

test("a step prefetches each line of the cache once", () => {
  const count = (isa) =>
    intrinsicsOf(tasksOf(isa, (x) => x.sum(1), torch.zeros([256, 8192]))).filter((name) => name === "prefetch").length;
  assert.deepEqual(["AVX-512", "AVX2", "NEON"].map(count), [4, 2, 1]);
});

test("a store through a mask moves whole vectors", () => {
  const tasks = tasksOf("AVX2", (x, y) => x.at(y.gt(0)).set(1), matrix(), matrix());
  assert.ok(intrinsicsOf(tasks).includes("stream") && !isScalarized(tasks));
});

test("a bfloat16 result is rounded by its store alone", () => {
  assert.ok(!nodesOf(tasksOf("AVX-512", torch.exp, matrix("bfloat16"))).some(({ op }) => op === "roundToBfloat16"));
});

test("a long mask is packed into bits in whole vectors, and its positions are streamed", () => {
  const tasks = tasksOf("AVX2", (x) => torch.where(x.gt(0)), torch.zeros([100_001]));
  const shifts = nodesOf(tasks).filter(({ op }) => op === "shiftLeft");
  assert.deepEqual([...new Set(shifts.map(({ type }) => printType(type)))], ["int32x8"]);
  for (const name of ["storePositions", "stream"]) assert.ok(intrinsicsOf(tasks).includes(name), name);
});

test("a search takes a step's values at once, of 16 bits too", () => {
  const tasks = tasksOf("AVX-512", torch.bucketize, matrix("bfloat16"), torch.zeros([999], { dtype: "bfloat16" }));
  assert.deepEqual(calleesOf(tasks), ["search_64_left_bfloat16"]);
});

test("tiles are turned in registers, and follow their source's memory", () => {
  const tasks = tasksOf("AVX2", (x) => x.contiguous(), matrix().T);
  assert.ok(intrinsicsOf(tasks).includes("transpose"));
  assert.ok(!nodesOf(tasks).some(({ kind, stride }) => kind === "load" && stride));
  const [, innermost] = nodesOf(tasks).filter(({ kind }) => kind === "while");
  assert.equal(innermost.condition.operands[0].name, "$tile_i0");
});

test("a softmax divides once for each row", () => {
  const divisions = nodesOf(tasksOf("AVX2", (x) => x.softmax(1), matrix())).filter(({ op }) => op === "div");
  assert.deepEqual(
    divisions.map(({ type }) => printType(type)),
    ["float32"],
  );
});
