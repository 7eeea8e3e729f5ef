// Sizes and indices share one algebra: polynomials with integer coefficients, kept in a normal form so that equal
// keys mean equal values. What a polynomial can't say (a quotient, a minimum) is an opaque factor.

import { InternalError } from "../base/errors.js";

/** An integer that may be unknown until a program runs. Conditions are sizes too: 1 or 0. */
export type Size = number | Polynomial;

export type Shape = readonly Size[];

// Starting high gives keys of one length, which sort by age, so the order of terms never depends on what ran before.
let latestRank = 1e9;

/** An integer between two inclusive bounds, which mention only older unknowns. */
export class Unknown {
  /** Orders factors so that each comes after all that its bounds mention. */
  readonly rank = ++latestRank;
  readonly key = `$${this.rank}`;
  readonly size = new Polynomial([{ coefficient: 1, factors: [this], key: this.key }]);

  constructor(
    readonly name: string,
    readonly lower: Size = -Infinity,
    readonly upper: Size = Infinity,
  ) {}
}

export type SizeOp = "floorDiv" | "mod" | "min" | "max" | "isZero" | "nonNegative";

export class Operation {
  readonly rank: number;
  readonly key: string;

  constructor(
    readonly op: SizeOp,
    readonly operands: readonly Size[],
  ) {
    this.rank = Math.max(...operands.flatMap(factorsOf).map((factor) => factor.rank)) + 2 ** -12;
    this.key = `${op}(${operands.map(keyOf).join()})`;
  }
}

export type Factor = Unknown | Operation;

export interface Monomial {
  readonly coefficient: number;
  /** Sorted by key, with repeats for powers. */
  readonly factors: readonly Factor[];
  /** Identifies the factors alone. */
  readonly key: string;
}

/**
 * Never constant: a constant size is a plain number.
 * @hidden
 */
export class Polynomial {
  readonly key: string;

  constructor(readonly terms: readonly Monomial[]) {
    this.key = terms.map((term) => (term.coefficient === 1 && term.key) || `${term.coefficient}${term.key}`).join("+");
  }

  /** A size that slipped into JavaScript's arithmetic would silently become NaN. */
  [Symbol.toPrimitive](): never {
    throw new InternalError("a symbolic size was used as a number");
  }
}

const byKey = (a: { key: string }, b: { key: string }): number => (a.key < b.key ? -1 : a.key > b.key ? 1 : 0);

export function monomial(coefficient: number, factors: readonly Factor[]): Monomial {
  const sorted = factors.length > 1 ? factors.toSorted(byKey) : factors;
  return { coefficient, factors: sorted, key: sorted.map((factor) => factor.key).join("*") };
}

export const termsOf = (size: Size): readonly Monomial[] =>
  typeof size !== "number" ? size.terms : size === 0 ? [] : [{ coefficient: size, factors: [], key: "" }];

/** The normal form of a sum. */
export function fromTerms(terms: readonly Monomial[]): Size {
  const merged: Monomial[] = [];
  for (const term of terms.toSorted(byKey)) {
    const like = merged.at(-1)?.key === term.key ? merged.pop() : undefined;
    const coefficient = term.coefficient + (like?.coefficient ?? 0);
    if (coefficient !== 0) merged.push(like ? { coefficient, factors: term.factors, key: term.key } : term);
  }
  return merged.some((term) => term.key) ? new Polynomial(merged) : (merged[0]?.coefficient ?? 0);
}

export const fromFactor = (factor: Factor): Polynomial =>
  factor instanceof Unknown ? factor.size : new Polynomial([monomial(1, [factor])]);

/** The factor that `size` is, if it is just one. */
export function asFactor(size: Size): Factor | undefined {
  if (typeof size === "number" || size.terms.length > 1) return undefined;
  const [{ coefficient, factors }] = size.terms;
  return coefficient === 1 && factors.length === 1 ? factors[0] : undefined;
}

export const keyOf = (size: Size): string => (typeof size === "number" ? String(size) : size.key);

/** Whether two sizes are the same expression. Others may still be equal. */
export const same = (a: Size, b: Size): boolean =>
  a === b || (typeof a !== "number" && typeof b !== "number" && a.key === b.key);

export const sameShape = (a: Shape, b: Shape): boolean =>
  a.length === b.length && a.every((size, dim) => same(size, b[dim]));

export const isStatic = (shape: Shape): shape is readonly number[] => shape.every((size) => typeof size === "number");

export function factorsOf(size: Size): Factor[] {
  const factors: Factor[] = [];
  if (typeof size !== "number") for (const term of size.terms) factors.push(...term.factors);
  return factors;
}

/** Every unknown in `size`, perhaps more than once. */
export function unknownsOf(size: Size): Unknown[] {
  const unknowns: Unknown[] = [];
  for (const factor of factorsOf(size)) {
    if (factor instanceof Unknown) unknowns.push(factor);
    else for (const operand of factor.operands) unknowns.push(...unknownsOf(operand));
  }
  return unknowns;
}

export function add(a: Size, b: Size): Size {
  if (typeof a === "number" && typeof b === "number") return a + b;
  return a === 0 ? b : b === 0 ? a : fromTerms([...termsOf(a), ...termsOf(b)]);
}

/** The terms keep their order. */
const scaled = ({ terms }: Polynomial, by: number): Polynomial =>
  new Polynomial(terms.map(({ coefficient, factors, key }) => ({ coefficient: coefficient * by, factors, key })));

export function mul(a: Size, b: Size): Size {
  if (a === 0 || b === 0) return 0;
  if (typeof a === "number" && typeof b === "number") return a * b;
  if (a === 1 || b === 1) return a === 1 ? b : a;
  if (typeof a === "number") return scaled(b as Polynomial, a);
  if (typeof b === "number") return scaled(a, b);
  const times = (x: Monomial, y: Monomial) => monomial(x.coefficient * y.coefficient, [...x.factors, ...y.factors]);
  return fromTerms(a.terms.flatMap((x) => b.terms.map((y) => times(x, y))));
}

export const neg = (a: Size): Size => mul(a, -1);
export const sub = (a: Size, b: Size): Size => add(a, neg(b));
export const sum = (sizes: Shape): Size => sizes.reduce(add, 0);
export const product = (sizes: Shape): Size => sizes.reduce(mul, 1);
export const dot = (a: Shape, b: Shape): Size => a.reduce<Size>((total, x, i) => add(total, mul(x, b[i])), 0);
