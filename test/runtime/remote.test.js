// Programs on a device whose reads are all asynchronous. It takes no more than a line in the registry.

import assert from "node:assert/strict";
import { test } from "node:test";
import { devices } from "../../dist/backends/devices.js";
import * as torch from "../../dist/index.js";
import { RemoteBackend } from "./remote-backend.js";

process.env.FULMEN_CPU = "js";

const remote = new RemoteBackend();
devices.register("remote", { isNumbered: false, count: () => 1, open: () => remote });

const there = (values, dtype = "float32") => torch.tensor(values, { dtype, device: "remote" });
const valuesOf = async (tensor) => Array.from(await tensor.dataAsync(), Number);

const MATRIX = [
  [3, -1, 4],
  [-1, 5, -9],
  [2, 6, -5],
];

/** Each with the reads that one call takes. */
const PROGRAMS = {
  "pointwise work": [0, (x) => x.mul(2).relu()],
  "a count that stays on the device": [0, (x) => x.index(x.gt(0)).square().sum()],
  "a count that sizes the result": [1, (x) => x.index(x.gt(0))],
  "two counts": [1, (x) => torch.cat([x.index(x.gt(2)), x.index(x.lt(0))])],
  "products and a sort": [0, (x) => x.matmul(x.mul(2)).add(1).matmul(x).repeat(1, 20).sort(1).values],
  "a loop over experts, by the decompositions of its grouped products": [
    1,
    torch.grad((x) => {
      const y = torch.zerosLike(x);
      for (let e = 0; e < 3; e++) {
        const [token] = torch.where(x.argmax(1).eq(e));
        y.indexAdd_(0, token, x.index(token).matmul(x.roll(e, 0)));
      }
      return y.square().sum();
    }),
  ],
  "a branch": [
    1,
    (x) =>
      torch.cond(
        x.sum().gt(100),
        () => x.neg(),
        () => x.matmul(x),
      ),
  ],
  "a loop of three steps": [
    4,
    (x) =>
      torch.whileLoop(
        (y) => y.amax().lt(40),
        (y) => [y.mul(2)],
        [x],
      )[0],
  ],
  "a stage on the CPU": [1, (x) => x.add(1).to("cpu").cumsum(0).to(x.device).mul(3)],
};

for (const [name, [reads, fn]] of Object.entries(PROGRAMS)) {
  test(`an async call runs ${name}`, async () => {
    const [jitted, expected] = [torch.jit(fn), fn(torch.tensor(MATRIX))];
    for (let call = 0; call < 3; call++) {
      const before = remote.reads;
      const result = await jitted.async(there(MATRIX));
      assert.equal(remote.reads - before, reads);
      assert.deepEqual([result.shape, await valuesOf(result)], [expected.shape, [...expected.data()]]);
    }
  });
}

test("ordinary calls queue work, and only one that needs a value is refused", async () => {
  const x = there(MATRIX);
  assert.deepEqual(await valuesOf(x.matmul(x).sum(1)), [35, -58, -33]);
  assert.throws(() => x.index(x.gt(0)), /can't be waited for/);
  assert.deepEqual(await valuesOf(x.select(0, 1)), MATRIX[1]);
});

test("a failed check rejects its own call, and stops its writes", async () => {
  const accumulate = torch.jit((total, counts, table, at) => {
    total.add_(table.index(at));
    counts.narrow(0, 0, 1).add_(1);
  });
  const [total, counts, table] = [there([0]), there([0, 0]), there([1, 2, 3])];
  const calls = [2, 7, 1].map((at) => accumulate.async(total, counts, table, there([at], "int64")));
  const outcomes = await Promise.allSettled(calls);
  assert.deepEqual(
    outcomes.map(({ status }) => status),
    ["fulfilled", "rejected", "fulfilled"],
  );
  assert.match(outcomes[1].reason.message, /index 7 is out of range/);
  assert.deepEqual([await valuesOf(total), await valuesOf(counts)], [[5], [2, 0]]);
});

test("an ordinary call's failure comes at its next read, and leaves an async call alone", async () => {
  const pick = torch.jit((table, at) => table.index(at));
  const table = there([1, 2, 3]);
  const spoilt = pick(table, there([9], "int64"));
  const sound = await pick.async(table, there([1], "int64"));
  await assert.rejects(spoilt.dataAsync(), /index 9 is out of range/);
  assert.deepEqual(await valuesOf(sound), [2]);
});

test("a check on the device stops a write on the CPU", async () => {
  const step = torch.jit((count, table, at) => {
    const picked = table.index(at);
    count.add_(1);
    return picked;
  });
  const count = torch.zeros([1]);
  await assert.rejects(step.async(count, there([1, 2]), there([2], "int64")), /index 2 is out of range/);
  assert.deepEqual(count.tolist(), [0]);
});

test("a call that fails keeps no memory, whether a read or a check is at fault", async () => {
  const fn = torch.jit((x, at) => {
    const grown = torch.whileLoop(
      (y) => y.amax().lt(40),
      (y) => [y.mul(2)],
      [x.matmul(x)],
    )[0];
    return [x.neg(), grown.index(at)];
  });
  const call = (at) => fn.async(there(MATRIX), there([at], "int64"));
  await call(0);
  const before = remote.unowned.size;
  remote.readError = new Error("the device is lost");
  await assert.rejects(call(0), /the device is lost/);
  await assert.rejects(call(3), /index 3 is out of range/);
  assert.equal(remote.unowned.size, before);
  assert.deepEqual(await valuesOf((await call(0))[1]), [72, 64, 4]);
});
