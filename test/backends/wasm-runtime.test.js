// What WebAssembly's backend does besides arithmetic: its memory, its threads, and work that may not block.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { spawnWorker } from "../../dist/backends/cpu/device-node.js";
import { FLAGS } from "../../dist/backends/wasm/layout.js";
import { Machine } from "../../dist/backends/wasm/machine.js";
import { integer, lowerSource } from "../../dist/backends/wasm/routines/routine.js";
import { bufferParameter } from "../../dist/codegen/low/builder.js";
import { HostMemory } from "../../dist/device/memory/host.js";
import { LinearMemory, PAGE_BYTES } from "../../dist/device/memory/linear.js";
import { defaultStream, Stream } from "../../dist/device/stream.js";
import { Random } from "../fuzz/random.js";
import { scratch } from "../support/folders.js";
import { elsewhere } from "../support/process.js";
import { multiply } from "./calls.js";
import { assertAsJavaScript, filled, launchOf, smallNumbers } from "./cases/compare.js";
import { CHECKED_GATHER } from "./cases/kernels.js";
import { openWasm } from "./wasm/harness.js";

const KB = 2 ** 10;

function linearMemory(roomBytes, slackBytes, shared = false) {
  const memory = new WebAssembly.Memory({ initial: 2, maximum: 2 ** 10, shared });
  return new LinearMemory(memory, { controlBytes: 64, start: PAGE_BYTES, end: PAGE_BYTES + roomBytes, slackBytes });
}

describe("the linear memory", () => {
  test("keeps each block's bytes, however it moves", () => {
    for (let seed = 0; seed < 8; seed++) {
      const random = new Random(seed);
      const linear = linearMemory(512 * KB, random.pick(Infinity, 64 * KB), random.oneIn(2));
      const live = [];
      for (let step = 0; step < 200; step++) {
        const bytes = 64 * random.between(1, random.pick(4, 400, 3000));
        const block =
          (random.oneIn(4) ? undefined : linear.create(bytes)) ?? new HostMemory(new ArrayBuffer(bytes), 0, bytes);
        block.view("int32").fill(step);
        live.push({ block, step });
        if (live.length > 30) linear.destroy(live.splice(random.below(live.length), 1)[0].block);

        const wanted = random.shuffled(live).slice(0, random.between(1, 6));
        const blocks = wanted.map((each) => each.block);
        assert.equal(
          linear.admit([...blocks, blocks[0]]),
          blocks.reduce((sum, each) => sum + each.bytes, 0) < 512 * KB,
        );
        for (const each of wanted) assert.ok(each.block.view("int32").every((word) => word === each.step));
        if (linear.admit(blocks)) assert.ok(blocks.every(({ buffer }) => buffer === linear.memory.buffer));
      }
    }
  });

  test("takes a part along with its block", () => {
    const [linear, block] = [linearMemory(512 * KB, Infinity), new HostMemory(new ArrayBuffer(64), 0, 64)];
    const part = block.part(8, 32).part(4, 4);
    part.view("int32")[0] = 5;
    assert.ok(linear.admit([part]));
    part.view("int32")[0]++;
    assert.deepEqual(
      [part.buffer, part.byteOffset, block.view("int32")[3]],
      [linear.memory.buffer, PAGE_BYTES + 12, 6],
    );
  });

  test("stays flat under blocks that nobody gives back, and keeps those that are in use", () => {
    const linear = linearMemory(60 * KB * KB, 256 * KB);
    const weights = Array.from({ length: 20 }, () => linear.create(64 * KB));
    const step = () => {
      for (const weight of weights) assert.ok(linear.admit([weight, linear.create(KB)]));
      return weights.map(({ buffer, byteOffset }) => buffer === linear.memory.buffer && byteOffset);
    };
    for (let i = 0; i < 10; i++) step();
    const [places, { pages }] = [step(), linear];
    assert.ok(places.every(Boolean));
    for (let i = 0; i < 500; i++) assert.deepEqual(step(), places);
    assert.equal(linear.pages, pages);
  });
});

test("work that does not fit the memory runs all the same, and reports its failures", () => {
  const backend = openWasm({ mostBytes: 64 * KB });
  for (const n of [100, 20_000, 100]) {
    const arrays = [
      smallNumbers("float32", 10),
      filled("int64", n, (i) => (i === 77 ? 12 : i % 10)),
      smallNumbers("float32", n),
    ];
    assertAsJavaScript(backend, `${n} elements`, arrays, (each, buffers) => {
      each.compile([CHECKED_GATHER], defaultStream)[0](launchOf(buffers, { scalars: [n], firstSite: 2 ** 33 }));
      assert.deepEqual(each.takeFailure(defaultStream), { site: 2 ** 33 + 3, witness: 12n });
    });
  }
  const matrices = Array.from({ length: 3 }, (_, seed) => smallNumbers("float32", 100 * 100, seed));
  assertAsJavaScript(backend, "a product", matrices, (each, [left, right, out]) => {
    const [a, b] = [left, right].map((memory) => ({
      memory,
      offset: 0,
      batchStride: 0,
      rowStride: 100,
      columnStride: 1,
    }));
    multiply(each, { dtype: "float32", outDtype: "float32", batch: 1, m: 100, n: 100, k: 100, a, b, out });
  });
});

