// Loops over experts become grouped products. Eager calls run each loop as it is written, and are the reference.

import "../support/backend.js";
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import * as torch from "../../dist/index.js";
import { callsOf, planOf } from "../support/plans.js";
import { assertTensors, counted, range } from "../support/tensors.js";

const F = torch.nn.functional;
const [EXPERTS, WIDTH, HIDDEN, TOKENS] = [4, 8, 12, 19];

function inputsOf({ experts = EXPERTS, tokens = TOKENS, dtype = "float32" } = {}) {
  torch.manualSeed(7);
  const shapes = [
    [tokens, WIDTH],
    [experts, WIDTH],
    [experts, HIDDEN, WIDTH],
    [experts, WIDTH, HIDDEN],
    [experts, HIDDEN],
  ];
  return shapes.map((shape) => torch.randn(shape).mul(0.5).to(dtype));
}

const mlp = (rows, e, up, down, bias) => F.linear(F.gelu(F.linear(rows, up.index(e), bias.index(e))), down.index(e));

/** A layer with two experts for each token, in which `step` does one expert's part. */
const layerOf =
  (step, order = (experts) => experts) =>
  (x, gate, ...weights) => {
    const [scores, chosen] = F.linear(x, gate).topk(2);
    const state = { x, y: torch.zerosLike(x), chosen, shares: scores.softmax(1), weights };
    for (const e of order(range(gate.shape[0]))) step(state, e, (rows) => mlp(rows, e, ...weights));
    return state.y;
  };

/** The same, in which only what an expert does to its rows differs. */
const layerWith = (apply) =>
  layerOf(({ x, y, chosen, shares, weights }, e) => {
    const [token, slot] = torch.where(chosen.eq(e));
    y.indexAdd_(0, token, apply(x.index(token), e, ...weights).mul(shares.index(token, slot, null)));
  });

function addByHand({ x, y, chosen, shares }, e, expert) {
  const [token, slot] = torch.where(chosen.eq(e));
  y.indexPut_([token], y.index(token).add(shares.index(token, slot, null).mul(expert(x.index(token)))));
}

const plain = layerOf(addByHand);

/** Loops of which nothing is left, so that their plans don't grow with the number of experts. */
const MERGED = {
  "a sum that is written by hand": plain,
  "one-hot masks with the slot first": layerOf(({ x, y, chosen, shares, weights }, e, expert) => {
    const [slot, token] = torch.where(F.oneHot(chosen, weights[0].shape[0]).permute(2, 1, 0).index(e));
    const rows = x.index(null, token).reshape(-1, WIDTH);
    y.indexAdd_(0, token, expert(rows).mul(shares.index(token, slot, null)));
  }),
  "masks of rows, with a column of shares for each expert": layerOf(({ x, y, chosen }, e, expert) => {
    const rows = chosen.eq(e).any(1);
    y.at(rows).add_(expert(x.index(rows)).mul(x.tile(1, 2).index(rows, e, null)));
  }),
  "masks that overlap, onto a residual": (x, gate, ...weights) => {
    const [scores, y] = [F.linear(x, gate), x.clone()];
    for (const e of range(gate.shape[0])) {
      const [token] = torch.where(scores.index(torch.slice(), e).gt(0.1));
      y.indexAdd_(0, token, mlp(x.index(token), e, ...weights));
    }
    return y;
  },
  "one expert for each token, which overwrites it": layerOf(({ x, y, chosen }, e, expert) => {
    const rows = chosen.index(torch.slice(), 0).eq(e);
    y.indexPut_([rows], expert(x.index(rows)));
  }),
  "tokens that are dropped": layerOf(({ x, y, chosen, shares }, e, expert) => {
    const [token] = torch.where(chosen.eq(e).logicalAnd(shares.gt(0.4)));
    y.at(token).add_(expert(x.index(token)).mul(e + 2));
  }),
  "some of the experts": layerOf(addByHand, (experts) => experts.slice(1)),
  "tokens in a batch": layerOf((state, e, expert) => {
    const [batch, token, slot] = torch.where(state.chosen.unsqueeze(0).eq(e));
    const result = expert(state.x.index(token)).mul(state.shares.unsqueeze(0).index(batch, token, slot, null));
    state.y.indexPut_([token], result, true);
  }),
  "weights on the left": layerWith((rows, e, up, down) =>
    down.index(e).matmul(up.index(e).matmul(rows.t()).relu()).t(),
  ),
  "a fused gate": layerWith((rows, e, up, down) => {
    const [gate, value] = F.linear(rows, up.index(e)).chunk(2, 1);
    return F.silu(gate)
      .mul(value)
      .matmul(
        down
          .index(e)
          .t()
          .narrow(0, 2, HIDDEN / 2),
      );
  }),
  "a matrix that all experts share": layerWith((rows, e, up, down) =>
    F.linear(F.linear(rows, up.index(0)), down.index(e)),
  ),
  "indices that need a check": layerOf(({ x, y, chosen }, e, expert) => {
    const [token] = torch.where(chosen.eq(e));
    y.indexAdd_(0, token, expert(x.index(chosen.index(token, 0))));
  }),
};

