// Attention in blocks of queries, and in 16 bits.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { planOf } from "../support/plans.js";
import { runsOf } from "../support/routines.js";
import { assertTensors } from "../support/tensors.js";

const attend = torch.nn.functional.scaledDotProductAttention;

/** No routine takes keys and values with different numbers of heads, so these go through the decomposition. */
const inputs = (queries, keys) => [
  torch.randn([1, 1, 4, queries, 2]),
  torch.randn([2, keys, 2]),
  torch.randn([1, keys, 3]),
  torch.rand([queries, keys]).gt(0.3),
];

test("blocks give the results and gradients of the whole, at any length", () => {
  torch.manualSeed(0);
  for (const isCausal of [false, true]) {
    const both = (query, key, value, attnMask) => {
      const [result, pullback] = torch.vjp(
        (...qkv) => attend(...qkv, { attnMask, isCausal, enableGqa: true }),
        ...[query, key, value],
      );
      return [result, ...pullback(result.cos())];
    };
    const [inBlocks, whole] = [0, 1].map(() => torch.jit((...args) => both(...args), { dynamic: true }));
    const launches = (f, args) => {
      torch.resetMetrics();
      f(...args);
      return torch.metrics().kernelLaunches;
    };
    // A trace keeps the number of blocks that suited its call.
    inBlocks(...inputs(1024, 2048));
    assert.ok(launches(inBlocks, inputs(9, 7)) > launches(whole, inputs(9, 7)));
    for (const args of [inputs(9, 7), inputs(5, 12), inputs(1, 3), inputs(0, 3), inputs(3, 0)])
      assertTensors(inBlocks(...args), whole(...args));
  }
});

test("long attention holds a small part of its scores", () => {
  const x = torch.ones([4096, 1]);
  torch.resetMetrics();
  const before = torch.metrics().liveBytes;
  assertTensors(
    attend(x, x, torch.arange(4096).float().view(-1, 1), { isCausal: true }),
    torch.arange(4096).div(2).view(-1, 1),
    1e-4,
  );
  assert.ok(torch.metrics().peakBytes - before < 4 * 4096 ** 2, "the scores were held whole");
});

test("16-bit attention rounds neither its scores nor those of its gradients", () => {
  torch.manualSeed(0);
  const both = (...qkv) => {
    const [result, pullback] = torch.vjp((...given) => attend(...given, { isCausal: true }), ...qkv);
    return [result, ...pullback(torch.onesLike(result))];
  };
  for (const dtype of ["bfloat16", "float16"]) {
    // What all keys share adds to every score, and would swamp their differences in 16 bits.
    const qkv = [0, 300, 0].map((shared) => torch.randn([2, 40, 16]).mul(2).add(shared).to(dtype));
    const exact = both(...qkv.map((x) => x.double())).map((x) => x.to(dtype));
    for (const run of [both, torch.jit(both)]) assertTensors(run(...qkv), exact);
  }
});

const hasRoutines = device !== "cpu" || process.env.FULMEN_CPU !== "js";
/** WebAssembly leaves dropout and a bias's gradient to the decomposition. */
const hasAllRoutines = device !== "cpu" || process.env.FULMEN_CPU === "native";
const DROPOUT = hasAllRoutines ? 0.25 : 0;

const needsRoutines = { skip: !hasRoutines && "JavaScript has none" };

/** Attention of 4 heads that share 2, written out. */
function spelledOut(query, key, value, { attnMask }) {
  const [keys, values] = [key, value].map((x) => x.float().repeatInterleave(2, -3));
  let scores = query
    .float()
    .matmul(keys.mT)
    .div(Math.sqrt(query.size(-1)));
  if (attnMask) scores = attnMask.dtype === "bool" ? scores.where(attnMask, -Infinity) : scores.add(attnMask);
  const isEmpty = scores.amax(-1, true).eq(-Infinity);
  const weights = scores.maskedFill(isEmpty, 0).softmax(-1).maskedFill(isEmpty, 0);
  return weights.matmul(values).to(query.dtype);
}

const grouped = (query, key, value, options) => attend(query, key, value, { ...options, enableGqa: true });

const decomposed = (query, key, value, options) => grouped(query, key, value.repeatInterleave(2, -3), options);

/** The result and the gradients of `f`, on heads as a projection leaves them, and on a bias. */
const withGradients =
  (f, optionsOf) =>
  (...given) => {
    const attendPacked = (x, bias) => f(...x.transpose(-3, -2).split([4, 2, 2], -3), optionsOf(bias));
    const [result, pullback] = torch.vjp(attendPacked, ...given);
    return [result, ...pullback(result.cos())];
  };

const positions = () => [torch.arange(75).view(-1, 1), torch.arange(75)];
const scattered = () => positions()[0].mul(positions()[1]).remainder(7).gt(2);
const padding = () => torch.arange(150).remainder(61).gt(9).view(2, 1, 1, 75);

