// Judges the report (`--json`) of a conformance run on a device without float64, where only that refusal may fail a case.

import { readFileSync } from "node:fs";

const { passed, failures } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const others = failures.filter(({ failure }) => !failure.includes("has no float64 tensors"));
for (const { id, mode, failure } of others) console.log(id, mode, failure);
console.log(`${passed} passed, ${failures.length - others.length} needed float64, ${others.length} failed`);
process.exitCode = Number(passed === 0 || others.length > 0);
