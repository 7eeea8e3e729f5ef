// Horizontal fusion. Independent kernels that do the same work, such as an optimizer's, are put side by side. They share
// one kernel whatever their sizes, and on a GPU one launch.

import { memoized } from "../base/arrays.js";
import type { Node } from "../ir/node.js";
import { type Expression, flatIndexOf } from "../kernel/expression.js";
import { strideAlong } from "../kernel/merge-axes.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import { checksIn } from "./effects.js";
import type { Task } from "./task.js";

/** Fewer are better off with their sizes written into their code. */
const FEWEST_REPEATS = 4;

/**
 * What a kernel does, apart from its sizes and numbers, if it goes straight through its tensors and has no checks. An
 * update of an input may also read sums, as that of a bias does.
 */
function workOf({ nest, targets, counts, finishes, isPrologue }: Task, isUpdate: boolean): string | undefined {
  if (!nest || finishes || isPrologue || counts.length > 0 || (nest.reductions.length > 0 && !isUpdate))
    return undefined;
  const { rows, loops, expressions, stores } = nest;
  if (rows.length === 0 || !targets.every(({ primitive }) => primitive.element)) return undefined;
  const flat = flatIndexOf(rows);
  const patternOf = (index: S.Size): string | undefined => {
    if (index === 0 || S.same(index, flat)) return index === 0 ? "once" : "flat";
    const strides = loops.flat().map((axis) => strideAlong(index, axis));
    if (nest.reductions.length === 0 || strides.includes(undefined)) return undefined;
    return strides.map((stride) => (stride === 0 || stride === 1 ? stride : "far")).join();
  };
  const places = new Map(expressions.map((expression, place) => [expression, place]));
  const describe = ({ type, form }: Expression): string | undefined => {
    if (form.kind === "constant" || form.kind === "real") return `${form.kind} ${type}`;
    if (form.kind === "apply") return `${form.op} ${type} ${form.operands.map((operand) => places.get(operand))}`;
    if (form.kind === "reduce") return `reduce ${form.combiner} ${places.get(form.value)}`;
    const pattern = form.kind === "load" && !form.guard && patternOf(form.index);
    return pattern ? `load ${(form.source as Node).dtype} ${pattern}` : undefined;
  };
  const steps = expressions.map(describe);
  const results = stores.map(({ target, value }) => `${(target as Node).dtype} ${places.get(value)}`);
  return steps.includes(undefined) ? undefined : `${targets[0].device} ${steps} ${results}`;
}

/** Independent tasks that have been put off, by their work. */
class Waiting {
  readonly #alike = new Map<string, Task[]>();
  readonly #read = new Set<Node>();
  readonly #computed = new Set<Node>();
  /** Only updates of inputs wait for other kinds of work. To put off anything else would keep more memory in use. */
  areUpdates = true;

  add(task: Task, work: string, isUpdate: boolean): void {
    memoized(this.#alike, work, () => []).push(task);
    for (const node of task.reads) this.#read.add(node);
    for (const node of task.targets) this.#computed.add(node);
    this.areUpdates &&= isUpdate;
  }

  precede({ reads }: Task, overwritten: readonly Node[]): boolean {
    return reads.some((node) => this.#computed.has(node)) || overwritten.some((node) => this.#read.has(node));
  }

  get tasks(): Task[] {
    return [...this.#alike.values()].flatMap((tasks) =>
      tasks.length < FEWEST_REPEATS ? tasks : tasks.map((task) => ({ ...task, isRepeated: true })),
    );
  }
}

/** Whether a task may throw, so that no write may pass it. A branch or a loop may hold checks. */
const mayFail = (task: Task): boolean =>
  task.nest ? checksIn(task).length > 0 : !task.node.primitive.call && task.node.primitive !== P.COPY;

export function withRepeatsTogether(
  tasks: readonly Task[],
  overwrittenBy: (task: Task) => readonly Node[],
): readonly Task[] {
  if (tasks.length < FEWEST_REPEATS) return tasks;
  const works = tasks.map((task) => workOf(task, overwrittenBy(task).length > 0));
  const counts = new Map<string | undefined, number>();
  for (const work of works) counts.set(work, (counts.get(work) ?? 0) + 1);

  const steps: (readonly Task[])[] = [];
  let waiting = new Waiting();
  for (const [i, task] of tasks.entries()) {
    const [work, overwritten] = [(counts.get(works[i]) as number) >= FEWEST_REPEATS && works[i], overwrittenBy(task)];
    const isJoined = task.finishes || tasks[i - 1]?.isPrologue;
    if (waiting.precede(task, overwritten) || (!work && (!waiting.areUpdates || mayFail(task)))) {
      // Nothing comes between a call and its prologue or epilogue.
      steps.splice(isJoined ? -1 : steps.length, 0, waiting.tasks);
      waiting = new Waiting();
    }
    if (work) waiting.add(task, work, overwritten.length > 0);
    else steps.push([...((isJoined && steps.pop()) || []), task]);
  }
  return [...steps.flat(), ...waiting.tasks];
}
