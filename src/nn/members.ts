// Finds what a module owns by looking through its fields.

import { UsageTypeError } from "../base/errors.js";
import { type Observer, observe, peek } from "../base/observed.js";
import { isCollection } from "../base/tree.js";
import { describe } from "../frontend/tensor/describe.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { type Field, Fields, Followed } from "../frontend/tracing/fields.js";
import { Parameter, parametersMade } from "./parameter.js";

/** A `transient` is a buffer that is left out of the state dict. A `constant` only moves with the module. */
export type Role = "parameter" | "buffer" | "transient" | "constant" | "module";

export interface Member {
  /** The dotted path from the module that was asked. */
  readonly name: string;
  readonly role: Role;
  readonly field: Field;
}

/** The roles of the fields that `registerBuffer` made. */
export const bufferRoles = new WeakMap<Field, Role>();

/** The fields that are for a parameter, also while they hold `null`. */
export const parameterFields = new WeakSet<Field>();

export const parameterCure = (name: string): string =>
  `assign a new nn.Parameter(tensor), or write noGrad(() => ${name}.copy_(tensor))`;

function roleOf(field: Field): Role | undefined {
  const { own } = field;
  if (own instanceof Parameter) return "parameter";
  if (own instanceof Tensor) return bufferRoles.get(field);
  return own instanceof Followed ? "module" : undefined;
}

const isPlainTensor = (value: unknown): boolean => value instanceof Tensor && !(value instanceof Parameter);

/** The name of each guarded item, for the error. */
const itemNames = new WeakMap<Field, string>();

const KEEPS_PARAMETER: Observer = {
  write(owner, key, value) {
    const field = Fields.of(owner).field(key);
    if (field.displaced || !isPlainTensor(value) || isPlainTensor(field.own)) return;
    const name = itemNames.get(field) as string;
    throw new UsageTypeError(`${name} is a parameter, and can't become ${describe(value)}; ${parameterCure(name)}`);
  },
};

/** Says whether the item had no guard yet. */
function guardItem(field: Field, name: string): boolean {
  if (!itemNames.has(field)) itemNames.set(field, name);
  return observe(field.fields.owner, field.key, KEEPS_PARAMETER);
}

/**
 * Nothing tells of a new item, and a search on every use would slow `forward` down. So a collection is left alone after
 * this many searches in vain, until another parameter is made.
 */
const SEARCHES_IN_VAIN = 8;
const searches = new WeakMap<object, { parametersMade: number; inVain: number }>();

/** From here on, a plain tensor can't take the place of a parameter in this array or object, or in one nested in it. */
export function guardParameters(collection: object, name: string): void {
  const last = searches.get(collection);
  const inVain = last?.parametersMade === parametersMade() ? last.inVain : 0;
  if (inVain >= SEARCHES_IN_VAIN) return;
  const names = new Map([[collection, name]]);
  let hasFound = false;
  for (const [owner, path] of names) {
    for (const key of Object.keys(owner)) {
      const item = peek(owner, key);
      const spelt = () => (Array.isArray(owner) ? `${path}[${key}]` : `${path}.${key}`);
      if (item instanceof Parameter) hasFound = guardItem(Fields.of(owner).field(key), spelt()) || hasFound;
      else if (isCollection(item) && !names.has(item)) names.set(item, spelt());
    }
  }
  searches.set(collection, { parametersMade: parametersMade(), inVain: hasFound ? 0 : inVain + 1 });
}

const ORDER: readonly Role[] = ["parameter", "buffer", "transient", "constant", "module"];

/** A module's own members in PyTorch's order, also those in its arrays and plain objects. */
export function ownMembers(module: object, prefix = ""): Member[] {
  const members: Member[] = [];
  const seen = new Set<Fields>();
  function search(fields: Fields, path: string): void {
    seen.add(fields);
    for (const key of Object.keys(fields.proxy)) {
      const field = fields.field(key);
      const role = roleOf(field);
      if (role === "parameter" && path !== prefix) guardItem(field, path + key);
      if (role) members.push({ name: path + key, role, field });
      else if (isCollection(field.own) && !seen.has(Fields.of(field.own)))
        search(Fields.of(field.get() as object), `${path}${key}.`);
    }
    seen.delete(fields);
  }
  search(Fields.of(module), prefix);
  return members.sort((a, b) => ORDER.indexOf(a.role) - ORDER.indexOf(b.role));
}

/** The members of a module and of all beneath it, under every name. A reference back to an ancestor is not followed. */
export function allMembers(module: object, prefix = "", ancestors: readonly unknown[] = [module]): Member[] {
  return ownMembers(module, prefix).flatMap((member) => {
    if (member.role !== "module") return [member];
    const child = member.field.get() as object;
    return ancestors.includes(child) ? [] : [member, ...allMembers(child, `${member.name}.`, [...ancestors, child])];
  });
}

/** Those of `members` with one of `roles`, each under its first name. */
export function distinct(members: readonly Member[], ...roles: Role[]): Member[] {
  const seen = new Set<unknown>();
  return members.filter(({ role, field }) => roles.includes(role) && !seen.has(field.own) && seen.add(field.own));
}

export const byName = <T>(members: readonly Member[]): Record<string, T> =>
  Object.fromEntries(members.map(({ name, field }) => [name, field.get() as T]));

export const valuesOf = <T>(members: readonly Member[]): T[] => members.map(({ field }) => field.get() as T);
