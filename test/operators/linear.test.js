import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { assertTensors, counted, f32, i8, make } from "../support/tensors.js";

const ones = (...shape) => torch.ones(shape);

test("bad input is refused by name", () => {
  for (const [call, message] of [
    [() => ones(2, 3).matmul(ones(2, 3)), /matmul: the shapes \[2, 3\] and \[2, 3\]/],
    [() => ones(2, 2).mm(ones(2)), /mm: mat2 must be 2-d, but has shape \[2\]/],
    [() => ones(2, 2).mv(ones(2).to("float64")), /mv: the dtypes must be equal/],
    [() => ones(1, 2, 2).bmm(ones(3, 2, 2)), /bmm: .* \[1, 2, 2\] and \[3, 2, 2\]/],
    [() => ones(3).addmm(ones(2, 2), ones(2, 2)), /addmm: input of shape \[3\] does not broadcast/],
    [() => ones(2).dot(ones(1)), /dot: the lengths must be equal/],
    [() => ones(2, 2).cross(ones(2, 2)), /cross: .* no dimension of size 3/],
    [() => torch.tensordot(ones(2, 3), ones(2, 3), 1), /tensordot: the shapes \[2, 3\].*\[2, 3\]/],
    [() => torch.einsum("ij,jk", ones(2, 2)), /is for 2 operands, but got 1/],
    [() => torch.einsum("ijk", ones(2, 2)), /"ijk" do not fit operand 0/],
    [() => torch.einsum("ii", ones(2, 3)), /labelled i differ/],
    [() => torch.einsum("i->j", ones(2)), /subscript j, which no operand has/],
    [() => torch.einsum("i->ii", ones(2)), /repeats a subscript/],
    [() => torch.einsum("i..", ones(2)), /must be letters/],
    [() => torch.einsum(ones(2), [52]), /from 0 to 51/],
    [() => torch.einsum(ones(2), ones(2)), /each operand followed by/],
  ])
    assert.throws(call, message);
});

test("a beta of 0 ignores NaN, also once beta has become symbolic", () => {
  const [input, x] = [make(f32([NaN, 1])), ones(1, 2)];
  for (const beta of [0, 2, 3, 0])
    assertTensors(input.addmm(x, ones(2, 2), { beta }), f32([[beta ? NaN : 2, beta + 2]]));
});

test("integer products keep their dtype, and wrap", () => {
  const x = make(i8([[100, 2]]));
  assertTensors([x.matmul(x.T), torch.einsum("ij,kj", x, x)], [i8([[20]]), i8([[20]])]);
});

test("einsum takes operands in a list, and subscripts as lists", () => {
  const [a, b] = [make(f32([1, 2, 3, 4], [2, 2])), make(f32([0, 1, 2, 3], [2, 2]))];
  const want = a.matmul(b).T;
  assertTensors(torch.einsum("ij, jk -> ki", [a, b]), want);
  assertTensors(torch.einsum(a, [0, 1], b, [1, 2], [2, 0]), want);
  assertTensors(torch.einsum(a, ["...", 30], b, [30, 2]), want.T);
});

test("a write through an einsum that only permutes, or takes a diagonal, reaches its operand", () => {
  const write = (x) => {
    torch.einsum("ii->i", x).mul_(10);
    torch.einsum(x, [1, 0]).select(0, 1).add_(1);
    torch.einsum("ij->i", x).zero_();
    return x;
  };
  for (const run of [write, torch.jit(write), torch.jit(write, { dynamic: true })])
    assertTensors(run(make(f32([1, 2, 3, 4], [2, 2]))), f32([10, 3, 3, 41], [2, 2]));
});

test("einsum multiplies the pair with the smallest result first", () => {
  const x = ones(100_000);
  assertTensors(torch.einsum("i,j,j->i", x, x, x), x.mul(100_000));
});

test("products read transposed operands where they lie", () => {
  const [x, weights] = [ones(4, 3, 5), ones(4, 6, 5)];
  for (const product of [
    (x, weights) => x.matmul(weights.mT),
    (x, weights) => torch.einsum("bik,bjk->bij", x, weights),
    (x, weights) => torch.einsum("bik,cjk->bicj", x, weights),
    (x, weights) => torch.tensordot(x, weights, [[2], [2]]),
  ])
    assert.equal(counted(() => torch.jit(product)(x, weights)).kernelLaunches, 1, String(product));
});

test("16-bit weights are not copied to add a bias", () => {
  const half = (...shape) => torch.ones(shape, { dtype: "bfloat16" });
  const [bias, x, weights] = [half(6), half(4, 3, 5), half(4, 6, 5).mT];
  const [row, matrix] = [x.select(0, 0), weights.select(0, 0)];
  assert.equal(counted(() => bias.baddbmm(x, weights, { alpha: 2 })).kernelLaunches, 2);
  assert.equal(counted(() => bias.addmm(row, matrix)).kernelLaunches, 2);
});
