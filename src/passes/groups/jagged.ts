// Packs a value of each sibling iteration, with a row for each position that it selects, into one jagged tensor.
//
// It works from a value back to its operands, as an SLP vectorizer does. Operations that are alike and treat each row by
// itself become one. Any others stay as they are, and their results are copied together.

import { mapSizes } from "../../ir/attributes.js";
import { build, withOrigin } from "../../ir/graph.js";
import { estimate, is, type Node } from "../../ir/node.js";
import type { Rewrite } from "../../ir/rewrite.js";
import * as P from "../../primitives/index.js";
import * as S from "../../sizes/index.js";
import * as M from "../../sizes/index-map.js";
import { mentions, worksRowByRow } from "../masks.js";
import { Routing } from "./routing.js";
import { jaggedDim, multipliesRows, type Siblings, sliceOf } from "./siblings.js";
import { agree, keyOf, Stacker } from "./stack.js";

/** Separate tables with more elements than this are not copied into one to gather from. */
const MOST_STACKED_ELEMENTS = 2 ** 16;

/** One node of each iteration, as it is before the rewrite. */
type Tuple = readonly Node[];

export const operandsAt = (nodes: Tuple, position: number): Tuple => nodes.map(({ operands }) => operands[position]);

export class Packer {
  readonly #siblings: Siblings;
  readonly #rewrite: Rewrite;
  readonly #counts: S.Shape;
  readonly #stacker = new Stacker();
  readonly #merged = new Map<string, Node | undefined>();
  #routing: Routing | undefined;

  constructor(siblings: Siblings, rewrite: Rewrite) {
    this.#siblings = siblings;
    this.#rewrite = rewrite;
    this.#counts = siblings.iterations.map(({ count }) => count);
  }

  get routing(): Routing {
    this.#routing ??= withOrigin(this.#siblings.iterations[0].first.origin, () => this.#route());
    return this.#routing;
  }

