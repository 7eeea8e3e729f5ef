// Sees each use of a field of an ordinary object. The field becomes an accessor, so the object keeps its identity,
// which a proxy would not. A key that is added or removed goes unseen.

import { memoized } from "./arrays.js";
import { mapItems } from "./tree.js";

export interface Observer {
  read?(owner: object, key: string, value: unknown): void;
  /** Comes before the assignment, and may refuse it by throwing. */
  write(owner: object, key: string, value: unknown): void;
}

interface Observed {
  readonly observers: Map<string, Set<Observer>>;
  suspensions: number;
}

const INSPECT = Symbol.for("nodejs.util.inspect.custom");

const records = new WeakMap<object, Observed>();
/** What is behind each accessor, by its getter. */
const boxes = new WeakMap<object, { value: unknown }>();

const boxOf = (descriptor: PropertyDescriptor | undefined) => descriptor?.get && boxes.get(descriptor.get);
const recordOf = (owner: object) => memoized(records, owner, () => ({ observers: new Map(), suspensions: 0 }));

/** What an own field holds, without telling an observer or calling a getter of the object's. */
export function peek(owner: object, key: string): unknown {
  const descriptor = Object.getOwnPropertyDescriptor(owner, key);
  return (boxOf(descriptor) ?? descriptor)?.value;
}

/** Whether an own field holds a value, observed or not, and so changes only when it is written. */
export function holdsValue(owner: object, key: string): boolean {
  const descriptor = Object.getOwnPropertyDescriptor(owner, key);
  return descriptor !== undefined && "value" in (boxOf(descriptor) ?? descriptor);
}

/** Node would show `[Getter/Setter]` for each field. */
function inspected(this: object): object {
  return Object.setPrototypeOf(
    mapItems(this, (item) => item),
    Object.getPrototypeOf(this),
  );
}

function install(owner: object, key: string, observers: ReadonlySet<Observer>): void {
  const found = Object.getOwnPropertyDescriptor(owner, key);
  if (!found?.writable || !found.configurable) return;
  const box = { value: found.value };
  const get = () => {
    for (const observer of observers) observer.read?.(owner, key, box.value);
    return box.value;
  };
  const set = (value: unknown) => {
    for (const observer of observers) observer.write(owner, key, value);
    box.value = value;
  };
  boxes.set(get, box);
  Object.defineProperty(owner, key, { get, set });
  if (!(INSPECT in owner)) Reflect.defineProperty(owner, INSPECT, { value: inspected, configurable: true });
}

function uninstall(owner: object, key: string): void {
  const box = boxOf(Object.getOwnPropertyDescriptor(owner, key));
  if (box) Reflect.defineProperty(owner, key, { value: box.value, writable: true });
}

/** Says whether the observer is new to that field. */
export function observe(owner: object, key: string, observer: Observer): boolean {
  const { observers, suspensions } = recordOf(owner);
  const own = memoized(observers, key, () => new Set<Observer>());
  const isNew = !own.has(observer);
  own.add(observer);
  if (suspensions === 0) install(owner, key, own);
  return isNew;
}

/** Takes `observer` off all of an object's fields. */
export function unobserve(owner: object, observer: Observer): void {
  const { observers } = recordOf(owner);
  for (const [key, own] of observers) {
    if (!own.delete(observer) || own.size > 0) continue;
    observers.delete(key);
    uninstall(owner, key);
  }
  if (observers.size === 0 && Reflect.get(owner, INSPECT) === inspected) Reflect.deleteProperty(owner, INSPECT);
}

/** Makes an object's fields ordinary ones until the function that it gives is called. */
export function suspendObservers(owner: object): () => void {
  const record = recordOf(owner);
  record.suspensions++;
  for (const key of record.observers.keys()) uninstall(owner, key);
  return () => {
    if (--record.suspensions === 0) for (const [key, own] of record.observers) install(owner, key, own);
  };
}
