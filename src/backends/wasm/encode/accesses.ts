// Selects instructions for loads and stores. A buffer is the address of its first element.

import { range } from "../../../base/arrays.js";
import type { Builder } from "../../../codegen/low/builder.js";
import {
  add,
  apply,
  BOOL,
  call,
  cast,
  constant,
  load,
  mul,
  shuffle,
  typeOf,
  UINT32,
  variable,
  where,
} from "../../../codegen/low/expressions.js";
import type { Access, Buffer, Element, Expression, Statement, Type } from "../../../codegen/low/ir.js";
import { halfOf } from "../../../codegen/low/ir.js";
import { decodeHalf, encodeHalf } from "../../../codegen/math/halves.js";
import { unsigned } from "./binary.js";
import {
  bitsIn,
  effect,
  extracted,
  instruction,
  retyped,
  type Selection,
  scalarTypeOf,
  shuffleBytes,
  signOf,
  unpacked,
  VECTOR_BYTES,
} from "./values.js";

type Load = Extract<Expression, { kind: "load" }>;
type Store = Extract<Statement, { kind: "store" }>;

/** No buffer with a variable index lies below this, so an address less such an offset does not wrap around. */
const LARGEST_OFFSET = 2 ** 18;

export const bytesIn = ({ dtype }: Buffer): number => bitsIn(dtype as Element) / 8;

export function addressOf({ buffer, index }: Access): Expression {
  return add(variable(buffer.name, UINT32), apply("shl", cast(index, "uint32"), Math.log2(bytesIn(buffer))));
}

/** An index as the sum of a part that varies and a number. */
function split(s: Selection, index: Expression): [Expression, number] {
  const known = s.known(index);
  if (known !== undefined && known >= 0 && known < LARGEST_OFFSET) return [constant(0, index.type), known];
  if (index.kind !== "apply" || index.op !== "add" || !index.noWrap) return [index, 0];
  const [[a, first], [b, second]] = index.operands.map((operand) => split(s, operand));
  return [add(a, b), first + second];
}

/** The address and the immediates of an access. Neighbours share an address, and differ in their offsets. */
function placeOf(s: Selection, { buffer, index }: Access): [address: Expression, immediates: number[]] {
  const [rest, count] = split(s, index);
  const offset = count * bytesIn(buffer);
  if (offset >= LARGEST_OFFSET) return [addressOf({ buffer, index }), [0, 0]];
  return [addressOf({ buffer, index: rest }), [0, ...unsigned(offset)]];
}

function loadScalar(s: Selection, access: Load): Expression {
  const { buffer, type } = access;
  const [[address, immediates], bits, half] = [placeOf(s, access), 8 * bytesIn(buffer), halfOf(buffer)];
  if (bits >= 32) return instruction(`${scalarTypeOf(type.element)}.load`, type, [address], immediates);
  const mnemonic = `i32.load${bits}_${signOf(type.element)}`;
  const value = instruction(mnemonic, half ? typeOf("int32") : type, [address], immediates);
  return half ? call(decodeHalf(half, 1), value) : value;
}

/** By the bytes that they read, to the start of a vector. */
const PARTIAL_LOADS: Record<number, string> = { 2: "load16_splat", 4: "load32_zero", 8: "load64_zero", 16: "load" };

function loadVector(s: Selection, { buffer, type }: Load, address: Expression, immediates: number[]): Expression {
  const [bytes, sign, half] = [bytesIn(buffer), signOf(type.element), halfOf(buffer)];
  const words = typeOf("int32", type.lanes);
  const isExtending = bytes === 2 && type.lanes === 4;
  const name = isExtending ? `load16x4_${sign}` : PARTIAL_LOADS[bytes * type.lanes];
  let value = instruction(`v128.${name}`, type, [address], immediates);
  if (bytes >= 4) return unpacked(s, value, type);
  if (bytes === 1) value = instruction(`i16x8.extend_low_i8x16_${sign}`, words, [value]);
  if (!isExtending) value = instruction(`i32x4.extend_low_i16x8_${sign}`, words, [value]);
  value = unpacked(s, value, words);
  if (half) return call(decodeHalf(half, type.lanes), value);
  return type.element === "bool" ? apply("ne", value, 0) : retyped(value, type);
}

