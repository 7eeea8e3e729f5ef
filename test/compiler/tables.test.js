// A compiled update of a large table goes through the indexed places alone, and gives the bits that eager steps give.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { planOf } from "../support/plans.js";
import { counted, range } from "../support/tensors.js";

const { nn, optim } = torch;
const F = nn.functional;
const [ROWS, WIDTH] = [2 ** 14, 64];
const indices = (...values) => torch.tensor(values.map(BigInt));
const IDS = [3, 1, 3, ROWS - 1, 0, 3, 7];

/** Its rows hold what an update could get wrong. Sums of its small numbers are exact, in whatever order. */
const newTable = (dtype = "float32") => {
  const row = range(WIDTH, (i) => [-0, 0, 1, -3, 0.5][i % 5]);
  const table = torch.tensor(row, { dtype }).repeat(ROWS, 1);
  table.index(9, torch.slice(0, 3)).copy_(torch.tensor([Infinity, -Infinity, Number.NaN]));
  return table;
};

function assertSame(actual, expected) {
  const [got, want] = [actual, expected].map((table) => table.detach().data());
  // A WebGPU driver may fuse a product with a sum.
  const isNear = (a, b) => device === "webgpu" && Math.abs(a - b) < 1e-6 * Math.abs(a);
  const at = want.findIndex((value, i) => !Object.is(value, got[i]) && !isNear(value, got[i]));
  assert.equal(at, -1, `element ${at} is ${got[at]}, not ${want[at]}`);
}

/** Whether the plan has a copy of the table, or a second buffer as large. */
function isDense(fn, ...args) {
  const { steps, buffers } = planOf(fn, ...args);
  const isLarge = ({ bytes }) => bytes >= 2 * ROWS * WIDTH;
  return buffers.some(isLarge) || steps.some(({ action }) => action.kind === "copy" && isLarge(action));
}

function trainer(lossOf, { dtype, shape = [ROWS, WIDTH], ...options } = {}) {
  const table = newTable(dtype).view(shape).clone().requiresGrad_();
  const optimizer = new optim.SGD([table], { lr: 0.3, ...options });
  const step = (ids) => {
    lossOf(table, ids).backward();
    optimizer.step();
    optimizer.zeroGrad();
  };
  return { table, step };
}

const looked = (table, ids) => F.embedding(ids, table).square().sum();
const bagged = (mode) => (table, ids) => F.embeddingBag(ids, table, indices(0, 2, 2, 6), { mode }).sum();

/** Each with its loss, and the settings of its step. */
const STEPS = {
  "an embedding": [looked],
  "an embedding with padding": [(table, ids) => F.embedding(ids.view(1, -1), table, { paddingIdx: 1 }).sum()],
  "means of bags": [bagged("mean")],
  "maxima of bags": [bagged("max")],
  "two lookups": [(table, ids) => table.index(ids).mul(table.index(ids.neg())).sum()],
  columns: [(table, ids) => table.indexSelect(1, ids.remainder(WIDTH)).sum()],
  "two dimensions": [
    (table, ids) => table.index(ids.remainder(128), ids.remainder(5)).sum(),
    { shape: [128, 128, WIDTH] },
  ],
  "16-bit floats": [looked, { dtype: "bfloat16" }],
  "a loss to maximize": [looked, { maximize: true }],
};

for (const [name, [lossOf, options]] of Object.entries(STEPS)) {
  test(`a step on ${name} needs no second table`, () => {
    const [eager, compiled] = range(2, () => trainer(lossOf, options));
    const [step, ids] = [torch.jit(compiled.step), indices(...IDS)];
    eager.step(ids);
    assert.equal(counted(() => step(ids)).hostSyncs, 0);
    assertSame(compiled.table, eager.table);
    assert.equal(isDense(compiled.step, ids), false);
  });
}

test("weight decay reaches every row", () => {
  const [eager, compiled] = range(2, () => trainer(looked, { weightDecay: 0.5 }));
  eager.step(indices(...IDS));
  torch.jit(compiled.step)(indices(...IDS));
  assertSame(compiled.table, eager.table);
});

const spread = (table, ids, value) => torch.zerosLike(table).indexAdd(0, ids, torch.full([ids.size(0), WIDTH], value));

for (const method of ["add_", "sub_"]) {
  test(`${method} gives the rows that were not read what any rate makes of them`, () => {
    const update = (table, ids, rate) => void table[method](spread(table, ids, 1).mul(rate));
    const [compiled, ids] = [torch.jit(update), indices(...IDS)];
    assert.equal(isDense(update, newTable(), ids, torch.tensor(1)), false);
    for (const rate of [0.5, -0.5, -0, Infinity, Number.NaN]) {
      const [got, want] = [newTable(), newTable()];
      compiled(got, ids, torch.tensor(rate));
      update(want, ids, torch.tensor(rate));
      assertSame(got, want);
    }
  });
}

test("duplicates add up before they meet a weight that would swallow each of them", () => {
  const [table, ids] = [torch.ones([ROWS, WIDTH]).clone(), indices(...range(1024, () => 5))];
  const update = () => void table.sub_(spread(table, ids, 2 ** -30));
  assert.equal(isDense(update), false);
  torch.jit(update)();
  assert.equal(table.index(5, 0).item(), 1 - 2 ** -20);
});

test("a known rate leaves no step that goes through the table", () => {
  const update = (table, ids) => void table.sub_(spread(table, ids, 1).mul(0.1));
  const { counts, steps } = planOf(update, newTable(), indices(...IDS));
  assert.equal(counts.length, 0);
  assert.ok(
    steps.every(({ action }) => action.steps.every((length) => action.rows * length <= ROWS) && action.rows <= ROWS),
  );
});

test("a bad index leaves the table alone", () => {
  const { table, step } = trainer(looked, { maximize: true });
  assert.throws(() => {
    torch.jit(step)(indices(1, ROWS, 2));
    torch.synchronize();
  }, /out of range/);
  assertSame(table, newTable());
});
