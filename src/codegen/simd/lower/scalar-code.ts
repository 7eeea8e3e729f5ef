// Lowers instructions to scalars. This serves what all lanes share, and one lane of what has no vector form.

import type { Access, Definition, Effect, Index, Instruction, Name, Search } from "../../../kernel/kernel.js";
import type { Combiner } from "../../../kernel/scalar-ops.js";
import {
  apply,
  call,
  cast,
  constant,
  elementOf,
  fromArithmetic,
  fromIndex,
  INT64,
  load,
  pointer,
  where,
} from "../../low/expressions.js";
import type { Expression, Operand, Pointer } from "../../low/ir.js";
import { searchNear, searchOne } from "./search.js";
import type { Task } from "./task.js";

export class ScalarCode {
  /** `value` gives what a name stands for. */
  constructor(
    readonly task: Task,
    readonly value = (name: Name): Expression => task.scalar(name),
  ) {}

  index(index: Index): Expression {
    return fromIndex(index, this.value);
  }

  pointer({ buffer, index }: Access): Pointer {
    return pointer(this.task.buffer(buffer), this.index(index));
  }

  /** For an instruction that runs once for a row or a step. */
  statement(instruction: Instruction): void {
    if (!("name" in instruction)) this.effect(instruction);
    else if (instruction.kind === "search") this.#searchNear(instruction);
    else this.define(instruction);
  }

  define(definition: Definition): void {
    this.task.b.let(this.task.scalar(definition.name).name, this.expression(definition));
  }

  expression(definition: Definition): Expression {
    switch (definition.kind) {
      case "load": {
        const { buffer, index } = definition;
        return load({ buffer: this.task.buffer(buffer), index: this.index(index), mask: this.#guard(definition) });
      }
      case "search": {
        const search = searchOne(this.task.source.dtypeOf(definition.buffer), definition.right);
        return this.#orZero(definition, call(search, ...this.#searchOperands(definition)));
      }
      default:
        return fromArithmetic(definition, this.value);
    }
  }

  effect(effect: Effect): void {
    const { b } = this.task;
    if (effect.kind === "store") this.store(effect, this.value(effect.value), effect.combiner);
    else {
      const witness = this.value(effect.witness);
      b.if(apply("not", this.value(effect.ok)), () => b.add({ kind: "fail", site: effect.site, witness }));
    }
  }

  store(access: Access, value: Expression, combiner?: Combiner): void {
    const buffer = this.task.buffer(access.buffer);
    const place = { buffer, index: this.index(access.index), mask: this.#guard(access) };
    this.task.b.store(place, cast(value, elementOf(buffer)), combiner);
  }

  #guard({ guard }: Access): Expression | undefined {
    return guard === undefined ? undefined : this.value(guard);
  }

  #orZero({ guard }: Access, value: Expression): Expression {
    return guard === undefined ? value : where(this.value(guard), value, 0);
  }

  #searchOperands(search: Search): Operand[] {
    return [this.pointer(search), this.index(search.length), this.value(search.value)];
  }

  /** Starts from its last result. Lanes don't, since they would wait for each other. */
  #searchNear(search: Search): void {
    const { b, source } = this.task;
    const last = this.task.lasting(`_last_${search.name}`, (setup, name) => setup.mutable(name, constant(0, INT64)));
    const near = searchNear(source.dtypeOf(search.buffer), search.right);
    b.if(this.#guard(search), () => b.assign(last, call(near, ...this.#searchOperands(search), last)));
    b.let(this.task.scalar(search.name).name, this.#orZero(search, last));
  }
}
