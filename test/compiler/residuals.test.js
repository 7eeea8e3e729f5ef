// What a forward pass saves for `backward()`, and what that computes again.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { subjectOf } from "../../dist/inspect/subjects.js";
import { formatType } from "../../dist/ir/print.js";
import "../support/backend.js";
import { runsOf } from "../support/routines.js";
import { assertTensors, f32, ramp, range } from "../support/tensors.js";

const { grad, jit } = torch;
const F = torch.nn.functional;
const MODES = { eagerly: (fn) => fn, "through jit": jit };

const leaf = (...shape) => ramp(...shape).requiresGrad_();

/** The types of the values that the program of `fn` gives besides its results. */
function savedBy(fn, ...args) {
  const { recording } = subjectOf("", jit(fn)).programs.prepare(undefined, args).program;
  return recording.forward.parts.outputs.slice(recording.trace.parts.outputs.length).map(formatType);
}

const LAYERS = {
  tanh: (x) => x.tanh(),
  relu: (x) => x.relu(),
  "relu in place": (x) => x.relu_(),
  softmax: (x) => x.softmax(1),
  "a norm": (x) => F.layerNorm(x, [8]),
  "a masked store": (x) => x.at(x.lt(0)).set(0.5),
  "selected rows": (x) => x.index(x.sum(1).ge(x.sum(1).median())),
  "the greatest": (x) => x.topk(8).values,
};

for (const [mode, wrap] of Object.entries(MODES)) {
  for (const [name, layer] of Object.entries(LAYERS)) {
    test(`backward() runs no product twice after ${name}, ${mode}`, () => {
      const [x, weights] = [ramp(6, 8), range(4, (i) => ramp(8, 8).roll(i).requiresGrad_())];
      const loss = (...all) =>
        all
          .reduce((y, w) => layer(y.mm(w)), x)
          .sin()
          .sum();
      assert.equal(
        runsOf("matmul", () => wrap(loss)(...weights).backward()),
        4 + 7,
      );
      const slopes = grad(loss, { argnums: range(4) })(...weights.map((w) => w.detach()));
      assertTensors(
        weights.map((w) => w.grad),
        slopes,
        1e-4,
      );
    });
  }

  test(`backward() sorts nothing again, ${mode}`, () => {
    for (const routine of ["argsort", "sort"]) {
      const loss = wrap((x) => x.sort().values.cumsum(0).square().sum())(leaf(100));
      assert.equal(
        runsOf(routine, () => loss.backward()),
        0,
      );
    }
  });

  test(`a write to what was saved leaves the gradient as it was, ${mode}`, () => {
    const fn = (x, w) => [x.mm(w).exp(), x.mm(w), x.sum(1).sin()];
    const total = (results) => results.map((y) => y.sum()).reduce((a, b) => a.add(b));
    const [x, w] = [leaf(3, 3), leaf(3, 3)];
    const slopes = grad((...args) => total(fn(...args)), { argnums: [0, 1] })(x.detach(), w.detach());
    const results = wrap(fn)(x, w);
    const loss = total(results);
    for (const tensor of [x, w, ...results]) tensor.detach().fill_(7);
    for (const result of results) result.dispose();
    loss.backward({ retainGraph: true });
    assertTensors([x.grad, w.grad], slopes);
    loss.backward();
    assertTensors(
      [x.grad, w.grad],
      slopes.map((slope) => slope.mul(2)),
    );
    assert.throws(() => loss.backward(), /has been freed/);
  });

  test(`a call that overwrites its argument has the gradient of the old value, ${mode}`, () => {
    const x = torch.tensor([1, 2]).requiresGrad_();
    const squared = wrap((y) => y.mul_(y.clone()));
    squared(squared(x.clone())).sum().backward();
    assertTensors(x.grad, f32([4, 32]));
  });

  test(`backward() drops what dropout did, ${mode}`, () => {
    const x = torch.ones(200).requiresGrad_();
    const y = wrap((input) => F.dropout(input, 0.5))(x);
    y.sum().backward();
    assertTensors(x.grad, y);
  });
}

test("calls and reductions are saved, and pointwise work is not", () => {
  const [x, w] = [leaf(3, 4), leaf(4, 5)];
  assert.deepEqual(
    savedBy((a) => a.exp().mul(a).sin().sum(), x),
    [],
  );
  assert.deepEqual(
    savedBy((a, b) => a.mm(b).add(1).tanh().sin().sum(), x, w),
    ["f32[1, 3, 5]"],
  );
  assert.deepEqual(
    savedBy((a) => a.sum(1).sin().sum(), x),
    ["f32[3]"],
  );
  assert.deepEqual(
    savedBy((a, b) => a.mm(b).sum(), x, w),
    [],
  );
});

