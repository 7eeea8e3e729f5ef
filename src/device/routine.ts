// A routine is hand-written code, or a library's, that does all of one operation on one backend. The operation's
// definition says what its operands, attributes and results mean, and which of the operands' strides are 1.

import { inverse, pick } from "../base/arrays.js";
import type { DType } from "../base/dtype.js";
import type { CallLayout, Order } from "../ir/node.js";
import type { Kernel } from "../kernel/kernel.js";
import type { Shape, Size } from "../sizes/index.js";
import type { Backend, Launch, Memory } from "./backend.js";
import type { Stream } from "./stream.js";

/** What is known of a call when it is compiled. Sizes may be symbolic, in the attributes too. */
export interface Signature<Attributes = unknown> {
  readonly operands: readonly { readonly dtype: DType; readonly shape: Shape }[];
  readonly results: Signature["operands"];
  readonly attributes: Attributes;
  /** For a composite that is about to run: a routine that runs its decomposition on a backend that has none of its own. */
  fallback?(backend: Backend): Routine;
}

/** A tensor in memory, counted in elements. No stride is negative; one may be 0. */
export interface Strided {
  readonly dtype: DType;
  readonly memory: Memory;
  readonly offset: number;
  readonly shape: readonly number[];
  readonly strides: readonly number[];
}

/** Element `i` of the flat result adds element `offset + i % length` of `memory`. */
export interface Addend extends Pick<Strided, "dtype" | "memory" | "offset"> {
  readonly length: number;
}

/** Pointwise work that comes with a call. Its rows are the elements of an operand's buffer, or of the result. */
export interface Fragment {
  readonly kernel: Kernel;
  readonly launch: Launch;
}

/**
 * Follows a call with one result, which it may overwrite. It writes nothing that the call reads. Unless the routine
 * applies it, it is launched after the call.
 */
export interface Epilogue extends Fragment {
  /** What it adds to the result in place, if that is all it does. */
  readonly addends: readonly Addend[] | undefined;
  /** For the routine to set, while it runs or in work that it puts in the stream's backlog. */
  isApplied: boolean;
}

/** The arguments of one run of a routine. The runtime reuses these objects, so a backend copies what it keeps. */
export interface Call<Attributes = unknown> {
  readonly stream: Stream;
  readonly operands: readonly Strided[];
  /** Contiguous, at offset 0, and apart from the operands. Not all of them are empty. */
  readonly results: readonly Strided[];
  /** Every size in them is a number. */
  readonly attributes: Attributes;
  /** If it is that of the routine's last call, so are the attributes, and all about the tensors but their memory. */
  readonly version?: number;
  /** An int64 in memory that holds the true number of rows, perhaps 0. The shapes then have its bound. */
  readonly rows?: { readonly memory: Memory; readonly offset: number };
  readonly epilogue?: Epilogue;
}

export type LaidOut<Attributes> = Attributes & { readonly layout?: CallLayout };

/** A tensor that lies in `order`, with its dimensions as the operation has them. */
export function inGivenOrder<Tensor extends { readonly shape: Shape; readonly strides?: Shape }>(
  tensor: Tensor,
  order: Order | undefined,
): Tensor {
  if (!order) return tensor;
  const { shape, strides } = tensor;
  return { ...tensor, shape: pick(shape, inverse(order)), strides: strides && pick(strides, inverse(order)) };
}

/** A call as its plan has it. Buffers go by their numbers there. */
export interface PlannedCall<Attributes = unknown> {
  readonly operands: readonly {
    readonly dtype: DType;
    readonly buffer: number;
    readonly offset?: Size;
    readonly shape: Shape;
    readonly strides: Shape;
  }[];
  readonly results: PlannedCall["operands"];
  readonly attributes: Attributes;
  readonly epilogue?: {
    readonly kernel: Kernel;
    readonly buffers: readonly number[];
    readonly scalars: Shape;
    readonly addends?: readonly { readonly dtype: DType; readonly offset: number; readonly length: Size }[];
  };
}

export interface Routine<Attributes = unknown> {
  readonly layout?: CallLayout;
  /** The largest bound for which a call may leave its number of rows in memory. By default none may. */
  readonly maxUncountedRows?: number;
  /** Starts to compile what `run` is likely to need, beside the rest of the program. */
  prepare?(stream: Stream, planned: PlannedCall<Attributes>): void;
  /** The same, earlier: a program that is still being scheduled will give it operands of about so many elements. */
  expect?(elements: number): void;
  /** For a grouped product: whether it takes this call, which is otherwise run group by group. */
  accepts?(call: Call<Attributes>): boolean;
  /** Queues the work. */
  run(call: Call<Attributes>): void;
  /**
   * The same for a call whose operand `prologue` has yet to compute, and nothing else reads. If it gives `false` it has
   * done nothing: the prologue is launched, and `run` follows.
   */
  tryWithPrologue?(call: Call<Attributes>, prologue: Fragment): boolean;
}

/** A backend's routines by the name of their operation. Each gives `undefined` for a signature that it declines. */
export type RoutineTable<Claimed, Context extends unknown[] = []> = Readonly<
  Record<string, ((signature: Signature<never>, ...context: Context) => Claimed | undefined) | undefined>
>;
