/** The integers from 0 up to `length`. */
export function range(length: number): number[] {
  const integers = new Array<number>(length);
  for (let i = 0; i < length; i++) integers[i] = i;
  return integers;
}

export const unique = <T>(items: Iterable<T>): T[] => [...new Set(items)];

/** `items` without those at `positions`. */
export const without = <T>(items: readonly T[], positions: readonly number[]): T[] =>
  items.filter((_, i) => !positions.includes(i));

/** The `items` at `positions`, in that order. */
export const pick = <T>(items: readonly T[], positions: readonly number[]): T[] => positions.map((i) => items[i]);

/** The order that undoes `order`. */
export const inverse = (order: readonly number[]): number[] => order.map((_, i) => order.indexOf(i));

/** Rows of a table that all hold `value`, to spread into one whose type asks for every key. */
export const sameFor = <K extends string, const V>(keys: readonly K[], value: V): Record<K, V> =>
  Object.fromEntries(keys.map((key) => [key, value])) as Record<K, V>;

/** The entry for `key`, which `make` supplies the first time. */
export function memoized<K, V>(
  map: { get(key: K): V | undefined; set(key: K, value: V): unknown },
  key: K,
  make: (key: K) => V,
): V {
  let value = map.get(key);
  if (value === undefined) {
    value = make(key);
    map.set(key, value);
  }
  return value;
}