test("a pointwise value that products read is saved, since it is in memory", () => {
  const [x, w] = [leaf(3, 4), leaf(4, 4)];
  assert.deepEqual(
    savedBy((a, b) => a.mm(b).tanh().mm(b).sum(), x, w),
    ["f32[3, 4]"],
  );
  assert.deepEqual(
    savedBy((a, b) => a.mm(b).sin().mm(b).sum(), x, w),
    ["f32[1, 3, 4]", "f32[3, 4]"],
  );
  assert.deepEqual(
    savedBy((a, b) => a.sin().mm(b).sum(), x, w.detach()),
    [],
  );
  assert.deepEqual(
    savedBy((a, b) => a.float().mm(b).sum(), x.detach().half(), w),
    [],
  );
});

test("the statistics of short rows stay in their kernel, and others are saved", () => {
  const centred = (dim) => (a) => a.sub(a.mean(dim, true)).square().sum(dim).sin().sum();
  assert.deepEqual(savedBy(centred(1), leaf(3, 4)), []);
  assert.deepEqual(savedBy(centred(0), leaf(3, 4)), ["f32[4]", "f32[4]"]);
  assert.deepEqual(savedBy(centred(1), leaf(2, 40000)), ["f32[2]", "f32[2]"]);
});

test("a result is not saved a second time", () => {
  assert.deepEqual(
    savedBy((a, b) => [a.mm(b), a.mm(b).sin().sum()], leaf(3, 4), leaf(4, 5)),
    [],
  );
});

test("a mask is saved if it could come out otherwise", () => {
  const x = leaf(3, 4);
  assert.deepEqual(
    savedBy((a) => a.where(a.gt(0.5), 0).sum(), x),
    [],
  );
  assert.deepEqual(
    savedBy((a) => a.where(a.exp().gt(0.5), 0).sum(), x),
    ["bool[3, 4]"],
  );
  assert.deepEqual(
    savedBy((a) => a.mul(a.detach().exp().floor()).sum(), x),
    ["f32[3, 4]"],
  );
  assert.deepEqual(
    savedBy((a) => F.dropout(a, 0.5).sum(), x),
    ["bool[3, 4]"],
  );
});

test("what a saved maximum is compared with is saved too, unless it is exact", () => {
  assert.deepEqual(
    savedBy((a) => a.mul(2).amax(1).sum(), leaf(3, 4)),
    ["f32[3]"],
  );
  assert.deepEqual(
    savedBy((a) => a.exp().amax(1).sum(), leaf(3, 4)),
    ["f32[3, 4]", "f32[3]"],
  );
});

test("a small part of a value is saved in its place", () => {
  assert.deepEqual(
    savedBy((a) => a.mm(a).index(-1).sin().sum(), leaf(8, 8)),
    ["f32[8]"],
  );
});

test("a value that is read whole is saved without its parts", () => {
  const loss = (a) => a.mm(a).sin().sum().add(a.mm(a).index(-1).cos().sum());
  assert.deepEqual(savedBy(loss, leaf(8, 8)), ["f32[1, 8, 8]"]);
});

test("a branch saves no maximum of elements that it can't save", () => {
  const inBranch = (fn) => (a, flag) =>
    torch.cond(
      flag,
      () => fn(a).exp().amax().sin(),
      () => a.sum(),
    );
  const args = [leaf(6), torch.tensor(true)];
  assert.deepEqual(
    savedBy(
      inBranch((a) => a),
      ...args,
    ),
    ["f32[6]", "f32[]"],
  );
  assert.deepEqual(
    savedBy(
      inBranch((a) => a.index(a.gt(0))),
      ...args,
    ),
    [],
  );
});

test("a selection that became a mask stays one", () => {
  const [x, loss] = [leaf(40), jit((a) => a.index(a.gt(0)).exp().sum())];
  torch.resetMetrics();
  loss(x).backward();
  assert.equal(torch.metrics().hostSyncs, 0);
  assertTensors(x.grad, x.exp().mul(x.gt(0)));
});

test("a forward pass that needs no gradient saves nothing", () => {
  const [loss, x] = [(a) => a.mm(a).sin().sum(), leaf(4, 4)];
  assert.equal(savedBy(loss, x).length, 1);
  assert.deepEqual(savedBy(loss, x.detach()), []);
  assert.deepEqual(
    torch.noGrad(() => savedBy(loss, x)),
    [],
  );
  const step = (a) => {
    const value = loss(a);
    value.backward();
    return [value, a.mm(a).cos().sum()];
  };
  assert.deepEqual(savedBy(step, x), []);
});
