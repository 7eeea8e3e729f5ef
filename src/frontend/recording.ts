// A finished trace, with all that it takes to run it on tensors: which go in, what comes out, which cells change, and
// what autograd must remember.

import type { Memory } from "../backends/backend.js";
import { inGraph } from "../ir/graph.js";
import { type Node, reachable } from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import { Trace } from "../ir/trace.js";
import { runInBackground } from "../runtime/background-run.js";
import type { Executable } from "../runtime/executable.js";
import { evaluate, type Size, type Unknown } from "../sizes/index.js";
import type { Cell } from "./cell.js";
import { Exporter, type Made, makeTree, Recipe } from "./results.js";
import type { Session } from "./session.js";
import { type History, keepingAlive, type Storage, type Variable } from "./storage.js";
import { Derived, Entry, Pullback } from "./tape.js";
import type { Tensor } from "./tensor.js";

export type Compiler = (trace: Trace) => Executable;

type CellWrites = readonly (readonly [Cell<unknown>, unknown])[];

export class Recording {
  /** As it was captured. */
  readonly trace: Trace;
  /** For each input of the trace, the first of the call's tensors on that storage. */
  readonly #inputs: readonly number[];
  readonly #result: unknown;
  readonly #cells: CellWrites;
  readonly #equalities: ReadonlyMap<Unknown, Size>;
  /** The call's tensors that gradients go to, and the variables that they come from. */
  readonly #sources: readonly { tensor: number; mark: Node }[];
  readonly #derived: readonly { variable: Recipe<Variable>; node: Node }[];
  /** Whether `backward()` has been through the history of all of them, so that no input need be saved. */
  readonly #isFreed: boolean;
  #pullback: Pullback | undefined;

