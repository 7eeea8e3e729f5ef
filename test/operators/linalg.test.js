// The factorizations, held to their definitions at odd sizes and on hard matrices. On C that tests the routines, and
// elsewhere the decompositions.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { assertTensors, f32, i32, range } from "../support/tensors.js";

const { linalg } = torch;
const backend = device === "cpu" ? process.env.FULMEN_CPU : device;

/** On C the sizes cross the routines' blocks. The second is in float64. */
const SHAPES =
  backend === "native"
    ? [
        [263, 270],
        [37, 19],
      ]
    : [
        [5, 18],
        [19, 9],
        [6, 6],
        [1, 1],
      ].slice(0, backend === "js" ? 4 : 2);

/** A batch of a random matrix and of those that break careless methods. It is made here, so that nothing is compiled. */
function specimens(rows, columns, dtype) {
  const random = (i, j) => (Math.sin(12.9898 * i + 78.233 * j + 1) * 43758.5453) % 1;
  const kinds = [
    random,
    (i, j) => random(i, 0) * random(0, j) + random(i, 1) * random(1, j),
    (i, j) => random(i, j) * 1e-12 ** (i / rows),
    (i, j) => random(i, j) * 1e-12 ** (2 - i / rows - j / columns),
    (i, j) => random(i, j) * 1e30,
    (i, j) => random(i, j) * 1e-30,
    (i, j) => (j === i + 1 ? random(i, j) : 0),
    () => 1,
    () => 0,
    (i, j) => Number(i === j),
  ];
  const values = kinds.flatMap((kind) => range(rows * columns, (at) => kind(Math.floor(at / columns), at % columns)));
  return torch.tensor(values, { dtype }).view(kinds.length, rows, columns);
}

/** Each matrix is within rounding of its `expected`, relative to the largest element of that. */
function assertNear(actual, expected, what) {
  const [rows, columns] = actual.shape.slice(-2);
  const tolerance = 12 * (4 + Math.max(rows, columns)) * torch.finfo(actual.dtype).eps;
  const [got, want] = [actual.data(), expected.data?.() ?? range(actual.numel(), expected)];
  for (let first = 0; first < got.length; first += rows * columns) {
    const own = want.slice(first, first + rows * columns);
    const scale = own.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
    const error = own.reduce((most, value, i) => Math.max(most, Math.abs(got[first + i] - value)), 0);
    assert.ok(
      error <= tolerance * scale,
      `${what} of matrix ${first / (rows * columns)} is off by ${error} in ${scale}`,
    );
  }
}

function assertOrthogonal(x, what) {
  const side = x.size(-1);
  assertNear(x.mT.matmul(x), (at) => Number(at % side === Math.floor(at / side) % side), what);
}

function assertSorted(values, sign) {
  const side = values.size(-1);
  assert.ok(values.data().every((value, at, all) => at % side === 0 || sign * (value - all[at - 1]) >= 0));
}

const DEFINITIONS = {
  lu(a) {
    const { P, L, U } = linalg.lu(a);
    assertNear(P.matmul(L).matmul(U), a, "P L U");
    assert.ok(L.data().every((value) => Math.abs(value) <= 1));
  },
  qr(a) {
    const { Q, R } = linalg.qr(a, "complete");
    assertNear(Q.matmul(R), a, "Q R");
    assertOrthogonal(Q, "Q");
  },
  svd(a) {
    const { U, S, Vh } = linalg.svd(a);
    const side = S.size(-1);
    assertNear(
      U.narrow(-1, 0, side)
        .mul(S.unsqueeze(-2))
        .matmul(Vh.narrow(-2, 0, side)),
      a,
      "U S Vh",
    );
    for (const vectors of [U, Vh]) assertOrthogonal(vectors, "a side");
    assertSorted(S, -1);
    assertNear(linalg.svdvals(a).unsqueeze(-1), S.unsqueeze(-1), "S alone");
  },
  eigh(given) {
    const side = Math.min(...given.shape.slice(-2));
    const square = given.narrow(-1, 0, side).narrow(-2, 0, side);
    const { eigenvalues, eigenvectors } = linalg.eigh(square, "U");
    const rebuilt = eigenvectors.mul(eigenvalues.unsqueeze(-2)).matmul(eigenvectors.mT);
    assertNear(rebuilt, square.triu().add(square.triu(1).mT), "V L Vᵀ");
    assertOrthogonal(eigenvectors, "V");
    assertSorted(eigenvalues, 1);
    assertNear(linalg.eigvalsh(square, "U").unsqueeze(-1), eigenvalues.unsqueeze(-1), "L alone");
  },
  "cholesky and the solvers"(given) {
    const sides = given.narrow(-3, 0, 2);
    const a = sides
      .matmul(sides.mT)
      .div(sides.size(-1))
      .add(torch.eye(sides.size(-2)));
    const lower = linalg.cholesky(a);
    assertNear(lower.matmul(lower.mT), a, "L Lᵀ");
    assertNear(a.matmul(sides.choleskySolve(lower)), sides, "A X");
    const mixed = a.roll(2, -2);
    assertNear(mixed.matmul(linalg.solve(mixed, sides)), sides, "A X");
  },
};

