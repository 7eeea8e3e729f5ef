import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { toleranceOf } from "../../dist/backends/cuda/backend.js";
import { counters, resetMetrics } from "../../dist/base/metrics.js";
import { HOST_TOLERANCE, HostHeap } from "../../dist/device/memory/host.js";
import { largeBlocks } from "../../dist/device/memory/large-blocks.js";
import { Pool, sizeClass } from "../../dist/device/memory/pool.js";
import { createWatcher, Generation, PollingWatcher, Watch } from "../../dist/device/memory/watcher-node.js";
import { createWatcher as createPortableWatcher } from "../../dist/device/memory/watcher-portable.js";
import { ffi } from "../../dist/host/ffi.js";
import { collectGarbage } from "../../dist/host/garbage-collector.js";
import { nativeHandles, standardHandles } from "../../dist/host/weak-handles.js";

const MB = 2 ** 20;
const TOLERANCE = { warmBytes: 8 * MB, slackBytes: 64 * MB, leastResults: () => 4, headroomBytes: 64 * MB };

/** A pool over a device that only counts. */
function countingPool({ capacity = Infinity, watcherFor = createWatcher, tolerance = TOLERANCE } = {}) {
  const device = { held: 0, created: 0, collections: { young: 0, all: 0 } };
  const source = {
    name: "the device",
    tolerance,
    create(bytes) {
      if (device.held + bytes > capacity) return undefined;
      device.held += bytes;
      device.created++;
      return { bytes };
    },
    destroy({ bytes }) {
      device.held -= bytes;
    },
  };
  const pool = new Pool(source, (heir) => {
    const watcher = watcherFor(heir);
    return {
      watch: (owner, memory) => watcher.watch(owner, memory),
      unwatch: (memory) => watcher.unwatch(memory),
      collect(depth) {
        device.collections[depth]++;
        watcher.collect(depth);
      },
    };
  });
  return { pool, device };
}

class Result {
  constructor(pool, bytes) {
    this.memory = pool.allocate(bytes);
    pool.releaseWith(this, this.memory);
  }
}

test("a size class holds its request, wastes little, and is its own class", () => {
  for (let bytes = 0; bytes < 2 ** 40; bytes = Math.ceil(bytes * 1.01) + 1) {
    const size = sizeClass(bytes);
    assert.ok(size >= bytes && size <= bytes * 1.125 + 64 && size % 64 === 0, `${bytes} gets ${size}`);
    assert.equal(sizeClass(size), size);
  }
});

test("the block released last is reused first, and the counters follow", () => {
  const { pool } = countingPool();
  resetMetrics();
  const before = counters.liveBytes;
  const [first, second] = [pool.allocate(1000), pool.allocate(1024)];
  pool.release(first);
  pool.release(second);
  assert.equal(pool.allocate(1001), second);
  assert.deepEqual([counters.liveBytes - before, counters.peakBytes - before], [1024, 2048]);
});

test("idle memory is bounded, and recent sizes stay", () => {
  const { pool, device } = countingPool();
  const hot = pool.allocate(100);
  pool.release(hot);
  for (let size = MB; size < 150 * MB; size += MB) {
    pool.release(pool.allocate(size));
    assert.equal(pool.allocate(100), hot);
    pool.release(hot);
    assert.ok(device.held <= 256 * MB);
  }
});

test("a full device gives up its garbage and idle blocks before it fails", () => {
  const { pool } = countingPool({ capacity: 4 * MB });
  pool.release(pool.allocate(MB));
  new Result(pool, 3 * MB);
  const all = pool.allocate(4 * MB);
  assert.throws(() => pool.allocate(12345), /the device is out of memory: 12345 bytes/);
  pool.release(all);
  assert.ok(pool.allocate(12345).bytes >= 12345);
});

test("an absurd size is refused without a collection", () => {
  const { pool, device } = countingPool();
  for (const bytes of [2 ** 64, Infinity, NaN]) assert.throws(() => pool.allocate(bytes), /out of memory/);
  assert.deepEqual(device.collections, { young: 0, all: 0 });
});

const WATCHERS = { "the default": createWatcher, WeakRef: (heir) => new PollingWatcher(heir, standardHandles) };

for (const [name, watcherFor] of Object.entries(WATCHERS)) {
  test(`${name} watcher bounds a synchronous loop, and spares what is alive`, () => {
    const { pool, device } = countingPool({ watcherFor });
    const kept = new Map();
    for (let i = 0; i < 2000; i++) {
      const result = new Result(pool, MB);
      assert.ok(!kept.has(result.memory), "a live block was handed out again");
      if (i % 100 === 0) kept.set(result.memory, result);
    }
    assert.ok(device.created < 256, `${device.created} blocks were made`);
  });

  test(`${name} watcher bounds the number of tiny results`, () => {
    const { pool, device } = countingPool({ watcherFor });
    for (let i = 0; i < 200_000; i++) new Result(pool, 4);
    assert.ok(device.created < 60_000, `${device.created} blocks were made`);
  });

  test(`${name} watcher forgets a block that was released by hand`, () => {
    const { pool } = countingPool({ capacity: MB, watcherFor });
    pool.release(new Result(pool, MB).memory);
    pool.allocate(MB);
    assert.throws(() => pool.allocate(MB), /out of memory/);
  });
}

const needsCompiler = { skip: nativeHandles() === undefined && "there is no C compiler" };

