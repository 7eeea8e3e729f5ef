// Primitives that keep a value as it is, and change only where it lives.

import type { Device } from "../base/device.js";
import { build } from "../ir/graph.js";
import { is, type Node, type Primitive } from "../ir/node.js";
import { CONSTANT, freshTag, SCALAR } from "./sources.js";

export const TRANSFER: Primitive<{ device: Device }> = {
  name: "transfer",
  type: ([x], { device }) => ({ ...x, device }),
  simplify([x], { device }) {
    if (x.device === device) return x;
    const movable = is(x, SCALAR) || is(x, CONSTANT);
    return movable ? build(x.primitive as Primitive, [], { ...x.attributes, device }) : undefined;
  },
  gradient: (cotangent, { operands: [x] }) => transfer(cotangent, x.device),
  batch: ([x], { device }) => transfer(x, device),
  element: null,
};

export const transfer = (x: Node, device: Device): Node => build(TRANSFER, [x], { device });

/** A buffer of its own for a value that has one already. Only the scheduler builds these. */
export const COPY: Primitive<{ tag: string }> = {
  name: "copy",
  type: ([x]) => x,
  gradient: null,
  batch: null,
  element: null,
};

export const copy = (x: Node): Node => build(COPY, [x], { tag: freshTag() });

/** A value as no view of another, so that a routine finds it in row-major order. Only the scheduler builds these. */
const PACK: Primitive<undefined> = {
  name: "pack",
  type: ([x]) => x,
  element: ({ operands: [x] }, index, { read }) => read(x, index),
  gradient: null,
  batch: null,
};

export const pack = (x: Node): Node => build(PACK, [x], undefined);
