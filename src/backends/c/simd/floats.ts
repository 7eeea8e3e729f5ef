// Writes the statements of an elementary function for one vector.

import { integerOf, type Lane, laneOf, packed, type Vectors } from "./vectors.js";

export type FloatType = "float32" | "float64";

type Operand = string | number;

export class Floats {
  readonly statements: string[] = [];
  readonly lane: Lane;
  readonly type: string;
  readonly bits: string;
  /** The bits of the fraction, and the exponent's bias. */
  readonly fraction: number;
  readonly bias: number;
  /** Adding this rounds a small float to an integer, which is then in the sum's low bits. */
  readonly rounder: number;
  readonly #declared = new Set<string>();

  /** `suffix` keeps the variables apart from those of other vectors. */
  constructor(
    readonly v: Vectors,
    readonly dtype: FloatType,
    readonly suffix = "",
  ) {
    this.lane = laneOf(dtype);
    this.type = v.type(this.lane);
    this.bits = v.type(integerOf(this.lane));
    [this.fraction, this.bias] = dtype === "float32" ? [23, 127] : [52, 1023];
    this.rounder = 1.5 * 2 ** this.fraction;
  }

  /** Assigns to a variable of `type`, and gives what it is called. */
  set(name: string, value: Operand, type = this.type): string {
    this.statements.push(`${this.#declared.has(name) ? "" : `${type} `}${name}${this.suffix} = ${this.vector(value)};`);
    this.#declared.add(name);
    return name + this.suffix;
  }

  setBits(name: string, value: string): string {
    return this.set(name, value, this.bits);
  }

  vector(operand: Operand): string {
    return typeof operand === "string" ? operand : this.v.splat(this.lane, this.v.scalars.literal(operand, this.dtype));
  }

  bitsOf(operand: Operand): string {
    return `(${this.bits})${this.vector(operand)}`;
  }

  fma(a: Operand, b: Operand, c: Operand): string {
    return this.v.fma(this.lane, this.vector(a), this.vector(b), this.vector(c));
  }

  /** `condition` has the width of the lanes, as a comparison of them does. */
  select(condition: string, ifTrue: Operand, ifFalse: Operand): string {
    return this.v.blend(this.lane, condition, this.vector(ifTrue), this.vector(ifFalse));
  }

  /** The same as `fma`, but it overwrites `sum`, so that several vectors can share the register of `coefficient`. */
  #hornerStep(sum: string, x: string, coefficient: number): string {
    if (!this.v.isAvx) return this.fma(sum, x, coefficient);
    const body = () => `__asm__("vfmadd213${packed(this.lane)} %2, %1, %0" : "+v"(a) : "v"(b), "v"(c));\n  return a;`;
    return this.v.call("horner_step", this.lane, [sum, x, this.vector(coefficient)], body);
  }

  /** Sets `name` by Horner's rule. */
  polynomial(name: string, x: string, coefficients: readonly number[]): string {
    const [highest, ...rest] = coefficients.toReversed();
    return rest.reduce(
      (sum, coefficient) => this.set(name, this.#hornerStep(sum, x, coefficient)),
      this.vector(highest),
    );
  }

  /** `x`, but no more (`min`) or no less (`max`) than `bound`. NaN stays. */
  limit(kind: "min" | "max", x: string, bound: number): string {
    return this.v.call(`limit_${kind}`, this.lane, [x, this.vector(bound)], () =>
      this.v.isAvx
        ? `__asm__("v${kind}${packed(this.lane)} %1, %2, %0" : "=v"(a) : "v"(a), "v"(b));\n  return a;`
        : `return ${this.select(kind === "min" ? "a > b" : "a < b", "b", "a")};`,
    );
  }

  abs(x: string): string {
    return `(${this.type})(${this.bitsOf(x)} & ~${this.bitsOf(-0)})`;
  }

  signOf(x: string): string {
    return `(${this.bitsOf(x)} & ${this.bitsOf(-0)})`;
  }

  /** `magnitude`, which is not negative, with the sign of `x`. */
  withSign(magnitude: string, x: string): string {
    return `(${this.type})((${this.bits})(${magnitude}) | ${this.signOf(x)})`;
  }

  /** Rounds `x` times `factor` to the whole number `n`. The low bits of `rounded` are `n` plus `offset`. */
  roundProduct(x: string, factor: number, offset = 0): { n: string; rounded: string } {
    const rounded = this.set("rounded", this.fma(x, factor, this.rounder + offset));
    return { n: this.set("n", `${rounded} - ${this.vector(this.rounder + offset)}`), rounded: this.bitsOf(rounded) };
  }
}
