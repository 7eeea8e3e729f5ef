// Random programs, as plain data: inputs, lines of JavaScript, the sizes of each call, and a mode to run them in.

import { isUsable } from "../support/tensors.js";
import { makerFor } from "./helpers.js";
import { arithmetic, range } from "./model/elements.js";
import { model } from "./model/index.js";
import { budget, forgetChanges } from "./model/tensor.js";
import { MODES } from "./modes.js";
import { Random } from "./random.js";
import { Scope } from "./scope.js";
import { FAMILIES } from "./statements.js";

const COMMON_DTYPES = ["float32", "float32", "int64", "bool"];
const ALL_DTYPES = [...COMMON_DTYPES, "float64", "float16", "bfloat16", "int32", "int16", "int8", "uint8"].filter(
  isUsable,
);
const USABLE_MODES = Object.keys(MODES).filter((mode) => isUsable("float64") || !MODES[mode].isSmooth);

/** Around the vector widths and their unrolled multiples. */
const MIDDLING = [7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129];
/** Around the scheduler's chunk, the rows that it splits, and the work from which threads share a kernel. */
const LARGE = [1025, 4097, 8191, 8192, 8193, 16385, 32768, 32769, 40961, 65536, 65537];

function chooseSizes(random, { isSlow, isSmooth }) {
  const small = () => range(3).map(() => random.pick(2, 3, 3, 4, 5, 6));
  const odd = () => {
    if (!isSmooth && !isSlow && random.oneIn(25))
      return [random.pick(...LARGE), random.between(1, 2), random.between(1, 2)];
    return small().with(random.below(3), random.pick(0, 1, 1, random.pick(...MIDDLING)));
  };
  return { trial: [small(), small()], further: range(random.between(0, 2)).map(odd) };
}

export function generateProgram(seed, { modes = USABLE_MODES, lines = 12, calls: mostCalls = 4 } = {}) {
  const random = new Random(seed);
  budget.elements = 2 ** 17;
  const mode = random.pick(...modes);
  const { isSmooth, takesViews, reads } = MODES[mode];
  const dtypes = isSmooth ? ["float64", "float64", "int64", "bool"] : random.oneIn(3) ? ALL_DTYPES : COMMON_DTYPES;
  const { trial, further } = chooseSizes(random, MODES[mode]);

  // An input's `dims` choose among a call's three sizes. A captured one has only the last, which then never changes.
  const captures = Boolean(takesViews) && random.oneIn(3);
  const inputs = range(random.between(1, 3) + Number(captures)).map((i) => {
    const isCaptured = captures && i === 1;
    const dims = isCaptured
      ? random.pick([2], [2, 2], [])
      : random.pick([0], [0], [0, 1], [0, 1], [1, 2], [0, 1, 2], [1, 1], [2], []);
    const mapped = i === 0 || random.oneIn(2) ? random.between(0, dims.length) : null;
    return { name: `a${i}`, dtype: isSmooth ? "float64" : random.pick(...dtypes), dims, isCaptured, mapped };
  });
  const fixed = (sizes) => (captures ? sizes.with(2, trial[0][2]) : sizes);
  const flavour = isSmooth ? "smooth" : random.pick("whole", "whole", "whole", "special");
  const calls = trial.map(fixed).map((sizes, call) => ({ sizes, seed: call }));
  const values = calls.map(({ sizes, seed: call }) => {
    const make = makerFor(model, flavour);
    const made = ({ dtype, dims }, i) =>
      make(
        dtype,
        dims.map((dim) => sizes[dim]),
        seed + 10 * call + i,
      );
    return Object.fromEntries(inputs.map((input, i) => [input.name, made(input, i)]));
  });

  const families = [...Object.keys(FAMILIES).filter(() => random.oneIn(2)), random.pick(...Object.keys(FAMILIES))];
  const scope = new Scope(random.below(2 ** 31), values, { dtypes, families, namesGiven: 0 });
  arithmetic.rounds = isSmooth;
  for (let left = takesViews ? random.between(0, 3) : 0; left > 0; left--) scope.extend(["VIEWS"]);
  const setup = scope.lines.splice(0);
  const given = Object.keys(values[0]);
  for (let left = random.between(1, lines); left > 0; left--) {
    scope.extend();
    if (reads && random.oneIn(5)) scope.lines.push(random.pick("torch.markStep();", `see(${scope.tensor()});`));
  }
  forgetChanges();

  const names = Object.keys(values[0]);
  const results = names.filter((name, i) => i === names.length - 1 || random.oneIn(given.includes(name) ? 8 : 3));
  calls.push(...further.map((sizes, i) => ({ sizes: fixed(sizes), seed: 2 + i })));
  const order = random.oneIn(3) ? random.shuffled(calls) : calls;
  return {
    seed,
    mode,
    flavour,
    inputs,
    setup,
    body: scope.lines,
    results,
    calls: order.length > mostCalls ? random.shuffled(order).slice(0, mostCalls) : order,
    examples: random.between(1, 3),
  };
}

/** Simpler programs. Many make no sense, which the model finds out. */
export function* simplifications(program) {
  const { calls, results, inputs } = program;
  for (const key of ["calls", "results", "inputs"])
    for (const i of range(program[key].length > 1 ? program[key].length : 0))
      yield { ...program, [key]: program[key].toSpliced(i, 1) };
  for (const key of ["body", "setup"]) {
    const lines = program[key];
    for (const i of range(lines.length).reverse()) {
      const [, indent, name, rest] = lines[i].match(/^( *)(?:const (\w+) = )?(.*)/);
      const end = lines.findIndex((line, j) => j >= i && !line.endsWith("{") && !line.startsWith(`${indent} `));
      const without = { ...program, [key]: lines.toSpliced(i, end - i + 1) };
      yield without;
      // Whatever used this line's result uses one of its operands instead, or the other way round.
      for (const heir of new Set(name ? rest.match(/\b[av]\d+\b/g) : [])) {
        const renamed = (texts) => texts.map((text) => text.replace(new RegExp(`\\b${name}\\b`, "g"), heir));
        yield { ...without, setup: renamed(without.setup), body: renamed(without.body), results: renamed(results) };
      }
    }
  }
  for (const [i, call] of calls.entries())
    for (const [dim, size] of call.sizes.entries())
      for (const smaller of size > 2 ? new Set([2, size >> 1, size - 1]) : [])
        if (smaller > 1 && (dim < 2 || !inputs.some((input) => input.isCaptured)))
          yield { ...program, calls: calls.with(i, { ...call, sizes: call.sizes.with(dim, smaller) }) };
  if (program.flavour === "special") yield { ...program, flavour: "whole" };
}
