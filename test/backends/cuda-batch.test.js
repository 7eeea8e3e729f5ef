// What a batch asks of the driver, which is here one that only takes notes.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Access, Batch } from "../../dist/backends/cuda/batch.js";
import { TABLE_SLOTS } from "../../dist/backends/cuda/target.js";
import { range } from "../support/tensors.js";

const GRID = { blocks: 3, x: 256, y: 1 };

/** `sent()` submits, and counts the driver's calls since the last time. Those that are `failing` give an error. */
function notedBatch(failing = []) {
  let calls = [];
  const driver = new Proxy(
    {},
    {
      get:
        (_, name) =>
        (...values) => {
          calls.push([name, ...values]);
          for (const value of values.slice(0, 2)) if (value instanceof BigUint64Array) value[0] = 7n;
          return Number(failing.includes(name));
        },
    },
  );
  const batch = new Batch(() => driver, 1n);
  const sent = () => {
    batch.submit();
    const made = calls;
    calls = [];
    return (name) => made.filter(([each]) => each === name);
  };
  return { batch, sent, note: driver };
}

const blocks = (count) => range(count, () => ({ bytes: 64, batch: 0, number: 0 }));

/** Queues a chain of 8 kernels and 8 calls, the first `moved` of which have an address that depends on `time`. */
function queueStep({ batch, note }, time, moved, form = "gemm") {
  const [memory] = blocks(1);
  for (const i of range(8)) {
    batch.float(i === 0 ? time : 0);
    batch.uses(memory, Access.write);
    batch.launch(5n, GRID);
    batch.integer(i < moved ? time : 0);
    batch.uses(memory, Access.write);
    batch.call(form, () => note.vendor(i));
  }
}

const countsOf = (made) =>
  ["tryLaunch", "vendor", "beginCapture", "updateKernelNode", "launchGraph"].map((name) => made(name).length);

function stepsOf(noted, ...steps) {
  return steps.map((step, time) => {
    queueStep(noted, time, ...step);
    return countsOf(noted.sent());
  });
}

const DIRECT = [8, 8, 0, 0, 0];

test("a step with a library's calls is one graph from its third run, and only what changes is sent again", () => {
  const made = stepsOf(notedBatch(), [1], [1], [1], [1], [0], [0], [0, "another gemm"]);
  assert.deepEqual(made, [DIRECT, DIRECT, [0, 8, 8, 0, 1], [0, 1, 1, 1, 1], [0, 1, 1, 1, 1], [0, 0, 0, 1, 1], DIRECT]);
});

test("calls whose addresses keep moving are issued one by one, until those settle", () => {
  const made = stepsOf(notedBatch(), [8], [8], [8], [8], [0], [0], [0]);
  assert.deepEqual(made.slice(3), [DIRECT, DIRECT, [0, 8, 8, 1, 1], [0, 0, 0, 1, 1]]);
});

test("work that a graph won't take still runs, once", () => {
  assert.deepEqual(stepsOf(notedBatch(["tryAddChildNode"]), [0], [0], [0], [0]).slice(2), [[8, 9, 1, 0, 0], DIRECT]);
  const made = stepsOf(notedBatch(["tryUpdateChildNode"]), [1], [1], [1], [1], [1]);
  assert.deepEqual(made.slice(3), [[8, 9, 1, 1, 0], DIRECT]);
});

/** The blocks of each launch that `parts` come to. A part is its kernel, the block it reads and the one it writes. */
function launchesOf(parts, slots = 1) {
  const { batch, sent } = notedBatch();
  const joined = parts.filter(([entry, read, written]) => {
    for (const _ of range(slots)) batch.integer(0);
    batch.uses(read, Access.read);
    batch.uses(written, Access.write);
    return batch.launchPart(entry, GRID);
  });
  const launches = sent()("tryLaunch");
  assert.equal(launches.length + joined.length, parts.length);
  return launches.map(([, , count]) => count / GRID.blocks);
}

test("parts share a launch unless they differ, depend on each other, or fill its table", () => {
  const [a, b, c, d, e] = blocks(5);
  assert.deepEqual(
    launchesOf([
      [1n, a, b],
      [1n, a, c],
      [1n, d, d],
      [2n, a, e],
    ]),
    [3, 1],
  );
  assert.deepEqual(
    launchesOf([
      [1n, a, b],
      [1n, a, c],
      [1n, b, d],
    ]),
    [2, 1],
  );
  assert.deepEqual(
    launchesOf([
      [1n, a, b],
      [1n, c, d],
      [1n, e, a],
    ]),
    [2, 1],
  );
  assert.deepEqual(
    launchesOf([
      [1n, a, b],
      [1n, c, b],
    ]),
    [1, 1],
  );
  const many = blocks(9).map((own) => [1n, own, own]);
  assert.deepEqual(launchesOf(many, TABLE_SLOTS / 5 - 1), [5, 4]);
  assert.deepEqual(launchesOf(many, TABLE_SLOTS / 5), [4, 4, 1]);
});
