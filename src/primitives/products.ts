// The derivative of the products that reductions, scans and scatters make. A factor that is zero can't be divided out.

import { range } from "../base/arrays.js";
import type { Node } from "../ir/node.js";
import { add, cast, div, eq, mul, neg, sub, where } from "./pointwise.js";
import { fillLike } from "./sources.js";
import { reroute } from "./transfer.js";

/** Derivatives are exact up to this order, and beyond it for a product with no more zeros than this. */
const MOST_ZEROS = 4;

/** Which factors go into which products. */
export interface Grouping {
  /** Combines, for each product, what `term` makes of its factors. */
  combine(combiner: "add" | "mul", term: (factors: Node) => Node): Node;
  /** Adds up, for each factor, the values of the products that it goes into. */
  collect(values: Node): Node;
}

export const withoutZeros = (x: Node): Node => where(eq(x, 0), 1, x);

/** The cotangent of `factors`, given that of `products`. */
export function throughProducts(cotangent: Node, products: Node, factors: Node, grouping: Grouping): Node {
  const { combine, collect } = grouping;
  const zeros = combine("add", (x) => cast(eq(x, 0), "int32"));
  const weight = mul(cotangent, combine("mul", withoutZeros));
  const alone = collect(where(eq(zeros, 1), weight, 0));

  // The product of a zero's fellow zeros is zero, but has derivatives. It is a polynomial in that zero, whose
  // coefficients are the elementary symmetric polynomials of them all.
  const symmetric = symmetricPolynomials(grouping, fillLike(products, 1));
  const coefficient = (power: number) =>
    symmetric
      .slice(0, MOST_ZEROS - power)
      .reduce((rest, e, degree) => where(eq(zeros, degree + power + 1), e, rest), fillLike(products, 0));
  const own = onlyZeros(factors);
  const together = range(MOST_ZEROS)
    .map((power) => collect(mul(weight, coefficient(power))))
    .reduceRight((higher, term) => sub(term, mul(own, higher)));

  return where(eq(factors, 0), reroute(alone, together), div(collect(mul(cotangent, products)), withoutZeros(factors)));
}

const onlyZeros = (x: Node): Node => where(eq(x, 0), x, 0);

/** Those of each product's zeros, by degree, from the sums of their powers through Newton's identities. */
function symmetricPolynomials({ combine }: Grouping, one: Node): Node[] {
  const [polynomials, sums]: Node[][] = [[one], []];
  for (let degree = 1; degree < MOST_ZEROS; degree++) {
    const sum = combine("add", (x) => Array<Node>(degree).fill(onlyZeros(x)).reduce(mul));
    sums.push(degree % 2 === 1 ? sum : neg(sum));
    polynomials.push(div(sums.map((signed, i) => mul(polynomials[degree - 1 - i], signed)).reduce(add), degree));
  }
  return polynomials;
}
