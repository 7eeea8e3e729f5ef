// A place is a field of an object, which need not exist.

export type Place = readonly [owner: object, key: string];

export type Owner = Record<string, unknown>;

/** What a field holds that does not exist. */
export const ABSENT = Symbol("absent");

export function load(owner: object, key: string): unknown {
  const value = (owner as Owner)[key];
  return value === undefined && !(key in owner) ? ABSENT : value;
}

export function store(owner: object, key: string, value: unknown): void {
  if (value === ABSENT) delete (owner as Owner)[key];
  else (owner as Owner)[key] = value;
}

/** An array's length is a field like its items. */
export const keysOf = (owner: object): string[] =>
  Array.isArray(owner) ? [...Object.keys(owner), "length"] : Object.keys(owner);

/** Whether `key` is a field or could become one, rather than a method or an accessor. */
export const holdsData = (owner: object, key: string | symbol): key is string =>
  typeof key === "string" && (Object.getOwnPropertyDescriptor(owner, key)?.writable ?? !(key in owner));
