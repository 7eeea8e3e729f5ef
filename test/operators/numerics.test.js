// Values and derivatives that a plain formula gets wrong, in ways that the sweep's small examples don't reach.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { assertTensors, bf16, f32, i8, i64, ramp, range, u8 } from "../support/tensors.js";

const { jit, vmap, grad, jvp, jacfwd, jacrev, hessian, noGrad, tensor } = torch;
const F = torch.nn.functional;
const WAYS = [(f) => f, jit];

test("a stated derivative serves the tape, both modes, higher orders and vmap in either order", () => {
  const loss = (x) => F.binaryCrossEntropy(x.sigmoid(), torch.zerosLike(x), { reduction: "sum" });
  const [x, slopes] = [tensor([0, 18, 25]), f32([0.5, 0, 0])];
  for (const way of WAYS) {
    const leaf = x.clone().requiresGrad_();
    way(loss)(leaf).backward();
    assertTensors(leaf.grad, slopes);
    for (const f of [grad(loss), jacfwd(loss), vmap(grad(loss)), grad((v) => vmap(loss)(v).sum())])
      assertTensors(way(f)(x), slopes);
    assertTensors(way(grad(grad(grad((v) => v.sigmoid()))))(tensor(0)), f32(-0.125));
  }
});

test("a 16-bit result that has rounded to its limit has no slope for a loss to blow up", () => {
  const bce = (p) => F.binaryCrossEntropy(p, torch.zerosLike(p), { reduction: "sum" });
  const losses = [
    (x) => bce(x.sigmoid()),
    (x) =>
      bce(
        torch
          .cat([x, torch.zerosLike(x)])
          .softmax(0)
          .narrow(0, 0, 1),
      ),
    (x) => x.mul(0.5).tanh().square().neg().add(1).add(1e-6).log().sum(),
  ];
  for (const loss of losses) assertTensors(grad(loss)(tensor([12.5]).bfloat16()), bf16([0]));
});

test("a composite along a dimension is mapped, and differentiated on a selection", () => {
  const x = ramp(3, 4, 5);
  const whole = (v) => v.softmax(0).mul(v).sum();
  const selected = (v) => whole(v.index(v.gt(0)));
  for (const f of [whole, selected]) {
    const looped = torch.stack(x.unbind().map((v) => grad(f)(v)));
    assertTensors(grad((v) => vmap(f)(v).sum())(x), looped);
    assertTensors(vmap(grad(f))(x), looped);
  }
});

test("products have their third derivatives at any number of zeros", () => {
  const third = (f) => jacrev(hessian(f));
  const byHand = (x) =>
    range(4, (i) =>
      x
        .unbind()
        .slice(0, i + 1)
        .reduce((a, b) => a.mul(b)),
    );
  const into = (x) => torch.ones([1]).scatterReduce(0, torch.zeros([4], { dtype: "int64" }), x, "prod");
  const pairs = [
    [(x) => x.prod(), (x) => byHand(x).at(-1)],
    [(x) => into(x).sum(), (x) => byHand(x).at(-1)],
    [(x) => x.cumprod(0).sum(), (x) => torch.stack(byHand(x)).sum()],
  ].map((pair) => pair.map((f) => jit((x) => [hessian(f)(x), third(f)(x)])));
  for (let zeros = 0; zeros < 16; zeros++) {
    const x = tensor([2, -3, 5, 0.5].map((value, i) => ((zeros >> i) & 1 ? 0 : value)));
    for (const [got, want] of pairs) assertTensors(got(x), want(x));
  }
});

test("the Hessian of a product is exact beside tiny and huge factors", () => {
  const others = (x, ...left) => x.reduce((product, factor, i) => (left.includes(i) ? product : product * factor), 1);
  const exact = (x, length) => (i, j) => (i === j || Math.max(i, j) >= length ? 0 : others(x.slice(0, length), i, j));
  const into = (x) => torch.ones([1]).scatterReduce(0, torch.zeros([4], { dtype: "int64" }), x, "prod");
  const [whole, scattered, running] = [(x) => x.prod(), (x) => into(x).sum(), (x) => x.cumprod(0)].map((f) =>
    jit(jacrev(jacrev(f))),
  );
  const rows = [
    [2, 1e-30, 3, 0.7],
    [1e-10, 1e-20, 1e-30, 7e20],
    [3e30, 1e-30, 1e-30, 0.7],
    [0.3, 1e-30, 0, 7],
  ];
  for (const row of rows.map((values) => values.map(Math.fround))) {
    const x = tensor(row);
    const found = [
      [whole(x), 4],
      [scattered(x), 4],
      ...running(x)
        .unbind()
        .map((part, i) => [part, i + 1]),
    ];
    for (const [got, length] of found) {
      const want = tensor(range(4, (i) => range(4, (j) => exact(row, length)(i, j))));
      const diagonal = torch.eye(4).bool();
      torch.testing.assertClose(got.maskedFill(diagonal, 0), want, { rtol: 1e-6, atol: 1e-44 });
      assert.ok(got.diagonal().abs().max().item() <= 1e-12 * want.abs().max().item(), String(got));
    }
  }
});

