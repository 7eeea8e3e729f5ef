// Turns selections into masks, where nothing needs their size.
//
// `x[mask]` is a gather at the positions that `compact` finds. For each value that has one row per selected position,
// this pass also builds its *dense* twin, with one row per element of the mask. A reduction over the selection, or a
// scatter of it, then takes the twin and the mask instead, and unless something else needs the positions they and
// their count are dead. A matmul has no twin: there the work saved by selecting is the point.

import { range, without } from "../base/arrays.js";
import { mapSizes } from "../ir/attributes.js";
import { build, inGraph, nextNodeId } from "../ir/graph.js";
import { Count, is, type Node, rankOf, reachable } from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import { Trace } from "../ir/trace.js";
import { identityOf } from "../kernel/scalar-ops.js";
import * as P from "../primitives/index.js";
import type { Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import * as M from "../sizes/index-map.js";

interface Selection {
  readonly mask: Node;
  readonly count: Size;
}

interface Twin {
  readonly selection: Selection;
  /** The dimension that runs over the selection. */
  readonly dim: number;
  /** Equal to the original where the mask is true, and anything elsewhere. */
  readonly dense: Node;
}

/** Whether `size` depends on a value that `count` depends on. */
export const mentions = (size: Size, count: Size): boolean =>
  S.unknownsOf(size).some((unknown) => unknown instanceof Count && S.unknownsOf(count).includes(unknown));

const maskOf = ({ selection, dim, dense }: Twin): Node =>
  P.broadcastAlong(selection.mask, dense.shape, without(range(rankOf(dense)), [dim]));

/** A row's position in the selection is how many were selected before it. */
const ranksIn = ({ mask }: Selection): Node => P.sub(P.scan("add", P.cast(mask, "int64")), 1);

/** Whether `node` is a composite whose decomposition may do without the count, where its routine or derivative can't. */
function isWorthDecomposing(node: Node): boolean {
  if (!node.primitive.decompose || node.primitive.elementwise) return false;
  const since = nextNodeId();
  const decomposition = inGraph(new Map(), () => node.primitive.decompose?.(node) as Node);
  return !reachable([decomposition], since).some(({ primitive }) => primitive.call && !primitive.decompose);
}

export class MaskRewrite extends Rewrite {
  readonly #selections = new Map<string, Selection>();
  readonly #twins = new Map<Node, Twin>();
  /** For indices into a selection whose twin is each row's own rank in it: that selection. */
  readonly #rowsOf = new Map<Node, Selection>();

  override readonly rule = (node: Node): Node | undefined => {
    if (is(node, P.COMPACT) && P.dependsOnValues(node.shape[0])) {
      this.#select(node);
      return undefined;
    }
    if (this.#selections.size === 0) return undefined;
    if (node.operands.some((x) => this.#twins.has(x)) && isWorthDecomposing(node)) return this.decomposed(node);
    const replacement = this.#maskedReduction(node) ?? this.#maskedStore(node);
    const twin = replacement ? undefined : this.#twinOf(node);
    if (twin) this.#twins.set(node, twin);
    return replacement;
  };

  override trace(trace: Trace, title: string): Trace {
    if (!trace.nodes.some((node) => is(node, P.COMPACT))) return trace;
    const { parts } = super.trace(trace, title);
    const others = new Trace(title, { ...parts, effects: undefined }).roots;
    const checks = this.checks(P.checksOf(parts.effects), others);
    return new Trace(title, { ...parts, effects: P.withChecks(parts.effects, checks) });
  }

  /** The rewritten `checks`, dense where they alone would keep a selection alive beside `roots`. */
  checks(checks: readonly Node[], roots: readonly Node[]): Node[] {
    if (this.#twins.size === 0) return [...checks];
    const alive = new Set(reachable(roots));
    return checks.map((check) => (alive.has(check) ? check : (this.#twins.get(check)?.dense ?? check)));
  }

  /** Gives the positions that `compact` finds their twin. A nested selection is a mask over the outer one's rows. */
  #select(positions: Node): void {
    const [[mask], [count]] = [positions.operands, positions.shape];
    const outer = this.#twins.get(mask);
    const selection = { mask: outer ? P.and(outer.selection.mask, outer.dense) : mask, count };
    this.#selections.set(S.keyOf(count), selection);
    const dense = outer ? ranksIn(outer.selection) : P.iota(mask.shape[0], positions.device);
    this.#twins.set(positions, { selection, dim: 0, dense });
    if (outer) this.#rowsOf.set(positions, outer.selection);
  }

  /** The twin of a gather from a selection whose index along the selected dimension names each row's own place. */
  #twinOfOwnRows(node: Node<{ dims: readonly number[] }>): Twin | undefined {
    const [source, ...indices] = node.operands.map((operand) => this.#twins.get(operand));
    const own = source ? node.attributes.dims.indexOf(source.dim) : -1;
    if (!source || own < 0 || this.#rowsOf.get(node.operands[own + 1]) !== source.selection) return undefined;
    const { selection } = indices[own] as Twin;
    if (!indices.every((index): index is Twin => index?.selection === selection)) return undefined;
    const rows = P.iota(selection.mask.shape[0], node.device);
    const dense = P.gather(source.dense, node.attributes.dims, indices.map((index) => index.dense).with(own, rows));
    const twin = { selection, dim: 0, dense };
    return { ...twin, dense: source.dense.differentiable ? P.where(maskOf(twin), dense, 1) : dense };
  }

  /** A reduction over a selection reduces the twin, with the combiner's identity where the mask is false. */
  #maskedReduction(node: Node): Node | undefined {
    if (!is(node, P.REDUCE)) return undefined;
    // The shape of what is reduced whole does not matter.
    const [x] = node.operands;
    const source = rankOf(node) === 0 && !this.#twins.has(x) ? P.withoutReshapes(x) : x;
    const twin = this.#twins.get(source);
    const { combiner } = node.attributes;
    const dims = source === x ? node.attributes.dims : range(rankOf(source));
    if (!twin || !dims.includes(twin.dim)) return undefined;
    const identity = P.fillLike(twin.dense, identityOf(combiner, node.dtype));
    return P.reduce(combiner, P.where(maskOf(twin), twin.dense, identity), dims);
  }

  /**
   * `x[mask] = values` is a scatter at the selected positions, and becomes `where(mask, values, x)`. At other selected
   * indices it stays a scatter, whose masked-out rows get the index -1 and so write nothing.
   */
  #maskedStore(node: Node): Node | undefined {
    if (!is(node, P.SCATTER)) return undefined;
    const [base, ...rest] = node.operands;
    const { dims, combiner } = node.attributes;
    const twins = rest.flatMap((operand) => this.#twins.get(operand) ?? []);
    const [values, first, ...others] = twins;
    const alike = (twin: Twin) => twin.selection === values.selection && twin.dim === values.dim;
    if (twins.length < rest.length || !twins.every(alike)) return undefined;
    const writeInto = (whole: Node): Node => {
      const [mask, written] = [maskOf(values), values.dense].map((x) => P.moveDim(x, 0, dims[0]));
      return P.where(mask, combiner ? P.pointwise(combiner, whole, written) : written, whole);
    };
    const isInOrder = first.dense.primitive === P.IOTA && S.same(first.dense.shape[0], base.shape[dims[0]]);
    if (others.length === 0 && isInOrder) return writeInto(base);
    const skipping = P.where(maskOf(first), first.dense, -1);
    const scattered = P.scatter(base, dims, [skipping, ...others.map(({ dense }) => dense)], values.dense, combiner);
    // A part of a selection that is written back into it leaves that selection a twin.
    const outer = this.#twins.get(base);
    if (others.length === 0 && outer?.dim === dims[0] && this.#rowsOf.get(rest[1]) === outer.selection)
      this.#twins.set(scattered, { ...outer, dense: writeInto(outer.dense) });
    return scattered;
  }

  /** The same operation on the twins of its operands, if it treats each selected row by itself. */
  #twinOf(node: Node): Twin | undefined {
    const dim = node.shape.findIndex((size) => this.#selections.has(S.keyOf(size)));
    if (dim < 0) return undefined;
    const selection = this.#selections.get(S.keyOf(node.shape[dim])) as Selection;
    if (is(node, P.IOTA) && node.device === selection.mask.device) {
      this.#rowsOf.set(node, selection);
      return { selection, dim, dense: ranksIn(selection) };
    }
    const ofOwnRows = is(node, P.GATHER) && this.#twinOfOwnRows(node);
    if (ofOwnRows) return ofOwnRows;
    const selected = (x: Node) => x.shape.some((size) => mentions(size, selection.count));
    if (without(node.shape, [dim]).some((size) => mentions(size, selection.count))) return undefined;
    if (node.operands.some((x) => selected(x) && this.#twins.get(x)?.selection !== selection)) return undefined;
    const twins = node.operands.map((operand) => (selected(operand) ? this.#twins.get(operand) : undefined));
    const dims = twins.map((twin) => twin?.dim);
    if (!worksRowByRow(node, dim, dims, selection.count)) return undefined;

    const operands = node.operands.map((operand, i) => twins[i]?.dense ?? operand);
    const widen = (size: Size) => (S.same(size, selection.count) ? selection.mask.shape[0] : size);
    const twin = { selection, dim, dense: build(node.primitive, operands, mapSizes(node.attributes, widen)) };
    if (is(node, P.CHECK)) {
      const [value, ok, witness] = operands;
      return { ...twin, dense: P.check(value, P.or(ok, P.not(maskOf(twin))), node.attributes.message, witness) };
    }
    // Gradients leave the selection through its sources. Those of rows left out may be NaN, and are dropped here.
    const isSource = node.operands.some((operand, i) => operand.differentiable && !twins[i]);
    return isSource ? { ...twin, dense: P.where(maskOf(twin), twin.dense, 1) } : twin;
  }
}

/** Whether each of the `count` rows of `node` along `dim` depends only on the same row of the operands that have `dims`. */
export function worksRowByRow(node: Node, dim: number, dims: readonly (number | undefined)[], count: Size): boolean {
  const [first] = dims;
  if (is(node, P.VIEW)) {
    const { offsets, steps } = node.attributes;
    if ([...offsets, ...steps.flat()].some((size) => mentions(size, count))) return false;
    if (first === undefined) return M.repeats(node.attributes, dim);
    const passes = steps.every((step, d) => step[first] === Number(d === dim));
    return passes && offsets[first] === 0 && S.sameShape(steps[dim], M.along(offsets.length, first));
  }
  if (is(node, P.RESHAPE)) {
    return (
      first !== undefined &&
      S.same(S.product(node.shape.slice(0, dim)), S.product(node.operands[0].shape.slice(0, first)))
    );
  }
  if (is(node, P.GATHER)) return first === undefined && dims.slice(1).every((each) => each === dim);
  if (is(node, P.SEARCH)) return first === undefined;
  if (is(node, P.REDUCE)) return true;
  return node.primitive.elementwise === true && dims.every((each) => each === dim);
}
