// A long search: node test/fuzz/run.js [--seed S] [--count N] [--seconds T] [--modes a,b] [--failures N]
//   [--lines MOST] [--calls MOST] [--kind programs|sequences|networks]
// FULMEN_CPU or TEST_DEVICE chooses the backend.

import { parseArgs } from "node:util";
import "../support/backend.js";
import { search } from "./search.js";

const BATCH = 20;

const text = (fallback) => ({ type: "string", default: fallback });
const { values } = parseArgs({
  options: {
    seed: text("1"),
    count: text("1000"),
    seconds: text("Infinity"),
    modes: text(),
    failures: text("1"),
    lines: text(),
    calls: text(),
    kind: text("programs"),
  },
});
const totals = { failed: 0 };
let batch = 0;
while (batch * BATCH < values.count && performance.now() < 1000 * values.seconds && totals.failed < values.failures) {
  const seed = values.seed * 1e5 + batch++;
  const { outcomes, failure } = await search({
    kind: values.kind,
    seed,
    count: BATCH,
    modes: values.modes?.split(","),
    lines: values.lines && Number(values.lines),
    calls: values.calls && Number(values.calls),
  });
  for (const [outcome, count] of Object.entries(outcomes)) totals[outcome] = (totals[outcome] ?? 0) + count;
  if (failure) console.log(`--- failure ${++totals.failed}, in the batch ${seed}\n${failure}\n`);
}
console.log(JSON.stringify(totals));
process.exitCode = Number(totals.failed > 0);
