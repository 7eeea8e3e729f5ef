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

export const historyKey = ({ history, frozen }: Variable): string =>
  history ? (history.isLeaf ? "leaf" : "derived") : frozen ? "frozen" : "";

export const isOperand = (value: unknown): value is number =>
  typeof value === "number" && Number.isFinite(value) && !Object.is(value, -0);

const firstOn = (variable: Variable, tensors: readonly Tensor[]): number =>
  tensors.findIndex((tensor) => tensor.variable === variable);

type Token = string | number | boolean | bigint | symbol | null | undefined;

export class Signature {
  readonly tokens: Token[] = [ambient.isGradEnabled];
  readonly numbers: number[] = [];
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

  #add(value: unknown, isOperandList: boolean, depth: number): void {
    const { tokens } = this;
    if (value instanceof Tensor) this.#addTensor(value);
    else if (value instanceof SymInt || (isOperandList && isOperand(value))) {
      const number = value instanceof SymInt ? (value.size as number) : value;
      this.numbers.push(number);
      tokens.push(value instanceof SymInt ? "symInt" : "operand", domainOf(number));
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
    const numbers: Size[] = this.numbers;
    const { variable, layout } = tensor;
    const { storage } = variable;
    const { shape } = layout;
    tokens.push(storage.dtype, storage.device, historyKey(variable), shape.length);
    const alias = this.#storages.indexOf(storage);
    if (alias >= 0) tokens.push("aliasing", alias, firstOn(variable, this.tensors));
    this.tensors.push(tensor);
    this.#storages.push(storage);
    for (let dim = 0; dim < shape.length; dim++) numbers.push(shape[dim]);
    if (layout.covers(storage.length)) return;
    if (layout.isContiguous) tokens.push("part");
    else tokens.push("ordered", ...layout.order);
    if (layout.fills(storage.length)) return;
    tokens.push("placed");
    numbers.push(storage.length, layout.offset);
    for (const stride of layout.isContiguous ? [] : layout.strides) {
      tokens.push(stride === 0 || stride === 1 ? stride : "stride");
      if (stride !== 0 && stride !== 1) numbers.push(stride);
    }
  }

  /** The arguments as the traced function sees them, with those numbers symbolic that `isSymbolic` says. */
  instantiate(session: Session, isSymbolic: (position: number, kind: NumberKind) => boolean): unknown[] {
    let position = 0;
    const next = (kind: NumberKind): Size => {
      const [at, value] = [position, this.numbers[position++]];
      return isSymbolic(at, kind) ? session.argument(value) : value;
    };
    return this.args.map((arg, i) =>
      mapTree(arg, (leaf) => {
        if (leaf instanceof Tensor) return standFor(session, leaf, (_, kind) => next(kind));
        if (leaf instanceof SymInt) return new SymInt(next("symInt"));
        return this.operands?.[i] && isOperand(leaf) ? next("operand") : leaf;
      }),
    );
  }
}

type Vary = (value: Size, kind: NumberKind) => Size;

/** A layout and its storage's length, with the numbers of their signature replaced. */
function varied(layout: Layout, length: Size, vary: Vary): [Layout, Size] {
  const shape = layout.shape.map((size) => vary(size, "size"));
  if (layout.fills(length))
    return [layout.isContiguous ? new Layout(shape) : Layout.inOrder(shape, layout.order), S.product(shape)];
  const place = (value: Size): Size => vary(value, "placement");
  const [total, offset] = [place(length), place(layout.offset)];
  const strides = layout.isContiguous
    ? undefined
    : layout.strides.map((stride) => (stride === 0 || stride === 1 ? stride : place(stride)));
  return [new Layout(shape, strides, offset), total];
}

/** Admits `tensor` to a session, and gives what stands for it there. `vary` replaces each number of its signature. */
export function standFor(session: Session, tensor: Tensor, vary: Vary): Tensor {
  const { variable, layout } = tensor;
  const [symbolic, length] = varied(layout, variable.storage.length, vary);
  const stand = new Tensor(variable, symbolic, stepsOf(symbolic, length), { tensor, position: session.tensors.length });
  session.admit(tensor, stand, length);
  return stand;
}
