// What other code changes while asynchronous calls are unfinished. A call takes those changes back whenever it works,
// so it sees the state that it was made in, and its own writes go beneath them. Where that can't give what running the
// call at once would have, the call is rejected.

import { memoized } from "../../base/arrays.js";
import { type Container, ContainerField, isContainer, sizeOf } from "../../base/containers.js";
import { UsageError } from "../../base/errors.js";
import { type Observer, observe, unobserve } from "../../base/observed.js";
import { ABSENT, keysOf, load, store } from "../../base/places.js";

/** A field, and what it held before it was changed. The calls that were unfinished then share this. */
interface Edit {
  readonly owner: object;
  readonly key: string;
  value: unknown;
  /** When other code had last read the field, by `callsMade`. The new value may come from what it saw. */
  readonly readAt: number;
}

/** An ordinary object that unfinished calls may use. Keys that come and go are found by comparing. */
interface Tracked {
  contents: ReadonlyMap<string, unknown>;
  readonly logs: Set<EditLog>;
}

/** An object with more keys is a table, such as a vocabulary. It is followed only if a call is known to use it. */
const MOST_KEYS_IN_A_RECORD = 1024;

/** The logs of the unfinished calls, the oldest first. */
const open: EditLog[] = [];
const tracked = new WeakMap<object, Tracked>();
const tables = new WeakSet<object>();
const containerFields = new WeakMap<Container, ContainerField>();
const lastReads = new WeakMap<object, Map<string, number>>();
let callsMade = 0;
/** The log of the call whose code is running. */
let inTurn: EditLog | undefined;
let isBookkeeping = false;

export const isInTurn = (): boolean => inTurn !== undefined;

const isOtherCode = (): boolean => open.length > 0 && !inTurn && !isBookkeeping;

/** Calls `body`, whose reads are not those of other code. */
export function unnoted<T>(body: () => T): T {
  const outer = isBookkeeping;
  isBookkeeping = true;
  try {
    return body();
  } finally {
    isBookkeeping = outer;
  }
}

/** Call this on reading a field that an asynchronous call may use. */
export function noteRead(owner: object, key: string, value?: unknown): void {
  if (!isOtherCode()) return;
  memoized(lastReads, owner, () => new Map<string, number>()).set(key, callsMade);
  followWhileWaiting(value);
}

/** Other code may go on to change what it has read, and a call that waits may turn out to use that. */
function followWhileWaiting(value: unknown): void {
  if (typeof value !== "object" || value === null || tables.has(value) || !open.at(-1)?.isWaiting) return;
  const container = isContainer(value) ? value : undefined;
  if (container && sizeOf(container) > MOST_KEYS_IN_A_RECORD) return;
  const owner = container ? memoized(containerFields, container, () => new ContainerField(container)) : value;
  const logs = open.filter((log) => log.isWaiting && !log.objects.has(owner) && (container || log.canFollow(value)));
  if (logs.length === 0) return;
  if (Object.keys(owner).length > MOST_KEYS_IN_A_RECORD) return void tables.add(value);
  follow(owner, logs);
  if (owner instanceof ContainerField) for (const item of owner.items) followWhileWaiting(item);
}

/** Call this before changing such a field. */
export function noteEdit(owner: object, key: string): void {
  if (!isOtherCode()) return;
  // A new field is rewound to `undefined`: removing it would change the order of a module's members.
  const value = unnoted(() => Reflect.get(owner, key));
  const edit = { owner, key, value, readAt: lastReads.get(owner)?.get(key) ?? 0 };
  for (const log of open) log.add(edit);
}

/** Stores what a program has computed, perhaps from the field's old value. */
export function storeUpdate(owner: object, key: string, value: unknown): void {
  noteRead(owner, key);
  noteEdit(owner, key);
  store(owner, key, value);
}

/** Call this before a change to a storage that can't be taken back. */
export function noteOverwrite(storage: object): void {
  if (!isOtherCode()) return;
  for (const log of open) if (log.isWaiting && !log.has(storage, "block")) log.lost.add(storage);
}

/** Whether the call in turn can no longer have a storage as it was when the call was made. */
export const isLost = (storage: object): boolean => inTurn?.lost.has(storage) === true;

const OTHER_CODE: Observer = { read: noteRead, write: noteEdit };

