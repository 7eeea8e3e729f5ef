// Finds what runs an ATen overload. By rule that is the library's operator of the same name in camelCase, called with
// the same argument names; `table.ts` has the exceptions, and the overload's own name seldom matters.

import { parametersOf } from "../../frontend/operator.js";
import * as functional from "../../nn/functional/index.js";
import * as functions from "../../ops/functions.js";
import * as functionsAndMethods from "../../ops/functions-and-methods.js";
import * as linalg from "../../ops/linalg.js";
import * as methods from "../../ops/methods.js";
import * as special from "../../ops/special.js";
import { type p, Tensor } from "../../ops/toolkit/index.js";
import { type Arguments, type Mapping, TABLE } from "./table.js";

/** An overload, for one list of arguments. */
export interface Overload {
  /** The parameter that each argument goes to, by its ATen name. One that changes no result is missing. */
  readonly targets: ReadonlyMap<string, p.Parameter>;
  readonly parameters: readonly p.Parameter[];
  /** `args` go by the names of `parameters`. */
  readonly call: (args: Arguments) => unknown;
}

const LIBRARY = { ...functional, ...methods, ...functions, ...functionsAndMethods };
const NAMESPACES: readonly (readonly [prefix: string, operators: object])[] = [
  ["special_", special],
  ["linalg_", linalg],
  ["", LIBRARY],
];

/** Arguments about memory and PyTorch's own kernels. A result's memory format is restored from its recorded strides. */
const WITHOUT_EFFECT = new Set([
  ...["layout", "memory_format", "pin_memory", "non_blocking"],
  ...["implicit", "sparse_grad", "cudnn_enable", "cudnn_enabled"],
]);

/** What PyTorch's Python functions call an argument, where ATen has another name. `self` is the first that is left. */
const PYTHON_NAMES: Readonly<Record<string, string>> = { train: "training" };

export const camelCase = (name: string): string =>
  name.replace(/(?<=[a-z\d])_([a-z\d])/gi, (_, next) => next.toUpperCase());

const own = <T>(record: Readonly<Record<string, T>>, key: string): T | undefined =>
  Object.hasOwn(record, key) ? record[key] : undefined;

function mappingsOf(name: string, overload: string): Mapping[] {
  const listed = own(TABLE, `${name}.${overload}`) ?? own(TABLE, name);
  if (listed) return [typeof listed === "function" ? { to: listed } : listed];
  return NAMESPACES.flatMap(([prefix, operators]) => {
    const to = name.startsWith(prefix) && own(operators as Record<string, never>, camelCase(name.slice(prefix.length)));
    return to ? [{ to }] : [];
  });
}

/** The parameter for each argument, if `parameters` take them all. */
function targetsOf(mapping: Mapping, parameters: readonly p.Parameter[], names: readonly string[]) {
  const { renames = {}, ignores = [] } = mapping;
  const named = (wanted: string | undefined) => parameters.find(({ name }) => name === wanted);
  const targets = new Map<string, p.Parameter>();
  for (const name of names) {
    const target = named(own(renames, name) ?? camelCase(name)) ?? named(own(PYTHON_NAMES, name));
    if (target && !ignores.includes(name)) targets.set(name, target);
    else if (name !== "self" && !WITHOUT_EFFECT.has(name) && !ignores.includes(name)) return undefined;
  }
  if (!names.includes("self") || targets.has("self") || ignores.includes("self")) return targets;
  const first = parameters.find((parameter) => ![...targets.values()].includes(parameter));
  return first && targets.set("self", first);
}

function direct(name: string, overload: string, names: readonly string[]): Overload | undefined {
  for (const mapping of mappingsOf(name, overload)) {
    const { to, fixed, converts = (args) => args } = mapping;
    // Only operators have parameters, so a file can name nothing else that the library exports.
    for (const parameters of parametersOf(to) ?? []) {
      const targets = targetsOf(mapping, parameters, names);
      if (targets) return { targets, parameters, call: (args) => to(converts({ ...args, ...fixed }) as never) };
    }
  }
  return undefined;
}

/** `base`, with each tensor of its result passed through `finish`. */
function thenEach(
  base: Overload | undefined,
  finish: (result: Tensor, args: Arguments) => Tensor,
): Overload | undefined {
  if (!base) return undefined;
  const each = (result: unknown, args: Arguments): unknown =>
    Array.isArray(result) ? result.map((x) => each(x, args)) : result instanceof Tensor ? finish(result, args) : result;
  return { ...base, call: (args) => each(base.call(args), args) };
}

/** What runs `aten.name.overload` with arguments of these names, if anything does. */
export function findOverload(name: string, overload: string, names: readonly string[]): Overload | undefined {
  const found = direct(name, overload, names);
  if (found) return found;
  const without = (affix: RegExp) =>
    affix.test(name) ? findOverload(name.replace(affix, ""), overload, names) : undefined;

  const functionalForm = without(/(?<=[^_])_$/) ?? without(/(?<=^__)i(?=.+__$)/);
  const written = functionalForm?.targets.get("self")?.name;
  if (written) return thenEach(functionalForm, (result, args) => (args[written] as Tensor).copy_(result));
  return thenEach(without(/_copy$/), (view) => view.clone()) ?? without(/^_?unsafe_/);
}
