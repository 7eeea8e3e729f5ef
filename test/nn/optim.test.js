import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { scratch } from "../support/folders.js";
import { assertTensors, counted, f32, f64, isUsable, range } from "../support/tensors.js";

const { optim, nn } = torch;
const { lrScheduler } = optim;

function training(makeOptimizer, makeScheduler = (o) => new lrScheduler.ExponentialLR(o, 0.9)) {
  const [w, v] = [torch.tensor([1, -2, 3]).requiresGrad_(), torch.tensor([0.5]).requiresGrad_()];
  const optimizer = makeOptimizer([{ params: [w] }, { params: [v], lr: 0.01 }]);
  const scheduler = makeScheduler(optimizer);
  function step() {
    optimizer.zeroGrad();
    w.sin().square().mul(v).mul(4).sum().backward();
    nn.utils.clipGradNorm_([w, v], 2);
    optimizer.step();
    scheduler.step();
  }
  return { weights: [w, v], optimizer, scheduler, step, values: () => torch.cat([w, v]).detach() };
}

// PyTorch's weights after six such steps.
// biome-ignore format: a table
const OPTIMIZERS = [
  [(groups) => new optim.SGD(groups, { lr: 0.1 }), [0.716799, -2.252361, 3.064790, 0.414650]],
  [(groups) => new optim.SGD(groups, { lr: 0.1, momentum: 0.8, dampening: 0.3, weightDecay: 0.1 }), [0.419060, -2.257112, 2.914081, 0.336020]],
  [(groups) => new optim.SGD(groups, { lr: 0.05, momentum: 0.9, nesterov: true, maximize: true }), [1.397642, -1.684873, 2.814683, 0.806274]],
  [(groups) => new optim.Adam(groups, { lr: 0.1, weightDecay: 0.2 }), [0.530513, -2.455987, 2.609814, 0.453310]],
  [(groups) => new optim.Adam(groups, { lr: 1, betas: [0.5, 0.6], amsgrad: true }), [0.032254, -3.216459, 3.192920, 0.462098]],
  [(groups) => new optim.AdamW(groups, { lr: 0.2, eps: 0.01, maximize: true }), [1.739781, -1.359571, 2.082853, 0.546424]],
  [(groups) => new optim.RMSprop(groups), [0.711110, -2.299078, 3.138975, 0.197165]],
  [(groups) => new optim.RMSprop(groups, { lr: 0.02, alpha: 0.8, momentum: 0.5, centered: true, weightDecay: 0.1 }), [0.668062, -2.347424, 2.874995, 0.336310]],
  [(groups) => new optim.Adagrad(groups, { lr: 0.3, lrDecay: 0.2, initialAccumulatorValue: 0.5, maximize: true }), [1.388743, -1.680513, 2.686254, 0.523005]],
  [(groups) => new optim.Adadelta(groups, { lr: 5, rho: 0.7, eps: 1e-3, weightDecay: 0.1 }), [-0.010678, -3.123123, 3.183586, 0.498204]],
  // These schedulers cycle the momentum too.
  [(groups) => new optim.Adam(groups), [0.060397, -2.946825, 3.100912, 0.198543], (o) => new lrScheduler.OneCycleLR(o, [0.3, 0.1], 8)],
  [(groups) => new optim.SGD(groups), [1.001125, -1.935799, 3.093542, -2.070344], (o) => new lrScheduler.CyclicLR(o, 0.01, 0.2, 2)],
];

for (const [make, weights, schedule] of OPTIMIZERS) {
  test(`${String(make).slice(22)} follows PyTorch's, in one program`, () => {
    const ways = {
      eager: (step) => range(6, step),
      lazy: (step) => torch.lazy(() => range(6, step)),
      jit(step) {
        let traces = 0;
        const compiled = torch.jit(() => {
          traces++;
          step();
        });
        assert.deepEqual([counted(() => range(6, () => compiled())).compiles, traces], [1, 2]);
      },
    };
    for (const run of Object.values(ways)) {
      const { step, values } = training(make, schedule);
      run(step);
      assertTensors(values(), f32(weights), 1e-4);
    }
  });
}

