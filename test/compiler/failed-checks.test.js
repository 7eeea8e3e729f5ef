// A call that fails a check makes no write that follows the check. A GPU says so at the next read.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { linksTo } from "../../dist/primitives/index.js";
import { device } from "../support/backend.js";
import { planOf } from "../support/plans.js";
import { range } from "../support/tensors.js";

const { nn, tensor } = torch;
const F = nn.functional;
const indices = (...values) => tensor(values.map(BigInt));
const MODES = {
  eagerly: (fn) => fn,
  "under jit": torch.jit,
  "under lazy":
    (fn) =>
    (...args) =>
      torch.lazy(() => fn(...args)),
};

function assertFails(call, message = /out of range/) {
  assert.throws(() => {
    call();
    torch.synchronize();
  }, message);
}

/** Each changes the `[4, 4]` floats `x`, or the `[4]` integers `n`, after a check of `i`. */
const WRITES = {
  "a scatter": (x, _, i) => x.indexPut_([i], 7),
  "a scatter that adds": (x, _, i) => x.indexAdd_(0, i, torch.ones(2, 4)),
  "a write of what was gathered": (x, _, i) => x.add_(x.index(i).sum(0)),
  "a write that has nothing to do with the index": (x, n, i) => [x.index(i), x.mul_(2), n.add_(1)],
  "a write whose check a later kernel needs": (x, n, i) => [n.index(i), x.mul_(2)][0].cumsum(0),
  "a write of a value from before the check": (x, n, i) => {
    const doubled = x.mul(2);
    n.index(i);
    x.copy_(doubled).indexFill_(0, indices(0), 1);
  },
  "a copy": (x, n, i) => [x.index(i), n.copy_(i.repeat(2)), x.copy_(torch.eye(4))],
  "a copy from the host": (x, _, i) => [x.index(i), x.copy_(torch.ones([4, 4], { device: "cpu" }))],
  "a product": (x, n, i) => x.copy_(n.index(i).expand(4, 2).float().matmul(torch.ones(2, 4))),
  "a sort": (x, n, i) => n.copy_(x.index(i).sum(0).argsort(0, true)),
  "a scan": (x, n, i) => [n.index(i), x.cumsum_(1)],
  "a write to a part": (x, n, i) => [n.index(i), x.index(1).fill_(0), x.index(2).fill_(1)],
  "a write in a branch": (x, n, i) => {
    const write = () => void x.index(i).add(x.add_(1).sum());
    torch.cond(n.sum().gt(0), write, () => undefined);
  },
  "a write after a branch": (x, n, i) => [torch.cond(n.sum().gt(0), () => n.index(i), i.neg.bind(i)), x.neg_()],
  "a mapped write": (x, _, i) => torch.vmap((row) => row.indexFill_(0, i, 9))(x),
  "a write after a mapped check": (x, n, i) => [torch.vmap((at) => n.index(at))(i), x.neg_()],
  "indices that are clamped and then trusted": (x, n, i) => [x.index(i), x.index(n.clamp_(0, 3))],
};

function model(Optimizer) {
  torch.manualSeed(0);
  const net = new nn.Sequential(new nn.Embedding(5, 4), new nn.BatchNorm1d(4), new nn.Linear(4, 3));
  const optimizer = new Optimizer(net.parameters(), { lr: 0.1, weightDecay: 0.1 });
  const step = (ids, labels) => {
    optimizer.zeroGrad();
    const loss = F.crossEntropy(net.forward(ids), labels);
    loss.backward();
    nn.utils.clipGradNorm_(net.parameters(), 1);
    optimizer.step();
    return loss.detach();
  };
  return { net, optimizer, step };
}

