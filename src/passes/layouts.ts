// Layout assignment. A routine may want its tensors in another order in memory, as a convolution wants its channels last.
//
// Such a call is rebuilt on permuted operands, and its results are views that turn them back. The work that follows is
// then rebuilt in the order of the memory that it reads, which moves those views on until the next call's cancel them.
// So only what enters or leaves a network is transposed, and a program's results lie as they would have.

import { inverse, memoized, pick, range, without } from "../base/arrays.js";
import { build } from "../ir/graph.js";
import {
  type CallingConvention,
  type CallLayout,
  estimate,
  is,
  type Node,
  type Order,
  type Primitive,
  rankOf,
  type TensorType,
} from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import type { Trace } from "../ir/trace.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import * as M from "../sizes/index-map.js";

export const permuted = (x: Node, order: Order | undefined): Node => (order ? P.permute(x, order) : x);
export const restored = (x: Node, order: Order | undefined): Node => permuted(x, order && inverse(order));

/** `node` with each of its results mapped. */
function mapResults(node: Node, map: (result: Node, position: number) => Node): Node {
  return node.elements ? P.tuple(P.resultsOf(node).map(map)) : map(node, 0);
}

type WithLayout = { readonly layout: CallLayout };

const LAID_OUT = new Map<string, Primitive<WithLayout>>();

/** The call `given`, on tensors whose dimensions are in the orders of the attribute `layout`. */
function defineLaidOut(given: Primitive, orders: CallLayout["operands"]): Primitive<WithLayout> {
  const { layouts } = given.call as CallingConvention;
  const plain = (operands: readonly Node[], { layout, ...attributes }: WithLayout): Node =>
    build(
      given,
      operands.map((x, i) => restored(x, layout.operands[i])),
      attributes,
    );
  const primitive: Primitive<WithLayout> = {
    name: given.name,
    type(operands, attributes) {
      const node = plain(operands, attributes);
      const types = P.resultsOf(node).map((y, i) => P.typeOf(permuted(y, attributes.layout.results[i])));
      return node.elements ? types : types[0];
    },
    decompose: ({ operands, attributes }) =>
      mapResults(given.decompose?.(plain(operands, attributes)) as Node, (y, i) =>
        permuted(y, attributes.layout.results[i]),
      ),
    withNumbers(operands, attributes, replace) {
      const node = plain(operands, attributes);
      const replaced = given.withNumbers?.(node.operands, node.attributes, replace) ?? node;
      return build(primitive, operands, { ...(replaced.attributes as object), layout: attributes.layout });
    },
    call: { layouts: layouts.map((each, i) => (orders[i] ? "contiguous" : each)) },
    gradient: null,
    batch: null,
    element: null,
  };
  return primitive;
}

/** Whether `x` needs a copy to be dense in its own order, and none for `order`. */
const liesIn = (x: Node, order: Order | undefined): boolean =>
  is(x, P.VIEW) && !P.isReshaped(x) && P.withoutReshapes(permuted(x, order)) === P.withoutReshapes(x.operands[0]);

/** Whether `view` transposes the first result of `call` into `order`. */
function readsIn(view: Node, call: Node, order: Order | undefined): boolean {
  const [x] = view.operands;
  if (!is(view, P.VIEW) || !is(x, P.RESULT) || x.operands[0] !== call || x.attributes.position !== 0) return false;
  const dims = P.isReshaped(view) ? undefined : M.arrangementOf(view.attributes, x.shape);
  return dims?.length === rankOf(x) && dims.every((dim, i) => dim === order?.[i] || view.shape[i] === 1);
}

/** Where `dims` of a tensor are once it is in `order`. */
const placesIn = (order: Order, dims: readonly number[]): number[] => dims.map((dim) => order.indexOf(dim));

/** The order of the dimensions that are left of a tensor in `order` once `dims` have gone. */
const orderWithout = (order: Order, dims: readonly number[]): number[] =>
  placesIn(without(range(order.length), dims), without(order, placesIn(order, dims)));

