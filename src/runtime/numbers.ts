// The sizes that a step needs as numbers. Those that never change are worked out once.

import { Count } from "../ir/node.js";
import { type Bindings, evaluate, intervalOf, type Size, unknownsOf } from "../sizes/index.js";

/** The limit of a size whose exact value is needed. */
export const EXACT = -Infinity;
/** The limit of one for which any upper bound serves. */
export const BOUNDED = Number.MAX_SAFE_INTEGER;

interface Demand {
  readonly at: number;
  readonly size: Size;
  /** The greatest bound that serves in the place of the value. */
  limit: number;
  /** Such a bound that holds for all arguments, if there is one. */
  readonly staticBound: number | undefined;
}

const restsOnCountsAlone = (size: Size): boolean =>
  unknownsOf(size).every((unknown) => unknown instanceof Count && restsOnCountsAlone(unknown.upper));

export class Numbers {
  readonly values: number[] = [];
  /** Grows whenever one of `values` changes, so that what is derived from them can be kept until then. */
  version = 0;
  readonly #demands: Demand[] = [];
  /** Whether every value is a constant or a static bound, and so the same in each run that has read no count. */
  #isSettled = false;

  /** Gives the size's place among `values`. */
  add(size: Size, limit = EXACT): number {
    const at = this.values.push(typeof size === "number" ? size : 0) - 1;
    if (typeof size === "number") return at;
    const most = restsOnCountsAlone(size) ? intervalOf(size)[1] : Infinity;
    this.#demands.push({ at, size, limit, staticBound: most <= limit ? most : undefined });
    return at;
  }

  /** Adds exact `sizes`, and gives a function that lists their values in the present run. */
  addAll(sizes: readonly Size[]): () => number[] {
    const places = sizes.map((size) => this.add(size));
    return () => places.map((at) => this.values[at]);
  }

  /** Changes the greatest bound that serves at a place. */
  allow(at: number, limit: number): void {
    for (const demand of this.#demands) if (demand.at === at) demand.limit = limit;
  }

  /** Fills in `values`, and says whether they all serve. If not, they are bounds, and counts must be read. */
  resolve(bindings: Bindings, knowsCounts: boolean): boolean {
    if (this.#isSettled && !knowsCounts) return true;
    let serves = true;
    this.#isSettled = !knowsCounts;
    for (const { at, size, limit, staticBound } of this.#demands) {
      let value = knowsCounts || staticBound === undefined ? evaluate(size, bindings) : staticBound;
      this.#isSettled &&= staticBound !== undefined;
      if (Number.isNaN(value)) {
        value = intervalOf(size, bindings)[1];
        serves &&= value <= limit;
      }
      if (value !== this.values[at]) this.version++;
      this.values[at] = value;
    }
    return serves;
  }
}
