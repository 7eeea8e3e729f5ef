// Global memory as 32-bit words, for a GPU that addresses nothing smaller, and updates only integers of that size
// atomically. The bytes lie as on the host. Narrow elements share a word, so a store of one is an atomic update of it.
//
// It takes flat code, and leaves loads and stores of one, two or four words, each at a multiple of its length.

import { range } from "../../base/arrays.js";
import { bytesPerElement, type DType, isHalf, type RealDType } from "../../base/dtype.js";
import type { Name } from "../../kernel/kernel.js";
import { type Combiner, LOGICAL_COMBINERS } from "../../kernel/scalar-ops.js";
import { Builder } from "../low/builder.js";
import {
  add,
  allOf,
  apply,
  BOOL,
  bitcast,
  call,
  cast,
  constant,
  constantValue,
  elementOf,
  extract,
  intrinsic,
  like,
  load,
  mul,
  pointer,
  shuffle,
  typeOf,
  UINT32,
  where,
} from "../low/expressions.js";
import type { Access, Buffer, Element, Expression, Pointer, Statement, Subroutine } from "../low/ir.js";
import { mapExpressions, mapStatements } from "../low/visit.js";
import { decodeHalf, encodeHalf } from "../math/halves.js";
import type { Names } from "./flatten.js";

const WORD_BYTES = 4;
const MOST_WORDS = 4;
/** The combinations of integer words that the hardware does. */
const NATIVE_COMBINERS: readonly Combiner[] = ["add", "max", "min", "and", "or"];

/** Where a buffer's elements are: in `words`, from `offset` on, which is a uint32 and a multiple of `MOST_WORDS`. */
export interface Placement {
  readonly words: Buffer;
  readonly offset: Expression;
}

const bytesOf = ({ dtype }: Buffer): number => bytesPerElement(dtype as DType);

/** Two words can't be updated at once. Only sums don't need that, since their carries may come in any order. */
export const isAtomic = (dtype: DType, combiner: Combiner): boolean =>
  bytesPerElement(dtype) <= WORD_BYTES || (dtype === "int64" && combiner === "add");

/** The same bits, in as many lanes as they fill. */
const reinterpreted = (value: Expression, element: Element, lanes: number): Expression =>
  value.type.lanes === lanes
    ? bitcast(value, element)
    : { kind: "apply", type: typeOf(element, lanes), op: "bitcast", operands: [value] };

const joined = (parts: readonly Expression[]): Expression =>
  parts.length === 1 ? parts[0] : shuffle(parts, range(parts.length * parts[0].type.lanes));

const maskOf = (buffer: Buffer): Expression => constant(2 ** (8 * bytesOf(buffer)) - 1, UINT32);

/** The element of `buffer` that these words hold. A narrow one lies at the bit `shift`. */
function decoded(buffer: Buffer, words: Expression, shift: Expression): Expression {
  if (bytesOf(buffer) >= WORD_BYTES) return reinterpreted(words, elementOf(buffer), 1);
  const [dtype, bits] = [buffer.dtype as RealDType, apply("and", apply("shr", words, shift), maskOf(buffer))];
  return isHalf(dtype) ? call(decodeHalf(dtype, 1), cast(bits, "int32")) : cast(bits, dtype);
}

/** The words that hold `value`. A narrow one has zeros around it. */
function encoded(buffer: Buffer, value: Expression, element: Element, shift: Expression): Expression {
  if (bytesOf(buffer) >= WORD_BYTES) return reinterpreted(value, element, bytesOf(buffer) / WORD_BYTES);
  const dtype = buffer.dtype as DType;
  const bits = cast(isHalf(dtype) ? call(encodeHalf(dtype, 1), value) : value, "uint32");
  return apply("shl", dtype === "bool" ? bits : apply("and", bits, maskOf(buffer)), shift);
}

class Storage {
  readonly out = new Builder();

  constructor(
    readonly placements: ReadonlyMap<Name, Placement>,
    readonly names: Names,
    readonly collides: boolean,
  ) {}

  element(access: Access): Expression {
    if (access.buffer.space !== "global") return load(access);
    const { words, shift, count } = this.#locate(access);
    return decoded(access.buffer, load(words, count), shift);
  }

  statement(statement: Statement): void {
    if (statement.kind === "store" && statement.buffer.space === "global") this.#store(statement);
    else if (statement.kind === "intrinsic") this.#intrinsic(statement);
    else this.out.add(statement);
  }