/** The order of a reshape of `x` that leaves memory in `order` as it is, if there is one. */
function orderOfReshape({ shape: from }: TensorType, order: Order, to: S.Shape): Order | undefined {
  const groups: { sources: number[]; targets: number[] }[] = [];
  for (let [i, j] = [0, 0], end = 1; end <= to.length; end++) {
    const size = S.product(to.slice(j, end));
    const stop = range(from.length + 1).findLast((at) => at >= i && S.same(S.product(from.slice(i, at)), size));
    if (stop === undefined) continue;
    groups.push({ sources: range(stop).filter((dim) => dim >= i && from[dim] !== 1), targets: range(end).slice(j) });
    [i, j] = [stop, end];
  }
  groups.sort((a, b) => order.indexOf(a.sources[0]) - order.indexOf(b.sources[0]));
  const [sources, targets] = [groups.flatMap((each) => each.sources), groups.flatMap((each) => each.targets)];
  const long = order.filter((dim) => from[dim] !== 1);
  return targets.length === to.length && String(sources) === String(long) ? targets : undefined;
}

/** A node that is computed in `order`. */
type Reordered = readonly [value: Node, order: Order];

class Propagation {
  /** The results of laid-out calls, and what is computed from them in the order of their memory. */
  readonly #dense = new Set<Node>();

  /** Gives `value` its dimensions back. */
  add(value: Node, order: Order | undefined): Node {
    this.#dense.add(value);
    return restored(value, order);
  }

  /** `node`, computed in the order of the memory that it reads. */
  follow(node: Node): Node | undefined {
    const reordered = node.operands.some((x) => this.orderOf([x])) ? this.#reorder(node) : undefined;
    return reordered && this.add(...reordered);
  }

  /** The order of the one of `values` that moves along the most dimensions of such memory. The others keep their places. */
  orderOf(values: readonly Node[]): Order | undefined {
    let [best, most]: [Order | undefined, number] = [undefined, 0];
    for (const x of values) {
      const source = is(x, P.VIEW) ? x.operands[0] : x;
      const isInput = is(P.withoutReshapes(source), P.INPUT);
      if (!isInput && !this.#dense.has(source)) continue;
      const dims = range(rankOf(x));
      const map = is(x, P.VIEW) ? x.attributes : M.permutation(x.shape, dims);
      const along = (dim: number) => map.steps[dim].findIndex((by) => by !== 0);
      const stride = (dim: number) => Math.abs(estimate(map.steps[dim][along(dim)]));
      const moving = dims.filter((dim) => !M.repeats(map, dim));
      const sorted = moving.toSorted((a, b) => along(a) - along(b) || stride(b) - stride(a));
      // An input has a say only if it has been laid out, by the user or by a forward pass.
      if (isInput && String(sorted) === String(moving)) continue;
      if (moving.length > most) [best, most] = [dims.map((dim) => sorted[moving.indexOf(dim)] ?? dim), moving.length];
    }
    return best;
  }

  #reorder(node: Node): Reordered | undefined {
    const { primitive, operands, attributes } = node;
    const [x] = operands;
    if (is(node, P.GATHER) || is(node, P.SCATTER)) return this.#reorderIndexing(node);
    const order = this.orderOf(operands);
    if (!order) return undefined;
    const isRebuilt = P.opOf(node) || is(node, P.CAST) || primitive.inOrder;
    if (isRebuilt && operands.every((each) => rankOf(each) === order.length)) {
      const arranged = operands.map((each) => P.permute(each, order));
      return [primitive.inOrder?.(arranged, attributes, order) ?? build(primitive, arranged, attributes), order];
    }
    if (is(node, P.REDUCE)) {
      const { combiner, dims } = node.attributes;
      return [P.reduce(combiner, P.permute(x, order), placesIn(order, dims)), orderWithout(order, dims)];
    }
    if (is(node, P.RESHAPE)) {
      const reshaped = orderOfReshape(x, order, node.shape);
      return reshaped && [P.reshape(P.permute(x, order), pick(node.shape, reshaped)), reshaped];
    }
    return undefined;
  }

