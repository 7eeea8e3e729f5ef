// Primitives that compute where to read or write. They are safe for every index: outside its dimension a gather
// reads zero and a scatter writes nothing. Operators that must reject such an index put a `check` on it.

import { range, without } from "../base/arrays.js";
import { workingType } from "../base/dtype.js";
import { build } from "../ir/graph.js";
import { type Batch, is, type Lowering, type Node, type Primitive, rankOf, type TensorType } from "../ir/node.js";
import { COSTS } from "../kernel/costs.js";
import type { Expression } from "../kernel/expression.js";
import { type Combiner, valueTypeOf } from "../kernel/scalar-ops.js";
import type { Shape } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import { boundsOf } from "./counts.js";
import { cast, div, where } from "./pointwise.js";
import { type Grouping, throughProducts } from "./products.js";
import { isChosen } from "./reductions.js";
import { fill, fillLike, IOTA, iotaAlong } from "./sources.js";
import { moveDim } from "./views.js";

/** Whether `index` is known to stay within `0 <= index < extent`. */
export function staysWithin(index: Node, extent: S.Size): boolean {
  const bounds = boundsOf(index);
  return bounds !== undefined && S.provesAtMost(0, bounds[0]) && S.provesLess(bounds[1], extent);
}

/** The element of `target` that position `at` of a gather or scatter refers to, and whether there is one. */
function locate(target: Node, dims: readonly number[], indices: readonly Node[], at: Shape, { math, read }: Lowering) {
  const [outer, rest] = [at.slice(0, rankOf(indices[0])), at.slice(rankOf(indices[0]))];
  const others = without(range(rankOf(target)), dims);
  let inside: Expression | undefined;
  const index = target.shape.map((extent, dim) => {
    if (!dims.includes(dim)) return rest[others.indexOf(dim)];
    const node = indices[dims.indexOf(dim)];
    const position = math.toIndex(read(node, outer));
    if (!staysWithin(node, extent)) inside = math.both(inside, math.inRange(position, extent));
    return position;
  });
  return { index, inside };
}

/** Mapped indices pick from their own example, through one more index. */
const perExample = (dims: readonly number[], indices: readonly Node[]): [number[], Node[]] => [
  [0, ...dims.map((dim) => dim + 1)],
  [iotaAlong(indices[0], 0), ...indices],
];

const anyMapped = ({ mapped }: Batch, from: number): boolean => mapped.slice(from).includes(true);

/** `(x, ...indices)`, one int64 index of a common shape for each of `dims`. That shape comes before the rest of `x`'s. */
export const GATHER: Primitive<{ dims: readonly number[] }, TensorType> = {
  name: "gather",
  cost: COSTS.access.additions,
  type: ([x, index], { dims }) => ({ ...x, shape: [...index.shape, ...without(x.shape, dims)] }),
  simplify([x, index], { dims }) {
    if (x.shape.includes(0)) return fill(0, GATHER.type([x, index], { dims }));
    const takesAll = dims.length === 1 && is(index, IOTA) && S.same(index.shape[0], x.shape[dims[0]]);
    return takesAll ? moveDim(x, dims[0], 0) : undefined;
  },
  gradient: (cotangent, { operands: [x, ...indices], attributes: { dims } }) =>
    addOntoZeros(x, dims, indices, cotangent),
  batch([x, ...indices], { dims }, batch) {
    if (!anyMapped(batch, 1))
      return moveDim(
        gather(
          x,
          dims.map((dim) => dim + 1),
          indices,
        ),
        rankOf(indices[0]),
        0,
      );
    const mappedIndices = batch.all().slice(1);
    return batch.mapped[0] ? gather(x, ...perExample(dims, mappedIndices)) : gather(x, dims, mappedIndices);
  },
  element({ operands: [x, ...indices], attributes: { dims }, dtype }, at, lowering) {
    const { math, read } = lowering;
    const { index, inside } = locate(x, dims, indices, at, lowering);
    const value = read(x, index, inside);
    const zeroOutside = !inside || (value.form.kind === "load" && value.form.guard === inside);
    return zeroOutside ? value : math.apply("where", inside, value, math.constant(valueTypeOf(dtype), 0));
  },
  readsWhole: (_, operand) => operand > 0,
  bounds({ operands: [x, ...indices], attributes: { dims } }, boundsOfOperand) {
    return indices.every((index, i) => staysWithin(index, x.shape[dims[i]])) ? boundsOfOperand(x) : undefined;
  },
};

