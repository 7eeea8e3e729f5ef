// The instructions and the locals of a function, as they are written.

import { memoized } from "../../../base/arrays.js";
import { InternalError } from "../../../base/errors.js";
import type { Type } from "../../../codegen/low/ir.js";
import { isFloatElement } from "../../../codegen/low/ir.js";
import type { Literal } from "../../../kernel/scalar-ops.js";
import { type DefinedFunction, NO_RESULT, signed, unsigned, VALUE_TYPES, type ValueType } from "./binary.js";
import { OPCODES } from "./opcodes.js";
import { bytesOfConstant, isWide, valueTypeOf } from "./values.js";

/** What a branch to a block does. */
type Label = "break" | "continue" | "return";

export class Code {
  readonly #items: (number | string)[] = [];
  /** The parameters come first. */
  readonly #locals: ValueType[] = [];
  /** Locals are reused, since an engine's work for each branch grows with their number. */
  readonly #busy: number[] = [];
  readonly #idle = new Map<ValueType, number[]>();
  /** Constant vectors take several instructions to make, so that is done once, at the start. */
  readonly #constants = new Map<string, { local: number; bytes: number[] }>();
  /** Of the open blocks. */
  readonly #labels: (Label | undefined)[] = [];

  emit(mnemonic: string, immediates: readonly (number | string)[] = []): void {
    const opcode = OPCODES.get(mnemonic);
    if (!opcode) throw new InternalError(`WebAssembly has no ${mnemonic}`);
    if (mnemonic !== "nop") this.#items.push(...opcode, ...immediates);
  }

  get(local: number): void {
    this.emit("local.get", unsigned(local));
  }

  set(local: number): void {
    this.emit("local.set", unsigned(local));
  }

  newLocal(type: Type): number {
    const valueType = valueTypeOf(type);
    const local = this.#idle.get(valueType)?.pop() ?? this.#locals.push(valueType) - 1;
    this.#busy.push(local);
    return local;
  }

  /** The locals that `write` takes are free again afterwards. */
  scoped(write: () => void): void {
    const before = this.#busy.length;
    write();
    while (this.#busy.length > before) {
      const local = this.#busy.pop() as number;
      memoized(this.#idle, this.#locals[local], () => []).push(local);
    }
  }

  nested(kind: "block" | "loop" | "if", label: Label | undefined, result: Type | undefined, write: () => void): void {
    this.emit(kind, [result ? VALUE_TYPES[valueTypeOf(result)] : NO_RESULT]);
    this.#labels.push(label);
    this.scoped(write);
    this.#labels.pop();
    this.emit("end");
  }

  /** To the innermost block with this label. */
  branch(mnemonic: "br" | "br_if", label: Label): void {
    this.emit(mnemonic, unsigned(this.#labels.length - 1 - this.#labels.lastIndexOf(label)));
  }

  constant(type: Type, valueAt: (lane: number) => Literal): void {
    const { element, lanes } = type;
    if (lanes > 1) {
      const bytes = bytesOfConstant(type, valueAt);
      this.get(memoized(this.#constants, bytes.join(), () => ({ local: this.#locals.push("v128") - 1, bytes })).local);
    } else if (isFloatElement(element)) this.emit(`${valueTypeOf(type)}.const`, bytesOfConstant(type, valueAt));
    else this.emit(`${valueTypeOf(type)}.const`, signed(BigInt.asIntN(isWide(element) ? 64 : 32, BigInt(valueAt(0)))));
  }

  /** Ends the function, whose parameters are the first `count` locals. */
  finish(name: string, count: number, result: Type | undefined): DefinedFunction {
    this.emit("end");
    const body = this.#items.splice(0);
    for (const { local, bytes } of this.#constants.values()) {
      this.emit("v128.const", bytes);
      this.set(local);
    }
    const [parameters, locals] = [this.#locals.slice(0, count), this.#locals.slice(count)];
    return { name, parameters, result: result && valueTypeOf(result), locals, code: this.#items.concat(body) };
  }
}
