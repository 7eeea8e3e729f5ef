// Uniformity analysis. When consecutive steps of one axis run side by side, as the lanes of a vector, a name is *uniform*
// if all lanes agree on it, and *varying* otherwise. What is uniform is computed once for all lanes.

import { type Index, isLoop, type Kernel, type Name, type Statement } from "../../kernel/kernel.js";
import { constantOf, inputsOf, namesIn } from "../../kernel/queries.js";

/** How an index moves from one lane to the next. A `stride` is uniform. */
export type Pattern =
  { readonly kind: "uniform" | "contiguous" | "scattered" } | { readonly kind: "strided"; readonly stride: Index };

export class Uniformity {
  readonly #varying = new Set<Name>();
  readonly #pinned: ReadonlySet<Statement>;

  /** `pinned` statements stay in each lane whatever they read, as a load must that follows a store to its buffer. */
  constructor(
    readonly axis: Name,
    statements: readonly Statement[],
    pinned: ReadonlySet<Statement> = new Set(),
  ) {
    this.#pinned = pinned;
    this.#varying.add(axis);
    this.#visit(statements);
  }

  varies(name: Name): boolean {
    return this.#varying.has(name);
  }

  /** Whether `statement` can run once for all lanes. Stores and loops never do. */
  isUniform(statement: Statement): boolean {
    if (isLoop(statement) || statement.kind === "store" || this.#pinned.has(statement)) return false;
    return !inputsOf(statement).some((name) => this.varies(name));
  }

  patternOf(index: Index): Pattern {
    const moving = index.filter((term) => term.factors.some((name) => this.varies(name)));
    if (moving.length === 0) return { kind: "uniform" };
    const varying = namesIn(moving).filter((name) => this.varies(name));
    if (varying.length > moving.length || varying.some((name) => name !== this.axis)) return { kind: "scattered" };
    const stride = moving.map((term) => ({ ...term, factors: term.factors.filter((name) => name !== this.axis) }));
    return constantOf(stride) === 1 ? { kind: "contiguous" } : { kind: "strided", stride };
  }

  /** Whether `0 <= index < extent` holds on one run of neighbouring lanes, so that only its ends need be found. */
  isInterval({ index, extent = [] }: { index: Index; extent?: Index }): boolean {
    return this.patternOf(index).kind === "contiguous" && this.patternOf(extent).kind === "uniform";
  }

  #visit(statements: readonly Statement[]): void {
    for (const statement of statements) {
      if (isLoop(statement)) {
        this.#visit(statement.body);
        if (statement.kind === "reduce") for (const { name } of statement.reductions) this.#varying.add(name);
      } else if ("name" in statement && !this.isUniform(statement)) {
        this.#varying.add(statement.name);
      }
    }
  }
}

/** Whether `index` is the same in all rows of a launch, and so known before they run. */
export const isLaunchUniform = ({ scalars, prelude }: Kernel, index: Index): boolean =>
  namesIn(index).every((name) => [scalars, prelude].some((known) => known.some((each) => each.name === name)));
