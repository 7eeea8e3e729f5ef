// The tuner, on a device whose clock is the test's, and the schedules that it is given.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { RECALLED_AFTER, TUNED_AFTER, Tuner } from "../../dist/device/tuner.js";
import { range } from "../support/tensors.js";

const cache = mkdtempSync(join(tmpdir(), "fulmen-tuner-"));
process.env.FULMEN_CACHE_DIR = cache;
after(() => rmSync(cache, { recursive: true }));

const ROWS = 2 ** 20;
/** Of each launch, as the tuner reckons. */
const MILLISECONDS = 10;
const [RECALLING, TUNING] = [RECALLED_AFTER, TUNED_AFTER].map((time) => time / MILLISECONDS);

/** Makes `count` launches of a kernel whose schedules take these `times`. Gives the schedule that each ran by. */
function run(t, source, times, count, { mayBlock = true, fails = false } = {}) {
  let now = 0;
  t.mock.method(performance, "now", () => now);
  const [ran, compiled] = [[], []];
  const launcherOf = (schedule) => () => {
    ran.push(schedule);
    now += times[schedule];
  };
  const tuner = new Tuner(launcherOf(0), {
    backend: { describe: () => "a device", synchronize() {}, synchronous: true },
    stepsPerMillisecond: ROWS / MILLISECONDS,
    candidates: () => ({ source, others: range(times.length).slice(1) }),
    compile(schedules) {
      if (fails) throw new Error("no compiler");
      compiled.push(...schedules);
      const ready = ran.length + 3;
      return () => (ran.length < ready ? undefined : schedules.map(launcherOf));
    },
  });
  const errors = [];
  for (const _ of range(count)) {
    try {
      tuner.launch({ rows: ROWS, steps: 0, stream: { mayBlock } });
    } catch (error) {
      errors.push(error.message);
    }
  }
  t.mock.restoreAll();
  return { ran, compiled, errors };
}

test("each launch runs once, and a hot kernel ends on its fastest schedule, which the next process recalls", (t) => {
  const first = run(t, "a", [10, 12, 7, 8], TUNING + 100);
  assert.equal(first.ran.length, TUNING + 100);
  assert.deepEqual(first.ran.slice(0, TUNING), new Array(TUNING).fill(0));
  assert.deepEqual(first.ran.slice(-20), new Array(20).fill(2));

  const next = run(t, "a", [10, 12, 7, 8], RECALLING + 10);
  assert.deepEqual(next.compiled, [2]);
  assert.deepEqual([next.ran.length, next.ran[0], next.ran.at(-1)], [RECALLING + 10, 0, 2]);
  assert.deepEqual(run(t, "another", [10, 12, 7, 8], RECALLING + 10).compiled, []);
});

test("a gain within the noise leaves the usual schedule, and is not looked for again", (t) => {
  assert.equal(run(t, "b", [10, 9.8], TUNING + 100).ran.at(-1), 0);
  assert.deepEqual(run(t, "b", [10, 1], TUNING + 100).compiled, []);
});

test("nothing is tuned on a stream that may not block, or with FULMEN_TUNE=off", (t) => {
  assert.deepEqual(run(t, "c", [10, 1], TUNING + 100, { mayBlock: false }).compiled, []);
  process.env.FULMEN_TUNE = "off";
  assert.deepEqual(run(t, "c", [10, 1], TUNING + 100).compiled, []);
  delete process.env.FULMEN_TUNE;
});

test("a search that throws is given up", (t) => {
  const { ran, errors } = run(t, "d", [10, 1], TUNING + 100, { fails: true });
  assert.deepEqual([errors, ran.length, new Set(ran).size], [["no compiler"], TUNING + 99, 1]);
});
