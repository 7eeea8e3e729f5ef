// Numbers that JavaScript works out anew for each call of a program, such as a learning rate. A formula is a function
// of the state outside all traces. While a function is traced that state stands still, and a write is only a formula.

import { memoized } from "../../base/arrays.js";
import type { Device } from "../../base/device.js";
import { UsageError } from "../../base/errors.js";
import { holdsData } from "../../base/places.js";
import { isCollection } from "../../base/tree.js";
import { defaultStream } from "../../device/stream.js";
import { backendOf } from "../../runtime/devices.js";
import { Cell } from "../tensor/cell.js";
import { noteEdit, noteRead } from "../tensor/edits.js";
import { withRecorder } from "../tensor/scope.js";
import { SymInt } from "../tensor/sym-int.js";
import { currentSession } from "./session.js";

export type Formula<T = number> = () => T;

/** A cell that shows a formula. */
class Computed<T> extends Cell<T> {
  constructor(
    name: string,
    readonly formula: Formula<T>,
    override readonly isReal = false,
    override readonly isVolatile = false,
  ) {
    super(name, undefined as T);
  }

  override get value(): T {
    return this.formula();
  }
}

/** The formula's value as an operand. A program is given it on each call. */
export function supplied(name: string, formula: Formula): SymInt | number {
  return currentSession() ? new Computed(name, () => new SymInt(formula()), true).get() : formula();
}

/** The formula's value, which a trace then relies on. */
export const guarded = <T>(name: string, formula: Formula<T>): T => new Computed(name, formula).get();

const guards = new WeakMap<object, object>();
const unguarded = new WeakMap<object, object>();

/**
 * `record` for users' code, while formulas read it directly: a trace relies on what it reads, and notes a write. So it
 * is with the arrays and plain objects in it, whose items go by the `name` of the field that holds them.
 */
export function guardedRecord<T extends object>(record: T, name?: string): T {
  const handler: ProxyHandler<T> = {
    get(_, key) {
      if (!holdsData(record, key)) return Reflect.get(record, key);
      noteRead(record, key);
      const value: unknown = guarded(name ?? key, () => Reflect.get(record, key));
      return isCollection(value) ? guardedRecord(value, name ?? key) : value;
    },
    set(_, key, value) {
      if (holdsData(record, key)) noteWrite(record, key, name ?? key);
      return Reflect.set(record, key, unguarded.get(value) ?? value);
    },
    deleteProperty(_, key) {
      if (holdsData(record, key)) noteWrite(record, key, name ?? key);
      return Reflect.deleteProperty(record, key);
    },
  };
  const guard = memoized(guards, record, () => new Proxy(record, handler));
  unguarded.set(guard, record);
  return guard as T;
}

function noteWrite(record: object, key: string, name: string): void {
  const session = currentSession();
  const body = session?.scopes.find(({ transform }) => ["cond", "whileLoop", "scan"].includes(transform));
  if (body) throw new UsageError(`${body.transform}: it can't set ${name}, which no program follows; set it outside`);
  if (session) session.journal.directWrite = name;
  else noteEdit(record, key);
}

/** A number that moves with the writes on a device. It goes back when the device turns out to have skipped them. */
class Provisional extends Cell<SymInt> {
  /** Work that must be done before the next use. */
  due: (() => void) | undefined;

  constructor(
    name: string,
    value: SymInt,
    readonly device: () => Device,
  ) {
    super(name, value);
  }

  catchUp(): void {
    const { due } = this;
    this.due = undefined;
    if (due) withRecorder(undefined, due);
  }

  override get value(): SymInt {
    this.catchUp();
    return super.value;
  }

  override set value(value: SymInt) {
    this.catchUp();
    const { checks } = defaultStream;
    const run = checks.latestOn(backendOf(this.device()));
    if (run) {
      const before = super.value;
      checks.undoIfVoid(run, this, "value", () => {
        super.value = before;
      });
    }
    super.value = value;
  }
}

/** The formula behind each number that a trace has written. */
const written = new WeakMap<SymInt, Formula>();

/** A number that a traced function can read and change without being traced again. */
export class HostNumber {
  readonly #cell: Cell<SymInt>;
  #shown: number | undefined;

  /** With `writtenOn`, it moves with writes that are made on that device. */
  constructor(name: string, value: number, writtenOn?: () => Device) {
    this.#cell = writtenOn ? new Provisional(name, new SymInt(value), writtenOn) : new Cell(name, new SymInt(value));
  }

  /** Whether the trace in progress has written to it. */
  get isPending(): boolean {
    return currentSession()?.journal.writes.has(this.#cell) ?? false;
  }

  /** What it holds at this point of the trace in progress, or now. */
  get formula(): Formula {
    const cell = this.#cell;
    return this.isPending ? (written.get(cell.get()) as Formula) : () => cell.value.size as number;
  }

  set formula(formula: Formula) {
    const value = supplied(this.#cell.name, formula);
    if (value instanceof SymInt) written.set(value, formula);
    this.#cell.set(value instanceof SymInt ? value : new SymInt(value));
  }

  /** As a plain number. A trace that reads this is made again for another value. */
  get value(): number {
    return this.#shown ?? new Computed(this.#cell.name, this.formula, false, this.#cell instanceof Provisional).get();
  }

  set value(value: number) {
    this.formula = () => value;
  }

  /** Calls `body` while `value` gives `shown`, for users' code that serves as a formula. */
  showing<T>(shown: number, body: () => T): T {
    const before = this.#shown;
    this.#shown = shown;
    try {
      return body();
    } finally {
      this.#shown = before;
    }
  }

  /** Has `work` done before the next use, outside any trace. It is for a number that is written on a device. */
  beforeNextUse(work: () => void): void {
    const cell = this.#cell as Provisional;
    cell.catchUp();
    cell.due = work;
  }

  /** Adds 1, and gives the formula of the result. Outside a trace, that too follows later changes. */
  increment(): Formula {
    const before = this.formula;
    this.formula = () => before() + 1;
    return this.formula;
  }
}
