// Numbers that a function keeps where no trace can trap them: in closures, in private fields, in `Math.random`.

import "../support/backend.js";
import assert from "node:assert/strict";
import { test } from "node:test";
import { countersIn } from "../../dist/frontend/tracing/source-text.js";
import * as torch from "../../dist/index.js";
import { assertAsPlain, counted, range } from "../support/tensors.js";

const { jit, nn, optim } = torch;
const one = () => torch.ones([1]);

test("gradients add up over as many calls as a counter in a closure says", () => {
  const train = (wrap) => {
    const weight = one().requiresGrad_();
    const optimizer = new optim.SGD([weight], { lr: 0.125 });
    let calls = 0;
    const step = wrap((x) => {
      weight.mul(x).sum().backward();
      if (++calls % 4 !== 0) return;
      optimizer.step();
      optimizer.zeroGrad();
    });
    const weights = range(13, () => {
      step(one());
      return weight.item();
    });
    return [weights, calls];
  };
  assertAsPlain(train);
  assert.equal(counted(() => train(jit)).compiles, 3);
});

test("a warm-up ends when its counter says so", () => {
  assertAsPlain((wrap) => {
    const state = { step: 0 };
    const f = wrap((x) => {
      state.step += 1;
      return state.step > 4 ? x : x.neg();
    });
    return range(7, () => f(one()).item());
  });
});

test("a running total in a closure is kept, though only the caller reads it", () => {
  assertAsPlain((wrap) => {
    let rows = 0;
    const f = wrap((x) => {
      rows += x.size(0);
      return x.neg();
    });
    range(6, () => f(one()));
    return rows;
  });
});

test("a jitted function keeps counting inside another", () => {
  assertAsPlain((wrap) => {
    let calls = 0;
    const inner = wrap((x) => (++calls > 3 ? x : x.neg()));
    const outer = wrap((x) => inner(x));
    return range(6, () => outer(one()).item());
  });
});

test("a counter in a private field keeps counting", () => {
  class Periodic extends nn.Module {
    #calls = 0;
    forward(x) {
      return ++this.#calls % 4 ? x : x.neg();
    }
  }
  assertAsPlain((wrap) => {
    const model = new (class extends Periodic {})();
    const f = wrap((x) => model.forward(x));
    return range(9, () => f(one()).item());
  });
});

test("a counter in a field that is followed needs no more traces", () => {
  const model = Object.assign(new nn.Identity(), { phase: 0 });
  let traces = 0;
  const f = jit((x) => {
    traces++;
    model.phase = (model.phase + 1) % 2;
    return x.mul(model.phase);
  });
  assert.deepEqual([range(8, () => f(one()).item()), traces], [range(8, (i) => (i + 1) % 2), 4]);
});

