// Fragments: pointwise kernels that join a call's step. An *epilogue* reads the call's result element by element, and a
// *prologue* computes an operand. A routine can run one on each block while that is in the cache, or have its library
// do the same work.

import { isFloat } from "../base/dtype.js";
import type { Node } from "../ir/node.js";
import { type Expression, flatIndexOf, type LoopAxis } from "../kernel/expression.js";
import { strideAlong } from "../kernel/merge-axes.js";
import type { Nest } from "../kernel/nest.js";
import { roundingOf, type ScalarOp } from "../kernel/scalar-ops.js";
import { sourcesOf } from "../passes/strides.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import type { BufferId, PlannedAddend } from "./plan.js";
import { needsOf, readsOnlyWhatItWrites, type Task } from "./task.js";

/** Whether each row of the kernel does nothing but compute the element at its own index, and all loads go in order. */
function isPointwise({ nest, targets }: Task): boolean {
  if (!nest || nest.reductions.length > 0 || !targets.every(({ primitive }) => primitive.element)) return false;
  if (!nest.stores.every(({ index, guard }) => !guard && S.same(index, flatIndexOf(nest.rows)))) return false;
  const last = nest.rows.at(-1);
  const isAlong = (index: S.Size) => !last || [0, 1].includes(strideAlong(index, last) as number);
  return nest.expressions.every(
    ({ form }) => form.kind !== "checked" && form.kind !== "search" && (form.kind !== "load" || isAlong(form.index)),
  );
}

function canFinish(kernel: Task, { targets }: Task): boolean {
  const [result] = targets;
  return (
    targets.length === 1 &&
    isFloat(result.dtype) &&
    result.device === kernel.node.device &&
    S.same(S.product(result.shape), S.product(kernel.node.shape)) &&
    readsOnlyWhatItWrites(kernel.nest as Nest, result, kernel.node)
  );
}

/** `tasks` in an order in which each fragment is marked, and is next to its call. Values that are `kept` outlive them. */
export function withFragments(
  tasks: readonly Task[],
  kept: readonly Node[],
  overwrites: (task: Task) => boolean,
): Task[] {
  // Nothing moves past these: work may rely on a requirement before it, and a write in place on the reads before it.
  const isBarrier = (task: Task) => task.node.primitive === P.REQUIRE || overwrites(task);
  return withPrologues(withEpilogues(tasks, isBarrier), kept, isBarrier);
}

function withPrologues(tasks: readonly Task[], kept: readonly Node[], isBarrier: (task: Task) => boolean): Task[] {
  const ordered: Task[] = [];

  /** The position of the kernel that can be the prologue of `call`, if there is one. */
  function findPrologue(call: Task): number | undefined {
    const operand = call.node.primitive.call?.boundBy?.(call.node);
    if (operand === undefined) return undefined;
    const others = sourcesOf(call.node);
    const [source] = others.splice(operand, 1);
    const position = ordered.findLastIndex(({ node }) => node === source);
    const kernel = ordered[position];
    if (!kernel || kernel.finishes || kernel.targets.length > 1 || kernel.counts.length > 0) return undefined;
    const isShared =
      [...kept, ...others].includes(source) || tasks.some((task) => task !== call && task.reads.includes(source));
    return isPointwise(kernel) && !isShared && !ordered.slice(position).some(isBarrier) ? position : undefined;
  }

  for (const task of tasks) {
    const position = findPrologue(task);
    if (position !== undefined) ordered.push({ ...ordered.splice(position, 1)[0], isPrologue: true });
    ordered.push(task);
  }
  return ordered;
}

function withEpilogues(tasks: readonly Task[], isBarrier: (task: Task) => boolean): Task[] {
  const ordered: Task[] = [];
  const producers = new Map<Node, Task>();

  /** Either the kernel moves up to the call, or the call down to the kernel. Says whether one could. */
  function join(kernel: Task, call: Task): boolean {
    const position = ordered.lastIndexOf(call);
    const between = ordered.slice(position + 1);
    if (between[0]?.finishes || between.some(isBarrier)) return false;
    const needs = (task: Task, other: Task) => needsOf(task).some((need) => other.targets.includes(need));
    const epilogue = { ...kernel, finishes: call.targets[0] };
    if (!between.some((other) => needs(kernel, other))) ordered.splice(position + 1, 0, epilogue);
    else if (between.some((other) => needs(other, call))) return false;
    else ordered.push(...ordered.splice(position, 1), epilogue);
    return true;
  }

  for (const task of tasks) {
    const calls = task.reads.flatMap((read) => producers.get(read) ?? []).sort((a, b) => b.node.id - a.node.id);
    const mayJoin = calls.length > 0 && isPointwise(task) && !isBarrier(task);
    if (!(mayJoin && calls.some((call) => canFinish(task, call) && join(task, call)))) ordered.push(task);
    if (task.node.primitive.call) producers.set(task.targets[0], task);
  }
  return ordered;
}

/** How a load at `index` walks its source, if that is in order along the last of `axes`, and the others don't move it. */
function walkOf(index: S.Size, axes: readonly LoopAxis[]): Pick<PlannedAddend, "offset" | "length"> | undefined {
  const first = axes.findIndex((axis) => strideAlong(index, axis) !== 0);
  if (first < 0) return undefined;
  const offset = S.sub(index, flatIndexOf(axes.slice(first)));
  const length = S.product(axes.slice(first).map(({ extent }) => extent));
  return typeof offset === "number" ? { offset, length } : undefined;
}

const operandsOf = ({ form }: Expression, op: ScalarOp | undefined): readonly Expression[] | undefined =>
  form.kind === "apply" && form.op === op ? form.operands : undefined;

/** What an epilogue adds to the result in place, if it does nothing else. A library may add that before it rounds. */
export function addendsOf(
  { nest, finishes, targets }: Task,
  bufferOf: (node: Node) => BufferId,
): PlannedAddend[] | undefined {
  const { rows, stores } = nest as Nest;
  const result = finishes as Node;
  if (targets.length > 1 || bufferOf(targets[0]) !== bufferOf(result)) return undefined;
  const termsOf = (value: Expression): Expression[] =>
    (operandsOf(value, roundingOf(result.dtype)) ?? operandsOf(value, "add"))?.flatMap(termsOf) ?? [value];
  const terms = termsOf(stores[0].value).map(({ form }) => form);
  const others = terms.filter((term) => term.kind !== "load" || term.source !== result);
  if (others.length !== terms.length - 1) return undefined;
  const addends: PlannedAddend[] = [];
  for (const term of others) {
    const walk = term.kind === "load" && !term.guard && walkOf(term.index, rows);
    if (!walk) return undefined;
    const source = term.source as Node;
    addends.push({ dtype: source.dtype, buffer: bufferOf(source), ...walk });
  }
  return addends;
}