for (const [name, check] of Object.entries(DEFINITIONS)) {
  test(`${name} rebuilds its matrix`, () => {
    const hasDoubles = device !== "webgpu";
    for (const [i, shape] of SHAPES.entries())
      check(specimens(...shape, i === 1 && hasDoubles ? "float64" : "float32"));
  });
}

test("vectors have the same signs on every backend, also where their elements tie", () => {
  const half = Math.SQRT1_2;
  assertTensors(
    linalg.eigh(torch.tensor([2, 1, 1, 2]).view(2, 2)).eigenvectors,
    f32([half, half, -half, half], [2, 2]),
  );
});

test("a bad matrix gets an error that names the cause, or NaNs, as in PyTorch", () => {
  const matrix = (...values) => torch.tensor(values).view(2, 2);
  const [singular, undefinedOne, infinite] = [matrix(1, 2, 2, 4), matrix(1, 2, NaN, 4), matrix(1, 2, Infinity, 4)];
  const fails = (call, pattern) => {
    for (const run of backend === "js" ? [call, torch.jit(call)] : [call])
      assert.throws(() => [run()].flat()[0].data(), pattern);
  };
  fails(() => linalg.inv(singular), /linalg.inv: the matrix is singular: diagonal element 2/);
  fails(() => linalg.solve(torch.stack([torch.eye(2), singular]), torch.ones(2)), /singular/);
  fails(() => linalg.cholesky(matrix(1, 2, 2, 1)), /not positive-definite: its leading minor of order 2/);
  fails(() => linalg.cholesky(undefinedOne), /not positive-definite/);
  fails(() => linalg.luSolve(singular, torch.tensor([0, 2]).int(), singular), /from 1 to 2, but one is 0/);
  for (const factorize of [linalg.svd, linalg.eigh, linalg.pinv]) fails(() => factorize(undefinedOne), /non-finite/);
  for (const values of [linalg.svdvals, linalg.eigvalsh]) assertTensors(values(infinite), f32([NaN, NaN]));
  for (const plain of [linalg.inv, linalg.det, linalg.matrixExp]) assert.ok(plain(undefinedOne).isnan().all().item());
  assertTensors(linalg.invEx(torch.stack([singular, torch.eye(2)])).info, i32([2, 0]));
  assert.throws(() => linalg.det(torch.ones(2, 3)), /A must hold square matrices/);
  assert.throws(() => linalg.qr(singular.long()), /must be a float/);
});

const GRAPH_ONLY = { skip: backend !== "js" && "it tests no routine, and compiles much" };

test("gradients stay finite where values repeat or vanish", GRAPH_ONLY, () => {
  const singular = torch.tensor([1, 2, 2, 4]).view(2, 2);
  assertTensors(torch.grad(linalg.det)(singular), f32([4, -2, -2, 1], [2, 2]));
  assertTensors(torch.grad((a) => linalg.pinv(a).sum())(torch.eye(2)), f32([-1, -1, -1, -1], [2, 2]));
  const leaf = torch.eye(2).requiresGrad_();
  linalg.eigh(leaf).eigenvalues.sum().add(linalg.svd(leaf).S.sum()).backward();
  assertTensors(leaf.grad, f32([2, 0, 0, 2], [2, 2]));
});

test("least squares gives the solution of least norm, whatever the rank and the scale", GRAPH_ONLY, () => {
  for (const [kind, rank] of [
    [0, 4],
    [1, 2],
    [5, 4],
    [8, 0],
  ]) {
    const [a, b] = [specimens(7, 4, "float32").select(0, kind), specimens(7, 2, "float32").select(0, 0)];
    const fit = linalg.lstsq(a, b, 1e-5);
    assertNear(fit.solution, linalg.pinv(a, 1e-5).matmul(b), "the solution");
    assert.equal(fit.rank.item(), rank);
  }
});

test("random projections find a matrix of low rank", GRAPH_ONLY, () => {
  const a = specimens(12, 7, "float32").select(0, 1);
  const rebuilt = ([u, s, v]) => u.mul(s).matmul(v.T);
  assertNear(rebuilt(torch.svdLowrank(a, 3)), a, "the matrix");
  assertNear(rebuilt(torch.pcaLowrank(a.add(1), 2)), a.sub(a.mean(0)), "the centred matrix");
});
