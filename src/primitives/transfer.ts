// Primitives that keep a value's bytes as they are, and change only where they live or how they are read.

import type { Device } from "../base/device.js";
import { bytesPerElement, type DType } from "../base/dtype.js";
import { build } from "../ir/graph.js";
import { is, type Node, type Primitive } from "../ir/node.js";
import * as S from "../sizes/index.js";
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

/** The bytes of a tensor in row-major order, as elements of `dtype`. Like a transfer, it runs as a plain copy. */
const BITCAST: Primitive<{ dtype: DType }> = {
  name: "bitcast",
  type([{ dtype: from, shape, device }], { dtype }) {
    const rescaled = (size: S.Size) => S.floorDiv(S.mul(size, bytesPerElement(from)), bytesPerElement(dtype));
    return { dtype, device, shape: [...shape.slice(0, -1), ...shape.slice(-1).map(rescaled)] };
  },
  simplify: ([x], { dtype }) => (x.dtype === dtype ? x : undefined),
  gradient: () => undefined,
  batch: ([x], { dtype }) => bitcast(x, dtype),
  element: null,
};

export const bitcast = (x: Node, dtype: DType): Node => build(BITCAST, [x], { dtype });