test("the tangent of a scattered product is that of the product", () => {
  const into = (base, values) => base.scatterReduce(0, tensor([0n, 0n, 1n]), values, "prod");
  const given = [tensor([2, 0, 5]), tensor([3, 4, 7])];
  assertTensors(
    jvp(
      into,
      given,
      given.map((x) => torch.onesLike(x)),
    )[1],
    f32([26, 7, 1]),
  );
});

test("a norm and its derivatives are right at every scale", () => {
  const close = (got, want) => torch.testing.assertClose(got, want, { rtol: 1e-5, atol: 0 });
  const x = tensor([3, -4, 1]);
  for (const ord of [2, 3, 0.5, -1]) {
    const norm = (v) => torch.linalg.vectorNorm(v, ord);
    const byHand = (v) =>
      v
        .abs()
        .pow(ord)
        .sum()
        .pow(1 / ord);
    const [got, want] = [norm, byHand].map((f) => jit((v) => [f(v), grad(f)(v), hessian(f)(v)]));
    for (const scale of [1e-30, 1e-15, 1, 1e30])
      for (const [order, derivative] of got(x.mul(scale)).entries())
        close(derivative.mul(scale ** (order - 1)), want(x)[order]);
  }
});

test("the terms of a running log-sum keep their shares however large they are", () => {
  const f = (x) => x.logcumsumexp(0);
  const x = tensor([-1e30, -1e30, 1, 1e30, 1e30]);
  const shares = [
    [1, 0, 0, 0, 0],
    [0.5, 0.5, 0, 0, 0],
    [0, 0, 1, 0, 0],
    [0, 0, 0, 1, 0],
    [0, 0, 0, 0.5, 0.5],
  ];
  for (const jacobian of [jacrev, jacfwd]) torch.testing.assertClose(jacobian(f)(x), tensor(shares));
});

test("a variance is right when its first element is far from the rest, and NaN with an infinity", () => {
  const x = torch.cat([tensor([1e6]), torch.arange(50000).remainder(7).float()]);
  for (const row of [x, x.add(1e7), x.mul(1e-30), x.mul(1e30)])
    torch.testing.assertClose(row.std(), row.double().std().float(), { rtol: 2e-7, atol: 0 });
  const infinite = tensor([Infinity, 1, 1, -Infinity]).view(2, 2);
  assertTensors(infinite.var(1), f32([Number.NaN, Number.NaN]));
});

test("16-bit gradients add up in float32", () => {
  const ids = torch.zeros([600], { dtype: "int64" });
  const often = (x) => torch.stack(range(300, () => x.mul(2))).sum();
  const step = (x) => (n, sum) => [n.add(1), sum.add(x.float())];
  const looping = (x) => torch.whileLoop((n) => n.lt(300), step(x), [tensor(0), tensor([0])])[1].sum();
  const uses = [
    [(x) => x.gather(0, ids).sum(), 600],
    [(x) => F.embedding(ids, x.view(1, 1)).sum(), 600],
    [(x) => F.pad(x.view(1, 1), [599, 0], "replicate").sum(), 600],
    [often, 600],
    [(x) => often(x.neg()), -600],
    [looping, 300],
  ];
  for (const [f, total] of uses) {
    const x = torch.ones([1]).bfloat16().requiresGrad_();
    f(x).backward();
    assertTensors([x.grad, grad(f)(x.detach())], [bf16([total]), bf16([total])], 0);
  }
});

