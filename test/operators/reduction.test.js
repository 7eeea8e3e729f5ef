import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { assertTensors, bool, counted, f16, f32, f64, i8, i64, make, range, u8 } from "../support/tensors.js";

const gradientOf = (fn, x) => torch.grad((y) => fn(y).sum())(make(x));

test("bad input is refused by name", () => {
  const [x, whole] = [torch.ones([2, 3]), torch.arange(3)];
  for (const [call, message] of [
    [() => x.sum([1, -1]), /sum: dim 1 is given more than once/],
    [() => whole.mean(), /mean: without a dtype, input must be a float, but is int64/],
    [() => whole.var(), /var: input must be a float/],
    [() => x.std({ unbiased: true, correction: 0 }), /std: give unbiased or correction/],
    [() => torch.ones([2, 0]).amax(1), /amax: there is no element .* dim 1 of the shape \[2, 0\]/],
    [() => x.topk(4), /topk: k is 4, but dim -1 has size 3/],
    [() => x.kthvalue(0), /kthvalue: k is 0/],
    [() => x.quantile(1.5).item(), /quantile: q must be from 0 to 1/],
    [() => x.quantile(torch.tensor([0.5, NaN])).tolist(), /quantile: q must be from 0 to 1/],
    [() => torch.searchsorted(x, torch.ones([3, 3])), /\[2, 3\] and input of shape \[3, 3\]/],
    [() => torch.searchsorted(whole, 1, { side: "left", right: true }), /side is "left"/],
    [() => torch.searchsorted(whole, 1, { sorter: whole.add(1) }).item(), /index 3 is out of range/],
    [() => x.norm({ dtype: "float16" }), /dtype must hold every float32/],
    [() => torch.cdist(x, x.T), /cdist: .* \[2, 3\] and \[3, 2\]/],
  ])
    assert.throws(call, message);
});

test("narrow dtypes widen, wrap and round as in PyTorch", () => {
  const small = make(i8([100, 100, -128]));
  assertTensors([small.sum(), small.sum({ dtype: "int8" }), small.diff()], [i64(72), i8(72), i8([0, 28])]);
  assertTensors([make(u8([0, 7])).any(), make(bool([1, 1, 0])).cummin(0).values], [u8(1), bool([1, 1, 0])]);
  assertTensors(torch.full([4096], 60_000, { dtype: "float16" }).mean(), f16(60_000));
  assertTensors(torch.bucketize(300, make(u8([1, 255]))), i64(1));
});

test("no elements give each reduction's neutral value", () => {
  const none = torch.ones([0]);
  assertTensors(
    [none.prod(), none.mean(), none.logsumexp(0), none.var(), none.median(), none.norm(), none.all()],
    [f32(1), f32(NaN), f32(-Infinity), f32(NaN), f32(NaN), f32(0), bool(1)],
  );
});

test("NaN wins extremes and medians, unless it is skipped", () => {
  const x = make(f32([2, NaN, 1, 3, NaN]));
  assertTensors(
    [x.min(0), x.median(0), x.nanmedian(0)],
    [
      [f32(NaN), i64(1)],
      [f32(NaN), i64(1)],
      [f32(2), i64(0)],
    ],
  );
  assertTensors([x.quantile(0.25), x.nanquantile(0.25)], [f32(NaN), f32(1.5)]);
  assertTensors(x.cummax(0), [f32([2, NaN, NaN, NaN, NaN]), i64([0, 1, 1, 1, 4])]);
});

test("gradients at ties and at zero are PyTorch's", () => {
  const [tied, zeros] = [f32([3, 1, 3]), f32([0, 0, 0])];
  for (const [fn, x, want] of [
    [(x) => x.max(), tied, [0.5, 0, 0.5]],
    [(x) => x.max(0).values, tied, [1, 0, 0]],
    [(x) => x.median(), tied, [0.5, 0, 0.5]],
    [(x) => x.std(), zeros, [0, 0, 0]],
    [(x) => x.norm(), zeros, [0, 0, 0]],
    [(x) => x.norm(0.5), f32([0, 4]), [0, 1]],
    [(x) => torch.cdist(x.view(2, 1), x.view(2, 1)), f32([0, 4]), [-2, 2]],
  ])
    assertTensors(gradientOf(fn, x), f32(want));
});

test("a variance survives a large mean, also one that can't be held exactly", () => {
  assertTensors(make(f32([1e7 + 1, 1e7 + 2, 1e7 + 3])).var(), f32(1));
  assertTensors(make(f32([1e7 + 1, 1e7 + 2])).var(), f32(0.5));
});

