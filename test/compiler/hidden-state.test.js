// State that no trace can trap: what is in maps and sets, the settings of parameter groups, and what branches change.

import "../support/backend.js";
import assert from "node:assert/strict";
import { test } from "node:test";
import * as torch from "../../dist/index.js";
import { assertAsPlain, range } from "../support/tensors.js";

const { jit, nn, optim } = torch;
const one = () => torch.ones([1]);

test("a change to a map, a set or a typed array in a field is seen", () => {
  class Tables extends nn.Module {
    shifts = new Map([["first", one()]]);
    negated = new Set();
    scales = new Float32Array([2]);
    forward(x) {
      const y = x.add(this.shifts.get("first")).mul(torch.tensor(this.scales));
      return this.negated.has("first") || Object.hasOwn(this, "isNegated") ? y.neg() : y;
    }
  }
  const changes = [
    (model) => model.shifts.set("first", one().mul(5)),
    (model) => model.negated.add("first"),
    (model) => model.scales.fill(3),
    (model) => Object.assign(model, { isNegated: true }),
  ];
  for (const change of changes)
    assertAsPlain((wrap) => {
      const model = new Tables();
      const f = wrap((x) => model.forward(x));
      return range(6, (i) => {
        if (i === 4) change(model);
        return f(one()).item();
      });
    });
});

test("a write to a map in a field happens on every call", () => {
  class Log {
    sizes = new Map();
  }
  assertAsPlain((wrap) => {
    const [log, f] = [new Log(), wrap((x, { sizes }) => sizes.set("x", x.size(0)) && x.neg())];
    return range(5, () => {
      log.sizes.clear();
      f(one(), log);
      return [...log.sizes];
    });
  });
});

test("a function that only reads a map is trusted", () => {
  class Table extends nn.Module {
    shifts = new Map([["first", one()]]);
  }
  const model = new Table();
  let traces = 0;
  const f = jit((x) => {
    traces++;
    return x.add(model.shifts.get("first"));
  });
  range(5, () => f(one()));
  assert.equal(traces, 2);
});

test("a step that is given its model and its optimizer is trusted", () => {
  const model = new nn.Sequential(new nn.Linear(1, 1));
  const optimizer = new optim.Adam(model.parameters());
  const trainer = { model, optimizer, schedule: new optim.lrScheduler.StepLR(optimizer, 2) };
  let traces = 0;
  const step = jit((given, x) => {
    traces++;
    given.optimizer.zeroGrad();
    given.model.forward(x).sum().backward();
    given.optimizer.step();
    given.schedule.step();
  });
  range(8, () => step(trainer, one()));
  assert.equal(traces, 2);
});

test("a function reads and writes the keys of a parameter group on every call", () => {
  assertAsPlain((wrap) => {
    const weight = one().requiresGrad_();
    const optimizer = new optim.SGD([{ params: [weight], scale: 1 }], { lr: 0.25 });
    const [group] = optimizer.paramGroups;
    const scaled = wrap((x) => x.mul(group.scale).add(group.weightDecay));
    const step = wrap((decay) => {
      group.weightDecay = decay;
      weight.grad = one();
      optimizer.step();
    });
    return [0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.5, 0.5].map((decay, i) => {
      if (i === 7) group.scale = 3;
      step(decay);
      return [weight.item(), scaled(one()).item()];
    });
  });
});

