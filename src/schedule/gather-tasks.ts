// Turns the nodes that get a buffer into units of work: kernels, calls and control flow.

import { memoized, unique } from "../base/arrays.js";
import { is, type Node } from "../ir/node.js";
import type { Nest } from "../kernel/nest.js";
import { sourcesOf } from "../passes/strides.js";
import * as P from "../primitives/index.js";
import { hasBodies } from "../transforms/control-flow.js";
import type { Effects } from "./effects.js";
import { countsOf, hasKernel, type Materialization } from "./fusion.js";
import { KernelBuilder, type OperandResolver, widestFirst } from "./kernel-builder.js";
import { groupSiblings } from "./siblings.js";
import { baseOf, isGiven, needsOf, readsOnlyWhatItWrites, rowCountOf, type Task } from "./task.js";

/** Equal fills are one node, so one that is stored as a write's base may have other readers. They need not load it. */
const isFill = (node: Node): boolean => P.repeatedBy(node)?.primitive === P.SCALAR;

/** The tasks that `kept` and the checks need, in an order that they can run in. */
export function gatherTasks(
  materialized: Map<Node, Materialization>,
  needed: readonly Node[],
  effects: Effects,
): Task[] {
  const formed = new Map<Node, Task>();
  /** For each node that is computed where it is read, the first targets of those kernels. */
  const inliners = new Map<Node, Node[]>();

  function lower(targets: readonly Node[], rowCount: number | undefined): Nest {
    const resolver: OperandResolver = {
      resolve(node, request) {
        const isLoaded = materialized.has(node) && !targets.includes(node) && !isFill(node);
        if (isLoaded) return request.builder.load(node, request);
        memoized(inliners, node, () => []).push(targets[0]);
        return request.builder.inline(node, request);
      },
      needInMemory: () => {},
    };
    const builder = new KernelBuilder(resolver, rowCount);
    for (const target of widestFirst(targets)) builder.compute(target);
    return builder.finish();
  }

  function kernelTask(targets: readonly Node[], rowCount = rowCountOf(targets, materialized)): Task {
    const [node] = targets;
    const base = baseOf(node);
    let nest = lower(targets, rowCount);
    if (base && !readsOnlyWhatItWrites(nest, base, node)) {
      // What the write computes from the old values is computed first, so that it can still be done in place.
      // It keeps the write's rows, since any reduction in it was fused on those.
      const staged = { reason: "it reads what its reader overwrites", rowCount: materialized.get(node)?.rowCount };
      for (const operand of node.operands.slice(1)) {
        if (materialized.has(operand) || !loads(operand, base, materialized)) continue;
        materialized.set(operand, staged);
        for (const outdated of inliners.get(operand) ?? []) formed.delete(outdated);
      }
      nest = lower(targets, rowCount);
    }
    const loaded = nest.expressions.flatMap(({ form }) =>
      form.kind === "load" || form.kind === "search" ? (form.source as Node) : [],
    );
    const counts = unique(countsOf([...nest.indices, ...targets.flatMap((target) => target.shape)]));
    return { node, targets, nest, base, counts, reads: unique([...loaded, ...(base ? [base] : [])]) };
  }

  const results = new Map<Node, Node[]>();
  for (const node of materialized.keys())
    if (is(node, P.RESULT)) memoized(results, node.operands[0], () => []).push(node);
  function callTask(node: Node): Task {
    // A routine writes all of its results, read or not.
    const targets = is(node, P.REQUIRE) || hasBodies(node) ? (results.get(node) ?? []) : P.resultsOf(node);
    const counts = unique([...node.counts, ...countsOf([node, ...node.operands].flatMap(({ shape }) => shape))]);
    return { node, targets, counts, reads: unique(sourcesOf(node)) };
  }

  function gather(): Task[] {
    const tasks: Task[] = [];
    const pending = new Set(needed);
    for (const node of pending) {
      if (is(node, P.RESULT)) pending.add(node.operands[0]);
      if (isGiven(node) || is(node, P.RESULT)) continue;
      const task = memoized(formed, node, () => (hasKernel(node) ? kernelTask([node]) : callTask(node)));
      tasks.push(task);
      for (const need of needsOf(task)) pending.add(need);
    }
    // A task that was formed before a value was staged does not know that it now reads it.
    return tasks.every((task) => formed.get(task.node) === task) ? tasks : gather();
  }

  const groups = groupSiblings(
    gather().sort((a, b) => a.node.id - b.node.id),
    materialized,
    effects,
  );
  // What only its own kernel reads by now needs no memory after all.
  const wanted = new Set(needed);
  for (const group of groups)
    for (const need of group.flatMap(needsOf)) if (!group.some(({ node }) => node === need)) wanted.add(need);
  return groups.map((group) => {
    if (group.length === 1) return group[0];
    const members = group.map(({ node }) => node);
    const rowCount = rowCountOf(members, materialized);
    for (const node of members) if (!wanted.has(node)) materialized.delete(node);
    return kernelTask(
      members.filter((node) => wanted.has(node)),
      rowCount,
    );
  });
}

/** Whether computing `node` where it is read would load `source`. */
function loads(node: Node, source: Node, materialized: Map<Node, Materialization>): boolean {
  const seen = new Set([node]);
  for (const next of seen) if (!materialized.has(next)) for (const operand of next.operands) seen.add(operand);
  return seen.has(source);
}
