// State that a jitted function keeps or changes: it gives what the plain one gives, or throws and says what to do.

import "../support/backend.js";
import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { assertTensors, counted, f32, range } from "../support/tensors.js";

const { jit, nn, optim } = torch;
const one = () => torch.ones([1]);

/** `run` gets `jit` or nothing, and gives plain data. */
function assertAsPlain(run) {
  const [compiled, plain] = [jit, (fn) => fn].map((wrap) => {
    torch.manualSeed(1);
    return run(wrap);
  });
  assert.deepEqual(compiled, plain);
}

/** `fn` jitted, with a count of its traces. */
function counting(fn, options) {
  const f = jit((...args) => {
    f.traces++;
    return fn(...args);
  }, options);
  return Object.assign(f, { traces: 0 });
}

test("an ordinary function is traced twice and compiled once, whatever its sizes and constants", () => {
  const table = range(1000);
  const f = counting((x, y) => x.add(y).add(torch.tensor(table).sum()), { dynamic: true });
  const { compiles } = counted(() => [1, 3, 5, 1].map((n) => f(torch.ones([n]), torch.ones([n]))));
  assert.deepEqual([f.traces, compiles], [2, 1]);
});

test("a cache that grows in a module's field is soon one program", () => {
  class Decoder extends nn.Module {
    cache = null;
    forward(key) {
      this.cache = { keys: this.cache ? torch.cat([this.cache.keys, key]) : key.clone() };
      return this.cache.keys.sum();
    }
  }
  const model = new Decoder();
  const f = counting((key) => model.forward(key));
  const { result, compiles } = counted(() => range(20, () => f(one()).item()));
  assert.deepEqual([result, compiles, f.traces], [range(20, (i) => i + 1), 3, 4]);
});

test("each way to change a module is seen, however long it has stood unchanged", () => {
  assertAsPlain((wrap) => {
    class Scaler extends nn.Module {
      factor = 2;
      shift = one();
      weight = new nn.Parameter(one());
      sizes = [1];
    }
    const [module, outer] = [new Scaler(), { factor: 7 }];
    const f = wrap((x) =>
      x
        .mul(module.weight)
        .add(module.shift)
        .mul(module.factor ?? 9)
        .add(module.extra ?? 0)
        .add(module.sizes[0])
        .detach(),
    );
    const grow = wrap(() => {
      module.shift = module.shift.add(1);
    });
    for (let i = 0; i < 4; i++) grow();
    const changes = [
      () => {},
      () => Object.assign(module, { factor: 3 }),
      () => Object.assign(module, { shift: torch.full([1], 5) }),
      () => Object.assign(module, { weight: new nn.Parameter(torch.full([1], 4)) }),
      grow,
      () => module.sizes.fill(6),
      () => delete module.factor,
      () => Object.assign(module, { factor: 7 }),
      () => Object.defineProperty(module, "factor", { value: 2 }),
      () => Object.assign(module, { factor: 7 }),
      () => Object.defineProperty(module, "factor", { get: () => outer.factor }),
      () => Object.assign(outer, { factor: 2 }),
      () => Object.assign(Scaler.prototype, { extra: 1 }),
    ];
    return changes.map((change) => {
      change();
      return Array.from({ length: 6 }, () => f(one()).item());
    });
  });
});

test("arguments keep their identity and their aliases, and are left as ordinary objects", () => {
  assertAsPlain((wrap) => {
    const f = wrap((a, b) => {
      a.h = a.h.add(1);
      delete a.gone;
      return [b, b.h.mul(1)];
    });
    const [s, t] = range(2, () => ({ gone: 1, h: one() }));
    const seen = [t, t, t, s, s, t].map((other) => {
      const [same, h] = f(s, other);
      return [same === other, h.item()];
    });
    return [seen, Object.keys(s), Object.getOwnPropertyDescriptor(s, "h").writable];
  });
});

test("an object may be both an argument and closed over", () => {
  assertAsPlain((wrap) => {
    const defaults = { w: one() };
    const f = wrap((given) => given.w.mul(10).add(defaults.w));
    return [defaults, defaults, defaults, { w: torch.tensor([2]) }, { w: torch.tensor([3]) }, defaults].map((given) =>
      f(given).item(),
    );
  });
});

