// Composites are calls where a backend claims them, and their decompositions elsewhere.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { backendOf } from "../../dist/runtime/devices.js";
import { device } from "../support/backend.js";
import { planOf } from "../support/plans.js";
import { elsewhere } from "../support/process.js";
import { assertTensors, counted, describe, ramp } from "../support/tensors.js";

const F = torch.nn.functional;
const backend = backendOf(device);
const LIBRARY = ["matmul", "argsort"];

/**
 * Runs `body` while the backend claims just the composites in `names`. Its routine for each is the decomposition, on
 * the memory that a routine is given. Gives the result, and the calls that were made.
 */
function claiming(names, body) {
  const own = backend.routine;
  const declining = new Proxy(backend, {
    get(_, key) {
      if (key === "routine")
        return (name, ...rest) => (LIBRARY.includes(name) ? own.call(backend, name, ...rest) : undefined);
      return typeof backend[key] === "function" ? backend[key].bind(backend) : backend[key];
    },
  });
  const calls = [];
  backend.routine = (name, signature) => {
    if (!names.includes(name)) return LIBRARY.includes(name) ? own.call(backend, name, signature) : undefined;
    return {
      run(call) {
        const operands = call.operands.map(({ dtype, shape, strides }) => ({
          dtype,
          shape: [...shape],
          strides: [...strides],
        }));
        calls.push({ name, operands, attributes: call.attributes });
        signature.fallback(declining).run(call);
      },
    };
  };
  try {
    return { result: body(), calls };
  } finally {
    backend.routine = own;
  }
}

/** Compares `fn` with `names` claimed to `fn` with none, and gives the names of the calls that it made. */
function callsOf(names, fn, ...args) {
  const run = () => [torch.jit((...given) => fn(...given))(...args)].flat();
  const [inlined, claimed] = [claiming([], run), claiming(names, run)];
  assertTensors(claimed.result, inlined.result.map(describe), 1e-4);
  return claimed.calls.map(({ name }) => name);
}

const wave = (...shape) => ramp(...shape).sin();
const gradients = (fn, count) =>
  torch.grad(
    (...args) =>
      fn(...args)
        .sin()
        .sum(),
    { argnums: Array.from({ length: count }, (_, i) => i) },
  );

const attend = (q, k, v, attnMask) =>
  F.scaledDotProductAttention(q, k, v, { attnMask, isCausal: true, scale: 0.7, enableGqa: true });
const heads = () => [wave(2, 5, 4, 3).transpose(1, 2), wave(2, 2, 6, 3).cos(), wave(2, 2, 6, 7), wave(2, 1, 1, 6)];

/** The composite's name, a function of float tensors, and its arguments. */
const DIFFERENTIABLE = [
  ["attention", attend, heads],
  [
    "convolution",
    (...args) => F.conv2d(...args, { stride: [2, 1], padding: 1, groups: 2 }),
    () => [wave(2, 5, 4, 4).permute(0, 3, 1, 2), wave(6, 2, 3, 2), wave(6)],
  ],
  [
    "convolution",
    (x, weight) => F.convTranspose1d(x, weight, { stride: 2, dilation: 3 }),
    () => [wave(2, 3, 4), wave(3, 2, 2)],
  ],
  ["norm", (x, weight, bias) => F.layerNorm(x, [5], weight, bias), () => [wave(3, 5), wave(5), wave(5).cos()]],
  ["norm", (x, weight) => F.rmsNorm(x, [5], weight), () => [wave(3, 5), wave(5)]],
  ["norm", (x, bias) => F.groupNorm(x, 2, { bias }), () => [wave(3, 4, 5), wave(4)]],
  ["norm", (x, weight) => F.batchNorm(x, null, null, { weight, training: true }), () => [wave(3, 4, 5), wave(4)]],
  ["logSoftmax", (x, gain) => x.logSoftmax(0).mul(gain), () => [wave(3, 5), wave(5)]],
  [
    "crossEntropy",
    (x, gain) => F.crossEntropy(x, torch.tensor([4, -100, 1], { dtype: "int64" })).mul(gain),
    () => [wave(3, 5), wave(2)],
  ],
];

for (const [i, [name, fn, argumentsOf]] of DIFFERENTIABLE.entries()) {
  const both = [name, `${name}Backward`];

  test(`${i}: ${name} and its backward pass are one call each, whichever is claimed`, () => {
    const args = argumentsOf();
    assert.deepEqual(callsOf(both, fn, ...args), [name]);
    for (const names of [both, [both[0]], [both[1]]])
      assert.deepEqual(callsOf(names, gradients(fn, args.length), ...args), names);
  });

  test(`${i}: ${name} stays a call under vmap, and has second derivatives`, () => {
    const [first, ...others] = argumentsOf();
    const mapped = (xs, ...rest) => torch.vmap((x) => gradients(fn, 1)(x, ...rest)[0])(xs);
    // Where examples share weights, only the decomposition keeps their gradients apart.
    const expected = ["convolution", "norm"].includes(name) ? [name] : both;
    assert.deepEqual(callsOf(both, mapped, torch.stack([first, first.cos()]), ...others), expected);
    const second = gradients((...args) => gradients(fn, 1)(...args)[0], 2);
    assert.ok(callsOf(both, second, first, ...others).includes(name));
  });
}

test("the gradient of a norm stays finite where the cotangent times the input would not", () => {
  const x = torch.tensor([[1e30, -1e30, 3e29]]);
  for (const norm of [F.layerNorm, F.rmsNorm])
    assertTensors(torch.grad((y) => norm(y, [3]).mul(1e20).sum())(x), torch.zeros(1, 3));
});

