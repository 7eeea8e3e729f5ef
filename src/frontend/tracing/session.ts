// A trace being recorded. It turns tensors, which are mutable views of shared storages, into pure values: each storage
// has a current value, a read takes a view of it, and a write gives it a new one.

import { memoized } from "../../base/arrays.js";
import type { TypedArray } from "../../base/dtype.js";
import { userLocation, withUsersFrames } from "../../base/location.js";
import { constantValue } from "../../compiler/fold.js";
import { currentOrigin, type Graph, inGraph } from "../../ir/graph.js";
import { Argument, Count, domainOf, type Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import type { Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";
import type { Cell, CellRecorder } from "../tensor/cell.js";
import { Layout, readThrough, stepsOf, writeThrough } from "../tensor/layout.js";
import type { Parameter } from "../tensor/parameters.js";
import { ambient, type Scope, withRecorder } from "../tensor/scope.js";
import { nextStorageSerial, Storage, type Variable } from "../tensor/storage.js";
import { Tensor } from "../tensor/tensor.js";
import { Assumptions } from "./assumptions.js";
import { Copies } from "./copies.js";
import { Journal } from "./journal.js";
import type { Slot } from "./watches.js";

/** A variable's value with its path for gradients, as of the storage's value `seen`. */
interface Flow {
  readonly node: Node;
  readonly seen: Node;
}

/** Thrown where a jitted function asks for what is known only when it runs. */
export class UntraceableRead extends Error {
  constructor(readonly what: string) {
    super(
      `${what} Use symSize for a size, cond for a branch, or nonzero with { size }; or pass { fallback: "lazy" } to jit to run the function in pieces`,
    );
  }
}

export interface SessionOptions {
  readonly transform: string;
  /** Whether to note the user's line for each operator. */
  readonly locates: boolean;
  /** Computes a node now. Only a session that records one particular call has this. */
  readonly evaluate?: (session: Session, node: Node) => TypedArray;
  readonly lazy?: LazyHooks;
  readonly calls?: CallHook;
  /** Admits a tensor from a field with symbolic sizes, if it is to have any. */
  readonly standFor?: (slot: Slot, tensor: Tensor) => Tensor | undefined;
  /** Whether `reshape` and `contiguous` give a view wherever the present sizes allow one. */
  readonly keepsViews?: boolean;
  /** Handles from an earlier trace, to stand for the tensors at these places again. */
  readonly stands?: readonly (Tensor | undefined)[];
  /** The typical value of each argument, if that is not its present one. */
  readonly typical?: readonly number[];
}

export interface CallHook {
  /** Has the say over each call that the user makes of an operator. */
  call(
    operator: string,
    parameters: readonly Parameter[],
    values: unknown[],
    run: (values: unknown[]) => unknown,
  ): unknown;
}

/** What makes a session one step of `lazy`. */
export interface LazyHooks {
  /** Ends the step, unless a transform is in progress, and says whether it did. `wanted` tensors are then real. */
  endStep(wanted: readonly Tensor[]): boolean;
}

export const currentSession = (): Session | undefined => ambient.recorder as Session | undefined;

export class Session implements CellRecorder {
  readonly assumptions = new Assumptions();
  readonly arguments: Argument[] = [];
  /** Tensors from outside: the call's arguments, then what was captured or read from cells. */
  readonly tensors: Tensor[] = [];
  /** What the function sees in the place of each of those, if that is another handle. */
  readonly stands = new Map<number, Tensor>();
  readonly inputs = new Map<Storage, Node>();
  /** Where the gradient of each variable with a history is collected. */
  readonly marks = new Map<Variable, Node>();
  readonly checks: Node[] = [];
  /** How many checks came before the last write to each storage from outside. */
  readonly checksBefore = new Map<Storage, number>();
  readonly journal: Journal = new Journal(this);
  readonly copies = new Copies((storage) => this.valueOf(storage));
  /** How many bodies of operators with programs of their own are running. */
  operatorDepth = 0;
  /** The transforms in progress, the outermost first. */
  readonly scopes: Scope[];
  /** Variables that the trace relies on the identity of, since it uses their `grad`. */
  readonly pinned = new Set<Variable>();
  /** The values that `backward()` has started from, and whose graphs it was not told to retain. */
  readonly freed = new Set<Node>();
  /** Storages whose present value has been read. */
  readonly consumed = new Set<Storage>();
  /** The outermost transform in progress that takes forward derivatives, which `noGrad` does not stop. */
  forwardScope: Scope | undefined;
  readonly #known = new Set<Tensor>();
  readonly #values = new Map<Storage, Node>();
  readonly #flows = new Map<Variable, Flow>();

  constructor(
    readonly options: SessionOptions,
    readonly graph: Graph = new Map(),
  ) {
    this.scopes = [newScope(options.transform)];
  }

  get scope(): Scope {
    return this.scopes[this.scopes.length - 1];
  }

  /** Records what `body` does. The session's tensors end when it returns. */
  record<T>(body: () => T): T {
    try {
      return withRecorder(this, () => inGraph(this.graph, body));
    } catch (error) {
      throw withUsersFrames(error);
    } finally {
      this.journal.watches.close();
      this.scope.isOpen = false;
      this.scope.written.clear();
    }
  }

  /** Runs a nested transform's part. If it throws, what it wrote and the checks that it added are undone. */
  nest<T>(transform: string, body: (scope: Scope) => T): T {
    const [outer, checks] = [this.scope, this.checks.length];
    const scope = newScope(transform);
    this.scopes.push(scope);
    try {
      return body(scope);
    } catch (error) {
      undoWrites(scope);
      this.checks.length = checks;
      throw error;
    } finally {
      this.scopes.pop();
      scope.isOpen = false;
      for (const [variable, undo] of scope.written)
        if (isOlder(variable, outer) && !outer.written.has(variable)) outer.written.set(variable, undo);
    }
  }

  /** Calls `body`, and takes back all that it did. */
  rehearse<T>(body: () => T): T {
    const [checks, cells] = [this.checks.length, this.journal.save()];
    try {
      return this.nest(this.scope.transform, (scope) => {
        const result = body();
        undoWrites(scope);
        return result;
      });
    } finally {
      this.checks.length = checks;
      this.journal.restore(cells);
    }
  }

  /** Puts `checks` in the place of those from `first` on. A write that followed any of those follows all of these. */
  replaceChecks(first: number, checks: readonly Node[]): void {
    this.checks.splice(first, Infinity, ...checks);
    for (const [storage, count] of this.checksBefore)
      if (count > first) this.checksBefore.set(storage, this.checks.length);
  }

  /** Calls `body` as if no nested transform were in progress, so that the tensors it makes outlast those. */
  outermost<T>(body: () => T): T {
    const inner = this.scopes.splice(1);
    try {
      return withRecorder(this, body);
    } finally {
      this.scopes.push(...inner);
    }
  }

  /** A number that the program is given on each call. `value` is the present one. */
  argument(value: number, name = `s${this.arguments.length}`, domain = domainOf(value)): Size {
    const typical = this.options.typical?.[this.arguments.length];
    return this.arguments[this.arguments.push(new Argument(name, value, domain, typical)) - 1].size;
  }

  /** Makes a tensor from outside an input. `stand` is what the traced function sees, if its sizes are symbolic. */
  admit(tensor: Tensor, stand = tensor, length = tensor.variable.storage.length): void {
    const { storage } = tensor.variable;
    if (stand === tensor) this.#known.add(tensor);
    else this.stands.set(this.tensors.length, stand);
    this.tensors.push(tensor);
    if (this.inputs.has(storage)) return;
    const input = P.input({ ...storage, shape: stepsOf(stand.layout, length)[0].shape });
    this.inputs.set(storage, input);
    this.#values.set(storage, input);
  }

  /** A new tensor that holds `node`. */
  tensorOf(node: Node): Tensor {
    const tensor = Tensor.over(new Storage(node.dtype, node.device, S.product(node.shape)), node.shape);
    this.#values.set(tensor.variable.storage, node);
    this.#flows.set(tensor.variable, { node, seen: node });
    return tensor;
  }

  /** The same, with its dimensions lying in `order`. */
  tensorInOrder(node: Node, order: readonly number[]): Tensor {
    const tensor = this.tensorOf(P.permute(node, order));
    tensor.show(new Tensor(tensor.variable, Layout.inOrder(node.shape, order)));
    return tensor;
  }

  /** The variable of `tensor`, which from here on is known to the session. */
  variableOf(tensor: Tensor): Variable {
    if (!tensor.scope && !this.#known.has(tensor)) this.admit(tensor);
    else if (!this.#values.has(tensor.variable.storage))
      throw new Error(`a tensor made inside ${tensor.scope?.transform} was used outside it`);
    return tensor.variable;
  }

  /** The whole value of a variable, with its path for gradients. */
  tracked(variable: Variable): Node {
    const value = this.#values.get(variable.storage) as Node;
    const flow = memoized(this.#flows, variable, () => {
      if (!variable.history) return { node: P.stopGradient(value), seen: value };
      // A mark outlasts a branch, so it can't be made of what that wrote.
      const seen = this.inputs.get(variable.storage) ?? value;
      return { node: memoized(this.marks, variable, () => P.mark(P.stopGradient(seen))), seen };
    });
    return flow.seen === value ? flow.node : P.reroute(value, flow.node);
  }

  /** The whole value of a variable, as the gradient mode has it. */
  whole(variable: Variable): Node {
    if (ambient.isGradEnabled) return this.tracked(variable);
    return this.#hasTangent(variable)
      ? P.noGrad(this.tracked(variable))
      : P.stopGradient(this.valueOf(variable.storage));
  }

  #hasTangent(variable: Variable): boolean {
    const scope = this.forwardScope;
    return scope !== undefined && !isOlder(variable, scope);
  }

  valueOf(storage: Storage): Node {
    return this.#values.get(storage) as Node;
  }

  read(tensor: Tensor): Node {
    const variable = this.variableOf(tensor);
    this.consumed.add(variable.storage);
    return readThrough(this.whole(variable), tensor.steps);
  }

  write(tensor: Tensor, value: Node): void {
    const variable = this.variableOf(tensor);
    this.replace(variable, writeThrough(this.whole(variable), tensor.steps, value));
  }

  /** Gives all of a variable's storage a new value. */
  replace(variable: Variable, whole: Node): void {
    const { storage } = variable;
    if (isOlder(variable, this.scope) && !this.scope.written.has(variable)) {
      const [value, flow] = [this.valueOf(storage), this.#flows.get(variable)];
      this.scope.written.set(variable, () => {
        this.#values.set(storage, value);
        if (flow) this.#flows.set(variable, flow);
        else this.#flows.delete(variable);
      });
    }
    const flow = ambient.isGradEnabled ? whole : this.#hasTangent(variable) && P.noGrad(whole, this.tracked(variable));
    this.#values.set(storage, whole);
    this.consumed.delete(storage);
    if (flow) this.#flows.set(variable, { node: flow, seen: whole });
    if (this.inputs.has(storage)) this.checksBefore.set(storage, this.checks.length);
  }

  /** The variables whose path for gradients was changed by a write. */
  get rebased(): Variable[] {
    return [...this.scope.written.keys()].filter((variable) => {
      const node = this.#flows.get(variable)?.node;
      return node !== undefined && (node.differentiable || variable.history) && node !== this.marks.get(variable);
    });
  }

  readCell<T>(cell: Cell<T>): T {
    return this.journal.read(cell);
  }

  writeCell<T>(cell: Cell<T>, value: T): void {
    this.journal.writes.set(cell, value);
  }

  pin(size: Size): number {
    const fixed = S.substitute(size, (unknown) => {
      if (!(unknown instanceof Count)) return unknown.size;
      return Number(this.elementsOf(unknown.node.operands[0], "a size that depends on values", unknown.node)[0]);
    });
    return this.assumptions.pin(fixed);
  }

  /** The elements of `node`, where they can be had while recording. `what` and `source` are for the error. */
  elementsOf(node: Node, what: string, source = node): TypedArray {
    const elements = this.options.evaluate?.(this, node) ?? constantValue(node);
    if (elements) return elements;
    const at = (location: string | undefined) => (location ? ` at ${location}` : "");
    const made = source.origin ? ` It comes from ${source.origin.operator}${at(source.origin.location)}.` : "";
    const reader = currentOrigin();
    const place = reader?.location ? ` by ${reader.operator}${at(reader.location)}` : at(userLocation());
    throw new UntraceableRead(
      `${this.scope.transform}: ${what} was read${place}, but is not known while tracing.${made}`,
    );
  }
}

const newScope = (transform: string): Scope => ({
  transform,
  firstSerial: nextStorageSerial(),
  written: new Map(),
  isOpen: true,
});

const isOlder = (variable: Variable, scope: Scope): boolean =>
  variable.storage.block !== undefined || variable.storage.serial < scope.firstSerial;

export function undoWrites(scope: Scope): void {
  for (const undo of [...scope.written.values()].reverse()) undo();
  scope.written.clear();
}

export { withRecorder };
