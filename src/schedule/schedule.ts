// From a trace to a plan: prepare it, fuse, form tasks, order them, place their results, and emit kernels.

import { memoized, unique } from "../base/arrays.js";
import type { Device } from "../base/device.js";
import type { Signature } from "../device/routine.js";
import { Argument, Count, is, type Node, type TupleType } from "../ir/node.js";
import { Trace } from "../ir/trace.js";
import type { EmitContext } from "../kernel/emit.js";
import type { KernelHistory } from "../kernel/generalize.js";
import type { Nest } from "../kernel/nest.js";
import { type BufferView, inMemory, operandsInMemory, sourcesOf } from "../passes/strides.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import * as M from "../sizes/index-map.js";
import { hasBodies, isLoop } from "../transforms/control-flow.js";
import { Buffers, bytesOf } from "./buffers.js";
import { Effects } from "./effects.js";
import { addendsOf, withFragments } from "./fragments.js";
import { countsOf, fuse } from "./fusion.js";
import { gatherTasks } from "./gather-tasks.js";
import { withRepeatsTogether } from "./horizontal.js";
import { order } from "./order.js";
import type { Action, ActionOf, BufferId, Plan, PlannedLaunch, PlannedTensor, Step, Work } from "./plan.js";
import { prepare } from "./prepare.js";
import type { Task } from "./task.js";

/** What the scheduler needs from the folders below it. */
export interface PlanContext {
  busyRowsOn(device: Device): number;
  readonly history: KernelHistory;
  fallbackFor(composite: Node): Signature["fallback"];
}

/** The first `donated` inputs are the plan's to overwrite. */
export function schedule(optimized: Trace, context: PlanContext, donated = 0): Plan {
  const trace = prepare(optimized, context.busyRowsOn, donated);
  const { inputs, outputs, writes, sizes } = trace.parts;
  const kept = [
    ...outputs,
    ...writes.filter((value) => value !== undefined),
    ...countsOf(sizes).map((count) => count.node),
  ];
  const materialized = fuse(trace, kept, context.busyRowsOn);
  const effects = new Effects(trace);
  const overwrittenBy = ({ base, targets }: Task): Node[] =>
    base ? [base] : targets.flatMap((node) => inputs[effects.aliases.get(node) ?? -1] ?? []);
  const needed = [...kept, ...effects.checks.filter((check) => materialized.has(check))];
  const ordered = order(effects.inOrder(gatherTasks(materialized, needed, effects)), overwrittenBy);
  const joined = withFragments(ordered, kept, (task) => overwrittenBy(task).length > 0);
  const tasks = withRepeatsTogether(joined, overwrittenBy);
  return {
    ...new Planner(trace, new Buffers(trace.parts, tasks, effects, donated), context).run(tasks),
    trace,
    materialized,
  };
}

/**
 * A loop's step as it runs: the stacks follow what is carried among its inputs, and it stores a row in each. Its last
 * argument is the number of that row.
 */
function storingRows({ title, parts }: Trace, carried: number): Trace {
  const step = new Argument("step", 1);
  const rows = parts.outputs.slice(carried);
  const stacks = rows.map((row) => P.input({ ...P.typeOf(row), shape: [S.add(step.size, 1), ...row.shape] }));
  const stored = stacks.map((stack, i) => P.update(stack, M.pick(stack.shape, 0, step.size), rows[i]));
  return new Trace(title, {
    ...parts,
    arguments: [...parts.arguments, step],
    inputs: parts.inputs.toSpliced(carried, 0, ...stacks),
    outputs: [...parts.outputs.slice(0, carried), ...stored],
  });
}

class Planner {
  readonly #steps: Step[] = [];
  readonly #sites = new Map<number, number>();
  readonly #messages: S.Message[] = [];
  readonly #lastUses = new Map<BufferId, Step>();

  constructor(
    readonly trace: Trace,
    readonly buffers: Buffers,
    readonly context: PlanContext,
  ) {}

