// What `backward()` walks: one entry for each call that ran, be that one operator or a whole jitted function. An entry
// keeps the call's inputs, and its pullback computes again whatever else it needs.

import { memoized } from "../../base/arrays.js";
import type { Memory } from "../../device/backend.js";
import { inGraph } from "../../ir/graph.js";
import type { Node } from "../../ir/node.js";
import { Trace } from "../../ir/trace.js";
import * as P from "../../primitives/index.js";
import type { Executable } from "../../runtime/executable.js";
import { gradientsForLeaves } from "../../transforms/differentiate.js";
import { Cell } from "../tensor/cell.js";
import type { Layout, ViewStep } from "../tensor/layout.js";
import { Block, type History, keepingAlive, type Snapshot, Storage } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";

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

export type Runner = Pick<Executable, "run">;

/** The derivative of a program: from the gradients of its `results` to those of its `sources`. */
export class Pullback {
  /** Whether it reads each input of the program. */
  readonly needs: readonly boolean[];
  readonly #compiled = new Map<string, { executable: Runner; reached: boolean[] }>();

  constructor(
    readonly forward: Trace,
    readonly results: readonly Node[],
    readonly sources: readonly Node[],
    readonly compile: (trace: Trace) => Runner,
  ) {
    const { trace } = this.#trace(results.map(() => true));
    const read = new Set(trace.nodes.flatMap((node) => node.operands));
    this.needs = forward.parts.inputs.map((input) => read.has(input) || trace.parts.outputs.includes(input));
  }

  #trace(given: readonly boolean[]): { trace: Trace; reached: boolean[] } {
    return inGraph(new Map(), () => {
      const cotangents = this.results.map((result, i) => (given[i] ? P.input(result) : undefined));
      const gradients = gradientsForLeaves(this.results, cotangents, this.sources);
      const inputs = [...this.forward.parts.inputs, ...cotangents.filter((node) => node !== undefined)];
      const outputs = gradients.filter((node) => node !== undefined);
      const trace = new Trace("pullback", {
        ...this.forward.parts,
        inputs,
        outputs,
        writes: [],
        checks: [],
        checksBefore: [],
        sizes: [],
      });
      return { trace, reached: gradients.map((gradient) => gradient !== undefined) };
    });
  }

  run(
    inputs: readonly Memory[],
    args: readonly number[],
    cotangents: readonly (Memory | undefined)[],
  ): (Memory | undefined)[] {
    const given = this.results.map((_, i) => cotangents[i] !== undefined);
    const { executable, reached } = memoized(this.#compiled, given.join(), () => {
      const { trace, reached } = this.#trace(given);
      return { executable: this.compile(trace), reached };
    });
    const { outputs } = executable.run([...inputs, ...cotangents.filter((memory) => memory !== undefined)], args);
    return reached.map((isReached) => (isReached ? outputs.shift() : undefined));
  }
}

/** An input of a call that has a history of its own. */
export interface Source {
  readonly history: History;
  readonly like: Pick<Storage, "dtype" | "device" | "length">;
}

let entriesMade = 0;

export class Entry {
  /** Greater than that of every entry that this one leads to. */
  readonly serial = entriesMade++;
  #saved: readonly (Snapshot | undefined)[] | undefined;

  /** With no `pullback` it is freed from the start. */
  constructor(
    readonly pullback: Pullback | undefined,
    inputs: readonly Storage[],
    readonly args: readonly number[],
    readonly sources: readonly Source[],
  ) {
    this.#saved = pullback && inputs.map((storage, i) => (pullback.needs[i] ? storage.snapshot() : undefined));
  }

  /** The gradient of each source's whole storage, from those of the results. */
  pull(cotangents: readonly (Storage | undefined)[]): (Storage | undefined)[] {
    const { pullback } = this;
    if (!pullback || !this.#saved) {
      throw new Error(
        "backward: this graph has been freed by an earlier backward(); pass { retainGraph: true } to that one",
      );
    }
    const memoryOf = (storage: Storage | undefined) => storage?.block?.memory as Memory;
    const gradients = keepingAlive([this, cotangents], () =>
      pullback.run(this.#saved?.map(memoryOf) ?? [], this.args, Array.from(cotangents, memoryOf)),
    );
    return this.sources.map(({ like: { dtype, device, length } }, i) => {
      const memory = gradients[i];
      return memory && new Storage(dtype, device, length, new Block(device, memory));
    });
  }

  /** Lets go of the saved inputs. */
  free(): void {
    if (!this.#saved?.some(Boolean)) return;
    for (const snapshot of this.#saved) snapshot?.release();
    this.#saved = undefined;
  }
}
