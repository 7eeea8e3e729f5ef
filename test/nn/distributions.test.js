import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { camelCase } from "../../dist/base/names.js";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { assertTensors, counted, f32, range } from "../support/tensors.js";

const D = torch.distributions;
const CASES = JSON.parse(readFileSync(new URL("distributions.json", import.meta.url), "utf8"));
const DRAWS = 4000;

const tensorsOf = (parameters) =>
  Object.fromEntries(
    Object.entries(parameters ?? {}).map(([key, values]) => [
      camelCase(key),
      Array.isArray(values) ? torch.tensor(values) : values,
    ]),
  );
const expected = ({ shape, values }) => f32(values.map(Number), shape);

/** Each mean of `draws` must be within five standard errors of its element of `wanted`. */
function assertMeans(draws, wanted) {
  const [values, means] = [draws.data(), wanted.data()];
  for (const [i, mean] of means.entries()) {
    const errors = values.filter((_, at) => at % means.length === i).map((value) => value - mean);
    const [sum, squares] = [1, 2].map(
      (power) => errors.reduce((total, error) => total + error ** power, 0) / errors.length,
    );
    assert.ok(Math.abs(sum) < 5 * Math.sqrt((squares - sum ** 2) / errors.length) + 1e-5, `mean ${i} is off by ${sum}`);
  }
}

// Each eager operation would be one more kernel to compile.
const isCompiled = process.env.FULMEN_CPU !== "js" || process.env.TEST_DEVICE !== undefined;
const onJavaScript = { skip: isCompiled && "JavaScript runs it" };
const isChosen = (name) => !process.env.TEST_SHARE || ["Beta", "Binomial", "Categorical"].includes(name);

for (const { name, given, other, value, shapes, answers } of CASES.filter((each) => isChosen(each.name))) {
  test(`${name} of ${Object.keys(given)} has PyTorch's answers, and draws that fit them`, () => {
    const ask = (ours, theirs, x) => {
      const p = new D[name](ours);
      assert.deepEqual([p.batchShape, p.eventShape], shapes);
      return Object.keys(answers).map((question) => {
        if (question === "klDivergence") return D.klDivergence(p, new D[name](theirs));
        return typeof p[question] === "function" ? p[question](x) : p[question];
      });
    };
    // In float32, the probability of a large count is a difference of large logarithms.
    const tolerance = ["Binomial", "Poisson"].includes(name) ? 2e-4 : undefined;
    for (const f of isCompiled ? [torch.jit(ask)] : [ask, torch.jit(ask)])
      assertTensors(
        f(tensorsOf(given), tensorsOf(other), torch.tensor(value)),
        Object.values(answers).map(expected),
        tolerance,
      );

    const draw = torch.jit((ours) => {
      const p = new D[name](ours);
      const draws = p.sample([DRAWS]);
      assert.deepEqual([draws.shape, p.sample().shape], [[DRAWS, ...shapes.flat()], shapes.flat()]);
      const hasMean = answers.mean && name !== "Cauchy";
      return [
        answers.entropy && [p.logProb(draws).neg(), p.entropy()],
        hasMean && [draws, p.mean],
        hasMean && name !== "LogNormal" && [draws.sub(p.mean).square(), p.variance],
      ].filter(Boolean);
    });
    torch.manualSeed(0);
    for (const [draws, wanted] of draw(tensorsOf(given))) assertMeans(draws, wanted);
  });
}

test("counts come as often as their probabilities say, on both sides of where the method changes", onJavaScript, () => {
  torch.manualSeed(0);
  const counts = torch.arange(4, 18).float();
  for (const p of [new D.Poisson(9.9), new D.Poisson(10), new D.Binomial(20, 0.49), new D.Binomial(21, 0.5)])
    assertMeans(
      p
        .sample([2 * DRAWS, 1])
        .eq(counts)
        .float(),
      p.logProb(counts).exp(),
    );
});

test("shares with a tiny concentration go nearly all to one side", onJavaScript, () => {
  torch.manualSeed(0);
  const p = new D.Beta(1e-4, 3e-4);
  assertMeans(p.sample([DRAWS]).sub(0.25).square(), p.variance);
});

test("icdf undoes cdf", onJavaScript, () => {
  const levels = torch.tensor([0.001, 0.3, 0.5, 0.99]);
  for (const name of ["Normal", "Laplace", "Cauchy", "Gumbel", "LogNormal", "Uniform", "Exponential"]) {
    const p = name === "Exponential" ? new D.Exponential(3) : new D[name](0.5, 2);
    assertTensors(p.cdf(p.icdf(levels)), levels);
  }
});

test("the gradient of rsample is on average that of the mean, and sample has none", onJavaScript, () => {
  torch.manualSeed(0);
  for (const make of [
    (a) => new D.LogNormal(0, a.mul(0.1)),
    (a) => new D.Exponential(a),
    (a) => new D.Gamma(a, 2),
    (a) => new D.Beta(a, 1.5),
  ]) {
    const a = torch.tensor([0.1, 5]);
    const each = a.repeat(DRAWS / 8, 1).requiresGrad_();
    make(each).rsample().sum().backward();
    assertMeans(each.grad, torch.grad((x) => make(x).mean.sum())(a));
    assert.deepEqual([make(each).hasRsample, make(each).sample().requiresGrad], [true, false]);
  }
  const draw = (a) => new D.Gamma(a, 1).rsample().sum();
  const slopeBy = (differentiate) => [torch.manualSeed(0), differentiate(torch.tensor([2]))][1];
  const onTape = (f) => (a) => [f(a.requiresGrad_()).backward(), a.grad][1];
  for (const way of [onTape(torch.jit(draw)), torch.grad(torch.jit(draw))])
    assertTensors(slopeBy(way), slopeBy(onTape(draw)));
  assert.equal(new D.Bernoulli(0.5).hasRsample, false);
  assert.throws(() => new D.Bernoulli(0.5).rsample(), /Bernoulli has no rsample/);
});

