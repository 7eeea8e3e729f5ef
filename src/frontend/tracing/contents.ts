// Maps, sets and typed arrays have no fields for a trace to trap. One that it finds in a field counts as read whole.

import { identityOf } from "../../ir/attributes.js";

export type Container = ReadonlyMap<unknown, unknown> | ReadonlySet<unknown> | (ArrayBufferView & Iterable<unknown>);

export const isContainer = (value: unknown): value is Container =>
  value instanceof Map || value instanceof Set || (ArrayBuffer.isView(value) && Symbol.iterator in value);

/** All that is in a container, and in the containers in it. Each of those starts with its size. */
export function itemsIn(container: Container): unknown[] {
  const containers = new Set([container]);
  const all: unknown[] = [];
  for (const each of containers) {
    const items = each instanceof Map ? [...each.keys(), ...each.values()] : [...each];
    all.push(items.length);
    for (const item of items) {
      all.push(item);
      if (isContainer(item)) containers.add(item);
    }
  }
  return all;
}

const isObject = (item: unknown): item is object => Object(item) === item;

/** What a container held at one time. Objects go by their numbers, so that it keeps none alive. */
export class Contents {
  readonly #items: readonly unknown[];

  constructor(items: readonly unknown[]) {
    this.#items = items.map((item) => (isObject(item) ? [identityOf(item)] : item));
  }

  are(items: readonly unknown[]): boolean {
    return (
      items.length === this.#items.length &&
      this.#items.every((kept, i) => {
        const item = items[i];
        return Array.isArray(kept) ? isObject(item) && identityOf(item) === kept[0] : Object.is(item, kept);
      })
    );
  }
}