test("frozen arguments and named tuples need no new trace", () => {
  const f = counting((frozen, top) => frozen.x.add(top.values));
  const sums = range(5, (i) => f(Object.freeze({ x: torch.tensor([i]) }), torch.tensor([i, -1]).topk(1)).item());
  assert.deepEqual([sums, f.traces], [[0, 2, 4, 6, 8], 2]);
});

test("a trace that throws leaves its objects as they were", () => {
  const [h, list] = [one(), [1]];
  const state = { h, list };
  const f = jit((s) => {
    s.list.push(s.h.neg());
    delete s.h;
    throw new Error("late");
  });
  assert.throws(() => f(state), /late/);
  assert.ok(state.h === h);
  assert.deepEqual([Object.keys(state), list], [["h", "list"], [1]]);
});

test("a jitted method has its this, of which only the fields that it uses count", () => {
  class Meter {
    total = torch.zeros([1]);
    unrelated = 0;
    #scale;
    constructor(scale) {
      this.#scale = scale;
    }
    add(x) {
      traces++;
      this.total = this.total.add(x.mul(this.#scale));
    }
  }
  let traces = 0;
  Meter.prototype.add = jit(Meter.prototype.add);
  const meters = [new Meter(2), new Meter(3)];
  for (const meter of range(10, (i) => meters[i % 2])) {
    meter.unrelated++;
    meter.add(one());
  }
  assert.deepEqual([meters.map(({ total }) => total.item()), traces], [[10, 15], 4]);
});

test("an async call of a method must be given its this", async () => {
  const scaler = {
    factor: 3,
    scale: jit(function (x) {
      return x.mul(this.factor);
    }),
  };
  await assert.rejects(scaler.scale.async(one()), /async\.call\(object/);
  assertTensors(await scaler.scale.async.call(scaler, one()), f32([3]));
});

test("a parameter is itself inside a trace, so it can be a key", () => {
  const layer = new nn.Linear(1, 1);
  const momenta = new Map(layer.parameters().map((parameter) => [parameter, torch.zeros([1])]));
  const f = jit(() => void layer.parameters().map((parameter) => momenta.get(parameter).add_(1)));
  range(3, () => f());
  assertTensors([...momenta.values()], [f32([3]), f32([3])]);
});

test("closed-over state that changes with every call is followed, and draws and writes happen once", () => {
  assertAsPlain((wrap) => {
    let [calls, weight] = [0, one()];
    const total = torch.zeros([1]);
    const f = wrap(() => [total.add_(weight).mul(++calls), torch.rand([1])]);
    return range(6, (i) => {
      weight = torch.tensor([i]);
      return f().map((x) => x.item());
    });
  });
});

test("a traced tensor that is kept where no trace can follow it is refused", () => {
  let total = one();
  const add = jit((x) => {
    total = total.add(x);
  });
  assert.throws(() => range(2, () => add(one())), /put it in a public field of an argument or of a Module/);
  const [momenta, weights] = [new WeakMap(), range(3, one)];
  const update = jit((w) => {
    if (!momenta.has(w)) momenta.set(w, torch.zerosLike(w));
    w.sub_(momenta.get(w).add_(1));
  });
  for (const w of weights) update(w);
  assert.throws(() => update(weights[0]), /put it in a public field/);
  const model = new nn.Module();
  const build = jit(() => model.registerParameter("w", new nn.Parameter(one())));
  assert.throws(build, /make it before the first call/);
});

test("a number that changes needs no new program: as an operand, an index, in a branch and in a gradient", () => {
  const [x, w] = [torch.tensor(range(12)), one().requiresGrad_()];
  const scaled = (k) =>
    torch.cond(
      x.sum().gt(0),
      () => w.mul(k),
      () => w.neg(),
    );
  const f = jit((i, k) => scaled(k).add(x.index(i)).mul(i));
  const { compiles } = counted(() => {
    for (let i = 2; i < 12; i++) {
      w.grad = null;
      const y = f(i, i + 0.5);
      y.backward();
      assertTensors([y.detach(), w.grad], [f32([(2 * i + 0.5) * i]), f32([(i + 0.5) * i])]);
    }
  });
  assert.equal(compiles, 2);
  assert.match(torch.explain(f), /traced 8 more times with no compile, last because args\[0\] was 10 and is now 11/);
});

test("nor does one that is a size, or an element of a small tensor", () => {
  const x = torch.randn([20, 3]);
  const attend = (n) =>
    x
      .narrow(0, 0, n)
      .softmax(0)
      .flatten()
      .sum()
      .add(torch.tensor([n, n / 8]));
  const f = jit(attend);
  assert.equal(counted(() => [4, 5, 9, 2, 17].map((n) => assertTensors(f(n), attend(n)))).compiles, 2);
});

test("inside cond, only the branch that runs steps an optimizer, updates statistics, draws or sets a field", () => {
  assertAsPlain((wrap) => {
    const model = new nn.Sequential(new nn.Linear(2, 2), new nn.BatchNorm1d(2)).double();
    const optimizer = new optim.Adam(model.parameters(), { lr: 0.125, eps: 0.01 });
    const log = { last: null, wasSkipped: false };
    const step = wrap((x, go, into) => {
      optimizer.zeroGrad();
      model.forward(x).sin().sum().backward();
      const update = () => {
        optimizer.step();
        into.last = model.forward(x.add(torch.randLike(x))).detach();
      };
      torch.cond(go, update, () => void Object.assign(into, { wasSkipped: true }));
    });
    return [false, true, false, true, true].map((go) => {
      log.wasSkipped = false;
      step(torch.randn([3, 2], { dtype: "float64" }), torch.tensor(go), log);
      const tensors = [...Object.values(model.stateDict()), log.last ?? one()];
      const numbers = tensors.flatMap((x) => Array.from(x.data(), (value) => Math.round(1e6 * Number(value)) + 0));
      return [numbers, log.wasSkipped, optimizer.stateDict().state[0]?.step];
    });
  });
});

test("a branch may hold the backward pass too", () => {
  assertAsPlain((wrap) => {
    const w = one().requiresGrad_();
    const optimizer = new optim.SGD([w], { lr: 0.25, momentum: 0.5 });
    const step = wrap((x) => {
      const loss = w.mul(x).square().sum();
      torch.cond(
        loss.isfinite(),
        () => void [loss.backward(), optimizer.step()],
        () => {},
      );
    });
    return [Number.NaN, 1, Number.NaN, 0.5, 1].map((x) => [step(torch.tensor([x])), w.item(), w.grad?.item()]);
  });
});

test("what a branch or a loop can't do to a field is refused", () => {
  const [yes, nothing] = [torch.tensor(true), () => {}];
  const counts = jit((s, go) => torch.cond(go, () => void s.n++, nothing) ?? s.n);
  assert.throws(() => counts({ n: 0 }, yes), /n is read after branches/);
  const grows = jit((s, go) => torch.cond(go, () => void s.push(1), nothing));
  assert.throws(() => grows([], yes), /outside the cond/);
  const shrinks = jit((s, go) => {
    s.list = [1];
    torch.cond(go, nothing, () => void s.list.pop());
  });
  assert.throws(() => shrinks({}, yes), /assign a changed copy/);
  const loops = jit((s, x) =>
    torch.whileLoop(
      (v) => v.lt(3),
      (v) => [v.add(++s.n)],
      [x],
    ),
  );
  assert.throws(() => loops({ n: 0 }, one()), /can't change n/);
});

test("reshape and contiguous give a view for the sizes at which they do without jit", () => {
  const shapes = [
    [2, 3],
    [3, 2],
    [1, 4],
    [4, 1],
    [2, 2],
    [1, 4],
  ];
  for (const flat of [(x) => x.t().reshape(-1), (x) => x.t().contiguous(), (x) => x.narrow(1, 0, 1).ravel()]) {
    assertAsPlain((wrap) => {
      const [writes, returns] = [wrap((x) => void flat(x).add_(1)), wrap(flat)];
      return shapes.map((shape) => {
        const x = torch.zeros(shape);
        writes(x);
        returns(x).add_(10);
        return x.tolist();
      });
    });
  }
  // Nobody can tell this copy from a view.
  const f = jit((x) => x.t().reshape(-1).cumsum(0), { dynamic: true });
  assert.equal(counted(() => shapes.toReversed().map((shape) => f(torch.ones(shape)))).compiles, 1);
});

test("no argument is kept alive", () => {
  const large = () => torch.tensor(new Float32Array(1 << 21));
  const [viaClosure, viaGrad] = [jit((get) => get().index(0).neg()), jit((x) => x.sum().backward())];
  const before = torch.metrics().liveBytes;
  for (let call = 0; call < 30; call++) {
    const x = large();
    viaClosure(() => x);
    viaGrad(large().requiresGrad_());
  }
  assert.ok(torch.metrics().liveBytes < before + 400e6, `${torch.metrics().liveBytes - before} bytes`);
});

test("queued calls see each other's state, and the modes that they were made in", async () => {
  const model = Object.assign(new nn.Module(), { gain: 1, h: torch.zeros([1]) });
  const step = jit((state) => {
    model.h = model.h.mul(10).add(model.gain);
    state.seen.push(model.h.add(state.bias));
  });
  const state = { seen: [], bias: 0 };
  const calls = [1, 2, 3].map((gain) => {
    [model.gain, state.bias] = [gain, gain / 4];
    return step.async(state);
  });
  model.h = torch.tensor([-1]);
  await Promise.all(calls);
  assertTensors([...state.seen, model.h], [f32([1.25]), f32([12.5]), f32([123.75]), f32([-1])]);
});

test("a queued call's write is never lost", async () => {
  const [slots, write] = [torch.zeros([2, 1]), jit((row) => void row.add_(1))];
  const first = [jit((x) => x.neg()).async(one()), write.async(slots.index(0))];
  assert.throws(() => slots.index(1).fill_(7), /await that call first/);
  await Promise.all(first);
  // Behind a call that sets a field, it is not yet known what this one writes.
  const second = [jit((s) => Object.assign(s, { h: one() })).async({}), write.async(slots.index(0))];
  slots.index(1).fill_(7);
  await assert.rejects(Promise.all(second), /changed while it waited/);
  assertTensors(slots, f32([[1], [7]]));
});

test("a call that fails leaves an optimizer's count alone, and a module that is made meanwhile as it is", async () => {
  const w = torch.ones([2]).requiresGrad_();
  const optimizer = new optim.Adam([w]);
  const step = jit((i) => {
    optimizer.zeroGrad();
    w.index(i).sum().backward();
    optimizer.step();
  });
  const calls = [0n, 7n, 1n].map((i) => step.async(torch.tensor([i])));
  const layer = new nn.MultiheadAttention(2, 1);
  const keys = Object.keys(layer);
  const outcomes = (await Promise.allSettled(calls)).map(({ status }) => status);
  assert.deepEqual(outcomes, ["fulfilled", "rejected", "fulfilled"]);
  assert.deepEqual([optimizer.stateDict().state[0].step, Object.keys(layer)], [2, keys]);
});

test("a field that comes to hide a module's method or inherited value is followed", () => {
  class Scale extends torch.nn.Module {
    forward(x) {
      return x.mul(this.factor);
    }
  }
  Scale.prototype.factor = 2;
  const [layer, x] = [new Scale(), torch.tensor(1)];
  const [closing, given] = [torch.jit((y) => layer.forward(y)), torch.jit((module, y) => module.forward(y))];
  const assertGives = (wanted) => {
    for (let call = 0; call < 3; call++)
      assert.deepEqual([closing(x).item(), given(layer, x).item()], [wanted, wanted]);
  };
  assertGives(2);
  layer.factor = 3;
  assertGives(3);
  layer.forward = (y) => y.neg();
  assertGives(-1);
  delete layer.forward;
  assertGives(3);
});
