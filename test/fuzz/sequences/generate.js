// Writes a function that keeps state, and a sequence of calls to it, as source text. `world.js` has the names in it.

import { Random } from "../random.js";

/** The objects whose fields `jit` follows, as the function reaches them and as its caller does. */
const HOLDERS = ["state", "state.inner", "box", "net", "net.state", "net.box", "this", 'net.caches.get("first")'];
const outside = (holder) => holder.replace("this", "owner");

/** `a` and `b` are holders. `y` has two columns, and `sum()` adds up its rows. */
const ON_FIELDS = [
  (a) => `${a}.h = ${a}.h.mul(0.5).add(sum(y));`,
  (a) => `${a}.h.add_(sum(y));`,
  (a) => `y = y.add(${a}.h);`,
  (a) => `${a}.cache ??= {}; ${a}.cache.rows = append(${a}.cache.rows, y); y = y.add(${a}.cache.rows.mean(0));`,
  (a) => `${a}.cache = { rows: append(${a}.cache?.rows, y) };`,
  (a) => `if (${a}.cache?.rows) y = y.sub(${a}.cache.rows.sum(0));`,
  (a) => `${a}.cache = null;`,
  (a) => `${a}.list.push(sum(y));`,
  (a) => `if (${a}.list.unshift(sum(y)) > 2) ${a}.list.pop();`,
  (a) => `${a}.list = [...${a}.list.slice(-1), sum(y)];`,
  (a) => `y = y.add(${a}.list.shift() ?? 1);`,
  (a) => `for (const item of ${a}.list) y = y.add(item);`,
  (a) => `y = y.mul((${a}.count++ % 3) + 0.5);`,
  (a) => `${a}.flag = !${a}.flag;`,
  (a) => `${a}.flag = true;`,
  (a) => `if (${a}.flag) y = y.neg();`,
  (a) => `${a}.extra = sum(y);`,
  (a) => `if ("extra" in ${a}) { y = y.add(${a}.extra); delete ${a}.extra; }`,
  (a) => `y = y.add(Object.keys(${a}).length);`,
  (a) => `${a}.lazy ??= new Box(); y = y.add(${a}.lazy.h.add_(1));`,
  (a, b) => `[${a}.h, ${b}.h] = [${b}.h, ${a}.h];`,
  (a, b) => `${a}.list = ${b}.list;`,
  (a, b) => `${a}.cache = ${b}.cache;`,
];

const ON_TENSORS = [
  "y = y.mul(k);",
  "y = y.add(k > 1 ? k : -k);",
  "y = y.add(table.index(Math.floor(k)));",
  "y = y.add(y.shape[0]);",
  "y = y.add(torch.randLike(y));",
  "y = net.dropout.forward(y);",
  "y = net.linear.forward(y);",
  "y = net.norm.forward(torch.cat([y, y.mul(2).add(1)])).narrow(0, 0, y.symSize(0));",
  "y = y.add(buffer.mul_(0.5).add_(sum(y)));",
  "x.t().reshape(-1).add_(1);",
  "x.t().contiguous().mul_(2);",
  "y = y.add(x.mul_(0.5).clone());",
  'y = y.mul(net.scales.get("rows").get("first"));',
  "y = y.add(net.weights[0]);",
  "y = y.mul(optimizer.paramGroups[0].betas[0]);",
  "net.eval();",
  "net.dropout.training = !net.dropout.training;",
];

const BACKWARD = "if (net.linear.weight.requiresGrad && torch.isGradEnabled()) loss(y).backward();";
const TRAINING = [
  `optimizer.zeroGrad(); ${BACKWARD} optimizer.step();`,
  `optimizer.zeroGrad(); ${BACKWARD} torch.cond(y.sum().gt(0), () => optimizer.step(), () => {});`,
  `optimizer.zeroGrad(); torch.cond(y.sum().gt(0), () => { ${BACKWARD} optimizer.step(); }, () => {});`,
  BACKWARD,
  "optimizer.step();",
  "optimizer.zeroGrad();",
  "schedule.step();",
  "optimizer.paramGroups[0].lr = k / 16;",
  "optimizer.paramGroups[0].betas[0] = k / 4;",
];

/** These need the lazy fallback. What comes before a read must not happen twice. */
const READS = [
  "if (y.sum().item() > 0) y = y.neg();",
  "y = y.add(y.gt(0).nonzero().shape[0]);",
  "y = y.add(take()); if (y.sum().item() > 1) y = y.mul(take());",
  // So many that the rest of the call is eager.
  "for (let i = 0; i < 12; i++) if (y.sum().item() > i) y = y.sub(1);",
];

/** A branch must refuse these, unless it runs alone. */
const IN_BRANCHES = ["hidden.taken++;", 'net.scales.get("rows").set("first", 2);'];

/** State that no trace can see. Each changes with every call, or after the first, as a second trace must notice. */
const ON_CLOSURES = [
  "y = y.mul(hidden.rate);",
  "y = y.add(hidden.weight);",
  "y = y.add(++hidden.calls);",
  "hidden.total = hidden.total.add(sum(y)); y = y.add(hidden.total);",
  'if (!hidden.memo.has("m")) hidden.memo.set("m", sum(y)); y = y.add(hidden.memo.get("m").add_(1));',
  "if (!hidden.memo.has(box)) hidden.memo.set(box, sum(y)); y = y.add(hidden.memo.get(box).add_(1));",
  "y = y.add(box.advance());",
  "y = y.add(net.everyFourth());",
  "hidden.phase = (hidden.phase + 1) % 4; if (hidden.phase === 0) y = y.neg();",
];

