// Interval analysis: the least and the greatest value that each index and each int64 of a kernel can have.

import { type Axis, type Index, type Instruction, isLoop, type Kernel, type Name } from "../../kernel/kernel.js";

/** Both ends are included, and are infinite where nothing is known. */
export type Range = readonly [least: number, most: number];

const UNBOUNDED: Range = [-Infinity, Infinity];

export const hull = (values: readonly number[]): Range => [Math.min(...values), Math.max(...values)];

/** An infinite end stands for some finite number, so 0 times it is 0. */
export const product = (a: Range, b: Range): Range => hull(a.flatMap((x) => b.map((y) => x * y || 0)));

export const sum = (a: Range, b: Range): Range => [a[0] + b[0], a[1] + b[1]];

function extreme(op: "min" | "max", [a, b]: readonly Range[]): Range {
  return [Math[op](a[0], b[0]), Math[op](a[1], b[1])];
}

export class Ranges {
  readonly #ranges = new Map<Name, Range>();

  constructor({ prelude, axes, body }: Kernel) {
    this.#visit([], prelude);
    this.#visit(axes, body);
  }

  of(name: Name): Range {
    return this.#ranges.get(name) ?? UNBOUNDED;
  }

  ofIndex(index: Index): Range {
    return index
      .map(({ coefficient, factors }) => factors.map((name) => this.of(name)).reduce(product, hull([coefficient])))
      .reduce(sum, [0, 0]);
  }

  /** A bound on the number of points of `axes`, which may be infinite. One empty axis makes it 0. */
  mostPoints(axes: readonly Axis[]): number {
    return axes.reduce((points, { extent }) => points * Math.max(0, this.ofIndex(extent)[1]), 1) || 0;
  }

  #visit(axes: readonly Axis[], statements: Kernel["body"]): void {
    for (const axis of axes) this.#ranges.set(axis.name, [0, Math.max(0, this.mostPoints([axis]) - 1)]);
    for (const statement of statements) {
      if (isLoop(statement)) this.#visit(statement.axes, statement.body);
      else if ("name" in statement) this.#ranges.set(statement.name, this.#ofDefinition(statement));
    }
  }

  #ofDefinition(definition: Instruction): Range {
    switch (definition.kind) {
      case "index": {
        const { op, operands } = definition;
        const ranges = operands.map((operand) => this.ofIndex(operand));
        if (op === "isZero" || op === "nonNegative") return [0, 1];
        return op === "min" || op === "max" ? extreme(op, ranges) : UNBOUNDED;
      }
      case "toIndex":
        return this.of(definition.value);
      case "fromIndex": {
        // The host counts in doubles, so no index passes what they hold exactly.
        const [least, most] = this.ofIndex(definition.index);
        return [Math.max(least, Number.MIN_SAFE_INTEGER), Math.min(most, Number.MAX_SAFE_INTEGER)];
      }
      case "constant":
        return definition.type === "int64" ? hull([Number(definition.value)]) : UNBOUNDED;
      case "apply": {
        const { op, operands } = definition;
        const ranges = operands.map((operand) => this.of(operand));
        if (op === "where") return hull(ranges.slice(1).flat());
        return op === "min" || op === "max" ? extreme(op, ranges) : UNBOUNDED;
      }
      default:
        return UNBOUNDED;
    }
  }
}
