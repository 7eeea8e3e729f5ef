// Functionalization. Tensors are mutable views of shared storages, and the IR is pure. So while a function is traced each
// storage has a current value: a read takes a view of it, and a write gives it a new one.

import { memoized } from "../../base/arrays.js";
import type { Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import { ambient, type Scope } from "../tensor/scope.js";
import type { Storage, Variable } from "../tensor/storage.js";
import type { Inputs } from "./inputs.js";

/** The node that a variable's gradient flows into, as of the storage's value `seen`. */
interface Flow {
  readonly node: Node;
  readonly seen: Node;
}

export class Values {
  /** For each variable with a history from outside the trace, the marker at which its gradient is collected. */
  readonly marks = new Map<Variable, Node>();
  /** The values that `backward()` has started from, and whose graphs it was not told to retain. */
  readonly freed = new Set<Node>();
  /** Storages whose current value has been read. */
  readonly consumed = new Set<Storage>();
  /** The outermost transform in progress that takes forward derivatives, which `noGrad` does not stop. */
  forwardScope: Scope | undefined;
  /** An input has an entry only once it has been written. */
  readonly #current = new Map<Storage, Node>();
  readonly #flows = new Map<Variable, Flow>();

  constructor(readonly inputs: Inputs) {}

  has(storage: Storage): boolean {
    return this.#current.has(storage) || this.inputs.nodes.has(storage);
  }

  /** The current value of a whole storage. */
  of(storage: Storage): Node {
    return this.#current.get(storage) ?? (this.inputs.nodes.get(storage) as Node);
  }

  /** Gives a new variable its first value. */
  define(variable: Variable, node: Node): void {
    this.#current.set(variable.storage, node);
    this.#flows.set(variable, { node, seen: node });
  }

  /** The current value of a variable's storage, such that gradients flow back through the variable's history. */
  tracked(variable: Variable): Node {
    const value = this.of(variable.storage);
    const flow = memoized(this.#flows, variable, () => {
      if (!variable.history) return { node: P.stopGradient(value), seen: value };
      // A mark outlasts a branch of a `cond`, so it is put on the input rather than on what the branch wrote.
      const seen = this.inputs.nodes.get(variable.storage) ?? value;
      return { node: memoized(this.marks, variable, () => P.mark(P.stopGradient(seen))), seen };
    });
    return flow.seen === value ? flow.node : P.reroute(value, flow.node);
  }

  /** The same, but under `noGrad` with the gradient stopped. */
  whole(variable: Variable): Node {
    if (ambient.isGradEnabled) return this.tracked(variable);
    return this.#hasTangent(variable) ? P.noGrad(this.tracked(variable)) : P.stopGradient(this.of(variable.storage));
  }

  #hasTangent(variable: Variable): boolean {
    const scope = this.forwardScope;
    return scope !== undefined && !isOlder(variable, scope);
  }

  /** Gives all of a variable's storage a new value, and tells `scope` how to undo that. */
  replace(variable: Variable, whole: Node, scope: Scope): void {
    const { storage } = variable;
    if (isOlder(variable, scope) && !scope.written.has(variable)) {
      const [value, flow] = [this.of(storage), this.#flows.get(variable)];
      scope.written.set(variable, () => {
        this.#current.set(storage, value);
        if (flow) this.#flows.set(variable, flow);
        else this.#flows.delete(variable);
      });
    }
    const flow = ambient.isGradEnabled ? whole : this.#hasTangent(variable) && P.noGrad(whole, this.tracked(variable));
    this.#current.set(storage, whole);
    this.consumed.delete(storage);
    if (flow) this.#flows.set(variable, { node: flow, seen: whole });
  }

  /** The variables from outside `scope` to which a write in it has given another history. */
  rebasedIn(scope: Scope): Variable[] {
    return [...scope.written.keys()].filter((variable) => {
      const node = this.#flows.get(variable)?.node;
      return node !== undefined && (node.differentiable || variable.history) && node !== this.marks.get(variable);
    });
  }
}

/** Whether a variable's storage was there before `scope` opened. */
export const isOlder = (variable: Variable, scope: Scope): boolean =>
  variable.storage.block !== undefined || variable.storage.serial < scope.firstSerial;

export function undoWrites(scope: Scope): void {
  for (const undo of [...scope.written.values()].reverse()) undo();
  scope.written.clear();
}
