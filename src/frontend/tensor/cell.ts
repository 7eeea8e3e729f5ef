// The library's own state lives in cells, so that a traced function can follow it: a read becomes an input of the
// program or a guard on it, and a write is repeated after each run.

import { noteEdit, noteRead } from "./edits.js";
import { ambient, type Recorder } from "./scope.js";

/** The part of a `Session` that cells use. */
export interface CellRecorder extends Recorder {
  readCell<T>(cell: Cell<T>): T;
  writeCell<T>(cell: Cell<T>, value: T): void;
}

/** What a cell holds in a trace when that depends on the values of tensors. */
export abstract class Undecided {
  /** One value that the rest of the trace can use in its place. Throws if there is none. */
  abstract merged(cell: Cell<unknown>, recorder: CellRecorder): unknown;
}

/** Holds a tensor, a `SymInt` or any other value. A program depends on a `SymInt`'s value no more than on a tensor's. */
export class Cell<T> {
  #value: T;
  /** Whether a `SymInt` in it stands for any number, whole or not. */
  readonly isReal: boolean = false;
  /** Whether a plain number in it is likely to be another in the next call, as a learning rate is. */
  readonly isVolatile: boolean = false;

  constructor(
    readonly name: string,
    value: T,
  ) {
    this.#value = value;
  }

  /** The value outside all traces. */
  get value(): T {
    noteRead(this, "value");
    return this.#value;
  }

  set value(value: T) {
    this.#value = value;
  }

  get(): T {
    return ambient.recorder ? (ambient.recorder as CellRecorder).readCell(this) : this.value;
  }

  set(value: T): void {
    if (ambient.recorder) (ambient.recorder as CellRecorder).writeCell(this, value);
    else {
      noteEdit(this, "value");
      this.value = value;
    }
  }
}
