// A step on a table, `table - rate * scatter(zeros, indices, values)`, changes only the places that are indexed. So the
// change is computed in a compact form, with one slot for each index, and just those places are written.
//
// Scattering straight into the table would be shorter, but would round each duplicate against the weight, which swallows
// small ones. Here duplicates meet in one slot, and every element goes through the same operations as before.

import { memoized, range, unique, without } from "../base/arrays.js";
import { isFloat } from "../base/dtype.js";
import { build } from "../ir/graph.js";
import { estimate, is, type Node, rankOf } from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import type { Trace } from "../ir/trace.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import * as M from "../sizes/index-map.js";

/** Going through a smaller table costs less than the launches that this adds. */
const LEAST_ELEMENTS = 2 ** 20;
/** The compact form is gone through several times, so it must be this much smaller than the table. */
const LEAST_SAVING = 8;
/** Each slot tests which of the scatters its index comes from. */
const MOST_SCATTERS = 8;

type Scatter = Node<{ dims: readonly number[] }>;

const indicesOf = (scatter: Scatter): Node[] => scatter.operands.slice(2);
const countOf = (scatter: Scatter): S.Size => S.product(indicesOf(scatter)[0].shape);

/** Finds the values that are sparse: the same everywhere, except where a few scatters along the same dimensions wrote. */
class Sparsity {
  readonly #scatters = new Map<Node, readonly Scatter[]>();

  /** `undefined` for a value that is not sparse. */
  scattersIn(node: Node): readonly Scatter[] | undefined {
    return P.repeatedBy(node) ? [] : this.#scatters.get(node);
  }

  /** Nodes are added after their operands. */
  add(node: Node): void {
    const own = is(node, P.SCATTER) ? [node] : [];
    if (own.length === 0 && !P.opOf(node) && !is(node, P.CAST)) return;
    const inherited = node.operands.slice(0, own.length || undefined).map((operand) => this.scattersIn(operand));
    if (inherited.includes(undefined)) return;
    const scatters = unique([...(inherited.flat() as Scatter[]), ...own]);
    const areAlike = scatters.every(({ attributes }) => `${attributes.dims}` === `${scatters[0].attributes.dims}`);
    if (areAlike && scatters.length <= MOST_SCATTERS) this.#scatters.set(node, scatters);
  }
}

/** A sparse value computed again in another `shape`, where `rescatter` stands for each scatter onto its new base. */
function recompute(sparse: Node, shape: S.Shape, rescatter: (base: Node, scatter: Scatter) => Node): Node {
  const known = new Map<Node, Node>();
  const visit = (node: Node): Node =>
    memoized(known, node, () => {
      const repeated = P.repeatedBy(node);
      if (repeated) return P.broadcast(repeated, shape);
      if (is(node, P.SCATTER)) return rescatter(visit(node.operands[0]), node);
      return build(node.primitive, node.operands.map(visit), node.attributes);
    });
  return visit(sparse);
}

interface SparseUpdate {
  readonly table: Node;
  readonly op: "add" | "sub";
  /** It may be of a wider type than the table, and the arithmetic is then done in that. */
  readonly change: Node;
  readonly scatters: readonly Scatter[];
}

/** Whether `node` is an input, or one that has been written in part. Anything else would have to be stored first. */
function isTable(node: Node): boolean {
  let source = node;
  while (source.primitive.overwrites) [source] = source.operands;
  return is(source, P.INPUT) && isFloat(node.dtype) && estimate(S.product(node.shape)) >= LEAST_ELEMENTS;
}

function asSparseUpdate(node: Node, sparsity: Sparsity): SparseUpdate | undefined {
  const sum = is(node, P.CAST) ? node.operands[0] : node;
  const op = P.opOf(sum);
  if (op !== "add" && op !== "sub") return undefined;
  for (const [term, change] of op === "add" ? [sum.operands, sum.operands.toReversed()] : [sum.operands]) {
    const table = P.isWidening(term) ? term.operands[0] : term;
    const scatters = sparsity.scattersIn(change);
    if (!scatters?.length || table.dtype !== node.dtype || !isTable(table)) continue;
    const places = S.product(scatters[0].attributes.dims.map((dim) => table.shape[dim]));
    const count = S.sum(scatters.map(countOf));
    if (!P.dependsOnValues(count) && estimate(count) * LEAST_SAVING <= estimate(places))
      return { table, op, change, scatters };
  }
  return undefined;
}

