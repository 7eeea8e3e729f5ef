// A trace being recorded. Operators read and write tensors through it, and transforms open scopes in it. What it learns
// is kept by its parts, which `Recording` turns into a `Trace` when the function has returned.

import type { TypedArray } from "../../base/dtype.js";
import { UsageError } from "../../base/errors.js";
import { userLocation, withUsersFrames } from "../../base/location.js";
import { constantValue } from "../../compiler/fold.js";
import { currentOrigin, type Graph, inGraph } from "../../ir/graph.js";
import { Count, type Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import type { Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";
import type { Cell, CellRecorder } from "../tensor/cell.js";
import { Layout, readThrough, writeThrough } from "../tensor/layout.js";
import type { Parameter } from "../tensor/parameters.js";
import { ambient, type Scope, withRecorder } from "../tensor/scope.js";
import { nextStorageSerial, Storage, type Variable } from "../tensor/storage.js";
import { Tensor } from "../tensor/tensor.js";
import { Assumptions } from "./assumptions.js";
import { Checks } from "./checks.js";
import { Copies } from "./copies.js";
import { Inputs } from "./inputs.js";
import { Journal } from "./journal.js";
import { isOlder, undoWrites, Values } from "./values.js";
import type { Slot } from "./watches.js";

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
  readonly standIns?: readonly (Tensor | undefined)[];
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
  readonly inputs: Inputs;
  readonly values: Values;
  readonly checks = new Checks();
  readonly assumptions = new Assumptions();
  readonly journal: Journal = new Journal(this);
  readonly copies = new Copies((storage) => this.values.of(storage));
  /** The transforms in progress, the outermost first. */
  readonly scopes: Scope[];
  /** How many bodies of operators with programs of their own are running. */
  operatorDepth = 0;
  /** Gives the options to go on with, which can `evaluate`, once the function reads a value or makes a leaf. */
  onRead: ((cause: string) => SessionOptions) | undefined;

  constructor(
    public options: SessionOptions,
    readonly graph: Graph = new Map(),
  ) {
    this.inputs = new Inputs(options.typical);
    this.values = new Values(this.inputs);
    this.scopes = [newScope(options.transform)];
  }

  get scope(): Scope {
    return this.scopes[this.scopes.length - 1];
  }

  get isMapped(): boolean {
    return this.scopes.some(({ transform }) => transform === "vmap");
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
    const [outer, checks] = [this.scope, this.checks.count];
    const scope = newScope(transform);
    this.scopes.push(scope);
    try {
      return body(scope);
    } catch (error) {
      undoWrites(scope);
      this.checks.removeFrom(checks);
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
    const [checks, cells] = [this.checks.count, this.journal.save()];
    try {
      return this.nest(this.scope.transform, (scope) => {
        const result = body();
        undoWrites(scope);
        return result;
      });
    } finally {
      this.checks.removeFrom(checks);
      this.journal.restore(cells);
    }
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

  /** A new tensor that holds `node`. */
  tensorOf(node: Node): Tensor {
    const tensor = Tensor.over(new Storage(node.dtype, node.device, S.product(node.shape)), node.shape);
    this.values.define(tensor.variable, node);
    return tensor;
  }

  /** The same, as a transform's copy of `tensor`, or of the part of it that has `layout`. */
  copyOf(tensor: Tensor, node: Node, layout = tensor.layout): Tensor {
    const copy = this.tensorOf(node);
    const { moved } = tensor.variable.storage;
    copy.variable.storage.moved = {
      strides: moved?.strides === true || !layout.isContiguous,
      offset: moved?.offset === true || layout.offset !== 0,
    };
    return copy;
  }

  /** The same, with its dimensions lying in `order`. */
  tensorInOrder(node: Node, order: readonly number[]): Tensor {
    const tensor = this.tensorOf(P.permute(node, order));
    tensor.show(new Tensor(tensor.variable, Layout.inOrder(node.shape, order)));
    return tensor;
  }

  /** The variable of `tensor`, which from here on is known to the session. */
  variableOf(tensor: Tensor): Variable {
    if (!tensor.scope) this.inputs.capture(tensor);
    else if (!this.values.has(tensor.variable.storage))
      throw new UsageError(`a tensor made inside ${tensor.scope?.transform} was used outside it`);
    return tensor.variable;
  }

  read(tensor: Tensor): Node {
    const variable = this.variableOf(tensor);
    this.values.consumed.add(variable.storage);
    return readThrough(this.values.whole(variable), tensor.steps);
  }

  write(tensor: Tensor, value: Node): void {
    const variable = this.variableOf(tensor);
    this.replace(variable, writeThrough(this.values.whole(variable), tensor.steps, value));
  }

  /** Gives all of a variable's storage a new value. */
  replace(variable: Variable, whole: Node): void {
    this.values.replace(variable, whole, this.scope);
    if (this.inputs.nodes.has(variable.storage)) this.checks.noteWrite(variable.storage);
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
    const cause = `${this.scope.transform}: ${what} was read${place}, but is not known while tracing.${made}`;
    if (!this.onRead)
      throw new UsageError(
        `${cause} Use symSize for a size, cond for a branch, or nonzero with { size }; or pass { fallback: "lazy" } to jit to run the function in pieces`,
      );
    this.options = this.onRead(cause);
    return this.elementsOf(node, what, source);
  }
}

const newScope = (transform: string): Scope => ({
  transform,
  firstSerial: nextStorageSerial(),
  written: new Map(),
  isOpen: true,
});