// PyTorch's rates, from 1.
// biome-ignore format: a table
const SCHEDULERS = [
  [(o) => new lrScheduler.StepLR(o, 2, 0.5), [1, 1, 0.5, 0.5, 0.25, 0.25, 0.125]],
  [(o) => new lrScheduler.MultiStepLR(o, [1, 4, 4]), [1, 0.1, 0.1, 0.1, 0.001, 0.001, 0.001]],
  [(o) => new lrScheduler.LinearLR(o, 0.25, 0.75, 4), [0.25, 0.375, 0.5, 0.625, 0.75, 0.75, 0.75]],
  [(o) => new lrScheduler.ConstantLR(o, 0.2, 2), [0.2, 0.2, 1, 1, 1, 1, 1]],
  [(o) => new lrScheduler.CosineAnnealingLR(o, 4, 0.2), [1, 0.882843, 0.6, 0.317157, 0.2, 0.317157, 0.6]],
  [(o) => new lrScheduler.LambdaLR(o, (epoch) => 1 / (1 + epoch)), [1, 0.5, 0.333333, 0.25, 0.2, 0.166667, 0.142857]],
  [(o) => new lrScheduler.SequentialLR(o, [new lrScheduler.LinearLR(o, 0.1, 1, 2), new lrScheduler.CosineAnnealingLR(o, 5)], [2]), [0.1, 0.55, 1, 0.904508, 0.654508, 0.345492, 0.0954915]],
  [(o) => new lrScheduler.MultiplicativeLR(o, (epoch) => 1 / (1 + epoch)), [1, 0.5, 0.166667, 0.0416667, 0.00833333, 0.00138889, 0.000198413]],
  [(o) => new lrScheduler.PolynomialLR(o, 4, 2), [1, 0.5625, 0.25, 0.0625, 0, 0, 0]],
  [(o) => new lrScheduler.CosineAnnealingWarmRestarts(o, 2, 2, 0.2), [1, 0.6, 1, 0.882843, 0.6, 0.317157, 1]],
  [(o) => new lrScheduler.CyclicLR(o, 0.1, 0.9, 1, 2, "triangular2"), [0.1, 0.9, 0.5, 0.1, 0.5, 0.3, 0.1]],
  [(o) => new lrScheduler.CyclicLR(o, 0.1, 0.9, 2, { mode: "exp_range", gamma: 0.5 }), [0.1, 0.3, 0.3, 0.15, 0.1, 0.1125, 0.1125]],
  [(o) => new lrScheduler.OneCycleLR(o, 2, 7), [0.08, 1.96111, 1.83809, 1.34537, 0.715478, 0.198594, 8e-6]],
  [(o) => new lrScheduler.OneCycleLR(o, 2, { epochs: 2, stepsPerEpoch: 4, annealStrategy: "linear", threePhase: true }), [0.08, 1.45143, 1.17714, 0.0761909, 0.0571451, 0.0380994, 0.0190537]],
  [(o) => new lrScheduler.ChainedScheduler([new lrScheduler.ConstantLR(o, 0.5, 2), new lrScheduler.ExponentialLR(o, 0.9)]), [0.5, 0.45, 0.81, 0.729, 0.6561, 0.59049, 0.531441]],
];

for (const [make, rates] of SCHEDULERS) {
  test(`${String(make).slice(23)} gives PyTorch's rates, stepped inside jit or outside`, () => {
    for (const wrap of [(f) => f, torch.jit]) {
      const optimizer = new optim.SGD([torch.ones([1]).requiresGrad_()], 1);
      const scheduler = make(optimizer);
      const step = wrap(() => scheduler.step());
      const { result, compiles } = counted(() => range(7, () => [scheduler.getLastLr()[0], step()][0]));
      assertTensors(f32(result), f32(rates));
      assert.ok(compiles <= 1);
    }
  });
}

test("a cosine combines with another scheduler, in either order, as in PyTorch", () => {
  const makers = [(o) => new lrScheduler.CosineAnnealingLR(o, 10), (o) => new lrScheduler.LinearLR(o, 0.1, 1, 4)];
  for (const order of [makers, makers.toReversed()]) {
    const optimizer = new torch.optim.SGD([torch.ones([1]).requiresGrad_()], 0.1);
    const schedulers = order.map((make) => make(optimizer));
    for (const wanted of [0.01, 0.0317, 0.0497, 0.0615, 0.0655]) {
      assert.ok(Math.abs(optimizer.paramGroups[0].lr - wanted) < 1e-4);
      for (const scheduler of schedulers) scheduler.step();
    }
  }
});

