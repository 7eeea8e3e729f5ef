// What other code changes while asynchronous calls are unfinished. A call takes those changes back whenever it works,
// so it sees the state that it was made in, and its own writes go beneath them.

import { memoized } from "../../base/arrays.js";
import { ABSENT, keysOf, load, store } from "../../base/places.js";

/** A field, and what it held before it was changed. The calls that were unfinished then share this. */
interface Edit {
  readonly owner: object;
  readonly key: string;
  value: unknown;
}

/** Nothing tells of a change to an ordinary object, so it is compared with what it last held. */
interface Polled {
  contents: ReadonlyMap<string, unknown>;
  readonly logs: EditLog[];
}

const open: EditLog[] = [];
const polled = new WeakMap<object, Polled>();
let isRewound = false;

/** Whether the code that is running is that of an asynchronous call. */
export const isInTurn = (): boolean => isRewound;

const contentsOf = (owner: object) => new Map(keysOf(owner).map((key) => [key, load(owner, key)]));

/** Call this before changing a field that an asynchronous call may use. */
export function noteEdit(owner: object, key: string): void {
  // A new field is rewound to `undefined`: removing it would change the order of a module's members.
  if (open.length > 0 && !isRewound) note({ owner, key, value: Reflect.get(owner, key) }, open);
}

function note(edit: Edit, logs: readonly EditLog[]): void {
  // A log that has an edit of this field already is older than those that have none.
  for (let i = logs.length - 1; i >= 0 && logs[i].add(edit); i--);
}

function poll(owner: object): Polled {
  const now = contentsOf(owner);
  const record = memoized(polled, owner, () => ({ contents: now, logs: [] }));
  const [before, valueIn] = [
    record.contents,
    (map: Polled["contents"], key: string) => (map.has(key) ? map.get(key) : ABSENT),
  ];
  for (const key of new Set([...before.keys(), ...now.keys()]))
    if (!Object.is(valueIn(before, key), valueIn(now, key)))
      note({ owner, key, value: valueIn(before, key) }, record.logs);
  record.contents = now;
  return record;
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
  readonly #edits = new Map<object, Map<string, Edit>>();

  /** `objects` are those that the call was given. */
  constructor(readonly objects: readonly object[]) {
    for (const object of objects) poll(object).logs.push(this);
    open.push(this);
  }

  /** Says whether it was the first. */
  add(edit: Edit): boolean {
    const edits = memoized(this.#edits, edit.owner, () => new Map<string, Edit>());
    return !edits.has(edit.key) && Boolean(edits.set(edit.key, edit));
  }

  /** Calls `body` with the edits taken back. */
  rewound<T>(body: () => T): T {
    const records = this.objects.map(poll);
    const edits = [...this.#edits.values()].flatMap((own) => [...own.values()]);
    const lengths = edits
      .filter(({ owner, key }) => Array.isArray(owner) && key === "length")
      .map((edit) => ({ ...edit }));
    const outer = isRewound;
    isRewound = true;
    exchange(edits);
    try {
      const result = body();
      if (lengths.some(({ owner, value }) => load(owner, "length") !== value))
        throw new Error("an async call and other code have both changed the length of an array; await the call first");
      return result;
    } finally {
      exchange(edits);
      isRewound = outer;
      for (const [i, record] of records.entries()) record.contents = contentsOf(this.objects[i]);
    }
  }

  close(): void {
    for (const logs of [open, ...this.objects.map((object) => (polled.get(object) as Polled).logs)])
      logs.splice(logs.indexOf(this), 1);
  }
}
