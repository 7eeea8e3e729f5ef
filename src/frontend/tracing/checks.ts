// The checks of a trace in program order, and where among them each write to an input falls. A run that fails a check
// must make no write that follows it.

import type { Node } from "../../ir/node.js";
import type { Storage } from "../tensor/storage.js";

export class Checks {
  readonly #nodes: Node[] = [];
  readonly #beforeWrite = new Map<Storage, number>();

  get nodes(): readonly Node[] {
    return this.#nodes;
  }

  get count(): number {
    return this.#nodes.length;
  }

  add(check: Node): void {
    this.#nodes.push(check);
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

  /** How many came before the last write to a storage. */
  countBefore(storage: Storage): number {
    return Math.min(this.#beforeWrite.get(storage) ?? 0, this.count);
  }
}
