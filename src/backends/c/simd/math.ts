// Elementary functions on vectors, each within 3 ULP. A lane's result depends on that lane alone.
//
// For float32 the polynomials are minimax fits of the relative error, with their coefficients rounded one by one. For
// float64 they are Taylor series.

import { range, sameFor } from "../../../base/arrays.js";
import { type FloatDType, isFloat } from "../../../base/dtype.js";
import {
  isMathFunction,
  MATH_FUNCTIONS,
  type MathFunction,
  type ScalarOp,
  type ValueType,
} from "../../../kernel/scalar-ops.js";
import { Floats, type FloatType } from "./floats.js";
import { packed, type Vectors } from "./vectors.js";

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
function reduceByLn2(f: Floats, x: string, offset: number) {
  const [head, tail] = LN2[f.dtype];
  const { n, rounded } = f.roundProduct(x, Math.LOG2E, offset);
  return { n, rounded, r: f.set("r", f.fma(n, -tail, f.set("r", f.fma(n, -head, x)))) };
}

/** e^x as `p` times 2^`n`. */
function unscaledExp(f: Floats, x: string, offset = 0) {
  const { n, rounded, r } = reduceByLn2(f, x, offset);
  return { n, rounded, p: f.polynomial("p", r, [1, 1, ...EXP[f.dtype]]) };
}

/** Lanes that come to zero are left out of the scaling, since an underflow takes some processors a hundred cycles. */
function exp(f: Floats, a: string): string {
  const [least, most] = EXP_RANGE[f.dtype];
  if (f.v.isAvx512) {
    const { n, p } = unscaledExp(f, f.set("x", f.limit("min", a, most)));
    const scale = () => `u16 above_zero;
  __asm__("vcmpnlt${packed(f.lane)} %2, %1, %0" : "=k"(above_zero) : "v"(c), "v"(${f.vector(least)}));
  __asm__("vscalef${packed(f.lane)} %2, %1, %0%{%3%}%{z%}" : "=v"(a) : "v"(a), "v"(b), "Yk"(above_zero));
  return a;`;
    return f.v.call("scale_exp", f.lane, [p, n, a], scale);
  }
  // Two factors, since the power of a result that is subnormal or nearly infinite is no float itself.
  const { rounded, p } = unscaledExp(f, f.set("x", f.limit("min", f.limit("max", a, least), most)), 2 * f.bias);
  // `rounded` holds the sum of their biased exponents, so one bit less of a shift puts half of it in an exponent's place.
  const half = f.setBits("half", `${rounded} << ${f.fraction - 1}`);
  const lower = f.setBits("lower", `${half} & ${f.bitsOf(Infinity)}`);
  return `${p} * (${f.type})(${lower} & ~(${a} < ${least})) * (${f.type})(${half} + ${half} - ${lower})`;
}

function tanh(f: Floats, a: string): string {
  const { rounded, r } = reduceByLn2(f, f.set("x", `${f.limit("min", f.abs(a), FLAT_TANH)} * 2`), f.bias);
  const p = f.set("p", f.fma(f.polynomial("p", r, EXP[f.dtype]), `${r} * ${r}`, r));
  const power = f.set("power", `(${f.type})(${rounded} << ${f.fraction})`);
  const expm1 = f.set("expm1", f.fma(p, power, `${power} - 1`));
  return f.withSign(`${expm1} / (${expm1} + 2)`, a);
}

/** ln(1 + x). */
function logNearOne(f: Floats, x: string): string {
  if (f.dtype === "float32") return f.set("p", f.fma(f.polynomial("p", x, [-0.5, ...LOG]), `${x} * ${x}`, x));
  const s = f.set("s", `${x} / (${x} + 2)`);
  const [square, drop] = [f.set("square", `${s} * ${s}`), f.set("drop", `${x} * ${x} * 0.5`)];
  return f.set("p", `${x} - (${drop} - ${s} * ${f.fma(f.polynomial("p", square, ATANH), square, drop)})`);
}

function log(f: Floats, a: string): string {
  const [head, tail] = LN2[f.dtype];
  const subnormal = f.setBits("subnormal", `${a} < ${f.vector(2 ** (1 - f.bias))}`);
  const bits = f.setBits("bits", f.bitsOf(f.select(subnormal, `${a} * ${f.vector(2 ** f.fraction)}`, a)));
  const power = f.setBits("power", `(${bits} - ${f.bitsOf(Math.SQRT1_2)}) >> ${f.fraction}`);
  const p = logNearOne(f, f.set("x", `(${f.type})(${bits} - (${power} << ${f.fraction})) - 1`));
  const raised = `${power} - (${subnormal} & ${f.fraction}) + ${f.bitsOf(f.rounder)}`;
  const n = f.set("n", `(${f.type})(${raised}) - ${f.vector(f.rounder)}`);
  const y = f.set("y", f.select(`${a} < ${f.vector(Infinity)}`, f.fma(n, head, f.fma(n, tail, p)), a));
  return f.select(`${a} > 0`, y, f.select(`${a} == 0`, -Infinity, NaN));
}

