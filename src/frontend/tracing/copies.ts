// `reshape` and `contiguous` give a view if they can, and for symbolic sizes that may hang on whether one is 1. A trace
// makes a copy, which serves all sizes. Only if the function could tell it from a view does the program rely on which it is.

import { memoized } from "../../base/arrays.js";
import { HINTS, type Node } from "../../ir/node.js";
import * as S from "../../sizes/index.js";
import { Layout } from "../tensor/layout.js";
import type { Storage } from "../tensor/storage.js";
import type { Assumptions } from "./assumptions.js";

/** Whether, for these values of the arguments, an eager call would give a view. */
export type ViewTest = (bindings: S.Bindings) => boolean;

/** The test for giving `layout` another shape, or with none for making it contiguous. */
export const viewTest =
  ({ shape, strides }: Layout, target?: S.Shape): ViewTest =>
  (bindings) => {
    const at = (sizes: S.Shape) => sizes.map((size) => S.evaluate(size, bindings));
    const layout = new Layout(at(shape), at(strides));
    return !layout.shape.includes(0) && (target ? layout.reshaped(at(target)) !== undefined : layout.isContiguous);
  };

/** Thrown by a trace that has made a copy where the call in hand needs a view. */
export class ViewNeeded extends Error {}

/** Storages that would be one if their copies were views. */
interface MaybeAliases {
  /** The value of each when it joined. */
  readonly values: Map<Storage, Node>;
  readonly tests: ViewTest[];
}

export class Copies {
  readonly #groups = new Map<Storage, MaybeAliases>();

  constructor(readonly valueIn: (storage: Storage) => Node) {}

  add(source: Storage, copy: Storage, isView: ViewTest): void {
    const group = memoized(this.#groups, source, () => ({
      values: new Map([[source, this.valueIn(source)]]),
      tests: [],
    }));
    group.values.set(copy, this.valueIn(copy));
    group.tests.push(isView);
    this.#groups.set(copy, group);
  }

  /** Call this at the end of the trace. `isVisible` says whether the caller has a tensor on a storage. */
  settle(assumptions: Assumptions, isVisible: (storage: Storage) => boolean): void {
    for (const { values, tests } of new Set(this.#groups.values())) {
      const isWritten = [...values].some(([storage, value]) => this.valueIn(storage) !== value);
      if (!isWritten && [...values.keys()].filter(isVisible).length < 2) continue;
      if (tests.some((isView) => isView(HINTS))) throw new ViewNeeded();
      for (const isView of tests) assumptions.exclude("a reshape or contiguous that copies", isView);
    }
  }
}
