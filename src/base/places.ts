// A place is a field of an object, which need not exist.

export type Place = readonly [owner: object, key: string];

export type Owner = Record<string, unknown>;

/** What a field holds that does not exist. */
export const ABSENT = Symbol("absent");

/** The objects that tell a trace themselves when they are used, as modules do, and their proxies. */
export const announced = new WeakSet<object>();

let notes: WeakMap<object, unknown> | undefined;

/** A place for notes on the fields of announced objects. It is emptied whenever any of those may change. */
export function notesOnAnnounced<Note>(): WeakMap<object, Note> {
  notes ??= new WeakMap();
  return notes as WeakMap<object, Note>;
}

/** All that writes to an announced object, other than through `store`, must call this. */
export function noteChangeOf(owner: object): void {
  if (notes && announced.has(owner)) notes = undefined;
}

export function load(owner: object, key: string): unknown {
  const value = (owner as Owner)[key];
  return value === undefined && !(key in owner) ? ABSENT : value;
}

export function store(owner: object, key: string, value: unknown): void {
  noteChangeOf(owner);
  if (value === ABSENT) delete (owner as Owner)[key];
  else (owner as Owner)[key] = value;
}

/** An array's length is a field like its items. */
export const keysOf = (owner: object): string[] =>
  Array.isArray(owner) ? [...Object.keys(owner), "length"] : Object.keys(owner);

/** Whether `key` is a field or could become one, rather than a method or an accessor. */
export const holdsData = (owner: object, key: string | symbol): key is string =>
  typeof key === "string" && (Object.getOwnPropertyDescriptor(owner, key)?.writable ?? !(key in owner));
