// Where the elements of a result lie. The expected strides are PyTorch's.

import "../support/backend.js";
import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { kernelsOf } from "../support/plans.js";
import { assertTensors, counted, ramp } from "../support/tensors.js";

const F = torch.nn.functional;
/** Of shape [2, 3, 4], with the middle dimension innermost. */
const turned = () => ramp(2, 4, 3).transpose(1, 2);
const [TURNED, CONTIGUOUS] = [
  [12, 1, 3],
  [12, 4, 1],
];

const CASES = [
  ["arithmetic with a number", (x) => x.mul(2).exp(), [turned], TURNED],
  ["the first of two operands", (x, y) => x.add(y), [turned, () => ramp(2, 3, 4)], TURNED],
  ["a contiguous first operand", (x, y) => y.add(x), [turned, () => ramp(2, 3, 4)], CONTIGUOUS],
  ["a broadcast first operand", (x, y) => y.add(x), [turned, () => ramp(2, 1, 4)], TURNED],
  ["an expanded first operand", (x, y) => y.expand(2, 3, 4).add(x), [turned, () => ramp(4)], TURNED],
  ["an operand of a lower rank", (x, y) => x.add(y), [() => ramp(4, 3).T, () => ramp(2, 1, 1)], TURNED],
  ["a part of a tensor", (x) => x.neg(), [() => ramp(2, 5, 7).transpose(1, 2).narrow(1, 2, 3).narrow(2, 1, 4)], TURNED],
  ["a part of a result", (x) => x.neg().narrow(2, 1, 4).abs(), [() => ramp(2, 6, 3).transpose(1, 2)], TURNED],
  ["a view of a result", (x) => x.neg().permute(2, 0, 1), [() => ramp(3, 4, 2)], [1, 8, 2]],
  ["where", (x) => torch.where(x.gt(0), x, 0), [turned], TURNED],
  ["an activation", (x) => F.gelu(F.silu(x)), [turned], TURNED],
  ["a conversion", (x) => x.to("float64"), [turned], TURNED],
  ["clone", (x) => x.clone(), [turned], TURNED],
  ["onesLike", (x) => torch.onesLike(x), [turned], TURNED],
  ["a store through a mask", (x) => x.at(x.gt(0)).set(7), [turned], TURNED],
  ["contiguous", (x) => x.neg().contiguous(), [turned], CONTIGUOUS],
  ["a softmax", (x) => x.neg().softmax(-1), [turned], CONTIGUOUS],
  ["a norm", (x) => F.layerNorm(x, [4]), [turned], CONTIGUOUS],
];

const MODES = {
  eager: (fn) => fn,
  jit: torch.jit,
  symbolic: (fn) => torch.jit(fn, { dynamic: true }),
  lazy:
    (fn) =>
    (...args) =>
      torch.lazy(() => fn(...args)),
};

for (const [name, fn, makers, strides] of CASES) {
  test(`the strides that follow from ${name}`, () => {
    const args = makers.map((make) => make());
    for (const [mode, wrap] of Object.entries(MODES)) {
      const result = wrap(fn)(...args);
      assert.deepEqual(result.stride(), strides, mode);
      assertTensors(result, fn(...args.map((x) => x.contiguous())));
    }
  });
}

test("a result that is turned back can be viewed, and one that is not can't", () => {
  for (const wrap of Object.values(MODES)) {
    assertTensors(wrap((x) => x.T.neg().T.view(-1))(ramp(3, 4)), ramp(12).neg());
    assert.throws(() => wrap((x) => x.T.neg().view(-1))(ramp(3, 4)), /allow no view/);
  }
});

test("shapes that do not fit are named as they were given", () => {
  assert.throws(() => ramp(3, 4).T.add(ramp(5, 2).T), /\[4, 3\] and \[2, 5\] do not broadcast/);
});

test("transposed operands take the kernel of contiguous ones, whatever their sizes", () => {
  const fn = (x, y) => x.mul(y).tanh();
  assert.deepEqual(kernelsOf(fn, ramp(300, 400).T, ramp(300, 400).T), kernelsOf(fn, ramp(400, 300), ramp(400, 300)));
  const jitted = torch.jit(fn, { dynamic: true });
  const [first, second] = [ramp(5, 7), ramp(9, 4)].map((x) => counted(() => jitted(x.T, x.T)));
  assert.deepEqual([first.compiles, second.compiles, second.result.stride()], [1, 0, [1, 4]]);
});

test("a gradient reaches a transposed leaf, and lies as that does", () => {
  for (const [mode, wrap] of Object.entries(MODES)) {
    const leaf = turned().clone().requiresGrad_();
    wrap((x, seed) => {
      const result = x.square();
      result.index(0).mul_(3);
      result.backward(seed);
    })(leaf, ramp(2, 3, 4));
    assert.deepEqual(leaf.grad.stride(), TURNED, mode);
    const weights = torch.tensor([6, 2]).view(2, 1, 1);
    assertTensors(leaf.grad, ramp(2, 3, 4).mul(turned()).mul(weights));
  }
});

test("a transposed result has one handle, which frees it", () => {
  const x = turned();
  for (const make of [torch.zerosLike, torch.clone, torch.neg, F.silu]) {
    const result = make(x);
    assert.ok(counted(() => result.dispose()).liveBytes < 0, make.name);
  }
});
