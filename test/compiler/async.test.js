import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import * as torch from "../../dist/index.js";
import "../support/backend.js";
import { assertTensors, f32, range } from "../support/tensors.js";

test("an async call gives what the call gives, through counts, sorts, products and loops", async () => {
  const f = torch.jit((x) => {
    const kept = x.index(x.gt(0)).sort().values;
    const [halved] = torch.whileLoop(
      (v) => v.gt(1),
      (v) => [v.div(2)],
      [x.view(200, -1).mm(x.view(-1, 200)).max()],
    );
    return { kept, halved };
  });
  const x = torch.randn([200_000]);
  assertTensors(Object.values(await f.async(x)), Object.values(f(x)));
});

test("the event loop turns during a call", async () => {
  const f = torch.jit((x) => range(6).reduce((y) => y.mm(x).tanh(), x));
  let turns = 0;
  const timer = setInterval(() => turns++, 1);
  const x = torch.randn([256, 256]);
  for (let call = 0; call < 2000 && turns < 3; call++) await f.async(x);
  clearInterval(timer);
  assert.ok(turns >= 3);
});

test("a failed check reaches its own call alone", async () => {
  const pick = torch.jit((x, i) => x.index(i).sum());
  const x = torch.ones([3]);
  const calls = [0n, 7n, 2n].map((i) => pick.async(x, torch.tensor([i])));
  assert.equal(pick(x, torch.tensor([1n])).item(), 1);
  const [first, second, third] = await Promise.allSettled(calls);
  assert.match(second.reason.message, /index 7 is out of range/);
  assert.deepEqual([first.value.item(), third.value.item()], [1, 1]);
});

test("calls see their arguments as they were, and each other's writes in order", async () => {
  const [total, buffer] = [torch.zeros([1]), torch.zeros([1])];
  const append = torch.jit((sum, digit) => sum.mul_(10).add_(digit).clone());
  const calls = [1, 2, 3].map((digit) => append.async(total, buffer.fill_(digit)));
  buffer.fill_(9).dispose();
  assert.throws(() => total.item(), /await that call/);
  assert.deepEqual([...(await total.dataAsync())], [123]);
  assertTensors(await Promise.all(calls), [f32([1]), f32([12]), f32([123])]);
});

test("a call in progress has taken its random numbers", async () => {
  const draw = () => torch.rand([4]);
  torch.manualSeed(2);
  const expected = range(3, draw);
  torch.manualSeed(2);
  const [pending, meanwhile] = [torch.jit(draw).async(), draw()];
  assertTensors([await pending, meanwhile, draw()], expected);
});

test("gradients pass through an async call, which a transform refuses", async () => {
  const w = torch.tensor([1, 2]).requiresGrad_();
  const f = torch.jit((x) => w.mul(x).sum());
  (await f.async(torch.tensor([3, 4]))).backward();
  assertTensors(w.grad, f32([3, 4]));
  let inside;
  torch.lazy(() => {
    inside = f.async(w);
  });
  await assert.rejects(inside, /inside lazy/);
});

test("a call can't overtake an async one that has yet to set a field which it uses", async () => {
  const model = Object.assign(new torch.nn.Identity(), { calls: 0 });
  const f = torch.jit((x) => x.mul(++model.calls));
  const pending = f.async(torch.ones([1]));
  assert.throws(() => f(torch.ones([1])), /await that call first/);
  assert.deepEqual([(await pending).item(), f(torch.ones([1])).item(), model.calls], [1, 2, 2]);
});

/** The ways in which a function reaches an object, each with a new one. `call(fn)` is an async call of `fn(object)`. */
const HOLDERS = {
  "an argument": (object) => ({ reach: () => object, call: (fn) => torch.jit(fn).async(object) }),
  "an object in an instance": (object) => {
    const box = new (class {
      object = object;
    })();
    return { reach: () => box.object, call: (fn) => torch.jit((given) => fn(given.object)).async(box) };
  },
  this: (object) => ({
    reach: () => object,
    call: (fn) =>
      torch
        .jit(function () {
          return fn(this);
        })
        .async.call(object),
  }),
  "an object in a map": (object) => {
    const model = Object.assign(new torch.nn.Module(), { objects: new Map([[0, object]]) });
    return { reach: () => model.objects.get(0), call: (fn) => torch.jit(() => fn(model.objects.get(0))).async() };
  },
  "an object in a module": (object) => {
    const model = Object.assign(new torch.nn.Module(), { object });
    return { reach: () => model.object, call: (fn) => torch.jit(() => fn(model.object)).async() };
  },
};

