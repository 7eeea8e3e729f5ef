// The running results of reductions and scans.

import { range } from "../../../base/arrays.js";
import type { Name } from "../../../kernel/kernel.js";
import type { Combiner } from "../../../kernel/scalar-ops.js";
import { subroutine } from "../../low/builder.js";
import { call, cast, extract, shuffle, typeOf, variable } from "../../low/expressions.js";
import type { Element, Expression, Subroutine, Type, Variable } from "../../low/ir.js";
import { printType } from "../../low/print.js";
import { combine } from "./operations.js";
import type { Task } from "./task.js";

/** Sums of float32 run in double precision, so that their error does not grow with their length. */
export const runningElement = (combiner: Combiner, element: Element): Element =>
  combiner === "add" && element === "float32" ? "float64" : element;

/** Combines the lanes of a vector into a scalar, in halving steps. */
export function fold(combiner: Combiner, type: Type): Subroutine {
  const vector = variable("a", type);
  return subroutine(`fold_${combiner}_${printType(type)}`, [vector], typeOf(type.element), (b) => {
    let folded = vector;
    for (let distance = type.lanes / 2; distance >= 1; distance /= 2) {
      const partners = range(type.lanes).map((lane) => lane ^ distance);
      folded = b.let(`a${distance}`, combine(combiner, folded, shuffle([folded], partners)));
    }
    return extract(folded, 0);
  });
}

/** A variable that combines vectors lane by lane. Where its running type is wider, it may take two registers. */
export class Accumulator {
  readonly #task: Task;
  readonly #combiner: Combiner;
  readonly #type: Type;
  readonly #running: Element;
  readonly #parts: readonly Variable[];

  /** Defines it. */
  constructor(task: Task, name: Name, combiner: Combiner, initial: Expression) {
    [this.#task, this.#combiner, this.#type] = [task, combiner, initial.type];
    this.#running = runningElement(combiner, initial.type.element);
    const splits = this.#running !== initial.type.element && initial.type.lanes * 8 > task.target.vectorBytes;
    const names = splits ? [`${name}_low`, `${name}_high`] : [name];
    this.#parts = this.#widen(initial, names.length).map((part, position) => task.b.mutable(names[position], part));
  }

  /** `vector` is read once for each register. */
  absorb(vector: Expression): void {
    const operands = this.#widen(vector, this.#parts.length);
    for (const [position, part] of this.#parts.entries())
      this.#task.b.assign(part, combine(this.#combiner, part, operands[position]));
  }

  /** What each lane has come to. */
  lanes(): Expression {
    const parts = this.#parts.map((part) => cast(part, this.#type.element));
    return parts.length === 1 ? parts[0] : shuffle(parts, range(this.#type.lanes));
  }

  /** What all lanes together have come to. */
  total(): Expression {
    const [low, high] = this.#parts;
    const merged = high ? combine(this.#combiner, low, high) : low;
    return cast(call(fold(this.#combiner, merged.type), merged), this.#type.element);
  }

  #widen(vector: Expression, count: number): Expression[] {
    const lanes = vector.type.lanes / count;
    const partOf = (position: number): Expression => {
      if (vector.kind === "constant") return { ...vector, type: typeOf(this.#running, lanes) };
      const picks = range(lanes).map((lane) => position * lanes + lane);
      return cast(count === 1 ? vector : shuffle([vector], picks), this.#running);
    };
    return range(count).map(partOf);
  }
}