/** Loops whose products are grouped, while some of their work stays in each iteration. */
const PARTLY_MERGED = {
  "experts in reverse": layerOf(addByHand, (experts) => experts.reverse()),
  "a norm and a softmax": layerWith((rows, e, up, down, bias) =>
    F.linear(F.layerNorm(F.linear(rows, up.index(e)), [HIDDEN], bias.index(e)).softmax(1), down.index(e)),
  ),
  "rows that meet each other": layerWith((rows, e, up, down) => {
    const hidden = F.linear(rows.cumsum(0), up.index(e));
    return F.linear(hidden.sub(hidden.mean(0)), down.index(e));
  }),
  "an activation for each expert": layerWith((rows, e, up, down) =>
    F.linear([F.relu, F.silu, torch.tanh][e % 3](F.linear(rows, up.index(e))), down.index(e)),
  ),
  "a token that has one expert twice": layerOf(({ x, y, chosen }, e, expert) => {
    const [token] = torch.where(chosen.floorDivide(2).eq(e));
    y.indexPut_([token], y.index(token).add(expert(x.index(token))));
  }),
  "a later expert that overwrites an earlier one": layerOf(({ x, y, chosen }, e, expert) => {
    const rows = chosen.eq(e).any(1);
    y.indexPut_([rows], expert(x.index(rows)));
  }),
  "tokens that are sorted, and sliced at their edges": layerOf(({ x, y, chosen, shares }, e, expert) => {
    const [owners, order] = chosen.flatten().sort();
    const [edges, tokens] = [torch.searchsorted(owners, torch.arange(EXPERTS + 1)), order.floorDivide(2)];
    const part = torch.slice(torch.symInt(edges.index(e)), torch.symInt(edges.index(e + 1)));
    const result = expert(x.index(tokens).index(part)).mul(shares.flatten().index(order, null).index(part));
    y.indexAdd_(0, tokens.index(part), result);
  }),
  "tokens that are split, and joined again": (x, gate, ...weights) => {
    const chosen = F.linear(x, gate).argmax(1);
    const counts = F.oneHot(chosen, EXPERTS).sum(0);
    const parts = x.index(chosen.argsort()).split(range(EXPERTS, (e) => torch.symInt(counts.index(e))));
    return torch.cat(parts.map((rows, e) => mlp(rows, e, ...weights)));
  },
  "slices that overlap": (x, _, ...weights) => {
    const size = (e) => torch.symInt(x.index(torch.slice(), e).gt(0).sum());
    return torch.cat(range(EXPERTS, (e) => mlp(x.index(torch.slice(size(e + 4), size(e).add(e * 3))), e, ...weights)));
  },
  "a total that is read in the loop": layerOf((state, e, expert) => {
    addByHand(state, e, expert);
    state.y = state.y.mul(0.9);
  }),
};

const sequential = layerOf(({ x, y, chosen }, e, expert) => {
  const [token] = torch.where(chosen.eq(e));
  y.indexAdd_(0, token, expert(x.add(y).index(token)));
});

const lossOf =
  (layer) =>
  (...inputs) =>
    layer(...inputs)
      .float()
      .square()
      .sum();
const gradientOf = (layer) => torch.gradAndValue(lossOf(layer), { argnums: range(5) });

/** By the tape, which differentiates each operator by itself. */
function tapedGradients(loss, inputs) {
  const leaves = inputs.map((input) => input.detach().requiresGrad_());
  const value = loss(...leaves);
  value.backward();
  return [leaves.map((leaf) => leaf.grad ?? torch.zerosLike(leaf)), value];
}

function assertAsEager(layer, inputs, tolerance = 1e-4) {
  assertTensors(torch.jit(layer)(...inputs), layer(...inputs), tolerance);
  assertTensors(torch.jit(gradientOf(layer))(...inputs), tapedGradients(lossOf(layer), inputs), tolerance);
}

const tally = (names, name) => names.filter((each) => each === name).length;

describe("merges all of a loop with", () => {
  for (const [name, layer] of Object.entries(MERGED))
    test(name, () => {
      assertAsEager(layer, inputsOf());
      const steps = [10, 16].map((experts) => planOf(gradientOf(layer), ...inputsOf({ experts })).steps.length);
      assert.ok(Math.abs(steps[0] - steps[1]) < 3, `${steps} steps`);
    });
});

