// Compares exported programs with the answers that `recording.py` wrote. As a command it takes a folder of them:
// `node replay.js FOLDER [NAME…]`.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import "../../support/backend.js";
import * as torch from "../../../dist/index.js";

export const programsIn = (folder) =>
  readdirSync(folder)
    .filter((file) => file.endsWith(".pt2"))
    .map((file) => file.slice(0, -4));

async function answersFor(stem) {
  const tensors = await torch.loadSafetensors(`${stem}.answers.safetensors`);
  return JSON.parse(new TextDecoder().decode(tensors.json.data()), (_, value) => tensors[value?.$tensor] ?? value);
}

const leavesOf = (tree) =>
  tree instanceof torch.Tensor ? [tree] : Object.values(typeof tree === "object" ? (tree ?? {}) : {}).flatMap(leavesOf);

const largestIn = (tensor) =>
  tensor
    .double()
    .abs()
    .nanToNum(0, 0)
    .flatten()
    .data()
    .reduce((a, b) => Math.max(a, b), 0);

/** Floats may differ by `share` of the largest of them. */
function assertAlike(actual, expected, path, share, floor = 1e-6) {
  if (expected instanceof torch.Tensor) {
    const isExact = !expected.isFloatingPoint();
    const atol = isExact ? 0 : floor + largestIn(expected) * (expected.dtype.endsWith("16") ? 0.02 : share);
    torch.testing.assertClose(actual?.detach(), expected, {
      atol,
      rtol: 0,
      equalNan: true,
      msg: (text) => `${path}: ${text}`,
    });
  } else if (typeof expected === "object" && expected !== null) {
    assert.deepEqual(Object.keys(actual), Object.keys(expected), path);
    for (const key of Object.keys(expected)) assertAlike(actual[key], expected[key], `${path}.${key}`, share, floor);
  } else assert.equal(actual, expected, path);
}

/** Results, writes and gradients must be PyTorch's, and all from one compile. */
export async function replay(folder, name) {
  const { calls, grads, buffers, parameters } = await answersFor(join(folder, name.replace(/-core$/, "")));
  const model = (await torch.export.load(join(folder, `${name}.pt2`))).module();
  assert.deepEqual(
    Object.keys(model.stateDict())
      .filter((key) => !(key in buffers) && parameters.includes(key))
      .sort(),
    parameters,
  );
  const { compiles } = torch.metrics();
  let result;
  for (const [i, call] of calls.entries()) {
    result = model.forward(...call.args);
    assertAlike(result, call.result, `result ${i}`, 2e-4);
    assertAlike(call.args, call.argsAfter, `arguments ${i}`, 2e-4);
  }
  assert.equal(torch.metrics().compiles - compiles, process.env.FULMEN_JIT === "off" ? 0 : 1, "compiles");
  for (const [key, buffer] of Object.entries(buffers)) assertAlike(model.getBuffer(key), buffer, key, 2e-4);
  if (Object.keys(grads).length === 0) return;
  leavesOf(result)
    .find((leaf) => leaf.requiresGrad)
    .sin()
    .sum()
    .backward();
  // A gradient that is 0 but for rounding has no scale of its own.
  const floor = 1e-5 * Math.max(...Object.values(grads).map(largestIn));
  for (const [key, grad] of Object.entries(grads))
    assertAlike(model.getParameter(key).grad, grad, `${key}.grad`, 5e-3, floor);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const [folder, ...names] = process.argv.slice(2);
  for (const name of names.length > 0 ? names : programsIn(folder)) {
    const start = performance.now();
    const failure = await replay(folder, name).catch((error) => error);
    const seconds = ((performance.now() - start) / 1000).toFixed(1);
    console.log(failure ? `FAIL ${name}: ${failure.message.slice(0, 600)}` : `ok   ${name} (${seconds} s)`);
    if (failure) process.exitCode = 1;
  }
}
