// Values that differ between sibling iterations, as one value with a further first dimension.

import { isInteger } from "../../base/dtype.js";
import { attributeKey } from "../../ir/attributes.js";
import { is, type Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import * as S from "../../sizes/index.js";

export const keyOf = (attributes: unknown): string => attributeKey(attributes, () => {});

/** Whether `key` gives the same for all of `items`. */
export function agree<T>(items: readonly T[], key: (item: T, position: number) => unknown): boolean {
  const first = key(items[0], 0);
  return items.every((item, position) => key(item, position) === first);
}

/** How far each of `points` is from the one before it, if that is the same for all, and nowhere backwards. */
function evenStep(points: readonly S.Shape[]): S.Shape | undefined {
  const step = points[1].map((size, dim) => S.sub(size, points[0][dim]));
  const isEven = agree(points, (point, i) => keyOf(point.map((size, dim) => S.sub(size, S.mul(i, step[dim])))));
  return isEven && step.every((by) => S.provesAtMost(0, by)) ? step : undefined;
}

/** Evenly spaced slices of one tensor are a view of it. */
function asView(nodes: readonly Node[]): Node | undefined {
  const views = nodes.filter((node) => is(node, P.VIEW));
  if (views.length < nodes.length || !agree(views, ({ operands }) => operands[0])) return undefined;
  const step = evenStep(views.map(({ attributes }) => attributes.offsets));
  if (!step || !agree(views, ({ attributes }) => keyOf(attributes.steps))) return undefined;
  const { shape, offsets, steps } = views[0].attributes;
  return P.view(views[0].operands[0], { shape: [nodes.length, ...shape], offsets, steps: [step, ...steps] });
}

/** Evenly spaced integers, such as the loop's own counter, are a range. */
function asRange(nodes: readonly Node[]): Node | undefined {
  const [{ dtype, device }] = nodes;
  if (!isInteger(dtype) || !nodes.every((node) => is(node, P.SCALAR))) return undefined;
  const values = nodes.map((node) => Number(P.literalOf(node)));
  const step = values.every(Number.isSafeInteger) ? evenStep(values.map((value) => [value])) : undefined;
  return step && P.cast(P.add(P.mul(P.iota(nodes.length, device), step[0] as number), values[0]), dtype);
}

/** Stacks tensors of one type. It keeps what it has found, since their operands may be shared. */
export class Stacker {
  readonly #known = new Map<string, Node | undefined>();

  stack(nodes: readonly Node[]): Node {
    const parts = () => nodes.map((node) => P.broadcast(node, [1, ...node.shape]));
    return this.withoutCopy(nodes) ?? P.concat(parts(), 0);
  }

  /** The stack, if it is a view or can be computed whole. */
  withoutCopy(nodes: readonly Node[]): Node | undefined {
    const [first] = nodes;
    if (agree(nodes, (node) => node)) return P.broadcast(first, [nodes.length, ...first.shape]);
    if (!agree(nodes, ({ dtype, shape }) => keyOf([dtype, shape]))) return undefined;
    const key = nodes.map(({ id }) => id).join();
    if (!this.#known.has(key)) this.#known.set(key, asView(nodes) ?? asRange(nodes) ?? this.#batched(nodes));
    return this.#known.get(key);
  }

  /** One operation on the stacks of its operands, by its rule for `vmap`. */
  #batched(nodes: readonly Node[]): Node | undefined {
    const [first] = nodes;
    const { primitive, attributes } = first;
    const isPlain = (primitive.elementwise && !primitive.hasEffect) || P.isView(first) || is(first, P.REDUCE);
    if (!isPlain || !agree(nodes, (node) => node.primitive)) return undefined;
    if (!agree(nodes, (node) => keyOf([node.operands.length, node.attributes]))) return undefined;
    const operands = first.operands.map((_, i) => this.withoutCopy(nodes.map((node) => node.operands[i])));
    if (!operands.every((operand) => operand !== undefined)) return undefined;
    const mapped = operands.map(() => true);
    return primitive.batch?.(operands, attributes, { size: nodes.length, mapped, all: () => operands, keep() {} });
  }
}
