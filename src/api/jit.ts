import { environmentChoice, warnOnce } from "../base/environment.js";
import { UsageError, UsageTypeError } from "../base/errors.js";
import { checkOptions } from "../base/options.js";
import type { Transform } from "../frontend/jit/call-trace.js";
import { JitPrograms } from "../frontend/jit/jit-programs.js";
import { Fallback, RanInPieces } from "../frontend/lazy/fallback.js";
import type { Prepared } from "../frontend/programs/programs.js";
import { inTurn, type Job } from "../frontend/programs/turns.js";
import { callSynchronously } from "../frontend/tensor/scope.js";
import { currentSession } from "../frontend/tracing/session.js";
import { mayUseThis } from "../frontend/tracing/source-text.js";
import { runBothWays } from "../inspect/both-ways.js";
import { register, subjectOf } from "../inspect/subjects.js";
import { identityOf } from "../ir/attributes.js";
import type { Trace } from "../ir/trace.js";

/** Options of `jit`. */
export interface JitOptions {
  /** `true` makes every size symbolic from the start, and `false` never. By default a size becomes so once it changes. */
  readonly dynamic?: boolean;
  /** Passes that see the operator calls of each new trace, in this order, and may replace them. */
  readonly transforms?: readonly Transform[];
  /** Whether what depends on constants alone is computed while compiling. The default is `true`. */
  readonly foldConstants?: boolean;
  /** With `"lazy"`, a function that reads values is run in pieces instead of throwing: as `lazy` would, where that pays. */
  readonly fallback?: "lazy";
}

/** A compiled function. */
export interface Jitted<Args extends unknown[], Result> {
  (...args: Args): Result;
  /** The same call, compiled and run off the event loop. Such calls run one at a time, in the order that they were made. */
  async(...args: Args): Promise<Result>;
}

/** After this many traces of one function, something is probably changing that should not. */
const SUSPICIOUS_TRACES = 32;

const pureFunctions = new WeakSet<object>();

/** @internal Marks a function of the library's own that keeps no state in closures, and so needs no second trace. */
export function pure<F extends object>(fn: F): F {
  pureFunctions.add(fn);
  return fn;
}

/** In `object.method.async(…)` the receiver is the method, and the object is lost. */
const NO_RECEIVER: object = Object.create(
  new Proxy(
    {},
    {
      get(target, key) {
        if (typeof key === "symbol" || key in target) return Reflect.get(target, key);
        throw new UsageTypeError("jit: this async call has no `this`; write object.method.async.call(object, …)");
      },
    },
  ),
);

/**
 * Compiles `fn` whole. The result is called like `fn`, and does what it does to tensors, to modules and to its arguments.
 * Its JavaScript runs only while it is traced, which is until two traces in a row agree.
 */
export function jit<Args extends unknown[], Result>(
  fn: (...args: Args) => Result,
  options: JitOptions = {},
): Jitted<Args, Result> {
  if (typeof fn !== "function") throw new UsageTypeError(`jit takes a function, but got ${typeof fn}`);
  checkOptions("jit", options, ["dynamic", "transforms", "foldConstants", "fallback"]);
  if (options.fallback !== undefined && options.fallback !== "lazy")
    throw new UsageTypeError('jit: fallback can only be "lazy"');
  const { transforms = [] } = options;
  if (!Array.isArray(transforms) || transforms.some((transform) => typeof transform !== "function"))
    throw new UsageTypeError("jit: transforms must be an array of functions");
  const isPure = pureFunctions.has(fn);
  function plain(receiver: unknown, args: readonly unknown[]): Result {
    if (!isPure) currentSession()?.journal.functions.add(fn);
    return callSynchronously("jit", fn.bind(receiver), ...(args as Args));
  }
  const mode = environmentChoice("FULMEN_JIT", ["on", "off", "check"]);
  // A function that never mentions its receiver needs no program for each.
  const usesThis = mayUseThis(fn);
  let traced = 0;
  const mayRunInPieces = options.fallback === "lazy";
  const fallback = new Fallback();
  const plainOrInPieces: typeof plain = (receiver, args) => fallback.trace(() => plain(receiver, args));
  const programs = new JitPrograms(mayRunInPieces ? plainOrInPieces : plain, {
    dynamic: options.dynamic,
    foldConstants: options.foldConstants ?? true,
    transforms: [...transforms],
    mayRunInPieces,
    isPure,
    onTrace(cause) {
      if (++traced !== SUSPICIOUS_TRACES) return;
      warnOnce(
        `retraced ${identityOf(fn)}`,
        `${fn.name || "a jitted function"} has been traced ${traced} times, last because ${cause}. Pass numbers that change as tensors or symInt, and read sizes with symSize`,
      );
    },
  });
  function prepare(receiver: unknown, args: Args, isLate = false): Prepared | RanInPieces {
    try {
      return programs.prepare(receiver, args, isLate);
    } catch (error) {
      if (error instanceof RanInPieces) return error;
      throw error;
    }
  }
  function call(receiver: unknown, args: Args): Result {
    // Inside another trace there is nothing to gain from a program of its own.
    if (mode === "off" || (currentSession() && transforms.length === 0)) return plain(receiver, args);
    if (currentSession())
      throw new UsageError(
        "jit: a function with transforms can't be called inside another trace; give them to the outermost jit",
      );
    if (fallback.cause) return fallback.call(() => plain(receiver, args), args);
    const prepared = prepare(receiver, args);
    if (prepared instanceof RanInPieces) return prepared.result as Result;
    return (
      mode === "check" ? runBothWays(programs, prepared, () => plain(receiver, args)) : programs.run(prepared)
    ) as Result;
  }
  function plan(receiver: unknown, args: Args, isLate: boolean): Job<unknown> {
    const blocking = (run: () => unknown) => ({ tensors: [], changesState: true, run });
    if (mode === "off" || mode === "check" || fallback.cause) return blocking(() => call(receiver, args));
    const prepared = prepare(receiver, args, isLate);
    return prepared instanceof RanInPieces ? blocking(() => prepared.result) : programs.schedule(prepared);
  }
  const jitted: Jitted<Args, Result> = Object.assign(
    function (this: unknown, ...args: Args) {
      return call(usesThis ? this : undefined, args);
    },
    {
      async(this: unknown, ...args: Args) {
        const receiver = usesThis ? (this === jitted ? NO_RECEIVER : this) : undefined;
        const given = receiver === NO_RECEIVER ? args : [...args, receiver];
        return inTurn(given, (isLate) => plan(receiver, args, isLate), mayRunInPieces) as Promise<Result>;
      },
    },
  );
  register(jitted, fn.name, programs, fallback);
  return Object.defineProperty(jitted, "name", { value: fn.name });
}

/** The traces of a jitted function's last call: as captured first, and as run last. */
export function lastTraces(jitted: (...args: never[]) => unknown): Trace[] {
  const traces = subjectOf("lastTraces", jitted).programs.latest?.traces;
  if (!traces) throw new UsageTypeError("lastTraces takes a function that jit returned, after it has been called");
  return [...traces];
}