  /** Call this at the end of `session.record`. */
  constructor(session: Session, result: unknown) {
    const exporter = new Exporter(session);
    const [template, ...cellValues] = exporter.export([result, ...session.cellWrites.values()]) as unknown[];
    this.#result = template;
    this.#cells = [...session.cellWrites.keys()].map((cell, i) => [cell, cellValues[i]]);
    this.#equalities = session.assumptions.equalities;

    const changed = [...session.rebased, ...exporter.newVariables.keys()];
    const derived = changed.map((variable) => ({
      variable: exporter.variable(variable),
      node: session.tracked(variable),
      hadHistory: variable.history !== undefined,
    }));
    const [byStorage, byVariable] = [new Map<Storage, number>(), new Map<Variable, number>()];
    for (const [i, { variable }] of [...session.tensors.entries()].reverse()) {
      byStorage.set(variable.storage, i);
      byVariable.set(variable, i);
    }
    this.#inputs = [...session.inputs.keys()].map((storage) => byStorage.get(storage) as number);
    this.#sources = [...session.marks].flatMap(([variable, mark]) =>
      byVariable.has(variable) ? { tensor: byVariable.get(variable) as number, mark } : [],
    );
    this.#derived =
      this.#sources.length > 0 ? derived.filter(({ node, hadHistory }) => node.differentiable || hadHistory) : [];
    const spent = new Set(session.freed);
    for (const node of spent.size > 0 ? reachable(this.#derived.map(({ node }) => node)) : [])
      if (node.differentiable && node.operands.some((operand) => spent.has(operand))) spent.add(node);
    this.#isFreed = this.#derived.every(({ node }) => spent.has(node));

    const writes = [...session.inputs].map(([storage, input]) =>
      session.valueOf(storage) === input ? undefined : session.valueOf(storage),
    );
    const { outputs, sizes } = exporter;
    const parts = {
      arguments: session.arguments,
      inputs: [...session.inputs.values()],
      outputs,
      writes,
      checks: session.checks,
      checksBefore: [...session.inputs.keys()].map((storage) =>
        Math.min(session.checksBefore.get(storage) ?? 0, session.checks.length),
      ),
      sizes,
    };
    this.trace = new Trace("as captured", parts, session.options.locates ? [...session.graph.values()] : []);
  }

  /** `trace`, with the sizes that the guards make equal spelt alike. */
  unified(trace = this.trace): Trace {
    if (this.#equalities.size === 0) return trace;
    const rewrite = new Rewrite();
    for (const [unknown, size] of this.#equalities) rewrite.unknowns.set(unknown, size);
    return inGraph(new Map(), () => rewrite.trace(trace, trace.title));
  }

  /** `tensors` and `args` stand for the session's. `compile` is for the pullback, if it comes to that. */
  run(
    executable: Pick<Executable, "run">,
    tensors: readonly Tensor[],
    args: readonly number[],
    compile: Compiler,
  ): unknown {
    const storages = this.storagesOf(tensors);
    const entry = this.#derived.length > 0 ? this.#remember(tensors, storages, args, compile) : undefined;
    const memories = this.#memoriesOf(storages, false);
    const made = { tensors, results: keepingAlive(storages, () => executable.run(memories, args)), objects: [] };
    return this.#conclude(made, this.#cells, entry);
  }

  /** Until it settles, what it reads is copied on a write, and what it writes can't be used. */
  async runInBackground(
    executable: Executable,
    tensors: readonly Tensor[],
    args: readonly number[],
    compile: Compiler,
  ): Promise<unknown> {
    const storages = this.storagesOf(tensors);
    const entry = this.#derived.length > 0 ? this.#remember(tensors, storages, args, compile) : undefined;
    const memories = this.#memoriesOf(storages, true);
    const blocks = storages.map(({ ready }) => ready);
    const hold = (isHeld: boolean) => {
      for (const [i, storage] of storages.entries()) {
        blocks[i].borrowers += isHeld ? 1 : -1;
        if (this.trace.parts.writes[i]) storage.isBusy = isHeld;
      }
    };
    // Counters move on at once, so that other code draws other random numbers meanwhile.
    const bindings = new Map(executable.plan.arguments.map((argument, i) => [argument, args[i]]));
    const sizes = executable.plan.sizes.map((size) => evaluate(size, bindings));
    const later = this.#cells.filter(([cell, value]) => {
      const count =
        value instanceof Recipe && value.isSize && value.of({ tensors, results: { outputs: [], sizes }, objects: [] });
      if (count && !Number.isNaN(count.size)) cell.value = count;
      return cell.value !== count || !count;
    });
    hold(true);
    const results = await runInBackground(executable, memories, args).finally(() => hold(false));
    return this.#conclude({ tensors, results, objects: [] }, later, entry);
  }

  /** The cells that a run sets. */
  get cells(): Cell<unknown>[] {
    return this.#cells.map(([cell]) => cell);
  }

  /** The storage of each of the trace's inputs. */
  storagesOf(tensors: readonly Tensor[]): Storage[] {
    return this.#inputs.map((at) => tensors[at].variable.storage);
  }

  #memoriesOf(storages: readonly Storage[], inTurn: boolean): Memory[] {
    const { writes } = this.trace.parts;
    return storages.map((storage, i) => {
      if (writes[i]) storage.own(inTurn);
      return storage.ready.memory;
    });
  }

  #conclude(made: Made, cells: CellWrites, entry: Entry | undefined): unknown {
    const result = makeTree(this.#result, made);
    for (const [cell, value] of cells) cell.value = makeTree(value, made);
    if (entry)
      for (const [position, { variable }] of this.#derived.entries())
        variable.of(made).history = new Derived(entry, position);
    return result;
  }

  #remember(
    tensors: readonly Tensor[],
    storages: readonly Storage[],
    args: readonly number[],
    compile: Compiler,
  ): Entry {
    if (this.#isFreed) return new Entry(undefined, [], [], []);
    this.#pullback ??= this.#differentiate(compile);
    const sources = this.#sources.map(({ tensor }) => {
      const { history, storage } = tensors[tensor].variable;
      return {
        history: history as History,
        like: { dtype: storage.dtype, device: storage.device, length: storage.length },
      };
    });
    return new Entry(this.#pullback, storages, args, sources);
  }

  #differentiate(compile: Compiler): Pullback {
    const [results, marks] = [this.#derived.map(({ node }) => node), this.#sources.map(({ mark }) => mark)];
    return new Pullback(this.trace, results, marks, (trace) => compile(this.unified(trace)));
  }
}
