// What is known of the integers of flat code: their ranges, and the powers of two that divide them.

import { integerRange } from "../../base/dtype.js";
import type { Name } from "../../kernel/kernel.js";
import { hull, product, type Range, sum } from "../analysis/ranges.js";
import { type Element, type Expression, isFloatElement, type Statement } from "../low/ir.js";

export interface Fact {
  readonly range: Range;
  /** A power of two. It is infinite for 0. */
  readonly divisor: number;
}

/** Doubles are exact only so far, so beyond that nothing is known. */
const EXACT: Range = [Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER];

const narrowRange = (element: "bool" | "uint8" | "int8" | "int16" | "int32") => hull(integerRange(element).map(Number));

const RANGES: Record<Element, Range> = {
  bool: narrowRange("bool"),
  uint8: narrowRange("uint8"),
  int8: narrowRange("int8"),
  int16: narrowRange("int16"),
  int32: narrowRange("int32"),
  uint32: [0, 2 ** 32 - 1],
  uint64: [0, Infinity],
  int64: [-Infinity, Infinity],
  float32: [-Infinity, Infinity],
  float64: [-Infinity, Infinity],
};

const isWithin = (inner: Range, outer: Range): boolean => outer[0] <= inner[0] && inner[1] <= outer[1];

const divisorOf = (value: number): number => (value === 0 ? Infinity : Math.abs(value & -value) || 1);

const truth = (isSure: boolean, isImpossible: boolean): Partial<Fact> => ({
  range: [Number(isSure), Number(!isImpossible)],
});

export class Facts {
  readonly #named: Map<Name, Partial<Fact>>;
  readonly #found = new Map<Expression, Fact>();

  /** `given` says what holds of parameters. */
  constructor(given: ReadonlyMap<Name, Partial<Fact>>) {
    this.#named = new Map(given);
  }

  /** Takes in what `statement` defines. */
  learn(statement: Statement): void {
    if (statement.kind === "let" && !statement.mutable && statement.value)
      this.#named.set(statement.variable.name, this.of(statement.value));
    if (statement.kind === "for") {
      const [start, end, step] = [statement.start, statement.end, statement.step].map((bound) => this.of(bound));
      const range: Range = [start.range[0], Math.max(start.range[0], end.range[1] - 1)];
      this.#named.set(statement.counter.name, { range, divisor: Math.min(start.divisor, step.divisor) });
    }
  }

  of(expression: Expression): Fact {
    let fact = this.#found.get(expression);
    if (!fact) {
      const { element, lanes } = expression.type;
      const { range, divisor = 1 } = isFloatElement(element) || lanes > 1 ? {} : this.#unwrapped(expression);
      // What passes its type's range wraps around, which leaves its low bits.
      const fits = range && isWithin(range, RANGES[element]) && isWithin(range, EXACT);
      fact = { range: fits ? range : RANGES[element], divisor };
      this.#found.set(expression, fact);
    }
    return fact;
  }

  /** Whether an integer of type `element` holds every value of `expression`. */
  fits(expression: Expression, element: Element): boolean {
    return isWithin(this.of(expression).range, RANGES[element]);
  }

  #unwrapped(expression: Expression): Partial<Fact> {
    if (expression.kind === "variable") return this.#named.get(expression.name) ?? {};
    if (expression.kind === "constant") {
      const value = Number(expression.value);
      return { range: [value, value], divisor: Number.isSafeInteger(value) ? divisorOf(value) : 1 };
    }
    if (expression.kind !== "apply" || expression.operands.some(({ type }) => isFloatElement(type.element))) return {};
    const [a, b, c] = expression.operands.map((operand) => this.of(operand));
    const [[least, most], [otherLeast, otherMost]] = [a.range, (b ?? a).range];
    const [divisor, areNatural] = [Math.min(a.divisor, (b ?? a).divisor), least >= 0 && otherLeast >= 0];
    const isBool = expression.type.element === "bool";
    switch (expression.op) {
      case "cast":
        return isBool ? truth(least > 0 || most < 0, least === 0 && most === 0) : a;
      case "add":
        return isBool ? {} : { range: sum(a.range, b.range), divisor };
      case "sub":
        return isBool ? {} : { range: sum(a.range, [-otherMost, -otherLeast]), divisor };
      case "mul":
        return { range: product(a.range, b.range), divisor: a.divisor * b.divisor };
      case "min":
      case "max":
        return { range: [Math[expression.op](least, otherLeast), Math[expression.op](most, otherMost)], divisor };
      case "where":
        return { range: hull([...b.range, ...c.range]), divisor: Math.min(b.divisor, c.divisor) };
      case "quotient":
        return areNatural ? { range: [0, Math.floor(most / Math.max(1, otherLeast))] } : {};
      case "remainder":
        return areNatural ? { range: [0, Math.min(most, Math.max(0, otherMost - 1))], divisor } : {};
      case "shr":
        return areNatural ? { range: [Math.floor(least / 2 ** otherMost), Math.floor(most / 2 ** otherLeast)] } : {};
      case "and":
        return otherLeast >= 0 ? { range: [0, otherMost < a.divisor ? 0 : otherMost] } : {};
      case "bitCount":
        return { range: [0, 32] };
      case "not":
        return isBool ? truth(most === 0, least === 1) : {};
      case "lt":
        return truth(most < otherLeast, otherMost <= least && Number.isFinite(least));
      case "le":
        return truth(most <= otherLeast && Number.isFinite(most), otherMost < least);
      case "eq":
        return truth(most <= otherLeast && otherMost <= least, most < otherLeast || otherMost < least);
      default:
        return {};
    }
  }
}
