import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { device } from "../support/backend.js";
import { assertTensors, counted, f32, i64, range } from "../support/tensors.js";

/** Runs `step` as so many steps of one `lazy`, and gives what the counters grew by. */
const steps = (count, step) =>
  counted(() =>
    torch.lazy(() => {
      for (let i = 0; i < count; i++) {
        step(i);
        torch.markStep();
      }
    }),
  );

test("nothing runs until a step ends, and then it is one kernel", () => {
  const x = torch.tensor([1, 2, 3]);
  torch.lazy(() => {
    const recorded = counted(() => x.mul(2).add(1).exp().log());
    assert.equal(recorded.kernelLaunches, 0);
    assert.equal(counted(torch.markStep).kernelLaunches, 1);
    assertTensors(recorded.result, f32([3, 5, 7]));
  });
});

test("steps share a program whatever their numbers, indices and slices", () => {
  const table = torch.zeros([40, 3]);
  const { compiles, hostSyncs } = steps(40, (i) => {
    table.at(i).set_(i + 0.5);
    table.index(torch.slice(0, i), 2).add_(1);
  });
  assert.ok(compiles <= 3, `${compiles} compiles`);
  assert.equal(hostSyncs, 0);
  assertTensors(table, f32(range(40, (i) => [i + 0.5, i + 0.5, 39.5])));
});

test("steps share a program whatever their mask counts and the lengths of their inputs", () => {
  const a = torch.zeros([30]);
  const { compiles } = steps(30, (i) =>
    a.indexPut_([torch.arange(30).lt(i)], torch.tensor(new Float32Array(range(i)))),
  );
  assert.ok(compiles <= 3, `${compiles} compiles`);
  assertTensors(a, f32(range(30, (i) => (i < 29 ? i : 0))));
});

test("a tensor that its step left pending has the value from before later writes", () => {
  const x = torch.tensor([1, 2, 3]);
  const middle = torch.lazy(() => {
    const kept = { doubled: x.mul(2) };
    x.add_(kept.doubled.sum());
    torch.markStep();
    x.zero_();
    return () => kept.doubled;
  })();
  assertTensors([middle, x], [f32([2, 4, 6]), f32([0, 0, 0])]);
});

test("a value that is carried from step to step stops being computed twice", () => {
  let x = torch.ones([8]);
  const total = torch.zeros([8]);
  const { compiles, kernelLaunches } = steps(50, () => {
    x = x.neg().add(3);
    total.add_(x);
  });
  assert.ok(compiles <= 4 && kernelLaunches <= 102, `${compiles} compiles, ${kernelLaunches} launches`);
  assertTensors(total, f32(range(8, () => 75)));
});

test("views and sizes that depend on values outlive their step", () => {
  const x = torch.tensor([3, -1, 4, -1, 5]);
  const [found, tail, count] = torch.lazy(() => {
    const positions = torch.nonzero(x.gt(0));
    const results = [positions, positions.index(torch.slice(1, null), 0), positions.symSize(0)];
    torch.markStep();
    return results;
  });
  tail.add_(10);
  assertTensors([found, torch.zeros([count])], [i64([[0], [12], [14]]), f32([0, 0, 0])]);
});

test("JavaScript may branch on a size that depends on values", () => {
  const hits = (values) => torch.lazy(() => torch.where(torch.tensor(values).gt(0))[0].shape[0]);
  assert.deepEqual([hits([1, -1, 1]), hits([-1, -1, -1])], [2, 0]);
});

test("a step updates a large buffer in place, though it reads it too", () => {
  const cache = torch.zeros([20_000, 256]).add_(0);
  const row = torch.ones([256]);
  torch.resetMetrics();
  const before = torch.metrics().liveBytes;
  const totals = [];
  steps(10, (i) => {
    cache.at(i).set_(row);
    totals.push(cache.index(i).mul(i).sum());
  });
  assert.ok(torch.metrics().peakBytes < before + 5e6, "the buffer was copied");
  assert.deepEqual(
    totals.map((total) => total.item()),
    range(10, (i) => 256 * i),
  );
});

