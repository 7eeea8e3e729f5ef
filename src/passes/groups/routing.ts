// One routing step for the masks of sibling iterations: which position of which mask each jagged row stands for.

import { unique } from "../../base/arrays.js";
import type { Device } from "../../base/device.js";
import { isInteger } from "../../base/dtype.js";
import { build } from "../../ir/graph.js";
import { is, type Node } from "../../ir/node.js";
import { LoopAxis } from "../../kernel/expression.js";
import * as P from "../../primitives/index.js";
import type { Shape, Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";
import { agree, keyOf } from "./stack.js";

/** An element of a tensor, at an index in terms of loop axes. */
interface Element {
  readonly node: Node;
  readonly index: Shape;
}

/** Where an element is true, `key` equals `label`. If it `isExact`, it is false nowhere else. */
interface Match {
  readonly key: Element;
  readonly label: number;
  readonly isExact: boolean;
}

/** Where an integer or a truth value comes from, through all that keeps it as it is. */
function sourceOf({ node, index }: Element): Element {
  const [operand, other] = node.operands;
  if (P.isView(node)) return sourceOf({ node: operand, index: P.indexInOperand(node, index) });
  if (is(node, P.CHECK) || (is(node, P.CAST) && node.dtype === "int64" && isInteger(operand.dtype)))
    return sourceOf({ node: operand, index });
  // The truth of a number that was made from a truth value is that value.
  const isZero = (x: Node) => Number(P.literalOf(x)) === 0;
  const asksTruth = (is(node, P.CAST) && node.dtype === "bool") || (P.opOf(node) === "ne" && isZero(other));
  const tested = asksTruth ? operand : P.opOf(node) === "lt" && isZero(operand) ? other : undefined;
  const number = tested && sourceOf({ node: tested, index });
  const isFromTruth = number && is(number.node, P.CAST) && number.node.operands[0].dtype === "bool";
  return isFromTruth ? sourceOf({ ...number, node: number.node.operands[0] }) : { node, index };
}

function labelOf({ node, index }: Element): number | undefined {
  const value = Number(is(node, P.IOTA) && typeof index[0] === "number" ? index[0] : P.literalOf(node));
  return Number.isSafeInteger(value) ? value : undefined;
}

function matchOf(element: Element): Match | undefined {
  const { node, index } = sourceOf(element);
  const sides = node.operands.map((operand) => ({ node: operand, index }));
  if (P.opOf(node) === "and" && node.dtype === "bool") {
    const match = matchOf(sides[0]) ?? matchOf(sides[1]);
    return match && { ...match, isExact: false };
  }
  if (P.opOf(node) !== "eq" || !isInteger(sides[0].node.dtype)) return undefined;
  const [a, b] = sides.map(sourceOf);
  const [key, label] = labelOf(b) === undefined ? [b, labelOf(a)] : [a, labelOf(b)];
  return label === undefined ? undefined : { key, label, isExact: true };
}

/** What each mask says at `position`, if they all compare one key, each with a label of its own. */
function matchesOf(masks: readonly Node[], position: Size): Match[] | undefined {
  const matches = masks.map((node) => matchOf({ node, index: [position] }));
  if (!matches.every((match) => match !== undefined)) return undefined;
  const areApart = unique(matches.map(({ label }) => label)).length === masks.length;
  return areApart && agree(matches, ({ key }) => keyOf([key.node.id, key.index])) ? matches : undefined;
}

/** Whether the labels are all the values that their key can have. */
function coversKey(matches: readonly Match[]): boolean {
  const [low, high] = P.boundsOf(matches[0].key.node) ?? [];
  if (typeof low !== "number" || typeof high !== "number") return false;
  return matches.filter(({ label, isExact }) => isExact && label >= low && label <= high).length === high - low + 1;
}

/** The masks' positions as a grid, in which each token has some slots: it is a row, or else a column. */
export interface Tokens {
  readonly count: Size;
  readonly slots: Size;
  readonly areRows: boolean;
}

/** So many rows from `start` on, among `length`. */
type Slice = Readonly<Record<"start" | "count" | "length", Size>>;

export class Routing {
  /** The number of jagged rows, and where each group of them starts. */
  readonly rows: Size;
  readonly offsets: Node;
  /** For each row, its group and its position in that group's mask. */
  readonly groups: Node;
  readonly positions: Node;
  /** Whether no position is in two masks, and whether each is in exactly one. */
  readonly isExclusive: boolean;
  readonly isPermutation: boolean;
  readonly #length: Size;
  /** In how many masks a position can be. */
  readonly #layers: Size;
  /** Each mask by itself, to find out what it compares. */
  readonly #masks: readonly Node[];
  /** For each row, its position among all the masks together. */
  readonly #selected: Node;

  static ofMasks(masks: readonly Node[], stack: Node): Routing {
    const matches = matchesOf(masks, new LoopAxis(stack.shape[1]).size);
    return new Routing(stack, masks, matches !== undefined, matches !== undefined && coversKey(matches));
  }

  static ofSlices(slices: readonly Slice[], device: Device): Routing {
    const shape = [slices.length, slices[0].length];
    const spread = (sizes: Shape) => {
      const parts = sizes.map((size) => P.fill(size, { dtype: "int64", shape: [1], device }));
      return P.broadcastAlong(P.concat(parts, 0), shape, [1]);
    };
    const [starts, ends] = [slices.map(({ start }) => start), slices.map(({ start, count }) => S.add(start, count))];
    const position = P.iotaAlong({ shape, device }, 1);
    const stack = P.and(P.le(spread(starts), position), P.lt(position, spread(ends)));
    return new Routing(stack, [], S.sameShape(starts.slice(1), ends.slice(0, -1)), false);
  }

  private constructor(stack: Node, masks: readonly Node[], isExclusive: boolean, coversAll: boolean) {
    const [[groups, length], { device }] = [stack.shape, stack];
    this.#length = length;
    this.#masks = masks;
    this.#layers = isExclusive ? 1 : groups;
    this.isExclusive = isExclusive;
    // The mask rewrite would take a count that is another selection's for that selection.
    this.isPermutation = coversAll && !P.dependsOnValues(length);

    const all = P.reshape(stack, [S.mul(groups, length)]);
    const total = P.reduce("add", P.cast(all, "int64"), [0]);
    this.rows = this.isPermutation ? length : P.sizeOf(total, S.mul(this.#layers, length));
    this.#selected = build(P.COMPACT, [all], { count: this.rows });
    const starts = P.iota(S.add(groups, 1), device);
    this.offsets = P.search(this.#selected, P.mul(starts, P.fillLike(starts, length)), false);
    [this.groups, this.positions] = (["floorDiv", "mod"] as const).map((op) =>
      P.pointwise(op, this.#selected, P.fillLike(this.#selected, length)),
    );
  }

  /** The grid of `count` tokens, if `index` is each row's token: its position, or one coordinate of that. */
  tokensOf(index: Node, count: Size): Tokens | undefined {
    const length = this.#length;
    const slots = index === this.positions ? 1 : S.floorDiv(length, count);
    if (count === 0 || !S.same(S.mul(count, slots), length)) return undefined;
    const divides = (op: P.PointwiseOp, by: Size) => index === P.pointwise(op, this.positions, P.fillLike(index, by));
    if (divides("floorDiv", slots)) return { count, slots, areRows: true };
    return divides("mod", count) ? { count, slots, areRows: false } : undefined;
  }

  /** For each token, its rows, padded with -1. */
  placesOf({ count, slots, areRows }: Tokens): Node {
    const [layers, index] = [this.#layers, this.isExclusive ? this.positions : this.#selected];
    const none = P.fill(-1, { ...index, shape: [S.product([layers, count, slots])] });
    const places = P.scatter(none, [0], [index], P.iota(this.rows, index.device));
    const grid = P.reshape(places, areRows ? [layers, count, slots] : [layers, slots, count]);
    return P.reshape(P.moveDim(grid, areRows ? 1 : 2, 0), [count, S.mul(layers, slots)]);
  }

  /** Whether no token is twice in one group. */
  areDistinct({ count, slots, areRows }: Tokens): boolean {
    if (slots === 1) return true;
    const [token, slot] = [count === 1 ? 0 : new LoopAxis(count).size, new LoopAxis(slots)];
    const position = areRows ? S.add(S.mul(token, slots), slot.size) : S.add(S.mul(slot.size, count), token);
    const key = this.#masks.length > 0 ? matchesOf(this.#masks, position)?.[0].key : undefined;
    if (!key?.node.primitive.isDistinctInRows) return false;
    const [row, column] = [key.index.slice(0, -1), key.index[key.index.length - 1]];
    return S.same(column, slot.size) && !row.flatMap(S.unknownsOf).includes(slot);
  }
}
