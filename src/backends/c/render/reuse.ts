// A row's loops can hand each other only their reductions, so a softmax computes each exponential twice. This rewrite
// keeps such a value in the thread's scratch memory, where a row of it stays in the cache.

import { memoized, unique } from "../../../base/arrays.js";
import { bytesPerElement } from "../../../base/dtype.js";
import { isLaunchUniform } from "../../../codegen/analysis/uniformity.js";
import { CACHE_LINE } from "../../../host/vector-units.js";
import { scalarCycles } from "../../../kernel/costs.js";
import {
  type Axis,
  type Index,
  type Instruction,
  isLoop,
  type Kernel,
  type Loop,
  type Name,
} from "../../../kernel/kernel.js";
import { constantOf, inputsOf, resultsOf } from "../../../kernel/queries.js";
import type { ValueType } from "../../../kernel/scalar-ops.js";
import { indexText } from "../../c-family/syntax.js";
import type { ScratchBuffer } from "./scope.js";

/** Keeping a value costs a store, a load and room in the cache, which only work of this many cycles makes up for. */
const COSTLY_CYCLES = 10;
/** In a shorter row the load has to wait for the store, which doubles that. */
const LONG_ROW = 64;
const MOST_KEPT_BYTES = 2 ** 19;
const MOST_UNKNOWN_STEPS = 2 ** 15;

/** Gives the definitions of different loops one number if they compute the same in each step. */
class ValueNumbers {
  readonly #byText = new Map<string, number>();
  readonly #byName = new Map<Name, number>();

  enter(loop: Loop): void {
    this.#name(loop.axes[0].name, JSON.stringify(loop.axes[0].extent));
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

export interface Reuse {
  readonly kernel: Kernel;
  readonly scratch: readonly ScratchBuffer[];
  /** The most steps that axes of unknown length may have. */
  readonly bounds: readonly (readonly [Axis, number])[];
}

/** Where a value is first computed. */
interface Origin {
  readonly loop: Loop;
  readonly body: Instruction[];
  readonly name: Name;
  buffer?: Name;
}

const stepOf = ({ axes }: Loop): Index => [{ coefficient: 1, factors: [axes[0].name] }];

class Keeper {
  readonly scratch: ScratchBuffer[] = [];
  readonly bounds: [Axis, number][] = [];
  readonly #numbers = new ValueNumbers();
  readonly #origins = new Map<number, Origin>();
  #bytes = 0;

  /** Goes backwards, so that of a chain of repeated values only the last is kept. */
  rewrite(loop: Loop): Loop {
    const body = [...loop.body];
    const repeated = this.#worthLoading(loop, body);
    const wanted = new Set(resultsOf(loop));
    for (let at = body.length - 1; at >= 0; at--) {
      const instruction = body[at];
      if ("name" in instruction && !wanted.has(instruction.name)) continue;
      if ("type" in instruction) {
        const { name, type } = instruction;
        const origin = repeated.get(name);
        const buffer = origin && this.#keep(origin, type);
        if (buffer) body[at] = { kind: "load", name, type, buffer, index: stepOf(loop) };
      }
      for (const input of inputsOf(body[at])) wanted.add(input);
    }
    return { ...loop, body };
  }

  /** The values of `loop` that an earlier one has kept, or that take long to compute from what has been. */
  #worthLoading(loop: Loop, body: Instruction[]): Map<Name, Origin> {
    const [repeated, cycles] = [new Map<Name, Origin>(), new Map<Name, number>()];
    const costly = COSTLY_CYCLES * ((constantOf(loop.axes[0].extent) ?? LONG_ROW) < LONG_ROW ? 2 : 1);
    this.#numbers.enter(loop);
    for (const instruction of body) {
      if (!("name" in instruction)) continue;
      const { name } = instruction;
      const origin = memoized(this.#origins, this.#numbers.of(instruction), (): Origin => ({ loop, body, name }));
      const total = unique(inputsOf(instruction)).reduce(
        (sum, input) => sum + (cycles.get(input) ?? 0),
        scalarCycles(instruction),
      );
      cycles.set(name, origin.buffer ? 1 : total);
      const isAlike = origin.loop !== loop && indexText(origin.loop.axes[0].extent) === indexText(loop.axes[0].extent);
      if (isAlike && (origin.buffer || total >= costly)) repeated.set(name, origin);
    }
    return repeated;
  }

  /** The buffer that holds a value, if there is room for it. */
  #keep(origin: Origin, dtype: ValueType): Name | undefined {
    if (origin.buffer) return origin.buffer;
    const [axis] = origin.loop.axes;
    const steps = constantOf(axis.extent);
    const bytes = Math.ceil(((steps ?? MOST_UNKNOWN_STEPS) * bytesPerElement(dtype)) / CACHE_LINE) * CACHE_LINE;
    if (this.#bytes + bytes > MOST_KEPT_BYTES) return undefined;
    origin.buffer = `$kept${this.scratch.length}`;
    this.scratch.push({ name: origin.buffer, dtype, offset: this.#bytes });
    this.#bytes += bytes;
    if (steps === undefined) this.bounds.push([axis, MOST_UNKNOWN_STEPS]);
    origin.body.push({ kind: "store", buffer: origin.buffer, index: stepOf(origin.loop), value: origin.name });
    return origin.buffer;
  }
}

/** Gives nothing if nothing is computed twice. What becomes unused is left for the C compiler to remove. */
export function reuseAcrossLoops(kernel: Kernel): Reuse | undefined {
  if (kernel.body.filter(isLoop).length < 2) return undefined;
  const keeper = new Keeper();
  const isSimple = ({ axes }: Loop) => axes.length === 1 && isLaunchUniform(kernel, axes[0].extent);
  const body = kernel.body.map((statement) =>
    isLoop(statement) && isSimple(statement) ? keeper.rewrite(statement) : statement,
  );
  const { scratch, bounds } = keeper;
  return scratch.length > 0 ? { kernel: { ...kernel, body }, scratch, bounds } : undefined;
}
