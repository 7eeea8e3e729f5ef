// Independent kernels that do the same work, and whole steps that are repeated.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { kernelsOf } from "../support/plans.js";
import { assertTensors, counted, ramp, range } from "../support/tensors.js";

const { nn, optim } = torch;
/** On a GPU, products of this size go to cuBLAS. */
const SIDE = device === "cuda" ? 640 : 12;
const SHAPES = [[7], [33, 5], [2], [4099], [3, 4, 5], [600, 1001], [64], [9, 9]];

for (const [name, dtype] of [
  ["AdamW", "float32"],
  ["Adam", "bfloat16"],
  ["SGD", "float64"],
]) {
  test(`${name} updates ${dtype} parameters of all sizes with one kernel, and on a GPU in few launches`, () => {
    const shapes = range(45, (i) => (i < SHAPES.length ? SHAPES[i] : [i + 2]));
    const [plain, compiled] = range(2, () => {
      const parameters = shapes.map((shape) => new nn.Parameter(ramp(...shape).to(dtype)));
      const optimizer = new optim[name](parameters, { lr: 0.1, weightDecay: 0.1 });
      const step = (gradients) => {
        for (const [i, parameter] of parameters.entries()) parameter.grad = gradients[i];
        optimizer.step();
        optimizer.zeroGrad();
      };
      return { parameters, step };
    });
    const step = torch.jit(compiled.step);
    const gradientsAt = (time) =>
      shapes.map((shape) =>
        ramp(...shape)
          .add(time)
          .cos()
          .to(dtype),
      );
    for (const time of range(5)) {
      const gradients = gradientsAt(time);
      plain.step(gradients);
      const { kernelLaunches } = counted(() => step(gradients));
      if (time > 1)
        assert.ok(
          device === "cuda" ? kernelLaunches <= 2 : kernelLaunches === shapes.length,
          `${kernelLaunches} launches`,
        );
    }
    assertTensors(compiled.parameters, plain.parameters);
    assert.equal(new Set(kernelsOf(compiled.step, gradientsAt(0))).size, 1);
  });
}

test("kernels that do the same work are put side by side, but never before what they read", () => {
  const fn = (...xs) => xs.flatMap((x, i) => [i % 2 ? x.exp() : x.sin()]);
  const xs = range(9, (i) => ramp(i + 2, 3));
  const kernels = kernelsOf(fn, ...xs);
  assert.deepEqual(
    kernels.map((kernel) => kernels.indexOf(kernel)),
    [0, 0, 0, 0, 0, 5, 5, 5, 5],
  );
  assertTensors(torch.jit(fn)(...xs), fn(...xs));

  // Each reads the tensor that the next one overwrites.
  const shift = (...ys) => {
    for (const [i, y] of ys.slice(1).entries()) ys[i].add_(y.view(ys[i].shape).sin());
  };
  const [ours, theirs] = range(2, () =>
    range(8, (i) =>
      ramp(6 * 35)
        .add(i)
        .view([1, 2, 3, 5, 6, 7, 10, 14][i], -1),
    ),
  );
  torch.jit(shift)(...ours);
  shift(...theirs);
  assertTensors(ours, theirs);
});

test("the updates of biases, with the sums that they read, wait for each other", () => {
  const [plain, compiled] = range(2, () => {
    torch.manualSeed(3);
    const widths = [5, 9, 9, 12, 7, 7, 6];
    const layers = widths.slice(1).map((width, i) => new nn.Linear(widths[i], width));
    const parameters = layers.flatMap((layer) => [...layer.parameters()]);
    const optimizer = new optim.Adam(parameters, { lr: 0.01 });
    const step = (x) => {
      layers
        .reduce((y, layer) => layer.forward(y).tanh(), x)
        .square()
        .mean()
        .backward();
      optimizer.step();
      optimizer.zeroGrad();
    };
    return { parameters, step };
  });
  const [step, x] = [torch.jit(compiled.step), ramp(21, 5)];
  for (const _ of range(4)) for (const each of [plain.step, step]) each(x);
  assertTensors(compiled.parameters, plain.parameters, 1e-4);
  const last = kernelsOf(compiled.step, x).slice(-12);
  assert.ok(last.every(({ isRepeated }) => isRepeated));
  assert.equal(new Set(last).size, 2);
});

for (const [name, middle, expected] of [
  ["a check that fails", (weight) => weight, 2],
  ["what reads them", (weight, x) => weight.add(x), 3],
]) {
  test(`updates don't wait past ${name}`, () => {
    const update = torch.jit((xs, weight, index) => {
      for (const x of xs.slice(0, 4)) x.add_(1);
      const result = middle(weight.matmul(weight), xs[0]).index(index);
      for (const x of xs.slice(4)) x.add_(1);
      return result;
    });
    const [xs, weight] = [range(8, (i) => torch.zeros(i + 2)), torch.ones([2, 2])];
    assert.deepEqual(update(xs, weight, torch.arange(1)).tolist(), [[expected, expected]]);
    assert.throws(() => update(xs, weight, torch.arange(5, 6)).tolist(), /out of/);
    assert.deepEqual(
      xs.map((x) => x.tolist()[0]),
      [2, 2, 2, 2, 1, 1, 1, 1],
    );
  });
}

test("a step with large products stays right when it is repeated, also on other batches and after other work", () => {
  const [plain, compiled] = range(2, () => {
    const weights = range(4, (i) => new nn.Parameter(ramp(SIDE, SIDE).add(i).sin().div(SIDE)));
    const optimizer = new optim.SGD(weights, { lr: 0.5, momentum: 0.5 });
    const step = (x) => {
      const loss = weights
        .reduce((y, weight) => y.add(y.matmul(weight).tanh()), x)
        .square()
        .mean();
      loss.backward();
      optimizer.step();
      optimizer.zeroGrad();
      return loss.detach();
    };
    return { weights, step };
  });
  const [step, kept] = [torch.jit(compiled.step), []];
  const batches = range(3, (i) =>
    ramp(SIDE, SIDE)
      .mul(i + 1)
      .cos(),
  );
  const times = range(16);
  const losses = times.map((time) => {
    // This takes a block that the step has been using.
    if (time % 7 === 6) kept.push(batches[0].add(time));
    return step(batches[time % 3]);
  });
  assertTensors(
    losses,
    times.map((time) => plain.step(batches[time % 3])),
    1e-4,
  );
  assertTensors(compiled.weights, plain.weights, 1e-4);
  assertTensors(kept, [batches[0].add(6), batches[0].add(13)]);
});
