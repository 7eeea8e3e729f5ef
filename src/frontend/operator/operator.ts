// An operator is defined once: its parameters, and a body over tensors. Under a trace the body runs at each call.
// Otherwise it is traced once for each kind of arguments, and that program runs.

import { withUsersFrames } from "../../base/location.js";
import { leavesOf, mapTree } from "../../base/tree.js";
import { currentOrigin, withOrigin } from "../../ir/graph.js";
import { refuseComplex } from "../../primitives/index.js";
import { OperatorPrograms } from "../programs/programs.js";
import { locatedCall } from "../tensor/describe.js";
import type { Described, Parameter } from "../tensor/parameters.js";
import { ambient } from "../tensor/scope.js";
import { Tensor } from "../tensor/tensor.js";
import { currentSession, type Session } from "../tracing/session.js";
import { fail, nodeOf, tensorOf } from "../tracing/tracing.js";
import { bind, Misfit } from "./binding.js";

/** What a body gets for these parameters. */
export type Values<Ps extends readonly Parameter[]> = {
  -readonly [K in keyof Ps]: Exclude<ReturnType<Ps[K]["accept"]>, undefined>;
};

/** The body's own parameter list lends its names to the positions. */
type Positions<Names extends unknown[], Ps extends readonly Parameter[]> = {
  [K in keyof Names]: Ps[K & keyof Ps] extends Parameter<string, infer Given, unknown, infer Optional>
    ? Given | (Optional extends true ? undefined : never)
    : never;
};

type Option<P extends Parameter> = P["types"]["optional"] extends true
  ? { [Name in P["name"]]?: P["types"]["given"] }
  : { [Name in P["name"]]: P["types"]["given"] };

type Flat<T> = { [K in keyof T]: T[K] } & {};

type WithOptions<Args, Named> = Args extends unknown[]
  ? keyof Named extends never
    ? Args
    : Partial<Named> extends Named
      ? Args | [...Args, options: Flat<Named> | undefined]
      : [...Args, options: Flat<Named>]
  : never;

/** Every way to call: some parameters by position, at least the first, and the rest by name. */
type Calls<Args, Ps extends readonly Parameter[], Named = unknown> =
  | WithOptions<Args, Named>
  | (Args extends [...infer Before, unknown]
      ? Ps extends readonly [...infer Earlier extends Parameter[], infer Last extends Parameter]
        ?
            | ([Last["types"]["item"]] extends [never]
                ? never
                : WithOptions<[...Before, ...items: Last["types"]["item"][]], Named>)
            | (Before extends [] ? never : Calls<Before, Earlier, Named & Option<Last>>)
        : never
      : never);

/** A function that takes any of the argument lists in `Args`. */
export type Operator<Args, Result> = [Args] extends [unknown[]] ? (...args: Args) => Result : never;

/** The operator with these parameters, whose positions are named as in `Names`. */
export type Defined<Ps extends readonly Parameter[], Names extends unknown[], Result> = Operator<
  Calls<Positions<Names, Ps>, Ps> | [Described<Ps, 1>],
  Result
>;

type Definer = <const Ps extends readonly Parameter[], Body extends (...values: Values<Ps>) => unknown>(
  name: string,
  parameters: Ps,
  body: Body,
) => Defined<Ps, Parameters<Body>, ReturnType<Body>>;

interface Definition {
  readonly name: string;
  readonly parameters: readonly Parameter[];
  readonly body: (...values: unknown[]) => unknown;
  run(values: unknown[]): unknown;
}

type AnyOperator = (...args: never[]) => unknown;

/** The overloads of each operator. */
const definitions = new WeakMap<AnyOperator, readonly Definition[]>();

/** The first overload that fits is the one that runs. */
function callable(overloads: readonly Definition[]): never {
  const operator = (...args: unknown[]): unknown => {
    try {
      let closest: Misfit | undefined;
      for (const definition of overloads) {
        let values = bind(definition.parameters, args);
        if (!(values instanceof Misfit)) {
          if (ambient.casting && !currentOrigin()) values = ambient.casting.cast(definition.name, values);
          const hook = currentOrigin() ? undefined : currentSession()?.options.calls;
          return hook
            ? hook.call(definition.name, definition.parameters, values, definition.run)
            : definition.run(values);
        }
        if (!closest || values.progress > closest.progress) closest = values;
      }
      return called(overloads[0].name, [], [], () => fail((closest as Misfit).explain(), TypeError));
    } catch (error) {
      throw withUsersFrames(error);
    }
  };
  definitions.set(operator, overloads);
  return Object.defineProperty(operator, "name", { value: overloads[0].name }) as never;
}

