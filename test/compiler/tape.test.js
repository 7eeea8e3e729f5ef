// Where gradients are kept, and what can't lose one in silence.

import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { assertTensors, f32, f64, range } from "../support/tensors.js";

const { nn } = torch;
const MODES = { eagerly: (fn) => fn, "under jit": torch.jit, "under lazy": (fn) => () => torch.lazy(fn) };

for (const [mode, wrap] of Object.entries(MODES)) {
  test(`backward() adds to a gradient in place, ${mode}`, () => {
    const [w, flat] = [torch.ones(2).requiresGrad_(), torch.zeros(4)];
    const slot = flat.narrow(0, 1, 2);
    w.grad = slot;
    const pull = wrap(() => w.mul(3).sum().backward());
    for (let i = 0; i < 3; i++) pull();
    assertTensors(flat, f32([0, 9, 9, 0]));
    assert.equal(w.grad, slot);
  });

  test(`a frozen parameter keeps its gradient, and gets no more, ${mode}`, () => {
    const layer = new nn.Linear(1, 1, false).requiresGrad_(false);
    const read = wrap(() => layer.weight.grad?.clone() ?? null);
    const pull = wrap(() => layer.forward(torch.ones(1).requiresGrad_()).mul(2).sum().backward());
    assert.equal(read(), null);
    layer.weight.requiresGrad = true;
    pull();
    layer.weight.requiresGrad = false;
    pull();
    assertTensors(read(), f32([[2]]));
    layer.requiresGrad_();
    pull();
    assertTensors(read(), f32([[4]]));
    assertTensors(layer.requiresGrad_(false).double().weight.grad, f64([[4]]));
    layer.zeroGrad();
    assert.equal(read(), null);
  });

  test(`customGrad refuses to drop the gradient of what it closes over, ${mode}`, () => {
    const [w, x] = [torch.ones(2).requiresGrad_(), torch.ones(2).requiresGrad_()];
    const scaled = (by) => torch.customGrad((a) => [a.mul(by()), (g) => [g.mul(by())]]);
    for (const loss of [
      () => scaled(() => w)(x),
      () => scaled(() => w)(torch.ones(2)),
      () => scaled(() => w)(w.exp()),
      () => scaled(() => w.index(0))(w.index(1)),
      () => torch.vmap(scaled(() => w))(x.expand(3, 2)),
    ])
      assert.throws(
        wrap(() => loss().sum().backward()),
        /closes over.*argument/,
      );
    wrap(() =>
      scaled(() => w.detach().add(w.gt(0)))(x)
        .sum()
        .backward(),
    )();
    assertTensors(x.grad, f32([2, 2]));
  });
}

test("customGrad may close over what no gradient is asked for, and write to an argument", () => {
  const times = (a, b) =>
    torch
      .customGrad((c) => [c.mul(b), (g) => [g.mul(7)]])(a)
      .sum();
  const [a, b] = [torch.ones(2), torch.full([2], 3)];
  assertTensors(torch.grad(times)(a, b), f32([7, 7]));
  assert.throws(() => torch.grad(times, { argnums: 1 })(a, b), /closes over/);
  assert.throws(() => torch.jvp((c) => times(a, c), [b], [a]), /closes over/);
  const doubled = a.clone().requiresGrad_().add(1);
  torch.customGrad((c) => [c.mul_(2).clone(), (g) => [g]])(doubled);
  assertTensors(doubled, f32([4, 4]));
});

test("a leaf is the same one after it was frozen or turned", () => {
  const w = torch.ones(1, 2).requiresGrad_();
  const loss = () => w.mul(3).sum();
  const [early, late] = [loss(), loss()];
  w.requiresGrad_(false);
  early.backward();
  assert.equal(w.grad, null);
  w.requiresGrad_();
  late.backward();
  torch.noGrad(() => w.t_());
  loss().backward();
  assertTensors(w.grad, f32([[6], [6]]));
});

test("a tensor that requires no grad can be given one for an optimizer", () => {
  const master = torch.ones(2);
  master.grad = torch.full([2], 4);
  new torch.optim.SGD([master], 0.5).step();
  assertTensors(master, f32([-1, -1]));
  assert.equal(master.requiresGrad, false);
});