for (const [mode, wrap] of Object.entries(MODES)) {
  for (const [name, write] of Object.entries(WRITES)) {
    test(`a failed check stops ${name}, ${mode}`, () => {
      const fresh = () => [torch.arange(16).float().view(4, 4), indices(1, 2, 2 ** 40, 3)];
      const lists = (tensors) => tensors.map((each) => each.tolist());
      const [call, given, expected] = [wrap((...args) => void write(...args)), fresh(), fresh()];
      // A GPU makes a graph of the launches that it has seen three times.
      for (const _ of range(5)) {
        assertFails(() => call(...given, indices(1, 4)));
        assert.deepEqual(lists(given), lists(expected));
        call(...given, indices(1, 3));
        write(...expected, indices(1, 3));
        assert.deepEqual(lists(given), lists(expected));
      }
    });
  }

  test(`other checks stop writes too, and an earlier write is made, ${mode}`, () => {
    for (const [check, message] of [
      [(n) => n.floorDivide(n.sub(1)), /division by zero/],
      [(n) => F.oneHot(n, 2), /out of range/],
      [(n) => n.index(n.gt(1)).add(torch.ones(3)), /size|shape|broadcast/],
    ]) {
      const [before, after, n] = [tensor(0), tensor(0), indices(1, 2, 3)];
      const call = wrap(() => void [before.add_(1), check(n), after.add_(1), n.add_(1)]);
      assertFails(call, message);
      assert.deepEqual([before.item(), after.item(), n.tolist()], [1, 0, [1, 2, 3]]);
    }
  });

  test(`a large write is stopped whole, ${mode}`, () => {
    const length = 2 ** 22 + 5;
    const [x, y, source] = [torch.zeros(length), torch.zeros(length), torch.ones(length)];
    const at = torch.arange(length).at(-1).set(length);
    const call = wrap((i) => void [x.indexPut_([i], 1), y.copy_(source)]);
    assertFails(() => call(at));
    assert.deepEqual([x.any().item(), y.any().item()], [false, false]);
    call(at.sub(1));
    assert.deepEqual([x.sum().item(), y.all().item()], [length - 1, true]);
  });

  test(`training goes on as if a batch with a bad index had never come, ${mode}`, () => {
    for (const Optimizer of [torch.optim.AdamW, torch.optim.SGD]) {
      const [troubled, spared] = [model(Optimizer), model(Optimizer)];
      const steps = [troubled, spared].map(({ step }) => wrap(step));
      for (const i of range(5)) {
        assertFails(() => steps[0](indices(0, 5, 1), indices(0, 1, 2)));
        // Nothing is read between these, so a GPU is given the second before it reports the first.
        assertFails(() => range(2).map((k) => steps[0](indices(0, k - 1, 1), indices(0, 1, 2))));
        for (const step of steps) step(indices(i, 2, 3), indices(0, 1, 2));
      }
      const [got, wanted] = [troubled, spared].map(({ net, optimizer }) => [
        net.stateDict(),
        optimizer.stateDict().state,
      ]);
      torch.testing.assertClose(got, wanted);
    }
  });
}

for (const [mode, wrap] of Object.entries(MODES)) {
  test(`a scheduler and a gradient keep nothing of a batch that failed, ${mode}`, () => {
    const w = torch.ones(3).requiresGrad_();
    const optimizer = new torch.optim.SGD([w], { lr: 1 });
    const schedule = new torch.optim.lrScheduler.ExponentialLR(optimizer, 0.5);
    const step = wrap((i) => {
      optimizer.zeroGrad();
      w.index(i).sum().backward();
      optimizer.step();
      schedule.step();
    });
    step(indices(0));
    assertFails(() => [7, 1].map((i) => step(indices(i))));
    assert.deepEqual([schedule.lastEpoch, schedule.getLastLr()], [1, [0.5]]);
    if (device !== "cpu") assert.throws(() => w.grad.tolist(), /after a check had failed.*zeroGrad/);
    step(indices(2));
    assert.deepEqual(
      [w.tolist(), w.grad.tolist()],
      [
        [0, 1, 0.5],
        [0, 0, 1],
      ],
    );
  });
}

