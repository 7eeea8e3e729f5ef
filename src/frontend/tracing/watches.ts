// Lets a trace follow the fields and items of JavaScript objects. The function works on the objects themselves, so they
// keep their identity and their private fields. Each field is a cell: its first use is trapped, and from then on it
// shows what the trace has for it. Whatever else the function does to an object is found by comparing. When the trace
// ends the objects are as they were, and each run repeats the writes.

import { memoized, range } from "../../base/arrays.js";
import { suspendObservers } from "../../base/observed.js";
import { ABSENT, announced, keysOf, load, noteChangeOf, store } from "../../base/places.js";
import { isCollection, isRigid, mapItems } from "../../base/tree.js";
import { identityOf } from "../../ir/attributes.js";
import { Cell, Undecided } from "../tensor/cell.js";
import { SymInt } from "../tensor/sym-int.js";
import { Tensor } from "../tensor/tensor.js";
import type { Journal } from "./journal.js";

/** Whether `value` is an instance of a class, with fields that a trace must trap to follow. */
export const isInstance = (value: unknown): value is object =>
  typeof value === "object" &&
  value !== null &&
  !(value instanceof Tensor || value instanceof SymInt || isCollection(value) || announced.has(value)) &&
  Object.prototype.toString.call(value) === "[object Object]";

/** Whether `value` is an ordinary object, which does not tell of the use of its fields. */
export const hasFields = (value: unknown): value is object => isCollection(value) || isInstance(value);

/** One field of a watched object. Its value is the one that the trace found. */
export class Slot extends Cell<unknown> {
  /** Whether it is part of an argument, and so of the call's signature. */
  isGiven = false;

  constructor(
    readonly watch: Watch,
    readonly key: string,
    found: unknown,
  ) {
    super(key, found);
  }

  /** How the function came to it. */
  get path(): string {
    return `${this.watch.path}.${this.key}`;
  }
}

export class Watch {
  /** The keys that the trace relies on. An object that is announced has them only if they were asked for. */
  keys: readonly string[] | undefined;
  /** What the function sees: the owner, or a copy if that can't show other values. */
  standIn: object;
  readonly #found: PropertyDescriptorMap;
  readonly #slots = new Map<string, Slot>();
  readonly #trapped = new Set<string>();
  readonly #resumeObservers: () => void;

  constructor(
    readonly journal: Journal,
    readonly owner: object,
    /** Its place among the objects of a call. */
    readonly position: number,
    readonly path: string,
    /** Whether the function reaches it other than through its arguments and cells, so that it is always the same. */
    readonly isRoot: boolean,
  ) {
    this.standIn = owner;
    this.#resumeObservers = suspendObservers(owner);
    this.#found = Object.setPrototypeOf(Object.getOwnPropertyDescriptors(owner), null);
  }

  #slot(key: string): Slot {
    return memoized(this.#slots, key, () => new Slot(this, key, key in this.#found ? this.#found[key].value : ABSENT));
  }

  hasField(key: string): boolean {
    return key in this.#found || this.#slots.has(key);
  }