describe("groups the products of a loop with", () => {
  for (const [name, layer] of Object.entries(PARTLY_MERGED))
    test(name, () => {
      assertAsEager(layer, inputsOf());
      assert.equal(tally(callsOf(layer, ...inputsOf()), "groupedMatmul"), 2);
    });
});

test("experts that read each other's results stay apart", () => {
  assertAsEager(sequential, inputsOf());
  assert.equal(tally(callsOf(sequential, ...inputsOf()), "groupedMatmul"), 0);
});

test("two layers are grouped apart, and their gradient does not repeat them", () => {
  const twice = (x, ...rest) => plain(plain(x, ...rest).add(x), ...rest);
  assertAsEager(twice, inputsOf(), 1e-3);
  const calls = callsOf(gradientOf(twice), ...inputsOf());
  assert.deepEqual([tally(calls, "groupedMatmul"), tally(calls, "groupedOuter")], [8, 4]);
});

test("a routing that takes each slot once has no count, and no stores to a token collide", () => {
  for (const layer of [plain, MERGED["one-hot masks with the slot first"]])
    for (const [tokens, experts] of [
      [1, EXPERTS],
      [2, EXPERTS],
      [TOKENS, EXPERTS],
      [1, 40],
    ]) {
      const { counts, steps } = planOf(layer, ...inputsOf({ tokens, experts }));
      assert.equal(counts.length, 0);
      assert.ok(!steps.some(({ action, work }) => action.kernel?.collides && work.targets[0].dtype === "float32"));
    }
  assertAsEager(plain, inputsOf({ tokens: 1 }));
});

test("one program serves any number of tokens, also where most experts get none", () => {
  const step = torch.jit(gradientOf(plain), { dynamic: true });
  for (const [call, tokens] of [5, 0, 1, 40].entries()) {
    const inputs = inputsOf({ experts: 20, tokens });
    const { result, compiles } = counted(() => step(...inputs));
    assert.equal(compiles, call === 0 ? 1 : 0);
    assertTensors(result, tapedGradients(lossOf(plain), inputs), 1e-4);
  }
  const products = torch
    .lastTraces(step)
    .at(-1)
    .nodes.map(({ primitive }) => primitive.name);
  assert.equal(tally(products, "groupedMatmul"), 4);
});

test("modules with weights of their own are grouped, with backward() inside jit or outside", () => {
  const [x, gate] = inputsOf();
  const experts = range(EXPERTS, () => new torch.nn.Linear(WIDTH, WIDTH));
  experts[1].weight.requiresGrad_(false);
  const leaves = experts.flatMap((expert) => [...expert.parameters()]).filter((leaf) => leaf.requiresGrad);
  const loss = lossOf(layerOf((state, e) => addByHand(state, e, (rows) => experts[e].forward(rows))));
  const inside = (...inputs) => loss(...inputs).backward();
  const jitted = torch.jit(loss);
  const [expected, ...others] = [inside, torch.jit(inside), (...inputs) => jitted(...inputs).backward()].map((step) => {
    for (const leaf of leaves) leaf.grad = null;
    const { kernelLaunches } = counted(() => step(x, gate));
    return [leaves.map((leaf) => leaf.grad), kernelLaunches];
  });
  for (const [gradients] of others) assertTensors(gradients, expected[0], 1e-4);
  assert.equal(tally(callsOf(inside, x, gate), "groupedOuter"), 1);
  assert.equal(tally(callsOf(jitted, x, gate), "groupedMatmul"), 1);
});

test("a jitted layer saves its routing for backward(), also one with a count", () => {
  for (const layer of [MERGED["tokens that are dropped"], PARTLY_MERGED["tokens that are split, and joined again"]])
    assertTensors(...[torch.jit(layer), layer].map((each) => tapedGradients(lossOf(each), inputsOf())), 1e-4);
});

test("a loop is grouped inside a branch, and in an async call", async () => {
  const branching = (x, ...rest) =>
    torch.cond(
      x.abs().sum().gt(0),
      () => plain(x, ...rest),
      () => x.neg(),
    );
  const inputs = inputsOf();
  const expected = tapedGradients(lossOf(plain), inputs);
  assertTensors(await torch.jit(gradientOf(branching)).async(...inputs), expected, 1e-4);
});

test("experts drop out what their gradient does", () => {
  const layer = layerWith((rows, e, up, down) => F.linear(F.dropout(F.linear(rows, up.index(e)), 0.5), down.index(e)));
  // The layer is linear in its last weights.
  const inputs = inputsOf();
  const [gradient, value] = torch.jit(torch.gradAndValue((...all) => layer(...all).sum(), { argnums: 3 }))(...inputs);
  assertTensors(gradient.mul(inputs[3]).sum(), value, 1e-4);
});

