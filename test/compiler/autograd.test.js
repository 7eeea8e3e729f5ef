// Hooks, `retainGrad`, `autograd.grad` and `utils.checkpoint`, against the transforms that compute the same.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";

const { nn, jit } = torch;
const F = nn.functional;
const close = (actual, expected) => torch.testing.assertClose(actual, expected, { rtol: 1e-4, atol: 1e-5 });
const leaf = (values) => torch.tensor(values, { dtype: "float32", requiresGrad: true });

/** Ways to run a function of tensors from outside. */
const MODES = {
  eager: (fn) => fn,
  jit,
  lazy:
    (fn) =>
    (...args) =>
      torch.lazy(() => fn(...args)),
};

test("a module's hooks run in order, and a jitted function follows them", () => {
  class Arrow extends nn.Module {
    forward = (x) => x.add(1);
  }
  for (const module of [new nn.Sequential(new nn.Softplus({ threshold: -9 }), new Arrow()), new Arrow()]) {
    const [x, keys] = [torch.ones(1), Object.keys(module)];
    const f = jit((input) => module.forward(input));
    const expect = (value) => {
      for (const run of [f, f, f, (input) => module.forward(input)]) assert.equal(run(x).item(), value);
    };
    expect(2);
    const tripled = module.registerForwardHook((_, __, output) => output.mul(3));
    expect(6);
    const shifted = module.registerForwardPreHook((_, [input]) => input.add(10));
    const added = module.registerForwardHook((self, [input], output) => (self === module ? output.add(input) : null));
    expect(47);
    tripled.remove();
    tripled.remove();
    expect(23);
    for (const handle of [shifted, added]) handle.remove();
    expect(2);
    assert.deepEqual(Object.keys(module), keys);
  }
});

test("a hook that only collects changes nothing", () => {
  const [module, seen] = [new nn.ReLU(), []];
  module.registerForwardHook((_, __, output) => seen.push(output));
  const y = module.forward(leaf([-1, 2]));
  y.registerHook((gradient) => seen.push(gradient));
  y.mul(torch.tensor([3, 4]))
    .sum()
    .backward();
  assert.deepEqual(
    seen.map((tensor) => tensor.tolist()),
    [
      [0, 2],
      [3, 4],
    ],
  );
  assert.throws(() => module.registerForwardHook(null), /takes a function/);
});

test("a tensor's hooks see its whole gradient, also from uses before they were registered", () => {
  const x = leaf([
    [1, 2],
    [3, 4],
  ]);
  const y = x.T.mul(2);
  const loss = y.index(0).sum().add(y.square().sum());
  const removed = y.registerHook((gradient) => gradient.mul(100));
  y.registerHook((gradient) => gradient.mul(torch.tensor([1, 10])));
  y.retainGrad();
  removed.remove();
  loss.backward({ retainGraph: true });
  assert.deepEqual(y.grad.tolist(), [
    [5, 130],
    [8, 160],
  ]);
  assert.deepEqual(x.grad.tolist(), [
    [10, 16],
    [260, 320],
  ]);
  loss.backward();
  assert.deepEqual(y.grad.tolist(), [
    [10, 260],
    [16, 320],
  ]);
  y.grad = null;
  assert.equal(y.grad, null);
});

for (const [mode, wrap] of Object.entries(MODES)) {
  test(`hooks on a leaf and on a result, ${mode}`, () => {
    const w = leaf([1, 2]);
    const step = wrap((x) => {
      w.grad = null;
      const y = w.mul(x);
      y.registerHook((gradient) => gradient.clamp(0, 5));
      y.registerHook((gradient) => gradient.add(1));
      y.square().sum().backward();
    });
    const expect = (values) => {
      for (let i = 0; i < 3; i++) {
        step(torch.tensor([2, 2]));
        assert.deepEqual(w.grad.tolist(), values);
      }
    };
    expect([10, 12]);
    const handle = w.registerHook((gradient) => gradient.neg());
    expect([-10, -12]);
    handle.remove();
    expect([10, 12]);
  });
}

test("a leaf that is made inside jit takes hooks too", () => {
  const slope = jit((x) => {
    const inner = x.detach().requiresGrad_();
    inner.registerHook((gradient) => gradient.mul(5));
    inner.square().sum().backward();
    return inner.grad;
  });
  for (const value of [1, 2, 3]) assert.equal(slope(torch.tensor([value])).item(), 10 * value);
});

test("what can't have a gradient of its own is refused", () => {
  const x = leaf([1, 2]);
  assert.throws(() => torch.ones(1).registerHook(() => {}), /does not require grad/);
  for (const view of [x.view(2, 1), x.mul(2).view(2, 1), x.mul(2).index(0)]) {
    assert.throws(() => view.retainGrad(), /a view shares its gradient/);
    assert.throws(() => torch.autograd.grad(view.sum(), view), /a view shares its gradient/);
  }
  const y = x.mul(2);
  y.registerHook(() => torch.ones(3));
  assert.throws(() => y.sum().backward(), /shape \[3\] for one of \[2\]/);
  const late = jit(() => {
    const z = x.mul(2);
    return [z.sum(), z.registerHook(() => {})];
  });
  assert.throws(late, /before the tensor is first used/);
  assert.throws(
    jit(() => x.registerHook(() => {})),
    /outside jit/,
  );
});

