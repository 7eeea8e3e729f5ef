// Long and symbolic sequences run in a loop. Short ones are among the operators' samples.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { runsOf } from "../support/routines.js";
import { assertTensors, counted, ramp } from "../support/tensors.js";

const parameters = () => [ramp(8, 3), ramp(8, 2), ramp(8), ramp(8).cos()];
const state = () => [ramp(2, 2), ramp(2, 2).cos()];

function whole(x, hx, params) {
  const layered = hx.map((part) => part.unsqueeze(0));
  const [output, , c] = torch.lstm(x, layered, params, true, 1, 0, false, false, false);
  return output.square().sum().add(c.sum());
}

function stepwise(x, hx, params) {
  let [[h, c], total] = [hx, torch.zeros([])];
  for (const row of x.unbind(0)) {
    [h, c] = torch.lstmCell(row, [h, c], ...params);
    total = total.add(h.square().sum());
  }
  return total.add(c.sum());
}

const withGradients = (loss) => torch.gradAndValue(loss, { argnums: [0, 1, 2] });

test("one program gives an LSTM's value and gradients for every length", () => {
  const compiled = torch.jit(withGradients(whole), { dynamic: true });
  const { compiles, result } = counted(() => [5, 1, 7].map((n) => compiled(ramp(n, 2, 3), state(), parameters())));
  assert.equal(compiles, 1);
  const wanted = [5, 1, 7].map((n) => withGradients(stepwise)(ramp(n, 2, 3), state(), parameters()));
  assertTensors(result, wanted);
});

test("backward() and vmap go through a long sequence", () => {
  const [x, params] = [ramp(40, 2, 3), parameters().map((each) => each.requiresGrad_())];
  const gradientsOf = (loss) => {
    for (const each of params) each.grad = null;
    loss(x, state(), params).backward();
    return params.map(({ grad }) => grad);
  };
  assertTensors(gradientsOf(whole), gradientsOf(stepwise), 1e-4);

  const slope = torch.grad((input) => whole(input, state(), parameters()));
  assertTensors(torch.vmap(slope)(torch.stack([x, x.neg()])), torch.stack([slope(x), slope(x.neg())]));
});

test("the loop's derivative can be differentiated again", () => {
  const curvature = (loss) => (x) =>
    torch.jvp(torch.grad(loss), [x, state(), parameters()], [x, state(), parameters()]);
  const x = ramp(3, 2, 3);
  assertTensors(torch.jit(curvature(whole), { dynamic: true })(x), curvature(stepwise)(x), 1e-4);
});

test("a recurrent network names what does not fit", () => {
  assert.throws(() => whole(ramp(4, 2, 5), state(), parameters()), /the input's weight must have shape \[8, 5\]/);
  assert.throws(() => whole(ramp(0, 2, 3), state(), parameters()), /the sequence is empty/);
  assert.throws(() => whole(ramp(4, 2, 3), state(), parameters().slice(1)), /params must hold 4 tensors/);
});

test("padSequence fills short sequences on either side, and passes gradients on", () => {
  const { padSequence } = torch.nn.utils.rnn;
  const sequences = [torch.tensor([1, 2, 3]).requiresGrad_(), torch.tensor([4]), torch.zeros([0])];
  assert.deepEqual(padSequence(sequences).flatten().tolist(), [1, 4, 0, 2, 0, 0, 3, 0, 0]);
  const left = padSequence(sequences, { batchFirst: true, paddingValue: -1, paddingSide: "left" });
  assert.deepEqual(left.flatten().tolist(), [1, 2, 3, -1, -1, 4, -1, -1, -1]);
  left.square().sum().backward();
  assert.deepEqual(sequences[0].grad.tolist(), [2, 4, 6]);
  assert.throws(() => padSequence([]), /padSequence: .*one or more tensors/);
});

test("backward() through a long sequence runs no product twice", () => {
  const leaves = parameters().map((x) => x.requiresGrad_());
  const products = (steps) => runsOf("matmul", () => whole(ramp(steps, 2, 3), state(), leaves).backward());
  assert.equal(products(41) - products(40), 3);
});
