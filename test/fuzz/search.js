// Looks for a program that the library gets wrong, and shrinks it.

import { inspect } from "node:util";
import fc from "fast-check";
import { compare, reproduction } from "./compare.js";
import { generateProgram, simplifications } from "./generate.js";
import { compareNetwork } from "./networks/compare.js";
import { generateNetwork, simplerNetworks } from "./networks/generate.js";
import { compareSequence, sourceOf } from "./sequences/compare.js";
import { generateSequence, simplerSequences } from "./sequences/generate.js";

/** What `make` gives for a seed, which shrinks to what `simpler` yields. */
class Generated extends fc.Arbitrary {
  constructor(make, simpler) {
    super();
    Object.assign(this, { make, simpler });
  }

  generate(random) {
    return new fc.Value(this.make(random.nextInt(0, 2 ** 30)));
  }

  canShrinkWithoutContext() {
    return true;
  }

  shrink(value) {
    return fc.stream(this.simpler(value)).map((simpler) => new fc.Value(simpler));
  }
}

/** The kinds of program. `check` gives the name of an outcome, or throws. */
const KINDS = {
  programs: { generate: generateProgram, simpler: simplifications, check: compare, show: reproduction },
  sequences: {
    generate: generateSequence,
    simpler: simplerSequences,
    check: compareSequence,
    show: (sequence) => `// With ${sequence.optimizer}:${sourceOf(sequence)}`,
  },
  networks: { generate: generateNetwork, simpler: simplerNetworks, check: compareNetwork, show: inspect },
};

/** Gives how many programs had each outcome, and a report on the first that failed, if one did. */
export async function search({ kind = "programs", seed, count, ...options }) {
  const { generate, simpler, check, show } = KINDS[kind];
  const outcomes = {};
  let hasFailed = false;
  const property = fc.asyncProperty(new Generated((own) => generate(own, options), simpler), async (program) => {
    const isShrinking = hasFailed;
    hasFailed = true;
    const outcome = await check(program);
    if (!isShrinking) outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
    hasFailed = isShrinking;
  });
  const { counterexample, errorInstance } = await fc.check(property, { seed, numRuns: count });
  if (!counterexample) return { outcomes };
  const cause = (errorInstance.cause ?? errorInstance).stack.split("\n").slice(0, 8).join("\n");
  return { outcomes, failure: `${cause}\n\n${show(counterexample[0])}` };
}
