// The derivatives of branches and loops: their values against the same steps taken eagerly, and what they cost.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { backendOf } from "../../dist/runtime/devices.js";
import { device } from "../support/backend.js";
import { planOf } from "../support/plans.js";
import { runsOf } from "../support/routines.js";
import { assertTensors, counted, ramp, range } from "../support/tensors.js";

const { cond, grad, jit, jvp, vmap, whileLoop } = torch;

const leaf = (x) => x.detach().clone().requiresGrad_();

/** `state` after `step(state, i)` for each `i` below `steps`. */
const repeat = (steps, state, step) =>
  whileLoop(
    (i) => i.lt(steps),
    (i, x) => [i.add(1), step(x, i)],
    [torch.tensor(0n), state],
  )[1];

/** Functions of a 4 by 4 matrix and a number of steps. */
const PROGRAMS = {
  "a loop of products": (w, n) => repeat(n, w, (x) => x.mm(w).tanh()),
  "a loop with maxima": (w, n) => repeat(n, w, (x) => x.add(x.exp().amax(1, true).mul(0.1)).sin()),
  "a loop that writes rows": (w, n) =>
    repeat(n, w, (x, i) =>
      x.at(i.add(1).remainder(4)).set(
        x
          .index(i.remainder(4))
          .sin()
          .mul(w.index(i.remainder(4))),
      ),
    ),
  "a loop with selections": (w, n) => repeat(n, w, (x) => x.mul(x.index(x.gt(-2)).exp().amax().reciprocal()).add(w)),
  "a branch in a loop": (w, n) =>
    repeat(n, w, (x, i) =>
      cond(
        i.remainder(2).eq(0),
        () => x.mm(w).sin(),
        () => x.softmax(1).mm(x),
      ),
    ),
  "a loop in a branch": (w, n) =>
    cond(
      n.gt(1),
      () => repeat(n, w, (x) => x.mm(w).tanh()).cos(),
      () => w.mm(w).sin(),
    ),
  "a loop in a loop": (w, n) =>
    repeat(n, w, (x, i) =>
      repeat(i, x, (y) => y.mul(w).sin())
        .add(x)
        .tanh(),
    ),
  "a loop that swaps": (w, n) => repeat(n, [w, w.cos(), w], ([a, b, same]) => [b, a.mul(b).add(same).sin(), same])[1],
};

/** Outside a trace a branch and a loop are JavaScript's own, so `backward()` owes nothing to their rules. */
function eagerSlope(loss, w, n) {
  const own = leaf(w);
  loss(own, n).backward();
  return own.grad;
}

for (const [name, program] of Object.entries(PROGRAMS)) {
  const loss = (w, n) => program(w, n).square().sum();
  const [w, counts] = [ramp(4, 4).double(), torch.tensor([3n, 0n, 1n, 6n])];

  test(`the gradient of ${name}`, () => {
    const [slope, compiled, expected] = [
      jit(grad(loss)),
      jit(loss),
      counts.unbind().map((n) => eagerSlope(loss, w, n)),
    ];
    for (const [i, n] of counts.unbind().entries())
      assertTensors([slope(w, n.clone()), eagerSlope(compiled, w, n.clone())], [expected[i], expected[i]]);
    const ws = w.expand(4, 4, 4);
    assertTensors(vmap(grad(loss))(ws, counts), torch.stack(expected));
    assertTensors(grad((all) => vmap(loss)(all, counts).sum())(ws.clone()), torch.stack(expected));
  });

  test(`the forward and the second derivatives of ${name}`, () => {
    const [n, v, h] = [torch.tensor(3n), w.T.cos(), 1e-6];
    const slope = (x) => grad(loss)(x, n);
    assertTensors(jvp((x) => loss(x, n), [w], [v])[1], eagerSlope(loss, w, n).mul(v).sum());
    const [after, before] = [h, -h].map((by) => eagerSlope(loss, w.add(v.mul(by)), n));
    const curvature = after.sub(before).div(2 * h);
    assertTensors([jvp(slope, [w], [v])[1], grad((x) => slope(x).mul(v).sum())(w)], [curvature, curvature], 1e-5);
  });
}

test("vmap of vmap, and of no examples, over the gradient of a loop", () => {
  const loss = (x, n) => repeat(n, x, (y) => y.sin()).sum();
  const [x, n] = [ramp(2, 3), torch.arange(6).view(2, 3)];
  const expected = range(6, (i) => eagerSlope(loss, x.flatten().index(i), n.flatten().index(i)));
  assertTensors(vmap(vmap(grad(loss)))(x, n), torch.stack(expected).view(2, 3));
  assert.deepEqual(vmap(grad(loss))(torch.zeros(0), torch.arange(0)).shape, [0]);
});

const WAYS = {
  "grad under jit": (loss) => jit(grad(loss)),
  "backward() through jit": (loss) => {
    const compiled = jit(loss);
    return (w, n) => eagerSlope(compiled, w, n);
  },
};

for (const [way, differentiate] of Object.entries(WAYS)) {
  test(`no product runs twice in a branch or a loop: ${way}`, () => {
    const products = (program, n) => {
      const slope = differentiate((...args) => program(...args).sum());
      return runsOf("matmul", () => slope(ramp(4, 4), torch.tensor(n)));
    };
    assert.equal(products(PROGRAMS["a loop of products"], 5n), 3 * 5);
    assert.equal(products(PROGRAMS["a branch in a loop"], 5n), 3 * 5);
    assert.equal(products(PROGRAMS["a loop in a branch"], 0n), 3);
  });

  test(`each step adds the same work to the derivative of a loop: ${way}`, () => {
    for (const program of [PROGRAMS["a loop of products"], PROGRAMS["a loop in a branch"]]) {
      const slope = differentiate((...args) => program(...args).sum());
      const [a, b, c] = [10n, 20n, 30n]
        .map((n) => [ramp(4, 4), torch.tensor(n)])
        .map((args) => counted(() => slope(...args)).kernelLaunches);
      assert.equal(c - b, b - a);
    }
  });

  test(`a step that reads and writes one row costs that row: ${way}`, (t) => {
    const fill = (table, n) => repeat(n, table, (x, i) => x.at(i.add(1)).set(x.index(i).sin().mul(table.index(i))));
    const slope = differentiate((...args) => fill(...args).sum());
    const table = ramp(256, 16);
    const { mock } = t.mock.method(backendOf(device), "allocate");
    const wholeBlocks = (n) => {
      mock.resetCalls();
      slope(table, torch.tensor(n));
      return mock.calls.filter((call) => call.arguments[0] >= 4 * table.numel()).length;
    };
    wholeBlocks(1n);
    assert.equal(wholeBlocks(40n), wholeBlocks(2n));
  });
}

test("branches and loops give only the results that are read", () => {
  const resultCounts = (plan) => plan.steps.flatMap(({ action }) => (action.bodies ? action.outputs.length : []));
  const args = [leaf(ramp(4, 4)), torch.tensor(2n)];
  for (const [name, count] of [
    ["a loop of products", 2],
    ["a loop in a branch", 1],
  ])
    assert.deepEqual(resultCounts(torch.noGrad(() => planOf(PROGRAMS[name], ...args))), [count]);
  // The state, the user's counter and the loop's own, and a stack each of states and of products.
  assert.deepEqual(resultCounts(planOf(PROGRAMS["a loop of products"], ...args)), [5]);
});