const contentsOf = (owner: object) => unnoted(() => new Map(keysOf(owner).map((key) => [key, load(owner, key)])));

function refresh(owner: object, record: Tracked): void {
  record.contents = contentsOf(owner);
  for (const key of Object.keys(owner)) observe(owner, key, OTHER_CODE);
}

/** Notes the changes to an object that no accessor saw. */
function poll(owner: object): void {
  const record = tracked.get(owner) as Tracked;
  const before = record.contents;
  refresh(owner, record);
  const valueIn = (contents: Tracked["contents"], key: string) => (contents.has(key) ? contents.get(key) : ABSENT);
  for (const key of new Set([...before.keys(), ...record.contents.keys()])) {
    if (Object.is(valueIn(before, key), valueIn(record.contents, key))) continue;
    // A push starts from the length that it finds, and a change to a map from the other items.
    const readAt = owner instanceof ContainerField || (Array.isArray(owner) && key === "length") ? Infinity : 0;
    const edit = { owner, key, value: valueIn(before, key), readAt };
    for (const log of record.logs) log.add(edit);
  }
}

function follow(owner: object, logs: readonly EditLog[]): void {
  const record = memoized(tracked, owner, () => ({ contents: new Map(), logs: new Set<EditLog>() }));
  if (inTurn) refresh(owner, record);
  else poll(owner);
  for (const log of logs) {
    record.logs.add(log);
    log.objects.add(owner);
  }
}

/** Puts each edit's value in its field, and the field's in the edit. */
function exchange(edits: readonly Edit[]): void {
  const present = edits.map(({ owner, key }) => load(owner, key));
  for (const [i, edit] of edits.entries()) {
    store(edit.owner, edit.key, edit.value);
    edit.value = present[i];
  }
}

/** The first edit of each field since one call was made. */
export class EditLog {
  /** The ordinary objects that it follows. */
  readonly objects = new Set<object>();
  /** The storages that other code overwrote while the call waited. */
  readonly lost = new WeakSet<object>();
  /** Whether the call has yet to start. */
  isWaiting = true;
  readonly #madeAt = ++callsMade;
  readonly #edits = new Map<object, Map<string, Edit>>();

  /** `canFollow` tells the ordinary objects from those that report their own edits, or have no fields. */
  constructor(readonly canFollow: (value: unknown) => value is object) {
    open.push(this);
  }

  /** From here on, notes the edits of these objects, which the call uses. */
  follow(values: readonly unknown[]): void {
    for (const value of values) if (this.canFollow(value) && !this.objects.has(value)) follow(value, [this]);
  }

  has(owner: object, key: string): boolean {
    return this.#edits.get(owner)?.has(key) === true;
  }

  add(edit: Edit): void {
    const own = memoized(this.#edits, edit.owner, () => new Map<string, Edit>());
    if (!own.has(edit.key)) own.set(edit.key, edit);
  }

  /** Calls `body` with the edits taken back. */
  rewound<T>(body: () => T): T {
    for (const object of this.objects) poll(object);
    const edits = [...this.#edits.values()].flatMap((own) => [...own.values()]);
    const updates = edits.filter(({ readAt }) => readAt >= this.#madeAt).map((edit) => ({ ...edit }));
    const outer = inTurn;
    [inTurn, this.isWaiting] = [this, false];
    exchange(edits);
    try {
      const result = body();
      const raced = updates.find(({ owner, key, value }) => !Object.is(load(owner, key), value));
      if (raced)
        throw new UsageError(`an async call and other code have both updated ${nameOf(raced)}; await that call first`);
      return result;
    } finally {
      exchange(edits);
      for (const object of this.objects) refresh(object, tracked.get(object) as Tracked);
      inTurn = outer;
    }
  }

  close(): void {
    open.splice(open.indexOf(this), 1);
    for (const object of this.objects) {
      const { logs } = tracked.get(object) as Tracked;
      logs.delete(this);
      if (logs.size > 0) continue;
      unobserve(object, OTHER_CODE);
      tracked.delete(object);
    }
  }
}

function nameOf({ owner, key }: Edit): string {
  if (Array.isArray(owner) || owner instanceof ContainerField) return "the items of an array, a map or a set";
  // A cell has a name, and keeps what it holds in `value`.
  return key === "value" && "name" in owner ? String(owner.name) : key;
}
