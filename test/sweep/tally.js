// Counts what sweeps found, by kind and by operator. A sweep that was split with TEST_SHARE has a file for each share.
//   node test/sweep/tally.js FINDINGS.json ...

import { parse, read } from "./kept.js";

/** A case is of the first kind that fits. */
const KINDS = {
  "we throw": ({ fault }) => fault.startsWith("throws"),
  "an input is NaN": ({ inputs }) => inputs.some(({ values }) => values.some(Number.isNaN)),
  "PyTorch gives an infinity": ({ fault }) => fault === "pole",
  "only PyTorch is finite": ({ fault }) => fault === "not finite",
  "both are finite": () => true,
};

const sum = (numbers) => [...numbers].reduce((a, b) => a + b, 0);

const findings = process.argv.slice(2).flatMap((file) => parse(read(file)));
const counts = new Map(Object.keys(KINDS).map((kind) => [kind, new Map()]));
for (const { op, faults } of findings) {
  for (const fault of faults) {
    const byOperator = counts.get(Object.keys(KINDS).find((kind) => KINDS[kind](fault)));
    byOperator.set(op, (byOperator.get(op) ?? 0) + 1);
  }
}

const [cases, operators] = [sum(findings.map((each) => each.cases)), new Set(findings.map(({ op }) => op)).size];
console.log(`Of ${cases} cases of ${operators} operators, ${sum(findings.map(({ faults }) => faults.length))} differ.`);
for (const [kind, byOperator] of counts) {
  const listed = [...byOperator].sort(([, a], [, b]) => b - a).map(([op, count]) => `${op} ${count}`);
  console.log(`\n${sum(byOperator.values())} where ${kind}: ${listed.join(", ")}`);
}
