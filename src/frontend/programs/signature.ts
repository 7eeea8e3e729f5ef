// What selects a program for a call. `tokens` are all that must be equal; `numbers` may differ where they are symbolic.

import { UsageTypeError } from "../../base/errors.js";
import { checkNesting, isPlainObject, mapTree } from "../../base/tree.js";
import { identityOf } from "../../ir/attributes.js";
import { domainOf } from "../../ir/node.js";
import type { Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";
import { Layout, stepsOf } from "../tensor/layout.js";
import { ambient, withGradMode } from "../tensor/scope.js";
import type { Storage, Variable } from "../tensor/storage.js";
import { SymInt } from "../tensor/sym-int.js";
import { Tensor } from "../tensor/tensor.js";
import type { Session } from "../tracing/session.js";
import { hasFields, isInstance } from "../tracing/watches.js";

/** `placement` is an offset, a stride or a storage's length. `operand` is a number that an operator only computes with. */
export type NumberKind = "size" | "placement" | "symInt" | "operand";

export const historyKey = ({ history, frozen }: Variable): string =>
  history ? (history.isLeaf ? "leaf" : "derived") : frozen ? "frozen" : "";

export const isOperand = (value: unknown): value is number =>
  typeof value === "number" && Number.isFinite(value) && !Object.is(value, -0);

const firstOn = (variable: Variable, tensors: readonly Tensor[]): number =>
  tensors.findIndex((tensor) => tensor.variable === variable);

type Token = string | number | boolean | bigint | symbol | null | undefined;

const spell = (token: Token): string =>
  typeof token === "string" ? JSON.stringify(token) : `${typeof token} ${Object.is(token, -0) ? "-0" : String(token)}`;

export class Signature {
  readonly tokens: Token[] = [ambient.isGradEnabled];
  readonly numbers: number[] = [];
  readonly tensors: Tensor[] = [];
  /** The collections and the instances among the arguments, whose fields a trace follows. */
  readonly objects: object[] = [];
  /** What goes by identity. */
  readonly identities: object[] = [];
  readonly #storages: Storage[] = [];

  /** The numbers in the arguments that are `operands` may become symbolic. All others are part of the key. */
  constructor(
    readonly args: readonly unknown[],
    readonly operands?: readonly boolean[],
    readonly receiver?: unknown,
  ) {
    // An operator's arguments have been cast already.
    if (ambient.casting && !operands) this.tokens.push("autocast", ambient.casting.key);
    for (let i = 0; i < args.length; i++) this.#add(args[i], operands?.[i] ?? false, 0);
    if (receiver === undefined) return;
    this.tokens.push("this");
    // Only those of its fields count that the function uses.
    if (hasFields(receiver)) this.#addIdentity(receiver, true);
    else this.#add(receiver, false, 0);
  }

  /** That of one tensor, whatever the gradient mode and `autocast` are. */
  static of(tensor: Tensor): Signature {
    return withGradMode(false, () => new Signature([tensor], []));
  }

  /** The tokens as text. */
  get key(): string {
    return this.tokens.map(spell).join();
  }

  /** The same, less the numbers among the arguments. */
  get outline(): string {
    const { tokens } = this;
    return tokens
      .map((token, i) => (typeof token === "number" && tokens[i - 1] === "value" ? "" : spell(token)))
      .join();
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
      this.#follow(value);
      for (const item of value) this.#add(item, isOperandList, depth + 1);
    } else if (isPlainObject(value)) {
      checkNesting(depth);
      const keys = Object.keys(value);
      tokens.push("object", keys.length);
      this.#follow(value);
      for (const key of keys) {
        tokens.push(key);
        this.#add(value[key], isOperandList, depth + 1);
      }
    } else if (ArrayBuffer.isView(value) || value instanceof Map || value instanceof Set) {
      throw new UsageTypeError(
        `jit: an argument can't be a ${value.constructor.name}, whose changes would go unseen; pass a tensor, an array or a plain object`,
      );
    } else this.#addIdentity(value, isInstance(value));
  }

  /** An operator is traced on copies of its arguments, so their places among a call's objects go to what it makes. */
  #follow(value: object): void {
    if (!this.operands) this.objects.push(value);
  }

  #addIdentity(value: object, isFollowed: boolean): void {
    this.tokens.push("identity", identityOf(value));
    this.identities.push(value);
    if (isFollowed) this.#follow(value);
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

  /** A copy of the arguments and the receiver, with each tensor and number replaced as `vary` says. */
  #map(vary: Vary, replace: (tensor: Tensor) => unknown): unknown[] {
    const mapLeaves = (arg: unknown, i: number) =>
      mapTree(arg, (leaf) => {
        if (leaf instanceof Tensor) return replace(leaf);
        if (leaf instanceof SymInt) return new SymInt(vary(leaf.size, "symInt"));
        return this.operands?.[i] && isOperand(leaf) ? vary(leaf, "operand") : leaf;
      });
    const { args, receiver } = this;
    return (receiver === undefined || hasFields(receiver) ? args : [...args, receiver]).map(mapLeaves);
  }

  /** The kind of each of `numbers`. */
  get kinds(): NumberKind[] {
    const kinds: NumberKind[] = [];
    const note: Vary = (value, kind) => {
      kinds.push(kind);
      return value;
    };
    this.#map(note, ({ layout, variable }) => varied(layout, variable.storage.length, note));
    return kinds;
  }

  /** A copy of the arguments as a traced function sees them, with those numbers symbolic that are so in `pattern`. */
  instantiate(session: Session, pattern: Pattern): unknown[] {
    let position = 0;
    const next = (): Size => pattern.numbers[position++] ?? session.inputs.addNumber(this.numbers[position - 1]);
    return this.#map(next, (tensor) => standFor(session, tensor, next));
  }

  /** The receiver and the arguments themselves, which show the same until the trace ends. */
  enter(session: Session, pattern: Pattern): [receiver: unknown, args: unknown[]] {
    const [standIns, { watches }, { receiver }] = [this.instantiate(session, pattern), session.journal, this];
    for (const object of this.objects) watches.objects.push(object);
    const args = this.args.map((arg, i) => watches.adopt(arg, standIns[i], `args.${i}`));
    return [hasFields(receiver) ? watches.reach(receiver, "this") : standIns[args.length], args];
  }
}

