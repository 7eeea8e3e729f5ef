// The factorizations, held to their definitions at odd sizes and on hard matrices. On C that tests the routines, and
// elsewhere the decompositions.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { assertTensors, f32, i32 } from "../support/tensors.js";

const { linalg } = torch;
const isNative = process.env.FULMEN_CPU === "native";

/** The large ones cross the routines' blocks. */
const SHAPES = [
  [1, 1],
  [6, 6],
  [19, 9],
  [5, 18],
  ...(isNative
    ? [
        [37, 37],
        [70, 131],
        [301, 290],
      ]
    : []),
];

/** A batch of a random matrix and of those that break careless methods. */
function specimens(rows, columns, dtype) {
  torch.manualSeed(rows + columns);
  const random = (...shape) => torch.randn(shape, { dtype });
  const grades = torch.logspace(0, -12, rows, { dtype }).unsqueeze(1);
  const kinds = [
    random(rows, columns),
    random(rows, 2).matmul(random(2, columns)),
    random(rows, columns).mul(grades),
    random(rows, columns).mul(grades).flip([0, 1]),
    random(rows, columns).mul(1e30),
    random(rows, columns).mul(1e-30),
    random(rows, columns).triu(1).tril(1),
    ...[torch.ones([rows, columns]), torch.zeros([rows, columns]), torch.eye(rows, columns)].map((x) => x.to(dtype)),
  ];
  return torch.stack(kinds);
}

/** Each matrix is within rounding of its `expected`, relative to the largest element of that. */
function assertNear(actual, expected, what) {
  const largest = (x) => x.abs().amax([-2, -1]).flatten().tolist();
  const tolerance = 12 * (4 + Math.max(...actual.shape.slice(-2))) * torch.finfo(actual.dtype).eps;
  const scales = largest(expected);
  for (const [i, error] of largest(actual.sub(expected)).entries())
    assert.ok(error <= tolerance * scales[i], `${what} of matrix ${i} is off by ${error} in ${scales[i]}`);
}

function assertOrthonormal(columns, what) {
  const products = columns.mT.matmul(columns);
  assertNear(products, torch.eye(products.size(-1), { dtype: columns.dtype }).expandAs(products), what);
}

const assertAscending = (values) => assert.ok(values.diff().ge(0).all().item());

const DEFINITIONS = {
  lu(a) {
    const { P, L, U } = linalg.lu(a);
    assertNear(P.matmul(L).matmul(U), a, "P L U");
    assert.ok(L.abs().max().item() <= 1);
  },
  qr(a) {
    const { Q, R } = linalg.qr(a, "complete");
    assertNear(Q.matmul(R), a, "Q R");
    assertOrthonormal(Q, "Q");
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
    for (const vectors of [U, Vh]) assertOrthonormal(vectors, "a side");
    assertAscending(S.neg());
    assertNear(linalg.svdvals(a).unsqueeze(-1), S.unsqueeze(-1), "S alone");
  },
  eigh(given) {
    const side = Math.min(...given.shape.slice(-2));
    const square = given.narrow(-1, 0, side).narrow(-2, 0, side);
    const { eigenvalues, eigenvectors } = linalg.eigh(square, "U");
    const rebuilt = eigenvectors.mul(eigenvalues.unsqueeze(-2)).matmul(eigenvectors.mT);
    assertNear(rebuilt, square.triu().add(square.triu(1).mT), "V L Vᵀ");
    assertOrthonormal(eigenvectors, "V");
    assertAscending(eigenvalues);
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
    const hasDoubles = process.env.TEST_DEVICE !== "webgpu";
    for (const [i, shape] of SHAPES.entries())
      check(specimens(...shape, i === 2 && hasDoubles ? "float64" : "float32"));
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
    for (const run of [call, torch.jit(call)]) assert.throws(() => [run()].flat()[0].data(), pattern);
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

test("gradients stay finite where values repeat or vanish", () => {
  const singular = torch.tensor([1, 2, 2, 4]).view(2, 2);
  assertTensors(torch.grad(linalg.det)(singular), f32([4, -2, -2, 1], [2, 2]));
  assertTensors(torch.grad((a) => linalg.pinv(a).sum())(torch.eye(2)), f32([-1, -1, -1, -1], [2, 2]));
  const leaf = torch.eye(2).requiresGrad_();
  linalg.eigh(leaf).eigenvalues.sum().add(linalg.svd(leaf).S.sum()).backward();
  assertTensors(leaf.grad, f32([2, 0, 0, 2], [2, 2]));
});

test("random projections find a matrix of low rank", () => {
  const a = specimens(12, 7, "float32").select(0, 1);
  const rebuilt = ([u, s, v]) => u.mul(s).matmul(v.T);
  assertNear(rebuilt(torch.svdLowrank(a, 3)), a, "the matrix");
  assertNear(rebuilt(torch.pcaLowrank(a.add(1), 2)), a.sub(a.mean(0)), "the centred matrix");
});