test("softmax is a call, and its gradient reads the result", () => {
  assert.deepEqual(
    callsOf(
      ["softmax"],
      gradients((x) => x.softmax(0), 1),
      wave(3, 5),
    ),
    ["softmax"],
  );
});

test("a routine gets its operands where they lie, and a mask without its repeats", () => {
  const [{ operands, attributes }] = claiming(["attention"], () => torch.jit(attend)(...heads())).calls;
  assert.deepEqual(operands[0], { dtype: "float32", shape: [2, 4, 5, 3], strides: [60, 3, 12, 1] });
  assert.deepEqual(operands[3], { dtype: "float32", shape: [2, 4, 5, 6], strides: [6, 0, 0, 1] });
  assert.deepEqual(attributes.widths, [3, 7]);
});

test("a backward routine is asked only for the gradients that are needed", () => {
  const [q, k, v, mask] = heads();
  const ofValue = torch.jit((q, k, v, mask) => gradients((x) => attend(q, k, x, mask), 1)(v));
  const { calls } = claiming(["attentionBackward"], () => ofValue(q, k, v, mask));
  assert.deepEqual(calls[0].attributes.wanted, [false, false, true, false]);
});

test("backward() saves what a claimed call gave, and does not repeat it", () => {
  const step = () => {
    const [q, ...others] = heads();
    const leaf = q.clone().requiresGrad_();
    torch
      .jit((...args) =>
        attend(...args)
          .sin()
          .sum(),
      )(leaf, ...others)
      .backward();
    return leaf.grad;
  };
  const { result, calls } = claiming(["attention", "attentionBackward"], step);
  assert.deepEqual(
    calls.map(({ name }) => name),
    ["attention", "attentionBackward"],
  );
  assertTensors(result, describe(claiming([], step).result), 1e-4);
});

test("topk is a call, also over a selection, under vmap, and with a k that changes", () => {
  assert.deepEqual(
    callsOf(["topk"], (x) => [...x.topk(3, 0)], wave(40, 2)),
    ["topk"],
  );
  assert.deepEqual(
    callsOf(["topk"], (x) => [...x.index(x.gt(0)).topk(3)], wave(90)),
    ["topk"],
  );
  assert.deepEqual(
    callsOf(
      ["topk"],
      torch.vmap((x) => x.topk(3).indices),
      wave(2, 40),
    ),
    ["topk"],
  );
  const best = torch.jit((x, k) => x.topk(k).indices);
  const { calls } = claiming(["topk"], () => [2, 3, 4].map((k) => best(wave(40), k)));
  assert.deepEqual(
    calls.map(({ attributes }) => attributes.k),
    [2, 3, 4],
  );
});

test("a decomposition stands in for a routine at each size that a symbolic program is called with", () => {
  const run = () => {
    const jitted = torch.jit((...args) => attend(...args), { dynamic: true });
    return [11, 11, 13, 17].map((length) => jitted(wave(2, 4, 5, 3), wave(2, 2, length, 3), wave(2, 2, length, 7)));
  };
  assertTensors(claiming(["attention"], run).result, claiming([], run).result);
});

test("without a compiler, what the C backend claims runs as its decomposition, in asynchronous calls too", () => {
  const job = async (torch) => {
    const fn = (x) => {
      const attended = (y) => torch.nn.functional.scaledDotProductAttention(y, y.cos(), y, { isCausal: true });
      return torch
        .grad((y) => attended(y).square().sum())(x)
        .flatten()
        .topk(5).values;
    };
    const x = torch
      .arange(2 * 40 * 16)
      .sin()
      .view(1, 2, 40, 16);
    const plain = torch.jit(fn);
    const values = [plain(x).tolist(), (await plain.async(x)).tolist()];
    return { values, isClaimed: String(torch.explain(plain)).includes("× attentionBackward") };
  };
  const [tiered, plain] = ["auto", "js"].map(
    (FULMEN_CPU) => elsewhere(job, { FULMEN_CPU, CC: "no-such-compiler" }).result,
  );
  assert.deepEqual([tiered.isClaimed, plain.isClaimed], [true, false]);
  assertTensors(torch.tensor(tiered.values), torch.tensor(plain.values));
});

test("a claimed composite of constants is folded", () => {
  const fn = (x) => x.add(torch.arange(40).sin().topk(3).values);
  const { steps } = claiming(["topk"], () => planOf(fn, wave(3))).result;
  assert.deepEqual(
    steps.map(({ action }) => action.kind),
    ["launch"],
  );
});

test("a composite over a selection is decomposed where that spares the count", () => {
  const fn = torch.jit((x, keep) => x.index(keep).topk(2).values.sum());
  const args = [wave(9, 8), wave(9).gt(0)];
  assert.equal(claiming(["topk"], () => counted(() => fn(...args))).result.hostSyncs, 0);
});

test("inlined composites leave the program in its order", () => {
  const fn = (q, k, v, mask, w) => attend(q, k, v, mask).matmul(w.exp().matmul(w));
  const { steps } = claiming([], () => planOf(fn, ...heads(), wave(7, 7))).result;
  const operators = steps.map(({ work }) => work.targets[0].origin.operator);
  assert.ok(operators.lastIndexOf("scaledDotProductAttention") < operators.indexOf("exp"), operators.join());
});

test("the positions from a claimed sort of integers may be any of the row's", () => {
  const [keys, table] = [torch.arange(8).flip(0), torch.arange(4).mul(10)];
  const lookUp = (keys, table) => {
    const { values, indices } = keys.sort();
    return table.index(indices.floorDivide(2)).add(values);
  };
  const { result, calls } = claiming(["sort"], () => torch.jit(lookUp)(keys, table).tolist());
  assert.equal(calls.length, 1);
  assert.deepEqual(result.map(Number), [30, 31, 22, 23, 14, 15, 6, 7]);
});
