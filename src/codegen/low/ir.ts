// The low IR: a kernel once it is scheduled, as structured code over scalars, vectors and buffers. It has no decision
// left in it and belongs to no language, so a backend only prints it.
//
// Expressions are typed trees, which convert nothing implicitly. A name is defined before use, ends with its block, and
// hides no other.

import { type DType, type HalfDType, isHalf } from "../../base/dtype.js";
import type { Name } from "../../kernel/kernel.js";
import type { Combiner, Literal, ScalarOp, ValueType } from "../../kernel/scalar-ops.js";
import type { SimdIntrinsic } from "./simd-intrinsics.js";
import type { AtomicIntrinsic, SimtIntrinsic } from "./simt-intrinsics.js";

/** The unsigned types count, and hold bits. */
export type Element = ValueType | "uint32" | "uint64";

export const isFloatElement = (element: Element): boolean => element === "float32" || element === "float64";

/** One lane is a scalar, and a vector of `bool` is a mask. */
export interface Type {
  readonly element: Element;
  readonly lanes: number;
}

/** `shared` memory is a GPU block's, `scratch` is a CPU thread's, and `local` is on the stack or in registers. */
export type Space = "global" | "shared" | "scratch" | "local";

/** The 16-bit floats are loaded and stored as float32. */
export interface Buffer {
  readonly name: Name;
  readonly dtype: DType | Element;
  readonly space: Space;
  readonly written: boolean;
}

export const halfOf = ({ dtype }: Buffer): HalfDType | undefined =>
  isHalf(dtype as DType) ? (dtype as HalfDType) : undefined;

/**
 * A scalar `index` is the first lane's, and the others follow at `stride`, or else side by side. A vector of indices
 * gathers or scatters. Lanes whose `mask` is false touch no memory, and load 0.
 */
export interface Access {
  readonly buffer: Buffer;
  readonly index: Expression;
  readonly stride?: Expression;
  readonly mask?: Expression;
}

/** What machines do beside the kernel IR's operations. All go lane by lane. */
export type MachineOp =
  /** `a * b + c`, rounded once where the target can. */
  | "fma"
  /** The same bits as another type. The lanes of a mask are integers of all ones or none. */
  | "bitcast"
  /** Of a dividend that is not negative and a divisor that is positive. */
  | "quotient"
  | "remainder"
  /** By a count that is in range. */
  | "shl"
  | "shr"
  /** On scalar `bool`s. The second operand is evaluated only if the first leaves the answer open. */
  | "andAlso"
  | "orElse";

export type Op = ScalarOp | MachineOp;

/** One instruction of a target, by its mnemonic. Only a backend that selects its own instructions makes these. */
export interface MachineInstruction {
  readonly name: "instruction";
  readonly mnemonic: string;
  /** The bytes that follow the opcode. A string stands for the function with that name. */
  readonly immediates: readonly (number | string)[];
}

/** What a class of machines does in its own way. Each printer for that class spells them all. */
export type Intrinsic = SimdIntrinsic | SimtIntrinsic | AtomicIntrinsic | MachineInstruction;

/** The elements of a buffer from `index` on, as an argument. */
export interface Pointer {
  readonly kind: "pointer";
  readonly buffer: Buffer;
  readonly index: Expression;
}

export type Operand = Expression | Pointer;

/** An effect, or with a type a value. */
export type Call =
  | { readonly kind: "call"; readonly callee: Subroutine; readonly operands: readonly Operand[] }
  | { readonly kind: "intrinsic"; readonly intrinsic: Intrinsic; readonly operands: readonly Operand[] };

export interface Variable {
  readonly kind: "variable";
  readonly type: Type;
  readonly name: Name;
}

type Computation =
  /** In every lane. */
  | { readonly kind: "constant"; readonly value: Literal }
  /** A scalar `where` evaluates only the operand that it picks. `noWrap` promises that an integer result fits. */
  | { readonly kind: "apply"; readonly op: Op; readonly operands: readonly Expression[]; readonly noWrap?: true }
  | ({ readonly kind: "load" } & Access)
  /** Each lane's own number. */
  | { readonly kind: "iota" }
  | { readonly kind: "splat"; readonly operands: readonly [scalar: Expression] }
  | { readonly kind: "extract"; readonly operands: readonly [vector: Expression, lane: Expression] }
  /** Picks lanes of its operands, vectors or scalars, which are numbered as if joined. */
  | { readonly kind: "shuffle"; readonly operands: readonly Expression[]; readonly picks: readonly number[] }
  | Call;

export type Expression = Variable | (Computation & { readonly type: Type });

export type Block = readonly Statement[];

export type Statement =
  /** Without a value, a variable must be assigned before it is read. */
  | { readonly kind: "let"; readonly variable: Variable; readonly value?: Expression; readonly mutable: boolean }
  | { readonly kind: "assign"; readonly variable: Variable; readonly lane?: Expression; readonly value: Expression }
  /** Defines a buffer that is not `global`, with any contents. With `lanes`, only whole vectors of so many fill it. */
  | { readonly kind: "allocate"; readonly buffer: Buffer; readonly length: number; readonly lanes?: number }
  /** With a `combiner` the value is combined with what is there, atomically on a GPU. */
  | ({ readonly kind: "store"; readonly value: Expression; readonly combiner?: Combiner } & Access)
  /** Defines `counter`, which goes from `start` by `step` while it is below `end`. An unrolled loop has constant bounds. */
  | {
      readonly kind: "for";
      readonly counter: Variable;
      readonly start: Expression;
      readonly end: Expression;
      readonly step: Expression;
      readonly unrolled: boolean;
      readonly body: Block;
    }
  | { readonly kind: "while"; readonly condition: Expression; readonly body: Block }
  | { readonly kind: "if"; readonly condition: Expression; readonly body: Block; readonly otherwise: Block }
  | { readonly kind: "block"; readonly body: Block }
  | { readonly kind: "break" }
  | { readonly kind: "return"; readonly value?: Expression }
  /** Waits for all threads of a GPU block, and shows each what the others stored. */
  | { readonly kind: "barrier" }
  /** Reports a check that did not hold, and goes on. */
  | { readonly kind: "fail"; readonly site: number; readonly witness: Expression }
  | Call;

export type Parameter = Variable | Buffer;

/** Subroutines of one name are the same, so a printer defines each once. */
export interface Subroutine {
  readonly name: Name;
  readonly parameters: readonly Parameter[];
  readonly result?: Type;
  readonly body: Block;
  /** Its parameters stand for mutable variables of the caller, which it assigns. It has no result. */
  readonly isInPlace?: boolean;
  /** Without this, it is left to the compiler. */
  readonly inlining?: "always" | "never";
}

export const isBuffer = (parameter: Parameter): parameter is Buffer => "space" in parameter;
