// Division, extremes and conditions on sizes. Each simplifies as far as bounds allow, which is what turns the index
// arithmetic of a chain of views back into plain strides. Simplifying assumes that no divisor is 0.

import { intervalOf, ON_NUMBERS } from "./evaluate.js";
import {
  add,
  asFactor,
  type Factor,
  factorsOf,
  fromFactor,
  fromTerms,
  keyOf,
  type Monomial,
  monomial,
  mul,
  neg,
  Operation,
  product,
  type Size,
  type SizeOp,
  same,
  sub,
  sum,
  termsOf,
  Unknown,
} from "./polynomial.js";
import { provesAtMost, provesInRange, provesLess } from "./prove.js";

function opaque(op: SizeOp, ...operands: Size[]): Size {
  const size = fromFactor(new Operation(op, operands));
  const [low, high] = intervalOf(size);
  return low === high ? low : size;
}

function operandsOf(size: Size, op: SizeOp): readonly Size[] | undefined {
  const factor = asFactor(size);
  return factor instanceof Operation && factor.op === op ? factor.operands : undefined;
}

function divideTerm(term: Monomial, divisor: Monomial): Monomial | undefined {
  if (term.coefficient % divisor.coefficient !== 0) return undefined;
  const factors = [...term.factors];
  for (const { key } of divisor.factors) {
    const at = factors.findIndex((factor) => factor.key === key);
    if (at < 0) return undefined;
    factors.splice(at, 1);
  }
  return monomial(term.coefficient / divisor.coefficient, factors);
}

/** Writes `a` as `multiple * b + rest`, with as many of its terms as can be in `multiple`. */
function takeMultiples(a: Size, b: Size): [multiple: Size, rest: Size] {
  const leading = termsOf(b).reduce((x, y) => (y.factors.length >= x.factors.length ? y : x));
  const multiple = fromTerms(termsOf(a).flatMap((term) => divideTerm(term, leading) ?? []));
  const rest = sub(a, mul(multiple, b));
  return termsOf(rest).length < termsOf(a).length ? [multiple, rest] : [0, a];
}

export const gcd = (a: number, b: number): number => (b === 0 ? Math.abs(a) : gcd(b, a % b));

function divide(a: Size, b: Size): [quotient: Size, remainder: Size] {
  if (b === 0) return [0, 0];
  if (typeof a === "number" && typeof b === "number") return [ON_NUMBERS.floorDiv(a, b), ON_NUMBERS.mod(a, b)];
  const [multiple, rest] = takeMultiples(a, b);
  if (rest === 0 || provesInRange(rest, b)) return [multiple, rest];
  if (multiple !== 0) {
    const [quotient, remainder] = divide(rest, b);
    return [add(multiple, quotient), remainder];
  }
  if (typeof b === "number" && b > 0) {
    // (4i + j) / 8 is i / 2 where j < 4.
    for (const { coefficient } of termsOf(a)) {
      const unit = gcd(coefficient, b);
      const [high, low] = takeMultiples(a, unit);
      if (unit === 1 || !provesInRange(low, unit)) continue;
      const [quotient, remainder] = divide(high, b / unit);
      return [quotient, add(mul(remainder, unit), low)];
    }
  }
  const inner = operandsOf(a, "floorDiv");
  const quotient =
    inner && provesAtMost(0, b) ? opaque("floorDiv", inner[0], mul(inner[1], b)) : opaque("floorDiv", a, b);
  return [quotient, typeof quotient === "number" ? sub(a, mul(quotient, b)) : opaque("mod", a, b)];
}

export const floorDiv = (a: Size, b: Size): Size => (b === 1 ? a : divide(a, b)[0]);
export const mod = (a: Size, b: Size): Size => (b === 1 ? 0 : divide(a, b)[1]);
export const ceilDiv = (a: Size, b: Size): Size => floorDiv(add(a, sub(b, 1)), b);

function extreme(op: "min" | "max", a: Size, b: Size): Size {
  if (typeof a === "number" && typeof b === "number") return ON_NUMBERS[op](a, b);
  if (provesAtMost(a, b)) return op === "min" ? a : b;
  if (provesAtMost(b, a)) return op === "min" ? b : a;
  return keyOf(a) < keyOf(b) ? opaque(op, a, b) : opaque(op, b, a);
}

export const min = (a: Size, b: Size): Size => extreme("min", a, b);
export const max = (a: Size, b: Size): Size => extreme("max", a, b);
export const clamp = (size: Size, low: Size, high: Size): Size => min(max(size, low), high);

function nonNegative(size: Size): Size {
  if (typeof size === "number") return Number(size >= 0);
  return provesAtMost(0, size) ? 1 : provesLess(size, 0) ? 0 : opaque("nonNegative", size);
}

function isZero(size: Size): Size {
  if (typeof size === "number") return Number(size === 0);
  if (provesLess(0, size) || provesLess(size, 0)) return 0;
  return opaque("isZero", (size.terms.at(-1) as Monomial).coefficient < 0 ? neg(size) : size);
}

export const eq = (a: Size, b: Size): Size => (same(a, b) ? 1 : isZero(sub(a, b)));
export const le = (a: Size, b: Size): Size => nonNegative(sub(b, a));
export const lt = (a: Size, b: Size): Size => le(add(a, 1), b);
export const ge = (a: Size, b: Size): Size => le(b, a);
export const gt = (a: Size, b: Size): Size => lt(b, a);
export const not = (condition: Size): Size => sub(1, condition);
export const ne = (a: Size, b: Size): Size => not(eq(a, b));
export const and = (...conditions: Size[]): Size => conditions.reduce(min, 1);
export const or = (...conditions: Size[]): Size => conditions.reduce(max, 0);

/** `ifTrue` where `condition` is 1, and `ifFalse` where it is 0. */
export const select = (condition: Size, ifTrue: Size, ifFalse: Size): Size =>
  add(ifFalse, mul(condition, sub(ifTrue, ifFalse)));

const OPERATIONS: Record<SizeOp, (a: Size, b: Size) => Size> = { floorDiv, mod, min, max, isZero, nonNegative };

const mapFactors = (size: Size, replace: (factor: Factor) => Size): Size =>
  sum(termsOf(size).map(({ coefficient, factors }) => mul(coefficient, product(factors.map(replace)))));

/** Puts other sizes in the place of unknowns, and simplifies. */
export function substitute(size: Size, replace: (unknown: Unknown) => Size): Size {
  if (typeof size === "number") return size;
  const replaced = mapFactors(size, (factor) => {
    if (factor instanceof Unknown) return replace(factor);
    const operands = factor.operands.map((operand) => substitute(operand, replace));
    const unchanged = operands.every((operand, i) => operand === factor.operands[i]);
    return unchanged ? fromFactor(factor) : OPERATIONS[factor.op](operands[0], operands[1]);
  });
  return same(replaced, size) ? size : replaced;
}

const operationCount = (size: Size): number =>
  factorsOf(size).reduce(
    (n, f) => (f instanceof Unknown ? n : f.operands.reduce<number>((m, x) => m + operationCount(x), n + 1)),
    0,
  );

/** Undoes the splitting of an index: `(i / n) * n + i % n` is `i`. */
export function recombine(size: Size): Size {
  if (operationCount(size) < 2) return size;
  const expand = (inner: Size): Size =>
    mapFactors(inner, (factor) => {
      if (factor instanceof Unknown || factor.op !== "mod") return fromFactor(factor);
      const [a, b] = factor.operands;
      return sub(expand(a), mul(b, floorDiv(a, b)));
    });
  const expanded = expand(size);
  return operationCount(expanded) < operationCount(size) ? expanded : size;
}
