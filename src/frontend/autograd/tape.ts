// What `backward()` walks: one entry for each call that ran, be that one operator or a whole jitted function.

import { UsageError } from "../../base/errors.js";
import { Cell } from "../tensor/cell.js";
import type { Layout, ViewStep } from "../tensor/layout.js";
import { type History, Snapshot, type Storage } from "../tensor/storage.js";
import { Tensor } from "../tensor/tensor.js";

/** The history of a tensor that asked for its gradient. It shows `layout` of its storage. */
export class Leaf implements History {
  readonly isLeaf = true;
  readonly grad = new Cell<Tensor | null>("grad", null);
  /** Whether its tensor has stopped requiring grad, so that `backward()` leaves `grad` as it is. */
  isFrozen = false;

  constructor(
    readonly layout: Layout,
    readonly steps: readonly ViewStep[],
  ) {}
}

/** The history of one of a call's results. */
export class Derived implements History {
  readonly isLeaf = false;

  constructor(
    readonly entry: Entry,
    readonly position: number,
  ) {}
}

/** For each result or source of a call, the gradient of its whole storage, as a flat tensor. `undefined` is zero. */
export type Gradients = readonly (Tensor | undefined)[];

/** What a call keeps for its pullback. */
export class Saved {
  /** Flat. A snapshot borrows one of the call's inputs or results, and any other storage is the tape's own. */
  readonly tensors: Tensor[] = [];

  /** `numbers` are the call's arguments, and then the sizes that it computed. */
  constructor(public numbers: readonly number[]) {}

  add(storage: Storage): void {
    this.tensors.push(Tensor.over(storage, [storage.length]));
  }

  release(): void {
    for (const tensor of this.tensors) {
      const { storage } = tensor.variable;
      if (storage instanceof Snapshot) storage.release();
      else tensor.dispose();
    }
    this.tensors.length = 0;
  }
}

export interface Pullback {
  /**
   * The gradients of a call's sources. It may overwrite and return `cotangents`. Where a gradient is sparse it asks
   * `takeTotal` for that source's gradient so far, and returns that with its own added.
   */
  run(saved: Saved, cotangents: Gradients, takeTotal: (source: number) => Tensor | undefined): Gradients;
  /** The pullback of such a run, whose sources are the call's and then the cotangents. It saves what the call did, and those. */
  differentiated(cotangents: Gradients): Pullback;
}

/** From a call to one of its *sources*: an input that has a history of its own. */
export interface Edge extends Pick<Storage, "dtype" | "device" | "length"> {
  readonly history: History;
}

/** The history of a cotangent that has none. */
const NOWHERE: History = { isLeaf: false };

let entriesMade = 0;

export class Entry {
  /** Greater than that of every entry that this one leads to. */
  readonly serial = entriesMade++;

  /** With no `pullback` it is freed from the start. */
  constructor(
    private pullback: Pullback | undefined,
    readonly saved: Saved,
    readonly sources: readonly Edge[],
  ) {}

  pull(cotangents: Gradients, takeTotal: (source: number) => Tensor | undefined): Gradients {
    if (this.pullback) return this.pullback.run(this.saved, cotangents, takeTotal);
    throw new UsageError(
      "backward: this graph has been freed by an earlier backward(); pass { retainGraph: true } to that one",
    );
  }

  /** Puts a pull that has given `gradients` on the tape, as a call like any other. */
  recordPull(cotangents: Gradients, gradients: Gradients): void {
    const [saved, given] = [new Saved(this.saved.numbers), cotangents.filter((cotangent) => cotangent !== undefined)];
    for (const { variable } of [...this.saved.tensors, ...given]) saved.add(variable.storage.snapshot());
    const edges = given.map(({ variable: { history = NOWHERE, storage } }) => {
      const { dtype, device, length } = storage;
      return { history, dtype, device, length };
    });
    const entry = new Entry(this.pullback?.differentiated(cotangents), saved, [...this.sources, ...edges]);
    for (const [i, gradient] of gradients.entries()) if (gradient) gradient.variable.history = new Derived(entry, i);
  }

  /** Gives back what was saved. As in PyTorch, an entry that saved nothing can still be used. */
  free(): void {
    if (this.saved.tensors.length === 0) return;
    this.saved.release();
    this.pullback = undefined;
  }
}