test("a branch can't set a key of a parameter group, which would be set whichever branch runs", () => {
  const [group] = new optim.SGD([one().requiresGrad_()], { momentum: 0.5 }).paramGroups;
  const lower = (x) => {
    group.momentum = 0.25;
    return x;
  };
  const f = jit((x) => torch.cond(x.lt(0), lower, (same) => same, [x]));
  assert.throws(() => f(one()), /cond: it can't set momentum/);
  assert.equal(group.momentum, 0.5);
});

test("the items of a group's arrays are followed like its keys", async () => {
  const run = async (wrap, call) => {
    const weight = one().requiresGrad_();
    const optimizer = new optim.Adam([weight], { lr: 0.25 });
    const [group] = optimizer.paramGroups;
    const scaled = wrap((x) => x.mul(group.betas[0]));
    const update = (grad) => {
      weight.grad = grad;
      optimizer.step();
    };
    const step = wrap(update);
    const steps = [(beta) => [group, beta], (beta) => [null, beta]].map((args) => {
      const f = wrap((given, beta) => {
        (given ?? group).betas[0] = beta;
        update(one().mul(beta));
      });
      return (beta) => f(...args(beta));
    });
    const seen = [];
    for (const setAndStep of steps)
      for (const beta of [0.5, 0.5, 0.5, 0.5, 0.25, 0.5]) {
        setAndStep(beta);
        seen.push(group.betas[0], scaled(one()).item());
        const pending = [call(step, one()), call(step, one().neg())];
        group.betas[0] = 0.75;
        await Promise.all(pending);
        seen.push(Math.round(1e4 * weight.item()));
      }
    return [seen, optimizer.stateDict().paramGroups];
  };
  assert.deepEqual(
    await run(jit, (f, x) => f.async(x)),
    await run(
      (fn) => fn,
      (f, x) => f(x),
    ),
  );
});

test("the objects in a map or a set are followed, at any depth", () => {
  class Layers extends nn.Module {
    caches = new Map([0, 1].map((layer) => [layer, { sum: one(), seen: [] }]));
    settings = new Map([["scales", new Map([["x", 2]])]]);
    gates = new Set([{ isOpen: true }]);
    active = this.caches.get(0);
    forward(x) {
      this.active.sum = this.active.sum.mul(this.settings.get("scales").get("x"));
      for (const cache of this.caches.values()) cache.sum = cache.sum.add(x);
      this.caches.get(1).seen[0] = x.neg();
      return [...this.gates][0].isOpen ? this.caches.get(0).sum.add(this.caches.get(1).sum) : x;
    }
  }
  const changes = [
    (model) => model.settings.get("scales").set("x", 3),
    (model) => Object.assign([...model.gates][0], { isOpen: false }),
    (model) => Object.assign(model.caches.get(1), { sum: one() }),
    (model) => Object.assign(model, { active: model.caches.get(1) }),
    (model) => Object.assign(model, { active: { sum: one(), seen: [] } }),
    (model) => model.caches.set(1, { sum: one(), seen: [] }),
  ];
  for (const change of changes)
    assertAsPlain((wrap) => {
      const model = new Layers();
      const f = wrap((x) => model.forward(x));
      return range(8, (i) => {
        if (i === 5) change(model);
        return [f(one().mul(i)).item(), model.caches.get(1).seen[0].item()];
      });
    });
});

test("a branch or a loop can't change what no program follows", () => {
  const model = Object.assign(new nn.Module(), { counts: new Map() });
  const [stats, log, seen, bytes] = [{ skipped: 0 }, [], new Map(), new Uint8Array(1)];
  let [scale, wasTaken] = [1, false];
  const count = () => model.counts.set("calls", model.counts.size + scale++);
  const effects = {
    scale: (x) => {
      scale = 2;
      return x;
    },
    "stats.skipped": (x) => x.add(stats.skipped++),
    log: (x) => x.add(log.push("taken")),
    counts: (x) => count() && x,
    wasTaken: (x) => {
      if (!wasTaken) wasTaken = true;
      return x;
    },
    seen: (x) => seen.set("taken", true) && x,
    bytes: (x) => {
      bytes.set([1]);
      return x;
    },
  };
  for (const [name, effect] of Object.entries(effects)) {
    const refusal = new RegExp(`can't change ${name}, which no program follows; return the value`);
    const branching = (x) => torch.cond(x.lt(0), effect, (same) => same, [x]);
    assert.throws(() => jit(branching)(one()), refusal);
    if (name !== "counts") assert.throws(() => torch.vmap(branching)(one()), refusal);
  }
  const doubling = jit((x) =>
    torch.whileLoop(
      (v) => v.lt(9),
      (v) => [v.mul(++scale)],
      [x],
    ),
  );
  assert.throws(() => doubling(one()), /whileLoop: it can't change scale/);
});

test("a write that a branch may make does not excuse another beside it", () => {
  const [stats, log] = [{ skipped: 0 }, []];
  const effects = {
    "stats.skipped": (state) => void [state.steps++, stats.skipped++],
    log: (state) => void [state.steps++, log.push("taken")],
  };
  for (const [name, effect] of Object.entries(effects)) {
    const f = jit((state, x) => torch.cond(x.lt(0), effect, () => {}, [state]));
    assert.throws(() => f({ steps: 0, sizes: [] }, one()), new RegExp(`can't change ${name},`));
  }
});

test("a branch changes an argument through a setter, a method, an item or an object that it has made", () => {
  class State {
    sums = [one()];
    last = null;
    sign = 1;
    set isNegated(value) {
      this.sign = value ? -1 : 1;
    }
    push(x) {
      this.sums[0] = this.sums[0].add(x);
    }
  }
  assertAsPlain((wrap) => {
    const held = new State();
    const f = wrap((state, x) => {
      const { sums } = state;
      const branches = [
        () => void state.push(x),
        () => void sums.splice(0, 1, sums[0].mul(2)),
        () => {
          sums[0] = sums[0].add(1);
        },
        () => {
          state.isNegated = true;
        },
        () => {
          state.last = {};
          state.last.input = x.neg();
        },
      ];
      for (const branch of branches) torch.cond(x.gt(0), branch, () => {});
    });
    return [-1, 2, -3, 4].map((value) => {
      f(held, one().mul(value));
      return [held.sums[0].item(), held.sign, held.last?.input.item()];
    });
  });
});

test("a branch may fill a cache, and call methods that are only named like those of arrays and maps", () => {
  assertAsPlain((wrap) => {
    let [rates, steps] = [];
    const time = { shift: (x) => x.roll(1) };
    class Mixer extends nn.Module {
      next(x) {
        return x.add(1);
      }
      forward(x) {
        const first = x.at(0);
        const mix = () => {
          if (!rates) rates = [2, 3];
          if (steps === undefined) {
            steps = [4];
          }
          return this.next(time.shift(first.set(steps[0]))).mul(rates[1]);
        };
        return torch.cond(x.sum().gt(0), mix, () => x.neg());
      }
    }
    const model = new Mixer();
    const f = wrap((x) => model.forward(x));
    return [1, -1, 2, -2].map((value) => f(torch.full([2], value)).tolist());
  });
});

test("outside jit, a derivative runs only the branch that is taken, and each step of a loop", () => {
  const taken = [];
  const slope = torch.grad((x) => {
    const [grown] = torch.whileLoop(
      (v) => v.lt(5),
      (v) => [v.mul(taken.push("step") + 1)],
      [x],
    );
    return torch.cond(
      grown.gt(0),
      () => grown.mul(taken.push("true")),
      () => grown.mul(taken.push("false")),
    );
  });
  assert.deepEqual([slope(torch.tensor(1)).item(), taken], [18, ["step", "step", "true"]]);
});

test("a field that is not enumerable is followed", () => {
  assertAsPlain((wrap) => {
    const settings = Object.defineProperty(new (class {})(), "scale", { value: 1, writable: true });
    const f = wrap((given, x) => x.mul(given.scale));
    return [1, 1, 1, 3].map((scale) => f(Object.assign(settings, { scale }), one()).item());
  });
});

test("a scheduler that waits for a plateau can't be stepped under jit", () => {
  const schedule = new optim.lrScheduler.ReduceLROnPlateau(new optim.SGD([one().requiresGrad_()]));
  assert.throws(
    jit(() => schedule.step(1)),
    /call it outside jit/,
  );
});