test("a loop that never marks a step is cut into a few programs", () => {
  let x = torch.zeros([4], { dtype: "float64" });
  const { compiles, cacheHits } = counted(() =>
    torch.lazy(() => {
      for (let i = 0; i < 30_000; i++) x = x.add(1);
    }),
  );
  assert.ok(compiles <= 5 && cacheHits >= 10, `${compiles} compiles, ${cacheHits} hits`);
  assert.deepEqual(
    x.tolist(),
    range(4, () => 30_000),
  );
});

test("a loop that never marks a step does not pile up large inputs or results", () => {
  const [total, chunk] = [torch.zeros([]), new Float32Array(4_000_000).fill(1)];
  torch.resetMetrics();
  torch.lazy(() => {
    for (let i = 0; i < 150; i++) total.add_(torch.tensor(chunk).index(i));
  });
  assert.equal(total.item(), 150);
  assert.ok(torch.metrics().peakBytes < 1.6e9, `the peak is ${torch.metrics().peakBytes}`);
});

test("a training loop learns as it does eagerly, with a read before or after backward", () => {
  const train = (wrap, readsFirst) =>
    wrap(() => {
      const w = torch.tensor([1, -2, 3]).requiresGrad_();
      const losses = range(5, () => {
        const loss = w.sin().square().sum();
        const early = readsFirst ? loss.item() : 0;
        loss.backward();
        torch.noGrad(() => w.sub_(w.grad.mul(0.1)));
        w.grad = null;
        return early + loss.item();
      });
      return [w.detach(), torch.tensor(losses)];
    });
  for (const readsFirst of [false, true])
    assertTensors(
      train(torch.lazy, readsFirst),
      train((f) => f(), readsFirst),
    );
});

test("transforms and jitted functions work inside lazy", () => {
  const slopes = torch.jit(torch.vmap(torch.grad((v) => v.square())));
  assertTensors(
    torch.lazy(() => slopes(torch.tensor([1, 2]).add(1)).add(1)),
    f32([5, 7]),
  );
});

