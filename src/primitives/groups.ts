// Operations on jagged tensors, whose rows are in consecutive groups. Group `g` has the rows from `offsets[g]` up to
// `offsets[g + 1]`, and the last offset is the number of rows. Only the compiler builds these (`passes/groups/`).

import { range } from "../base/arrays.js";
import { workingType } from "../base/dtype.js";
import type { Node, OperandLayout } from "../ir/node.js";
import * as S from "../sizes/index.js";
import * as M from "../sizes/index-map.js";
import { isTransposed, matmul, transposed } from "./calls.js";
import { type CompositeBuilder, defineComposite } from "./composite.js";
import { sizeOf } from "./counts.js";
import { gather, scatter } from "./indexing.js";
import { add, cast, sub } from "./pointwise.js";
import { reduce } from "./reductions.js";
import { fill, fillLike, iota } from "./sources.js";
import { resultsOf, tuple } from "./tuples.js";
import { broadcast, concat, reshape, slice, view } from "./views.js";

/** The groups' matrices are *stacks* `[groups, m, n]`: one for all groups, or else one of `[1, m, n]` for each. */
export interface Grouped {
  readonly groups: number;
  readonly stacks: number;
}

const ROWS: OperandLayout = { unitStride: [-1] };
const MATRICES: OperandLayout = { unitStride: [-1, -2] };

const offsetOf = (offsets: Node, group: number): Node => view(offsets, M.pick(offsets.shape, 0, group));

/** The numbers of the `count` rows of a group. */
export const rowsOfGroup = (offsets: Node, group: number, count: S.Size): Node =>
  add(iota(count, offsets.device), broadcast(offsetOf(offsets, group), [count]));

/** For each group of `rows`: the numbers of its rows. */
const partition = ({ shape }: Node, offsets: Node, groups: number): Node[] =>
  range(groups).map((group) =>
    rowsOfGroup(offsets, group, sizeOf(sub(offsetOf(offsets, group + 1), offsetOf(offsets, group)), shape[0])),
  );

const matrixOf = (rows: Node, members: Node): Node =>
  reshape(gather(rows, [0], [members]), [1, members.shape[0], rows.shape[1]]);

/** `(rows[r, k], offsets, ...stacks[_, k, n])`: each row times its group's matrix, as `[r, n]`. */
const GROUPED_MATMUL: CompositeBuilder<Grouped> = defineComposite<Grouped>({
  name: "groupedMatmul",
  type: ([rows, , stack]) => ({ ...rows, shape: [rows.shape[0], stack.shape[2]] }),
  decompose([rows, offsets, ...stacks], { groups }) {
    const columns = stacks[0].shape[2];
    return partition(rows, offsets, groups).reduce(
      (all, members, group) => {
        const product = matmul(
          matrixOf(rows, members),
          stacks.length > 1 ? stacks[group] : slice(stacks[0], 0, group, 1),
        );
        return scatter(all, [0], [members], reshape(product, [members.shape[0], columns]));
      },
      fill(0, { ...rows, shape: [rows.shape[0], columns] }),
    );
  },
  gradients([cotangent], { operands: [rows, offsets, ...stacks], attributes }, [wantsRows, , ...wantsStacks]) {
    const change = cotangent as Node;
    const outer = (left: Node, right: Node) => resultsOf(GROUPED_OUTER([left, offsets, right], attributes));
    // As for a matmul, the gradient of transposed matrices is made in the order of their memory.
    const ofStacks = () => (isTransposed(stacks[0]) ? outer(change, rows).map(transposed) : outer(rows, change));
    return [
      wantsRows ? GROUPED_MATMUL([change, offsets, ...stacks.map(transposed)], attributes) : undefined,
      undefined,
      ...(wantsStacks.includes(true) ? ofStacks() : []),
    ];
  },
  call: {
    layouts: [ROWS, "contiguous"],
    rest: MATRICES,
    rowDim: () => 0,
    flops: ({ shape, operands }) => S.product([2, ...shape, operands[0].shape[1]]),
  },
});

/** `(left[r, m], offsets, right[r, n])`: for each group the sum of its rows' outer products, as stacks `[_, m, n]`. */
const GROUPED_OUTER: CompositeBuilder<Grouped> = defineComposite<Grouped>({
  name: "groupedOuter",
  type: ([left, , right], { groups, stacks }) =>
    range(stacks).map(() => ({
      dtype: left.dtype,
      device: left.device,
      shape: [groups / stacks, left.shape[1], right.shape[1]],
    })),
  decompose([left, offsets, right], { groups, stacks }) {
    const sums = partition(left, offsets, groups).map((members) =>
      matmul(transposed(matrixOf(left, members)), matrixOf(right, members)),
    );
    return tuple(stacks > 1 ? sums : [concat(sums, 0)]);
  },
  gradients(cotangents, node, [wantsLeft, , wantsRight]) {
    const [left, offsets, right] = node.operands;
    const changes = resultsOf(node).map((stack, i) => cotangents[i] ?? fill(0, stack));
    return [
      wantsLeft ? GROUPED_MATMUL([right, offsets, ...changes.map(transposed)], node.attributes) : undefined,
      undefined,
      wantsRight ? GROUPED_MATMUL([left, offsets, ...changes], node.attributes) : undefined,
    ];
  },
  call: {
    layouts: [ROWS, "contiguous", ROWS],
    flops: ({ operands: [left, , right] }) => S.product([2, ...left.shape, right.shape[1]]),
  },
});

export const groupedMatmul = (rows: Node, offsets: Node, stacks: readonly Node[], groups: number): Node =>
  GROUPED_MATMUL([rows, offsets, ...stacks], { groups, stacks: stacks.length });

// The next two are each other's transpose. Row `r` of a jagged tensor belongs to the token `owners[r]`, and
// `places[t]` are all the rows of token `t`, padded with -1. With both at hand neither direction is a scatter, so
// no stores collide, and a token's rows always add up in one order.

/** `(tokens, owners, places)`: for each row, its token. */
export const dispatch: CompositeBuilder<undefined> = defineComposite<undefined>({
  name: "dispatch",
  type: ([tokens, owners]) => ({ ...tokens, shape: tokens.shape.with(0, owners.shape[0]) }),
  decompose: ([tokens, owners]) => gather(tokens, [0], [owners]),
  gradient: (cotangent, { operands: [tokens, ...maps] }) =>
    cast(combine([cotangent, ...maps], undefined), tokens.dtype),
});

/** A sum of so few rows is written out, and so is pointwise work that takes whole vectors and fuses with its readers. */
const MOST_UNROLLED = 8;

/** `(rows, owners, places)`: for each token, the sum of its rows in their working type. */
export const combine: CompositeBuilder<undefined> = defineComposite<undefined>({
  name: "combine",
  type: ([rows, , places]) => ({ ...rows, dtype: workingType(rows.dtype), shape: rows.shape.with(0, places.shape[0]) }),
  decompose([rows, , places]) {
    const rowsAt = (index: Node) => cast(gather(rows, [0], [index]), workingType(rows.dtype));
    const slots = places.shape[1];
    if (typeof slots !== "number" || slots > MOST_UNROLLED) return reduce("add", rowsAt(places), [1]);
    const terms = range(slots).map((slot) => rowsAt(view(places, M.pick(places.shape, 1, slot))));
    return terms.reduce((sum, term) => add(sum, term), fillLike(terms[0], 0));
  },
  gradient: (cotangent, { operands: [rows, ...maps] }) => dispatch([cast(cotangent, rows.dtype), ...maps], undefined),
});
