import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { assertTensors, bool, counted, f32, i64, range, u8 } from "../support/tensors.js";

const { data } = torch.utils;
const { DataLoader, TensorDataset } = data;

const seeded = () => ({ generator: new torch.Generator().manualSeed(1) });
const sorted = (numbers) => [...numbers].sort((a, b) => a - b);
const lists = (dataset, options) => new DataLoader(dataset, { ...options, collateFn: (examples) => examples });

async function all(loader) {
  const batches = [];
  for await (const batch of loader) batches.push(batch);
  return batches;
}

test("a pass gives each example once, in batches, from any kind of source", async () => {
  async function* stream() {
    yield* range(5);
  }
  const sources = [() => range(5), () => new Set(range(5)), stream, () => ({ length: 5, get: async (i) => i })];
  for (const source of sources) {
    assert.deepEqual(await all(lists(source(), { batchSize: 2 })), [[0, 1], [2, 3], [4]]);
    assert.deepEqual(await all(lists(source(), { batchSize: 3, dropLast: true, prefetchFactor: 0 })), [[0, 1, 2]]);
  }
  assert.deepEqual(
    sources.map((source) => lists(source(), { batchSize: 2 }).length),
    [3, undefined, undefined, 3],
  );
  assert.deepEqual([...lists(range(3), { batchSampler: [[2], [0, 0]] })], [[2], [0, 0]]);
  assert.deepEqual([...lists([], { shuffle: true })], []);
  for (const source of sources.slice(2)) assert.throws(() => [...lists(source())], /use for await/);
});

test("each pass has a new order, which a seed repeats", () => {
  const passes = () => {
    const loader = lists(range(20), { batchSize: 6, shuffle: true, ...seeded() });
    return range(2, () => [...loader].flat());
  };
  const [first, second] = passes();
  assert.deepEqual([sorted(first), sorted(second), passes()], [range(20), range(20), [first, second]]);
  assert.notDeepEqual(first, second);
});

test("later batches load while one is in use, and come in order however they arrive", async () => {
  const [asked, answers] = [[], []];
  const get = (i) => new Promise((resolve) => answers.unshift(() => resolve(i)) && asked.push(i));
  const pass = lists({ length: 100, get }, { batchSize: 2 })[Symbol.asyncIterator]();
  const first = pass.next();
  await nextTurn();
  assert.deepEqual(asked, range(6));
  for (const answer of answers) answer();
  assert.deepEqual(
    [(await first).value, (await pass.next()).value],
    [
      [0, 1],
      [2, 3],
    ],
  );
  await pass.return();
  await nextTurn();
  assert.deepEqual(asked, range(8));
});

test("a failure is thrown at its own batch, and leaving a loop closes its stream", async () => {
  const fail = (i) => (i < 2 ? i : assert.fail(`example ${i}`));
  for (const get of [fail, async (i) => fail(i)]) {
    const seen = [];
    const run = async () => {
      for await (const [x] of lists({ length: 5, get })) seen.push(await nextTurn(x));
    };
    await assert.rejects(run, /example 2/);
    assert.deepEqual(seen, [0, 1]);
  }
  let isClosed = false;
  async function* endless() {
    try {
      for (;;) yield 0;
    } finally {
      isClosed = true;
    }
  }
  for await (const _ of lists(endless())) break;
  await nextTurn();
  assert.ok(isClosed);
});

test("examples are joined part by part, and a misfit is named", () => {
  const example = (i) => ({ x: torch.full([2], i), rest: [i, BigInt(i), i > 0, Uint8Array.of(i, 7)], name: `n${i}` });
  const { x, rest, name } = data.defaultCollate(range(2, example));
  assertTensors(
    [x, ...rest],
    [
      f32([
        [0, 0],
        [1, 1],
      ]),
      f32([0, 1]),
      i64([0, 1]),
      bool([0, 1]),
      u8([
        [0, 7],
        [1, 7],
      ]),
    ],
  );
  assert.deepEqual(name, ["n0", "n1"]);
  const ragged = [1, 2].map((n) => ({ ids: torch.ones([n]) }));
  assert.throws(() => data.defaultCollate(ragged), /example.ids is a tensor of shape \[1\] .* \[2\] in another/);
  assert.throws(() => data.defaultCollate([null]), /makes no batch/);
});

