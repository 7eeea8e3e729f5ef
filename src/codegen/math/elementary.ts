// Elementary functions on vectors, each within 3 ULP. A lane's result depends on that lane alone.
//
// For float32 the polynomials are minimax fits of the relative error, with their coefficients rounded one by one. For
// float64 they are Taylor series.

import { range } from "../../base/arrays.js";
import type { ScalarOp } from "../../kernel/scalar-ops.js";
import { type Builder, subroutine } from "../low/builder.js";
import {
  add,
  apply,
  BOOL,
  bitcast,
  call,
  extract,
  INT32,
  intrinsic,
  mul,
  sub,
  variable,
  where,
} from "../low/expressions.js";
import type { Element, Expression, Subroutine, Type } from "../low/ir.js";
import { printType } from "../low/print.js";
import { Floats } from "./floats.js";

/** What the formulas differ by. */
export interface MathTarget {
  /** Whether `fma` rounds once. */
  readonly hasFma: boolean;
  /** Whether it has the intrinsic `scale`. */
  readonly hasScale: boolean;
}

const factorial = (n: number): number => (n < 2 ? 1 : n * factorial(n - 1));

/** (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2. */
const EXP = {
  float32: [0.49999997, 0.16666546, 0.041667435, 0.008366272, 0.0013870696],
  float64: range(12).map((power) => 1 / factorial(power + 2)),
};
/** (ln(1 + f) - f + f^2 / 2) / f^3 for 1 + f between the square roots of 1/2 and 2. */
const LOG = [0.3333333, -0.2500082, 0.20001243, -0.1662341, 0.1420154, -0.1315955, 0.12762485, -0.076369405];
/** (2 atanh(s) - 2 s) / s^3 in s^2, for s = f / (2 + f) with the same f. */
const ATANH = range(10).map((power) => 2 / (2 * power + 3));
/** erf(x) / x - 1 in x^2, for x <= 1. */
const ERF_SMALL = [0.12837917, -0.37612626, 0.11283579, -0.026853347, 0.005187162, -0.0007997853, 7.806903e-5];
/** ln(erfc(x)) in x - 1, for x from 1 to 4. */
const ERF_LARGE = [-1.8496056, -2.6389627, -0.8431736, -0.041251972, 0.009426999, -0.0014565426, 8.236324e-5];
/** (sin(r) - r) / r^3 and (cos(r) - 1) / r^2 in r^2, for |r| <= pi / 4. */
const SIN = [-0.16666654, 0.008332107, -0.00019508066];
const COS = [-0.5, 0.041666646, -0.0013887298, 2.4430088e-5];

/** ln(2) in two parts. The first is so short that its product with any exponent is exact. */
const LN2 = {
  float32: [355 / 512, Math.LN2 - 355 / 512],
  float64: [2977044471 / 2 ** 32, 1.9082149292705877e-10],
};
/** Below the first, `exp` rounds to zero; at the second it is infinite. */
const EXP_RANGE = { float32: [-104, 89], float64: [-746, 710] };
/** From here on `tanh` rounds to 1. */
const FLAT_TANH = 20;
/** Up to here, three floats hold enough of pi / 2 to reduce an angle. */
const LARGEST_REDUCED_ANGLE = 2 ** 14;

/** Splits `x` into `n` ln(2) + `r`. `offset` is as for `roundProduct`. */
function reduceByLn2(f: Floats, x: Expression, offset: number) {
  const [head, tail] = LN2[f.dtype];
  const { n, rounded } = f.roundProduct(x, Math.LOG2E, offset);
  return { n, rounded, r: f.let("r", f.fma(n, -tail, f.let("r", f.fma(n, -head, x)))) };
}

/** e^x as `p` times 2^`n`. */
function unscaledExp(f: Floats, x: Expression, offset = 0) {
  const { n, rounded, r } = reduceByLn2(f, x, offset);
  return { n, rounded, p: f.polynomial("p", r, [1, 1, ...EXP[f.dtype]]) };
}