/** The numbers of a signature as a program has them: `undefined` where they are symbolic. */
export class Pattern {
  constructor(
    readonly tokens: readonly Token[],
    readonly numbers: readonly (number | undefined)[],
  ) {}

  get isSymbolic(): boolean {
    return this.numbers.includes(undefined);
  }

  /** Says whether `numbers` fit, and appends to `values` those that are symbolic. */
  take(numbers: readonly number[], values: number[]): boolean {
    for (let i = 0; i < numbers.length; i++) {
      const expected = this.numbers[i];
      if (expected === undefined) values.push(numbers[i]);
      else if (expected !== numbers[i]) return false;
    }
    return true;
  }

  /** The same for the signature of one tensor. */
  takeTensor(tensor: Tensor, values: number[]): boolean {
    const signature = Signature.of(tensor);
    return tensor.constructor === Tensor && signature.has(this.tokens) && this.take(signature.numbers, values);
  }
}

/** Which numbers have been seen to change, among signatures of one outline. */
export class Changes {
  #first: readonly number[] | undefined;
  readonly #changed: boolean[] = [];

  /** With `dynamic` sizes start symbolic (`true`) or never are (`false`). */
  patternFor({ tokens, numbers, kinds }: Signature, dynamic?: boolean): Pattern {
    this.#first ??= numbers;
    const isSymbolic = (i: number): boolean => {
      this.#changed[i] ||= numbers[i] !== this.#first?.[i];
      return (
        kinds[i] === "symInt" || (kinds[i] === "size" ? (dynamic ?? this.#changed[i]) : dynamic || this.#changed[i])
      );
    };
    return new Pattern(
      tokens,
      numbers.map((number, i) => (isSymbolic(i) ? undefined : number)),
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
  const [steps, position] = [stepsOf(symbolic, length), session.inputs.tensors.length];
  const standIn =
    session.options.standIns?.[position]?.renewed(variable, symbolic, steps) ??
    new Tensor(variable, symbolic, steps, { tensor, position });
  session.inputs.addTensor(tensor, standIn, length);
  return standIn;
}
