// How far the traces for one kind of call have agreed, and which calls could still show them to be wrong.

import { isCollection } from "../../base/tree.js";
import { identityOf } from "../../ir/attributes.js";
import type { Call } from "../programs/results.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Session } from "../tracing/session.js";

export class Trial {
  readonly #agreements: number;
  readonly #disagreements: number;
  /**
   * The collections that were the same in each trace. The function may also close over one of them, which only a trace
   * with another can show.
   */
  readonly #sameObjects: readonly (readonly [at: number, identity: number])[];
  /**
   * What stood for each tensor of the first trace, until that has been traced again. The function may have made
   * it a key in a map, which only a trace with the same handle can show.
   */
  readonly #standIns: readonly (readonly [at: number, standIn: WeakMap<Tensor, Tensor>])[];

  /** `session` has recorded the latest trace, which `agrees` with those of the `earlier` trial or not. */
  constructor({ journal, inputs: { tensors, standIns } }: Session, earlier?: Trial, agrees = false) {
    const { objects } = journal.watches;
    this.#agreements = earlier && agrees ? earlier.#agreements + 1 : 0;
    this.#disagreements = earlier ? earlier.#disagreements + Number(!agrees) : 0;
    this.#sameObjects =
      earlier && agrees
        ? earlier.#sameObjects.filter(([at, identity]) => identityOf(objects[at]) === identity)
        : objects.flatMap((object, at) => (isCollection(object) ? [[at, identityOf(object)]] : []));
    this.#standIns = earlier
      ? earlier.#standIns.filter(([at, standIn]) => !standIn.has(tensors[at]))
      : [...standIns].map(([at, standIn]) => [at, new WeakMap([[tensors[at], standIn]])]);
  }

  /** For each of a call's tensors, the handle that is to stand for it again, if any. */
  standInsFor({ tensors }: Call): (Tensor | undefined)[] {
    const standIns: (Tensor | undefined)[] = [];
    for (const [at, standIn] of this.#standIns) standIns[at] = standIn.get(tensors[at]);
    return standIns;
  }

  /** A function that has changed often must hold still for as long, or chance would pass for agreement. */
  vouchesFor({ objects, tensors }: Call): boolean {
    if (this.#agreements < Math.max(1, this.#disagreements)) return false;
    for (const [at, identity] of this.#sameObjects) if (identityOf(objects[at]) !== identity) return false;
    for (const [at, standIn] of this.#standIns) if (standIn.has(tensors[at])) return false;
    return true;
  }
}
