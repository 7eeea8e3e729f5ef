// How the low IR's values lie in WebAssembly's, and the instructions that only move them about.
//
// An integer of up to 32 bits is an i32 that is in its range. A vector is one v128. If it has two lanes of 32 bits, each
// stands twice, so that it works with the instructions for four, and its masks fit lanes of 64 bits too.

import { range } from "../../../base/arrays.js";
import { InternalError } from "../../../base/errors.js";
import { apply, constant, intrinsic, typeOf, UINT32 } from "../../../codegen/low/expressions.js";
import type { Element, Expression, Operand, Statement, Type } from "../../../codegen/low/ir.js";
import { isFloatElement } from "../../../codegen/low/ir.js";
import { printType } from "../../../codegen/low/print.js";
import type { ValueType } from "./binary.js";

export const VECTOR_BYTES = 16;

/** What instruction selection needs of the function that it works for. */
export interface Selection {
  /** Whether the engine has a fused multiply-add of vectors. */
  readonly hasFma: boolean;
  /** Evaluates `value` now, so that it can be used more than once. */
  hold(value: Expression): Expression;
  /** The value of a constant, or of an unrolled loop's counter. */
  known(value: Expression): number | undefined;
}

export const isWide = (element: Element): boolean => element.endsWith("64");
export const signOf = (element: Element): "s" | "u" => (element.startsWith("int") ? "s" : "u");
export const bitsIn = (element: Element): number => Number(/\d+/.exec(element)?.[0] ?? 8);

export const scalarTypeOf = (element: Element): ValueType =>
  `${isFloatElement(element) ? "f" : "i"}${isWide(element) ? 64 : 32}`;

export const valueTypeOf = ({ element, lanes }: Type): ValueType => (lanes > 1 ? "v128" : scalarTypeOf(element));

/** What the mnemonics for `type` start with. */
export function shapeOf(type: Type): string {
  const [scalar, most] = [scalarTypeOf(type.element), isWide(type.element) ? 2 : 4];
  if (type.lanes > most) throw new InternalError(`WebAssembly has no ${printType(type)}`);
  return type.lanes === 1 ? scalar : `${scalar}x${most}`;
}

const isDoubled = ({ element, lanes }: Type): boolean => lanes === 2 && !isWide(element);

export const instruction = (
  mnemonic: string,
  type: Type,
  operands: readonly Operand[],
  immediates: readonly (number | string)[] = [],
): Expression => intrinsic({ name: "instruction", mnemonic, immediates }, type, ...operands);

/** An instruction that gives nothing. */
export const effect = (mnemonic: string, operands: readonly Operand[], immediates: readonly (number | string)[]) =>
  ({ kind: "intrinsic", intrinsic: { name: "instruction", mnemonic, immediates }, operands }) satisfies Statement;

/** The same bits as another type. */
export const retyped = (value: Expression, type: Type): Expression => instruction("nop", type, [value]);

/** Brings the result of an operation on i32s back into the range of a narrower type. */
export function wrapped(value: Expression): Expression {
  const { type } = value;
  const spare = 32 - bitsIn(type.element);
  if (spare <= 0 || type.element === "bool") return value;
  const word = retyped(value, typeOf("int32", type.lanes));
  return retyped(
    type.element === "uint8" ? apply("and", word, 255) : apply("shr", apply("shl", word, spare), spare),
    type,
  );
}

/** Picks bytes of one vector or two. */
export function shuffleBytes(s: Selection, type: Type, vectors: readonly Expression[], picks: number[]): Expression {
  if (picks.every((pick, position) => pick === position)) return retyped(vectors[0], type);
  const first = vectors.length === 1 ? s.hold(vectors[0]) : vectors[0];
  return instruction("i8x16.shuffle", type, [first, vectors[1] ?? first], picks);
}

/** The same for their four words of 32 bits. */
export function shuffleWords(s: Selection, type: Type, vectors: readonly Expression[], picks: number[]): Expression {
  const bytes = picks.flatMap((word) => range(4).map((byte) => 4 * word + byte));
  return shuffleBytes(s, type, vectors, bytes);
}

/** The vector of `type` whose lanes of 32 bits lie side by side at the start of `packed`. */
export const unpacked = (s: Selection, packed: Expression, type: Type): Expression =>
  shuffleWords(s, type, [packed], isDoubled(type) ? [0, 0, 1, 1] : range(4));

/** The two lanes of `vector`, or their low halves, side by side at the start. */
export function packed(s: Selection, vector: Expression): Expression {
  if (vector.kind !== "shuffle" || vector.operands[0].type.lanes !== 4)
    return shuffleWords(s, vector.type, [vector], [0, 2, 0, 2]);
  const [first, second] = vector.picks;
  return shuffleWords(
    s,
    vector.type,
    vector.operands,
    first === 0 && second === 1 ? range(4) : [first, second, first, second],
  );
}

/** A mask's lane is all ones where a scalar is 1. */
const asLane = (scalar: Expression): Expression =>
  scalar.type.element === "bool" ? apply("neg", retyped(scalar, UINT32)) : scalar;

export const splatted = (scalar: Expression, type: Type): Expression =>
  instruction(`${shapeOf(type)}.splat`, type, [asLane(scalar)]);

export function extracted(vector: Expression, lane: number): Expression {
  const { type } = vector;
  const scalar = typeOf(type.element);
  if (vector.kind === "splat") return vector.operands[0];
  if (vector.kind === "constant") return constant(vector.value, scalar);
  const bits = instruction(`${shapeOf(type)}.extract_lane`, scalar, [vector], [isDoubled(type) ? 2 * lane : lane]);
  return type.element === "bool" ? apply("and", bits, 1) : bits;
}

export function replaced(s: Selection, vector: Expression, lane: number, scalar: Expression): Expression {
  const { type } = vector;
  if (!isDoubled(type)) return instruction(`${shapeOf(type)}.replace_lane`, type, [vector, asLane(scalar)], [lane]);
  return shuffleWords(s, type, [vector, splatted(scalar, type)], lane === 0 ? [4, 5, 2, 3] : [0, 1, 6, 7]);
}

export function shuffled(s: Selection, { type, operands, picks }: Expression & { kind: "shuffle" }): Expression {
  const given = operands[0].type.lanes;
  if (given === 1) {
    const [first, ...others] = picks.map((pick) => operands[pick]);
    return others.reduce((vector, scalar, i) => replaced(s, vector, i + 1, scalar), splatted(first, type));
  }
  const [wordsIn, wordsOut] = [4 / given, 4 / type.lanes];
  const words = picks.flatMap((pick) => range(wordsOut).map((word) => pick * wordsIn + (word % wordsIn)));
  return shuffleWords(s, type, operands, words);
}

/** The bytes of a constant vector with these lanes, or of a float. */
export function bytesOfConstant({ element, lanes }: Type, valueAt: (lane: number) => number | bigint): number[] {
  const width = isWide(element) ? 8 : 4;
  const view = new DataView(new ArrayBuffer(lanes > 1 ? VECTOR_BYTES : width));
  for (let at = 0; at < view.byteLength; at += width) {
    const value = valueAt(Math.floor((at * lanes) / view.byteLength));
    if (isFloatElement(element)) view[width === 8 ? "setFloat64" : "setFloat32"](at, Number(value), true);
    else if (width === 8) view.setBigInt64(at, BigInt(value), true);
    else view.setInt32(at, element === "bool" ? -Number(value) : Number(value), true);
  }
  return [...new Uint8Array(view.buffer)];
}