test("an infinite metric is no record, and a rate must be a number", () => {
  const optimizer = new torch.optim.SGD([torch.ones([1]).requiresGrad_()], 1);
  const scheduler = new lrScheduler.ReduceLROnPlateau(optimizer, { patience: 1 });
  for (const metric of [Infinity, 5, 4, 3]) scheduler.step(metric);
  assert.deepEqual(scheduler.getLastLr(), [1]);
  assert.throws(() => new lrScheduler.LambdaLR(optimizer, () => {}), /must return a finite number/);
});

test("the rate falls on a plateau", () => {
  const optimizer = new optim.SGD([torch.ones([1]).requiresGrad_()], 1);
  const scheduler = new lrScheduler.ReduceLROnPlateau(optimizer, { factor: 0.5, patience: 1, cooldown: 1 });
  const rates = [3, 2, 2, 2, 2, 2, 2, 1, 1].map((metric) => [scheduler.step(metric), scheduler.getLastLr()[0]][1]);
  assert.deepEqual(rates, [1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25]);
});

test("training resumes exactly from a file, also in a function that is compiled already", async (t) => {
  const [first, second] = range(2, () => training((groups) => new optim.AdamW(groups, { lr: 0.1, amsgrad: true })));
  const [stepFirst, stepSecond] = [first, second].map(({ step }) => torch.jit(step));
  for (const step of [stepFirst, stepFirst, stepFirst, stepSecond]) step();
  const path = join(scratch(t), "state.safetensors");
  const { weights, optimizer, scheduler } = first;
  await torch.save({ weights, optimizer: optimizer.stateDict(), scheduler: scheduler.stateDict() }, path);

  const saved = await torch.load(path);
  for (const [i, weight] of second.weights.entries()) weight.detach().copy_(saved.weights[i]);
  second.optimizer.loadStateDict(saved.optimizer);
  second.scheduler.loadStateDict(saved.scheduler);
  const { compiles } = counted(() => range(3, () => [stepFirst(), stepSecond()]));
  assertTensors(second.values(), first.values(), 0);
  assert.equal(compiles, 0);
  assert.throws(
    () => new optim.AdamW(weights).loadStateDict(saved.optimizer),
    /groups have \[1,1\] parameters, not \[2\]/,
  );
});

test("a compiled step follows every setting, and groups that are added", () => {
  const [w, v] = range(2, () => torch.ones([1]).requiresGrad_());
  const optimizer = new optim.SGD([w], 1);
  const step = torch.jit(() => {
    optimizer.zeroGrad();
    w.add(v.detach().mul(0)).sum().backward();
    v.grad = torch.ones([1]);
    optimizer.step();
  });
  step();
  optimizer.paramGroups[0].lr = 0.25;
  assert.equal(counted(step).compiles, 0);
  optimizer.paramGroups[0].weightDecay = 2;
  optimizer.addParamGroup({ params: v, lr: 3 });
  step();
  assert.deepEqual([w.item(), v.item()], [-0.375, -2]);
});

test("optimizers refuse what they could not train", () => {
  const w = torch.ones([1]).requiresGrad_();
  assert.throws(() => new optim.SGD(w), /array of tensors/);
  assert.throws(() => new optim.SGD([]), /no parameters/);
  assert.throws(() => new optim.SGD([w.mul(2)]), /leaf/);
  assert.throws(() => new optim.SGD([w, w]), /more than once/);
  assert.throws(() => new optim.Adam([w], { learningRate: 1 }), /no option "learningRate"/);
  assert.throws(() => new optim.Adam([w], { lr: -1 }), /lr must be/);
  w.grad = torch.tensor([-5]);
  nn.utils.clipGradValue_(w, 2);
  assert.equal(w.grad.item(), -2);
});

const leaf = (dtype = "float32") => torch.ones([1], { dtype }).requiresGrad_();

