// Hooks on a module's `forward`. While it has any, the module has a field of that name that runs them. Each change puts
// a new function there, so a jitted function follows hooks as it does any other field.

import { UsageTypeError } from "../base/errors.js";
import { describe } from "../frontend/tensor/describe.js";
import { Fields } from "../frontend/tracing/fields.js";
import { currentSession } from "../frontend/tracing/session.js";

/** What registering a hook gives. */
export interface HookHandle {
  /** Takes the hook away again. A second call does nothing. */
  remove(): void;
}

type Forward = (this: object, ...args: unknown[]) => unknown;

interface Hook {
  readonly when: "before" | "after";
  readonly run: (module: never, args: never, output: never) => unknown;
}

interface Hooked {
  /** The field that the module had before, if its `forward` is no method of its class. */
  readonly own: Forward | undefined;
  readonly hooks: readonly Hook[];
}

/** By the function that runs them. */
const hooked = new WeakMap<object, Hooked>();

/** A hook such as `(…) => outputs.push(output)` returns a number without meaning to. */
const isReplacement = (returned: unknown): returned is object => typeof returned === "object" && returned !== null;

function running({ own, hooks }: Hooked): Forward {
  return function forward(...given) {
    const inner: Forward = own ?? Object.getPrototypeOf(this).forward;
    for (const fn of [inner, ...hooks.map(({ run }) => run)]) currentSession()?.journal.functions.add(fn);
    const through = (when: Hook["when"], step: (run: (...args: unknown[]) => unknown) => void) => {
      for (const hook of hooks) if (hook.when === when) step(hook.run as never);
    };
    let args = given;
    through("before", (run) => {
      const returned = run(this, args);
      if (isReplacement(returned)) args = Array.isArray(returned) ? returned : [returned];
    });
    let output = inner.apply(this, args);
    through("after", (run) => {
      const returned = run(this, args, output);
      if (isReplacement(returned)) output = returned;
    });
    return output;
  };
}

function change(module: object, edit: (hooks: readonly Hook[]) => readonly Hook[]): void {
  const present = Object.hasOwn(module, "forward") ? (Fields.of(module).field("forward").own as Forward) : undefined;
  const { own, hooks } = (present && hooked.get(present)) ?? { own: present, hooks: [] };
  const next = { own, hooks: edit(hooks) };
  const forward = next.hooks.length > 0 ? running(next) : own;
  if (forward && forward !== own) hooked.set(forward, next);
  if (forward) Reflect.set(module, "forward", forward);
  else Reflect.deleteProperty(module, "forward");
}

export function addHook(method: string, module: object, hook: Hook): HookHandle {
  if (typeof hook.run !== "function")
    throw new UsageTypeError(`${method} takes a function, but got ${describe(hook.run)}`);
  change(module, (hooks) => [...hooks, hook]);
  return { remove: () => change(module, (hooks) => hooks.filter((other) => other !== hook)) };
}