const OF_SELECTIONS = {
  sum: (x) => x.sum(),
  prod: (x) => x.prod(),
  mean: (x) => x.mean(),
  nanmean: (x) => x.nanmean(),
  max: (x) => x.max(),
  "min along": (x) => x.min(0).values,
  argmax: (x) => x.argmax(),
  var: (x) => x.var(),
  std: (x) => x.std(),
  norm: (x) => x.norm(3),
  logsumexp: (x) => x.logsumexp(0),
  entropy: (x) => x.softmax(0).dot(x.logSoftmax(0)),
  countNonzero: (x) => x.countNonzero(),
  any: (x) => x.gt(4).any(),
};

for (const [name, reduce] of Object.entries(OF_SELECTIONS)) {
  test(`${name} of a selection waits for no count, and takes a mask for each example`, () => {
    const rows = [f32([1, -2, 3, 0.5]), f32([-1, 5, -3, 2])].map(make);
    const ofPositive = (x) => reduce(x.index(x.gt(0)));
    const compiled = torch.jit(ofPositive);
    const { result, hostSyncs } = counted(() => compiled(rows[1]));
    assert.equal(hostSyncs, 0);
    assertTensors(result, reduce(make(f32([5, 2]))));
    for (const fn of result.dtype === "float32" ? [ofPositive, torch.grad(ofPositive)] : [ofPositive])
      assertTensors(torch.vmap(fn)(torch.stack(rows)), torch.stack(rows.map((row) => fn(row))));
  });
}

test("the extreme of an empty selection throws, also for one example of many", () => {
  const greatest = (x) => x.index(x.gt(0)).max();
  assert.throws(
    () =>
      torch
        .jit(greatest)(make(f32([-1, -2])))
        .item(),
    /max: there is no element/,
  );
  assert.throws(
    () =>
      torch
        .vmap(greatest)(make(f32([1, -2], [2, 1])))
        .tolist(),
    /max: there is no element/,
  );
});

test("searches fuse with their neighbours", () => {
  const [x, edges] = [make(f32([0.1, 0.9, 2])), make(f32([1, 2, 3]))];
  const f = torch.jit((x, edges) => torch.bucketize(x.mul(2), edges).add(torch.searchsorted(edges, x)));
  const { result, kernelLaunches } = counted(() => f(x, edges));
  assertTensors(result, i64([0, 1, 4]));
  assert.equal(kernelLaunches, 1);
});

test("logcumsumexp neither overflows nor underflows, and nor does its gradient", () => {
  const x = f32([-2000, -2000, -Infinity, 1000, 1000]);
  const want = f32([-2000, -2000 + Math.LN2, -2000 + Math.LN2, 1000, 1000 + Math.LN2]);
  assertTensors(make(x).logcumsumexp(0), want, 1e-7);
  assertTensors(
    gradientOf((y) => y.logcumsumexp(0), x),
    f32([2, 1, 0, 1.5, 0.5]),
  );
  const infinite = f32([-Infinity, -Infinity, Infinity, Infinity]);
  assertTensors(make(infinite).logcumsumexp(0), infinite);
});

test("logcumsumexp carries on across the chunks of a long row", () => {
  const length = 100_000;
  assertTensors(torch.zeros([length]).logcumsumexp(0), f32(range(length, (i) => Math.log(i + 1))), 1e-7);
});

test("logcumsumexp has forward and second derivatives", () => {
  const [x, direction] = [f64([0.5, -1, 2, 0]), f64([1, 0, -2, 3])].map(make);
  const derivatives = (fn) => [
    torch.jvp(fn, [x], [direction])[1],
    torch.jvp(
      torch.grad((y) => fn(y).mul(direction).square().sum()),
      [x],
      [direction],
    )[1],
  ];
  assertTensors(
    derivatives((y) => y.logcumsumexp(0)),
    derivatives((y) => y.exp().cumsum(0).log()),
  );
});

test("topk of short rows and of long ones is the start of a stable sort", () => {
  const values = [1, NaN, -Infinity, 1, 0, Infinity, NaN, -2, 0];
  for (const length of [1, 9, 32, 33]) {
    const floats = make(
      f32(
        range(2 * length, (i) => values[i % 9]),
        [length, 2],
      ),
    );
    for (const x of [floats, floats.gt(0)]) {
      for (const largest of [true, false]) {
        const k = Math.min(length, 7);
        assertTensors(
          x.topk(k, 0, largest),
          x.sort(0, largest).map((sorted) => sorted.narrow(0, 0, k)),
        );
      }
    }
  }
});
