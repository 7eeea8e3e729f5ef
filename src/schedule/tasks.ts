// Turns the nodes that get a buffer into units of work: kernels, library calls and control flow.

import { memoized, unique } from "../base/arrays.js";
import { type Count, is, type Node } from "../ir/node.js";
import { strideAlong } from "../kernel/merge-axes.js";
import type { Nest } from "../kernel/nest.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import { hasBodies } from "../transforms/control-flow.js";
import { Draft, type Supplier } from "./draft.js";
import { type Buffered, countsOf, hasKernel } from "./fusion.js";
import { sourcesOf } from "./strides.js";

export interface Task {
  readonly node: Node;
  /** The nodes whose buffers it fills. */
  readonly targets: readonly Node[];
  readonly nest?: Nest;
  /** The nodes whose buffers it reads, `base` among them. */
  readonly reads: readonly Node[];
  /** The node that it changes some elements of. */
  readonly base?: Node;
  readonly counts: readonly Count[];
}

const MOST_TARGETS = 16;
const MOST_EXPRESSIONS = 400;
const MOST_REPEATED_EXPRESSIONS = 24;
/** How many earlier kernels a new one is tried against. */
const MERGE_WINDOW = 32;

export const needsOf = (task: Task): Node[] => [...task.reads, ...task.counts.map((count) => count.node)];

export const isGiven = (node: Node): boolean => node.primitive === P.INPUT || node.primitive === P.CONSTANT;

/** Whether `nest` reads `source` nowhere but at the very element that it writes of `target`. */
export function readsOnlyWhatItWrites(nest: Nest, source: Node, target: Node): boolean {
  const written = nest.collides ? undefined : nest.stores.find((store) => store.target === target)?.index;
  return nest.expressions.every(({ form }) => {
    if ((form.kind !== "load" && form.kind !== "search") || form.source !== source) return true;
    return form.kind === "load" && written !== undefined && S.same(form.index, written);
  });
}

/** How many axes are rows in the kernel of `targets`, if a reduction has a say in that. */
const rowCountOf = (targets: readonly Node[], buffered: Map<Node, Buffered>): number | undefined =>
  targets.map((target) => buffered.get(target)?.rowCount).find((count) => count !== undefined);

/** The tasks that `kept` and the checks need, in an order that they can run in. */
export function gatherTasks(buffered: Map<Node, Buffered>, needed: readonly Node[]): Task[] {
  const formed = new Map<Node, Task>();
  /** For each node that is computed where it is read, the first targets of those kernels. */
  const inliners = new Map<Node, Node[]>();

  function lower(targets: readonly Node[]): Nest {
    const supplier: Supplier = {
      supply(node, request) {
        if (buffered.has(node) && !targets.includes(node)) return request.draft.load(node, request);
        memoized(inliners, node, () => []).push(targets[0]);
        return request.draft.inline(node, request);
      },
      needInMemory: () => {},
    };
    const draft = new Draft(supplier, rowCountOf(targets, buffered));
    for (const target of targets) draft.compute(target);
    return draft.finish();
  }

  function kernelTask(targets: readonly Node[]): Task {
    const [node] = targets;
    const base = node.primitive.overwrites ? P.withoutReshapes(node.operands[0]) : undefined;
    let nest = lower(targets);
    if (base && !readsOnlyWhatItWrites(nest, base, node)) {
      // What the write computes from the old values is computed first, so that it can still be done in place.
      // It keeps the write's rows, since any reduction in it was fused on those.
      const staged = { reason: "it reads what its reader overwrites", rowCount: buffered.get(node)?.rowCount };
      for (const operand of node.operands.slice(1)) {
        if (buffered.has(operand) || !loads(operand, base, buffered)) continue;
        buffered.set(operand, staged);
        for (const outdated of inliners.get(operand) ?? []) formed.delete(outdated);
      }
      nest = lower(targets);
    }
    const loaded = nest.expressions.flatMap(({ form }) =>
      form.kind === "load" || form.kind === "search" ? (form.source as Node) : [],
    );
    const counts = unique(countsOf([...nest.indices, ...targets.flatMap((target) => target.shape)]));
    return { node, targets, nest, base, counts, reads: unique([...loaded, ...(base ? [base] : [])]) };
  }

  const results = new Map<Node, Node[]>();
  for (const node of buffered.keys()) if (is(node, P.RESULT)) memoized(results, node.operands[0], () => []).push(node);
  function callTask(node: Node): Task {
    const targets = results.get(node) ?? (is(node, P.REQUIRE) || hasBodies(node) ? [] : [node]);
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
    buffered,
  );
  return groups.map((group) => (group.length === 1 ? group[0] : kernelTask(group.map(({ node }) => node))));
}

