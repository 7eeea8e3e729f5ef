// A reporter for a device that has no float64 tensors. A test that ends at that refusal is counted apart, and fails nothing.

import { inspect } from "node:util";

export default async function* (events) {
  const counts = { passed: 0, "needed float64": 0, failed: 0 };
  for await (const { type, data } of events) {
    if (type === "test:pass") counts.passed++;
    if (type !== "test:fail" || data.details.error.failureType === "subtestsFailed") continue;
    const error = inspect(data.details.error.cause ?? data.details.error);
    const outcome = /has no (float64|complex128) tensors/.test(error) ? "needed float64" : "failed";
    counts[outcome]++;
    yield `${outcome}: ${data.name}\n${outcome === "failed" ? `${error}\n` : ""}`;
  }
  yield `${inspect(counts)}\n`;
  process.on("exit", () => {
    process.exitCode = Number(counts.failed > 0);
  });
}