  relyOnKeys(): void {
    this.keys ??= Object.keys(this.#found).filter((key) => this.#found[key].enumerable);
  }

  /** Takes it that the trace has read all fields, for which `standIns` has what it sees. */
  adopt(standIns: object): void {
    for (const [key, standIn] of Object.entries(standIns)) {
      if (!this.#found[key] || !("value" in this.#found[key])) continue;
      this.#slot(key).isGiven = true;
      this.journal.reads.set(this.#slot(key), standIn);
      this.#show(key, standIn);
    }
  }

  /** Has the first use of each field go through `read` or `write`. One that can't be trapped is read now. */
  trapAll(): void {
    this.relyOnKeys();
    const { owner } = this;
    for (const key of Array.isArray(owner) ? range(owner.length).map(String) : Object.keys(this.#found)) {
      const found: PropertyDescriptor | undefined = this.#found[key];
      if (found?.configurable && found.writable) this.#trapped.add(key);
      if (this.#trapped.has(key)) this.#trap(key);
      else if (!found || "value" in found) this.read(key);
    }
  }

  #trap(key: string): void {
    const [get, set] = [() => this.read(key), (value: unknown) => this.write(key, value)];
    Object.defineProperty(this.owner, key, {
      get,
      set,
      enumerable: this.#found[key]?.enumerable ?? true,
      configurable: true,
    });
  }

  read(key: string): unknown {
    this.#absorb(key);
    const value = this.journal.read(this.#slot(key));
    this.#show(key, value);
    return value;
  }

  write(key: string, value: unknown): void {
    this.journal.writes.set(this.#slot(key), value);
    this.#show(key, value);
  }

  /** The very value that was last stored, without the trace relying on it. */
  peek(key: string): unknown {
    this.#absorb(key);
    const [slot, { writes }] = [this.#slot(key), this.journal];
    const value = writes.has(slot) ? writes.get(slot) : slot.value;
    return value === ABSENT ? undefined : value;
  }

  /** What the field shows unless the function has changed it. */
  #expected(slot: Slot): unknown {
    const { reads, writes } = this.journal;
    return writes.has(slot) ? writes.get(slot) : reads.has(slot) ? reads.get(slot) : slot.value;
  }

  #show(key: string, value: unknown): void {
    const now = Object.getOwnPropertyDescriptor(this.owner, key);
    if (now?.writable === false) return;
    if (value !== ABSENT && now?.get) Object.defineProperty(this.owner, key, { value, writable: true });
    else store(this.owner, key, value);
  }

  /** Notes a write that no trap saw. */
  #absorb(key: string): void {
    const now = Object.getOwnPropertyDescriptor(this.owner, key);
    if (now && !now.writable) return;
    const [slot, value, { reads, writes }] = [this.#slot(key), now ? now.value : ABSENT, this.journal];
    if (reads.has(slot) && Object.is(value, reads.get(slot))) writes.delete(slot);
    else if (!Object.is(value, this.#expected(slot))) writes.set(slot, value);
  }

  absorbAll(): void {
    for (const key of new Set([...Object.keys(this.#found), ...this.#slots.keys(), ...keysOf(this.owner)]))
      this.#absorb(key);
  }

  /** Makes a field show what the journal has for it, after a `cond` has changed that. */
  refresh(slot: Slot): void {
    const { reads, writes } = this.journal;
    const [{ key }, value] = [slot, this.#expected(slot)];
    const isUnused = this.#trapped.has(key) && !reads.has(slot) && !writes.has(slot);
    if (value instanceof Undecided && Object.getOwnPropertyDescriptor(this.owner, key)?.configurable === false)
      this.read(key);
    else if (isUnused || value instanceof Undecided) this.#trap(key);
    else this.#show(key, value);
  }

  restore(): void {
    const { owner } = this;
    const [before, now] = [Object.keys(this.#found), Object.getOwnPropertyNames(owner)];
    // Keys keep their order only if those after one that was removed go too.
    const kept = Array.isArray(owner) ? -1 : now.findIndex((key, i) => key !== before[i]);
    for (const [i, key] of now.entries())
      if (!(key in this.#found) || (kept >= 0 && i >= kept)) Reflect.deleteProperty(owner, key);
    for (const key of before) Reflect.defineProperty(owner, key, this.#found[key]);
    noteChangeOf(owner);
    this.#resumeObservers();
  }
}

/** All that one trace watches. */
export class Watches {
  /** Those among the call's arguments, and then those that the function reached. */
  readonly objects: object[] = [];
  readonly #byObject = new Map<object, Watch>();
  #isClosed = false;

  constructor(readonly journal: Journal) {}

  get all(): Watch[] {
    return [...new Set(this.#byObject.values())];
  }

  /** That of an object, or of the copy that stands for it. */
  of(object: object): Watch | undefined {
    return this.#byObject.get(object);
  }

  #open(owner: object, path: string, isRoot: boolean): Watch {
    const given = this.objects.indexOf(owner);
    const watch = new Watch(this.journal, owner, given < 0 ? this.objects.push(owner) - 1 : given, path, isRoot);
    this.#byObject.set(owner, watch);
    return watch;
  }

  /** The watch of an announced object, given without its proxy. */
  announce(owner: object): Watch {
    return this.of(owner) ?? this.#open(owner, `#${identityOf(owner)}`, true);
  }

  /** Follows a plain object that the library hands to the function, which has not reached it in any other way. */
  follow(owner: object, path: string): void {
    if (!this.of(owner)) this.#open(owner, path, true).trapAll();
  }

  /** Follows a collection or an instance from here on, and gives what stands for it. */
  reach(owner: object, path: string): object {
    const known = this.of(owner);
    if (known) return known.standIn;
    const watch = this.#open(owner, path, false);
    if (!isRigid(owner)) watch.trapAll();
    else {
      watch.relyOnKeys();
      this.#showCopy(
        watch,
        mapItems(owner, (item, key) => watch.journal.read(new Slot(watch, String(key), item))),
      );
    }
    return watch.standIn;
  }

  /** The same for an argument, all of whose collections are known. `standIns` is a copy with what the trace sees. */
  adopt(given: unknown, standIns: unknown, path: string): unknown {
    if (!isCollection(given)) return isInstance(given) ? this.reach(given, path) : standIns;
    const known = this.of(given);
    if (known) return known.standIn;
    const watch = this.#open(given, path, false);
    const items = mapItems(standIns as object, (standIn, key) =>
      this.adopt(load(given, String(key)), standIn, `${path}.${key}`),
    );
    if (isRigid(given)) this.#showCopy(watch, items);
    else watch.adopt(items);
    return watch.standIn;
  }

  #showCopy(watch: Watch, copy: object): void {
    watch.standIn = Object.freeze(copy);
    this.#byObject.set(copy, watch);
  }

  /** Brings the journal up to date with the objects. */
  absorb(): void {
    if (!this.#isClosed) for (const watch of this.all) watch.absorbAll();
  }

  /** Leaves each object as it was found. */
  close(): void {
    if (!this.#isClosed) for (const watch of this.all) watch.restore();
    this.#isClosed = true;
  }
}