/** The weight, from 1, after a step with each of these gradients. */
function weightAfter(gradients, makeOptimizer, dtype = "float32") {
  const w = leaf(dtype);
  const optimizer = makeOptimizer([w]);
  for (const gradient of gradients) {
    w.grad = torch.full([1], gradient, { dtype });
    optimizer.step();
  }
  return w.detach().float();
}

test("Adam has PyTorch's finite weights after huge gradients", () => {
  for (const [huge, plain, decayed] of [
    [1e20, 0.886664, 0.883221],
    [1e30, 1, 0.996255],
    [3e38, 1, 0.996255],
  ]) {
    const after = (Kind, amsgrad) => weightAfter([huge, -huge, 1], (w) => new Kind(w, { lr: 0.125, amsgrad }));
    assertTensors([after(optim.Adam, false), after(optim.AdamW, true)], [f32([plain]), f32([decayed])], 1e-5);
  }
});

test("float16 weights take the steps that float32 ones do, however large or small their gradients", () => {
  for (const [make, gradients] of [
    [(w) => new optim.Adam(w, 0.125), [2 ** -12, 0, 0]],
    [(w) => new optim.Adam(w, 0.125), [60000, 1, -1]],
    [(w) => new optim.SGD(w, { lr: 1e-6, momentum: 0.9, nesterov: true }), [60000, 60000, 0]],
  ])
    assertTensors(weightAfter(gradients, make, "float16"), weightAfter(gradients, make), 2e-3);
});

test("clipping keeps the direction of a gradient whose square does not fit", () => {
  for (const [dtype, unit, maxNorm] of [
    ["float32", 2 ** 100, 1],
    ["float32", 2 ** -100, 1],
    ["float16", 2 ** 13, 2 ** -12],
  ]) {
    const weights = [3, 4].map((size) => Object.assign(leaf(dtype), { grad: torch.full([1], size * unit, { dtype }) }));
    assertTensors(nn.utils.clipGradNorm_(weights, maxNorm).div(unit), f32(5));
    const clipped = torch.cat(weights.map(({ grad }) => grad.float()));
    assertTensors(clipped.div(Math.min(maxNorm, 5 * unit)), f32([0.6, 0.8]), 1e-3);
  }
});

test("a group keeps keys of its own, but not a setting in another spelling", () => {
  const make = (own) => new optim.AdamW([{ params: [leaf()], ...own }]);
  const [first, second] = [make({ name: "body", tags: ["a"], rule: Math.sqrt, id: 1n }), make({})];
  second.loadStateDict(first.stateDict());
  first.paramGroups[0].tags.push("b");
  const [{ name, tags, rule }] = second.paramGroups;
  assert.deepEqual([name, tags, rule], ["body", ["a"], Math.sqrt]);
  assert.match(String(first), /"name":"body"/);
  assert.equal(new optim.SGD([{ params: [leaf()], lr: undefined }], 0.5).paramGroups[0].lr, 0.5);
  assert.throws(() => first.paramGroups.push({ params: [leaf()] }), TypeError);
  assert.throws(() => Object.assign(first.paramGroups[0], { params: [leaf()] }), /addParamGroup/);
  assert.throws(() => make({ weight_decay: 0 }), /spelt weightDecay/);
  assert.throws(() => make({ learningRate: 1 }), /spelt lr/);
  assert.throws(() => Object.assign(first.paramGroups[0], { weight_decay: 0 }), /spelt weightDecay/);
  assert.throws(() => new optim.SGD([leaf()]).loadStateDict(first.stateDict()), /no momentum/);
});

test("a group that is added late follows the schedule from its own rate", () => {
  // PyTorch's rates, but for LambdaLR, where it throws.
  const expected = [
    [1, 1, 0.5, 0.5],
    [0.02, 0.02, 0.02, 0.02],
    [2.4, 2.4, 2.4, 2.4],
    [2, 2, 2, 2],
    [0.2],
    [2 / 5, 2 / 6, 2 / 7, 2 / 8],
    [1.447214, 0.763932, 0.211146, 0],
  ];
  for (const [i, [make]] of SCHEDULERS.slice(0, expected.length).entries()) {
    for (const wrap of [(f) => f, torch.jit]) {
      const optimizer = new optim.SGD([leaf()], 1);
      const scheduler = make(optimizer);
      const step = wrap(() => scheduler.step());
      range(3, () => step());
      optimizer.addParamGroup({ params: [leaf()], lr: 2 });
      assertTensors(f32(expected[i].map(() => [step(), scheduler.getLastLr()[1]][1])), f32(expected[i]));
    }
  }
});

