// A row's loops can hand each other only their reductions, so a softmax computes each exponential twice. This rewrite
// keeps such a value in the thread's scratch memory, where a row of it stays in the cache.

import { bytesPerElement } from "../../../base/dtype.js";
import {
  type Axis,
  type Instruction,
  isLoop,
  type Kernel,
  type Loop,
  type Name,
  type ValueDefinition,
} from "../../../kernel/kernel.js";
import { constantOf, namesIn } from "../../../kernel/queries.js";
import { indexText } from "../../c-family/syntax.js";
import { CACHE_LINE } from "../target.js";
import { cyclesOfAll } from "./plan.js";
import type { ScratchBuffer } from "./scope.js";

/** Keeping a value costs a store and a load, which only an operation of this many cycles makes up for. */
const COSTLY_CYCLES = 16;
const MOST_KEPT_BYTES = 2 ** 18;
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

const isCostly = (instruction: Instruction): instruction is ValueDefinition =>
  instruction.kind === "apply" && cyclesOfAll([instruction]) >= COSTLY_CYCLES;

export interface Reuse {
  readonly kernel: Kernel;
  readonly scratch: readonly ScratchBuffer[];
  /** The most steps that axes of unknown length may have. */
  readonly bounds: readonly (readonly [Axis, number])[];
}

/** Gives nothing if nothing is computed twice. What becomes unused is left for the C compiler to remove. */
export function reuseAcrossLoops(kernel: Kernel): Reuse | undefined {
  if (kernel.body.filter(isLoop).length < 2) return undefined;
  const scratch: ScratchBuffer[] = [];
  const bounds: [Axis, number][] = [];
  const numbers = new ValueNumbers();
  const firsts = new Map<number, { loop: Loop; body: Instruction[]; name: Name; buffer?: Name }>();
  const stepOf = (loop: Loop) => [{ coefficient: 1, factors: [loop.axes[0].name] }];
  let offset = 0;

  const rewrite = (loop: Loop): Loop => {
    const body: Instruction[] = [];
    const [axis] = loop.axes;
    const steps = constantOf(axis.extent);
    numbers.enter(loop);
    const reuse = (instruction: Instruction): Instruction => {
      if (!("name" in instruction)) return instruction;
      const number = numbers.of(instruction);
      if (!isCostly(instruction)) return instruction;
      const { name, type } = instruction;
      const first = firsts.get(number);
      if (first === undefined) firsts.set(number, { loop, body, name });
      if (!first || first.loop === loop || indexText(first.loop.axes[0].extent) !== indexText(axis.extent))
        return instruction;
      if (first.buffer === undefined) {
        const bytes = Math.ceil(((steps ?? MOST_UNKNOWN_STEPS) * bytesPerElement(type)) / CACHE_LINE) * CACHE_LINE;
        if (offset + bytes > MOST_KEPT_BYTES) return instruction;
        first.buffer = `$kept${scratch.length}`;
        scratch.push({ name: first.buffer, dtype: type, offset });
        if (steps === undefined) bounds.push([axis, MOST_UNKNOWN_STEPS]);
        first.body.push({ kind: "store", buffer: first.buffer, index: stepOf(first.loop), value: first.name });
        offset += bytes;
      }
      return { kind: "load", name, type, buffer: first.buffer, index: stepOf(loop) };
    };
    for (const instruction of loop.body) body.push(reuse(instruction));
    return { ...loop, body };
  };

  const known = new Set([...kernel.scalars, ...kernel.prelude].map(({ name }) => name));
  const isSimple = ({ axes }: Loop) => axes.length === 1 && namesIn(axes[0].extent).every((name) => known.has(name));
  const body = kernel.body.map((statement) =>
    isLoop(statement) && isSimple(statement) ? rewrite(statement) : statement,
  );
  return scratch.length > 0 ? { kernel: { ...kernel, body }, scratch, bounds } : undefined;
}