test("autograd.grad gives gradients, and leaves each grad and the rest of the tape alone", () => {
  const [a, b, unused] = [leaf([1, 2]), leaf([3, 4]), leaf([0])];
  const hidden = a.square();
  const y = hidden.mul(b);
  const [ofHidden] = torch.autograd.grad([y, y.sum()], hidden, [torch.tensor([1, 10]), torch.tensor(1)]);
  assert.deepEqual(ofHidden.tolist(), [6, 44]);
  assert.deepEqual([a.grad, b.grad], [null, null]);
  const [ofA, none] = torch.autograd.grad(hidden.sum(), [a, unused], { allowUnused: true });
  assert.deepEqual([ofA.tolist(), ofA.requiresGrad, none], [[2, 4], false, null]);
  assert.throws(() => torch.autograd.grad(a.sum(), [a, unused]), /do not depend on input 1/);
  assert.throws(() => torch.autograd.grad(y.sum(), a), /freed/);
});

/** Functions of `[3, 4]` and `[4, 4]`. */
const FUNCTIONS = {
  "a network": (x, w) => x.matmul(w).tanh().matmul(w.T).sigmoid(),
  "norms and softmax": (x, w) => F.layerNorm(x.matmul(w), [4]).softmax(-1).mul(x),
  "a loss": (x, w) => F.crossEntropy(F.gelu(F.linear(x, w)), torch.tensor([0, 3, 1], { dtype: "int64" })),
  "indices and slices": (x, w) => w.index([2, 0, 2]).mul(x).relu().index(torch.slice(1, null)).exp(),
  "a selection": (x, w) => x.matmul(w).index(x.gt(0)).sin(),
  "a detached factor": (x, w) => x.matmul(w).detach().mul(x).mul(w.index(0)).square(),
  attention: (x, w) => F.scaledDotProductAttention(...[x, x.matmul(w), x.cos()].map((t) => t.view(1, 1, 3, 4))),
  "a convolution": (x, w) => F.conv2d(x.view(1, 1, 3, 4), w.view(4, 1, 2, 2)).square(),
};

function operands() {
  torch.manualSeed(0);
  return [torch.randn(3, 4), torch.randn(4, 4).mul(0.5)];
}

const BOTH = { argnums: [0, 1] };
const penalty = ([ofX, ofW]) => ofX.square().sum().add(ofW.sin().sum());

for (const [name, fn] of Object.entries(FUNCTIONS)) {
  const loss = (x, w) => fn(x, w).square().sum();

  test(`createGraph gives the second derivatives of ${name}`, () => {
    const expected = torch.grad((x, w) => penalty(torch.grad(loss, BOTH)(x, w)), BOTH)(...operands());
    const through = (inner) => (x, w) =>
      penalty(torch.autograd.grad(inner(x, w), [x, w], { createGraph: true })).backward();
    for (const step of [through(loss), through(jit(loss)), jit(through(loss))]) {
      const leaves = operands().map((tensor) => tensor.requiresGrad_());
      step(...leaves);
      close(
        leaves.map(({ grad }) => grad),
        expected,
      );
    }
  });

  test(`a checkpoint keeps the gradients of ${name}`, () => {
    const expected = torch.grad(loss, BOTH)(...operands());
    for (const wrap of [MODES.eager, jit]) {
      const [x, w] = operands().map((tensor) => tensor.requiresGrad_());
      wrap(() =>
        torch.utils
          .checkpoint((input) => fn(input, w), x.mul(1))
          .square()
          .sum()
          .backward(),
      )();
      close([x.grad, w.grad], expected);
    }
  });
}

test("gradients can be taken to any order, and with respect to their seeds", () => {
  const [x, seed] = [leaf([2]), leaf([3])];
  let [derivative] = torch.autograd.grad(x.pow(4), x, seed, { createGraph: true });
  assert.equal(torch.autograd.grad(derivative, seed, { retainGraph: true })[0].item(), 32);
  for (const expected of [144, 144, 72]) {
    [derivative] = torch.autograd.grad(derivative, x, { createGraph: true });
    assert.equal(derivative.item(), expected);
  }
});

test("a checkpoint draws and writes once, and works under vmap", () => {
  const [x, calls] = [leaf(Array(64).fill(1)), torch.zeros(1)];
  const y = torch.utils.checkpoint((input) => F.dropout(input.mul(calls.add_(1)), 0.5), x);
  y.sum().backward();
  assert.deepEqual([x.grad.tolist(), calls.item()], [y.tolist(), 1]);
  const slopes = torch.vmap(torch.grad((row) => torch.utils.checkpoint((t) => t.sin().sum(), row)));
  close(slopes(operands()[0]), operands()[0].cos());
});

test("a checkpoint saves none of its values for the tape, and a jitted step computes them again", () => {
  const weights = Array.from({ length: 4 }, () => torch.eye(8).requiresGrad_());
  const block = (x) => weights.reduce((y, w) => y.matmul(w).tanh(), x);
  const trained = (loss) => {
    loss.backward();
    return loss;
  };
  const lastTrace = (fn) => {
    const jitted = jit(fn);
    jitted(torch.ones(16, 8));
    return torch.lastTraces(jitted).at(-1);
  };
  const [saving, plain] = [torch.utils.checkpoint, (fn, x) => fn(x)].map((through) => ({
    results: lastTrace((x) => through(block, x).sum()).parts.outputs.length,
    matmuls: lastTrace((x) => trained(through(block, x).sum())).nodes.filter(
      ({ primitive }) => primitive.name === "matmul",
    ).length,
  }));
  assert.deepEqual([saving.results, plain.results > 1], [1, true]);
  assert.equal(saving.matmuls, plain.matmuls + weights.length);
});
