// What selects a program for a call. `tokens` are all that must be equal; `numbers` may differ where they are symbolic.

import { checkNesting, isPlainObject, mapTree } from "../base/tree.js";
import { identityOf } from "../ir/attributes.js";
import { domainOf } from "../ir/node.js";
import type { Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import { Layout, stepsOf } from "./layout.js";
import { ambient } from "./scope.js";
import type { Session } from "./session.js";
import type { Storage, Variable } from "./storage.js";
import { SymInt } from "./sym-int.js";
import { Tensor } from "./tensor.js";

/** `placement` is an offset, a stride or a storage's length. `operand` is a number that an operator only computes with. */
export type NumberKind = "size" | "placement" | "symInt" | "operand";

export const historyKey = ({ history }: Variable): string => (history ? (history.isLeaf ? "leaf" : "derived") : "");

export const isOperand = (value: unknown): value is number =>
  typeof value === "number" && Number.isFinite(value) && !Object.is(value, -0);

const firstOn = (variable: Variable, tensors: readonly Tensor[]): number =>
  tensors.findIndex((tensor) => tensor.variable === variable);

type Token = string | number | boolean | bigint | symbol | null | undefined;

export class Signature {
  readonly tokens: Token[] = [ambient.isGradEnabled];
  readonly numbers: number[] = [];
  readonly kinds: NumberKind[] = [];
  readonly tensors: Tensor[] = [];
  readonly #storages: Storage[] = [];

  /** The numbers in the arguments that are `operands` may become symbolic. All others are part of the key. */
  constructor(
    readonly args: readonly unknown[],
    readonly operands?: readonly boolean[],
  ) {
    for (let i = 0; i < args.length; i++) this.#add(args[i], operands?.[i] ?? false, 0);
  }

  /** The tokens as text. */
  get key(): string {
    const spell = (token: Token) =>
      typeof token === "string"
        ? JSON.stringify(token)
        : `${typeof token} ${Object.is(token, -0) ? "-0" : String(token)}`;
    return this.tokens.map(spell).join();
  }

  has(tokens: readonly Token[]): boolean {
    if (tokens.length !== this.tokens.length) return false;
    for (let i = 0; i < tokens.length; i++) if (!Object.is(tokens[i], this.tokens[i])) return false;
    return true;
  }

  #number(value: Size, kind: NumberKind): void {
    this.numbers.push(value as number);
    this.kinds.push(kind);
  }

  #add(value: unknown, isOperandList: boolean, depth: number): void {
    const { tokens } = this;
    if (value instanceof Tensor) this.#addTensor(value);
    else if (value instanceof SymInt || (isOperandList && isOperand(value))) {
      const [number, kind] =
        value instanceof SymInt ? [value.size as number, "symInt" as const] : [value, "operand" as const];
      this.#number(number, kind);
      tokens.push(kind, domainOf(number));
    } else if (value === null || (typeof value !== "object" && typeof value !== "function")) {
      tokens.push("value", value as Token);
    } else if (Array.isArray(value)) {
      checkNesting(depth);
      tokens.push("array", value.length);
      for (const item of value) this.#add(item, isOperandList, depth + 1);
    } else if (isPlainObject(value)) {
      checkNesting(depth);
      const keys = Object.keys(value);
      tokens.push("object", keys.length);
      for (const key of keys) {
        tokens.push(key);
        this.#add(value[key], isOperandList, depth + 1);
      }
    } else if (ArrayBuffer.isView(value) || value instanceof Map || value instanceof Set) {
      throw new TypeError(
        `jit: an argument can't be a ${value.constructor.name}, whose changes would go unseen; pass a tensor, an array or a plain object`,
      );
    } else tokens.push("identity", identityOf(value));
  }

  #addTensor(tensor: Tensor): void {
    const { tokens } = this;
    const { variable, layout } = tensor;
    const { storage } = variable;
    const { shape } = layout;
    tokens.push(storage.dtype, storage.device, historyKey(variable), shape.length);
    const alias = this.#storages.indexOf(storage);
    if (alias >= 0) tokens.push("aliasing", alias, firstOn(variable, this.tensors));
    this.tensors.push(tensor);
    this.#storages.push(storage);
    for (let dim = 0; dim < shape.length; dim++) this.#number(shape[dim], "size");
    if (layout.covers(storage.length)) return;
    tokens.push(layout.isContiguous ? "part" : "strided");
    this.#number(storage.length, "placement");
    this.#number(layout.offset, "placement");
    for (const stride of layout.isContiguous ? [] : layout.strides) {
      tokens.push(stride === 0 || stride === 1 ? stride : "stride");
      if (stride !== 0 && stride !== 1) this.#number(stride, "placement");
    }
  }

  /** The arguments as the traced function sees them, with those numbers symbolic that `isSymbolic` says. */
  instantiate(session: Session, isSymbolic: readonly boolean[]): unknown[] {
    let position = 0;
    const next = (): Size => {
      const [at, value] = [position, this.numbers[position++]];
      return isSymbolic[at] ? session.argument(value) : value;
    };
    return this.args.map((arg, i) =>
      mapTree(arg, (leaf) => {
        if (leaf instanceof Tensor) return standFor(session, leaf, next);
        if (leaf instanceof SymInt) return new SymInt(next());
        return this.operands?.[i] && isOperand(leaf) ? next() : leaf;
      }),
    );
  }
}

/** Admits `tensor` to a session, and gives what stands for it there. `vary` replaces each number of its signature. */
export function standFor(session: Session, tensor: Tensor, vary: (value: Size) => Size): Tensor {
  const { variable, layout } = tensor;
  const shape = layout.shape.map((size) => vary(size));
  const isWhole = layout.covers(variable.storage.length);
  const [length, offset] = isWhole ? [S.product(shape), 0] : [vary(variable.storage.length), vary(layout.offset)];
  const strides = layout.isContiguous
    ? undefined
    : layout.strides.map((stride) => (stride === 0 || stride === 1 ? stride : vary(stride)));
  const symbolic = new Layout(shape, strides, offset);
  const stand = new Tensor(variable, symbolic, stepsOf(symbolic, length), { tensor, position: session.tensors.length });
  session.admit(tensor, stand, length);
  return stand;
}
