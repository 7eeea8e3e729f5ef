// A row's loops can hand each other only their reductions, so a softmax computes each exponential twice. This chooses
// the values to keep in the thread's scratch memory, where a row of it stays in the cache.

import { memoized, unique } from "../../../base/arrays.js";
import { bytesPerElement } from "../../../base/dtype.js";
import { CACHE_LINE } from "../../../host/vector-units.js";
import { scalarCycles } from "../../../kernel/costs.js";
import { type Index, type Instruction, isLoop, type Loop, type Name } from "../../../kernel/kernel.js";
import { constantOf, inputsOf, resultsOf } from "../../../kernel/queries.js";
import type { ValueType } from "../../../kernel/scalar-ops.js";
import { isLaunchUniform } from "../../analysis/uniformity.js";
import type { Restructured } from "../restructure.js";
import type { Reuse, Version } from "../schedule.js";

/** Keeping a value costs a store, a load and room in the cache, which only work of this many cycles makes up for. */
const COSTLY_CYCLES = 10;
/** In a shorter row the load has to wait for the store, which doubles that. */
const LONG_ROW = 64;
const MOST_KEPT_BYTES = 2 ** 19;
const MOST_UNKNOWN_STEPS = 2 ** 15;

const lengthOf = ({ axes }: Loop): string => JSON.stringify(axes[0].extent);

/** Gives the definitions of different loops one number if they compute the same in each step. */
class ValueNumbers {
  readonly #byText = new Map<string, number>();
  readonly #byName = new Map<Name, number>();

  enter(loop: Loop): void {
    this.#name(loop.axes[0].name, lengthOf(loop));
  }

  of(definition: Instruction & { name: Name }): number {
    const text = JSON.stringify(definition, (field, value) => {
      if (field === "name") return undefined;
      if (typeof value === "string")
        return ["kind", "op", "type"].includes(field) ? value : (this.#byName.get(value) ?? value);
      // JSON has no big integers, and can't tell some floats apart.
      return typeof value === "bigint" || typeof value === "number" ? `${value} ${Object.is(value, -0)}` : value;
    });
    return this.#name(definition.name, text);
  }

  #name(name: Name, text: string): number {
    const number = this.#byText.get(text) ?? this.#byText.size;
    this.#byText.set(text, number);
    this.#byName.set(name, number);
    return number;
  }
}

/** Where a value is first computed, and once it is kept, the later values that are loaded in its place. */
interface Origin {
  readonly loop: Loop;
  readonly name: Name;
  repeats?: Name[];
}

class Keeper {
  readonly reuse: Reuse[] = [];
  readonly limits: { extent: Index; most: number }[] = [];
  readonly #numbers = new ValueNumbers();
  readonly #origins = new Map<number, Origin>();
  #bytes = 0;

  /** Goes backwards, so that of a chain of repeated values only the last is kept. */
  visit(loop: Loop): void {
    const repeated = this.#worthLoading(loop);
    const wanted = new Set(resultsOf(loop));
    for (const instruction of loop.body.toReversed()) {
      if ("name" in instruction && !wanted.has(instruction.name)) continue;
      if ("type" in instruction) {
        const origin = repeated.get(instruction.name);
        const repeats = origin && this.#keep(origin, instruction.type);
        repeats?.push(instruction.name);
        if (repeats) continue;
      }
      for (const input of inputsOf(instruction)) wanted.add(input);
    }
  }

  /** The values of `loop` that an earlier one has kept, or that take long to compute from what has been. */
  #worthLoading(loop: Loop): Map<Name, Origin> {
    const [repeated, cycles] = [new Map<Name, Origin>(), new Map<Name, number>()];
    const costly = COSTLY_CYCLES * ((constantOf(loop.axes[0].extent) ?? LONG_ROW) < LONG_ROW ? 2 : 1);
    this.#numbers.enter(loop);
    for (const instruction of loop.body) {
      if (!("name" in instruction)) continue;
      const { name } = instruction;
      const origin = memoized(this.#origins, this.#numbers.of(instruction), (): Origin => ({ loop, name }));
      const total = unique(inputsOf(instruction)).reduce(
        (sum, input) => sum + (cycles.get(input) ?? 0),
        scalarCycles(instruction),
      );
      cycles.set(name, origin.repeats ? 1 : total);
      const isAlike = origin.loop !== loop && lengthOf(origin.loop) === lengthOf(loop);
      if (isAlike && (origin.repeats || total >= costly)) repeated.set(name, origin);
    }
    return repeated;
  }

  /** Keeps a value if there is room for it, and gives the list of its repeats. */
  #keep(origin: Origin, type: ValueType): Name[] | undefined {
    if (origin.repeats) return origin.repeats;
    const [{ extent }] = origin.loop.axes;
    const length = constantOf(extent) ?? MOST_UNKNOWN_STEPS;
    const bytes = Math.ceil((length * bytesPerElement(type)) / CACHE_LINE) * CACHE_LINE;
    if (this.#bytes + bytes > MOST_KEPT_BYTES) return undefined;
    this.#bytes += bytes;
    origin.repeats = [];
    this.reuse.push({ value: origin.name, repeats: origin.repeats, length });
    if (constantOf(extent) === undefined) this.limits.push({ extent, most: length });
    return origin.repeats;
  }
}

/** Gives nothing if nothing costly is computed twice. */
export function chooseReuse({ kernel }: Restructured): Pick<Version, "reuse" | "limits"> | undefined {
  const loops = kernel.body.filter(isLoop);
  const simple = loops.filter(({ axes }) => axes.length === 1 && isLaunchUniform(kernel, axes[0].extent));
  if (simple.length < 2) return undefined;
  const keeper = new Keeper();
  for (const loop of simple) keeper.visit(loop);
  const { reuse, limits } = keeper;
  return reuse.length > 0 ? { reuse, limits } : undefined;
}
