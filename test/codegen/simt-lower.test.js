// Lowered kernels run on a simulated GPU, under the schedules that are chosen and under others.

import assert from "node:assert/strict";
import { test } from "node:test";
import { cpu } from "../../dist/backends/cpu/device-node.js";
import { TARGET } from "../../dist/backends/cuda/target.js";
import { devices } from "../../dist/backends/devices.js";
import { choose } from "../../dist/codegen/simt/choose.js";
import { defaultStream } from "../../dist/device/stream.js";
import { apply, axes, constant, fromIndex, index, kernel, load, reduce, store } from "../backends/cases/build.js";
import { assertAsJavaScript, filled, launchOf, runOn, scrambled } from "../backends/cases/compare.js";
import { blank } from "../backends/cases/inputs.js";
import { CHECKED_GATHER, FAMILIES } from "../backends/cases/kernels.js";
import { accesses, columnScans, transpositions } from "../backends/cases/vector-kernels.js";
import { Random } from "../fuzz/random.js";
import { search } from "../fuzz/search.js";
import { divertKernels, simulatedGpu } from "./simt/simulator.js";

process.env.FULMEN_CPU = "js";

/** `FUZZ_SEED` gives other schedules, runs and programs. */
const SEED = Number(process.env.FUZZ_SEED ?? 1);
/** Longer runs take the simulator too long. */
const MOST_ELEMENTS = 13_000;

/** The small ones reach every path with little data. One has no subgroups, as WebGPU may not. */
const SMALL_TARGETS = [
  { subgroupSize: 4, vectorBytes: 16, blockThreads: 16, maxThreads: 64, sharedBytes: 4096, addsVectors: true },
  { subgroupSize: 1, vectorBytes: 8, blockThreads: 16, maxThreads: 16, sharedBytes: 16 * 1024 },
];

const withLoops = (schedule, change) =>
  schedule.loops ? { ...schedule, loops: schedule.loops.map(change) } : { ...schedule, loop: change(schedule.loop) };

/** Any unroll factor is right, and so is a narrower vector than the chosen one. */
function gpuAtRandom(targets) {
  const random = new Random(SEED);
  const vary = ({ width }) => ({ width: Math.max(1, width >> random.below(2)), unroll: random.between(1, 3) });
  return simulatedGpu((kernel) => {
    const chosen = choose(kernel, random.pick(...targets));
    return random.oneIn(2) ? chosen : withLoops(chosen, vary);
  });
}

function assertAgrees(gpu, { label, kernel, tolerance }, runs) {
  const launchers = new Map([gpu, cpu.javascript].map((each) => [each, each.compile([kernel], defaultStream)[0]]));
  for (const run of runs) {
    const launch = (backend, buffers) => launchers.get(backend)(launchOf(buffers, run));
    assertAsJavaScript(gpu, `${label}, with the scalars [${run.scalars ?? ""}]`, run.arrays, launch, tolerance);
  }
}

const shortRunsOf = ({ runs }) => runs.filter(({ arrays }) => arrays.every(({ data }) => data.length <= MOST_ELEMENTS));

for (const [family, build] of Object.entries({ ...FAMILIES, accesses, columnScans, transpositions })) {
  test(`${family} agree with JavaScript`, () => {
    const [random, gpu] = [new Random(SEED), gpuAtRandom([TARGET, ...SMALL_TARGETS])];
    for (const each of build()) assertAgrees(gpu, each, random.shuffled(shortRunsOf(each)).slice(0, 1));
  });
}

const ROW = { indices: ["m", "n"], rows: { r: "m" } };
const STEPS = { axes: axes({ i: "n" }), body: [load("x", "int32", "xs", "r * n + i")] };