/** Whether computing `node` where it is read would load `source`. */
function loads(node: Node, source: Node, buffered: Map<Node, Buffered>): boolean {
  const seen = new Set([node]);
  for (const next of seen) if (!buffered.has(next)) for (const operand of next.operands) seen.add(operand);
  return seen.has(source);
}

const sizeOf = (tasks: readonly Task[]): number =>
  tasks.reduce((total, { nest }) => total + (nest?.expressions.length ?? 0), 0);

/** Whether `task` can compute `need`, another result of its kernel, in the very steps that read it. */
function canFollow({ node, nest, reads }: Task, need: Node): boolean {
  if (!nest || !reads.includes(need) || need.primitive === P.COUNT) return false;
  // `need` may come from a reduction, which runs once for its row, and so can't be under a guard that a loop varies.
  const isGuarded = nest.expressions.some(({ form }) => form.kind === "load" && form.source === need && form.guard);
  return !isGuarded && readsOnlyWhatItWrites(nest, need, node);
}

/** Whether a kernel without reductions is small and reads along its last axis, so that each loop of a row can repeat it. */
function suitsRows({ nest }: Task): boolean {
  if (!nest || nest.expressions.length > MOST_REPEATED_EXPRESSIONS) return false;
  const last = nest.rows.at(-1);
  const isAlong = (index: S.Size) => !last || [0, 1].includes(strideAlong(index, last) as number);
  return nest.expressions.every(({ form }) => form.kind !== "search" && (form.kind !== "load" || isAlong(form.index)));
}

/** Whether the tasks all have the same rows, but for those that can take any. */
function agreeOnRows(tasks: readonly Task[], buffered: Map<Node, Buffered>): boolean {
  const rowCount = rowCountOf(
    tasks.map(({ node }) => node),
    buffered,
  );
  return tasks.every((task) => {
    const own = buffered.get(task.node)?.rowCount;
    return own === rowCount || (own === undefined && suitsRows(task));
  });
}

/**
 * Kernels of one shape become one that has several results if they read the same data, if one reads the other element
 * by element, or if they give single numbers.
 */
function groupSiblings(tasks: readonly Task[], buffered: Map<Node, Buffered>): Task[][] {
  const groups: Task[][] = [];
  const open = new Map<string, Task[][]>();
  const positions = new Map<Node, number>();
  for (const task of tasks) {
    const { node } = task;
    const comesInTime = (need: Node, position: number) =>
      (positions.get(need) ?? -1) < position || (positions.get(need) === position && canFollow(task, need));
    const kind = `${node.device} ${node.shape.map(S.keyOf)}`;
    const candidates = node.primitive.element ? memoized(open, kind, () => []) : [];
    const isRelated = (other: Task) =>
      node.shape.length === 0 || [other.node, ...other.reads].some((read) => task.reads.includes(read));
    const group = candidates.findLast(
      (members) =>
        members.length < MOST_TARGETS &&
        sizeOf([...members, task]) <= MOST_EXPRESSIONS &&
        members.some(isRelated) &&
        agreeOnRows([...members, task], buffered) &&
        needsOf(task).every((need) => comesInTime(need, positions.get(members[0].node) as number)),
    );
    if (group) group.push(task);
    else if (candidates.push(groups[groups.push([task]) - 1]) > MERGE_WINDOW) candidates.shift();
    for (const target of task.targets)
      positions.set(target, group ? (positions.get(group[0].node) as number) : groups.length - 1);
  }
  return groups;
}