  /** The dimension along which `nodes` can be packed, if they have one type but for their numbers of rows. */
  dimOf(nodes: Tuple): number | undefined {
    const dim = jaggedDim(nodes[0], this.#counts[0]);
    const typeOf = (node: Node, i: number) =>
      jaggedDim(node, this.#counts[i]) === dim && keyOf([node.dtype, node.device, node.shape.with(dim as number, 0)]);
    return dim !== undefined && nodes[0].device === this.routing.offsets.device && agree(nodes, typeOf)
      ? dim
      : undefined;
  }

  /** Whether `nodes` are one operation, but for their operands and their numbers of rows. */
  areAlike(nodes: Tuple): boolean {
    const detailsOf = (node: Node, i: number) => keyOf([node.operands.length, this.#withRows(node.attributes, i, -1)]);
    return agree(nodes, ({ primitive }) => primitive) && agree(nodes, detailsOf);
  }

  /** `nodes` must have a `dimOf`, and be independent. */
  pack(nodes: Tuple): Node {
    return this.merge(nodes) ?? withOrigin(nodes[0].origin, () => this.#join(nodes, this.dimOf(nodes) as number));
  }

  /** The same, if they can be one operation. */
  merge(nodes: Tuple): Node | undefined {
    const key = nodes.map(({ id }) => id).join();
    if (!this.#merged.has(key))
      this.#merged.set(
        key,
        withOrigin(nodes[0].origin, () => this.#merge(nodes)),
      );
    return this.#merged.get(key);
  }

  /** What `packed` has in the place of one iteration's `node`. */
  unpack(packed: Node, node: Node, iteration: number): Node {
    const dim = jaggedDim(node, this.#counts[iteration]) as number;
    return P.moveDim(P.gather(packed, [dim], [this.#rowsOf(iteration)]), 0, dim);
  }

  #route(): Routing {
    const { iterations } = this.#siblings;
    if (iterations[0].start === undefined) {
      const masks = this.#rewritten(iterations.map(({ first }) => first.operands[0]));
      return Routing.ofMasks(masks, this.#stacker.stack(masks));
    }
    const slices = iterations.map(({ first, start = 0, count, length }) =>
      this.#withRewrittenSizes({ start, count, length }, first),
    );
    return Routing.ofSlices(slices, iterations[0].first.device);
  }

  #merge(nodes: Tuple): Node | undefined {
    const [[first], dim] = [nodes, this.dimOf(nodes) as number];
    if (is(first, P.COMPACT) && nodes.every((node, i) => node === this.#siblings.iterations[i].first))
      return this.routing.positions;
    if (!agree(nodes, ({ primitive }) => primitive) || !agree(nodes, ({ operands }) => operands.length))
      return undefined;
    const operands = first.operands.map((_, position) => operandsAt(nodes, position));
    const dims = operands.map((tuple) => this.dimOf(tuple));
    if (operands.some((tuple, i) => dims[i] === undefined && !this.#areDense(tuple))) return undefined;

    if (is(first, P.MATMUL)) return multipliesRows(first, this.#counts[0]) ? this.#multiply(operands, dims) : undefined;
    if (is(first, P.VIEW) && dims[0] === undefined) return this.#repeat(nodes, dim) ?? this.#slice(nodes, dim);
    if (!this.areAlike(nodes) || !worksRowByRow(first, dim, dims, this.#counts[0])) return undefined;
    const given = operands.map((tuple, i) => (dims[i] === undefined ? this.#rewritten(tuple) : [this.pack(tuple)]));
    if (is(first, P.GATHER)) return this.#gather(given[0], first.attributes.dims, given.slice(1).flat());
    if (!given.every((tuple) => agree(tuple, (node) => node))) return undefined;
    const attributes = this.#withRewrittenSizes(this.#withRows(first.attributes, 0, this.routing.rows), first);
    return build(
      first.primitive,
      given.map(([operand]) => operand),
      attributes,
    );
  }

  /** Some of the attributes of `node`. */
  #withRewrittenSizes<T>(attributes: T, node: Node): T {
    this.#rewritten(node.counts.map((count) => count.node));
    return mapSizes(attributes, this.#rewrite.size);
  }

  #withRows<T>(attributes: T, iteration: number, rows: S.Size): T {
    return mapSizes(attributes, (size) => (S.same(size, this.#counts[iteration]) ? rows : size));
  }

  #rewritten(nodes: Tuple): Node[] {
    return this.#rewrite.run(nodes, this.#siblings.since);
  }

  #rowsOf(iteration: number): Node {
    const { first, count } = this.#siblings.iterations[iteration];
    return P.rowsOfGroup(this.routing.offsets, iteration, this.#withRewrittenSizes(count, first));
  }

  /** Whether `nodes` have one type, in which no selected rows are. */
  #areDense(nodes: Tuple): boolean {
    const hasRows = nodes[0].shape.some((size) => mentions(size, this.#counts[0]));
    return !hasRows && agree(nodes, ({ dtype, shape, device, elements }) => keyOf([dtype, shape, device, elements]));
  }

  /** Rows that each meet their own group's matrix. Columns are the rows of the transposed product. */
  #multiply([left, right]: readonly Tuple[], dims: readonly (number | undefined)[]): Node | undefined {
    const areRows = dims[0] === 1 && dims[1] === undefined;
    if (!areRows && !(dims[0] === undefined && dims[1] === 2)) return undefined;
    const oriented = (matrix: Node) => (areRows ? matrix : P.transposed(matrix));
    const rows = oriented(this.pack(areRows ? left : right));
    const matrices = this.#rewritten(areRows ? right : left).map(oriented);
    if (agree(matrices, (matrix) => matrix)) return oriented(P.matmul(rows, matrices[0]));

    const only = (matrix: Node) => P.view(matrix, M.pick(matrix.shape, 0, 0));
    const stack = this.#stacker.withoutCopy(matrices.map(only));
    const product = P.groupedMatmul(only(rows), this.routing.offsets, stack ? [stack] : matrices, matrices.length);
    return oriented(P.broadcast(product, [1, ...product.shape]));
  }

  /** A view that repeats a value for each row, as a bias is. */
  #repeat(views: Tuple, dim: number): Node | undefined {
    const values = views.map((view, i) => {
      const { shape, offsets, steps } = view.attributes as M.IndexMap;
      const map = { shape: shape.toSpliced(dim, 1), offsets, steps: steps.toSpliced(dim, 1) };
      return worksRowByRow(view, dim, [undefined], this.#counts[i]) ? this.#view(view, map) : undefined;
    });
    if (!values.every((value) => value !== undefined)) return undefined;
    const { rows, groups } = this.routing;
    if (agree(values, (value) => value))
      return P.broadcastAlong(values[0], values[0].shape.toSpliced(dim, 0, rows), [dim]);
    return P.moveDim(P.gather(this.#stacker.stack(values), [0], [groups]), 0, dim);
  }

  /** A slice of the iteration's own rows is a gather at their positions. */
  #slice(views: Tuple, dim: number): Node | undefined {
    const wholes = views.map((view, i) => {
      const [slice, { start, length }] = [sliceOf(view, dim), this.#siblings.iterations[i]];
      const isOwn = slice && start !== undefined && S.sameShape([slice.start, slice.whole.shape[dim]], [start, length]);
      return isOwn ? this.#view(view, slice.whole) : undefined;
    });
    const rows = wholes.every((whole) => whole !== undefined) && this.#gather(wholes, [dim], [this.routing.positions]);
    return rows ? P.moveDim(rows, 0, dim) : undefined;
  }

  /** Another view of the operand of `view`. */
  #view(view: Node, map: M.IndexMap): Node {
    return P.view(this.#rewritten(view.operands)[0], this.#withRewrittenSizes(map, view));
  }

  /** A gather from one tensor, or from one for each iteration. */
  #gather(sources: readonly Node[], dims: readonly number[], indices: readonly Node[]): Node | undefined {
    const { routing } = this;
    const [source] = sources;
    if (agree(sources, (each) => each)) {
      const tokens = dims.length === 1 && source.differentiable && routing.tokensOf(indices[0], source.shape[dims[0]]);
      if (!tokens) return P.gather(source, dims, indices);
      return P.dispatch([P.moveDim(source, dims[0], 0), indices[0], routing.placesOf(tokens)], undefined);
    }
    const isSmall = estimate(S.product(source.shape)) <= MOST_STACKED_ELEMENTS;
    const stack = isSmall ? this.#stacker.stack(sources) : this.#stacker.withoutCopy(sources);
    if (!stack || indices[0].shape.length > 1) return undefined;
    return P.gather(stack, [0, ...dims.map((dim) => dim + 1)], [routing.groups, ...indices]);
  }

  /** Copies each iteration's own value to its rows. To add it to -0 changes nothing, and has a gradient that is a gather. */
  #join(nodes: Tuple, dim: number): Node {
    const parts = this.#rewritten(nodes);
    const nothing = P.fill(-0, { ...parts[0], shape: parts[0].shape.with(dim, this.routing.rows) });
    const combiner = parts[0].differentiable ? "add" : undefined;
    const write = (all: Node, part: Node, i: number) =>
      P.scatter(all, [dim], [this.#rowsOf(i)], P.moveDim(part, dim, 0), combiner);
    return parts.reduce(write, nothing);
  }
}