/** Runs `body` in the name of the outermost operator, which is the one that the user called. */
function called<T>(operator: string, parameters: readonly Parameter[], values: readonly unknown[], body: () => T): T {
  if (currentOrigin()) return body();
  return withOrigin(currentSession()?.options.locates ? locatedCall(operator, parameters, values) : { operator }, body);
}

function direct(name: string, parameters: readonly Parameter[], body: Definition["body"]): Definition {
  return { name, parameters, body, run: (values) => called(name, parameters, values, () => body(...values)) };
}

type Named = Readonly<Record<string, unknown>>;

/** What an operator gives where a tensor or a dtype among its `values` is complex. `define` calls its own definition. */
export type ComplexForm = (values: Named, define: (values: Named) => unknown) => unknown;

/** Finds them by the operator's name. They are written with operators, and so are set from above. */
export const complexForms: { of(operator: string): ComplexForm } = { of: () => refuseComplex };

function isComplexValue(value: unknown): boolean {
  const dtype = value instanceof Tensor ? value.dtype : value;
  return dtype === "complex64" || dtype === "complex128";
}

const withComplexForm =
  (name: string, parameters: readonly Parameter[], body: Definition["body"]): Definition["body"] =>
  (...values) => {
    if (!leavesOf(values).some(isComplexValue)) return body(...values);
    const named = Object.fromEntries(parameters.map((parameter, i) => [parameter.name, values[i]]));
    return complexForms.of(name)(named, (given) => body(...parameters.map((parameter) => given[parameter.name])));
  };

function compiled(name: string, parameters: readonly Parameter[], body: Definition["body"]): Definition {
  function trace(...values: unknown[]): unknown {
    const session = currentSession() as Session;
    session.operatorDepth++;
    try {
      return called(name, parameters, values, () => body(...values));
    } finally {
      session.operatorDepth--;
    }
  }
  let programs: OperatorPrograms | undefined;
  return {
    name,
    parameters,
    body,
    run(values) {
      if (currentSession()) return trace(...values);
      programs ??= new OperatorPrograms(
        name,
        trace,
        parameters.map(({ traits }) => traits.isOperand ?? false),
      );
      return programs.call(values);
    },
  };
}

/** Defines an operator whose results are new tensors, whatever its body returns. The body always runs under a trace. */
export const defineOperator: Definer = (name, parameters, body) => {
  const fresh = (leaf: unknown) => (leaf instanceof Tensor ? tensorOf(nodeOf(leaf)) : leaf);
  return defineMutation(name, parameters, (...values) => mapTree(body(...(values as never)), fresh)) as never;
};

/** Defines one that gives just the tensors that its body returns: views, or arguments that it has written with `assign`. */
export const defineMutation: Definer = (name, parameters, body) =>
  callable([compiled(name, parameters, withComplexForm(name, parameters, body as never))]);

/**
 * Defines an operator whose body runs as it is, in a trace or not: one that gives views, that only chooses between
 * other operators, or that reads values. It can't use nodes.
 */
export const defineDirect: Definer = (name, parameters, body) => callable([direct(name, parameters, body as never)]);

/** The argument lists of those of `Operators` that return exactly `Result`. */
type CallsGiving<Operators, Result> = Operators extends (...args: infer Args) => infer Own
  ? [Own, Result] extends [Result, Own]
    ? Args
    : never
  : never;

/** Overloads with one result share a signature: of two that differ only in a union of lists, TypeScript drops one. */
type Both<Operators, All = Operators[number & keyof Operators]> = Operators extends readonly [
  (...args: never) => infer Result,
  ...infer Rest,
]
  ? Operator<CallsGiving<All, Result>, Result> & Both<Rest, All>
  : unknown;

/** The parameters of each of an operator's overloads. */
export const parametersOf = (operator: AnyOperator): (readonly Parameter[])[] | undefined =>
  definitions.get(operator)?.map(({ parameters }) => parameters);

/** One name for several operators. A call goes to the first whose parameters it fits. */
export const overloaded = <const Operators extends readonly AnyOperator[]>(...operators: Operators): Both<Operators> =>
  callable(operators.flatMap((operator) => definitions.get(operator) ?? []));

/** The form of `operator` that gives its result to `store`, along with its first argument, and returns that argument. */
export function inPlaceForm(
  operator: AnyOperator,
  store: (target: Tensor, result: Tensor) => void,
): (...args: unknown[]) => Tensor {
  const overloads = (definitions.get(operator) ?? []).map(({ name, parameters, body }) =>
    compiled(`${name}_`, parameters, (target, ...rest) => {
      store(target as Tensor, leavesOf(body(target, ...rest))[0] as Tensor);
      return target;
    }),
  );
  return callable(overloads);
}
