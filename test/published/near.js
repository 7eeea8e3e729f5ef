// Importing this puts a check of published models on the native backend, or with TEST_DEVICE=cuda on a GPU.

import assert from "node:assert/strict";
import * as torch from "fulmen";

process.env.FULMEN_CPU ??= "native";
torch.setDefaultDevice(process.env.TEST_DEVICE ?? "cpu");

export function assertNear(t, tensor, expected) {
  const actual = tensor.data();
  assert.equal(actual.length, expected.length);
  const difference = expected.reduce((most, value, i) => Math.max(most, Math.abs(value - actual[i])), 0);
  t.diagnostic(`the largest difference is ${difference.toExponential(1)}`);
  assert.ok(difference <= 1e-3);
}
