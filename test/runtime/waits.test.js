// When the host asks a device that has a queue for a count. The device is JavaScript's, and notes what it is asked.

import assert from "node:assert/strict";
import { test } from "node:test";
import { cpu } from "../../dist/backends/cpu/device-node.js";
import * as torch from "../../dist/index.js";
import { Executable } from "../../dist/runtime/executable.js";
import { BOUNDED, Numbers } from "../../dist/runtime/numbers.js";
import { planOf } from "../support/plans.js";

process.env.FULMEN_CPU = "js";

const LENGTH = 4096;

/** Gives a function that finds the first `count` positions, and tells what the device was asked and how large a result. */
function queuedWhere() {
  const [javascript, log] = [cpu.javascript, []];
  const passed = ["allocate", "release"].map((name) => [name, javascript[name].bind(javascript)]);
  const noting = (launcher) => (launch) => {
    log.push(launch.givesResults ? "result" : "launch");
    launcher(launch);
  };
  const queue = {
    ...Object.fromEntries(passed),
    synchronous: false,
    compile: (kernels) => javascript.compile(kernels).map(noting),
    submit: () => log.push("submit"),
    copy(target, source, bytes) {
      // In the middle of a batch a GPU copies by a kernel, which an asynchronous call could not wait for here.
      assert.equal(log.at(-1), "submit");
      javascript.copy(target, source, bytes);
    },
    mark: () => log.push("mark"),
    read(memory, offset, target, toMark) {
      log.push(toMark ? "read at mark" : "read");
      javascript.read(memory, offset, target);
    },
  };
  const plan = planOf((x) => torch.where(x.gt(0))[0], torch.zeros([LENGTH]));
  const executable = new Executable(plan, () => queue);
  return (count) => {
    const input = javascript.allocate(4 * LENGTH);
    input.view("float32").fill(0).fill(1, 0, count);
    const [result] = executable.run([input], []).outputs;
    assert.deepEqual([...result.view("int64").subarray(0, count)].map(Number), [...Array(count).keys()]);
    return { asked: log.splice(0).filter((entry) => entry !== "launch" && entry !== "submit"), bytes: result.bytes };
  };
}

test("a result that filled much of its bound is started before its count is read", () => {
  const find = queuedWhere();
  assert.deepEqual(find(2048), { asked: ["read", "result"], bytes: 8 * 2048 });
  assert.deepEqual(find(3000), { asked: ["mark", "result", "read at mark"], bytes: 8 * LENGTH });
});

test("one that turns out small is moved to a block that fits, and the next waits for its count", () => {
  const find = queuedWhere();
  find(LENGTH);
  assert.deepEqual(find(128), { asked: ["mark", "result", "read at mark"], bytes: 8 * 128 });
  assert.deepEqual(find(128), { asked: ["read", "result"], bytes: 8 * 128 });
});

test("a static bound serves until a run has read its count, and again in the next run", () => {
  const {
    counts: [{ unknown }],
    sizes,
  } = planOf((x) => x.index(x.gt(0)), torch.zeros([LENGTH]));
  const numbers = new Numbers();
  numbers.add(sizes[0], BOUNDED);
  const resolved = (count) => {
    const { version } = numbers;
    numbers.resolve(new Map(count ? [[unknown, count]] : []), count !== undefined);
    return [numbers.values[0], numbers.version !== version];
  };
  assert.deepEqual([undefined, undefined, 5, 5, undefined].map(resolved), [
    [LENGTH, true],
    [LENGTH, false],
    [5, true],
    [5, false],
    [LENGTH, true],
  ]);
});
