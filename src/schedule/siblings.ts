// Sibling fusion: finds the kernels that are better as one with several results.

import { memoized } from "../base/arrays.js";
import type { Node } from "../ir/node.js";
import { strideAlong } from "../kernel/merge-axes.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import type { Effects } from "./effects.js";
import type { Materialization } from "./fusion.js";
import { needsOf, readsOnlyWhatItWrites, rowCountOf, type Task } from "./task.js";

const MOST_TARGETS = 16;
const MOST_EXPRESSIONS = 400;
/** The size limit for a pointwise kernel that joins one with reductions, since each of its loops may repeat that work. */
const MOST_REPEATED_EXPRESSIONS = 24;
/** How many earlier kernels a new one is tried against. */
const MERGE_WINDOW = 32;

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

/** Whether the tasks all have the same rows, except small pointwise ones, which fit any. */
function agreeOnRows(tasks: readonly Task[], materialized: Map<Node, Materialization>): boolean {
  const rowCount = rowCountOf(
    tasks.map(({ node }) => node),
    materialized,
  );
  return tasks.every((task) => {
    const own = materialized.get(task.node)?.rowCount;
    return own === rowCount || (own === undefined && suitsRows(task));
  });
}

/**
 * Kernels of one shape become one that has several results if they read the same data, if one reads the other element
 * by element, or if they give single numbers.
 */
export function groupSiblings(
  tasks: readonly Task[],
  materialized: Map<Node, Materialization>,
  effects: Effects,
): Task[][] {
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
        agreeOnRows([...members, task], materialized) &&
        effects.canShareKernel([...members, task]) &&
        needsOf(task).every((need) => comesInTime(need, positions.get(members[0].node) as number)),
    );
    if (group) group.push(task);
    else if (candidates.push(groups[groups.push([task]) - 1]) > MERGE_WINDOW) candidates.shift();
    for (const target of task.targets)
      positions.set(target, group ? (positions.get(group[0].node) as number) : groups.length - 1);
  }
  return groups;
}
