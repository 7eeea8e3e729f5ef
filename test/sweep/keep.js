// Adds cases that a sweep found wrong, and that are right now, to those that `edges.test.js` replays.
//   node test/sweep/keep.js FINDINGS.json

import { appendFileSync } from "node:fs";
import { isMended, KEPT, parse, read, stringify } from "./kept.js";

/** Of each call, quantity and dtype. */
const MOST_KEPT = 2;

const cases = parse(read(process.argv[2])).flatMap(({ source, quantity, varies, faults }) => {
  const mended = faults
    .map(({ inputs, result, at, want, tolerance }) => ({
      source,
      quantity,
      varies,
      inputs,
      result,
      at,
      want,
      tolerance,
    }))
    .filter(isMended);
  const stride = Math.ceil(mended.length / MOST_KEPT);
  return mended.filter((_, i) => i % stride === 0);
});
appendFileSync(KEPT, cases.map((each) => `${stringify(each)}\n`).join(""));
console.log(`kept ${cases.length} cases`);