/** Lanes that come to zero are left out of the scaling, since an underflow takes some processors a hundred cycles. */
function exp(f: Floats, a: Expression, target: MathTarget): Expression {
  const [least, most] = EXP_RANGE[f.dtype];
  if (target.hasScale) {
    const { n, p } = unscaledExp(f, f.let("x", f.limit(a, "atMost", most)));
    return intrinsic({ name: "scale" }, f.type, p, n, a, f.constant(least));
  }
  // Two factors, since the power of a result that is subnormal or nearly infinite is no float itself.
  const x = f.let("x", f.limit(f.limit(a, "atLeast", least), "atMost", most));
  const { rounded, p } = unscaledExp(f, x, 2 * f.bias);
  // `rounded` holds the sum of their biased exponents, so one bit less of a shift puts half of it in an exponent's place.
  const half = f.let("half", apply("shl", rounded, f.fraction - 1));
  const lower = f.let("lower", apply("and", half, f.bitsOf(Infinity)));
  const [first, second] = [where(apply("lt", a, least), 0, lower), sub(add(half, half), lower)];
  return mul(mul(p, f.fromBits(first)), f.fromBits(second));
}

/** Below this, `exp` is nearly subnormal. */
const FAINT = { float32: -80, float64: -700 };

/**
 * `exp` for the weights of a softmax, whose arguments are not above 0. A faint weight becomes 0, since some processors
 * are very slow to multiply those.
 */
function softmaxExp(f: Floats, a: Expression): Expression {
  const { rounded, p } = unscaledExp(f, a, f.bias);
  return where(apply("lt", a, FAINT[f.dtype]), 0, mul(p, f.fromBits(f.asExponent(rounded))));
}

function tanh(f: Floats, a: Expression): Expression {
  const { rounded, r } = reduceByLn2(f, f.let("x", mul(f.limit(apply("abs", a), "atMost", FLAT_TANH), 2)), f.bias);
  const p = f.let("p", f.fma(f.polynomial("p", r, EXP[f.dtype]), mul(r, r), r));
  const power = f.let("power", f.fromBits(f.asExponent(rounded)));
  const expm1 = f.let("expm1", f.fma(p, power, sub(power, 1)));
  return f.withSign(apply("div", expm1, add(expm1, 2)), a);
}

/** ln(1 + x). */
function logNearOne(f: Floats, x: Expression): Expression {
  if (f.dtype === "float32") return f.let("p", f.fma(f.polynomial("p", x, [-0.5, ...LOG]), mul(x, x), x));
  const s = f.let("s", apply("div", x, add(x, 2)));
  const [square, drop] = [f.let("square", mul(s, s)), f.let("drop", mul(mul(x, x), 0.5))];
  return f.let("p", sub(x, sub(drop, mul(s, f.fma(f.polynomial("p", square, ATANH), square, drop)))));
}

function log(f: Floats, a: Expression): Expression {
  const [head, tail] = LN2[f.dtype];
  const isSubnormal = apply("lt", a, 2 ** (1 - f.bias));
  const bits = f.let("bits", f.bitsOf(where(isSubnormal, mul(a, 2 ** f.fraction), a)));
  const power = f.let("power", apply("shr", sub(bits, f.bitsOf(Math.SQRT1_2)), f.fraction));
  const p = logNearOne(f, f.let("x", sub(f.fromBits(sub(bits, f.asExponent(power))), 1)));
  const exponent = sub(power, apply("and", bitcast(isSubnormal, power.type.element), f.fraction));
  const n = f.let("n", sub(f.fromBits(add(exponent, f.bitsOf(f.rounder))), f.rounder));
  const y = f.let("y", where(apply("lt", a, Infinity), f.fma(n, head, f.fma(n, tail, p)), a));
  return where(apply("lt", 0, a), y, where(apply("eq", a, 0), f.constant(-Infinity), Number.NaN));
}

function erf(f: Floats, a: Expression): Expression {
  const x = f.let("x", f.limit(apply("abs", a), "atMost", 4));
  const small = f.polynomial("small", f.let("square", mul(x, x)), ERF_SMALL);
  const { rounded, p } = unscaledExp(f, f.polynomial("large", f.let("excess", sub(x, 1)), ERF_LARGE));
  // The complement is far from an underflow, so its exponent can simply be added to.
  const complement = f.let("complement", f.fromBits(add(f.bitsOf(p), f.asExponent(rounded))));
  return f.withSign(where(apply("lt", 1, x), sub(1, complement), f.fma(small, x, x)), a);
}

