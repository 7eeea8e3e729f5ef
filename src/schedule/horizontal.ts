// Horizontal fusion. Among neighbouring pointwise kernels that don't depend on each other, such as an optimizer's, those
// that do the same work are put side by side. They share one kernel whatever their sizes, and on a GPU one launch.

import { memoized } from "../base/arrays.js";
import type { Node } from "../ir/node.js";
import type { Expression } from "../kernel/expression.js";
import * as S from "../sizes/index.js";
import type { Task } from "./task.js";

/** Fewer are better off with their sizes written into their code. */
const FEWEST_REPEATS = 4;

/** What a kernel does, apart from its sizes and numbers, if it goes straight through its tensors and has no checks. */
function workOf({ nest, targets, counts, finishes, isPrologue }: Task): string | undefined {
  if (!nest || finishes || isPrologue || counts.length > 0 || !targets.every(({ primitive }) => primitive.element))
    return undefined;
  const { rows, expressions, stores } = nest;
  const flat = S.flattenIndex(
    rows.map(({ size }) => size),
    rows.map(({ extent }) => extent),
  );
  const places = new Map(expressions.map((expression, place) => [expression, place]));
  const describe = ({ type, form }: Expression): string | undefined => {
    if (form.kind === "apply") return `${form.op} ${type} ${form.operands.map((operand) => places.get(operand))}`;
    if (form.kind !== "load")
      return form.kind === "constant" || form.kind === "real" ? `${form.kind} ${type}` : undefined;
    const isPlain = !form.guard && (form.index === 0 || S.same(form.index, flat));
    return isPlain ? `load ${(form.source as Node).dtype} ${form.index === 0}` : undefined;
  };
  const steps = expressions.map(describe);
  const results = stores.map(({ value }, i) => `${targets[i].dtype} ${places.get(value)}`);
  return rows.length === 0 || steps.includes(undefined) ? undefined : `${targets[0].device} ${steps} ${results}`;
}

export function withRepeatsTogether(tasks: readonly Task[], overwrittenBy: (task: Task) => readonly Node[]): Task[] {
  const ordered: Task[] = [];
  /** The present run of independent tasks, and what they read and compute. */
  let [run, alike, read, computed] = [[] as Task[], new Map<string, Task[]>(), new Set<Node>(), new Set<Node>()];

  function endRun(): void {
    if (run.length === 0) return;
    const repeats = new Set([...alike.values()].filter(({ length }) => length >= FEWEST_REPEATS).flat());
    for (const task of run) if (!repeats.has(task)) ordered.push(task);
    for (const task of repeats) ordered.push({ ...task, isRepeated: true });
    [run, alike, read, computed] = [[], new Map(), new Set(), new Set()];
  }

  for (const task of tasks) {
    const work = workOf(task);
    if (!work || task.reads.some((node) => computed.has(node)) || overwrittenBy(task).some((node) => read.has(node)))
      endRun();
    (work ? run : ordered).push(task);
    if (!work) continue;
    memoized(alike, work, () => []).push(task);
    for (const node of task.reads) read.add(node);
    for (const node of task.targets) computed.add(node);
  }
  endRun();
  return ordered;
}
