// What derivatives cost: products run, kernels launched and bytes moved.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { backendOf } from "../../dist/runtime/devices.js";
import { device } from "../support/backend.js";
import { planOf } from "../support/plans.js";
import { assertTensors, ramp, range } from "../support/tensors.js";

const { grad, jit, jvp, vmap } = torch;

const squares = (parts) => parts.map((part, i) => part.square().sum().mul(i)).reduce((a, b) => a.add(b));

/** Each takes the 24 rows of a matrix apart. */
const SLICINGS = {
  unbind: (x) => x.unbind(0),
  "split of the transpose": (x) => x.T.split(1, 1),
  "index of a reshape": (x) => range(24, (i) => x.view(4, 6, -1).index(Math.floor(i / 6), i % 6)),
  "slices and gathers in turn": (x) => range(24, (i) => x.index(i % 2 ? i : [i])),
};

/** The bytes of each block that `body` asks for. */
function allocationsDuring(t, body) {
  const { mock } = t.mock.method(backendOf(device), "allocate");
  body();
  mock.restore();
  return mock.calls.map((call) => call.arguments[0]);
}

const slopeOfSquares = (x) => x.detach().mul(torch.arange(24).mul(2).view(24, 1));

for (const [name, slice] of Object.entries(SLICINGS)) {
  test(`the gradients of ${name} are added up in one buffer`, () => {
    const [x, slope] = [ramp(24, 64), grad((x) => squares(slice(x)))];
    assertTensors(jit(slope)(x), slopeOfSquares(x));
    assertTensors(vmap(slope)(x.expand(2, 24, 64)).index(1), slopeOfSquares(x));
    assertTensors(jvp(slope, [x], [x])[1], slopeOfSquares(x));
    assertTensors(slope(x.half()), slopeOfSquares(x).half());
    const whole = planOf(slope, x).buffers.filter(({ bytes }) => bytes >= 4 * x.numel());
    assert.ok(whole.length <= 2, `${whole.length} buffers have the size of the tensor`);
  });

  test(`backward() adds the gradients of ${name} in place`, (t) => {
    const x = ramp(24, 64).requiresGrad_();
    const loss = squares(slice(x));
    const whole = allocationsDuring(t, () => loss.backward()).filter((bytes) => bytes >= 4 * x.numel());
    assertTensors(x.grad, slopeOfSquares(x));
    assert.ok(whole.length <= 2, `${whole.length} blocks have the size of the tensor`);
  });
}

test("a sparse gradient that reaches a sum by two paths does not double at each", () => {
  const doubled = (x) => range(40).reduce((y) => y.add(y), x);
  const slope = grad((x) => doubled(x).index(1));
  assert.ok(planOf(slope, torch.ones(1000)).steps.length < 100);
  assert.deepEqual(slope(torch.ones(3)).tolist(), [0, 2 ** 40, 0]);
});

test("the gradient of a write to one row costs that row", (t) => {
  const [x, table] = [ramp(64).requiresGrad_(), torch.zeros(24, 64)];
  for (const i of range(24)) table.at(i).set_(x.mul(i));
  const loss = table.sum();
  const whole = allocationsDuring(t, () => loss.backward()).filter((bytes) => bytes >= 4 * table.numel());
  assertTensors(x.grad, torch.full([64], 276));
  assert.ok(whole.length <= 3, `${whole.length} blocks have the size of the table`);
});

test("the gradient of a stack of many parts is their slices of its own", () => {
  const [x, weights] = [ramp(24, 8), ramp(24, 8).cos()];
  const slope = grad((y, w) =>
    torch
      .stack(y.unbind(0).map((row) => row.sin()))
      .mul(w)
      .sum(),
  );
  assertTensors(slope(x, weights), x.cos().mul(weights));
  assert.ok(planOf(slope, x, weights).steps.length <= 24 + 2);
});