test("a batch of a TensorDataset, or of a part of one, is one gather, unless get is the user's", () => {
  const tensors = [torch.arange(80).view(40, 2), torch.arange(40).float()];
  const [part] = data.randomSplit(new TensorDataset(...tensors), [32, 8], seeded());
  const { result, kernelLaunches } = counted(() => [...new DataLoader(part, { batchSize: 32 })]);
  assertTensors(result, [data.defaultCollate(range(32, (i) => part.get(i)))]);
  assert.ok(kernelLaunches <= 4);
  class Doubled extends TensorDataset {
    get(index) {
      return super.get(index)[1].mul(2);
    }
  }
  assertTensors([...new DataLoader(new Doubled(...tensors), { sampler: [3, -1], batchSize: 2 })], [f32([6, 78])]);
});

test("datasets are split and joined as in PyTorch", () => {
  const parts = data.randomSplit(range(11), [0.5, 0.25, 0.25], seeded());
  assert.deepEqual(
    parts.map(({ length }) => length),
    [6, 3, 2],
  );
  const whole = new data.ConcatDataset([[], ...parts]);
  assert.deepEqual(sorted(range(11, (i) => whole.get(i))), range(11));
  assert.throws(() => whole.get(11), /no example 11 among 11/);
  assert.throws(() => data.randomSplit(range(4), [1, 2]), /add up to 1 or to 4/);
  assert.throws(() => new TensorDataset(torch.ones([2]), torch.ones([3])), /one length/);
  assert.throws(() => new DataLoader(range(2), { shuffle: true, sampler: [0] }), /only one of/);
  assert.throws(() => new DataLoader(range(2), { numWorkers: 2 }), /no option "numWorkers"/);
});

test("samplers draw what they say", () => {
  const drawn = [...new data.RandomSampler(range(3), { numSamples: 7, ...seeded() })];
  assert.deepEqual([sorted(drawn.slice(0, 6)), drawn.length], [[0, 0, 1, 1, 2, 2], 7]);
  const repeated = [...new data.RandomSampler(range(20), true, seeded())];
  assert.ok(repeated.length === 20 && new Set(repeated).size < 20);
  assert.deepEqual(sorted(new data.SubsetRandomSampler([9, 4, 6], seeded())), [4, 6, 9]);
  const weighted = [...new data.WeightedRandomSampler([1, 0, 3], 1000, seeded())];
  assert.ok(!weighted.includes(1) && Math.abs(weighted.filter((i) => i === 2).length - 750) < 50);
  const batches = new data.BatchSampler(new data.SequentialSampler(range(5)), 2, true);
  assert.deepEqual(
    [[...batches], batches.length],
    [
      [
        [0, 1],
        [2, 3],
      ],
      2,
    ],
  );
});

test("tensors of any dtype and layout pass to a worker and back", async (t) => {
  const script = `import("${new URL("../../dist/index.js", import.meta.url)}").then((torch) => {
    const { parentPort } = require("node:worker_threads");
    parentPort.on("message", (message) => {
      const { tensors, note } = torch.fromMessage(message);
      parentPort.postMessage(...torch.toMessage([note, tensors.map((x) => x.unsqueeze(0))]));
    });
  })`;
  const worker = new Worker(script, { eval: true });
  t.after(() => worker.terminate());
  const base = torch.arange(6).view(2, 3);
  const tensors = [base.t(), base.select(0, 1), base.to("bfloat16"), base.gt(2), torch.tensor(0.1), torch.ones([0, 2])];
  const sent = torch.toMessage({ tensors, note: "kept" });
  worker.postMessage(...sent);
  const [note, returned] = torch.fromMessage((await once(worker, "message"))[0]);
  assertTensors([note, returned], ["kept", tensors.map((x) => x.unsqueeze(0))], 0);
  assert.throws(() => torch.fromMessage(sent[0]), /sent on already/);
});
