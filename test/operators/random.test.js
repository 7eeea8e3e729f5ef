import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { assertTensors, range } from "../support/tensors.js";

const N = 20_000;
const like = (value = 0) => torch.full([N], value);

/** Each draw, with the mean and the variance of its distribution. */
const DISTRIBUTIONS = {
  rand: [() => torch.rand([N]), 1 / 2, 1 / 12],
  randLike: [() => torch.randLike(like(), { dtype: "float16" }), 1 / 2, 1 / 12],
  randn: [() => torch.randn([N]), 0, 1],
  randnLike: [() => torch.randnLike(like(), { dtype: "float64" }), 0, 1],
  normal: [() => torch.normal(like(3), 2), 3, 4],
  normal_: [() => like().normal_(-1, 0.5), -1, 0.25],
  uniform_: [() => like().uniform_(2, 8), 5, 3],
  randint: [() => torch.randint(-2, 4, [N]), 0.5, 35 / 12],
  randintLike: [() => torch.randintLike(like(), 2), 0.5, 0.25],
  random_: [() => like().random_(1, 4), 2, 2 / 3],
  bernoulli: [() => torch.bernoulli(like(0.2)), 0.2, 0.16],
  bernoulli_: [() => like().bernoulli_(0.7), 0.7, 0.21],
  exponential_: [() => like().exponential_(2), 0.5, 0.25],
  geometric_: [() => like().geometric_(0.25), 4, 12],
  logNormal_: [() => like().logNormal_(1, 0.5).log(), 1, 0.25],
  cauchy_: [() => like().cauchy_().atan(), 0, Math.PI ** 2 / 12],
  alphaDropout: [() => torch.nn.functional.alphaDropout(torch.randn([N]), 0.3, true), 0, 1],
  rrelu: [() => torch.nn.functional.rrelu(like(-6), 0, 1, true), -3, 3],
  multinomial: [() => torch.tensor([1, 0, 3]).multinomial(N, true), 1.5, 0.75],
  "multinomial without replacement": [
    () => torch.tensor([1, 0, 3]).expand(N, 3).multinomial(2).select(1, 1),
    0.5,
    0.75,
  ],
  dropout: [() => torch.nn.functional.dropout(like(1), 0.2), 1, 0.25],
};

for (const [name, [draw, mean, variance]] of Object.entries(DISTRIBUTIONS)) {
  test(`${name} has its mean and variance, and draws the same under jit`, () => {
    torch.manualSeed(1);
    const eager = draw();
    const values = Array.from(eager.data(), Number);
    const average = (f) => values.reduce((sum, value) => sum + f(value), 0) / N;
    assert.ok(Math.abs(average((v) => v) - mean) < 5 * Math.sqrt(variance / N));
    assert.ok(Math.abs(average((v) => (v - mean) ** 2) / variance - 1) < 0.1);
    torch.manualSeed(1);
    const jitted = torch.jit(draw);
    assertTensors(jitted(), eager);
    assert.ok(!jitted().equal(eager));
  });
}

test("randperm gives each number once, and each first equally often", () => {
  assert.deepEqual(torch.randperm(500).sort().values.tolist(), range(500));
  const firsts = torch.vmap(() => torch.randperm(4).index(0), { randomness: "different" })(like());
  for (const count of firsts.bincount().tolist()) assert.ok(Math.abs(count / N - 0.25) < 0.02);
});

test("a generator's state can be saved, and is its own", () => {
  const generator = new torch.Generator().manualSeed(5);
  const [own, global] = [generator.getState(), torch.getRngState()];
  const draws = [torch.rand([4], { generator }), torch.rand([4])];
  torch.setRngState(global);
  generator.setState(own);
  assertTensors([torch.rand([4]), torch.rand([4], { generator })], draws.toReversed());
  assert.ok(!draws[0].equal(draws[1]));
});
