// Runs one program on the model and on the library, and throws where they differ.

import assert from "node:assert/strict";
import * as torch from "../../dist/index.js";
import { helpersFor } from "./helpers.js";
import { interpret } from "./interpreter.js";
import { arithmetic, Invalid, Unspecified } from "./model/elements.js";
import { model } from "./model/index.js";
import { budget, forgetChanges } from "./model/tensor.js";
import { MODES, scriptOf } from "./modes.js";

/** What the library says of the programs that its documentation rules out. */
const REFUSALS = /depends on mapped values|size can't depend on values that are computed inside/;

/** Finite differences alone are approximate. */
const SMOOTH_TOLERANCE = 2e-5;

function assertSame(got, wanted, what, tolerance = 0) {
  assert.deepEqual([got.dtype, got.shape], [wanted.dtype, wanted.shape], `the type of ${what}`);
  const at = wanted.values.findIndex(
    (x, i) =>
      !Object.is(x, got.values[i]) &&
      !(Math.abs(x - got.values[i]) <= tolerance * (1 + Math.abs(x) || 0)) &&
      x !== got.values[i],
  );
  const around = ({ values }) => values.slice(Math.max(0, at - 8), at + 8).join(" ");
  if (at >= 0) assert.fail(`element ${at} of ${what} differs\n  got  ${around(got)}\n  want ${around(wanted)}`);
}

const snapshot = (x) => ({ dtype: x.dtype, values: Array.from(x.data(), Number), shape: [...x.shape] });

/** Like `jit`, but every stage of the trace is also interpreted, and must give what the compiled program does. */
const interpreted =
  (fn, options) =>
  (...args) => {
    // A trace's results are whole storages, in the order of their memory.
    const compiled = torch.jit((...given) => fn(...given).map((x) => x.contiguous()), options);
    const before = args.map((x) => x.data());
    const results = compiled(...args);
    for (const trace of torch.lastTraces(compiled)) {
      const { outputs, inputs } = interpret(trace, before);
      for (const [i, values] of [...outputs, ...inputs].entries()) {
        const got = snapshot([...results, ...args][i]);
        assert.equal(got.values.length, values.length, `the size of value ${i} of the trace "${trace.title}"`);
        assertSame(got, { ...got, values: values.map(Number) }, `value ${i} of the trace "${trace.title}"`);
      }
    }
    return results;
  };

function execute(program, library, hooks) {
  const names = { torch: library, ...helpersFor(library, program.flavour), ...hooks };
  new Function(...Object.keys(names), scriptOf(program, library === model))(...Object.values(names));
}

/** A write through a result shows what it shares with the others and with the inputs. */
const bump = (x) => (x.dtype === "bool" ? x.copy_(x.logicalNot()) : x.add_(1));

/** What the model sees, up to the error that ends it, if any. */
function predict(program) {
  const [seen, pokes] = [[], []];
  const poke = (results) => {
    for (const x of results) {
      try {
        pokes.push(Boolean(bump(x)));
      } catch (error) {
        if (!(error instanceof Unspecified)) throw error;
        pokes.push(false);
      }
    }
  };
  budget.elements = 2 ** 21;
  arithmetic.rounds = MODES[program.mode].isSmooth;
  try {
    execute(program, model, { see: (...tensors) => seen.push(tensors.map(snapshot)), poke, interpreted: (fn) => fn });
    return { seen, pokes };
  } catch (error) {
    return { seen, pokes, error };
  } finally {
    forgetChanges();
  }
}

class Enough extends Error {}

/** Gives `"agreed"`, `"rejected"` if both refuse a call, `"unsupported"`, or `"unspecified"` if nothing was compared. */
export function compare(program) {
  const { seen, pokes, error: ending } = predict(program);
  const mustFail = ending instanceof Invalid;
  if (ending && !mustFail && (seen.length === 0 || !(ending instanceof Unspecified))) return "unspecified";
  let looks = 0;
  const see = (...tensors) => {
    const got = tensors.map(snapshot);
    assert.ok(looks < seen.length, `the library accepts what the model refuses: ${ending?.message}`);
    const tolerance = MODES[program.mode].isSmooth ? SMOOTH_TOLERANCE : 0;
    for (const [i, wanted] of seen[looks].entries())
      assertSame(got[i], wanted, `tensor ${i} at look ${looks}`, tolerance);
    if (++looks === seen.length && !mustFail) throw new Enough();
  };
  const poke = (results) => results.filter(() => pokes.shift()).map(bump);
  try {
    execute(program, torch, { see, poke, interpreted });
  } catch (error) {
    if (error instanceof Enough) return "agreed";
    // Shrinking has cut out a definition, beyond the point that the model got to.
    if (error instanceof ReferenceError && /^[av]\d+ /.test(error.message)) return "unspecified";
    if (REFUSALS.test(error.message)) return "unsupported";
    const isDeliberate = /^\w+: /.test(error.message) && !/internal error/.test(error.message);
    if (mustFail && looks === seen.length && isDeliberate) return "rejected";
    throw error;
  }
  return assert.fail(`the library accepts what the model refuses: ${ending?.message}`);
}

/** A module to run from the repository's root, which prints what the library gives. */
export const reproduction = (program) =>
  [
    'import * as torch from "./dist/index.js";',
    'import { helpersFor } from "./test/fuzz/helpers.js";',
    `const { make, weigh, dot } = helpersFor(torch, "${program.flavour}");`,
    "const see = (...tensors) => console.log(JSON.stringify(tensors.map((x) => x.tolist())));",
    "const [poke, interpreted] = [() => {}, torch.jit];",
    scriptOf(program),
  ].join("\n");
