import { memoized } from "./arrays.js";

/** A value for each list of objects. It lives as long as all of them, and keeps none alive even if it refers to them. */
export class WeakTrie<V> {
  #value: V | undefined;
  #children: WeakMap<object, WeakTrie<V>> | undefined;

  /** The value for `keys`, which `make` supplies the first time. */
  at(keys: readonly object[], make: () => V, depth = 0): V {
    if (depth === keys.length) {
      this.#value ??= make();
      return this.#value;
    }
    this.#children ??= new WeakMap();
    return memoized(this.#children, keys[depth], () => new WeakTrie<V>()).at(keys, make, depth + 1);
  }
}
