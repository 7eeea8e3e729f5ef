// Routines and searches read their operands from memory. A view needs no copy if strides describe it.

import { estimate, type Node, type OperandLayout, rankOf } from "../ir/node.js";
import { LoopAxis } from "../kernel/expression.js";
import { strideAlong } from "../kernel/merge-axes.js";
import * as P from "../primitives/index.js";
import type { Shape, Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";

export interface BufferView {
  /** The node whose buffer holds the elements. */
  readonly source: Node;
  readonly offset: Size;
  readonly strides: Shape;
}

/** `node` in memory as `layout` asks, with no negative stride. */
export function inMemory(node: Node, layout: OperandLayout = "contiguous"): BufferView {
  const found = layout === "contiguous" ? undefined : throughViews(node);
  if (found && layout === "strided") return found;
  const dims = typeof layout === "object" ? layout.unitStride.map((dim) => dim + rankOf(node)) : [];
  const unit = dims.find((dim) => found?.strides[dim] === 1) ?? dims.find((dim) => node.shape[dim] === 1);
  if (found && unit !== undefined) return { ...found, strides: found.strides.with(unit, 1) };
  return { source: P.withoutReshapes(node), offset: 0, strides: S.contiguousStrides(node.shape) };
}

/** How many nodes are searched for the call that a value is computed from. */
const NEAR = 16;

/** Whether `node` is computed element by element from a call's result. As its epilogue, all of it costs little. */
function followsCall(node: Node): boolean {
  const near = new Set([node]);
  for (const { primitive, operands } of near) {
    if (primitive.call) return true;
    if (!primitive.element || primitive.reduces || near.size > NEAR) continue;
    for (const operand of operands.map(P.withoutReshapes))
      if (!P.isView(operand) && S.same(S.product(operand.shape), S.product(node.shape))) near.add(operand);
  }
  return false;
}

function throughViews(node: Node): BufferView | undefined {
  const axes = node.shape.map((extent) => new LoopAxis(extent));
  let index: Shape = axes.map((axis) => (axis.extent === 1 ? 0 : axis.size));
  let source = node;
  for (; P.isView(source); source = source.operands[0]) index = P.indexInOperand(source, index);
  const isSmallPart = estimate(S.product(source.shape)) > 2 * estimate(S.product(node.shape));
  if (source.primitive.element && isSmallPart && !followsCall(source)) return undefined;

  const address = S.flattenIndex(index, source.shape);
  const strides = axes.map((axis) => strideAlong(address, axis));
  const isPlain = (stride: Size | undefined): stride is Size =>
    stride !== undefined &&
    S.provesAtMost(0, stride) &&
    !S.unknownsOf(stride).some((unknown) => unknown instanceof LoopAxis);
  if (!strides.every(isPlain)) return undefined;
  return {
    source,
    strides,
    offset: S.sub(
      address,
      S.dot(
        axes.map((axis) => axis.size),
        strides,
      ),
    ),
  };
}

/** Where each operand lies of a node that no generated kernel computes: a call, a copy or control flow. */
export function operandsInMemory({ operands, primitive, attributes }: Node): BufferView[] {
  const layouts = primitive.call?.layoutsFor?.(attributes) ?? primitive.call?.layouts ?? [];
  return operands.map((operand, i) => inMemory(operand, layouts[i] ?? primitive.call?.rest));
}

/** The nodes whose buffers such a node reads, one for each operand. */
export const sourcesOf = (node: Node): Node[] => operandsInMemory(node).map(({ source }) => source);