/** A call that sets a field, so that those behind it find their programs only at their turns. */
const obstacle = () => torch.jit((state) => void state.calls++).async({ calls: 0 });

for (const [name, hold] of Object.entries(HOLDERS)) {
  test(`an assignment to ${name} comes after the calls made before it, even of the value that is there`, async () => {
    for (const ahead of [() => {}, obstacle]) {
      const object = { cache: null, scale: 2 };
      const { reach, call } = hold(object);
      const pending = [ahead(), call((own) => (own.cache = torch.ones([1]).mul(own.scale)))];
      Object.assign(reach(), { cache: null, scale: 3 });
      assert.equal(inspect(object), "{ cache: null, scale: 3 }");
      assert.equal((await Promise.all(pending))[1].item(), 2);
      assert.deepEqual(Reflect.ownKeys(object), ["cache", "scale"]);
      assert.equal(Object.getOwnPropertyDescriptor(object, "cache").value, null);
    }
  });

  test(`a call is rejected if other code updates the same field of ${name}`, async () => {
    const { reach, call } = hold({ count: 0, other: 0 });
    const first = call((own) => void own.count++);
    reach().other++;
    await first;
    const second = call((own) => void own.count++);
    reach().count++;
    await assert.rejects(second, /both updated count; await that call first/);
  });
}

test("a call is rejected if other code steps its scheduler, or adds to its gradient", async () => {
  const w = torch.ones([1]).requiresGrad_();
  const schedule = new torch.optim.lrScheduler.ExponentialLR(new torch.optim.SGD([w]), 0.5);
  for (const update of [() => schedule.step(), () => w.square().sum().backward()]) {
    const pending = torch.jit(update).async();
    update();
    await assert.rejects(pending, /both updated (lastEpoch|grad)/);
  }
});

test("a call that waits never reads a closed-over tensor as it became later", async () => {
  const [table, unrelated] = [torch.ones([1]), torch.ones([1])];
  const read = torch.jit(() => table.clone());
  const known = [torch.jit(() => unrelated.neg()).async(), read.async()];
  table.add_(1);
  assert.equal((await Promise.all(known))[1].item(), 1);
  const spared = [obstacle(), read.async()];
  unrelated.add_(1);
  assert.equal((await Promise.all(spared))[1].item(), 2);
  for (const change of [() => table.add_(1), () => table.requiresGrad_()]) {
    const late = [obstacle(), read.async()];
    change();
    await assert.rejects(Promise.all(late), /closes over while it waited; pass the tensor as an argument/);
  }
});

test("a call that waits sees a module's maps, sets and typed arrays as they were", async () => {
  const tables = { scales: new Map([["x", [2]]]), flags: new Set(), shifts: new Float32Array([1]) };
  const model = Object.assign(new torch.nn.Module(), tables);
  const f = torch.jit((x) => x.mul(model.scales.get("x")[0]).add(model.shifts[0] + 10 * model.flags.size));
  const changes = [() => model.scales.set("x", [3]), () => model.flags.add("on"), () => model.shifts.fill(2), () => {}];
  const ahead = obstacle();
  const calls = changes.map((change) => [f.async(torch.ones([1])), change()][0]);
  await ahead;
  assert.deepEqual(torch.cat(await Promise.all(calls)).tolist(), [3, 4, 14, 15]);
  assert.deepEqual([[...model.scales], [...model.flags], model.shifts[0]], [[["x", [3]]], ["on"], 2]);
});

test("an object may be a later call's argument, and an earlier one's through a module", async () => {
  const model = Object.assign(new torch.nn.Module(), { list: [1] });
  const { list } = model;
  const length = (items) => torch.tensor(items.length);
  const calls = [obstacle(), torch.jit(() => length(model.list)).async(), torch.jit(length).async(list)];
  model.list.push(2);
  assert.deepEqual(torch.stack((await Promise.all(calls)).slice(1)).tolist(), [1, 1]);
});
