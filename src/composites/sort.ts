import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";

/**
 * The positions that `argsort` gives, and the keys at those. A routine has the keys in order anyway, and so saves a
 * gather that misses the cache at each element of a long row.
 */
export const sort = P.defineComposite<{ readonly descending: boolean }>({
  name: "sort",
  takesBatches: true,
  type: ([keys]) => [{ ...P.typeOf(keys), dtype: "int64" }, P.typeOf(keys)],
  decompose([keys], { descending }) {
    const positions = P.argsort(keys, descending);
    return P.tuple([positions, P.takeFromRows(keys, positions)]);
  },
  bounds: ({ operands: [{ shape }] }) => [0, S.sub(shape[shape.length - 1], 1)],
  call: { layouts: ["contiguous"] },
});
