// Looks for a program that the library gets wrong, and shrinks it.

import fc from "fast-check";
import { compare, reproduction } from "./compare.js";
import { generateProgram, simplifications } from "./generate.js";

/** What `make` gives for a seed, which shrinks to what `simpler` yields. */
export class Generated extends fc.Arbitrary {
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

/** Gives how many programs had each outcome, and a report on the first that failed, if one did. */
export function search({ seed, count, ...options }) {
  const outcomes = { agreed: 0, rejected: 0, unsupported: 0, unspecified: 0 };
  let hasFailed = false;
  const programs = new Generated((own) => generateProgram(own, options), simplifications);
  const property = fc.property(programs, (program) => {
    const isShrinking = hasFailed;
    hasFailed = true;
    const outcome = compare(program);
    if (!isShrinking) outcomes[outcome]++;
    hasFailed = isShrinking;
  });
  const { counterexample, errorInstance } = fc.check(property, { seed, numRuns: count });
  if (!counterexample) return { outcomes };
  const cause = errorInstance.stack.split("\n").slice(0, 8).join("\n");
  return { outcomes, failure: `${cause}\n\n${reproduction(counterexample[0])}` };
}