test("what was done before an error stays done, and a bad index is reported", () => {
  const x = torch.zeros([2]);
  const failing = () => {
    x.add_(1);
    x.matmul(torch.ones([3]));
  };
  assert.throws(() => torch.lazy(failing), /can't be multiplied/);
  assertTensors(x, f32([1, 1]));
  assert.throws(() => torch.lazy(() => x.index([5]).data()), /index 5 is out of range/);
  assert.throws(() => torch.lazy(async () => x), /async/);
});

test("the lazy fallback runs a function that reads values, and only then", () => {
  const halve = torch.jit((x) => (x.sum().item() > 4 ? x.div(2) : x.neg()), { fallback: "lazy" });
  assertTensors([halve(torch.tensor([2, 4])), halve(torch.tensor([1, 2]))], [f32([1, 2]), f32([-1, -2])]);
  assert.throws(() => torch.jit((x) => x.view(7), { fallback: "lazy" })(torch.ones([2])), /does not fit/);
});

test("the first call with the lazy fallback runs the function once, before and after its first read", async () => {
  const run = async (wrap, call) => {
    torch.manualSeed(3);
    const [batches, kept, w] = [range(4, (i) => i + 1), [], torch.ones([2]).requiresGrad_()];
    const state = { h: torch.zeros([2]), sign: 0, calls: 0 };
    const next = () => batches.shift();
    const f = wrap((x, own, position) => {
      const scaled = x.mul(next());
      const positive = scaled.index(scaled.gt(0));
      own.h = own.h.add(torch.rand([2]));
      own.calls++;
      torch.cond(
        x.sum().gt(0),
        () => void Object.assign(own, { sign: 1 }),
        () => void Object.assign(own, { sign: -1 }),
      );
      x.add_(1);
      const loss = w.mul(scaled).sum();
      if (loss.item() > 0) loss.backward();
      own.calls++;
      kept.push(scaled, positive.mul(positive.symSize(0).add(position)));
      return x.mul_(2);
    });
    const seen = [];
    for (const x of [torch.tensor([3, -1]), torch.tensor([-4, 1]), torch.tensor([1, 1])])
      seen.push((await call(f, x, state, torch.symInt(5))) === x, x.tolist(), state.sign);
    return [seen, batches, state.calls, [...kept, state.h, w.grad].map((each) => each.tolist())];
  };
  const directly = (f, ...args) => f(...args);
  const expected = await run((fn) => fn, directly);
  for (const dynamic of [undefined, true])
    for (const call of [directly, (f, ...args) => f.async(...args)])
      assert.deepEqual(await run((fn) => torch.jit(fn, { fallback: "lazy", dynamic }), call), expected);
});

test("gradients reach the leaves that the first call with the lazy fallback makes", () => {
  const afterReads = (h, count) => range(count).reduce((x) => (x.sum().item() > 0 ? x.mul(1.5) : x), h);
  const leaves = {
    "an argument": (x) => x.requiresGrad_(),
    "an argument, after a read": (x) => afterReads(x, 1) && x.requiresGrad_(),
    "an argument, between steps": (x) => afterReads(x, 5) && x.requiresGrad_(),
    "an argument, after recording has stopped": (x) => afterReads(x, 20) && x.requiresGrad_(),
    "a copy": (x) => x.clone().requiresGrad_(),
    "a new tensor": () => torch.ones([2], { requiresGrad: true }),
  };
  for (const [name, leafOf] of Object.entries(leaves)) {
    const fn = (x) => {
      const leaf = leafOf(x);
      afterReads(leaf.square(), 3).add(leaf).sum().backward();
      return [leaf, leaf.grad.clone(), afterReads(leaf.mul(2), 1).sum()];
    };
    const run = (f) => {
      const x = torch.tensor([1, 2]);
      const [leaf, inside, loss] = f(x);
      loss.backward();
      return [inside.tolist(), leaf.grad.tolist(), x.grad?.tolist()];
    };
    for (const dynamic of [undefined, true])
      assert.deepEqual(run(torch.jit(fn, { fallback: "lazy", dynamic })), run(fn), name);
  }
});

test("an argument's shape may change after the lazy fallback's first read", () => {
  const fn = (x) => {
    for (const _ of range(15)) if (x.sum().item() > 0) x.unsqueeze_(0).squeeze_(0);
    return x.unsqueeze_(1).mul(2);
  };
  const x = torch.tensor([1, 2]);
  assert.deepEqual(torch.jit(fn, { fallback: "lazy" })(x).tolist(), [[2], [4]]);
  assert.deepEqual(x.shape, [2, 1]);
});

test("a field's tensor that was fetched before the fallback's first read can become a leaf", () => {
  const module = Object.assign(new torch.nn.Module(), { shift: torch.tensor([1, 2]) });
  function fn(x) {
    const { shift } = module;
    if (x.sum().item() > 0) shift.requiresGrad_().mul(x).sum().backward();
  }
  torch.jit(fn, { fallback: "lazy" })(torch.tensor([3, 4]));
  assert.deepEqual(module.shift.grad.tolist(), [3, 4]);
});

test("the lazy fallback records while fusion pays for it, and otherwise runs eagerly", () => {
  const shrink = (x, steps) => {
    for (let i = 0; i < steps; i++) if (x.mul(2).add(1).abs().neg().sum().item() < 0) x.mul_(0.5);
    return x;
  };
  const f = torch.jit(shrink, { fallback: "lazy" });
  const launches = (fn, length, steps) => {
    const [x, before] = [torch.ones([length]), torch.metrics().kernelLaunches];
    assert.equal(fn(x, steps), x);
    const after = torch.metrics().kernelLaunches;
    assert.equal(x.index(0).item(), 0.5 ** steps);
    return after - before;
  };
  const eager = launches(shrink, 8, 100);
  const first = launches(f, 8, 100);
  assert.ok(first < eager && first > 0.9 * eager, `${first} of ${eager} launches`);
  launches(f, 8, 100);
  assert.equal(launches(f, 8, 100), eager);
  const large = device === "cpu" ? 1 << 20 : 1 << 26;
  for (let call = 0; call < 2; call++) assert.ok(launches(f, large, 2) < launches(shrink, large, 2));
});

test("the lazy fallback may begin inside a derivative or a branch", () => {
  const bySign = (x) => (x.item() > 0 ? x.square() : x.neg());
  for (const fn of [torch.grad(bySign), (x) => torch.cond(x.lt(5), bySign, bySign, [x])]) {
    const f = torch.jit(fn, { fallback: "lazy" });
    for (const x of [torch.tensor(3), torch.tensor(-2)]) assertTensors(f(x), fn(x));
  }
});
