// Optimizers and schedulers that users write. Under `jit` each must do what it does plainly.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { scratch } from "../support/folders.js";
import { assertTensors, counted, f32, range } from "../support/tensors.js";

const { Optimizer, SGD, Adam, lrScheduler } = torch.optim;
const { LRScheduler, ExponentialLR, StepLR, SequentialLR } = lrScheduler;

class Heavy extends Optimizer {
  constructor(parameters, lr) {
    super(parameters, { lr, keep: 0.5 });
  }

  rateFor(group) {
    return group.lr;
  }

  step() {
    for (const group of this.paramGroups) {
      for (const p of group.params) {
        const state = this.state.get(p);
        state.speed ??= torch.zerosLike(p);
        torch.noGrad(() => p.sub_(state.speed.mul_(group.keep).add_(p.grad).mul(this.rateFor(group))));
      }
    }
  }
}

class Untraced extends Heavy {
  rateFor(group) {
    return this.rate(group);
  }
}

/** It counts in a field and in its state, and replaces a tensor there. */
class Lookahead extends Adam {
  calls = 0;

  step() {
    super.step();
    if (++this.calls % 4 !== 0) return;
    for (const p of this.paramGroups[0].params) {
      const state = this.state.get(p);
      state.pulls = (state.pulls ?? 0) + 1;
      state.slow = torch.noGrad(() => p.lerp_(state.slow ?? torch.zerosLike(p), 0.5 / state.pulls).clone());
    }
  }
}

class Warmup extends LRScheduler {
  constructor(optimizer, steps) {
    super(optimizer);
    this.steps = steps;
  }

  getLr() {
    return this.baseLrs.map((rate) => rate * Math.min(1, (this.lastEpoch + 1) / this.steps));
  }
}

class Halving extends LRScheduler {
  getLr() {
    return this.optimizer.paramGroups.map(({ lr }) => (this.lastEpoch === 0 ? lr : lr / 2));
  }
}

class Cycling extends LRScheduler {
  phase = 0;

  getLr() {
    return this.baseLrs.map((rate) => rate / (1 + this.phase));
  }

  step() {
    this.phase = (this.phase + 1) % 3;
    super.step();
  }
}

class Floored extends StepLR {
  floor = 0.1;

  getLr() {
    return super.getLr().map((rate) => Math.max(rate, this.floor));
  }
}

function training(makeOptimizer, makeScheduler, wrap = (step) => step) {
  const w = torch.tensor([1, -2]).requiresGrad_();
  const optimizer = makeOptimizer([w]);
  const scheduler = makeScheduler(optimizer);
  const seen = [];
  const step = wrap(() => {
    note(seen);
    optimizer.zeroGrad();
    w.sin().sum().backward();
    optimizer.step();
    scheduler.step();
  });
  return { w, optimizer, scheduler, run: (steps) => range(steps, () => step()), traces: () => seen.length };
}

const note = (list) => list.push(0);
const decay = (optimizer) => new ExponentialLR(optimizer, 0.9);

const RUNS = {
  Heavy: [(w) => new Heavy(w, 0.3), decay],
  Untraced: [(w) => new Untraced(w, 0.3), (o) => new Halving(o)],
  Lookahead: [(w) => new Lookahead(w, 0.1), (o) => new Warmup(o, 4)],
  Cycling: [(w) => new SGD(w, 0.3), (o) => new Cycling(o)],
};

for (const [name, makers] of Object.entries(RUNS)) {
  test(`${name} does under jit and lazy what it does plainly, and resumes from a file`, async (t) => {
    t.mock.method(console, "warn", () => {});
    const [plain, compiled, lazy, resumed] = [undefined, torch.jit, (step) => () => torch.lazy(step), torch.jit].map(
      (wrap) => training(...makers, wrap),
    );
    for (const each of [plain, compiled, lazy]) each.run(each === compiled ? 4 : 9);
    resumed.run(4);
    compiled.run(1);
    const path = join(scratch(t), "state.safetensors");
    await torch.save([compiled.w, compiled.optimizer.stateDict(), compiled.scheduler.stateDict()], path);
    const saved = await torch.load(path);
    resumed.w.detach().copy_(saved[0]);
    resumed.optimizer.loadStateDict(saved[1]);
    resumed.scheduler.loadStateDict(saved[2]);
    if (name === "Lookahead") resumed.optimizer.calls = 5;
    for (const each of [compiled, resumed]) each.run(4);
    for (const each of [compiled, lazy, resumed]) assertTensors(each.w.detach(), plain.w.detach());
  });
}

