import "../support/backend.js";
import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { assertTensors, counted, f32, i64 } from "../support/tensors.js";

const [up, down] = [() => torch.tensor([1, 2]), () => torch.tensor([1, -2])];

test("cond runs one branch only, in one program", () => {
  const f = torch.jit((x) =>
    torch.cond(
      x.sum().gt(0),
      () => x.unsqueeze(1).matmul(x.unsqueeze(0)).matmul(x),
      () => x.neg(),
    ),
  );
  assertTensors(f(up()), f32([5, 10]));
  const { result, compiles, kernelLaunches, hostSyncs } = counted(() => f(down()));
  assertTensors(result, f32([-1, 2]));
  assert.deepEqual([compiles, kernelLaunches, hostSyncs], [0, 2, 1]);
});

test("a branch may write to tensors from outside, and use sizes from outside", () => {
  const calls = torch.zeros([]);
  const f = torch.jit(
    (x) => {
      const positive = x.index(x.gt(0));
      const count = () => {
        calls.add_(positive.symSize(0));
        return positive.flip(0);
      };
      return torch.cond(x.sum().gt(0), count, () => positive.mul(x.symSize(0)));
    },
    { dynamic: true },
  );
  assertTensors(
    [f(up()), f(down()), f(torch.tensor([3, 0, 4, 5])), calls],
    [f32([2, 1]), f32([2]), f32([5, 4, 3]), f32(5)],
  );
});

test("a check in the branch that is not taken does not fail, under vmap either", () => {
  const table = torch.tensor([10, 20]);
  const lookUp = (i) =>
    torch.cond(
      i.lt(2),
      () => table.index(i),
      () => torch.zeros([]),
    );
  assertTensors(
    [torch.jit(lookUp)(torch.tensor(9n)), torch.vmap(lookUp)(torch.tensor([1n, 9n]))],
    [f32(0), f32([20, 0])],
  );
  assert.throws(() => torch.jit(lookUp)(torch.tensor(-9n)).data(), /index -9 is out of range/);
});

test("the branch that is not taken leaks no NaN into a gradient", () => {
  const root = (x) =>
    torch.cond(
      x.gt(0),
      (v) => v.sqrt(),
      (v) => v.mul(3),
      [x],
    );
  const x = torch.tensor([4, -1]);
  assertTensors(
    [torch.vmap(torch.grad(root))(x), torch.grad((v) => torch.vmap(root)(v).sum())(x)],
    [f32([0.25, 3]), f32([0.25, 3])],
  );
});

test("a gradient reaches a tensor that only a branch uses", () => {
  const weight = torch.tensor([2, 3]).requiresGrad_();
  const f = torch.jit((x) =>
    torch.cond(
      x.sum().gt(0),
      () => x.mul(weight).sum(),
      () => x.sum(),
    ),
  );
  for (const x of [up(), down(), up()]) f(x).backward();
  assertTensors(weight.grad, f32([2, 4]));
});

test("branches that disagree are refused", () => {
  const attempt = (a, b) => () => torch.jit((x) => torch.cond(x.sum().gt(0), a, b, [x]))(up());
  assert.throws(
    attempt(
      (x) => x,
      (x) => x.sum(),
    ),
    /must agree.*f32\[2\].*f32\[\]/,
  );
  assert.throws(
    attempt(
      (x) => [x],
      (x) => x,
    ),
    /same structure/,
  );
  assert.throws(
    attempt(
      (x) => x.index(x.gt(1)),
      (x) => x,
    ),
    /can't depend on values/,
  );
});

const collatz = (start) =>
  torch.whileLoop(
    (n) => n.ne(1),
    (n, count) => [torch.where(n.remainder(2).eq(0), n.floorDivide(2), n.mul(3).add(1)), count.add(1)],
    [start, torch.zerosLike(start)],
  )[1];

test("whileLoop is one program for any number of steps, none included", () => {
  const compiled = torch.jit(collatz);
  const { result, compiles } = counted(() => [6n, 1n, 27n].map((n) => compiled(torch.tensor(n))));
  assertTensors([...result, collatz(torch.tensor(6n))], [i64(8), i64(0), i64(111), i64(8)]);
  assert.equal(compiles, 1);
});

test("under vmap each example loops as long as it has to", () => {
  assertTensors(torch.vmap(collatz)(torch.tensor([6n, 1n, 27n])), i64([8, 0, 111]));
});

