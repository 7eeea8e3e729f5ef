// Tasks run in the program's own order, with two exceptions. Counts that can be computed together are, so that one
// wait reads them all. And those that read a value go before the task that overwrites it, which then needs no copy.

import { memoized } from "../base/arrays.js";
import type { Node } from "../ir/node.js";
import * as P from "../primitives/index.js";
import { needsOf, type Task } from "./task.js";

/** How long a chain of tasks may be pulled forward, and from how many counts ahead. */
const LONGEST_PULL = 6;
const COUNTS_AHEAD = 256;

const givesCount = (task: Task): boolean => task.targets.some((target) => target.primitive === P.COUNT);

export function order(tasks: readonly Task[], overwrittenBy: (task: Task) => readonly Node[]): Task[] {
  const producers = new Map(tasks.flatMap((task) => task.targets.map((target) => [target, task])));
  const readers = new Map<Node, Task[]>();
  for (const task of tasks) for (const read of task.reads) memoized(readers, read, () => []).push(task);
  const done = new Set<Task>();
  const awaited = (task: Task) =>
    needsOf(task)
      .flatMap((need) => producers.get(need) ?? [])
      .filter((other) => !done.has(other));

  /** The pending tasks that `task` needs, and then itself. There is none if they include a count, a write or `barred`. */
  function chainTo(task: Task, barred: Task, room = LONGEST_PULL): Task[] | undefined {
    const chain: Task[] = [];
    for (const other of awaited(task)) {
      const movable = room > 0 && other !== barred && !givesCount(other) && overwrittenBy(other).length === 0;
      const before = movable ? chainTo(other, barred, room - 1) : undefined;
      if (!before) return undefined;
      chain.push(...before);
    }
    return [...chain, task];
  }

  // A requirement on counts comes before anything that could rely on it.
  let requirements = tasks.filter((task) => task.node.primitive === P.REQUIRE);
  function run(batch: readonly Task[]): void {
    for (const task of batch) done.add(task);
    for (const task of requirements) if (awaited(task).length === 0) done.add(task);
    requirements = requirements.filter((task) => !done.has(task));
  }

  const counting = tasks.filter(givesCount);
  run([]);
  for (const task of tasks) {
    if (done.has(task)) continue;
    const rivals = overwrittenBy(task).flatMap((node) => readers.get(node) ?? []);
    const ahead = givesCount(task) ? counting.slice(counting.indexOf(task)).slice(0, COUNTS_AHEAD) : [];
    const pulled = [...rivals, ...ahead].filter((other) => other !== task && !done.has(other));
    run([...pulled.flatMap((other) => chainTo(other, task) ?? []), task]);
  }
  return [...done];
}