function erf(f: Floats, a: string): string {
  const x = f.set("x", f.limit("min", f.abs(a), 4));
  const small = f.polynomial("small", f.set("square", `${x} * ${x}`), ERF_SMALL);
  const { rounded, p } = unscaledExp(f, f.polynomial("large", f.set("excess", `${x} - 1`), ERF_LARGE));
  // The complement is far from an underflow, so its exponent can simply be added to.
  const complement = f.set("complement", `(${f.type})(${f.bitsOf(p)} + (${rounded} << ${f.fraction}))`);
  return f.withSign(f.select(`${x} > 1`, `1 - ${complement}`, f.fma(small, x, x)), a);
}

/** The cosine is the sine a quarter turn later. */
function sinusoid(f: Floats, a: string, name: "sin" | "cos"): string {
  const head = Math.fround(Math.PI / 2);
  const middle = Math.fround(Math.PI / 2 - head);
  // The cosine of the double nearest to pi / 2 is what that double lacks.
  const tail = Math.PI / 2 - head - middle + Math.cos(Math.PI / 2);
  const x = f.set("x", f.abs(a));
  const { n, rounded } = f.roundProduct(x, 2 / Math.PI);
  const r = [head, middle, tail].reduce((rest, part) => f.set("r", f.fma(n, -part, rest)), x);
  const square = f.set("square", `${r} * ${r}`);
  const sine = f.set("sine", f.fma(`${f.polynomial("sine", square, SIN)} * ${square}`, r, r));
  const cosine = f.polynomial("cosine", square, [1, ...COS]);
  const quadrant = f.setBits("quadrant", `${rounded}${name === "cos" ? " + 1" : ""}`);
  const sign = `(${quadrant} & 2) << 30${name === "sin" ? ` ^ ${f.signOf(a)}` : ""}`;
  const y = f.set("y", `(${f.type})(${f.bitsOf(f.select(`-(${quadrant} & 1)`, cosine, sine))} ^ ${sign})`);
  const byLibrary = () => `for (int lane = 0; lane < ${f.v.lanes}; lane++)
    if (${f.v.scalars.apply("abs", f.dtype, ["a[lane]"])} > ${LARGEST_REDUCED_ANGLE}) y[lane] = __builtin_${name}f(a[lane]);
  return y;`;
  const mend = f.v.helper(
    `__attribute__((noinline)) ${f.type}`,
    `far_${name}_f32`,
    `${f.type} a, ${f.type} y`,
    byLibrary,
  );
  return `__builtin_expect(${f.v.any(`${x} > ${LARGEST_REDUCED_ANGLE}`)}, 0) ? ${mend}(${a}, ${y}) : ${y}`;
}

/** Adds its statements to `f`, and gives the result for the variable `a`. */
type Body = (f: Floats, a: string) => string;

const IN_EVERY_TYPE = { ...sameFor(MATH_FUNCTIONS, null), exp, tanh, log };

/** Those with `null` are an instruction, or go lane by lane. */
const BODIES: Record<FloatDType & ValueType, Record<MathFunction, Body | null>> = {
  float32: { ...IN_EVERY_TYPE, erf, sin: (f, a) => sinusoid(f, a, "sin"), cos: (f, a) => sinusoid(f, a, "cos") },
  float64: IN_EVERY_TYPE,
};

const bodyOf = (op: ScalarOp, type: ValueType): Body | null =>
  isFloat(type) && isMathFunction(op) ? BODIES[type][op] : null;

export const isElementary = (op: ScalarOp, type: ValueType): boolean => bodyOf(op, type) !== null;

/** Whether the function is elementary on this vector unit. Reducing an angle needs exact products. */
export const hasVectorForm = (v: Vectors, op: ScalarOp, type: ValueType): boolean =>
  isElementary(op, type) && (v.hasFma || (op !== "sin" && op !== "cos"));

/** `op` of a vector of `type`, if it is one of the functions here. */
export function elementary(v: Vectors, op: ScalarOp, type: ValueType, operand: string): string | undefined {
  if (!hasVectorForm(v, op, type)) return undefined;
  const body = bodyOf(op, type) as Body;
  const f = new Floats(v, type as FloatType);
  return v.call(op, f.lane, [operand], () => {
    const result = body(f, "a");
    return [...f.statements, `return ${result};`].join("\n  ");
  });
}

/**
 * The same for several `variables`, in place, of a function that has a vector form. One vector's statements wait for each
 * other, and a processor does not look far enough ahead to find the next vector's, so they take turns.
 */
export function elementaryInTurns(v: Vectors, op: ScalarOp, type: ValueType, variables: readonly string[]): string {
  const body = bodyOf(op, type) as Body;
  const all = variables.map((_, copy) => new Floats(v, type as FloatType, `_${copy}`));
  const write = () => {
    for (const f of all) f.statements.push(`*place${f.suffix} = ${body(f, f.set("a", `*place${f.suffix}`))};`);
    return all[0].statements.flatMap((_, step) => all.map((f) => f.statements[step])).join("\n  ");
  };
  const parameters = all.map((f) => `${f.type} *place${f.suffix}`).join(", ");
  const name = v.helper("void", `${op}_of_${all.length}_${all[0].lane}`, parameters, write);
  return `${name}(${variables.map((variable) => `&${variable}`).join(", ")})`;
}