test("a long launch that may not block outlasts other work, which moves its buffers and keeps its own failures", async () => {
  const [backend, stream, n] = [openWasm({ mostBytes: 60 * KB * KB }), new Stream({ mayBlock: false }), 2 ** 22];
  const [xs, indices, out] = [40, 8 * n, 4 * n].map((bytes) => backend.allocate(bytes));
  xs.view("float32").fill(5);
  indices.view("int64").fill(1n)[n - 1] = -4n;
  backend.compile([CHECKED_GATHER], stream)[0]({ ...launchOf([xs, indices, out], { scalars: [n] }), stream });
  let turns = 0;
  Object.defineProperty(stream, "owesTurn", { value: true });
  stream.giveTurn = async () => {
    if (++turns === 2)
      backend
        .allocate(50 * KB * KB)
        .view("uint8")
        .fill(255);
    assert.equal(backend.takeFailure(defaultStream), undefined);
  };
  await stream.catchUp();
  assert.ok(turns > 3);
  assert.ok(
    out
      .view("float32")
      .subarray(0, n - 1)
      .every((x) => x === 5),
  );
  assert.deepEqual(backend.takeFailure(stream), { site: 3, witness: -4n });
});

describe("threads", () => {
  /** Counts how often each of 1000 items runs. `change` gives what the calling thread does for its part. */
  function visits(machine, change) {
    const counts = bufferParameter("counts", "int32", true);
    const write = (b) => b.store({ buffer: counts, index: integer("item") }, 1, "add");
    const program = machine.compile(lowerSource({ buffers: [counts], sizes: [], write }));
    // The memory grows after the workers have started.
    return [4 * KB, 64 * KB * KB].flatMap((bytes) => {
      machine.linear.create(bytes);
      const block = machine.linear.create(4 * KB);
      machine.invoke({ ...program, ...change }, { stream: defaultStream, buffers: [block], scalars: [0, 1e9, 1000] });
      return [...block.view("int32")];
    });
  }
  const ONCE = Array.from({ length: 2 * KB }, (_, i) => Number(i % KB < 1000));

  test("workers do the share of a caller that does nothing, with no turn of the event loop", () => {
    const machine = new Machine({ spawn: spawnWorker, threads: 3, slackBytes: Infinity });
    const work = () => {
      // A worker comes to the caller's share only when its own is done.
      while (Atomics.load(machine.linear.flags, FLAGS.shares) === 0);
    };
    assert.deepEqual(visits(machine, { work }), ONCE);
  });

  test("the caller does the shares of workers that never start, or may not", () => {
    for (const [spawn, size] of [
      [() => {}, 3],
      [() => assert.fail(), 1],
    ]) {
      const machine = new Machine({ spawn, threads: 3, slackBytes: Infinity });
      assert.deepEqual([visits(machine), machine.pool.size], [ONCE, size]);
    }
  });
});

describe("in a process of its own", () => {
  function job(torch) {
    torch.setNumThreads(2);
    const step = torch.jit((x) => x.matmul(x).add(torch.arange(3).exp().sum().floor()).mean());
    return [step(torch.ones([300, 300])).item(), torch.describeBackend().replace("relaxed ", "")];
  }

  test("it needs no eval, and is the default without that", () => {
    for (const FULMEN_CPU of ["wasm", "auto"]) {
      const { result } = elsewhere(job, { FULMEN_CPU }, ["--disallow-code-generation-from-strings"]);
      assert.deepEqual(result, [311, "WebAssembly (SIMD, 2 threads)"]);
    }
  });

  test("a loop that drops its results stays flat", () => {
    function loop(torch) {
      let x = torch.zeros([2 ** 20]);
      for (let i = 0; i < 500; i++) x = x.add(1);
      return [x.mean().item(), process.memoryUsage.rss() < 600e6];
    }
    assert.deepEqual(elsewhere(loop, { FULMEN_CPU: "wasm" }).result, [500, true]);
  });

  test("it takes the place of a missing compiler, unless it is missing too", (t) => {
    const env = { FULMEN_CPU: "auto", CC: "no-such-compiler", FULMEN_CACHE_DIR: scratch(t) };
    const said = (flags) => elsewhere(job, env, flags).result.join(" ");
    assert.match(
      said([]),
      /^311 WebAssembly \(SIMD, 2 threads\), after a start in JavaScript, since .*no-such-compiler/,
    );
    assert.match(said(["--no-expose-wasm"]), /^311 JavaScript, since .*no-such-compiler/);
  });
});
