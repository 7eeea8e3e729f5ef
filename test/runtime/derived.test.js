// Values that are kept while the tensor that they come from stays unchanged.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { counters } from "../../dist/base/metrics.js";
import { withDerived } from "../../dist/device/memory/derived.js";
import { HOST_TOLERANCE, HostHeap } from "../../dist/device/memory/host.js";
import { Pool } from "../../dist/device/memory/pool.js";
import { defaultStream, Stream } from "../../dist/device/stream.js";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { assertTensors, ramp, range } from "../support/tensors.js";

const F = torch.nn.functional;

/** A block with an owner, and a function that says what became of a request for a value of it. */
function weightOf(bytes, heap = new HostHeap()) {
  const owner = {};
  const source = heap.allocate(bytes);
  heap.releaseWith(owner, source);
  function want({ key = "form", size = bytes, stream = defaultStream, fill, use } = {}) {
    let outcome = "kept";
    const make = () => {
      outcome = "made";
      fill?.();
    };
    withDerived(heap, stream, { source, key, bytes: size, fill: make }, (value) => {
      if (value) use?.();
      else outcome = "none";
    });
    return outcome;
  }
  return { heap, owner, source, want };
}

test("a value is kept from the third request on, until its source is released", () => {
  const before = counters.liveBytes;
  const { heap, source, want } = weightOf(1024);
  assert.deepEqual(
    range(5, () => want()),
    ["none", "none", "made", "kept", "kept"],
  );
  assert.equal(want({ key: "another" }), "none");
  assert.equal(counters.liveBytes - before, 2048);
  heap.release(source);
  assert.equal(counters.liveBytes, before);
  // It is a temporary from here on.
  assert.deepEqual(
    range(4, () => want()),
    range(4, () => "none"),
  );
});

test("a source that is written soon after its value is made stops getting one", () => {
  const { source, want } = weightOf(1024);
  const steps = range(10, () => {
    const outcomes = range(4, () => want());
    source.derived.forget();
    return outcomes.includes("made");
  });
  assert.deepEqual(
    steps,
    range(10, (step) => step === 0),
  );
});

test("values stay within three times their source, and within the budget", (context) => {
  const third = (want, options) => range(3, () => want(options))[2];
  const { want } = weightOf(1024);
  assert.deepEqual(
    range(4, (key) => third(want, { key })),
    ["made", "made", "made", "none"],
  );
  context.after(() => delete process.env.FULMEN_WEIGHT_CACHE_MB);
  process.env.FULMEN_WEIGHT_CACHE_MB = "1";
  assert.deepEqual(
    range(2, () => third(weightOf(600_000).want)),
    ["made", "none"],
  );
  process.env.FULMEN_WEIGHT_CACHE_MB = "lots";
  assert.throws(() => third(weightOf(1024).want), /FULMEN_WEIGHT_CACHE_MB must be a number/);
});

test("a value is given to no other stream before it is filled, and is dropped if it never is", async () => {
  const stream = new Stream({ mayBlock: false });
  const deferred = { stream, fill: () => stream.defer(() => {}) };
  const { want } = weightOf(1024);
  range(3, () => want(deferred));
  assert.equal(want(), "none");
  stream.clear();
  assert.deepEqual(
    range(3, () => want(deferred)),
    ["none", "none", "made"],
  );
  await stream.catchUp();
  assert.equal(want(), "kept");
});

test("a pool that is full takes a value's room, unless work has that in hand or in a backlog", async () => {
  let blocks = 0;
  const pool = new Pool({
    name: "the device",
    tolerance: HOST_TOLERANCE,
    create: (bytes) => (blocks < 2 && ++blocks ? { bytes } : undefined),
    destroy: () => blocks--,
  });
  const weight = weightOf(1024, pool);
  const isFull = () => assert.throws(() => pool.allocate(2048), /out of memory/);
  assert.equal(range(3, () => weight.want({ use: isFull }))[2], "made");
  const stream = new Stream({ mayBlock: false });
  assert.equal(weight.want({ stream, use: () => stream.defer(() => {}) }), "kept");
  isFull();
  await stream.catchUp();
  assert.equal(pool.allocate(2048).bytes, 2048);
  assert.equal(weight.want(), "none");
});