export const gather = (x: Node, dims: readonly number[], indices: readonly Node[]): Node =>
  build(GATHER, [x, ...indices], { dims });

/** From each row, the element at one position or the elements at a row of positions. */
export function takeFromRows(rows: Node, positions: Node): Node {
  const leading = range(rankOf(rows) - 1).map((dim) => iotaAlong(positions, dim));
  return gather(rows, range(rankOf(rows)), [...leading, positions]);
}

export interface ScatterAttributes {
  readonly dims: readonly number[];
  readonly combiner?: Combiner;
}

/** `(base, values, ...indices)`: writes or combines `values` into what the same gather would read. */
export const SCATTER: Primitive<ScatterAttributes> = {
  name: "scatter",
  overwrites: true,
  type: ([base]) => base,
  simplify: ([base, values]) => (values.shape.includes(0) || base.shape.includes(0) ? base : undefined),
  gradient(cotangent, node, operand) {
    const [base, values, ...indices] = node.operands;
    const { dims, combiner } = node.attributes;
    const pick = (from: Node) => gather(from, dims, indices);
    const put = (into: Node, what: Node, how?: Combiner) => scatter(into, dims, indices, what, how);
    const same = (whole: Node) => whole;
    const towards = operand === 0 ? same : pick;
    if (combiner === "add") return towards(cotangent);
    if (combiner === undefined) return operand === 0 ? put(cotangent, fillLike(values, 0)) : pick(cotangent);

    const own = node.operands[operand];
    if (combiner === "mul") {
      const combine: Grouping["combine"] = (how, term) => put(term(base, same), term(values, pick), how);
      return throughProducts(cotangent, own, { combine, collect: towards });
    }
    const tally = (inBase: Node, inValues: Node) => put(cast(inBase, base.dtype), cast(inValues, base.dtype), "add");
    const winners = tally(isChosen(base, node), isChosen(values, pick(node)));
    return where(isChosen(own, towards(node)), towards(div(cotangent, winners)), 0);
  },
  batch([, , ...indices], { dims, combiner }, batch) {
    const [base, values, ...mappedIndices] = batch.all();
    if (anyMapped(batch, 2)) return scatter(base, ...perExample(dims, mappedIndices), values, combiner);
    return scatter(
      base,
      dims.map((dim) => dim + 1),
      indices,
      moveDim(values, 0, rankOf(indices[0])),
      combiner,
    );
  },
  kernel({ operands: [base, values, ...indices], attributes: { dims, combiner } }, lowering) {
    const at = lowering.rows(values.shape);
    const { index, inside } = locate(base, dims, indices, at, lowering);
    lowering.store(index, lowering.read(values, at), { guard: inside, combiner, collides: true });
  },
};

export const scatter = (
  base: Node,
  dims: readonly number[],
  indices: readonly Node[],
  values: Node,
  combiner?: Combiner,
): Node => build(SCATTER, [base, values, ...indices], { dims, combiner });

/** The transpose of a gather from `source`. 16-bit floats add up in float32, or they would stall at a few hundred terms. */
export function addOntoZeros(source: Node, dims: readonly number[], indices: readonly Node[], values: Node): Node {
  const wide = workingType(source.dtype);
  return cast(scatter(fillLike(source, 0, wide), dims, indices, cast(values, wide), "add"), source.dtype);
}

/**
 * `(table, values)`: where each value belongs in the ascending last dimension of `table`, whose other dimensions are
 * the first ones of `values`.
 */
export const SEARCH: Primitive<{ right: boolean }> = {
  name: "search",
  cost: COSTS.search.additions,
  type: ([, values]) => ({ ...values, dtype: "int64" }),
  batch: ([table, values], { right }, { mapped, all }) =>
    mapped[0] || rankOf(table) > 1 ? build(SEARCH, all(), { right }) : search(table, values, right),
  element: ({ operands: [table, values], attributes: { right } }, index, lowering) =>
    lowering.search(table, index.slice(0, rankOf(table) - 1), lowering.read(values, index), right),
  bounds: ({ operands: [table] }) => [0, table.shape[rankOf(table) - 1]],
  gradient: null,
};

export const search = (table: Node, values: Node, right: boolean): Node => build(SEARCH, [table, values], { right });
