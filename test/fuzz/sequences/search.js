// Looks for a sequence of calls that `jit` gets wrong, and shrinks it.

import fc from "fast-check";
import { Generated } from "../search.js";
import { compareSequence, sourceOf } from "./compare.js";
import { generateSequence, simplerSequences } from "./generate.js";

/** Gives how many sequences had each outcome, and a report on the first that failed, if one did. */
export async function searchSequences({ seed, count, ...options }) {
  const outcomes = { agreed: 0, refused: 0 };
  let hasFailed = false;
  const sequences = new Generated((own) => generateSequence(own, options), simplerSequences);
  const property = fc.asyncProperty(sequences, async (sequence) => {
    const isShrinking = hasFailed;
    hasFailed = true;
    const outcome = await compareSequence(sequence);
    if (!isShrinking) outcomes[outcome]++;
    hasFailed = isShrinking;
  });
  const { counterexample, errorInstance } = await fc.check(property, { seed, numRuns: count });
  if (!counterexample) return { outcomes };
  const cause = (errorInstance.cause ?? errorInstance).stack.split("\n").slice(0, 6).join("\n");
  return { outcomes, failure: `${cause}\n\n// With ${counterexample[0].optimizer}:${sourceOf(counterexample[0])}` };
}