const needsC = { skip: (device !== "cpu" || process.env.FULMEN_CPU !== "native") && "only C packs weights" };

describe("a packed weight", needsC, () => {
  const [m, n, k] = [13, 131, 139];
  const x = ramp(m, k);
  const compiled = torch.jit((w) => F.linear(x, w));
  /** With a new copy, of which nothing is kept. */
  const plainly = (w) => F.linear(x, w.clone());
  const negating = torch.jit((w) => [F.linear(x, w), F.linear(x.neg(), w), F.linear(x.abs(), w), w.neg_()]);

  const WRITES = {
    "in place": ({ weight }) => weight.mul_(2),
    "through a view": ({ weight }) => weight.detach().T.narrow(0, 7, 1).fill_(3),
    "by a scatter": ({ weight }) => weight.indexPut_([torch.tensor([5], { dtype: "int64" })], 2),
    "by a copy": ({ weight }) => weight.copy_(ramp(n, k).cos()),
    "by a program that also multiplies by it": ({ weight }) => negating(weight),
    "by an async call": ({ weight }) => negating.async(weight),
    "under lazy": ({ weight }) => torch.lazy(() => void weight.add_(1)),
    "in a branch": ({ weight }) =>
      torch.jit((w) =>
        torch.cond(
          w.sum().ne(0),
          () => void w.add_(1),
          () => {},
        ),
      )(weight),
    "by loadStateDict": (layer) => layer.loadStateDict({ weight: ramp(n, k).cos() }),
    "by an optimizer": ({ weight }) => {
      weight.grad = ramp(n, k);
      new torch.optim.SGD([weight], { lr: 1 }).step();
    },
  };

  for (const [name, write] of Object.entries(WRITES)) {
    test(`follows a write ${name}`, async () => {
      const layer = new torch.nn.Linear(k, n, { bias: false }).requiresGrad_(false);
      const { weight } = layer;
      const before = plainly(weight);
      for (let call = 0; call < 6; call++) assertTensors(await compiled.async(weight), before, 0);
      await write(layer);
      const after = plainly(layer.weight);
      assert.notDeepEqual(after.data(), before.data());
      for (let call = 0; call < 4; call++) assertTensors(compiled(layer.weight), after, 0);
    });
  }

  test("is apart from the arrays that went in and came out", () => {
    const elements = ramp(n, k).data();
    const weight = torch.tensor(elements).view(n, k);
    range(4, () => compiled(weight));
    for (const array of [elements, weight.data()]) array.fill(1);
    assertTensors(compiled(weight), plainly(weight), 0);
  });

  test("gives the same bits for any part, layout and dtype", () => {
    for (const dtype of ["float32", "float64"]) {
      for (const [rows, columns, depth] of [
        [9, 17, 1031],
        [101, 300, 57],
      ]) {
        const [a, stack] = [ramp(rows, depth).to(dtype), ramp(2, depth, columns).to(dtype).clone()];
        const parts = [stack.select(0, 0), stack.select(0, 1), stack.view(2, columns, depth).select(0, 1).T];
        const expected = parts.map((part) => a.matmul(part).data());
        const product = (part) => {
          const result = a.matmul(part);
          const values = result.data();
          result.dispose();
          return values;
        };
        for (let call = 0; call < 4; call++) assert.deepEqual(parts.map(product), expected);
        const [live, { bytes }] = [counters.liveBytes, stack.variable.storage.block.memory];
        stack.variable.storage.block.memory.derived.forget();
        assert.ok(live - counters.liveBytes > bytes);
      }
    }
  });
});