test("a policy's step is one program for any batch, which draws anew and lets masked actions be", () => {
  const step = torch.jit(
    torch.grad(
      (logits) => {
        const policy = new D.Categorical({ logits });
        const action = policy.sample();
        return [policy.logProb(action).add(policy.entropy()).add(D.klDivergence(policy, policy)).sum(), action];
      },
      { hasAux: true },
    ),
    { dynamic: true },
  );
  torch.manualSeed(0);
  const { result, compiles } = counted(() =>
    [50, 50, 7].map((n) => step(torch.tensor([0, -Infinity, 0]).repeat(n, 1))),
  );
  assert.equal(compiles, 1);
  assert.notDeepEqual(result[0][1].tolist(), result[1][1].tolist());
  for (const [gradient, actions] of result)
    assertTensors(gradient, f32(actions.tolist().map((action) => (action === 0 ? [0.5, 0, -0.5] : [-0.5, 0, 0.5]))));
});

test("under vmap each example has its own distribution", onJavaScript, () => {
  const f = (a, x) => torch.stack([new D.Beta(a, 2).logProb(x), new D.Gamma(a, 1e9).sample().round()]);
  const [as, xs] = [torch.tensor([1, 3]), torch.tensor([0.2, 0.7])];
  assertTensors(
    torch.vmap(f, { randomness: "different" })(as, xs),
    torch.stack(range(2, (i) => f(as.index(i), xs.index(i)))),
  );
});

test("a transformed density is the slope of its cdf, and independent parts add up", onJavaScript, () => {
  const base = new D.Normal(torch.tensor([0.3, -1]), 0.8);
  const y = torch.tensor([0.2, 0.6]);
  for (const transforms of [[new D.TanhTransform()], [new D.AffineTransform(1, -2), new D.SigmoidTransform()]]) {
    const undo = (value) => transforms.reduceRight((x, each) => each.inverse(x), value);
    const density = torch
      .grad((value) => base.cdf(undo(value)).sum())(y)
      .abs();
    assertTensors(new D.TransformedDistribution(base, transforms).logProb(y), density.log());
    const whole = new D.TransformedDistribution(new D.Independent(base, 1), transforms);
    assertTensors(whole.logProb(y), density.log().sum());
    assertMeans(undo(whole.rsample([DRAWS])), base.mean);
  }
});

test("a variance that is not finite leaves the gradient of the others whole", onJavaScript, () => {
  const variance = (df) => new D.StudentT(df).variance;
  assertTensors(variance(torch.tensor([1, 2, 3])), f32([Number.NaN, Infinity, 3]));
  assertTensors(torch.grad((df) => variance(df).sum())(torch.tensor([1, 2, 3])), f32([0, 0, -2]));
});

test("a mixture weighs its components", onJavaScript, () => {
  torch.manualSeed(0);
  const parts = new D.Independent(new D.Normal(torch.arange(12).float().view(3, 2, 2), 0.5), 1);
  const mixture = new D.MixtureSameFamily(new D.Categorical(torch.tensor([1, 3])), parts);
  const [x, draws] = [torch.tensor([1, 2]), mixture.sample([DRAWS])];
  assertTensors(
    mixture.logProb(x),
    parts
      .logProb(x)
      .add(torch.tensor([0.25, 0.75]).log())
      .logsumexp(-1),
  );
  assertTensors(
    mixture.mean,
    f32([
      [1.5, 2.5],
      [5.5, 6.5],
      [9.5, 10.5],
    ]),
  );
  assertMeans(draws, mixture.mean);
  assertMeans(draws.sub(mixture.mean).square(), mixture.variance);
});

test("bad parameters and values are named, unless validateArgs is off", onJavaScript, () => {
  const read = (make) => () => make().tolist();
  for (const [make, complaint] of [
    [() => new D.Normal(0, -1).mean, /Normal's scale must be above 0/],
    [() => new D.Categorical({ logits: torch.tensor([0, Number.NaN]) }).sample(), /Categorical's logits/],
    [() => new D.Categorical(torch.ones([2])).logProb(torch.tensor(2)), /must be the position of a category/],
    [() => new D.OneHotCategorical(torch.ones([2])).logProb(torch.zeros([2])), /a 1 among zeros/],
    [() => new D.Bernoulli(0.5).logProb(torch.tensor(0.5)), /must be 0 or 1/],
    [() => new D.Bernoulli({ probs: 0.5, logits: 0 }).mean, /either probs or logits/],
    [() => new D.Normal(0, 1).logProb(0), /value must be a tensor/],
    [() => new D.Normal(0, 1).sample(3), /sampleShape must be an array/],
  ]) {
    assert.throws(read(make), complaint);
    assert.throws(read(torch.jit(make)), complaint);
  }
  assertTensors(new D.Uniform(0, 1, { validateArgs: false }).logProb(torch.tensor(2)), f32(-Infinity));
});

test("a pair with no divergence is refused, until one is registered", onJavaScript, () => {
  class Point extends D.Distribution {
    logProb(value) {
      return value.eq(0).log();
    }
  }
  const [p, q] = [new Point(), new D.Bernoulli(0.5)];
  assert.throws(() => D.klDivergence(p, q), /no formula for this Point and Bernoulli/);
  D.registerKl(Point, D.Distribution, (_, other) => other.logProb(torch.tensor(0)).neg());
  assertTensors(D.klDivergence(p, q), f32(Math.LN2));
});
