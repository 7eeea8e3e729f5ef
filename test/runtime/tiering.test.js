// When work moves from the baseline to the optimizing backend. Both are mocks, and a row costs a nanosecond.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { defaultStream, Stream } from "../../dist/device/stream.js";
import { TieredBackend } from "../../dist/device/tiering.js";

const [SMALL, WARM, LONG, HUGE] = [100, 2e6, 1e7, 1e9];

/** A program of the kernels "a" and "b". `launch` gives what the two tiers were asked to do. */
function tiered({ compilerError } = {}) {
  const [log, ready, compiling] = [[], new Set(), new Set()];
  const finish = (codes) => {
    if (compilerError) throw compilerError;
    for (const code of codes) if (compiling.delete(code)) ready.add(code);
  };
  const optimizing = {
    isBusy: false,
    codeOfKernel: (kernel) => kernel,
    launch: (code) => log.push(`optimized ${code}`),
    isReady: (code) => ready.has(code),
    isCompiling: (code) => compiling.has(code),
    prepare(codes) {
      for (const code of codes.filter((each) => !ready.has(each) && !compiling.has(each))) {
        compiling.add(code);
        log.push(`compile ${code}`);
      }
    },
    poll() {},
    require(codes) {
      log.push(`require ${codes}`);
      finish(codes);
    },
    whenCompiled: () => nextTurn(),
    finishCompiling: () => finish([...compiling]),
    takeFailure: () => ({ site: 3 }),
  };
  const backend = new TieredBackend({
    baseline: {
      compile: (kernels) => kernels.map((kernel) => () => log.push(`baseline ${kernel}`)),
      routine: (name) => ({ run: () => log.push(`baseline ${name}`) }),
      takeFailure: () => ({ site: 5 }),
    },
    routine: (name) => ({
      code: () => name,
      cost: ({ cost }) => log.push("cost") && cost,
      run(_, { needsCompiler }) {
        if (needsCompiler) throw new Error("no compiler");
        log.push(`optimized ${name}`);
      },
    }),
    costsOf: () => [1, 0],
    open: () => log.push("open") && optimizing,
    onError: (error) => log.push(error.message),
  });
  const [a, b] = backend.compile(["a", "b"], defaultStream);
  const launch = (name, rows, stream = defaultStream) => {
    ({ a, b })[name]({ stream, rows, steps: 0 });
    return log.splice(0);
  };
  return { backend, launch, log };
}

test("small work never opens the optimizing backend", () => {
  assert.deepEqual(tiered().launch("a", SMALL), ["baseline a"]);
});

test("warm work stays on the baseline while its whole program is compiled, and then moves", () => {
  const { backend, launch } = tiered();
  assert.deepEqual(launch("a", WARM), ["open", "compile a", "compile b", "baseline a"]);
  backend.finishCompiling();
  assert.deepEqual([launch("a", SMALL), launch("b", WARM)], [["optimized a"], ["optimized b"]]);
});

test("a huge launch waits for its own kernel alone", () => {
  assert.deepEqual(tiered().launch("b", HUGE), ["open", "compile b", "compile a", "require b", "optimized b"]);
});

test("a wait also starts the compiles of the program's routines", () => {
  const { backend, launch } = tiered();
  backend.routine("sort", { operands: [{ dtype: "float32" }] }).prepare(defaultStream);
  assert.deepEqual(launch("a", HUGE), ["open", "compile a", "compile b", "compile sort", "require a", "optimized a"]);
});

test("a hot routine runs with no reckoning, and goes back to the baseline if the compiler then fails", () => {
  const { backend, log } = tiered();
  const routine = backend.routine("sort", { operands: [{ dtype: "float32" }] });
  const call = (more) => {
    routine.run({ stream: defaultStream, cost: SMALL, ...more });
    return log.splice(0);
  };
  assert.deepEqual(call(), ["cost", "baseline sort"]);
  call({ cost: HUGE });
  assert.deepEqual(call(), ["optimized sort"]);
  assert.deepEqual(call({ needsCompiler: true }), ["no compiler", "cost", "baseline sort"]);
});

test("a stream that may not block waits for less, and in its backlog", async () => {
  assert.equal(tiered().launch("a", LONG).at(-1), "baseline a");
  const [{ launch, log }, stream] = [tiered(), new Stream({ mayBlock: false })];
  assert.deepEqual(launch("a", LONG, stream), ["open", "compile a", "compile b"]);
  await stream.catchUp();
  assert.deepEqual(log, ["require a", "optimized a"]);
});

test("a compiler that fails is reported once, and all work stays on the baseline", () => {
  const { launch } = tiered({ compilerError: new Error("no compiler") });
  assert.deepEqual(launch("a", HUGE).slice(-2), ["no compiler", "baseline a"]);
  assert.deepEqual(launch("b", HUGE), ["baseline b"]);
});

test("of a failure on each tier, the earlier is reported", () => {
  const { backend, launch } = tiered();
  launch("a", HUGE);
  assert.deepEqual(backend.takeFailure(defaultStream), { site: 3 });
});
