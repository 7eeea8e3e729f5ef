import type { Compilation } from "../frontend/jit/causes.js";
import { callsByLine, describeSteps, tally } from "./steps.js";
import { subjectOf } from "./subjects.js";

export const describeCompilation = ({ ordinal, cause, location }: Compilation): string =>
  `compile ${ordinal}${location ? `, called at ${location}` : ""}: ${cause}`;

/** Says why each compile of a jitted function happened, which operations share a kernel, and what kept others apart. */
export function explain(jitted: (...args: never[]) => unknown): string {
  const { name, programs, fallback } = subjectOf("explain", jitted);
  const { latest, log } = programs;
  if (fallback.cause) return `${name} runs in pieces, because of this:\n  ${fallback.cause}`;
  if (!latest) return `${name} has no program: it has not been called, or only inside another trace`;
  const steps = describeSteps(latest.instance.executable.plan);
  const listing = steps.flatMap((step) => {
    const reads = step.after.length > 0 ? `, from ${step.after.map((number) => `#${number}`).join(" ")}` : "";
    const details = [...callsByLine(step), ...(step.reason ? [`stored because ${step.reason}`] : [])];
    const lines = [`#${step.number} ${step.kind}: ${step.results}${reads}`, ...details.map((line) => `    ${line}`)];
    return lines.map((line) => "  ".repeat(step.depth + 1) + line);
  });
  return [
    `${name}:`,
    ...log.entries.map((entry) => `  ${describeCompilation(entry)}`),
    ...(log.reuses
      ? [`  traced ${log.reuses.count} more times with no compile, last because ${log.reuses.latest.cause}`]
      : []),
    "",
    `The last call ran the program of compile ${latest.compilation?.ordinal}: ${tally(steps)}.`,
    ...listing,
  ].join("\n");
}