test("a user's state is followed by calls that take turns", async () => {
  const [plain, turns] = [undefined, (step) => torch.jit(step).async].map((wrap) => training(...RUNS.Untraced, wrap));
  plain.run(6);
  await Promise.all(turns.run(6));
  assertTensors(turns.w.detach(), plain.w.detach());
});

test("a new rate compiles nothing, and as an operand it is not even traced", (t) => {
  t.mock.method(console, "warn", () => {});
  const [plain, operand] = [RUNS.Heavy, RUNS.Untraced].map((makers) => training(...makers, torch.jit));
  // The first step makes the state.
  plain.run(2);
  operand.run(3);
  assert.equal(counted(() => [plain.run(4), operand.run(4)]).compiles, 0);
  assert.equal(operand.traces(), 3);
});

test("a scheduler's getLr gives the rates, sees its own fields from the start, and is traced once", () => {
  for (const [make, rates] of [
    [(o) => new Warmup(o, 4), [0.25, 0.5, 0.75, 1, 1, 1]],
    [(o) => new Halving(o), [1, 0.5, 0.25, 0.125, 0.0625, 0.03125]],
    [(o) => new Halving(o, 2), [0.5, 0.25, 0.125]],
    [(o) => new Floored(o, 1, 0.4), [1, 0.4, 0.16, 0.1, 0.1, 0.1]],
    [(o) => new SequentialLR(o, [new Warmup(o, 4), new Halving(o)], [3]), [0.25, 0.5, 0.75, 1, 0.5, 0.25]],
  ]) {
    for (const wrap of [undefined, torch.jit]) {
      const { scheduler, run, traces } = training((w) => new SGD(w, 1), make, wrap);
      assertTensors(f32(rates.map(() => [scheduler.getLastLr()[0], run(1)][0])), f32(rates));
      if (wrap) assert.equal(traces(), 2);
    }
  }
});

test("a scheduler that is made after a step was compiled sets that step's rate", () => {
  const w = Object.assign(torch.zeros([1]).requiresGrad_(), { grad: torch.ones([1]) });
  const optimizer = new SGD([w], 1);
  const step = torch.jit(() => void optimizer.step());
  range(3, () => step());
  new Warmup(optimizer, 4);
  step();
  assert.equal(w.item(), -3.25);
});

test("a skipped step leaves a user's state as it was", () => {
  const w = torch.zeros([1]).requiresGrad_();
  const [optimizer, scaler] = [new Heavy([w], 1), new torch.amp.GradScaler({ initScale: 4 })];
  const step = torch.jit((x) => {
    optimizer.zeroGrad();
    scaler.scale(w.mul(x).sum()).backward();
    scaler.step(optimizer);
    scaler.update();
  });
  assert.throws(() => step(torch.ones([1])), /only one branch leaves "speed"/);
  optimizer.state.get(w).speed = torch.zeros([1]);
  for (const x of [Infinity, 1, Number.NaN, 1]) step(torch.tensor([x]));
  assert.equal(w.item(), -2.5);
});

test("what a subclass gets wrong is named", () => {
  const w = torch.ones([1]).requiresGrad_();
  const optimizer = new Heavy([w], 1);
  assert.deepEqual([optimizer.state.get(w), optimizer.defaults], [{}, { lr: 1, keep: 0.5 }]);
  assert.throws(() => optimizer.state.get(torch.ones([1])), /none of its parameters/);
  assert.throws(() => new Heavy([w], -1), /lr must be/);
  assert.throws(() => new (class Bare extends Optimizer {})([w]), /defaults must be an object/);
  assert.throws(() => decay(new (class Rateless extends Optimizer {})([w], {})), /Rateless has no lr/);
  assert.throws(() => new (class Bare extends LRScheduler {})(optimizer), /must have a method getLr/);
  assert.throws(() => new Warmup(optimizer).getLastLr(), /Warmup: getLr must give a finite number .* \[NaN\]/);
});