test("a cycled momentum resumes with its schedule, in a function that is compiled already", () => {
  const [first, second] = range(2, () =>
    training(
      (groups) => new optim.Adam(groups),
      (o) => new lrScheduler.OneCycleLR(o, 0.3, 9),
    ),
  );
  const [stepFirst, stepSecond] = [first, second].map(({ step }) => torch.jit(step));
  for (const step of [stepFirst, stepFirst, stepFirst, stepSecond]) step();
  for (const [i, weight] of second.weights.entries()) weight.detach().copy_(first.weights[i]);
  second.optimizer.loadStateDict(first.optimizer.stateDict());
  second.scheduler.loadStateDict(first.scheduler.stateDict());
  range(3, () => [stepFirst(), stepSecond()]);
  assertTensors(second.values(), first.values(), 0);
  assert.deepEqual(second.optimizer.stateDict().paramGroups, first.optimizer.stateDict().paramGroups);
  assert.throws(() => range(4, first.step), /OneCycleLR has 9 steps/);
  assert.throws(() => new lrScheduler.OneCycleLR(new optim.Adagrad([leaf()]), 1, 5), /cycleMomentum: false/);
});

test("the state has PyTorch's keys", () => {
  for (const [make, keys] of [
    [
      (groups) => new optim.RMSprop(groups, { momentum: 0.5, centered: true }),
      ["grad_avg", "momentum_buffer", "square_avg", "step"],
    ],
    [(groups) => new optim.Adagrad(groups), ["step", "sum"]],
    [(groups) => new optim.Adadelta(groups), ["acc_delta", "square_avg", "step"]],
  ]) {
    const { optimizer, step, weights } = training(make);
    assert.deepEqual(optimizer.stateDict().state, {});
    step();
    assert.deepEqual(Object.keys(optimizer.stateDict().state[0]).sort(), keys);
    assert.equal(optimizer.state.get(weights[1]).step, 1);
  }
});

test("LBFGS takes PyTorch's path, with as many calls of a jitted closure", { skip: !isUsable("float64") }, () => {
  const lineSearchFn = "strong_wolfe";
  for (const [options, point, counts] of [
    [{ lr: 0.5, maxIter: 4, historySize: 2 }, [-0.700547, 0.42211, 0.578528], [8, 8]],
    [{ lineSearchFn, maxIter: 6 }, [-0.154566, -0.00732, -0.072379], [14, 10]],
    [{ lineSearchFn, lr: 40, maxEval: 9 }, [0.997949, 0.992596, 0.992575], [20, 6]],
    [{ lineSearchFn, lr: 0.001, maxIter: 3, maxEval: 30 }, [-0.813194, 0.728358, 0.744387], [25, 6]],
    [{ lineSearchFn }, [1.000002, 1.000002, 1.000004], [33, 27]],
  ]) {
    const [x, y] = [[-1.2], [[1, 0.5]]].map((values) => torch.tensor(values, { dtype: "float64" }).requiresGrad_());
    let optimizer = new optim.LBFGS([x, y], options);
    const closure = torch.jit(() => {
      [x.grad, y.grad] = [null, null];
      const loss = y.sub(x.square()).square().mul(10).sum().add(x.sub(1).square().sum());
      loss.backward();
      return loss.detach();
    });
    optimizer.step(closure);
    const saved = optimizer.stateDict();
    optimizer = new optim.LBFGS([x, y]);
    optimizer.loadStateDict(saved);
    optimizer.step(closure);
    assertTensors(torch.cat([x, y.flatten()]).detach(), f64(point), 1e-6);
    assert.deepEqual([optimizer.state.get(x).func_evals, optimizer.state.get(x).n_iter], counts);
    assert.throws(
      torch.jit(() => optimizer.step(closure)),
      /call it outside jit/,
    );
  }
});
