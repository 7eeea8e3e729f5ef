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

function refill(container: Container, items: readonly unknown[]): void {
  if (container instanceof Map) {
    container.clear();
    for (let i = 0; i < items.length; i += 2) container.set(items[i], items[i + 1]);
  } else if (container instanceof Set) {
    container.clear();
    for (const item of items) container.add(item);
  } else (container as Uint8Array).set(items as number[]);
}

/** An object whose one field is all that a container holds. */
export class ContainerField {
  /** The same array until the container changes. */
  declare items: readonly unknown[];

  constructor(container: Container) {
    let last: readonly unknown[] = ownItems(container);
    const get = () => {
      const now = ownItems(container);
      if (now.length !== last.length || now.some((item, i) => !Object.is(item, last[i]))) last = now;
      return last;
    };
    const set = (items: readonly unknown[]) => {
      last = items;
      refill(container, items);
    };
    Object.defineProperty(this, "items", { get, set, enumerable: true });
  }
}
