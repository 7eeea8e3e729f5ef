import { UsageRangeError, UsageTypeError } from "../../base/errors.js";
import type { Polynomial, Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";
import { ambient, pin } from "./scope.js";

/** A whole number, or one that is known only when a program runs. */
export type SizeLike = number | SymInt | Polynomial;

/** An integer that a trace does not pin. It serves wherever a size, an index or a number operand does. */
export class SymInt {
  #size: Size;
  readonly #scope = ambient.recorder?.scope;

  /** @internal */
  constructor(size: Size) {
    this.#size = size;
    this.#scope?.step?.noteMade(this);
  }

  /** @internal */
  get size(): Size {
    if (typeof this.#size === "number" || this.#scope?.isOpen !== false) return this.#size;
    // A size from a transform inside the trace is still good; one from a lazy step gets its value.
    if (this.#scope.step) this.#size = this.#scope.step.resolve(this.#size);
    else if (!ambient.recorder) pin(this.#size);
    return this.#size;
  }

  /** The sum. */
  add(other: SizeLike): SymInt {
    return new SymInt(S.add(this.size, toSize(other)));
  }

  /** The difference. */
  sub(other: SizeLike): SymInt {
    return new SymInt(S.sub(this.size, toSize(other)));
  }

  /** The product. */
  mul(other: SizeLike): SymInt {
    return new SymInt(S.mul(this.size, toSize(other)));
  }

  /** The quotient, rounded down. */
  floorDiv(other: SizeLike): SymInt {
    return new SymInt(S.floorDiv(this.size, toDivisor(other)));
  }

  /** The remainder, with the divisor's sign. */
  mod(other: SizeLike): SymInt {
    return new SymInt(S.mod(this.size, toDivisor(other)));
  }

  /** The lesser of the two. */
  min(other: SizeLike): SymInt {
    return new SymInt(S.min(this.size, toSize(other)));
  }

  /** The greater of the two. */
  max(other: SizeLike): SymInt {
    return new SymInt(S.max(this.size, toSize(other)));
  }

  /** Its value, or its formula if that depends on unknown sizes. */
  toString(): string {
    return S.formatSize(this.size);
  }

  [Symbol.toPrimitive](hint: string): string {
    if (hint === "string") return this.toString();
    throw new UsageTypeError("a SymInt is not a number: use its methods add, sub, mul, floorDiv, mod, min and max");
  }
}

/** The size that `value` stands for, if it is one. */
export function asSize(value: unknown): Size | undefined {
  if (value instanceof SymInt) return value.size;
  if (value instanceof S.Polynomial) return value;
  const number = typeof value === "bigint" ? Number(value) : value;
  return Number.isSafeInteger(number) ? (number as number) + 0 : undefined;
}

export function toSize(value: SizeLike): Size {
  const size = asSize(value);
  if (size === undefined)
    throw new UsageTypeError(`a SymInt takes whole numbers and other SymInts, but got ${String(value)}`);
  return size;
}

function toDivisor(value: SizeLike): Size {
  const size = toSize(value);
  if (size === 0) throw new UsageRangeError("a SymInt was divided by zero");
  return size;
}
