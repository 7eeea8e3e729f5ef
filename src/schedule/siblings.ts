// Sibling fusion: finds the kernels that are better as one with several results.

import { memoized } from "../base/arrays.js";
import type { Node } from "../ir/node.js";
import { flatIndexOf, type LoopAxis } from "../kernel/expression.js";
import { strideAlong } from "../kernel/merge-axes.js";
import type { Nest } from "../kernel/nest.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import type { Effects } from "./effects.js";
import type { Materialization } from "./fusion.js";
import { long, widestFirst } from "./kernel-builder.js";
import { needsOf, rowCountOf, type Task } from "./task.js";

const MOST_TARGETS = 16;
const MOST_EXPRESSIONS = 400;
/** The size limit for a pointwise kernel that joins one with reductions, since each of its loops may repeat that work. */
const MOST_REPEATED_EXPRESSIONS = 24;
/** How many earlier kernels a new one is tried against. */
const MERGE_WINDOW = 32;

const sizeOf = (tasks: readonly Task[]): number =>
  tasks.reduce((total, { nest }) => total + (nest?.expressions.length ?? 0), 0);

const isOpenTo = (first: Node, other: Node): boolean =>
  Boolean(first.primitive.element && other.primitive.element) && first.device === other.device;

const extentsOf = (axes: readonly LoopAxis[]): S.Shape => axes.map(({ extent }) => extent);

/** The flat indices of a tensor of `shape` that belong to a step of `nest`, or to its row. */
function ownIndices({ rows, inner, loops }: Nest, shape: S.Shape): S.Size[] {
  const ways = [[...rows, ...inner].slice(0, long(shape).length), ...loops.slice(1).map((loop) => [...rows, ...loop])];
  return ways.filter((axes) => S.sameShape(extentsOf(axes), long(shape))).map(flatIndexOf);
}

/** Whether `task` can compute `need`, another result of its kernel, in the very steps that read it. */
function canFollow({ nest, reads }: Task, need: Node): boolean {
  if (!nest || !reads.includes(need) || need.primitive === P.COUNT) return false;
  const own = ownIndices(nest, need.shape);
  // `need` may come from a reduction, which runs once for its row, and so can't be under a guard that a loop varies.
  return nest.expressions.every(({ form }) => {
    if ((form.kind !== "load" && form.kind !== "search") || form.source !== need) return true;
    return form.kind === "load" && !form.guard && own.some((index) => S.same(index, form.index));
  });
}

const readsAlong = ({ expressions }: Nest, axis: LoopAxis | undefined): boolean =>
  expressions.every(({ form }) =>
    form.kind === "load" ? !axis || [0, 1].includes(strideAlong(form.index, axis) as number) : form.kind !== "search",
  );

/** Whether a kernel without reductions is small and reads along its last axis, so that each loop of a row can repeat it. */
const suitsRows = (nest: Nest): boolean =>
  nest.expressions.length <= MOST_REPEATED_EXPRESSIONS && readsAlong(nest, nest.rows.at(-1));

/** Whether each reduction of `nest` runs along a row of `extents` in memory, as a loop that stores the row would. */
const reducesRows = (nest: Nest, extents: S.Shape): boolean =>
  nest.reductions.every(
    ({ form }) =>
      form.kind === "reduce" && S.sameShape(extentsOf(form.over), extents) && readsAlong(nest, form.over.at(-1)),
  );

/**
 * Whether the tasks all have the same rows, except small pointwise ones, which fit any. Each has the shape of the widest,
 * or gives a statistic of its rows.
 */
function agreeOnRows(tasks: readonly Task[], materialized: Map<Node, Materialization>): boolean {
  const nodes = tasks.map(({ node }) => node);
  const [rowCount, widest] = [rowCountOf(nodes, materialized), long(widestFirst(nodes)[0].shape)];
  const hasRows = Boolean(rowCount) && tasks.some(({ nest }) => nest?.reductions.length);
  const isStatistic = (nest: Nest, shape: S.Shape) =>
    hasRows && S.sameShape(shape, widest.slice(0, rowCount)) && reducesRows(nest, widest.slice(rowCount));
  return tasks.every(({ node, nest }) => {
    const [own, shape] = [materialized.get(node)?.rowCount, long(node.shape)];
    if (!nest || !(S.sameShape(shape, widest) || isStatistic(nest, shape))) return false;
    return own === rowCount || (own === undefined && suitsRows(nest));
  });
}

/**
 * Kernels of one shape become one that has several results if they read the same data, if one reads the other element
 * by element, or if they give single numbers. The statistics of rows join the kernels that write those or read them.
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
    const producer = groups[task.reads.reduce((last, read) => Math.max(last, positions.get(read) ?? -1), -1)];
    const group = (producer && isOpenTo(producer[0].node, node) ? [...candidates, producer] : candidates).findLast(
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
