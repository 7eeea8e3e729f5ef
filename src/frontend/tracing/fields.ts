// The fields of a module. A function may close over one, so a trace can't find it: it stands behind a proxy, which
// tells the trace in progress of each use.

import { memoized } from "../../base/arrays.js";
import { peek } from "../../base/observed.js";
import { ABSENT, announced, holdsData, noteChangeOf, type Owner } from "../../base/places.js";
import { isCollection } from "../../base/tree.js";
import { identityOf } from "../../ir/attributes.js";
import { noteEdit, noteRead } from "../tensor/edits.js";
import { ambient } from "../tensor/scope.js";
import { currentSession } from "./session.js";
import type { Watch } from "./watches.js";

/** The method by which a `Followed` may refuse a value for one of its fields, by throwing. */
export const CHECK_FIELD = Symbol("check field");

/** The method that is shown each array or plain object in a field, before other code has it in hand. */
export const GUARD_ITEMS = Symbol("guard items");

/** One field of a module, or of an array or a plain object in one. */
export class Field {
  /** What it holds while it shows another value. */
  displaced: { readonly own: unknown } | undefined;

  constructor(
    readonly fields: Fields,
    readonly key: string,
  ) {}

  /** The very value that was last stored, without a trace relying on it. */
  get own(): unknown {
    if (this.displaced) return this.displaced.own;
    const { owner } = this.fields;
    const watch = currentSession()?.journal.watches.of(owner);
    return watch?.owner === owner ? watch.peek(this.key) : peek(owner, this.key);
  }

  get(): unknown {
    return this.fields.proxy[this.key];
  }

  set(value: unknown): void {
    this.fields.proxy[this.key] = value;
  }
}

const registry = new WeakMap<object, Fields>();

export class Fields {
  readonly #fields = new Map<string, Field>();

  constructor(
    readonly owner: Owner,
    /** The owner as all other code knows it. */
    readonly proxy = owner,
  ) {
    registry.set(owner, this).set(proxy, this);
  }

  /** Those of an object or of its proxy. */
  static of(owner: object): Fields {
    return registry.get(owner) ?? new Fields(owner as Owner);
  }

  field(key: string): Field {
    return memoized(this.#fields, key, () => new Field(this, key));
  }
}

function guardItems(owner: object, key: string | symbol, value: unknown): void {
  if (isCollection(value) && holdsData(owner, key)) (owner as Followed)[GUARD_ITEMS](key, value);
}

class Announcer implements ProxyHandler<Owner> {
  /** A trace has nothing to follow in what it has made itself. */
  readonly #madeIn = ambient.recorder && identityOf(ambient.recorder);

  #watch(owner: Owner): Watch | undefined {
    const session = currentSession();
    return session && identityOf(session) !== this.#madeIn ? session.journal.watches.announce(owner) : undefined;
  }

  ownKeys(owner: Owner): (string | symbol)[] {
    this.#watch(owner)?.relyOnKeys();
    return Reflect.ownKeys(owner);
  }

  has(owner: Owner, key: string | symbol): boolean {
    if (ambient.recorder && holdsData(owner, key)) this.#watch(owner)?.read(key);
    return key in owner;
  }

  getOwnPropertyDescriptor(owner: Owner, key: string | symbol): PropertyDescriptor | undefined {
    this.#watch(owner)?.relyOnKeys();
    return Reflect.getOwnPropertyDescriptor(owner, key);
  }

  get(owner: Owner, key: string | symbol, receiver: object): unknown {
    // Fetching a method starts the watch too: it may use only private fields, which no trap sees.
    const watch = ambient.recorder && this.#watch(owner);
    if (watch && holdsData(owner, key)) {
      guardItems(owner, key, peek(owner, key));
      watch.read(key);
    } else if (watch && !Object.hasOwn(owner, key)) watch.relyOnKeys(); // A new field may hide what is inherited.
    const value = Reflect.get(owner, key, receiver);
    if (watch && typeof value === "function" && key !== "constructor") watch.journal.functions.add(value);
    if (ambient.recorder || typeof key !== "string") return value;
    guardItems(owner, key, value);
    noteRead(owner, key, value);
    return value;
  }

  /** A class's fields are defined, not assigned. */
  defineProperty(owner: Owner, key: string | symbol, descriptor: PropertyDescriptor): boolean {
    guardItems(owner, key, descriptor.value);
    noteChangeOf(owner);
    return Reflect.defineProperty(owner, key, descriptor);
  }

  set(owner: Owner, key: string | symbol, value: unknown, receiver: object): boolean {
    const fields = Fields.of(owner);
    noteChangeOf(owner);
    if (!holdsData(owner, key) || receiver !== fields.proxy) return Reflect.set(owner, key, value, receiver);
    if (!fields.field(key).displaced) (receiver as Followed)[CHECK_FIELD](key, value);
    guardItems(owner, key, value);
    if (ambient.recorder) this.#watch(owner)?.write(key, value);
    else noteEdit(owner, key);
    return Reflect.set(owner, key, value);
  }

  deleteProperty(owner: Owner, key: string | symbol): boolean {
    if (holdsData(owner, key) && ambient.recorder) this.#watch(owner)?.write(key, ABSENT);
    else if (holdsData(owner, key)) noteEdit(owner, key);
    noteChangeOf(owner);
    return Reflect.deleteProperty(owner, key);
  }
}

/** A base class whose instances' fields, with the arrays and objects in them, are followed by traces. */
export class Followed {
  constructor() {
    const { proxy } = new Fields(this as Owner, new Proxy(this as Owner, new Announcer()));
    announced.add(this).add(proxy);
    // biome-ignore lint/correctness/noConstructorReturn: only a proxy sees the fields that a subclass defines later
    return proxy as unknown as Followed;
  }

  /** @internal */
  [CHECK_FIELD](_key: string, _value: unknown): void {}

  /** @internal */
  [GUARD_ITEMS](_key: string, _collection: object): void {}
}

/** Calls `body` while each of these fields shows another value. */
export function withStandIns<T>(values: ReadonlyMap<Field, unknown>, body: () => T): T {
  const before = [...values.keys()].map((field) => [field, field.displaced, field.get()] as const);
  try {
    for (const [field, value] of values) {
      field.displaced = { own: field.own };
      field.set(value);
    }
    return body();
  } finally {
    for (const [field, displaced, shown] of before) {
      if (field.displaced !== displaced) field.set(shown);
      field.displaced = displaced;
    }
  }
}
