// The pieces that elementary functions are made of, for one vector of floats.

import type { Builder } from "../low/builder.js";
import { apply, bitcast, intrinsic, like, sub, type Value } from "../low/expressions.js";
import type { Expression, Type, Variable } from "../low/ir.js";

export type FloatType = "float32" | "float64";

export class Floats {
  readonly dtype: FloatType;
  /** The bits of the fraction, and the exponent's bias. */
  readonly fraction: number;
  readonly bias: number;
  /** Adding this rounds a small float to an integer, which is then in the sum's low bits. */
  readonly rounder: number;
  readonly #uses = new Map<string, number>();

  /** `suffix` keeps the variables apart from those of other vectors. */
  constructor(
    readonly builder: Builder,
    readonly type: Type,
    readonly suffix = "",
  ) {
    this.dtype = type.element as FloatType;
    [this.fraction, this.bias] = this.dtype === "float32" ? [23, 127] : [52, 1023];
    this.rounder = 1.5 * 2 ** this.fraction;
  }

  /** A name that is used again gets a number. */
  let(name: string, value: Expression): Variable {
    const uses = this.#uses.get(name) ?? 0;
    this.#uses.set(name, uses + 1);
    return this.builder.let(`${name}${uses || ""}${this.suffix}`, value);
  }

  constant(value: Value): Expression {
    return like(value, this.type);
  }

  bitsOf(value: Value): Expression {
    return bitcast(this.constant(value), this.dtype === "float32" ? "int32" : "int64");
  }

  fromBits(bits: Expression): Expression {
    return bitcast(bits, this.dtype);
  }

  /** The low bits of `bits`, moved to the place of the exponent. */
  asExponent(bits: Expression): Expression {
    return apply("shl", bits, this.fraction);
  }

  fma(a: Value, b: Value, c: Value): Expression {
    return apply("fma", this.constant(a), b, c);
  }

  /** By Horner's rule. Each step is a statement, so that those of several vectors can be interleaved. */
  polynomial(name: string, x: Expression, coefficients: readonly number[]): Expression {
    const [highest, ...rest] = coefficients.toReversed();
    return rest.reduce((sum, coefficient) => this.let(name, this.fma(sum, x, coefficient)), this.constant(highest));
  }

  /** NaN stays. */
  limit(x: Expression, side: "atLeast" | "atMost", bound: number): Expression {
    return intrinsic({ name: side }, this.type, x, this.constant(bound));
  }

  signOf(x: Expression): Expression {
    return apply("and", this.bitsOf(x), this.bitsOf(-0));
  }

  /** `magnitude`, which is not negative, with the sign of `x`. */
  withSign(magnitude: Expression, x: Expression): Expression {
    return this.fromBits(apply("or", this.bitsOf(magnitude), this.signOf(x)));
  }

  /** Rounds `x` times `factor` to the whole number `n`. The low bits of `rounded` are `n` plus `offset`. */
  roundProduct(x: Expression, factor: number, offset = 0): { n: Expression; rounded: Expression } {
    const rounded = this.let("rounded", this.fma(x, factor, this.rounder + offset));
    return { n: this.let("n", sub(rounded, this.rounder + offset)), rounded: this.bitsOf(rounded) };
  }
}
