// Attributes are plain data, so one walk serves every primitive for keys, printing and the substitution of sizes.

import { isPlainObject } from "../base/tree.js";
import { formatSize, Polynomial, type Size } from "../sizes/index.js";

const identities = new WeakMap<object, number>();
let identitiesGiven = 0;

/** A number that stands for one object. */
export function identityOf(value: object): number {
  const known = identities.get(value);
  if (known !== undefined) return known;
  identities.set(value, ++identitiesGiven);
  return identitiesGiven;
}

/**
 * Text that is equal for equal attributes. An instance of a class goes by its `key`, or else by identity. Tells
 * `onSize` of each symbolic size on the way.
 */
export function attributeKey(value: unknown, onSize: (size: Polynomial) => void): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value !== "object" || value === null) return Object.is(value, -0) ? "-0" : String(value);
  if (value instanceof Polynomial) onSize(value);
  if (!Array.isArray(value) && !isPlainObject(value))
    return "key" in value ? String(value.key) : `#${identityOf(value)}`;
  let key = "[";
  for (const item of Array.isArray(value) ? value : Object.values(value)) key += `${attributeKey(item, onSize)},`;
  return `${key}]`;
}

/** `value` with its symbolic sizes replaced. It is the same object if none changed. */
export function mapSizes<T>(value: T, replace: (size: Polynomial) => Size): T {
  if (value instanceof Polynomial) return replace(value) as T;
  if (!Array.isArray(value) && !isPlainObject(value)) return value;
  const entries = Object.entries(value);
  const mapped = entries.map(([, item]) => mapSizes(item, replace));
  if (mapped.every((item, i) => Object.is(item, entries[i][1]))) return value;
  return (Array.isArray(value) ? mapped : Object.fromEntries(entries.map(([name], i) => [name, mapped[i]]))) as T;
}

export function formatAttribute(value: unknown): string {
  if (value instanceof Polynomial) return formatSize(value);
  if (Object.is(value, -0)) return "-0";
  if (Array.isArray(value)) return `[${value.map(formatAttribute).join(", ")}]`;
  if (!isPlainObject(value))
    return typeof value === "string" && !/^\w+$/.test(value) ? JSON.stringify(value) : String(value);
  const given = Object.entries(value).filter(([, item]) => item !== undefined);
  return given.map(([name, item]) => `${name}: ${formatAttribute(item)}`).join(", ");
}