/** What a caller may do while async calls are unfinished. */
const MODES = [
  () => "net.eval();",
  () => "net.train();",
  (random) => `optimizer.paramGroups[0].lr = ${random.between(1, 4) / 32};`,
  (random) => `torch.manualSeed(${random.below(3)});`,
  (_, a) => `${a}.cache = null;`,
  (_, a) => `${a}.cache = {};`,
  (random, a) => `${a}.flag = ${random.oneIn(2)};`,
  (random) => `optimizer.paramGroups[0].betas[0] = ${random.between(1, 3) / 4};`,
  (_, a) => `${a}.count = 0;`,
  (_, a) => `${a}.list = [];`,
  (_, a) => `${a}.h = fresh([2]);`,
  // These race with some functions, and must then be refused.
  (_, a) => `${a}.count++;`,
  () => "schedule.step();",
  () => "table.add_(1);",
  (random) => `net.scales.get("rows").set("first", ${random.between(1, 3)});`,
];

const CHANGES = [
  (a) => `${a}.h = fresh([2]);`,
  (a) => `${a}.h.add_(1);`,
  (a) => `${a}.list.push(fresh([2]));`,
  (a) => `${a}.list = [];`,
  (a) => `${a}.cache = null;`,
  (a) => `${a}.flag = !${a}.flag;`,
  (a, b) => `${a}.h = ${b}.h;`,
  (a, b) => `${a}.list = ${b}.list;`,
  () => 'net.scales.get("rows").set("first", 3);',
  () => 'net.caches.set("first", newFields());',
  () => "net.weights[0] = new torch.nn.Parameter(fresh([2]), false);",
  () => "state = newState();",
  () => "box = new Box();",
  () => "net.state = newFields();",
  () => "net.linear.requiresGrad_(!net.linear.weight.requiresGrad);",
  () => "schedule.step();",
  () => "buffer.add_(1);",
];

const RESULTS = ["y", "y", "[y, x]", "{ y, state }", "[y, state.h, net.list]", "new Wrapped(y)"];

export function generateSequence(seed, { lines = 4, calls = 6 } = {}) {
  const random = new Random(seed);
  const some = (most, make) => Array.from({ length: random.between(1, most) }, make);
  // Few holders, so that statements meet.
  const holders = some(2, () => random.pick(...HOLDERS));
  const onHolders = (templates, name = String) =>
    random.pick(...templates)(name(random.pick(...holders)), name(random.pick(...holders)));
  const [isAsync, hasClosures] = [random.oneIn(4), random.oneIn(6)];

  function statement(depth) {
    const kind = random.below(12);
    if (kind < 6) return onHolders(ON_FIELDS);
    if (kind < 9) return random.pick(...ON_TENSORS);
    if (kind < 11 || depth > 1) return random.pick(...TRAINING);
    const inner = () => (random.oneIn(20) ? random.pick(...IN_BRANCHES) : statement(depth + 1));
    const branch = () => `(y) => { ${random.oneIn(3) ? "" : inner()} return y.clone(); }`;
    return `y = torch.cond(y.sum().gt(${random.pick(0, 1)}), ${branch()}, ${branch()}, [y]);`;
  }
  const body = some(lines, () => statement(0));
  if (hasClosures && !isAsync) body.splice(random.below(body.length), 0, random.pick(...ON_CLOSURES));
  const fallback = random.oneIn(8) ? "lazy" : undefined;
  if (fallback && !random.oneIn(4)) body.splice(random.between(0, body.length), 0, random.pick(...READS));

  const [sizes, numbers] = [some(3, () => random.between(1, 3)), some(3, () => random.between(1, 7) / 2)];
  const steps = Array.from({ length: random.between(3, calls) }, () => {
    const args = `fresh([${random.pick(...sizes)}, 2]), state, box, ${random.pick(...numbers)}`;
    const call = isAsync && !random.oneIn(4) ? `queue(${args})` : `call(${args})`;
    const how = random.pick(call, call, call, call, `torch.noGrad(() => void ${call})`);
    const meanwhile = () => random.pick(...MODES)(random, outside(random.pick(...holders)));
    const before = random.pick(
      "",
      isAsync ? meanwhile() : "",
      meanwhile(),
      `await settle(); ${onHolders(CHANGES, outside)}`,
    );
    const wait = call.startsWith("call") ? "await settle();" : "";
    return `${before} ${wait} ${isAsync || !random.oneIn(30) ? how : `torch.lazy(() => ${how})`};`.trim();
  });
  return {
    optimizer: random.pick("SGD", "Adam"),
    dynamic: random.pick(undefined, undefined, true, false),
    fallback,
    body,
    result: random.pick(...RESULTS),
    steps,
  };
}

/** The same with one statement or one step less. */
export function* simplerSequences(sequence) {
  for (const part of ["steps", "body"])
    for (const i of sequence[part].keys()) yield { ...sequence, [part]: sequence[part].toSpliced(i, 1) };
  if (sequence.result !== "y") yield { ...sequence, result: "y" };
}
