// The derivative of the products that reductions, scans and scatters make: each product over each of its factors. A
// zero can't be divided out. Nor can a product's least factor if that is to be differentiated again, since the two
// terms of the quotient rule are then far larger than what is left when they cancel.

import { range } from "../base/arrays.js";
import { type Node, rankOf } from "../ir/node.js";
import { scaledBy } from "./formulas.js";
import { scatter, takeFromRows } from "./indexing.js";
import { reroute, stopGradient } from "./markers.js";
import { add, and, cast, div, eq, mul, neg, pointwise, sub, where } from "./pointwise.js";
import { scan, sumToEnd } from "./reductions.js";
import { fillLike, iotaAlong } from "./sources.js";

/** Derivatives are exact up to this order, and beyond it for a product with no more zeros than this. */
const MOST_ZEROS = 4;

/** Takes a value for each product to one for each factor: the sum over the products that the factor goes into. */
type Collect = (values: Node) => Node;

/** Which factors go into which products. */
export interface Grouping {
  /** Combines, for each product, what `term` makes of its factors. A scatter has two tensors of those. */
  combine(combiner: "add" | "mul" | "min", term: (factors: Node, collect: Collect) => Node): Node;
  /** For the factors whose cotangent is wanted. */
  readonly collect: Collect;
}

export const withoutZeros = (x: Node): Node => where(eq(x, 0), 1, x);

/** A product may overflow or vanish where its derivatives do not. */
const wide = (x: Node): Node => cast(x, "float64");
const magnitude = (x: Node): Node => pointwise("abs", stopGradient(x));

/** The cotangent of `factors`, where each goes into one product. */
export function throughProducts(cotangent: Node, factors: Node, grouping: Grouping): Node {
  const { combine, collect } = grouping;
  const least = combine("min", magnitude);
  const ties = combine("add", (x, own) => cast(eq(magnitude(x), own(least)), "int32"));
  const isLeast = (x: Node, own: Collect) => and(eq(magnitude(x), own(least)), eq(own(ties), 1));
  const weigh = (products: Node) => collect(scaledBy(wide(cotangent), products));
  const rest = weigh(combine("mul", (x, own) => where(isLeast(x, own), 1, wide(x))));
  const quotient = div(weigh(combine("mul", wide)), withoutZeros(wide(factors)));
  return byDivision(cotangent, factors, grouping, where(isLeast(factors, collect), rest, quotient));
}

/** The same for running products along the last dimension. The factor that is the least so far *leads*. */
export function throughRunningProducts(cotangent: Node, factors: Node): Node {
  const [x, dims] = [wide(factors), range(rankOf(factors))];
  const indices = dims.map((dim) => iotaAlong(x, dim));
  const position = indices[dims.length - 1];
  const weigh = (terms: Node) => scaledBy(wide(cotangent), scan("mul", terms));

  const leads = eq(magnitude(x), scan("min", magnitude(x)));
  const leader = scan("max", where(leads, position, 0));
  const sumWhileLeading = (values: Node) => scatter(fillLike(values, 0), dims, indices.with(-1, leader), values, "add");
  // A leader joins the product of the rest when the next takes over.
  const overtaken = where(eq(position, 0), 1, takeFromRows(x, takeFromRows(leader, sub(position, 1))));
  const whileLeading = sumWhileLeading(weigh(where(leads, overtaken, x)));
  const afterwards = takeFromRows(sumToEnd(weigh(x)), add(position, sumWhileLeading(fillLike(position, 1))));

  const grouping: Grouping = { combine: (how, term) => scan(how, term(factors, sumToEnd)), collect: sumToEnd };
  return byDivision(cotangent, factors, grouping, add(whileLeading, div(afterwards, withoutZeros(x))));
}

/** The cotangent of `factors`. `stable` costs more, and gives the derivatives of it at those that are not zero. */
function byDivision(cotangent: Node, factors: Node, grouping: Grouping, stable: Node): Node {
  const { combine, collect } = grouping;
  const zeros = combine("add", (x) => cast(eq(x, 0), "int32"));
  const nonzero = combine("mul", (x) => withoutZeros(wide(x)));
  const weight = scaledBy(wide(cotangent), nonzero);
  const [noZero, oneZero] = [0, 1].map((count) => collect(where(eq(zeros, count), weight, 0)));

  // The product of a zero's fellow zeros is zero, but has derivatives. It is a polynomial in that zero, whose
  // coefficients are the elementary symmetric polynomials of them all.
  const symmetric = symmetricPolynomials(grouping, fillLike(weight, 1));
  const coefficient = (power: number) =>
    symmetric
      .slice(0, MOST_ZEROS - power)
      .reduce((rest, e, degree) => where(eq(zeros, degree + power + 1), e, rest), fillLike(weight, 0));
  const own = onlyZeros(factors);
  const together = range(MOST_ZEROS)
    .map((power) => collect(mul(weight, coefficient(power))))
    .reduceRight((higher, term) => sub(term, mul(own, higher)));

  const quotient = div(noZero, withoutZeros(wide(factors)));
  return cast(where(eq(factors, 0), reroute(oneZero, together), reroute(quotient, stable)), factors.dtype);
}

const onlyZeros = (x: Node): Node => where(eq(x, 0), wide(x), 0);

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
