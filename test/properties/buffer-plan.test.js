// Walks the plans of random programs, and keeps track of which values each buffer holds.

import assert from "node:assert/strict";
import { test } from "node:test";
import { CONSTANT, COUNT } from "../../dist/primitives/index.js";
import { Executable } from "../../dist/runtime/executable.js";
import { launchesOf, writtenBy } from "../../dist/schedule/plan.js";
import { search } from "../fuzz/search.js";

const READS = {
  launch: ({ buffers }) => buffers,
  copy: ({ source }) => [source],
  call: (call) => [...call.operands.map(({ buffer }) => buffer), ...launchesOf(call).flatMap(({ buffers }) => buffers)],
};

function verify({ buffers, steps, outputs, counts, trace: { parts } }) {
  const isLive = buffers.map(({ role }, buffer) => role === "constant" || buffer < parts.inputs.length);
  const holds = buffers.map((_, buffer) => (buffer < parts.inputs.length ? [parts.inputs[buffer]] : []));
  const isHeld = (node, among) => node.primitive === CONSTANT || among.some((buffer) => holds[buffer].includes(node));
  const keepsCounts = (buffer) => counts.some((count) => count.buffer === buffer);

  for (const { allocate, action, work, release } of steps) {
    const written = writtenBy(action);
    const used = [...(READS[action.kind]?.(action) ?? action.inputs ?? []), ...written];
    for (const buffer of "bodies" in action ? written : allocate) {
      assert.ok(!isLive[buffer], "a buffer is allocated twice");
      isLive[buffer] = true;
    }
    for (const buffer of used) assert.ok(isLive[buffer], "a buffer is used outside its life");
    for (const node of work.reads) assert.ok(isHeld(node, [...buffers.keys()]), "a value is read after it was lost");
    for (const buffer of written) {
      assert.ok(buffers[buffer].role !== "constant", "a constant is written");
      assert.ok(buffers[buffer].role !== "input" || parts.writes[buffer], "an input is spoilt");
      const values = work.targets.length > 0 ? work.targets : work.reads;
      holds[buffer] = keepsCounts(buffer) ? [...holds[buffer], ...values.filter((x) => x.primitive === COUNT)] : values;
    }
    for (const buffer of release) {
      assert.ok(isLive[buffer] && buffers[buffer].role === "temporary", "a buffer is released that must not be");
      [isLive[buffer], holds[buffer]] = [false, []];
    }
    if ("bodies" in action) action.bodies.forEach(verify);
  }

  assert.equal(new Set(outputs).size, outputs.length, "two results share a buffer");
  for (const [i, node] of parts.outputs.entries()) assert.ok(isHeld(node, [outputs[i]]), "a result is lost");
  for (const [i, node] of parts.writes.entries()) assert.ok(!node || isHeld(node, [i]), "a write is lost");
  for (const [buffer, { role }] of buffers.entries())
    assert.ok(role !== "temporary" || !isLive[buffer] || keepsCounts(buffer), "a temporary is never released");
}

test("no step finds a value gone, and every temporary is released once", async (context) => {
  const run = context.mock.method(Executable.prototype, "run");
  const { failure } = await search({ seed: 2, count: 150, modes: ["jit", "dynamic", "lazy", "jitOfGrad"], calls: 1 });
  assert.equal(failure, undefined, failure);
  const plans = [...new Set(run.mock.calls.map((call) => call.this.plan))];
  assert.ok(plans.length > 150);
  plans.forEach(verify);

  const plan = plans.find(({ steps }) => steps.some(({ release }) => release.length > 0));
  const releasingEarly = plan.steps.map((step, i) => ({ ...step, release: plan.steps[i + 1]?.release ?? [] }));
  assert.throws(() => verify({ ...plan, steps: releasingEarly }), /released|outside its life/);
});
