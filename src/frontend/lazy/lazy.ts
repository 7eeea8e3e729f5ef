// `lazy` is a trace left open: calls are recorded until a step ends, and then compiled and run together.
//
// A step is known by its *path*, the operators called so far. A number or a size that has been seen to change at some
// point of a path is symbolic there from then on, so steps that differ only in those are one program.

import { BoundedMap } from "../../base/bounded-map.js";
import { leavesOf, mapTree } from "../../base/tree.js";
import { currentOrigin, type Graph, inGraph } from "../../ir/graph.js";
import type { Size } from "../../sizes/index.js";
import { evaluate } from "../programs/deferred.js";
import { isOperand, standFor } from "../programs/signature.js";
import type { Parameter } from "../tensor/parameters.js";
import { ambient, callSynchronously, type Scope, withRecorder } from "../tensor/scope.js";
import type { Storage } from "../tensor/storage.js";
import { Tensor } from "../tensor/tensor.js";
import { type CallHook, currentSession, type LazyHooks, Session } from "../tracing/session.js";
import { bytesIn, finishStep } from "./lazy-step.js";

/** A step that nobody ends is ended at this many values, which bounds its memory and its compile time. */
const MOST_NODES_IN_A_STEP = 2048;
/** The same for the bytes of the tensors that it was handed, and of the results that nothing has read. */
const MOST_BYTES_IN_A_STEP = 256 << 20;
const NOTABLE_BYTES = MOST_BYTES_IN_A_STEP / MOST_NODES_IN_A_STEP;
const REMEMBERED_PATHS = 1 << 15;

const numbersSeen = new BoundedMap<number, { first: number[]; changed: boolean[] }>(REMEMBERED_PATHS);

/** A hash of the path, which only ever guides choices that are all correct. */
function extended(path: number, operator: string): number {
  let hash = path;
  for (let i = 0; i < operator.length; i++) hash = Math.imul(hash ^ operator.charCodeAt(i), 0x01000193);
  return hash;
}

class LazyRecorder implements LazyHooks, CallHook {
  readonly graph: Graph = new Map();
  #session!: Session;
  #scope!: Scope;
  #path = 0;
  /** The tensors and sizes of this step that the user's code has had in hand. */
  #visible = new Set<object>();
  #stands = new Map<Tensor, Tensor>();
  #held = new Set<Storage>();

  beginStep(): void {
    this.graph.clear();
    this.#session = new Session(
      { transform: "lazy", locates: false, evaluate, keepsViews: true, lazy: this, calls: this },
      this.graph,
    );
    this.#scope = this.#session.scope;
    this.#path = 1;
    this.#visible = new Set();
    this.#stands = new Map();
    this.#held = new Set();
    this.#scope.onMade = (made) => void (currentOrigin() || this.#visible.add(made));
    ambient.recorder = this.#session;
  }

  endStep(wanted: readonly Tensor[]): boolean {
    if (this.#session.scope !== this.#scope) return false;
    try {
      finishStep(this.#session, this.#path, [...this.#visible], wanted);
    } finally {
      this.beginStep();
    }
    return true;
  }

  call(
    operator: string,
    parameters: readonly Parameter[],
    values: unknown[],
    run: (values: unknown[]) => unknown,
  ): unknown {
    this.#path = extended(this.#path, operator);
    const seen = numbersSeen.get(this.#path) ?? numbersSeen.set(this.#path, { first: [], changed: [] });
    let position = 0;
    const vary = (value: Size): Size => {
      const at = position++;
      seen.first[at] ??= value as number;
      seen.changed[at] ||= seen.first[at] !== value;
      return seen.changed[at] ? this.#session.inputs.addNumber(value as number) : value;
    };
    // Among sizes, -1 is a word rather than a number.
    const replace = (leaf: unknown) =>
      leaf instanceof Tensor ? this.#standFor(leaf, vary) : isOperand(leaf) && leaf !== -1 ? vary(leaf) : leaf;
    const varied = parameters.map(({ traits }, i) => {
      const map = traits.mapOperands ?? (traits.isOperand ? mapTree : undefined);
      return map && values[i] !== null ? map(values[i] as never, replace) : values[i];
    });

    const result = run(varied);
    const given = result instanceof Tensor ? result.original?.tensor : undefined;
    for (const leaf of given ? [] : leavesOf(result)) {
      if (!(leaf instanceof Tensor)) continue;
      if (leaf.scope === this.#scope) this.#visible.add(leaf);
      this.#noteHeld(leaf.recorded.variable.storage);
    }
    // Not before the call, whose sizes belong to this step.
    if (this.graph.size > MOST_NODES_IN_A_STEP || this.#heldBytes() > MOST_BYTES_IN_A_STEP) this.endStep([]);
    return given ?? result;
  }

  #noteHeld(storage: Storage): void {
    if (storage.serial >= this.#scope.firstSerial && bytesIn(storage) >= NOTABLE_BYTES) this.#held.add(storage);
  }

  #heldBytes(): number {
    let total = 0;
    for (const storage of this.#held) {
      if (storage.block || !this.#session.values.consumed.has(storage)) total += bytesIn(storage);
      else this.#held.delete(storage);
    }
    return total;
  }

  #standFor(tensor: Tensor, vary: (value: Size) => Size): Tensor {
    if (tensor.scope) return tensor;
    const known = this.#stands.get(tensor);
    if (known && known.recorded.variable === tensor.variable && known.scope?.isOpen) return known;
    const stand = standFor(this.#session, tensor, vary);
    this.#stands.set(tensor, stand);
    return stand;
  }
}

/**
 * Calls `fn` and returns its result. Meanwhile operations are only recorded. They are compiled and run together at
 * `markStep()`, when a value is read, and when `fn` returns.
 */
export function lazy<Result>(fn: () => Result): Result {
  if (currentSession()) return callSynchronously("lazy", fn);
  const recorder = new LazyRecorder();
  return withRecorder(undefined, () =>
    inGraph(recorder.graph, () => {
      let result: Result | undefined;
      recorder.beginStep();
      try {
        result = callSynchronously("lazy", fn);
        return result;
      } finally {
        // What was done before an error stays done, as it would without `lazy`.
        recorder.endStep(leavesOf(result).filter((leaf) => leaf instanceof Tensor));
      }
    }),
  );
}

/** Inside `lazy`, runs what has been recorded. Elsewhere it does nothing. */
export function markStep(): void {
  currentSession()?.options.lazy?.endStep([]);
}