test("an assignment that would do nothing throws, with the cure", () => {
  const [layer, norm, ones] = [new nn.Linear(2, 1, false), new nn.BatchNorm1d(2), torch.ones(1, 2)];
  const assign = new Function("owner", "key", "value", "owner[key] = value");
  for (const [owner, key, value, cure] of [
    [layer.weight, "data", ones, /copy_/],
    [ones, "shape", [2], /reshape/],
    [ones, "dtype", "float64", /to\(dtype\)/],
    [ones, "device", "cuda", /to\(device\)/],
    [layer, "weight", ones, /nn\.Parameter/],
    [layer, "bias", torch.ones(1), /nn\.Parameter/],
    [new nn.ParameterList([ones]), 0, ones, /nn\.Parameter/],
    [norm, "num_batches_tracked", 0, /fill_/],
    [norm, "runningMean", torch.ones(2), /spelt running_mean/],
    [norm, "track_running_stats", false, /spelt trackRunningStats/],
  ])
    assert.throws(() => assign(owner, key, value), cure);
  assert.throws(
    torch.jit(() => assign(layer, "weight", layer.weight.mul(2))),
    /nn\.Parameter/,
  );
  assert.deepEqual(Object.keys(layer.namedParameters()), ["weight"]);
  layer.bias = new nn.Parameter(torch.ones(1));
  layer.weight = null;
  assert.deepEqual(Object.keys(layer.namedParameters()), ["bias"]);
  delete layer.bias;
  layer.registerBuffer("bias", ones);
  assert.deepEqual([layer.parameters().length, layer.buffers().length], [0, 1]);
});

test("a parameter in an array or a child can't become a plain tensor either", () => {
  const [ones, model] = [torch.ones(1), new nn.Module()];
  Object.assign(model, { weights: [new nn.Parameter(ones)], child: new nn.Linear(1, 1) });
  assert.throws(() => Object.assign(model, { weights: [ones] }), /nn\.Parameter/);
  assert.throws(() => Object.assign(model, { child: ones }), /nn\.Parameter/);
  assert.equal(model.parameters().length, 3);
});

test("an item that is a parameter refuses a plain tensor at once, however it came there", () => {
  const [plain, parameter] = [torch.ones(1), () => new nn.Parameter(torch.ones(1))];
  const made = (fill) => {
    const model = new nn.Module();
    fill(model);
    return model;
  };
  const pushed = (items) =>
    made((model) => {
      model.list = [];
      for (const item of items) model.list.push(item);
    });
  const fills = [
    () =>
      new (class extends nn.Module {
        list = [parameter()];
      })(),
    () => made((model) => Object.assign(model, { list: [parameter()] })),
    () => pushed(range(3, parameter)),
    () => pushed(range(200, parameter)),
  ];
  function assign({ list }, tensor) {
    list[list.length - 1] = tensor;
  }
  const slips = [
    (model) => assign(model, plain),
    (model) => model.list.fill(plain),
    (model) => model.list.splice(-1, 1, plain),
    (model) => torch.jit(() => assign(model, plain.neg()))(),
    (model) => torch.lazy(() => assign(model, plain.neg())),
  ];
  for (const fill of fills)
    for (const slip of slips) {
      const model = fill();
      assert.throws(() => slip(model), /list\[\d+\] is a parameter.*nn\.Parameter/);
      assert.equal(model.parameters().length, model.list.length);
    }

  const own = { gates: [{ bias: parameter(), scale: plain }] };
  const model = made((each) => Object.assign(each, { own }));
  assert.throws(() => Object.assign(own.gates[0], { bias: plain }), /own\.gates\[0\]\.bias is a parameter/);
  const next = parameter();
  Object.assign(own.gates[0], { bias: next, scale: plain.neg() });
  assert.ok(model.own === own && model.parameters()[0] === next);
  assert.doesNotMatch(inspect(own), /Getter/);
});

test("PyTorch's `p.data.mul_(2)` throws with a cure that works", () => {
  const weight = torch.ones([1]).requiresGrad_();
  assert.throws(() => weight.data.mul_(2), /write x\.detach\(\)\.mul_/);
  weight.detach().mul_(2);
  assert.deepEqual([...weight.data.call(weight)], [2]);
});