  run(tasks: readonly Task[]): Omit<Plan, "trace" | "materialized"> {
    const { buffers } = this;
    const { parts } = this.trace;
    const placed = tasks.map((task) => ({ task, counted: buffers.counts.length, fresh: buffers.assign(task) }));
    const launches = this.#launches(tasks.filter((task) => task.nest));
    for (const [i, { task, counted, fresh }] of placed.entries()) {
      let allocate = fresh;
      const used = [...task.reads, ...task.targets].map((node) => buffers.of(node));
      if (task.base && buffers.of(task.base) !== buffers.of(task.node)) {
        this.#add(
          this.#copy(buffers.of(task.node), task.base),
          { targets: [], reads: [task.base] },
          allocate,
          counted,
          used,
        );
        allocate = [];
      }
      const work = { targets: task.targets.length > 0 ? task.targets : [task.node], reads: task.reads };
      this.#add(launches.get(task) ?? this.#actionOf(task), work, hasBodies(task.node) ? [] : allocate, counted, used);
      const [before, last] = this.#steps.slice(-2).map(({ action }) => action);
      if (task.finishes) {
        const epilogue = { ...(last as PlannedLaunch), addends: addendsOf(task, (node) => buffers.of(node)) };
        this.#join({ ...(before as ActionOf<"call">), epilogue });
      } else if (tasks[i - 1]?.isPrologue)
        this.#join({ ...(last as ActionOf<"call">), prologue: before as PlannedLaunch });
    }
    for (const [input, value] of parts.writes.entries()) {
      if (value && buffers.of(value) !== input)
        this.#add(this.#copy(input, value), { targets: [], reads: [value] }, [], buffers.counts.length, [
          buffers.of(value),
        ]);
    }

    const outputs = parts.outputs.map((output) => buffers.of(output));
    for (const output of outputs)
      if (buffers.planned[output].role !== "donated") buffers.planned[output].role = "result";
    // The host may read counts until the very end.
    for (const { buffer } of buffers.counts) this.#lastUses.delete(buffer);
    for (const [buffer, step] of this.#lastUses)
      if (buffers.planned[buffer].role === "temporary") step.release.push(buffer);
    return {
      arguments: parts.arguments,
      buffers: buffers.planned,
      counts: buffers.counts,
      steps: this.#steps,
      outputs,
      sizes: parts.sizes,
      sites: this.#messages,
    };
  }

  #add(action: Action, work: Work, allocate: readonly BufferId[], counted: number, used: readonly BufferId[]): void {
    const step = { allocate, action, work, counted, release: [] };
    this.#steps.push(step);
    for (const buffer of used) this.#lastUses.set(buffer, step);
  }

  /** Makes one step of the last two: a call, and one of its fragments. */
  #join(call: ActionOf<"call">): void {
    const [first, second] = this.#steps.splice(-2);
    const targets = [...first.work.targets, ...second.work.targets];
    const reads = unique([...first.work.reads, ...second.work.reads.filter((node) => !targets.includes(node))]);
    const used = [...reads, ...targets].map((node) => this.buffers.of(node));
    this.#add(call, { targets, reads }, [...first.allocate, ...second.allocate], first.counted, used);
  }

  #copy(target: BufferId, source: Node): Action {
    return { kind: "copy", target, source: this.buffers.of(source), bytes: bytesOf(source) };
  }

  /** The action of a task that is no kernel. */
  #actionOf({ node, targets }: Task): Action {
    const { buffers } = this;
    if (is(node, P.REQUIRE)) return { kind: "require", ...node.attributes };
    if (node.primitive.call) return this.#call(node);
    const sources = sourcesOf(node);
    if (!hasBodies(node)) return this.#copy(buffers.of(node), sources[0]);
    const { bodies, sizes } = node.attributes;
    const elements = node.elements as TupleType;
    const resultAt = (position: number) =>
      targets.find((result) => is(result, P.RESULT) && result.attributes.position === position);
    return {
      kind: isLoop(node) ? "while" : "cond",
      bodies: bodies.map((body, which) =>
        isLoop(node) && which === 1
          ? schedule(storingRows(body, node.attributes.carried), this.context, elements.length)
          : schedule(body, this.context),
      ),
      rowBytes: isLoop(node) ? elements.slice(node.attributes.carried).map(bytesOf) : [],
      inputs: sources.map((source) => buffers.of(source)),
      sizes,
      outputs: elements.map((_, position) => resultAt(position)).map((result) => result && buffers.of(result)),
    };
  }

  #launches(tasks: readonly Task[]): Map<Task, PlannedLaunch> {
    const contextOf = ({
      node: { device },
      finishes,
      isPrologue,
      isRepeated,
    }: Task): Omit<EmitContext, "isPassed"> => ({
      fragment: finishes ? "epilogue" : isPrologue ? "prologue" : undefined,
      isRepeated,
      placeOf: (source) => this.buffers.placeOf(source as Node),
      sourceOf: (unknown) => (unknown instanceof Count && unknown.node.device === device ? unknown.node : undefined),
      siteNumber: ({ id, message }) => memoized(this.#sites, id, () => this.#messages.push(message) - 1),
    });
    const emitted = this.context.history.emit(tasks.map((task) => [task.nest as Nest, contextOf(task)]));
    return new Map(
      tasks.map((task, i) => {
        const { kernel, buffers, scalars, rows, steps } = emitted[i];
        return [task, { kind: "launch", device: task.node.device, kernel, buffers, scalars, rows, steps }];
      }),
    );
  }

  #call(node: Node): Action {
    const { buffers } = this;
    const { primitive, device, attributes } = node;
    const planned = ({ dtype, shape }: Node, { source, offset, strides }: BufferView): PlannedTensor => ({
      dtype,
      buffer: buffers.of(source),
      offset,
      shape,
      // Such a stride is never used, so the host must not wait for a count in it.
      strides: strides.map((stride, dim) => (shape[dim] === 1 && stride !== 1 ? 0 : stride)),
    });
    const operands = operandsInMemory(node).map((place, i) => planned(node.operands[i], place));
    const results = P.resultsOf(node).map((result) => planned(result, inMemory(result)));
    const fallback = primitive.decompose && this.context.fallbackFor(node);
    const call = { kind: "call", name: primitive.name, device, operands, results, attributes, fallback } as const;

    const dim = primitive.call?.rowDim?.(node);
    if (dim === undefined) return call;
    const count = buffers.counts.find(
      ({ unknown, buffer }) =>
        S.same(unknown.size, operands[0].shape[dim]) && buffers.planned[buffer].device === device,
    );
    return { ...call, rows: count && { ...count, dim } };
  }
}
