// Primitives with no operands: inputs, constants, ranges and random numbers.

import type { Device } from "../base/device.js";
import { type DType, isComplex, isFloat, realTypeOf, type TypedArray } from "../base/dtype.js";
import { bytesOf, decodeElements, digest, type Element, roundTo } from "../base/elements.js";
import { formatAttribute } from "../ir/attributes.js";
import { build } from "../ir/graph.js";
import {
  Argument,
  asPairs,
  is,
  mapShape,
  type Node,
  type NumberMap,
  type Primitive,
  rankOf,
  type TensorType,
} from "../ir/node.js";
import { COSTS } from "../kernel/costs.js";
import { type Literal, valueTypeOf } from "../kernel/scalar-ops.js";
import type { Polynomial, Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import * as M from "../sizes/index-map.js";
import { fromPairs } from "./complex.js";
import { computeSize } from "./counts.js";
import { cast, roundedTo } from "./pointwise.js";
import { broadcast, concat, reshape, VIEW, view } from "./views.js";

let tags = 0;

/** An attribute that keeps a node apart from all others. */
export const freshTag = (): string => `@${tags++}`;

/** A value from outside: a program's buffer, or one example of a `vmap`. */
export const INPUT: Primitive<TensorType & { tag: string; differentiable: boolean }> = {
  name: "input",
  opaque: true,
  type: (_, type) => type,
  differentiable: (_, { differentiable }) => differentiable,
  gradient: null,
  batch: null,
  element: null,
};

export const input = ({ dtype, shape, device }: TensorType, differentiable = false): Node =>
  build(INPUT, [], { dtype, shape, device, tag: freshTag(), differentiable });

/** Memory with any contents, as the base of partial writes. No element is read before one of those has written it. */
export const BLANK: Primitive<TensorType & { tag: string }> = {
  name: "blank",
  opaque: true,
  type: (_, type) => type,
  gradient: null,
  batch: null,
  element: null,
};

export const blank = ({ dtype, shape, device }: TensorType): Node =>
  build(BLANK, [], { dtype, shape, device, tag: freshTag() });

const FEW_ELEMENTS = 8;
const KEYED_BY_CONTENT_BYTES = 1024;

/** The elements of a constant, as its dtype keeps them in memory. */
export class Elements {
  readonly key: string;

  constructor(
    readonly stored: TypedArray,
    readonly dtype: DType,
  ) {
    this.key =
      stored.byteLength <= KEYED_BY_CONTENT_BYTES
        ? bytesOf(stored).join(" ")
        : `${stored.length}#${digest(bytesOf(stored))}`;
  }

  toString(): string {
    const shown = decodeElements(this.stored.subarray(0, FEW_ELEMENTS), this.dtype);
    return `[${shown.join(", ")}${this.stored.length > FEW_ELEMENTS ? ", …" : ""}]`;
  }
}

export const CONSTANT: Primitive<TensorType & { elements: Elements }> = {
  name: "constant",
  withNumbers(_, attributes, replace) {
    const { elements, dtype, shape, device } = attributes;
    const given = elements.stored.length > FEW_ELEMENTS ? [] : [...decodeElements(elements.stored, dtype)];
    const values = given.map((value) => mapScalar(value, dtype, replace));
    if (!values.some((value) => value instanceof S.Polynomial)) return build(CONSTANT, [], attributes);
    return reshape(
      concat(
        values.map((value) => fill(value, { dtype, shape: [1], device })),
        0,
      ),
      shape,
    );
  },
  type: (_, type) => type,
  gradient: null,
  batch: null,
  element: null,
};

/** A constant that stays in memory, whatever its elements. */
export const storedConstant = (stored: TypedArray, { dtype, shape, device }: TensorType): Node =>
  build(CONSTANT, [], { dtype, shape, device, elements: new Elements(stored, dtype) });

export function constant(stored: TypedArray, type: TensorType): Node {
  if (isComplex(type.dtype)) return fromPairs(constant(stored, asPairs(type)));
  return stored.length > 1 ? storedConstant(stored, type) : fill(decodeElements(stored, type.dtype)[0] ?? 0, type);
}

/** A number that is known now or supplied with each call. */
export type Scalar = Element | Polynomial;

export function isRealArgument(value: Scalar): boolean {
  const factor = value instanceof S.Polynomial ? S.asFactor(value) : undefined;
  return factor instanceof Argument && factor.domain === "real";
}

/** Only a finite float or a safe integer can be an argument. */
function mapScalar(value: Scalar, dtype: DType, replace: NumberMap): Scalar {
  const number = value instanceof S.Polynomial || dtype === "bool" ? Number.NaN : Number(value);
  const fits = isFloat(dtype) ? Number.isFinite(number) && !Object.is(number, -0) : Number.isSafeInteger(number);
  return fits ? replace(number, isFloat(dtype) ? "real" : "integer") : value;
}

export const SCALAR: Primitive<{ value: Literal | Polynomial; dtype: DType; device: Device }> = {
  name: "scalar",
  cost: 0,
  type: (_, { dtype, device }) => ({ dtype, device, shape: [] }),
  simplify(_, { value, dtype, device }) {
    // As arithmetic on tensors, a count needs no place of its own in memory, and `vmap` can map it.
    if (value instanceof S.Polynomial) {
      const computed = computeSize(value, device);
      return computed && cast(computed, dtype);
    }
    const exact = roundTo(value, dtype);
    return Object.is(exact, value) ? undefined : scalar(exact, dtype, device);
  },
  element({ attributes: { value, dtype } }, _, { math }) {
    const type = valueTypeOf(dtype);
    if (!(value instanceof S.Polynomial)) return math.constant(type, value);
    const given = isRealArgument(value) ? math.real(S.asFactor(value) as Argument) : math.fromIndex(value);
    return roundedTo(dtype, math.cast(given, type), math);
  },
  literal: ({ attributes: { value }, dtype }) =>
    formatAttribute(dtype === "bool" && typeof value === "number" ? value !== 0 : value),
  withNumbers: (_, { value, dtype, device }, replace) => scalar(mapScalar(value, dtype, replace), dtype, device),
  size: ({ attributes: { value } }) => (value instanceof S.Polynomial ? value : Number(value)),
  bounds(node) {
    const size = SCALAR.size?.(node) as Size;
    return node.dtype === "int64" && (typeof size !== "number" || Number.isSafeInteger(size))
      ? [size, size]
      : undefined;
  },
  gradient: null,
  batch: null,
};

export const scalar = (value: Scalar, dtype: DType, device: Device): Node =>
  isComplex(dtype)
    ? cast(scalar(value, realTypeOf(dtype), device), dtype)
    : build(SCALAR, [], { value: typeof value === "boolean" ? Number(value) : value, dtype, device });

export const fill = (value: Scalar, { dtype, shape, device }: TensorType): Node =>
  broadcast(scalar(value, dtype, device), shape);

export const fillLike = (like: Node, value: Scalar, dtype = like.dtype): Node => fill(value, { ...like, dtype });

/** The 0-d node that `node` repeats, if it is that uniform. */
export function repeatedBy(node: Node): Node | undefined {
  const source = is(node, VIEW) ? node.operands[0] : node;
  return rankOf(source) === 0 ? source : undefined;
}

/** The one value of a fill, if it is known now. */
export function literalOf(node: Node): Literal | undefined {
  const source = repeatedBy(node);
  return source && is(source, SCALAR) && !(source.attributes.value instanceof S.Polynomial)
    ? source.attributes.value
    : undefined;
}

/** The int64s from 0 up to `length`. */
export const IOTA: Primitive<{ length: Size; device: Device }> = {
  name: "iota",
  withNumbers: (_, { length, device }, replace) => iota(mapShape([length], replace)[0], device),
  cost: 0,
  type: (_, { length, device }) => ({ dtype: "int64", shape: [length], device }),
  element: (_, [position], { math }) => math.fromIndex(position),
  bounds: ({ attributes: { length } }) => [0, S.sub(length, 1)],
  gradient: null,
  batch: null,
};

export const iota = (length: Size, device: Device): Node => build(IOTA, [], { length, device });

/** Each element's own position along `dim`. */
export const iotaAlong = ({ shape, device }: Omit<TensorType, "dtype">, dim: number): Node =>
  view(
    iota(shape[dim], device),
    M.arrange(
      1,
      shape,
      shape.map((_, d) => (d === dim ? 0 : -1)),
    ),
  );

/** Float64s in [0, 1): a pure function of the seed, the number of the draw and each element's position. */
export const UNIFORM: Primitive<Omit<TensorType, "dtype"> & { seed: Size; draw: Size }> = {
  name: "uniform",
  cost: COSTS.random.additions,
  opaque: true,
  type: (_, { shape, device }) => ({ dtype: "float64", shape, device }),
  element: ({ shape, attributes: { seed, draw } }, index, { math }) =>
    math.apply("uniform", ...[seed, draw, S.flattenIndex(index, shape)].map((size) => math.fromIndex(size))),
  withNumbers: (_, { shape, device, seed, draw }, replace) =>
    uniform(
      { shape: mapShape(shape, replace), device },
      typeof seed === "number" ? replace(seed, "integer") : seed,
      draw,
    ),
  gradient: null,
  batch: null,
};

export const uniform = ({ shape, device }: Omit<TensorType, "dtype">, seed: Size, draw: Size): Node =>
  build(UNIFORM, [], { shape, device, seed, draw });

/** `(seeds, positions)`: for each pair of int64s, that element of the first `uniform` of that seed. */
const UNIFORM_AT: Primitive<undefined> = {
  name: "uniformAt",
  elementwise: true,
  cost: COSTS.random.additions,
  type: ([{ shape, device }]) => ({ dtype: "float64", shape, device }),
  element: ({ operands: [seeds, positions] }, index, { math, read }) =>
    math.apply("uniform", read(seeds, index), math.fromIndex(0), read(positions, index)),
  gradient: null,
  batch: (_, __, { all }) => build(UNIFORM_AT, all(), undefined),
};

export const uniformAt = (seeds: Node, positions: Node): Node => build(UNIFORM_AT, [seeds, positions], undefined);
