// Lets a trace follow the fields of an ordinary object, such as a module. The values stay in the object; a proxy routes
// what a trace reads and writes through a cell for each field.

import { isPlainObject } from "../base/tree.js";
import { Cell } from "./cell.js";
import { ambient, type Recorder } from "./scope.js";
import { currentSession } from "./session.js";
import { Tensor } from "./tensor.js";

type Owner = Record<string, unknown>;

/** What a field shows for a while in place of its own value, and the trace in which that began. */
interface StandIn {
  value: unknown;
  readonly recorder: Recorder | undefined;
}

/** Names the method by which a `Followed` object may refuse a value that is about to be stored in one of its fields. */
export const CHECK_FIELD = Symbol("check field");

let standInsActive = 0;

export class Field extends Cell<unknown> {
  standIn: StandIn | undefined;

  constructor(
    readonly fields: Fields,
    readonly key: string,
  ) {
    super(key, undefined);
  }

  override get value(): unknown {
    return this.standIn ? this.standIn.value : this.fields.owner[this.key];
  }

  override set value(value: unknown) {
    if (this.standIn) this.standIn.value = value;
    else this.fields.store(this.key, value);
  }

  /** The very value that was last stored, without a trace relying on it. */
  get own(): unknown {
    const writes = currentSession()?.cellWrites;
    return writes?.has(this) ? writes.get(this) : this.fields.owner[this.key];
  }

  /** Whether the trace in progress made what the field shows, and so has nothing to follow. */
  get #isLocal(): boolean {
    return (this.standIn ?? this.fields).recorder === ambient.recorder;
  }

  override get(): unknown {
    const { value } = this;
    return this.#isLocal || (value instanceof Tensor && value.scope?.isOpen) ? value : super.get();
  }

  override set(value: unknown): void {
    if (this.#isLocal) this.value = value;
    else super.set(value);
  }
}

class KeyCount extends Cell<number> {
  constructor(readonly owner: object) {
    super("the number of fields", 0);
  }

  override get value(): number {
    return Array.isArray(this.owner) ? this.owner.length : Object.keys(this.owner).length;
  }
}

const registry = new WeakMap<object, Fields>();

export class Fields implements ProxyHandler<Owner> {
  /** The owner as a trace should see it. */
  readonly proxy: Owner;
  readonly #cells = new Map<string, Field>();
  readonly #count: KeyCount;
  readonly #madeIn: WeakRef<Recorder> | undefined;

  /** `madeIn` is the trace in which the owner was made. */
  constructor(
    readonly owner: Owner,
    madeIn?: Recorder,
  ) {
    this.proxy = new Proxy(owner, this);
    this.#count = new KeyCount(owner);
    this.#madeIn = madeIn && new WeakRef(madeIn);
    registry.set(owner, this).set(this.proxy, this);
  }

  /** Those of an object or of its proxy. */
  static of(owner: object): Fields {
    return registry.get(owner) ?? new Fields(owner as Owner);
  }

  get recorder(): Recorder | undefined {
    return this.#madeIn?.deref();
  }

  field(key: string): Field {
    return this.#cells.get(key) ?? (this.#cells.set(key, new Field(this, key)).get(key) as Field);
  }

  /** Writes to the owner itself. */
  store(key: string, value: unknown): void {
    if (this.proxy instanceof Followed) this.proxy[CHECK_FIELD](key, value);
    this.owner[key] = value;
  }

  ownKeys(owner: Owner): (string | symbol)[] {
    this.#count.get();
    return Reflect.ownKeys(owner);
  }

  get(owner: Owner, key: string | symbol, receiver: object): unknown {
    if (!isWatching() || typeof key !== "string" || !holdsData(owner, key)) return Reflect.get(owner, key, receiver);
    const value = this.field(key).get();
    return isCollection(value) && !Object.isFrozen(value) ? Fields.of(value).proxy : value;
  }

  set(owner: Owner, key: string | symbol, value: unknown, receiver: object): boolean {
    if (typeof key !== "string" || !holdsData(owner, key) || receiver !== this.proxy)
      return Reflect.set(owner, key, value, receiver);
    if (!(key in owner)) this.store(key, undefined);
    if (isWatching()) this.field(key).set(value);
    else this.store(key, value);
    return true;
  }
}

const isWatching = (): boolean => ambient.recorder !== undefined || standInsActive > 0;

/** Whether `key` is a field or could become one, rather than a method or an accessor. */
function holdsData(owner: Owner, key: string): boolean {
  return Object.getOwnPropertyDescriptor(owner, key)?.writable ?? !(key in owner);
}

export const isCollection = (value: unknown): value is object => Array.isArray(value) || isPlainObject(value);

/** A base class whose instances' fields, with the arrays and plain objects in them, are followed by traces. */
export class Followed {
  constructor() {
    // biome-ignore lint/correctness/noConstructorReturn: only a proxy sees the fields that a subclass defines later
    return new Fields(this as Owner, ambient.recorder).proxy as unknown as Followed;
  }

  /** @internal */
  [CHECK_FIELD](_key: string, _value: unknown): void {}
}

/** Calls `body` while each of these fields shows another value. */
export function withStandIns<T>(values: ReadonlyMap<Field, unknown>, body: () => T): T {
  const before = [...values.keys()].map((field) => [field, field.standIn] as const);
  for (const [field, value] of values) field.standIn = { value, recorder: ambient.recorder };
  standInsActive++;
  try {
    return body();
  } finally {
    standInsActive--;
    for (const [field, standIn] of before) field.standIn = standIn;
  }
}
