// The steps of a plan in the user's terms.

import { unique } from "../base/arrays.js";
import type { Node, Origin } from "../ir/node.js";
import { formatType } from "../ir/print.js";
import type { Plan, Step } from "../schedule/plan.js";

const KINDS = {
  launch: "kernel",
  copy: "copy",
  require: "check of sizes",
  cond: "branch",
  while: "loop",
} as const;

export interface Described {
  readonly step: Step;
  readonly plan: Plan;
  /** Counts from 1, through the steps of branches and loops too. */
  readonly number: number;
  /** How many branches and loops it is in. */
  readonly depth: number;
  readonly kind: string;
  readonly results: string;
  /** The user's calls that it does some of. */
  readonly calls: readonly Origin[];
  /** The line of the last of them. */
  readonly location: string | undefined;
  /** Why its results are stored, rather than computed by what reads them. */
  readonly reason: string | undefined;
  /** The steps whose results it reads. */
  readonly after: readonly number[];
}

/** What a step computes on the way to its targets, in order. */
function nodesOf({ work }: Step, plan: Plan): Node[] {
  const nodes = new Set(work.targets);
  for (const node of nodes)
    for (const operand of node.operands) if (!plan.materialized.has(operand)) nodes.add(operand);
  return [...nodes].sort((a, b) => a.id - b.id);
}

export function describeSteps(plan: Plan, described: Described[] = [], depth = 0): Described[] {
  const makers = new Map<Node, number>();
  const results = new Set([...plan.trace.parts.outputs, ...plan.trace.parts.writes]);
  for (const step of plan.steps) {
    const { action, work } = step;
    // Views and fills do no work, and one of them may serve calls that have nothing else in common.
    const working = nodesOf(step, plan).filter((node) => node.primitive.cost !== 0 || work.targets.includes(node));
    const calls = unique(working.flatMap(({ origin }) => origin ?? []));
    const reasons = work.targets.map((node) =>
      results.has(node) ? "it is a result" : plan.materialized.get(node)?.reason,
    );
    const number = described.length + 1;
    described.push({
      step,
      plan,
      number,
      depth,
      kind: action.kind === "call" ? action.name : KINDS[action.kind],
      results: unique((work.targets.length > 0 ? work.targets : work.reads).map(formatType)).join(", "),
      calls,
      location: calls.findLast(({ location }) => location)?.location,
      reason: unique(reasons.filter(Boolean)).join("; ") || undefined,
      after: unique(work.reads.flatMap((node) => makers.get(node) ?? [])),
    });
    for (const target of work.targets) makers.set(target, number);
    if ("bodies" in action) for (const body of action.bodies) describeSteps(body, described, depth + 1);
  }
  return described;
}

/** Its calls by line: `add, relu at model.ts:12`. */
export function callsByLine({ calls }: Described): string[] {
  return unique(calls.map(({ location }) => location)).map((line) => {
    const operators = unique(calls.filter(({ location }) => location === line).map(({ operator }) => operator));
    return operators.join(", ") + (line ? ` at ${line}` : "");
  });
}

/** How many there are of each kind. */
export const tally = (steps: readonly Described[]): string =>
  unique(steps.map(({ kind }) => kind))
    .map((kind) => `${steps.filter((step) => step.kind === kind).length} × ${kind}`)
    .join(", ") || "nothing to run";
