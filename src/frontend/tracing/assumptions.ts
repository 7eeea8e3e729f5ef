// What a trace relies on about its arguments' sizes. A later call reuses the program only if all of it still holds.

import { Argument, HINTS } from "../../ir/node.js";
import type { Size, Unknown } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";

function bind(unknowns: readonly Argument[], values: readonly number[]): S.Bindings {
  const bindings = new Map<Unknown, number>();
  for (let i = 0; i < unknowns.length; i++) bindings.set(unknowns[i], values[i]);
  return bindings;
}

export class Assumptions {
  /** Conditions that held in the traced call. */
  readonly guards = new Map<string, Size>();
  /** Arguments that the guards make equal to something simpler. */
  readonly equalities = new Map<Unknown, Size>();
  readonly #excluded: { readonly text: string; readonly test: (bindings: S.Bindings) => boolean }[] = [];

  readonly resolve = (size: Size): Size =>
    this.equalities.size === 0 ? size : S.substitute(size, (unknown) => this.equalities.get(unknown) ?? unknown.size);

  /** Whether a condition on arguments holds in the traced call, which is then assumed. */
  decide(condition: Size): boolean {
    const open = this.resolve(condition);
    if (typeof open === "number") return open !== 0;
    const holds = S.evaluate(open, HINTS) !== 0;
    this.#guard(holds ? open : S.not(open));
    const factor = S.asFactor(holds ? open : S.not(open));
    if (factor instanceof S.Operation && factor.op === "isZero") this.#solve(factor.operands[0]);
    return holds;
  }

  /** The traced value of `size`. It stays symbolic in the program, so that traces for other values share kernels. */
  pin(size: Size): number {
    const value = S.evaluate(size, HINTS);
    this.#guard(S.eq(size, value));
    return value;
  }

  /** Assumes that `test`, which sizes can't spell and which is false now, stays so. */
  exclude(text: string, test: (bindings: S.Bindings) => boolean): void {
    this.#excluded.push({ text, test });
  }

  /** Whether they hold where the trace's arguments have these values. */
  holdFor(unknowns: readonly Argument[], values: readonly number[]): boolean {
    if (this.guards.size + this.#excluded.length === 0) return true;
    const bindings = bind(unknowns, values);
    for (const guard of this.guards.values()) if (!S.evaluate(guard, bindings)) return false;
    return !this.#excluded.some(({ test }) => test(bindings));
  }

  /** Those that do not, for people. */
  brokenBy(unknowns: readonly Argument[], values: readonly number[]): string[] {
    const bindings = bind(unknowns, values);
    return [
      ...[...this.guards.values()].filter((guard) => !S.evaluate(guard, bindings)).map((guard) => S.formatSize(guard)),
      ...this.#excluded.filter(({ test }) => test(bindings)).map(({ text }) => text),
    ];
  }

  #guard(condition: Size): void {
    if (condition !== 1) this.guards.set(S.keyOf(condition), condition);
  }

  /** Takes `difference` to be 0, and so gets rid of its newest argument if that stands alone. */
  #solve(difference: Size): void {
    const unknowns = S.unknownsOf(difference);
    const alone = S.termsOf(difference).findLast(
      ({ coefficient, factors: [factor, ...others] }) =>
        Math.abs(coefficient) === 1 &&
        factor instanceof Argument &&
        others.length === 0 &&
        unknowns.filter((u) => u === factor).length === 1,
    );
    if (!alone) return;
    const argument = alone.factors[0] as Argument;
    this.equalities.set(argument, S.sub(argument.size, S.mul(difference, alone.coefficient)));
    for (const [unknown, size] of this.equalities) this.equalities.set(unknown, this.resolve(size));
  }
}