  /** What is gathered or scattered has the dimensions of the indices first. Its others follow their order in memory. */
  #reorderIndexing(node: Node<{ dims: readonly number[] }>): Reordered | undefined {
    const { primitive, attributes } = node;
    const { dims } = attributes;
    const [x, ...others] = node.operands;
    const leading = range(rankOf(others[others.length - 1]));
    const afterIndices = (rest: Order) => [...leading, ...rest.map((dim) => dim + leading.length)];
    if (!primitive.overwrites) {
      const order = this.orderOf([x]);
      return (
        order && [P.gather(P.permute(x, order), placesIn(order, dims), others), afterIndices(orderWithout(order, dims))]
      );
    }
    const [values, ...indices] = others;
    const given = this.orderOf([values]);
    if (!given) return undefined;
    const rest = orderWithout(given, leading);
    const order = [...dims, ...pick(without(range(rankOf(x)), dims), rest)];
    const operands = [P.permute(x, order), P.permute(values, afterIndices(rest)), ...indices];
    return [build(primitive, operands, { ...attributes, dims: range(dims.length) }), order];
  }
}

/** Asks the backend about a call. */
type LayoutOf = (call: Node) => CallLayout | undefined;

/** A layout that is merely preferred is for calls that can share the copies, and for one whose input needs none. */
function rewriteOf(trace: Trace, layoutOf: LayoutOf, propagation: Propagation): Rewrite | undefined {
  const layouts = new Map<Node, CallLayout>();
  for (const node of trace.nodes) {
    const layout = node.primitive.call && node.primitive.decompose && layoutOf(node);
    if (layout && (layout.operands.length > 0 || trace.nodes.some((view) => readsIn(view, node, layout.results[0]))))
      layouts.set(node, layout);
  }
  const isWorthCopies = ([call, { isRequired, operands }]: [Node, CallLayout]) =>
    layouts.size > 1 || isRequired || liesIn(call.operands[0], operands[0]);
  if (![...layouts].some(isWorthCopies)) return undefined;

  // What only leads to a result, as an optimizer's step does, is best computed in that result's order.
  const leadsOn = new Set<Node>();
  for (const node of trace.nodes.toReversed())
    if (leadsOn.has(node) || node.primitive.call || node.primitive.reduces)
      for (const each of [node, ...node.operands]) leadsOn.add(each);

  return new Rewrite((node, original) => {
    const layout = layouts.get(original);
    if (!layout) return leadsOn.has(original) ? propagation.follow(node) : undefined;
    const primitive = memoized(LAID_OUT, `${node.primitive.name} ${layout.operands.map(Boolean)}`, () =>
      defineLaidOut(node.primitive, layout.operands),
    );
    const arranged = node.operands.map((x, i) => permuted(x, layout.operands[i]));
    const call = build(primitive, arranged, { ...(node.attributes as object), layout });
    return mapResults(call, (y, i) => propagation.add(y, layout.results[i]));
  });
}

export const assignLayouts = (trace: Trace, title: string, layoutOf: LayoutOf): Trace =>
  rewriteOf(trace, layoutOf, new Propagation())?.trace(trace, title) ?? trace;

/** Tells the order that each value of `trace` will be computed in, if that is known. */
export function foreseeOrders(trace: Trace, layoutOf: LayoutOf): (value: Node) => Order | undefined {
  const propagation = new Propagation();
  const rewrite = rewriteOf(trace, layoutOf, propagation);
  rewrite?.trace(trace, trace.title);
  return (value) => rewrite && propagation.orderOf([rewrite.node(value)]);
}