  #intrinsic(statement: Statement & { kind: "intrinsic" }): void {
    const [target, source, stride, count] = statement.operands as [Pointer, Pointer, Expression, Expression];
    const called = statement.intrinsic;
    if (called.name === "loadVector") this.#loadVector(called.lanes, target, source, stride, count);
    else if (called.name === "storeVector") this.#storeVector(called.lanes, target, source);
    else if (called.name !== "assume") this.out.add(statement);
  }

  /** The `count` words of an element, and the bit of the first that it starts at. */
  #locate({ buffer, index }: Access) {
    const { words, offset } = this.placements.get(buffer.name) as Placement;
    const [bytes, at] = [bytesOf(buffer), cast(index, "uint32")];
    const [count, sharing] = [Math.max(1, bytes / WORD_BYTES), Math.max(1, WORD_BYTES / bytes)];
    const word = sharing > 1 ? apply("quotient", at, sharing) : mul(at, count);
    const isPlain = bytes === WORD_BYTES && constantValue(offset) === 0;
    const shift = mul(apply("remainder", at, sharing), 8 * bytes);
    return { words: { buffer: words, index: isPlain ? cast(index, "int32") : add(offset, word) }, shift, count };
  }

  #let(name: Name, value: Expression): Expression {
    return this.out.let(this.names.fresh(name), value);
  }

  #store({ value, combiner, ...access }: Statement & { kind: "store" }): void {
    const { out } = this;
    const { buffer } = access;
    const { words, shift, count } = this.#locate(access);
    const [dtype, element] = [buffer.dtype as DType, elementOf(words.buffer)];
    const encode = (each: Expression) => encoded(buffer, each, element, shift);
    const others = apply("not", apply("shl", maskOf(buffer), shift));
    if (combiner && !isAtomic(dtype, combiner)) {
      // The words may be stored one by one, so both must have been read.
      out.store(words, encode(this.#let("combined", apply(combiner, this.element(access), value))));
    } else if (combiner && count > 1) this.#addPair(words, this.#let("addend", encode(value)));
    else if (!combiner && bytesOf(buffer) >= WORD_BYTES) out.store(words, encode(value));
    else if (combiner && dtype === "int32" && element === dtype && NATIVE_COMBINERS.includes(combiner))
      out.store(words, value, combiner);
    else if (combiner && dtype === "bool") {
      const logical = LOGICAL_COMBINERS[combiner];
      out.store(words, logical === "or" ? encode(value) : apply("or", others, encode(value)), logical);
    } else if (!this.collides) {
      out.store(words, others, "and");
      out.store(words, encode(value), "or");
    } else {
      out.while(constant(1, BOOL), () => {
        const seen = this.#let("seen", load(words));
        const updated = encode(combiner ? apply(combiner, decoded(buffer, seen, shift), value) : value);
        const word = bytesOf(buffer) < WORD_BYTES ? apply("or", apply("and", seen, others), updated) : updated;
        const isDone = intrinsic({ name: "compareExchange" }, BOOL, pointer(words.buffer, words.index), seen, word);
        out.if(isDone, () => out.add({ kind: "break" }));
      });
    }
  }

  #addPair({ buffer, index }: Access, addend: Expression): void {
    const low = extract(addend, 0);
    const before = this.#let("before", intrinsic({ name: "fetchAdd" }, UINT32, pointer(buffer, index), low));
    const high = this.#let(
      "high",
      apply("add", extract(addend, 1), cast(apply("lt", apply("not", before), low), "uint32")),
    );
    this.out.if(apply("ne", high, 0), () => this.out.store({ buffer, index: add(index, 1) }, high, "add"));
  }

  /** Any index may be loaded from, so a vector is taken whole, and its lanes past `count` are zeroed afterwards. */
  #loadVector(lanes: number, target: Pointer, source: Pointer, stride: Expression, count: Expression): void {
    const { buffer } = source;
    const [first, wanted] = [this.#let("at", source.index), this.#let("wanted", count)];
    const fill = (elementAt: (lane: number) => Expression): void => {
      for (const lane of range(lanes))
        this.out.store(following(target, lane), where(apply("lt", lane, wanted), elementAt(lane), 0));
    };
    const byLanes = () => fill((lane) => this.element({ buffer, index: add(first, mul(stride, lane)) }));
    const length = vectorWords(buffer, lanes);
    if (!length) {
      byLanes();
      return;
    }
    const atOnce = (): void => {
      const words = this.#let("words", load(this.#locate({ buffer, index: first }).words, length));
      fill((lane) => {
        const at = Math.floor((lane * length) / lanes);
        const own = length === 1 ? words : length > lanes ? shuffle([words], [at, at + 1]) : extract(words, at);
        return decoded(buffer, own, shiftInVector(buffer, lane));
      });
    };
    const isAligned = apply("eq", apply("and", cast(first, "uint32"), lanes - 1), 0);
    this.out.if(allOf(apply("eq", stride, 1), isAligned), atOnce, byLanes);
  }

  #storeVector(lanes: number, target: Pointer, source: Pointer): void {
    const { buffer } = target;
    const values = range(lanes).map((lane) => load(following(source, lane)));
    const length = vectorWords(buffer, lanes);
    if (!length) {
      for (const [lane, value] of values.entries()) this.#store({ kind: "store", ...following(target, lane), value });
      return;
    }
    const { words } = this.#locate(target);
    const parts = values.map((value, lane) =>
      encoded(buffer, value, elementOf(words.buffer), shiftInVector(buffer, lane)),
    );
    const sharing = Math.max(1, lanes / length);
    const filled = range(lanes / sharing).map((i) =>
      parts.slice(i * sharing, (i + 1) * sharing).reduce((a, b) => apply("or", a, b)),
    );
    this.out.store(words, joined(filled));
  }
}

const following = ({ buffer, index }: Pointer, count: number): Access => ({ buffer, index: add(index, count) });

const shiftInVector = (buffer: Buffer, lane: number): Expression =>
  like(8 * ((lane * bytesOf(buffer)) % WORD_BYTES), UINT32);

/** The words of a vector of `lanes`, if one access can move it. */
function vectorWords(buffer: Buffer, lanes: number): number | undefined {
  const words = (lanes * bytesOf(buffer)) / WORD_BYTES;
  return buffer.space === "global" && lanes > 1 && words >= 1 && words <= MOST_WORDS ? words : undefined;
}

/**
 * Moves each global buffer to its placement, whose words are uint32 unless they have its dtype. A store that `collides`
 * must be `isAtomic`, unless one thread makes them all.
 */
export function storeInWords(
  subroutine: Subroutine,
  placements: ReadonlyMap<Name, Placement>,
  collides: boolean,
  names: Names,
): Subroutine {
  const storage = new Storage(placements, names, collides);
  const loaded = mapExpressions(subroutine.body, (each) => (each.kind === "load" ? storage.element(each) : each));
  return { ...subroutine, body: mapStatements(loaded, (each) => storage.out.collect(() => storage.statement(each))) };
}