test("higher derivatives, the forward mode and vmap go through grouped products", () => {
  const [x, gate, up, ...rest] = inputsOf({ tokens: 5 });
  const dense = (x, up) => {
    const [scores, chosen] = F.linear(x, gate).topk(2);
    const part = (e) => mlp(x, e, up, ...rest).mul(scores.softmax(1).mul(chosen.eq(e)).sum(1, true));
    return range(EXPERTS, part).reduce((a, b) => a.add(b));
  };
  const transforms = (layer) => {
    const gradient = torch.grad(lossOf(layer), { argnums: 1 });
    return [
      torch.grad((x, up) => gradient(x, up).square().sum(), { argnums: [0, 1] })(x, up),
      torch.jvp(layer, [x, up], [x.cos(), up.cos()]),
      torch.vmap((each) => gradient(x, each))(torch.stack([up, up.sin()])),
    ];
  };
  assertTensors(
    transforms((x, up) => plain(x, gate, up, ...rest)),
    transforms(dense),
    1e-3,
  );
});

test("an index that is out of range still fails", () => {
  const layer = layerOf(({ x, y, chosen }, e, expert) => {
    const [token] = torch.where(chosen.eq(e));
    y.indexAdd_(0, token, expert(x.index(chosen.index(token, 0).add(e * TOKENS))));
  });
  assert.throws(
    () =>
      torch
        .jit(layer)(...inputsOf())
        .tolist(),
    /out of range/,
  );
});

test("a token that no expert takes keeps its -0, and an expert's NaN reaches only its own tokens", () => {
  const layer = (x, chosen, weights) => {
    const y = x.mul(-0);
    for (const e of range(2)) {
      const rows = chosen.eq(e);
      y.at(rows).add_(x.index(rows).matmul(weights.index(e)));
    }
    return y;
  };
  const y = torch.jit(layer)(torch.ones([3, 1]), torch.tensor([1, 2, 0]), torch.tensor([[[Number.NaN]], [[2]]]));
  assert.deepEqual([...y.data()], [2, -0, Number.NaN]);
});

describe("grouped products equal a matmul for each group", () => {
  const LAYOUTS = {
    "by rows": (shape) => torch.randn(shape),
    "by columns": ([groups, k, n]) => torch.randn([groups, n, k]).transpose(1, 2),
    "in a wider tensor": ([groups, k, n]) =>
      torch
        .randn([groups, k + 1, n + 8])
        .narrow(1, 1, k)
        .narrow(2, 8, n),
  };
  // The sizes of the groups, then the depth and the columns.
  for (const [dtype, layout, isSeparate, sizes, k, n] of [
    ["float32", "by rows", false, [3, 0, 1], 7, 5],
    ["float32", "by columns", true, [0, 70, 9, 0], 36, 20],
    ["float32", "in a wider tensor", false, [65, 2, 30], 12, 68],
    ["float64", "by rows", true, [20, 11], 18, 6],
    ["bfloat16", "by columns", false, [2, 0, 0, 18, 1, 0], 40, 17],
    ["bfloat16", "by rows", false, [130, 0, 31], 72, 24],
    ["float16", "by columns", true, [33, 67], 16, 72],
    ["float16", "in a wider tensor", true, [25, 10], 5, 3],
    ["float32", "by columns", false, range(37, (i) => (i % 9 === 0 ? 2 : 0)), 8, 4],
  ])
    test(`${dtype} ${layout}, ${sizes.length} of ${k} by ${n}`, () => {
      torch.manualSeed(3);
      const labels = torch.tensor(sizes.flatMap((size, group) => range(size, () => group)));
      const chosen = labels.index(torch.randperm(labels.shape[0]));
      const stack = LAYOUTS[layout]([sizes.length, k, n]).to(dtype);
      const weights = isSeparate ? stack.unbind().map((matrix) => matrix.clone()) : [stack];
      const x = torch.randn([labels.shape[0], k]).to(dtype);
      x.indexPut_([0, 0], Infinity);
      const layer = (x, ...weights) => {
        const y = torch.zeros([x.shape[0], n], { dtype });
        for (const e of range(sizes.length)) {
          const rows = chosen.eq(e);
          y.indexPut_([rows], x.index(rows).matmul(isSeparate ? weights[e] : weights[0].index(e)));
        }
        return y;
      };
      const change = torch.randn([x.shape[0], n]).to(dtype);
      const loss = (...inputs) =>
        layer(...inputs)
          .mul(change)
          .sum();
      const gradient = torch.grad(loss, { argnums: range(1 + weights.length) });
      assertTensors(torch.jit(layer)(x, ...weights), layer(x, ...weights));
      assertTensors(torch.jit(gradient)(x, ...weights), tapedGradients(loss, [x, ...weights])[0]);
      assert.deepEqual(callsOf(gradient, x, ...weights).sort(), ["groupedMatmul", "groupedOuter"]);
    });
});
