// The trace that is being recorded, as far as tensors and sizes need to know it.

import { UsageError, UsageTypeError } from "../../base/errors.js";
import type { Size } from "../../sizes/index.js";
import type { Variable } from "./storage.js";

/** The extent of a transform. Tensors made in it end with it. */
export interface Scope {
  readonly transform: string;
  readonly firstSerial: number;
  /** How to undo the first write to each variable that is older than the scope. */
  readonly written: Map<Variable, () => void>;
  isOpen: boolean;
  /** Set if it is a step of `lazy`, whose tensors and sizes outlive it. */
  step?: Step;
}

export interface Step {
  /** Told of each tensor and size that is made in it. */
  noteMade(made: object): void;
  /** Once it has ended: makes one of its tensors an ordinary one, computing it if need be. */
  settle(tensor: object): void;
  /** Once it has ended: the value of one of its sizes. */
  resolve(size: Size): number;
}

export interface Recorder {
  readonly scope: Scope;
  /** A size as a number, which the trace then relies on. */
  pin(size: Size): number;
  /** The variable of a tensor, which becomes an input if it is from outside. */
  variableOf(tensor: { readonly variable: Variable }): Variable;
}

/** What `autocast` does to the arguments of the operators that a user calls. */
export interface Casting {
  /** Equal for those that cast alike. */
  readonly key: string;
  cast(operator: string, values: unknown[]): unknown[];
}

/** `recorder` is the `Session` in progress, if any. */
export const ambient: { recorder: Recorder | undefined; isGradEnabled: boolean; casting: Casting | undefined } = {
  recorder: undefined,
  isGradEnabled: true,
  casting: undefined,
};

export function pin(size: Size): number {
  if (typeof size === "number") return size;
  if (!ambient.recorder)
    throw new UsageError("this size belongs to a trace that has ended; return it from the function instead");
  return ambient.recorder.pin(size);
}

/** Calls a user's function, which must be done when it returns. */
export function callSynchronously<Args extends unknown[], R>(
  transform: string,
  fn: (...args: Args) => R,
  ...args: Args
): R {
  if (typeof fn !== "function") throw new UsageTypeError(`${transform} takes a function, but got ${typeof fn}`);
  const refuse = () =>
    new UsageTypeError(`${transform} can't take an async function or a promise: it would be left at the first await`);
  if (fn.constructor?.name === "AsyncFunction") throw refuse();
  const result = fn(...args);
  if (result instanceof Promise) throw refuse();
  return result;
}

/** Makes a function that calls a body with another value of `name`. */
const setting =
  <Name extends keyof typeof ambient>(name: Name) =>
  <T>(value: (typeof ambient)[Name], body: () => T): T => {
    const outer = ambient[name];
    ambient[name] = value;
    try {
      return body();
    } finally {
      ambient[name] = outer;
    }
  };

export const withGradMode = setting("isGradEnabled");
export const withRecorder = setting("recorder");
export const withCasting = setting("casting");