/** Each takes `m` rows of `n` in `xs`, and a result of 32 times their size. */
const OVER_ROWS = {
  "a row that is read twice, and has its own element updated": kernel({
    ...ROW,
    inputs: { xs: "int32" },
    outputs: { out: "int32" },
    body: [
      reduce({ j: "n" }, [load("y", "int32", "xs", "r * n + j")], {
        name: "sum",
        type: "int32",
        combiner: "add",
        value: "y",
      }),
      load("old", "int32", "out", "r"),
      apply("both", "int32", "add", "old", "sum"),
      store("out", "r", "both"),
      {
        kind: "map",
        axes: STEPS.axes,
        body: [...STEPS.body, apply("z", "int32", "sub", "x", "both"), store("out", "8 + r * n + i", "z")],
      },
    ],
  }),
  "a scan": kernel({
    ...ROW,
    inputs: { xs: "int32" },
    outputs: { out: "int32" },
    body: [
      constant("one", "int32", 1),
      {
        kind: "scan",
        ...STEPS,
        type: "int32",
        combiner: "add",
        value: "x",
        initial: "one",
        buffer: "out",
        index: index("r * n + i"),
      },
    ],
  }),
  "a compaction": kernel({
    ...ROW,
    inputs: { xs: "int32" },
    outputs: { out: "int64" },
    body: [
      {
        kind: "compact",
        axes: STEPS.axes,
        body: [...STEPS.body, fromIndex("first", "32 * i")],
        keep: "x",
        value: "first",
        buffer: "out",
        start: index("32 * r * n"),
      },
    ],
  }),
};

const LENGTHS = [0, 1, 2, 3, 4, 5, 8, 12, 15, 16, 17, 28, 36, 64, 65, 100, 128, 132, 260];

for (const [label, each] of Object.entries(OVER_ROWS)) {
  test(`${label} is right for rows of any length`, () => {
    const runs = LENGTHS.map((n) => ({
      arrays: [filled("int32", 5 * n, (i) => scrambled(i, 7)), blank(each.buffers[1].dtype, 32 * 5 * n)],
      scalars: [5, n],
      rows: 5,
      steps: n,
    }));
    for (const target of SMALL_TARGETS) {
      const chosen = choose(each, target);
      for (const schedule of [chosen, withLoops(chosen, ({ width }) => ({ width, unroll: 3 }))])
        assertAgrees(
          simulatedGpu(() => schedule),
          { label, kernel: each },
          runs,
        );
    }
  });
}

test("a search is right whether its tree holds all of a sequence or a sample", () => {
  const [shared] = FAMILIES.searches();
  const few = ({ arrays, scalars: [, length] }) => ({ arrays, scalars: [200, length], rows: 200 });
  for (const levels of [1, 4, 11]) {
    const gpu = simulatedGpu((each) => ({ ...choose(each, TARGET), searchTrees: { left: levels, right: levels } }));
    assertAgrees(gpu, shared, shared.runs.map(few));
  }
});

test("only an index that exists and is out of range fails its check", () => {
  const gpu = gpuAtRandom([TARGET]);
  const failureOf = (n) => {
    const arrays = [blank("float32", 1), filled("int64", 8, (i) => (i < 6 ? i : -(2 ** 40))), blank("float32", n)];
    let failure;
    runOn(gpu, arrays, (_, buffers) => {
      failure = gpu.compile([CHECKED_GATHER])[0](launchOf(buffers, { scalars: [n], rows: n }));
    });
    return failure;
  };
  assert.deepEqual([failureOf(6), failureOf(7)], [undefined, { site: 3, witness: -(2n ** 40n) }]);
});

test("random programs do what the model says", async () => {
  const backend = Object.assign(devices.backendOf("cpu"), { busyRows: 64 });
  divertKernels(backend, gpuAtRandom(SMALL_TARGETS));
  const { outcomes, failure } = await search({ seed: SEED, count: 40, modes: ["static", "dynamic", "jitOfVmap"] });
  assert.equal(failure, undefined, failure);
  assert.ok(outcomes.agreed > 25, JSON.stringify(outcomes));
});
