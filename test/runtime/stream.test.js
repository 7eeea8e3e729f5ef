import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { PendingChecks } from "../../dist/device/checks.js";
import { Stream } from "../../dist/device/stream.js";
import { BACKLOG, drive, driveAsync } from "../../dist/runtime/drivers.js";

/** A stream, and work for it that notes its name. */
function logged(mayBlock) {
  const log = [];
  const heap = { allocate: () => log.push("allocate"), release: () => log.push("release") };
  return { stream: new Stream({ mayBlock }), log, heap, note: (name) => () => log.push(name) };
}

function queueAll({ stream, heap, note }) {
  stream.enqueue(note("first"));
  stream.withScratch(heap, 8, () => {
    stream.after(nextTurn, () => {
      note("compiled")();
      stream.after(nextTurn, note("nested"));
    });
    stream.enqueue(note("launch"));
  });
}

const IN_ORDER = ["first", "allocate", "compiled", "nested", "launch", "release"];

test("a stream that may block does everything at once", () => {
  const blocking = logged(true);
  queueAll(blocking);
  assert.deepEqual([blocking.log, blocking.stream.isBehind], [IN_ORDER, false]);
});

test("one that may not does the same in the same order, with all that follows a wait in its backlog", async () => {
  const awaiting = logged(false);
  queueAll(awaiting);
  assert.deepEqual([awaiting.log, awaiting.stream.isBehind], [["first", "allocate"], true]);
  await awaiting.stream.catchUp();
  assert.deepEqual(awaiting.log, IN_ORDER);
});

test("an error in the backlog goes to the run, drops the rest, and gives scratch memory back", async () => {
  const { stream, log, heap, note } = logged(false);
  function* run() {
    stream.withScratch(heap, 8, () => {
      stream.after(() => Promise.reject(new Error("no compiler")), note("compiled"));
      stream.enqueue(note("launch"));
    });
    try {
      yield BACKLOG;
    } finally {
      log.push("cleanup");
    }
  }
  await assert.rejects(driveAsync(run(), stream), /no compiler/);
  assert.deepEqual([log, stream.defers()], [["allocate", "cleanup", "release"], false]);
});

test("an error in a blocking read goes to the run too", () => {
  const { stream, log } = logged(true);
  const backend = { read: () => assert.fail("the device is lost") };
  function* run() {
    try {
      yield { kind: "read", backend, target: new Uint8Array(1) };
    } finally {
      log.push("cleanup");
    }
  }
  assert.throws(() => drive(run(), stream), /the device is lost/);
  assert.deepEqual(log, ["cleanup"]);
});

const device = { synchronous: false };

/** Notes a run that has ended, with a check for each of `messages`. */
function ranWith(checks, ...messages) {
  const range = checks.open(
    [device],
    messages.map((text) => [text]),
    new Map(),
  );
  range.isOpen = false;
  return range.firstSite;
}

test("a failure is told in its own run's words, and takes back what was counted from that run on", () => {
  const [checks, undone] = [new PendingChecks(), []];
  const firstSites = ["a", "b", "c"].map((name) => {
    const firstSite = ranWith(checks, `${name}0 got {}`, `${name}1 got {}`);
    checks.undoIfVoid(checks.latestOn(device), undone, "length", () => undone.push(name));
    return firstSite;
  });
  assert.throws(() => checks.settle(device, { site: firstSites[1] + 1, witness: -7n }), { message: "b1 got -7" });
  assert.deepEqual([undone, checks.arePending(device)], [["c", "b"], false]);
});

test("a run's checks stay pending while it goes on", () => {
  const checks = new PendingChecks();
  const { firstSite } = checks.open([device], [["late"]], new Map());
  checks.settle(device, undefined);
  assert.throws(() => checks.settle(device, { site: firstSite, witness: 0n }), { message: "late" });
});

test("checks that are queued during a wait for the device are asked about later", async () => {
  const stream = new Stream({ mayBlock: true });
  const backend = Object.assign(device, { whenIdle: nextTurn, takeFailure: () => undefined });
  ranWith(stream.checks, "early");
  const asking = stream.raiseFailureAsync(backend);
  ranWith(stream.checks, "late");
  await asking;
  assert.ok(stream.checks.arePending(backend));
  await stream.raiseFailureAsync(backend);
  assert.ok(!stream.checks.arePending(backend));
});

test("a loop that never reads remembers a bounded number of runs", () => {
  const checks = new PendingChecks();
  for (let runs = 0; !checks.areOverdue(device); runs++) {
    assert.ok(runs < 100_000);
    ranWith(checks, "message");
  }
  checks.settle(device, undefined);
  assert.ok(!checks.areOverdue(device));
});
