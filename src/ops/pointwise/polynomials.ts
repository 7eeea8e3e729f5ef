// Orthogonal polynomials, each by its three-term recurrence, in a loop that runs up to the greatest degree.

import { range } from "../../base/arrays.js";
import { only } from "../../transforms/bodies.js";
import { whileLoop } from "../../transforms/control-flow.js";
import { definePointwise, elementwise, type Node, P, param, resultType, type Tensor } from "../toolkit/index.js";
import { asFloat } from "./define.js";

interface Family {
  /** The polynomial of degree 1. That of degree 0 is 1. */
  first(x: Node): Node;
  /** The one of degree `k + 1`, from those of `k` and `k - 1`. */
  next(x: Node, k: Node, current: Node, before: Node): Node;
}

function evaluate({ first, next }: Family, x: Node, n: Node): Node {
  const degree = P.pointwise("trunc", P.stopGradient(n));
  // A count in floats would stop growing.
  const goesOn = (count: Node) =>
    P.and(P.lt(P.cast(P.broadcast(count, x.shape), x.dtype), degree), P.lt(degree, 2 ** 31));
  const [, value] = whileLoop(
    [P.scalar(1, "int32", x.device), first(x), P.fillLike(x, 1)],
    ([count]) => only(P.reduce("or", goesOn(count), range(x.shape.length))),
    ([count, current, before]) => {
      const following = next(x, P.cast(P.broadcast(count, x.shape), x.dtype), current, before);
      return only(P.add(count, 1), P.where(goesOn(count), following, current), P.where(goesOn(count), current, before));
    },
  );
  return P.where(P.lt(degree, 1), P.cast(P.eq(degree, 0), x.dtype), P.where(P.lt(degree, 2 ** 31), value, Number.NaN));
}

const polynomial = (name: string, family: Family, isShifted = false) =>
  definePointwise(
    name,
    [param.operand("input"), param.operand("n")],
    (input, n): Tensor =>
      elementwise([input, n], asFloat(resultType(input, n)), (x, degree) =>
        evaluate(family, isShifted ? P.sub(P.mul(x, 2), 1) : x, degree),
      ),
  );

const chebyshev = (slope: number, offset: number): Family => ({
  first: (x) => P.add(P.mul(x, slope), offset),
  next: (x, _, current, before) => P.sub(P.mul(P.mul(x, 2), current), before),
});

const hermite = (scale: number): Family => ({
  first: (x) => P.mul(x, scale),
  next: (x, k, current, before) => P.mul(P.sub(P.mul(x, current), P.mul(k, before)), scale),
});

/** `(factor current - k before) / (k + 1)`. */
const averaging = (first: Family["first"], factor: (x: Node, odd: Node) => Node): Family => ({
  first,
  next: (x, k, current, before) =>
    P.div(P.sub(P.mul(factor(x, P.add(P.mul(k, 2), 1)), current), P.mul(k, before)), P.add(k, 1)),
});

/** The Chebyshev polynomial of the first kind and of degree `n`. */
export const chebyshevPolynomialT = polynomial("chebyshevPolynomialT", chebyshev(1, 0));
/** The Chebyshev polynomial of the second kind and of degree `n`. */
export const chebyshevPolynomialU = polynomial("chebyshevPolynomialU", chebyshev(2, 0));
/** The Chebyshev polynomial of the third kind and of degree `n`. */
export const chebyshevPolynomialV = polynomial("chebyshevPolynomialV", chebyshev(2, -1));
/** The Chebyshev polynomial of the fourth kind and of degree `n`. */
export const chebyshevPolynomialW = polynomial("chebyshevPolynomialW", chebyshev(2, 1));
/** `chebyshevPolynomialT` at `2 * input - 1`. */
export const shiftedChebyshevPolynomialT = polynomial("shiftedChebyshevPolynomialT", chebyshev(1, 0), true);
/** `chebyshevPolynomialU` at `2 * input - 1`. */
export const shiftedChebyshevPolynomialU = polynomial("shiftedChebyshevPolynomialU", chebyshev(2, 0), true);
/** `chebyshevPolynomialV` at `2 * input - 1`. */
export const shiftedChebyshevPolynomialV = polynomial("shiftedChebyshevPolynomialV", chebyshev(2, -1), true);
/** `chebyshevPolynomialW` at `2 * input - 1`. */
export const shiftedChebyshevPolynomialW = polynomial("shiftedChebyshevPolynomialW", chebyshev(2, 1), true);
/** The physicists' Hermite polynomial of degree `n`. */
export const hermitePolynomialH = polynomial("hermitePolynomialH", hermite(2));
/** The probabilists' Hermite polynomial of degree `n`. */
export const hermitePolynomialHe = polynomial("hermitePolynomialHe", hermite(1));

/** The Laguerre polynomial of degree `n`. */
export const laguerrePolynomialL = polynomial(
  "laguerrePolynomialL",
  averaging(
    (x) => P.sub(1, x),
    (x, odd) => P.sub(odd, x),
  ),
);

/** The Legendre polynomial of degree `n`. */
export const legendrePolynomialP = polynomial(
  "legendrePolynomialP",
  averaging((x) => x, P.mul),
);
