// Transforms take and return arrays and plain objects of anything, nested.

import { UsageError } from "./errors.js";

/** Whether `value` has an identity: functions do too. */
export const isObject = (value: unknown): value is object => Object(value) === value;

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

export const MAX_NESTING = 200;

/** Refuses a tree that contains itself before the stack runs out. */
export function checkNesting(depth: number): void {
  if (depth > MAX_NESTING)
    throw new UsageError(`arrays and objects may nest ${MAX_NESTING} deep; does this one contain itself?`);
}

const NAMES = Symbol("field names");

/** An array whose items also go by `names`, as PyTorch's named tuples do. */
export function withFieldNames<T extends unknown[]>(items: T, names: readonly string[]): T {
  for (const [i, name] of names.entries()) Object.defineProperty(items, name, { value: items[i] });
  return Object.defineProperty(items, NAMES, { value: names });
}

export const isCollection = (value: unknown): value is object => Array.isArray(value) || isPlainObject(value);

/** Whether `value` is a collection whose items can't be replaced. */
export const isRigid = (value: object): boolean => isCollection(value) && (NAMES in value || Object.isFrozen(value));

/** A copy of a collection with each item replaced. */
export function mapItems(collection: object, replace: (item: unknown, key: string | number) => unknown): object {
  if (!Array.isArray(collection))
    return Object.fromEntries(Object.entries(collection).map(([key, item]) => [key, replace(item, key)]));
  // `map` would skip holes and make a subclass, and `Array.from` is slow.
  const items: unknown[] = [];
  for (let i = 0; i < collection.length; i++) items.push(replace(collection[i], i));
  return NAMES in collection ? withFieldNames(items, collection[NAMES] as string[]) : items;
}

/** A copy of `tree` with each leaf replaced, depth first. */
export function mapTree(tree: unknown, replace: (leaf: unknown) => unknown, depth = 0): unknown {
  checkNesting(depth);
  return isCollection(tree) ? mapItems(tree, (item) => mapTree(item, replace, depth + 1)) : replace(tree);
}

export function leavesOf(tree: unknown): unknown[] {
  const leaves: unknown[] = [];
  mapTree(tree, (leaf) => leaves.push(leaf));
  return leaves;
}

/** A tree shaped as `like`, with `leaves` in it. */
export function withLeaves(like: unknown, leaves: readonly unknown[]): unknown {
  let next = 0;
  return mapTree(like, () => leaves[next++]);
}
