// The loop IR: what a scheduler hands to a backend. It is plain data and knows no device.
//
// A kernel runs `body` once for each point of `axes`, a *row*. A body is straight-line code and inner loops, which do
// not nest. Names are unique in a kernel, are valid identifiers, and are defined before use; those of a loop's body
// end with it. There are two kinds of name. *Indices* (axes, index arguments, and what `index` and `toIndex` define)
// are integers that take part in addresses. *Values* are everything else, and have a `ValueType`.

import type { DType } from "../base/dtype.js";
import type { Combiner, Literal, ScalarOp, ValueType } from "./scalar-ops.js";

export type Name = string;

/** `coefficient` times the product of some indices. */
export interface Term {
  readonly coefficient: number;
  readonly factors: readonly Name[];
}

/** A sum of terms; the empty sum is 0. It may pass 2^32. */
export type Index = readonly Term[];

/** Counts from 0 up to `extent`, which is never negative. In a list of axes the last varies fastest. */
export interface Axis {
  readonly name: Name;
  readonly extent: Index;
}

/**
 * `floorDiv` and `mod` are as on values, so a divisor of 0 gives 0. `quotient` and `remainder` are the same, for
 * operands known not to be negative. `isZero` and `nonNegative` take one operand and give 1 or 0.
 */
export type IndexOp = "floorDiv" | "mod" | "quotient" | "remainder" | "min" | "max" | "isZero" | "nonNegative";

/** An element of a buffer. Where `guard`, a `bool`, is false, the index may be anything and memory is not touched. */
export interface Access {
  readonly buffer: Name;
  readonly index: Index;
  readonly guard?: Name;
}

/** Defines an index. */
export type IndexDefinition =
  | { readonly kind: "index"; readonly name: Name; readonly op: IndexOp; readonly operands: readonly Index[] }
  /** Reads an int64 value as an index. */
  | { readonly kind: "toIndex"; readonly name: Name; readonly value: Name };

/** Defines a value. */
export type ValueDefinition = { readonly name: Name; readonly type: ValueType } & (
  | { readonly kind: "constant"; readonly value: Literal }
  /** An index as an int64. Legalization may narrow it. */
  | { readonly kind: "fromIndex"; readonly index: Index }
  /** The `bool` `0 <= index`, and `index < extent` if there is one. */
  | { readonly kind: "inRange"; readonly index: Index; readonly extent?: Index }
  /** Gives 0 where its guard is false. */
  | ({ readonly kind: "load" } & Access)
  | { readonly kind: "apply"; readonly op: ScalarOp; readonly operands: readonly Name[] }
  /**
   * Among `length` ascending elements, the first at `index` and the others after it, counts those below `value`, or
   * with `right` those not above it: an int64. NaN is above all else, as a value and as an element, and a NaN value
   * gives `length`. Gives 0 where its guard is false. Elements out of order give any count from 0 to `length`.
   */
  | ({ readonly kind: "search"; readonly length: Index; readonly value: Name; readonly right: boolean } & Access)
);

export type Effect =
  /** Writes `value`, rounded to the buffer's dtype. With `combiner` it is combined with what is there. */
  | ({ readonly kind: "store"; readonly value: Name; readonly combiner?: Combiner } & Access)
  /** Reports a `Failure` where the `bool` `ok` is false, and goes on. `witness` is an int64. */
  | { readonly kind: "check"; readonly ok: Name; readonly witness: Name; readonly site: number };

export type Definition = IndexDefinition | ValueDefinition;
export type Instruction = Definition | Effect;

export type Load = Extract<Instruction, { kind: "load" }>;
export type Search = Extract<Instruction, { kind: "search" }>;

/** `value`, a name of the loop's body or from before it, combined over the whole loop. */
export interface Reduction {
  readonly name: Name;
  readonly type: ValueType;
  readonly combiner: Combiner;
  readonly value: Name;
}

/** The elements of a mask that one step of a compaction takes. */
export const WORD_BITS = 32;

/** An inner loop. Its extents may depend on the row. It may have no axes, and then runs once. */
export type Loop = { readonly axes: readonly Axis[]; readonly body: readonly Instruction[] } & (
  | { readonly kind: "map" }
  /** Defines its reductions for the rest of the row. Any grouping of the operands will do, if it always is the same. */
  | { readonly kind: "reduce"; readonly reductions: readonly Reduction[] }
  /** Has one axis. Stores at `index`, in each step, `initial` combined with every `value` up to and with that step's. */
  | {
      readonly kind: "scan";
      readonly type: ValueType;
      readonly combiner: Combiner;
      readonly initial: Name;
      readonly value: Name;
      readonly buffer: Name;
      readonly index: Index;
    }
  /** Has one axis. Stores the int64 `value + b` for each set bit `b` of each step's int32 `keep`, in order, from `start` on. */
  | {
      readonly kind: "compact";
      readonly keep: Name;
      readonly value: Name;
      readonly buffer: Name;
      readonly start: Index;
    }
);

export type Statement = Instruction | Loop;

/** A buffer that is written overlaps no other of the kernel. It is read only where that same step writes it. */
export interface BufferParameter {
  readonly name: Name;
  readonly dtype: DType;
  readonly written: boolean;
}

/** A number from the host: an index, or a float64 value. */
export interface ScalarParameter {
  readonly name: Name;
  readonly type: "index" | "float64";
}

export interface Kernel {
  readonly buffers: readonly BufferParameter[];
  readonly scalars: readonly ScalarParameter[];
  /** What the extents of `axes` need, such as counts that earlier kernels left in memory. The body sees it too. */
  readonly prelude: readonly (IndexDefinition | ValueDefinition)[];
  readonly axes: readonly Axis[];
  readonly body: readonly Statement[];
  /**
   * Whether stores of different rows may hit one element. Such a kernel has no inner loops. A CPU keeps the rows'
   * order for each element; a GPU combines atomically, and lets any plain store win. Otherwise rows, and the steps of
   * a `map`, are independent.
   */
  readonly collides: boolean;
  /** What it is to a call, if it comes with one. It then has no inner loops, and a routine may run any range of its rows. */
  readonly fragment?: "prologue" | "epilogue";
  /** Whether it is launched many times in a row, on other buffers. A backend may make one launch of those. */
  readonly isRepeated?: boolean;
}

export const isLoop = (statement: Statement): statement is Loop => "axes" in statement;
