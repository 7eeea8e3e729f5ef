// `lazy` is a trace left open: calls are recorded until a step ends, and then compiled and run together.
//
// A step is known by its *path*, the operators called so far. A number or a size that has been seen to change at some
// point of a path is symbolic there from then on, so steps that differ only in those are one program.

import { BoundedMap } from "../../base/bounded-map.js";
import { leavesOf, mapTree } from "../../base/tree.js";
import { type Graph, inGraph } from "../../ir/graph.js";
import type { Size } from "../../sizes/index.js";
import { evaluate } from "../programs/deferred.js";
import { isOperand, standFor } from "../programs/signature.js";
import type { Parameter } from "../tensor/parameters.js";
import { ambient, callSynchronously, type Scope, withRecorder } from "../tensor/scope.js";
import type { Storage } from "../tensor/storage.js";
import { Tensor, tensorsIn } from "../tensor/tensor.js";
import { type CallHook, currentSession, type LazyHooks, Session, type SessionOptions } from "../tracing/session.js";
import { bytesIn, LazyStep } from "./lazy-step.js";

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

/** The caller's own tensor, for one that stood for it in a step that has ended. */
export const outside = <T>(value: T): T | Tensor =>
  value instanceof Tensor && value.original && !value.scope ? value.original.tensor : value;

export class LazyRecorder implements LazyHooks, CallHook {
  readonly options: SessionOptions = {
    transform: "lazy",
    locates: false,
    evaluate,
    keepsViews: true,
    lazy: this,
    calls: this,
  };
  #session!: Session;
  #scope!: Scope;
  #step!: LazyStep;
  #standIns = new Map<Tensor, Tensor>();
  #held = new Set<Storage>();

  /** `goesOn` sees each step before it runs. After one that it refuses, calls are eager. */
  constructor(
    readonly graph: Graph,
    readonly goesOn?: (step: Session) => boolean,
  ) {}

  /** Makes what `session` records from here on, and has recorded, the step in progress. */
  takeOver(session: Session): void {
    this.#session = session;
    this.#scope = session.scope;
    this.#step = session.scope.step = new LazyStep(session.options.calls === this);
    this.#standIns = new Map();
    this.#held = new Set();
  }

  beginStep(): void {
    this.graph.clear();
    this.takeOver(new Session(this.options, this.graph));
    ambient.recorder = this.#session;
  }

  endStep(wanted: readonly Tensor[]): boolean {
    if (this.#session.scope !== this.#scope || !this.#scope.isOpen) return false;
    const goesOn = this.goesOn?.(this.#session) ?? true;
    try {
      this.#step.finish(this.#session, wanted);
    } finally {
      if (goesOn) this.beginStep();
      else [ambient.recorder, this.#scope.isOpen] = [undefined, false];
    }
    return true;
  }

  call(
    operator: string,
    parameters: readonly Parameter[],
    values: unknown[],
    run: (values: unknown[]) => unknown,
  ): unknown {
    const path = extended(this.#step.path, operator);
    this.#step.path = path;
    const seen = numbersSeen.get(path) ?? numbersSeen.set(path, { first: [], changed: [] });
    let position = 0;
    const vary = (value: Size): Size => {
      const at = position++;
      seen.first[at] ??= value as number;
      seen.changed[at] ||= seen.first[at] !== value;
      return seen.changed[at] ? this.#session.inputs.addNumber(value as number) : value;
    };
    // In a shape, -1 asks for a size to be inferred, so it must stay a plain number.
    const replace = (leaf: unknown) =>
      leaf instanceof Tensor ? this.#standFor(leaf, vary) : isOperand(leaf) && leaf !== -1 ? vary(leaf) : leaf;
    const varied = parameters.map(({ traits }, i) => {
      const map = traits.mapOperands ?? (traits.isOperand ? mapTree : undefined);
      const value = outside(values[i]);
      return map && value !== null ? map(value as never, replace) : value;
    });

    const result = run(varied);
    const given = result instanceof Tensor ? result.original?.tensor : undefined;
    for (const leaf of given ? [] : leavesOf(result)) {
      if (!(leaf instanceof Tensor)) continue;
      if (leaf.scope === this.#scope) this.#step.visible.add(leaf);
      this.#noteHeld(leaf.recorded.variable.storage);
    }
    // A full step ends after the call, not before it: the call's symbolic numbers belong to this step.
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
    const known = this.#standIns.get(tensor);
    if (known && known.recorded.variable === tensor.variable && known.scope?.isOpen) return known;
    const standIn = standFor(this.#session, tensor, vary);
    this.#standIns.set(tensor, standIn);
    return standIn;
  }
}

/**
 * Calls `fn` and returns its result. Meanwhile operations are only recorded. They are compiled and run together at
 * `markStep()`, when a value is read, and when `fn` returns.
 */
export function lazy<Result>(fn: () => Result): Result {
  return currentSession() ? callSynchronously("lazy", fn) : recordLazily(fn);
}

export function recordLazily<Result>(fn: () => Result, goesOn?: LazyRecorder["goesOn"]): Result {
  const recorder = new LazyRecorder(new Map(), goesOn);
  return withRecorder(undefined, () =>
    inGraph(recorder.graph, () => {
      let result: Result | undefined;
      recorder.beginStep();
      try {
        result = callSynchronously("lazy", fn);
        return result;
      } finally {
        // What was done before an error stays done, as it would without `lazy`.
        recorder.endStep(tensorsIn(result));
      }
    }),
  );
}

/** Inside `lazy`, runs what has been recorded. Elsewhere it does nothing. */
export function markStep(): void {
  currentSession()?.options.lazy?.endStep([]);
}
