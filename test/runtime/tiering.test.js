// When work moves from the baseline to the optimizing backend. Both are mocks, and a row costs a nanosecond.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { defaultStream, Stream } from "../../dist/device/stream.js";
import { TieredBackend } from "../../dist/device/tiering.js";

const [SMALL, WARM, LONG, HUGE, ENDLESS] = [100, 2e6, 1e7, 1e9, 1e11];

/** A program of the kernels "a" and "b". `launch` gives what the two tiers were asked to do. */
function tiered({ compilerError, hasDrafts = false, isBusy = false, cached = [] } = {}) {
  const [log, ready, compiling] = [[], new Set(cached), new Set()];
  const finish = (codes) => {
    if (compilerError) throw compilerError;
    for (const code of codes) if (compiling.delete(code)) ready.add(code);
  };
  const optimizing = {
    get isBusy() {
      return isBusy && compiling.size > 0;
    },
    codeOfKernel: (kernel) => kernel,
    draftOf: (code) => (hasDrafts && code.length > 1 ? `${code}'s draft` : undefined),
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
      optimizing.prepare(codes);
      log.push(`require ${codes}`);
      finish(codes);
    },
    whenCompiled: () => nextTurn(),
    finishCompiling: () => finish([...compiling]),
    takeFailure: () => ({ site: 3 }),
  };
  const substitute = { compile: (kernels) => kernels.map((kernel) => () => log.push(`substitute ${kernel}`)) };
  const backend = new TieredBackend({
    baseline: {
      compile: (kernels) => kernels.map((kernel) => () => log.push(`baseline ${kernel}`)),
      routine: (name) => (name === "sort" ? { run: () => log.push(`baseline ${name}`) } : undefined),
      takeFailure: () => ({ site: 5 }),
    },
    routine: (name) => ({
      code: () => name,
      cost: ({ cost }) => log.push("cost") && cost,
      run(_, { needsCompiler, epilogue }) {
        if (epilogue) epilogue.isApplied = true;
        if (needsCompiler) throw new Error("no compiler");
        log.push(`optimized ${name}`);
      },
    }),
    costsOf: () => [1, 0],
    substitute: () => (cached.length > 0 ? substitute : undefined),
    open: () => log.push("open") && optimizing,
    onError: (error) => log.push(error.message),
  });
  const [a, b] = backend.compile(["a", "b"], defaultStream);
  const launch = (name, rows, stream = defaultStream) => {
    ({ a, b })[name]({ stream, rows, steps: 0 });
    return log.splice(0);
  };
  return { backend, optimizing, launch, log };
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
  assert.deepEqual(launch("a", HUGE), ["open", "compile a", "compile sort", "compile b", "require a", "optimized a"]);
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
  const epilogue = { isApplied: false };
  assert.deepEqual(call({ needsCompiler: true, epilogue }), ["no compiler", "cost", "no compiler", "baseline sort"]);
  assert.equal(epilogue.isApplied, false);
});

/** A program with so many calls of a routine, by default on a machine with no core to spare. */
function program(calls, options) {
  const { backend, log } = tiered({ hasDrafts: true, isBusy: true, ...options });
  backend.compile([], defaultStream);
  const fallback = () => ({ run: () => log.push("decomposed") });
  const signature = { operands: [{ dtype: "float32" }], fallback };
  const routines = Array.from({ length: calls }, () => backend.routine(options?.name ?? "sort", signature));
  for (const routine of routines) routine.prepare(defaultStream);
  const run = (cost) => {
    for (const routine of routines) routine.run({ stream: defaultStream, cost });
    return log.splice(0).filter((line) => line !== "cost" && line !== "open");
  };
  return { backend, run, log };
}

test("a routine is waited for if the calls of its program are huge together", () => {
  assert.deepEqual(program(20).run(LONG).slice(0, 2), ["compile sort", "baseline sort"]);
  assert.deepEqual(program(50).run(LONG).slice(0, 3), [
    "compile sort's draft",
    "require sort's draft",
    "optimized sort",
  ]);
});

test("a routine with much data starts to compile while its program is scheduled", () => {
  const started = (name, elements) => {
    const { backend, log } = tiered({ hasDrafts: true });
    backend.routine(name, { operands: [{ dtype: "float32" }] }).expect(elements);
    return log;
  };
  assert.deepEqual(started("sort", 1000), []);
  assert.deepEqual(started("sort", 1e8), ["open", "compile sort"]);
  assert.deepEqual(started("attention", 1e8), ["open", "compile attention's draft"]);
});

test("a few runs of a decomposition are worth a compile, however small", () => {
  const { run } = program(1, { name: "attention" });
  assert.deepEqual([run(SMALL), run(SMALL)], [["decomposed"], ["compile attention", "decomposed"]]);
});

describe("a routine's draft", () => {
  const RUN = "optimized sort";

  test("serves the first run alone, and the second while the routine is compiled", (t) => {
    const { run } = program(2);
    assert.deepEqual(run(HUGE), ["compile sort's draft", "require sort's draft", RUN, RUN]);
    // The compilers are polled once a millisecond.
    t.mock.method(performance, "now", () => Infinity);
    assert.deepEqual(run(HUGE), ["compile sort", RUN, RUN]);
  });

  test("is replaced though only another routine is repeated", (t) => {
    const { backend, run, log } = program(1);
    const hot = backend.routine("matmul", { operands: [{ dtype: "float32" }] });
    const call = () => hot.run({ stream: defaultStream, cost: ENDLESS });
    backend.compile([], defaultStream);
    call();
    run(HUGE);
    t.mock.method(performance, "now", () => Infinity);
    call();
    assert.ok(log.includes("compile sort"));
  });

  test("has the routine compiled beside it if a core is spare", () => {
    const { run } = program(1, { isBusy: false });
    assert.deepEqual(run(HUGE), ["compile sort's draft", "compile sort", "require sort's draft", RUN]);
  });

  test("is skipped if one call, or all of the program's, would lose more on it than it saves", () => {
    assert.deepEqual(program(1).run(ENDLESS), ["compile sort", "require sort", RUN]);
    assert.deepEqual(program(20).run(HUGE).slice(0, 2), ["compile sort", "require sort"]);
  });

  test("is given up once it has done too much", () => {
    const { run } = program(1);
    run(HUGE);
    assert.deepEqual(run(ENDLESS), ["compile sort", "require sort", RUN]);
  });

  test("is replaced by finishCompiling, and for a profile", () => {
    for (const method of ["finishCompiling", "warmed"]) {
      const { backend, run, log } = program(1);
      run(HUGE);
      backend[method]();
      assert.ok(log.splice(0).includes("compile sort"), method);
      assert.deepEqual(run(ENDLESS), [RUN], method);
    }
  });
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

test("without a compiler cached code still serves, and the substitute does the rest unless that would move its blocks", () => {
  const { launch, optimizing } = tiered({ compilerError: new Error("no compiler"), cached: ["b"] });
  assert.deepEqual(launch("a", HUGE).slice(-2), ["no compiler", "substitute a"]);
  assert.deepEqual([launch("b", WARM), launch("a", WARM)], [["optimized b"], ["substitute a"]]);
  optimizing.holdsAddresses = true;
  assert.deepEqual(launch("a", WARM), ["baseline a"]);
});

test("of a failure on each tier, the earlier is reported", () => {
  const { backend, launch } = tiered();
  launch("a", HUGE);
  assert.deepEqual(backend.takeFailure(defaultStream), { site: 3 });
});
