// Matches a call's arguments to parameters: by position, and then by the names in one trailing plain object.

import { isPlainObject } from "../../base/tree.js";
import { describe } from "../tensor/describe.js";
import type { Parameter } from "../tensor/parameters.js";

/** Why a call does not fit. The text is made only if it is shown, since overloads are tried in turn. */
export class Misfit {
  constructor(
    /** How many parameters did fit. */
    readonly progress: number,
    readonly explain: () => string,
  ) {}
}

// These are defined outside `bind`, where a closure would cost each call, and each turn of its loop, an allocation.

const givenTwice = (at: number, { name }: Parameter) =>
  new Misfit(at, () => `${name} is given both by position and by name`);

const wrongKind = (at: number, { name, expected }: Parameter, given: unknown) =>
  new Misfit(at, () => `${name} must be ${expected}, but got ${describe(given)}`);

const namesOf = (parameters: readonly Parameter[]): string => parameters.map(({ name }) => name).join(", ");

const tooMany = (parameters: readonly Parameter[], count: number) =>
  new Misfit(parameters.length, () => `got ${count} arguments, but takes only ${namesOf(parameters)}`);

function unknownOption(parameters: readonly Parameter[], named: object): Misfit | undefined {
  const key = Object.keys(named).find((given) => !parameters.some(({ name }) => name === given));
  if (key === undefined) return undefined;
  return new Misfit(parameters.length, () => `there is no option "${key}"; the names are ${namesOf(parameters)}`);
}

/** A value for each parameter, in order. */
export function bind(parameters: readonly Parameter[], args: readonly unknown[]): unknown[] | Misfit {
  const last = args[args.length - 1];
  const named = isPlainObject(last) ? last : undefined;
  const positional = args.length - (named ? 1 : 0);
  const values = new Array<unknown>(parameters.length);
  let taken = 0;
  for (let i = 0; i < parameters.length; i++) {
    const { name, accept, traits } = parameters[i];
    const gathers =
      traits.isVariadic &&
      !Array.isArray(args[taken]) &&
      (taken < positional || (!traits.fallback && !(named && name in named)));
    const byPosition = gathers || taken < positional;
    const given = gathers ? args.slice(taken, positional) : byPosition ? args[taken] : named?.[name];
    taken = gathers ? positional : taken + Number(byPosition);
    if (byPosition && named?.[name] !== undefined) return givenTwice(i, parameters[i]);

    const isLeftOut = (given === undefined || given === null) && traits.fallback !== undefined;
    values[i] = isLeftOut ? traits.fallback?.value : accept(given);
    if (values[i] === undefined) return wrongKind(i, parameters[i], given);
  }
  // A trailing `undefined` is how JavaScript passes on options that were not given.
  if (taken < positional && !(taken === positional - 1 && last === undefined)) return tooMany(parameters, positional);
  return (named && unknownOption(parameters, named)) ?? values;
}