test("a counter is a number from outside that the function both changes and reads", () => {
  const nameIn = (source) => countersIn(new Function(`return ${source}`)())[0];
  const counters = [
    ["(x) => (n++ < 3 ? x : x.neg())", "n"],
    ["x=>++$.n%4?x:x.neg()", "$.n"],
    ["(x) => x.mul(schedule(n++))", "n"],
    ["(x) => { ring[at++ % 3].copy_(x); }", "at"],
    ["(x) => { at = (at + 1) % 3; return ring[at]; }", "at"],
    ["(x) => { const isEarly = n < 3; n += 1; return isEarly ? x : x.neg(); }", "n"],
    ["(x) => { if (left-- > 0) return x; }", "left"],
    ["() => ++n", "n"],
    ["() => größe\u00a0++", "größe"],
    ["(x) => { const y = n = n + 1; return x.mul(y); }", "n"],
    ["(x) => { longest = Math.max(longest, x.size(0)); }", "longest"],
    ["(x) => x.mul(rates.shift())", "rates"],
    ["(x) => { seen.push(1); return seen.length > 3 ? x : x.neg(); }", "seen"],
    ["(x) => x.mul(rates.next().value)", "rates"],
    ["(x) => { [a, b] = [b, a + b]; return x.mul(a); }", "a"],
    ["(x) => { phase = advance(phase); return x.mul(phase); }", "phase"],
    ["(x) => { isOdd = !isOdd\n return isOdd ? x : x.neg() }", "isOdd"],
    ["(x) => (seen[kind]++ > 3 ? x : x.neg())", "seen"],
    [`(x) => tables[\`layer \${n++ % 2}\`].add(x)`, "n"],
    ["(x, limit = n) => (n++ < limit ? x : x.neg())", "n"],
    ["(x) => (/[\"'(]/.test(name) && ++n > 3 ? f({ n: x }) : x)", "n"],
  ];
  for (const [source, name] of counters) assert.equal(nameIn(source), name, source);
  for (const source of [
    "(x) => { traces++; return x; }",
    "(x) => (traces++, x)",
    "(x) => { stats.traces += 1; return stats.scale; }",
    "function (x) { return this.next(time.shift(x)); }",
    "(x) => { for (let i = 0, j = 9; i < j; i++, j--) x = x.add(i * j); return x; }",
    "(x, n) => { while (n-- > 0) x = x.add(n); return x; }",
    "n=>n++<3",
    "(x) => /n-- < 3/.test(x)",
    "(x) => { table = table ?? make(); return x.add(table); }",
    "(x) => { for (let { length: n } = x, [m] = x; n-- > m++; ) x = x.add(n * m); return x; }",
    "function (x) { function twice(n) { return n++ * n; } return x.mul(twice(2)); }",
    "(x) => { table ??= make(); return x.add(table); }",
    "(x) => { total = total + 1; return f(x, `n++ < 3`); }",
    "(x) => { shapes.push(x.shape); return x; }",
    "(xs) => { const ys = []; for (const x of xs) ys.push(x); return ys.pop(); }",
    "(x) => { let [at, end] = [0, 3]; while (at < end) at += 1; return at; }",
    "(xs) => { const seen = { n: 0 }; return xs.map((x) => x.add(seen.n++)); }",
    "(x) => { /* n++ < 3 */ return f(x, 'n++ < 3'); }",
  ])
    assert.equal(nameIn(source), undefined, source);
});

test("a counter keeps counting wherever a module's method or the function keeps it", () => {
  const signed = (x, count) => (count % 4 ? x : x.neg());
  const counting = function* () {
    for (let i = 1; ; i++) yield i;
  };
  const makers = [
    () => {
      let calls = 0;
      return Object.assign(new nn.Module(), { forward: (x) => signed(x, ++calls) });
    },
    () =>
      new (class Counted extends nn.Module {
        static calls = 0;
        forward(x) {
          return signed(x, ++Counted.calls);
        }
      })(),
    () =>
      new (class extends nn.Module {
        #seen = [];
        forward(x) {
          this.#seen.push(x.ndim);
          return signed(x, this.#seen.length);
        }
      })(),
    () =>
      new (class extends nn.Module {
        steps = counting();
        forward(x) {
          return signed(x, this.steps.next().value);
        }
      })(),
    () => {
      const counts = new Map();
      const forward = (x) => {
        counts.set("calls", (counts.get("calls") ?? 0) + 1);
        return signed(x, counts.get("calls"));
      };
      return Object.assign(new nn.Module(), { forward });
    },
    () => {
      const forward = (x) => {
        forward.calls = (forward.calls ?? 0) + 1;
        return signed(x, forward.calls);
      };
      return Object.assign(new nn.Module(), { forward });
    },
  ];
  for (const make of makers)
    assertAsPlain((wrap) => {
      const model = make();
      const f = wrap((x) => model.forward(x));
      return range(9, () => f(one()).item());
    });
});

test("a function that calls Math.random draws anew on every call", (t) => {
  const draws = [0.1, 0.2, 0.3, 0.9];
  t.mock.method(Math, "random", () => draws.shift() ?? 0);
  const f = jit((x) => (Math.random() < 0.5 ? x : x.neg()));
  assert.deepEqual(
    range(4, () => f(one()).item()),
    [1, 1, 1, -1],
  );
});

test("a reshape that turns out to be a view never makes a counter skip", () => {
  const run = (wrap, rows) => {
    let calls = 0;
    const f = wrap((x) =>
      x
        .t()
        .reshape(-1)
        .add_(++calls % 8 ? 1 : 2),
    );
    return [
      rows.map((count) =>
        f(torch.zeros([count, 2]))
          .sum()
          .item(),
      ),
      calls,
    ];
  };
  assertAsPlain((wrap) => run(wrap, [2, 3, 1, 1]));
  assert.throws(() => run((fn) => jit(fn, { dynamic: true }), [1]), /trace this call again.*keep that state/);
});