/** The access of each lane by itself. */
function lanesOf(s: Selection, { buffer, ...access }: Access, lanes: number): Access[] {
  const [index, stride, mask] = [access.index, access.stride, access.mask].map((each) => each && s.hold(each));
  const indexOf = (first: Expression, lane: number): Expression =>
    first.type.lanes > 1 ? extracted(first, lane) : add(first, stride ? mul(stride, lane) : lane);
  return range(lanes).map((lane) => ({
    buffer,
    index: indexOf(index as Expression, lane),
    mask: mask && extracted(mask, lane),
  }));
}

export function selectLoad(s: Selection, access: Load): Expression {
  const { type, index, stride } = access;
  if (type.lanes === 1)
    return access.mask ? where(access.mask, { ...access, mask: undefined }, 0) : loadScalar(s, access);
  if (stride || index.type.lanes > 1) {
    const scalars = lanesOf(s, access, type.lanes).map((lane) => load(lane));
    return shuffle(scalars, range(type.lanes));
  }
  if (!access.mask) return loadVector(s, access, ...placeOf(s, access));
  // If one lane is in its buffer, the others are in the memory, which has a margin. Reading them does no harm.
  const mask = s.hold(access.mask);
  const address = instruction("select", UINT32, [addressOf(access), constant(0, UINT32), isAnySet(mask)]);
  return instruction("v128.and", type, [loadVector(s, access, address, [0, 0]), mask]);
}

export const isAnySet = (mask: Expression): Expression => instruction("v128.any_true", BOOL, [mask]);

/** A splat of a load, if that is one instruction. */
export function loadSplat(s: Selection, scalar: Expression, type: Type): Expression | undefined {
  if (scalar.kind !== "load" || scalar.mask || bytesIn(scalar.buffer) < 4) return undefined;
  const [address, immediates] = placeOf(s, scalar);
  return instruction(`v128.load${8 * bytesIn(scalar.buffer)}_splat`, type, [address], immediates);
}

function storeUnmasked(s: Selection, access: Store): Statement {
  const { buffer, value } = access;
  const [{ element, lanes }, bytes, half] = [value.type, bytesIn(buffer), halfOf(buffer)];
  const [address, immediates] = placeOf(s, access);
  const bits = half ? call(encodeHalf(half, lanes), value) : element === "bool" ? cast(value, "int32") : value;
  if (lanes === 1)
    return effect(bytes < 4 ? `i32.store${8 * bytes}` : `${scalarTypeOf(element)}.store`, [address, bits], immediates);
  if (bytes * lanes === VECTOR_BYTES) return effect("v128.store", [address, bits], immediates);
  const picks = range(VECTOR_BYTES).map(
    (at) => (Math.floor(at / bytes) % lanes) * (VECTOR_BYTES / lanes) + (at % bytes),
  );
  const narrow = shuffleBytes(s, value.type, [bits], picks);
  return effect(`v128.store${8 * bytes * lanes}_lane`, [address, narrow], [...immediates, 0]);
}

export function selectStore(s: Selection, b: Builder, store: Store): void {
  const { buffer, index, combiner } = store;
  const { lanes } = store.value.type;
  if (lanes === 1 && store.mask) b.if(store.mask, () => b.add({ ...store, mask: undefined }));
  else if (combiner) b.store({ buffer, index }, apply(combiner, load({ buffer, index }, lanes), store.value));
  else if (!store.mask) b.add(storeUnmasked(s, store));
  else {
    // Another thread may be writing the elements that are masked out, so they can't be read and written back.
    const [first, mask, value] = [index, store.mask, store.value].map((each) => s.hold(each));
    const each = lanesOf(s, { buffer, index: first, mask }, lanes);
    b.if(
      instruction("i32x4.all_true", BOOL, [mask]),
      () => b.store({ buffer, index: first }, value),
      () => {
        for (const [lane, access] of each.entries()) b.store(access, extracted(value, lane));
      },
    );
  }
}
