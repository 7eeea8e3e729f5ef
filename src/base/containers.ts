// Maps, sets and typed arrays, whose items are no fields: nothing can trap a use of one, so they are compared whole.

export type Container = ReadonlyMap<unknown, unknown> | ReadonlySet<unknown> | (ArrayBufferView & Iterable<unknown>);

export const isContainer = (value: unknown): value is Container =>
  value instanceof Map || value instanceof Set || (ArrayBuffer.isView(value) && Symbol.iterator in value);

export const sizeOf = (container: Container): number =>
  ArrayBuffer.isView(container) ? (container as Uint8Array).length : container.size;

/** Of a map, each key and then its value. */
const ownItems = (container: Container): unknown[] =>
  container instanceof Map ? [...container].flat() : [...container];

/** All that is in a container, and in the containers in it. Each of those starts with its size. */
export function itemsIn(container: Container): unknown[] {
  const containers = new Set([container]);
  const all: unknown[] = [];
  for (const each of containers) {
    const items = ownItems(each);
    all.push(items.length);
    for (const item of items) {
      all.push(item);
      if (isContainer(item)) containers.add(item);
    }
  }
  return all;
}

/** An object whose one field, `items`, is all that `container` holds. It is the same array until that changes. */
export function asField(container: Container): { items: readonly unknown[] } {
  let last = ownItems(container);
  return {
    get items() {
      const now = ownItems(container);
      if (now.length !== last.length || now.some((item, i) => !Object.is(item, last[i]))) last = now;
      return last;
    },
    set items(items) {
      last = items as unknown[];
      if (ArrayBuffer.isView(container)) (container as Uint8Array).set(items as number[]);
      else (container as Set<unknown>).clear();
      if (container instanceof Set) for (const item of items) container.add(item);
      if (container instanceof Map) for (let i = 0; i < items.length; i += 2) container.set(items[i], items[i + 1]);
    },
  };
}
