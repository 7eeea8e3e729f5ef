// What users' own tests and error reports rely on.

import assert from "node:assert/strict";
import { test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { range } from "../support/tensors.js";

const { nn, tensor } = torch;
const { assertClose } = torch.testing;

test("deep equality goes by a tensor's type and elements", () => {
  const long = () => torch.arange(1000).float();
  const different = [
    ...[tensor([1, 2]), tensor([2, 1]), tensor([[1, 2]]), tensor([1n, 2n]), tensor([1, 2]).half()],
    ...[tensor(0), tensor(-0), torch.zeros(0), long(), long().at(500).set(0), long().at(501).set(0)],
  ];
  for (const [i, a] of different.entries())
    for (const [j, b] of different.entries()) assert.equal(isDeepStrictEqual({ a }, { a: b.clone() }), i === j);
  assert.deepStrictEqual(
    tensor([
      [1, NaN],
      [3, 4],
    ]).T,
    tensor([
      [1, 3],
      [NaN, 4],
    ])
      .neg()
      .neg(),
  );
  assert.throws(() => assert.deepStrictEqual(tensor([1, 2]), tensor([1, 3])), /1, 3/);
  assert.notDeepStrictEqual(new nn.Linear(2, 2).stateDict(), new nn.Linear(2, 2).stateDict());
  torch.lazy(() => assert.deepStrictEqual(tensor([1, 2]).add(1), tensor([2, 3])));
});

test("a tensor that can't be read equals only itself", () => {
  const [a, b] = [tensor(1), tensor(2)];
  assert.equal(torch.jit((x, y) => isDeepStrictEqual(x.neg(), y.neg()))(a, b), false);
  for (const each of [a, b]) each.dispose();
  assert.notDeepStrictEqual(a, b);
});

test("assertClose has PyTorch's tolerances", () => {
  for (const [dtype, near, far] of [
    ["float64", 1e-7, 3e-7],
    ["float32", 1e-5, 1.3e-5],
    ["float16", 2 ** -10, 2 ** -9],
    ["bfloat16", 2 ** -6, 2 ** -5],
    ["int32", 0, 1],
  ]) {
    const one = (plus) => tensor([1 + plus], { dtype });
    assertClose(one(near), one(0));
    assert.throws(() => assertClose(one(far), one(0)), { name: "AssertionError" });
  }
  assertClose(tensor([1, Infinity]), tensor([2, Infinity]), { rtol: 0.5, atol: 0 });
  assert.throws(() => assertClose(tensor(2), tensor(1), { rtol: 0.5, atol: 0 }), /not close/);
  assert.throws(() => assertClose(tensor(1), tensor(Infinity)), /not close/);
  assert.throws(() => assertClose(tensor(2n ** 60n), tensor(2n ** 60n + 1n)), /not close/);
  assert.throws(() => assertClose(tensor(NaN), tensor(NaN)), /NaN/);
  assertClose(tensor(NaN), tensor(NaN), { equalNan: true });
  assertClose(tensor([1n]), tensor([1]), { checkDtype: false });
  assertClose({ a: [tensor(1), 0.1 + 0.2, true, null] }, { a: [tensor(1), 0.3, true, null] });
});

test("assertClose says what differs, and where", () => {
  const x = torch.ones(2, 3);
  for (const [actual, expected, options, message] of [
    [x.at(1, 2).set(3), x, {}, /1 of 6 elements \(16\.7%\).*\n.*absolute difference: 2 at index \[1, 2\], of 3 from 1/],
    [{ a: [x, x.T] }, { a: [x, x] }, {}, /in \[a\]\[1\], the shape is \[3, 2\], not \[2, 3\]/],
    [x.double(), x, {}, /dtype is float64, not float32/],
    [torch.ones(3, 2).T, x, { checkStride: true }, /stride/],
    [[x], [x, x], {}, /length is 1, not 2/],
    [{ a: x }, { b: x }, {}, /only one side has a, b/],
    [1, 2, { msg: (usual) => `mine: ${usual}` }, /mine: assertClose/],
    [x, [1], {}, /can't be compared/],
    [x, x, { rtol: 1 }, /both rtol and atol/],
  ])
    assert.throws(() => assertClose(actual, expected, options), message);
});

test("an error's stack reaches the user's code from any depth", () => {
  const nested = (layer) => range(40).reduce((inner) => new nn.Sequential(inner), layer);
  const [linear, table] = [nested(new nn.Linear(3, 2)), nested(new nn.Embedding(3, 2))];
  const lookUp = (ids) => table.forward(ids);
  const mistakes = [
    () => torch.ones(2, 3).view(7),
    () => torch.ones(2).sum({ dims: 0 }),
    () => torch.ones(2).add_(torch.ones(3)),
    () => linear.forward(torch.ones(4)),
    () => torch.jit(linear.forward.bind(linear))(torch.ones(4)),
    () => torch.vmap(torch.grad(linear.forward.bind(linear)))(torch.ones(2, 4)),
    () => lookUp(tensor([5n])).data(),
    () =>
      torch
        .jit(lookUp)(tensor([5n]))
        .data(),
    () => torch.lazy(() => lookUp(tensor([5n]))).data(),
    () => torch.customGrad((x) => [linear.forward(x), () => [null]])(torch.ones(3)),
  ];
  for (const mistake of mistakes) {
    const theCaller = () => mistake();
    assert.throws(theCaller, ({ stack }) => /theCaller .*assertions\.test\.js/.test(stack) || assert.fail(stack));
  }
});
