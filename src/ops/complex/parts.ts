// Making complex tensors, and taking them apart.

import { isComplex as holdsComplex, isFloat } from "../../base/dtype.js";
import {
  alike,
  defineDirect,
  defineOperator,
  definePointwise,
  fail,
  floatTypeFor,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Tensor,
  tensorOf,
} from "../toolkit/index.js";
import * as Z from "./formulas.js";

const INPUT = [param.tensor("input")] as const;

function requireParts(...parts: Tensor[]): void {
  const [{ dtype }] = parts;
  if ((dtype !== "float32" && dtype !== "float64") || parts.some((part) => part.dtype !== dtype))
    fail(
      `it takes float32 or float64, and not both, but got ${parts.map((part) => part.dtype).join(" and ")}`,
      TypeError,
    );
}

const joined = (join: (a: Node, b: Node) => Node, a: Tensor, b: Tensor): Tensor => {
  requireParts(a, b);
  return tensorOf(join(...(alike([a, b], a.dtype) as P.Parts)));
};

/** The complex numbers with these real and imaginary parts. */
export const complex = definePointwise(
  "complex",
  [param.tensor("real"), param.tensor("imag")],
  (real, imag): Tensor => joined(P.complex, real, imag),
);

/** The complex numbers with these distances from 0, and these angles in radians. */
export const polar = definePointwise(
  "polar",
  [param.tensor("abs"), param.tensor("angle")],
  (abs, angle): Tensor => joined(Z.polar, abs, angle),
);

/** A storage has one dtype, so what PyTorch gives as a view is a copy, which refuses to be written. */
function readOnly(name: string, of: (input: Tensor) => Node): (input: Tensor) => Tensor {
  const copy = defineOperator(name, INPUT, (input): Tensor => tensorOf(of(input)));
  return (input) => {
    const result = copy(input);
    result.variable.storage.isReinterpreted = true;
    return result;
  };
}

const complexNodeOf = (input: Tensor): Node =>
  holdsComplex(input.dtype) ? nodeOf(input) : fail(`input must be complex, but is ${input.dtype}`, TypeError);

const realPart = readOnly("real", (input) => P.partsOf(nodeOf(input))[0]);
const imaginaryPart = readOnly("imag", (input) => P.partsOf(complexNodeOf(input))[1]);
const pairs = readOnly("viewAsReal", (input) => P.toPairs(complexNodeOf(input)));
const conjugate = readOnly("conj", (input) => P.conjugate(nodeOf(input)));
const unpaired = readOnly("viewAsComplex", (input) => {
  requireParts(input);
  requireThat(S.eq(input.sizes.at(-1) ?? 0, 2), S.message`the last size must be 2, but the shape is ${input.sizes}`);
  return P.fromPairs(nodeOf(input));
});

/** The real parts, as a copy that can't be written. A real tensor gives itself. */
export const real = defineDirect(
  "real",
  INPUT,
  (input): Tensor => (holdsComplex(input.dtype) ? realPart(input) : input.alias()),
);

/** The imaginary parts, as a copy that can't be written. */
export const imag = defineDirect("imag", INPUT, (input): Tensor => imaginaryPart(input));

/** The real and imaginary parts along a new last dimension, as a copy that can't be written. */
export const viewAsReal = defineDirect("viewAsReal", INPUT, (input): Tensor => pairs(input));

/** The complex numbers whose parts lie along the last dimension, as a copy that can't be written. */
export const viewAsComplex = defineDirect("viewAsComplex", INPUT, (input): Tensor => unpaired(input));

/** The numbers with their imaginary parts negated, as a copy that can't be written. A real tensor gives itself. */
export const conj = defineDirect(
  "conj",
  INPUT,
  (input): Tensor => (holdsComplex(input.dtype) ? conjugate(input) : input.alias()),
);

/** The same as `conj`, but as an ordinary new tensor. */
export const conjPhysical = definePointwise(
  "conjPhysical",
  INPUT,
  (input): Tensor => tensorOf(P.conjugate(nodeOf(input))),
);

/** The tensor itself, since a conjugate is never put off. */
export const resolveConj = defineDirect("resolveConj", INPUT, (input): Tensor => input.alias());

/** Each number's angle from the positive real axis, from -π to π. */
export const angle = definePointwise("angle", INPUT, (input): Tensor => {
  if (holdsComplex(input.dtype)) return tensorOf(Z.angle(nodeOf(input)));
  const x = P.cast(nodeOf(input), floatTypeFor(input.dtype));
  const turn = P.where(P.lt(x, 0), P.fillLike(x, Math.PI), 0);
  return tensorOf(isFloat(input.dtype) ? P.where(P.isNotANumber(x), x, turn) : turn);
});

/** Whether the tensor holds complex numbers. */
export const isComplex = defineDirect("isComplex", INPUT, (input): boolean => holdsComplex(input.dtype));

/** Whether each element's imaginary part is 0. */
export const isreal = definePointwise(
  "isreal",
  INPUT,
  (input): Tensor => tensorOf(P.eq(P.partsOf(nodeOf(input))[1], 0)),
);
