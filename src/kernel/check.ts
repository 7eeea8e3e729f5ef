// Checks what `kernel.ts` promises of names, types and buffers.

import { InternalError } from "../base/errors.js";
import { type Axis, type Index, type Instruction, isLoop, type Kernel, type Loop, type Name } from "./kernel.js";
import { formatInstruction, formatKernel } from "./print.js";
import { namesIn } from "./queries.js";
import { isComparison, type ValueType, valueTypeOf } from "./scalar-ops.js";

type Kind = ValueType | "index";

/** Throws if `kernel` is ill formed. */
export function checkKernel(kernel: Kernel): void {
  new Checker(kernel).run();
}

class Checker {
  readonly #everDefined = new Set<Name>();
  #visible = new Map<Name, Kind>();
  #place = "its parameters";

  constructor(readonly kernel: Kernel) {}

  run(): void {
    const { scalars, prelude, axes, body, collides } = this.kernel;
    for (const { name, type } of scalars) this.#define(name, type);
    for (const definition of prelude) this.#instruction(definition);
    this.#axes(axes);
    for (const statement of body) {
      if (!isLoop(statement)) this.#instruction(statement);
      else if (collides) this.#fail("rows that collide have an inner loop");
      else this.#loop(statement);
    }
  }

  #fail(fault: string): never {
    throw new InternalError(`${fault}, in ${this.#place} of\n${formatKernel(this.kernel)}`);
  }

  #define(name: Name, kind: Kind): void {
    if (this.#everDefined.has(name)) this.#fail(`${name} is defined twice`);
    this.#everDefined.add(name);
    this.#visible.set(name, kind);
  }

  #use(name: Name, wanted?: Kind): Kind {
    const kind = this.#visible.get(name) ?? this.#fail(`${name} is not defined`);
    if (wanted && kind !== wanted) this.#fail(`${name} is ${kind}, not ${wanted}`);
    return kind;
  }

  #indices(...indices: Index[]): void {
    for (const name of indices.flatMap(namesIn)) this.#use(name, "index");
  }

  #axes(axes: readonly Axis[]): void {
    this.#place = "an extent";
    this.#indices(...axes.map(({ extent }) => extent));
    for (const { name } of axes) this.#define(name, "index");
  }

  /** Gives the type of the buffer's values. */
  #access({ buffer, index, guard }: { buffer: Name; index: Index; guard?: Name }, writes: boolean): ValueType {
    const { dtype, written } =
      this.kernel.buffers.find(({ name }) => name === buffer) ?? this.#fail(`${buffer} is no buffer`);
    if (writes && !written) this.#fail(`${buffer} may only be read`);
    this.#indices(index);
    if (guard) this.#use(guard, "bool");
    return valueTypeOf(dtype);
  }

  #instruction(instruction: Instruction): void {
    this.#place = `"${formatInstruction(instruction)}"`;
    const kind = this.#resultOf(instruction);
    if (!("name" in instruction) || !kind) return;
    if ("type" in instruction && instruction.type !== kind) this.#fail(`the result is ${kind}`);
    this.#define(instruction.name, kind);
  }

  #resultOf(instruction: Instruction): Kind | undefined {
    switch (instruction.kind) {
      case "constant":
        return instruction.type;
      case "index":
        this.#indices(...instruction.operands);
        return "index";
      case "toIndex":
        this.#use(instruction.value, "int64");
        return "index";
      case "fromIndex":
        this.#indices(instruction.index);
        return "int64";
      case "inRange":
        this.#indices(instruction.index, instruction.extent ?? []);
        return "bool";
      case "load":
        return this.#access(instruction, false);
      case "search":
        this.#indices(instruction.length);
        this.#use(instruction.value, this.#access(instruction, false));
        return "int64";
      case "apply":
        return this.#resultOfOperation(instruction);
      case "store":
        this.#use(instruction.value, this.#access(instruction, true));
        return undefined;
      case "check":
        this.#use(instruction.ok, "bool");
        this.#use(instruction.witness, "int64");
        return undefined;
    }
  }

  #resultOfOperation({ op, type, operands }: Instruction & { kind: "apply" }): Kind {
    if (op === "where") this.#use(operands[0], "bool");
    const alike = op === "where" ? operands.slice(1) : operands;
    const kind = this.#use(alike[0]);
    for (const operand of alike) this.#use(operand, kind);
    return op === "cast" ? type : op === "uniform" ? "float64" : isComparison(op) ? "bool" : kind;
  }

  #loop(loop: Loop): void {
    const outside = new Map(this.#visible);
    this.#axes(loop.axes);
    for (const instruction of loop.body) this.#instruction(instruction);
    this.#place = `a ${loop.kind}`;
    const reductions = loop.kind === "reduce" ? loop.reductions : [];
    for (const { value, type } of reductions) this.#use(value, type);
    if (loop.kind === "scan") {
      this.#access(loop, true);
      for (const name of [loop.value, loop.initial]) this.#use(name, loop.type);
    } else if (loop.kind === "compact") {
      this.#use(loop.keep, "int32");
      this.#use(loop.value, this.#access({ buffer: loop.buffer, index: loop.start }, true));
    }
    this.#visible = outside;
    for (const { name, type } of reductions) this.#define(name, type);
  }
}