test("fields keep nothing of a compiled call that failed: a number is as it was, and a tensor is too, or throws", () => {
  const [table, state] = [tensor([1, 2]), { h: tensor([0]), steps: 0, seen: [] }];
  const step = torch.jit((own, i) => {
    own.h = own.h.add(table.index(i));
    own.seen.push(own.steps++);
    return own.h.neg();
  });
  step(state, indices(1));
  const { h } = state;
  assertFails(() => [7, 0].map((i) => step(state, indices(i))));
  assert.deepEqual([state.steps, state.seen], [1, [0]]);
  if (device === "cpu") assert.ok(state.h === h);
  else assert.throws(() => step(state, indices(0)), /after a check had failed.*assign the field anew/);
  state.h = h;
  assert.equal(step(state, indices(0)).item(), -3);
});

test("the error says so where a write from before the check may be lost", async () => {
  const [x, bad] = [torch.zeros(3), indices(3)];
  const WARNS =
    /out of range.*left out writes from before this check; make those that must last in a call of their own/;
  const twice = torch.jit((i) => void x.add_(1).add_(x.index(i)));
  assertFails(() => twice(bad), WARNS);
  await assert.rejects(twice.async(bad), WARNS);
  assertFails(() => torch.jit((state, i) => x.index(i).add(++state.calls))({ calls: 0 }, bad), WARNS);
  assertFails(() => torch.jit((i) => void x.add_(x.index(i)))(bad), /^(?!.*left out).*out of range/);
});

test("a failed async call makes no write, and stops none of other code", async () => {
  const [x, other] = [torch.zeros(3), torch.zeros(3)];
  const pending = torch.jit((i) => void x.indexPut_([i], 1)).async(indices(0, 3));
  other.indexPut_([indices(1)], 1);
  await assert.rejects(pending, /out of range/);
  assert.deepEqual(torch.cat([x, other]).tolist(), [0, 0, 0, 0, 1, 0]);
});

test("a check on one device stops a write on another", { skip: device === "cpu" }, () => {
  for (const [checked, written] of [
    ["cpu", device],
    [device, "cpu"],
  ]) {
    const [table, x] = [torch.ones([3], { device: checked }), torch.zeros([1], { device: written })];
    assertFails(() => torch.jit((i) => void [table.index(i), x.add_(1)])(indices(3).to(checked)));
    assert.equal(x.item(), 0);
  }
});

test("writes stay in place, and the host waits for no check", () => {
  const [cache, table] = [torch.zeros(64, 4), torch.ones(8, 4)];
  const decode = (token, position) => {
    cache.indexCopy_(0, position, table.index(token));
    return table.index(cache.sum().long());
  };
  const { step } = model(torch.optim.AdamW);
  const batch = [indices(0, 1, 2), indices(0, 1, 2)];
  for (const { steps } of [planOf(decode, indices(1), indices(2)), planOf(step, ...batch)])
    assert.equal(steps.filter(({ action }) => action.kind === "copy").length, 0);
  const compiled = torch.jit(step);
  torch.resetMetrics();
  for (const _ of range(5)) compiled(...batch);
  assert.equal(torch.metrics().hostSyncs, 0);
});

test("a trace keeps its effects in order through the passes, less the checks that are found to hold", () => {
  const step = torch.jit((x, y, i, j) => {
    y.add_(1);
    x.indexSelect(0, i);
    x.indexSelect(0, indices(1, 3, 0).mul(indices(2, 1, 5)));
    x.add_(1);
    y.indexSelect(0, j);
  });
  step(torch.zeros(4), torch.zeros(4), indices(0), indices(1));
  const kinds = (trace) => linksTo(trace.parts.effects).map(({ primitive }) => primitive.name);
  const traces = torch.lastTraces(step);
  assert.deepEqual(kinds(traces[0]), ["run", "run", "write", "run"]);
  assert.deepEqual(kinds(traces.at(-1)), ["run", "write", "run"]);
  assert.match(String(traces.at(-1)), /in order: run v\d+, write in0, run v\d+/);
});
