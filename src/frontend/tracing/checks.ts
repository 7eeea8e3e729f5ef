// The checks of a trace in program order, and where among them each write to an input falls. A run that fails a check
// must make no write that follows it.

import { memoized } from "../../base/arrays.js";
import type { Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import type { Storage } from "../tensor/storage.js";

export class Checks {
  readonly #nodes: Node[] = [];
  readonly #beforeWrite = new Map<Storage, number>();

  /** Whether a check comes after a write to an input. */
  followWrites = false;

  get nodes(): readonly Node[] {
    return this.#nodes;
  }

  get count(): number {
    return this.#nodes.length;
  }

  add(check: Node): void {
    this.#nodes.push(check);
    this.followWrites ||= this.#beforeWrite.size > 0;
  }

  /** Takes out those from `first` on, and gives them. */
  removeFrom(first: number): Node[] {
    return this.#nodes.splice(first);
  }

  /** Puts `checks` in the place of those from `first` on. A write that followed any of those follows all of these. */
  replaceFrom(first: number, checks: readonly Node[]): void {
    this.#nodes.splice(first, Infinity, ...checks);
    for (const [storage, count] of this.#beforeWrite) if (count > first) this.#beforeWrite.set(storage, this.count);
  }

  noteWrite(storage: Storage): void {
    this.#beforeWrite.set(storage, this.count);
  }

  /** The token of all the checks, and of the last write to each of `inputs` that follows any of them. */
  chain(inputs: ReadonlyMap<Storage, Node>): Node | undefined {
    const writes = new Map<number, Node[]>();
    for (const [storage, count] of this.#beforeWrite) {
      const input = inputs.get(storage);
      if (input) memoized(writes, Math.min(count, this.count), () => []).push(input);
    }
    const link = (token: Node | undefined, check: Node, i: number) =>
      (writes.get(i + 1) ?? []).reduce(P.thenWrite, P.thenRun(token, check));
    return this.#nodes.reduce(link, undefined);
  }
}
