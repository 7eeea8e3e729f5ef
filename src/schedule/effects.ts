// Schedules the chain of effects (`primitives/effects.ts`), so that no write is made after a check has failed.
//
// A kernel goes on past a failed check, so one that comes before a write is split off into a kernel that runs first.
// A CPU then throws before the write. A GPU, which the host does not wait for, skips the kernel that would make it.

import { isFloat } from "../base/dtype.js";
import { is, isToken, type Node, type TraceParts } from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import type { Trace } from "../ir/trace.js";
import * as P from "../primitives/index.js";
import type { BufferId } from "./plan.js";
import { isGiven, needsOf, type Task } from "./task.js";

/** What the chain of tokens says: the checks in order, and for each input how many of them come before its write. */
function turnsOf({ inputs, writes, effects }: TraceParts): { checks: Node[]; checksBefore: number[] } {
  const checks: Node[] = [];
  const turns = new Map<Node, number>();
  for (const { primitive, operands } of P.linksTo(effects)) {
    if (primitive === P.RUN) checks.push(operands[1]);
    else turns.set(operands[1], checks.length);
  }
  return { checks, checksBefore: inputs.map((input, i) => (writes[i] && turns.get(input)) ?? 0) };
}

/** Each check that comes before a write leaves its readers' kernels for one of its own, which stores its condition. */
export function splitOffChecks(trace: Trace): Trace {
  const { checks, checksBefore } = turnsOf(trace.parts);
  const early = new Set(checks.slice(0, Math.max(0, ...checksBefore)));
  if (early.size === 0) return trace;
  const alone = new Map<Node, Node>();
  const rewrite: Rewrite = new Rewrite((node, original) => {
    const check = is(original, P.RUN) && alone.get(original.operands[1]);
    if (check) return P.thenRun(rewrite.node(original.operands[0]), check);
    if (!early.has(original) || !is(node, P.CHECK)) return undefined;
    const [value, ok, witness] = node.operands;
    alone.set(original, P.check(ok, ok, node.attributes.message, witness));
    return value;
  });
  return rewrite.trace(trace, trace.title);
}

/** Input-output aliasing: an input's new value, and the partial writes that lead to it, can live in its buffer. */
function findAliases({ nodes, parts: { writes, outputs } }: Trace): Map<Node, BufferId> {
  const aliases = new Map<Node, BufferId>();
  const results = new Set(outputs);
  for (const [position, value] of writes.entries()) if (value) aliases.set(value, position);
  for (const [position, value] of writes.entries()) {
    for (let node = value; node?.primitive.overwrites; ) {
      node = P.withoutReshapes(node.operands[0]);
      if (isGiven(node) || aliases.has(node) || results.has(node)) break;
      aliases.set(node, position);
    }
  }
  // A skipped write leaves old elements, of which the bounds that kernels rely on for indices and masks need not hold.
  for (const node of aliases.size > 0 ? nodes : []) {
    const { primitive, operands } = node;
    if (primitive === P.RESHAPE || isToken(node)) continue;
    for (const operand of operands.slice(primitive.overwrites ? 1 : 0).map(P.withoutReshapes))
      if (!isFloat(operand.dtype) && !operand.primitive.overwrites) aliases.delete(operand);
  }
  return aliases;
}

/** The ids of the nodes that can make `task` fail. */
export const checksIn = ({ node, nest }: Task): number[] =>
  nest ? nest.expressions.flatMap(({ form }) => (form.kind === "checked" ? form.site.id : [])) : [node.id];

export class Effects {
  /** The input whose buffer a value is best computed into. */
  readonly aliases: ReadonlyMap<Node, BufferId>;
  readonly checks: readonly Node[];
  readonly #writes: TraceParts["writes"];
  /** For each input, how many of the checks come before its write. */
  readonly #turns: readonly number[];
  /** The place of each check among all, by its id. */
  readonly #places: ReadonlyMap<number, number>;

  constructor(trace: Trace) {
    this.aliases = findAliases(trace);
    ({ checks: this.checks, checksBefore: this.#turns } = turnsOf(trace.parts));
    this.#writes = trace.parts.writes;
    this.#places = new Map(this.checks.map(({ id }, place): [number, number] => [id, place]).reverse());
  }

  /** The checks that must have run before `value` is written to its input. */
  awaitedBy(value: Node): readonly Node[] {
    return this.checks.slice(0, this.#checksBefore(value));
  }

  /** Whether it is harmless to skip these tasks: they fail no check, and leave no index or mask unwritten for others. */
  canBeSkipped(tasks: readonly Task[]): boolean {
    const isSafe = (target: Node) => isFloat(target.dtype) || this.aliases.has(target);
    // A library call can't be skipped.
    const isPlain = (task: Task) => (task.nest ? checksIn(task).length === 0 : task.node.primitive === P.COPY);
    return tasks.every((task) => isPlain(task) && task.targets.every(isSafe));
  }

  /** Whether the writes among these tasks could still be made in place if all were one kernel. */
  canShareKernel(tasks: readonly Task[]): boolean {
    const turns = new Set(tasks.flatMap(({ node }) => (this.aliases.has(node) ? this.#checksBefore(node) : [])));
    return turns.size === 0 || (turns.size === 1 && this.canBeSkipped(tasks));
  }

  /** `tasks`, with each effect and what it needs pulled ahead of the effects that follow it, where its needs allow. */
  inOrder(tasks: readonly Task[]): readonly Task[] {
    const { checks } = this;
    if (checks.length === 0 || this.aliases.size === 0) return tasks;
    const producers = new Map(tasks.flatMap((task) => [task.node, ...task.targets].map((node) => [node, task])));
    const positions = new Map(tasks.map((task, position) => [task, position]));
    const tasksOf = (nodes: readonly Node[]) => nodes.flatMap((node) => producers.get(node) ?? []);
    const earlierEffects = (task: Task): Task[] => {
      const place = Math.min(...checksIn(task).map((id) => this.#places.get(id) ?? Infinity));
      const awaited = Math.max(0, ...task.targets.map((target) => this.#checksBefore(target)));
      const written = place < Infinity ? this.#writes.filter((_, input) => this.#turns[input] <= place) : [];
      return tasksOf([...checks.slice(0, awaited), ...written.filter((value) => value !== undefined)]);
    };

    const [open, done] = [new Set<Task>(), new Set<Task>()];
    function visit(task: Task): void {
      if (done.has(task)) return;
      open.add(task);
      for (const effect of earlierEffects(task)) {
        const chain = new Set(done.has(effect) ? [] : [effect]);
        for (const link of chain) for (const need of tasksOf(needsOf(link))) if (!done.has(need)) chain.add(need);
        if ([...open].some((waiting) => chain.has(waiting))) continue;
        for (const link of [...chain].sort((a, b) => (positions.get(a) as number) - (positions.get(b) as number)))
          visit(link);
      }
      open.delete(task);
      done.add(task);
    }
    for (const task of tasks) visit(task);
    return [...done];
  }

  #checksBefore(value: Node): number {
    const input = this.aliases.get(value);
    return input === undefined ? 0 : this.#turns[input];
  }
}