test("noGrad stops gradients, but not tangents", () => {
  const x = tensor([3]);
  const written = (v) => {
    const y = v.clone();
    noGrad(() => y.mul_(v));
    return y;
  };
  const branch = (v) => torch.cond(v.sum().gt(0), (w) => noGrad(() => w.square()), torch.neg, [v]);
  for (const way of WAYS) {
    for (const f of [(v) => noGrad(() => v.square()), written, branch, jit((v) => noGrad(() => v.square()))])
      assertTensors(way(jacfwd(f))(x), f32([[6]]));
    const half = (v) => v.mul(noGrad(() => v.mul(1))).sum();
    assertTensors(way(grad(half))(x), f32([3]));
    assertTensors(way(hessian(half))(x), f32([[1]]));
    assertTensors(way(jacfwd((v) => v.mul(v.detach())))(x), f32([[3]]));
    assertTensors(way((v) => jvp((w) => noGrad(() => grad((u) => u.pow(3).sum())(w)), [v], [v])[1])(x), f32([54]));
  }
});

test("a constant row normalises to zero, and its deviation is zero", () => {
  const x = tensor([[0.1], [1.7], [77.7], [1000.1], [1e30]]).repeat(1, 768);
  const eps = 1e-12;
  const results = [
    F.layerNorm(x, [768], { eps }),
    F.groupNorm(x.view(5, 2, 384), 1, { eps }),
    F.instanceNorm(x.view(1, 5, 768), { eps }),
    F.batchNorm(x.T, null, null, { training: true, eps }),
    x.std(1),
  ];
  for (const result of results) assert.equal(result.abs().max().item(), 0);
});

test("float16 attention keeps the share of faint keys, and gives none to masked ones", () => {
  for (const [heavy, length, score] of [
    [1024, 32768, -10.5],
    [1, 4096, -18],
    [64, 1000, -10],
  ]) {
    const isFaint = torch.arange(length).ge(heavy).view(1, 1, -1, 1);
    const qkv = [torch.ones([1, 1, 1, 1]), isFaint.mul(score).float(), isFaint.mul(100)].map((x) => x.half());
    const share = ((length - heavy) * Math.exp(score)) / heavy;
    const ratio = F.scaledDotProductAttention(...qkv).item() / ((100 * share) / (1 + share));
    assert.ok(Math.abs(ratio - 1) < 5e-3, `${length} keys give ${ratio} of their share`);
    assert.equal(
      F.scaledDotProductAttention(...qkv, isFaint.mT.logicalNot())
        .abs()
        .item(),
      0,
    );
  }
});

test("a number is rounded to a 16-bit dividend's dtype", () => {
  const x = tensor([0.3, -0.3]).bfloat16();
  assertTensors([x.remainder(0.3), x.fmod(0.3)], [bf16([0, 0]), bf16([0, 0])], 0);
});

test("one value fills an expanded view, and several are refused", () => {
  const fills = [(v) => v.fill_(4), (v) => v.fill_(tensor(4)), (v) => v.at("...").set_(4)];
  for (const fill of fills.flatMap((f) => WAYS.map((way) => way((x) => void f(x.expand(3, 2)))))) {
    const x = tensor([1, 2]);
    fill(x);
    assertTensors(x, f32([4, 4]));
  }
  assert.throws(() => tensor([1, 2]).expand(3, 2).copy_(ramp(3, 2)), /one location/);
});

test("a number that might have been a float never wraps a short integer", () => {
  const pixels = tensor([0, 100, 200], { dtype: "uint8" });
  const refused = [
    (x) => x.sub(128),
    (x) => x.add(56),
    (x) => x.add(-1),
    (x) => x.add(10, { alpha: 6 }),
    (x) => torch.rsub(x, 199),
    (x) => torch.multiply(2, x),
    (x) => x.pow(2),
    (x) => torch.pow(2, x),
    (x) => x.short().mul(257),
    (x) => torch.pow(10, x.long().neg()),
  ];
  for (const f of refused) for (const way of WAYS) assert.throws(() => way(f)(pixels).data(), /float\(\).*bigint/);

  // The number is an argument of the program by the time that it wraps.
  const shifted = jit((x, by) => x.add(by));
  for (const by of [1, 2, 55]) assertTensors(shifted(pixels, by), u8([by, 100 + by, 200 + by]));
  assert.throws(() => shifted(pixels, 56).data(), /uint8/);

  const wrapped = u8([128, 228, 72]);
  assertTensors(
    [pixels.sub(128n), pixels.clone().sub_(128), pixels.clone().subtract_(128)],
    range(3, () => wrapped),
  );
  assertTensors(pixels.add(pixels), u8([0, 200, 144]));
  assertTensors(torch.pow(-2, tensor([7], { dtype: "int8" })), i8([-128]));
  assertTensors([torch.pow(10n, tensor([-1n])), torch.pow(-1, tensor([-3n]))], [i64([0]), i64([-1])]);
});