test("results that die young go round in a few blocks, with no full collection", needsCompiler, () => {
  const { pool, device } = countingPool();
  for (let i = 0; i < 2000; i++) new Result(pool, MB);
  assert.ok(device.created < 24, `${device.created} blocks were made`);
  assert.equal(device.collections.all, 0);
});

test("a small temporary between large results brings on no collection of its own", needsCompiler, () => {
  const { pool, device } = countingPool();
  for (let i = 0; i < 400; i++) {
    pool.release(pool.allocate(1000));
    new Result(pool, 8 * MB);
  }
  assert.ok(device.collections.young <= 100, `there were ${device.collections.young} collections`);
});

test("the CPU reuses small results soon, and collects seldom for those that outgrow its cache", needsCompiler, () => {
  const loop = (bytes) => {
    const { pool, device } = countingPool({ tolerance: HOST_TOLERANCE });
    for (let i = 0; i < 320; i++) new Result(pool, bytes);
    return device;
  };
  assert.ok(loop(4 * MB).held <= 24 * MB);
  assert.ok(loop(8 * MB).collections.young <= 20);
  assert.ok(loop(64 * MB).held <= 256 * MB);
});

test("results that outlive a short stride lengthen it", needsCompiler, () => {
  const { pool, device } = countingPool();
  const recent = [];
  for (let i = 0; i < 4000; i++) recent[i % 20] = new Result(pool, MB);
  // With a fixed stride there would be one for each 128 results.
  assert.ok(device.collections.all <= 4, `there were ${device.collections.all} full collections`);
});

test("a large GPU holds little garbage of small results, and has room for huge ones", needsCompiler, () => {
  const tolerance = toleranceOf({ totalBytes: 80e9 });
  const loop = (bytes, lifetime) => {
    const { pool, device } = countingPool({ tolerance });
    const recent = [];
    for (let i = 0; i < 1000; i++) recent[i % lifetime] = new Result(pool, bytes);
    return { garbage: device.held - lifetime * bytes, ...device.collections };
  };
  for (const lifetime of [1, 60]) assert.ok(loop(16 * MB, lifetime).garbage < 1.2e9);
  const { young, all } = loop(256 * MB, 2);
  assert.ok(young <= 125 && all <= 1, `there were ${young} minor collections and ${all} full ones`);
});

test("the portable watcher lets memory die with its owner", async () => {
  const { pool } = countingPool({ watcherFor: createPortableWatcher });
  const before = counters.liveBytes;
  const memory = new WeakRef(new Result(pool, MB).memory);
  for (let turn = 0; turn < 100 && counters.liveBytes > before; turn++) {
    await setImmediate();
    collectGarbage("all");
  }
  assert.deepEqual([counters.liveBytes, memory.deref()], [before, undefined]);
  assert.equal(pool.allocate(MB).bytes, MB);
});

test("large host blocks are aligned, and know their address", () => {
  const heap = new HostHeap(largeBlocks);
  for (const bytes of [100_000, 5 * MB]) {
    const [memory, twin] = [heap.allocate(bytes), heap.allocate(bytes)];
    assert.equal(memory.address % 64, 0);
    assert.equal(BigInt(memory.address), ffi().address(memory.view("float32")));
    heap.write(memory, bytes - 2, Uint8Array.of(1, 2));
    heap.copy(twin, memory, bytes);
    assert.equal(twin.view("int16")[bytes / 2 - 1], 0x0201);
  }
});

test("host memory is addressed past 2^32 bytes", () => {
  const heap = new HostHeap(largeBlocks);
  const memory = heap.allocate(2 ** 32 + 64);
  memory.view("int16")[2 ** 31 + 1] = 0x0807;
  const bytes = new Uint8Array(2);
  heap.read(memory, 2 ** 32 + 2, bytes);
  assert.deepEqual([...bytes], [7, 8]);
  heap.release(memory);
});

test("a generation keeps its order as watches come, leave and move", () => {
  const [young, old] = [new Generation(), new Generation()];
  const listed = ({ oldest, size }) => {
    const names = [];
    for (let watch = oldest; watch; watch = watch.next) names.push(watch.memory);
    assert.equal(names.length, size);
    return names.join("");
  };
  const [a, b, c, d] = [..."abcd"].map((name) => new Watch(name, 0));
  for (const watch of [a, b, c, d]) young.admit(watch);
  old.admit(b);
  d.leave();
  d.leave();
  assert.deepEqual([listed(young), listed(old)], ["ac", "b"]);
  old.admit(a);
  young.admit(d);
  young.admit(c);
  assert.deepEqual([listed(young), listed(old)], ["dc", "ba"]);
});

test("with ranks, a run that is repeated gets the same blocks, in whatever order it has released them", () => {
  let created = 0;
  const pool = new Pool({
    name: "the device",
    tolerance: TOLERANCE,
    create: (bytes) => ({ bytes, rank: created++ }),
    destroy() {},
    rankOf: ({ rank }) => rank,
  });
  for (const order of [
    [2, 0, 4, 1, 3],
    [0, 1, 2, 3, 4],
    [4, 3, 0, 2, 1],
    [0, 1, 2, 3, 4],
  ]) {
    const blocks = order.map(() => pool.allocate(64));
    assert.deepEqual(
      blocks.map(({ rank }) => rank),
      [0, 1, 2, 3, 4],
    );
    for (const i of order) pool.release(blocks[i]);
  }
});