/** `(a, y)` gives `y`, but for the lanes whose angle `a` is too large to reduce. Those get the scalar function. */
function farAngles(op: "sin" | "cos", type: Type): Subroutine {
  const [a, y] = [variable("a", type), variable("y", type)];
  const write = (b: Builder): Expression => {
    const mended = b.mutable("mended", y);
    b.for(variable("lane", INT32), { end: type.lanes }, (lane) => {
      const isFar = apply("lt", LARGEST_REDUCED_ANGLE, apply("abs", extract(a, lane)));
      b.if(isFar, () => b.assignLane(mended, lane, apply(op, extract(a, lane))));
    });
    return mended;
  };
  return subroutine(`far_${op}_${printType(type)}`, [a, y], type, write, { inlining: "never" });
}

/** The cosine is the sine a quarter turn later. */
function sinusoid(f: Floats, a: Expression, op: "sin" | "cos"): Expression {
  const head = Math.fround(Math.PI / 2);
  const middle = Math.fround(Math.PI / 2 - head);
  // The cosine of the double nearest to pi / 2 is what that double lacks.
  const tail = Math.PI / 2 - head - middle + Math.cos(Math.PI / 2);
  const x = f.let("x", apply("abs", a));
  const { n, rounded } = f.roundProduct(x, 2 / Math.PI);
  const r = [head, middle, tail].reduce((rest, part) => f.let("r", f.fma(n, -part, rest)), x);
  const square = f.let("square", mul(r, r));
  const sine = f.let("sine", f.fma(mul(f.polynomial("sine", square, SIN), square), r, r));
  const cosine = f.polynomial("cosine", square, [1, ...COS]);
  const quadrant = f.let("quadrant", add(rounded, op === "cos" ? 1 : 0));
  const isOdd = bitcast(apply("neg", apply("and", quadrant, 1)), "bool");
  const flip = apply("shl", apply("and", quadrant, 2), 30);
  const sign = op === "sin" ? apply("xor", flip, f.signOf(a)) : flip;
  const { builder } = f;
  const y = builder.mutable(`y${f.suffix}`, f.fromBits(apply("xor", f.bitsOf(where(isOdd, cosine, sine)), sign)));
  const isAnyFar = intrinsic({ name: "any" }, BOOL, apply("lt", LARGEST_REDUCED_ANGLE, x));
  builder.if(intrinsic({ name: "unlikely" }, BOOL, isAnyFar), () =>
    builder.assign(y, call(farAngles(op, f.type), a, y)),
  );
  return y;
}

/** Adds its statements to the builder of `f`, and gives the result for the variable `a`. */
/** The scalar operations, and what only routines use. */
type Name = ScalarOp | "softmaxExp";
type Formula = (f: Floats, a: Expression, target: MathTarget) => Expression;

const FORMULAS: Partial<Record<Element, Partial<Record<Name, Formula>>>> = {
  float32: {
    exp,
    softmaxExp,
    tanh,
    log,
    erf,
    sin: (f, a) => sinusoid(f, a, "sin"),
    cos: (f, a) => sinusoid(f, a, "cos"),
  },
  float64: { exp, softmaxExp, tanh, log },
};

export const isElementary = (op: Name, element: Element): boolean => FORMULAS[element]?.[op] !== undefined;

/** Whether `op` is elementary on this target. Reducing an angle needs exact products. */
export const hasFormula = (op: Name, element: Element, target: MathTarget): boolean =>
  isElementary(op, element) && (target.hasFma || (op !== "sin" && op !== "cos"));

/** `op` of a vector of `type`, for which `hasFormula` must hold. */
export function elementary(op: Name, type: Type, target: MathTarget): Subroutine {
  const [formula, a] = [FORMULAS[type.element]?.[op] as Formula, variable("a", type)];
  return subroutine(`${op}_${printType(type)}`, [a], type, (b) => formula(new Floats(b, type), a, target));
}

/**
 * The same for `count` variables, in place. One vector's statements wait for each other, and a processor does not look
 * far enough ahead to find the next vector's, so they are interleaved.
 */
export function interleaved(op: Name, type: Type, target: MathTarget, count: number): Subroutine {
  const formula = FORMULAS[type.element]?.[op] as Formula;
  const vectors = range(count).map((copy) => variable(`a_${copy}`, type));
  const write = (b: Builder): void => {
    const bodies = vectors.map((a, copy) =>
      b.collect(() => b.assign(a, formula(new Floats(b, type, `_${copy}`), a, target))),
    );
    b.add(...bodies[0].flatMap((_, step) => bodies.map((body) => body[step])));
  };
  return subroutine(`${op}_of_${count}_${printType(type)}`, vectors, undefined, write, { isInPlace: true });
}