/** Masks that are computed from positions, and whether all that is left of each in memory is small. */
const MASKS = {
  window: [true, (query, key) => key.gt(query.sub(20)).logicalAnd(key.le(query))],
  "padded window": [true, (query, key) => padding().logicalAnd(query.sub(key).lt(20))],
  distance: [true, (query, key) => query.sub(key).abs().le(9)],
  triangles: [true, () => torch.ones([75, 75], { dtype: "bool" }).tril(3).triu(-70)],
  transposed: [true, (query, key) => query.ge(key.add(5)).logicalNot().T],
  "two bands": [false, (query, key) => query.sub(key).abs().ge(9)],
  sinks: [false, (query, key) => key.gt(query.sub(20)).logicalOr(key.lt(2))],
  "rising and falling": [false, (query, key) => key.add(key.flip(0).mul(key).remainder(9)).le(query)],
  strided: [false, (query, key) => key.remainder(16).le(query)],
  scattered: [false, scattered],
};

const seeded = (f, ...args) => {
  torch.manualSeed(1);
  return f(...args);
};

test("spans stand for any mask", () => {
  const heads = seeded(torch.randn, [2, 8, 75, 8]).split([4, 2, 2], 1);
  for (const [, maskOf] of Object.values(MASKS)) {
    const masked = (f) => (query, key, value) => f(query, key, value, { attnMask: maskOf(...positions()) });
    assertTensors(torch.jit(masked(grouped))(...heads), masked(spelledOut)(...heads));
  }
});

test("routines give what the decomposition does", needsRoutines, () => {
  const packed = seeded(torch.randn, [2, 75, 8, 24]);
  for (const [optionsOf, ...bias] of [
    [() => ({ attnMask: MASKS["padded window"][1](...positions()), isCausal: true, dropoutP: DROPOUT })],
    ...(hasAllRoutines ? [[(attnMask) => ({ attnMask }), torch.randn([4, 1, 75])]] : []),
  ]) {
    const [actual, expected] = [grouped, decomposed].map((f) => torch.jit(withGradients(f, optionsOf)));
    const compare = () => assertTensors(seeded(actual, packed, ...bias), seeded(expected, packed, ...bias));
    assert.equal(runsOf("attentionBackward", compare), 1);
  }
});

test("dropout takes its share of the weights, others in each head and call", () => {
  const [x, identity] = [torch.zeros([2, 64, 1]), torch.eye(64)];
  const weightsOf = (dropoutP) => attend(x, x, identity, { dropoutP }).mul(64);
  const [first, second] = [seeded(weightsOf, 0.75), weightsOf(0.75)];
  assertTensors(first, first.ne(0).float().mul(4));
  const share = (mask) => mask.float().mean().item();
  assert.ok(Math.abs(share(first.eq(0)) - 0.75) < 0.02);
  for (const other of [second, first.flip(0), first.roll(1, 1), ...[1, 2, 3].map((shift) => first.roll(shift, 2))])
    assert.ok(Math.abs(share(first.mul(other).ne(0)) - 1 / 16) < 0.02);
  assert.equal(share(weightsOf(1).eq(0)), 1);
});

test("a band that is computed from positions is not stored", needsRoutines, () => {
  for (const [name, [isSmall, maskOf]] of Object.entries(MASKS)) {
    const { steps } = planOf((x) => attend(x, x, x, maskOf(...positions())), torch.ones([2, 4, 75, 8]));
    const { strides } = steps.find(({ action }) => action.name === "attention").action.operands[3];
    assert.equal(strides[2] === 0, isSmall, name);
  }
});

test("the output is written as the projection after it reads it", needsRoutines, () => {
  const [x, weight] = [seeded(torch.randn, [2, 4, 75, 24]), torch.randn([96, 5])];
  const project = (f) => (heads) => f(heads, heads, heads).transpose(1, 2).flatten(2).matmul(weight);
  assert.deepEqual(
    planOf(project(attend), x).steps.map(({ action }) => action.name),
    ["attention", "matmul"],
  );
  const [actual, expected] = [grouped, decomposed].map((f) => {
    const sharing = (query, key, value) => f(query, key.narrow(1, 0, 2), value.narrow(1, 2, 2));
    return torch.jit(torch.gradAndValue((heads) => project(sharing)(heads).sin().mean()))(x);
  });
  assertTensors(actual, expected);
});

test("routines serve under vmap, and for gradients in 16 bits", needsRoutines, () => {
  const options = { attnMask: padding(), dropoutP: DROPOUT };
  const [examples, shared] = [seeded(torch.randn, [3, 2, 4, 75, 24]), torch.randn([2, 2, 75, 24])];
  for (const randomness of ["same", "different"]) {
    const [actual, expected] = [grouped, decomposed].map((f) => {
      const slopes = torch.grad((query, key) => f(query, key, key, options).sin().sum(), { argnums: [0, 1] });
      return torch.vmap(slopes, { inDims: [0, null], randomness });
    });
    const compare = () => assertTensors(seeded(actual, examples, shared), seeded(expected, examples, shared));
    assert.equal(runsOf("attentionBackward", compare), 1);
  }
  const narrow = torch.grad((x) => attend(x, x, x).sum());
  assert.equal(
    runsOf("attentionBackward", () => narrow(shared.to("bfloat16"))),
    1,
  );
});
