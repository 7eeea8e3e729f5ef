// Maps, sets and typed arrays have no fields for a trace to trap. One that it finds in a field counts as read whole.

import { identityOf } from "../../ir/attributes.js";

export type Container = ReadonlyMap<unknown, unknown> | ReadonlySet<unknown> | (ArrayBufferView & Iterable<unknown>);

export const isContainer = (value: unknown): value is Container =>
  value instanceof Map || value instanceof Set || (ArrayBuffer.isView(value) && Symbol.iterator in value);

const itemsOf = (container: Container): unknown[] =>
  container instanceof Map ? [...container.keys(), ...container.values()] : [...container];

const isObject = (item: unknown): item is object => Object(item) === item;

/** What a container held at one time. Objects go by their numbers, so that it keeps none alive. */
export class Contents {
  readonly #items: readonly unknown[];

  constructor(container: Container) {
    this.#items = itemsOf(container).map((item) => (isObject(item) ? [identityOf(item)] : item));
  }

  areThoseOf(value: unknown): boolean {
    if (!isContainer(value)) return false;
    const items = itemsOf(value);
    return (
      items.length === this.#items.length &&
      this.#items.every((kept, i) => {
        const item = items[i];
        return Array.isArray(kept) ? isObject(item) && identityOf(item) === kept[0] : Object.is(item, kept);
      })
    );
  }
}