const applied = ({ op }: SparseUpdate, old: Node, change: Node): Node =>
  P.cast(P.pointwise(op, P.cast(old, change.dtype), change), old.dtype);

/**
 * The table with its indexed places updated, and `owners`: for each place, 1 more than its slot. A place with none has 0
 * there if the count `rest` is 1, and otherwise anything, so that a step costs nothing for the size of the table.
 */
function updateIndexed(update: SparseUpdate, rest: S.Size): { updated: Node; owners: Node } {
  const { table, op, change, scatters } = update;
  const { dims } = scatters[0].attributes;
  const each = range(dims.length);
  const flatIndex = (scatter: Scatter, i: number) => P.reshape(indicesOf(scatter)[i], [countOf(scatter)]);
  const places = each.map((i) =>
    build(
      P.CONCAT,
      scatters.map((scatter) => flatIndex(scatter, i)),
      { dim: 0 },
    ),
  );
  const [count] = places[0].shape;
  const slots = P.iota(count, table.device);

  // Of the slots of one place, whichever is written last owns it. An index out of range reads 0, and so has no slot.
  const dtype = S.intervalOf(count)[1] < 2 ** 31 ? "int32" : "int64";
  const blank = P.blank({ dtype, shape: dims.map((dim) => table.shape[dim]), device: table.device });
  const cleared = M.slice(blank.shape, 0, 0, S.mul(rest, blank.shape[0]));
  const unowned = P.update(blank, cleared, P.fill(0, { ...blank, shape: cleared.shape }));
  const owners = P.scatter(unowned, each, places, P.cast(P.add(slots, 1), dtype));
  const slotAt = (indices: readonly Node[]) => P.sub(P.cast(P.gather(owners, each, indices), "int64"), 1);

  const compact = recompute(change, [count, ...without(table.shape, dims)], (base, scatter) =>
    build(P.SCATTER, [base, scatter.operands[1], slotAt(indicesOf(scatter))], { ...scatter.attributes, dims: [0] }),
  );
  const owned = places.with(0, P.where(P.eq(slotAt(places), slots), places[0], -1));
  // A store that adds needs no copy of the old rows.
  const updated =
    table.dtype === change.dtype
      ? P.scatter(table, dims, owned, op === "add" ? compact : P.neg(compact), "add")
      : P.scatter(table, dims, owned, applied(update, P.gather(table, dims, places), compact));
  return { updated, owners };
}

/** The change at the places that are not indexed. */
const changeOfRest = ({ change }: SparseUpdate): Node => recompute(change, [], (base) => base);

/**
 * Only subtracting 0 or adding -0 leaves every float alone, and what the other places get may depend on a rate that is
 * negative, infinite or NaN. This count is 1 if they have to be updated too, and otherwise 0.
 */
function needsRest(update: SparseUpdate): S.Size {
  const added = update.op === "add" ? changeOfRest(update) : P.neg(changeOfRest(update));
  return P.sizeOf(P.cast(P.not(P.and(P.eq(added, 0), P.lt(P.div(1, added), 0))), "int64"), 1);
}

function updateRest(update: SparseUpdate, rest: S.Size, updated: Node, owners: Node): Node {
  const { shape } = updated;
  const { dims } = update.scatters[0].attributes;
  const along = shape.map((_, dim) => dims.indexOf(dim));
  const part = M.slice(shape, 0, 0, S.mul(rest, shape[0]));
  const owner = P.view(P.view(owners, M.arrange(rankOf(owners), shape, along)), part);
  const old = P.view(updated, part);
  return P.update(
    updated,
    part,
    P.where(P.eq(owner, 0), applied(update, old, P.broadcast(changeOfRest(update), old.shape)), old),
  );
}

export function sparsifyUpdates(trace: Trace, title: string): Trace {
  if (!trace.nodes.some((node) => is(node, P.SCATTER)) || !trace.parts.inputs.some(isTable)) return trace;
  const sparsity = new Sparsity();
  let changed = false;
  const rewritten = new Rewrite((node) => {
    sparsity.add(node);
    const update = asSparseUpdate(node, sparsity);
    if (!update) return undefined;
    changed = true;
    const rest = needsRest(update);
    const { updated, owners } = updateIndexed(update, rest);
    return updateRest(update, rest, updated, owners);
  }).trace(trace, title);
  return changed ? rewritten : trace;
}