test("a loop that changes what it carries, or draws random numbers, is refused", () => {
  const attempt = (body) => () => torch.jit((x) => torch.whileLoop((v) => v.sum().lt(9), body, [x]))(up());
  assert.throws(
    attempt((v) => [torch.cat([v, v])]),
    /must agree/,
  );
  assert.throws(
    attempt((v) => [v.add(torch.rand([2]))]),
    /same random numbers/,
  );
});

test("under vmap, what an example skips or has left neither loops nor fails for it, however deep", () => {
  // For a number that is not positive, only the limit on the steps would end the loop.
  const double = (v, n) => [v.mul(2), n.add(1)];
  const grow = (x) => torch.whileLoop((v, n) => v.lt(8).logicalAnd(n.lt(5000)), double, [x, torch.zerosLike(x)])[0];
  const lookUp = (x) => torch.arange(9).float().gather(0, x.long().view(1)).sum();
  const always = torch.tensor(true);
  const guarded = (inner) => (x) => torch.cond(x.gt(0), inner, torch.neg, [x]);
  const once = (inner) => (x) =>
    torch.whileLoop(
      (_, go) => go,
      (v, go) => [inner(v), go.logicalNot()],
      [x, x.gt(0)],
    )[0];
  const nested = (inner) => (x) => torch.cond(always, inner, torch.neg, [x]);
  const x = torch.tensor([1, -7, 5]);
  for (const inner of [grow, lookUp]) {
    for (const f of [guarded(inner), guarded(nested(inner)), once(inner), guarded(once(nested(inner)))]) {
      const looped = torch.stack(x.unbind().map((v) => f(v)));
      const { result, hostSyncs } = counted(() => torch.vmap(f)(x));
      assertTensors(result, looped);
      assert.ok(hostSyncs < 50, `${hostSyncs} waits`);
    }
  }
});

test("examples that have left a mapped loop keep finite derivatives, of shared tensors too", () => {
  const descend = (x, w) =>
    torch.whileLoop(
      (v) => v.gt(0),
      (v) => [v.sqrt().mul(w).sub(2)],
      [x],
    )[0];
  const each = torch.vmap(descend, { inDims: [0, null] });
  const looped = (x, w) => {
    const root = (v) => v.sqrt().mul(w).sub(2);
    return torch.stack([root(x.index(0)), root(root(root(x.index(1))))]);
  };
  const args = [torch.tensor([1, 121]), torch.tensor(1)];
  const total = (f) => (x, w) => f(x, w).sum();
  const derivatives = [
    (f) => torch.grad(total(f), { argnums: [0, 1] }),
    (f) => torch.jacfwd(f, { argnums: [0, 1] }),
    (f) => torch.hessian(total(f), { argnums: 1 }),
  ];
  for (const derivative of derivatives) assertTensors(derivative(each)(...args), derivative(looped)(...args));
});

test("under vmap, a condition on the CPU steers work on the default device", () => {
  const doubled = (times, x) => {
    const step = (left, y) => [
      left.sub(1),
      torch.cond(
        left.gt(1),
        () => y.mul(2),
        () => y.index(left.to(y.device)).add(y),
      ),
    ];
    return torch.whileLoop((left) => left.gt(0), step, [times, x])[1];
  };
  const [times, rows] = [torch.tensor([3n, 0n, 1n], { device: "cpu" }), torch.arange(6).float().view(3, 2)];
  assert.deepEqual(torch.vmap(doubled)(times, rows).tolist(), [
    [4, 8],
    [2, 3],
    [9, 10],
  ]);
});

test("a branch or a loop shares no memory with what it was given, traced or not", () => {
  const passOn = (x) =>
    torch.cond(
      x.sum().gt(0),
      (a) => a.view(2),
      (a) => a.neg(),
      [x],
    );
  const count = (limit) => (x) =>
    torch.whileLoop(
      (a) => a.sum().lt(limit),
      (a) => [a.add_(1)],
      [x],
    )[0];
  for (const [f, result] of [
    [passOn, [10, 20]],
    [count(0), [10, 20]],
    [count(7), [30, 40]],
  ]) {
    const scaled = (x) => f(x).mul_(10);
    for (const way of [scaled, torch.jit(scaled), (x) => torch.lazy(() => scaled(x))]) {
      const x = torch.tensor([1, 2]);
      assert.deepEqual([way(x).tolist(), x.tolist()], [result, [1, 2]]);
    }
  }
});
