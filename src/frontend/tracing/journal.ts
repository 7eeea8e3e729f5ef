// What a trace has read from cells and written to them.

import { type Container, isContainer, itemsIn } from "../../base/containers.js";
import { isObject } from "../../base/tree.js";
import { identityOf } from "../../ir/attributes.js";
import { type Cell, Undecided } from "../tensor/cell.js";
import { withRecorder } from "../tensor/scope.js";
import { SymInt } from "../tensor/sym-int.js";
import { Tensor } from "../tensor/tensor.js";
import type { Session } from "./session.js";
import { countersIn, privateCountersOf } from "./source-text.js";
import { hasFields, Slot, Watches } from "./watches.js";

/**
 * What a container held at one time: a trace that finds one in a field counts as having read it whole. Objects go by
 * their numbers, so that it keeps none alive.
 */
export class Contents {
  readonly #items: readonly unknown[];

  constructor(items: readonly unknown[]) {
    this.#items = items.map((item) => (isObject(item) ? [identityOf(item)] : item));
  }

  are(items: readonly unknown[]): boolean {
    return (
      items.length === this.#items.length &&
      this.#items.every((kept, i) => {
        const item = items[i];
        return Array.isArray(kept) ? isObject(item) && identityOf(item) === kept[0] : Object.is(item, kept);
      })
    );
  }
}

export type Writes = ReadonlyMap<Cell<unknown>, unknown>;

/** A generator has no field that says how far it is. */
const isBuiltInIterator = (value: unknown): boolean =>
  /(Generator|Iterator)\]$/.test(Object.prototype.toString.call(value));

/** The tensor in a cell, for each handle of its own that a trace was given on it. */
export const behindHandles = new WeakMap<Tensor, Tensor>();

export class Journal {
  /** Each cell that was read before it was written, with what stands for its value. */
  readonly reads = new Map<Cell<unknown>, unknown>();
  readonly writes = new Map<Cell<unknown>, unknown>();
  /** The place among the session's tensors of each that came through a cell. */
  readonly inputs = new Map<Cell<unknown>, number>();
  readonly watches: Watches = new Watches(this);
  /** What each map, set or typed array in a field held when the trace came to it. */
  readonly contents = new Map<Cell<unknown>, Contents>();
  /** The name of something that the trace has written to directly, which no run of its program would repeat. */
  directWrite: string | undefined;
  /** The jitted functions and the methods of modules that the trace has entered, whose text may show counters. */
  readonly functions = new Set<object>();

  constructor(readonly session: Session) {}

  read<T>(cell: Cell<T>): T {
    if (!this.writes.has(cell)) return this.found(cell);
    const written = this.writes.get(cell);
    if (written instanceof Undecided) this.writes.set(cell, written.merged(cell, this.session));
    return this.writes.get(cell) as T;
  }

  /** What stands for the value that a cell had before the trace. */
  found<T>(cell: Cell<T>): T {
    if (!this.reads.has(cell)) {
      const { value } = cell;
      // Guards are tested in the order of `reads`, and those on the value's own fields need this one first.
      this.reads.set(cell, undefined);
      try {
        this.reads.set(
          cell,
          this.session.outermost(() => this.#standFor(cell, value)),
        );
      } catch (error) {
        this.reads.delete(cell);
        throw error;
      }
    }
    return this.reads.get(cell) as T;
  }

  #standFor(cell: Cell<unknown>, value: unknown): unknown {
    const { session } = this;
    if (value instanceof SymInt && typeof value.size === "number")
      return new SymInt(session.inputs.addNumber(value.size, cell.name, cell.isReal ? "real" : undefined));
    if (cell instanceof Slot && hasFields(value)) return this.watches.reach(value, cell.path);
    if (cell instanceof Slot && isContainer(value) && !session.options.evaluate) {
      const items = itemsIn(value);
      this.contents.set(cell, new Contents(items));
      for (const [i, item] of items.entries()) if (hasFields(item)) this.watches.reach(item, `${cell.path}.${i}`);
    }
    if (!(value instanceof Tensor) || session.options.evaluate || value.scope?.isOpen) return value;
    // A parameter stays itself, since it may be a key in a map. For any other tensor a handle of its own tells what
    // came through the cell from what the function reached in another way.
    const at = session.inputs.tensors.length;
    const isPlain = value.constructor === Tensor;
    const symbolic = isPlain && cell instanceof Slot ? session.options.standFor?.(cell, value) : undefined;
    const standIn = symbolic ?? (isPlain ? withRecorder(undefined, () => value.alias()) : value);
    if (isPlain && !symbolic) behindHandles.set(standIn, value);
    session.variableOf(standIn);
    if (session.inputs.tensors.length > at) this.inputs.set(cell, at);
    return standIn;
  }

  /** The magnitudes of the numbers that the trace has read and that are likely to change. */
  get volatileNumbers(): number[] {
    return [...this.reads].flatMap(([{ isVolatile }, value]) => (isVolatile ? Math.abs(value as number) : []));
  }

  /** The name of a field whose map, set or typed array the trace has changed. */
  get changedContainer(): string | undefined {
    return [...this.contents].find(([{ value }, found]) => !found.are(itemsIn(value as Container)))?.[0].name;
  }

  /** The name of some state that the function changes and no program can. */
  get unrepeatable(): string | undefined {
    return (
      this.directWrite ??
      this.changedContainer ??
      [...this.functions].flatMap(countersIn).find((path) => !this.#mayFollow(path)) ??
      this.watches.all.flatMap(({ owner }) => privateCountersOf(owner))[0]
    );
  }

  /** Whether the end of a path in a function's text names something that the trace follows. */
  #mayFollow(path: string): boolean {
    const [root, ...fields] = path.split(".");
    const name = fields.at(-1);
    if (name === undefined) return false;
    const cells = [...this.reads.keys()].filter((cell) => cell.name === name);
    // A path through `this` may lie in code that has not run.
    if (cells.length === 0) return root === "this" && this.watches.all.some((watch) => watch.hasField(name));
    return cells.some(({ value }) => !isBuiltInIterator(value));
  }

  /** What has been written so far. */
  save(): Map<Cell<unknown>, unknown> {
    this.watches.absorb();
    return new Map(this.writes);
  }

  restore(writes: Writes): void {
    const touched = new Set([...this.save().keys(), ...writes.keys()]);
    this.writes.clear();
    for (const [cell, value] of writes) this.writes.set(cell, value);
    for (const cell of touched) if (cell instanceof Slot) cell.watch.refresh(cell);
  }
}
