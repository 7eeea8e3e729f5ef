// Adds cases that a sweep found wrong, and that are right now, to those that `edges.test.js` replays.
//   node test/sweep/keep.js FINDINGS.json

import { appendFileSync } from "node:fs";
import { isMended, KEPT, parse, read, stringify } from "./kept.js";

// One case stands for each call, quantity and dtype.
const cases = parse(read(process.argv[2])).flatMap(({ source, quantity, varies, faults }) => {
  const all = faults.map(({ fault, got, truth, ...rest }) => ({ source, quantity, varies, ...rest }));
  return all.find(isMended) ?? [];
});
appendFileSync(KEPT, cases.map((each) => `${stringify(each)}\n`).join(""));
console.log(`kept ${cases.length} cases`);
