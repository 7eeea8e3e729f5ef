// What the scheduler hands to the runtime: buffers, and the steps that fill them.

import { unique } from "../base/arrays.js";
import type { Device } from "../base/device.js";
import type { DType, TypedArray } from "../base/dtype.js";
import type { Signature } from "../device/routine.js";
import type { Node } from "../ir/node.js";
import type { Trace } from "../ir/trace.js";
import type { Kernel } from "../kernel/kernel.js";
import type { Message, Shape, Size, Unknown } from "../sizes/index.js";
import type { Materialization } from "./fusion.js";

/** A position in `Plan.buffers`. The inputs come first. */
export type BufferId = number;

export interface PlannedBuffer {
  readonly device: Device;
  readonly bytes: Size;
  /**
   * A result is allocated to fit. A temporary may be allocated by its bound, to save waiting for a count. A donated
   * buffer is an input that the plan may overwrite, and give back as a result.
   */
  role: "input" | "donated" | "constant" | "temporary" | "result";
  readonly contents?: TypedArray;
}

/** A size that a kernel leaves at `slot` of a buffer of int64s. */
export interface PlannedCount {
  readonly unknown: Unknown;
  readonly buffer: BufferId;
  readonly slot: number;
}

/** An operand or a result of a call. */
export interface PlannedTensor {
  readonly dtype: DType;
  readonly buffer: BufferId;
  readonly offset: Size;
  readonly shape: Shape;
  readonly strides: Shape;
}

/** See `Addend` in `device/routine.ts`. */
export interface PlannedAddend {
  readonly dtype: DType;
  readonly buffer: BufferId;
  readonly offset: number;
  readonly length: Size;
}

export interface PlannedLaunch {
  readonly kind: "launch";
  readonly device: Device;
  readonly kernel: Kernel;
  readonly buffers: readonly BufferId[];
  readonly scalars: readonly Size[];
  readonly rows: Size;
  readonly steps: readonly Size[];
}

export interface PlannedEpilogue extends PlannedLaunch {
  readonly addends: readonly PlannedAddend[] | undefined;
}

export type Action =
  | PlannedLaunch
  | { readonly kind: "copy"; readonly target: BufferId; readonly source: BufferId; readonly bytes: Size }
  /** Of the device's routine with this name. The action is also its signature. */
  | {
      readonly kind: "call";
      readonly name: string;
      readonly device: Device;
      readonly operands: readonly PlannedTensor[];
      readonly results: readonly PlannedTensor[];
      readonly attributes: unknown;
      readonly fallback: Signature["fallback"];
      /** The count that a dimension of the first operand and of the results is, where the routine may read it from memory. */
      readonly rows?: PlannedCount & { readonly dim: number };
      readonly prologue?: PlannedLaunch;
      readonly epilogue?: PlannedEpilogue;
    }
  | { readonly kind: "require"; readonly holds: Size; readonly message: Message }
  /** `outputs` adopt the bodies' results; those that nothing reads have no buffer. */
  | {
      readonly kind: "cond" | "while";
      readonly bodies: readonly Plan[];
      readonly inputs: readonly BufferId[];
      readonly sizes: readonly Size[];
      readonly outputs: readonly (BufferId | undefined)[];
      /** For each of a loop's last outputs, which are stacks, the bytes of a row. */
      readonly rowBytes: readonly Size[];
    };

export type ActionOf<Kind extends Action["kind"]> = Action & { readonly kind: Kind };

/** The generated kernels that an action runs: itself, or a call's fragments. */
export function launchesOf(action: Action): PlannedLaunch[] {
  if (action.kind === "call") return [action.prologue ?? [], action.epilogue ?? []].flat();
  return action.kind === "launch" ? [action] : [];
}

export function writtenBy(action: Action): BufferId[] {
  switch (action.kind) {
    case "launch":
      return action.buffers.filter((_, i) => action.kernel.buffers[i].written);
    case "copy":
      return [action.target];
    case "call":
      return unique([...action.results.map(({ buffer }) => buffer), ...launchesOf(action).flatMap(writtenBy)]);
    case "require":
      return [];
    case "cond":
    case "while":
      return action.outputs.filter((buffer) => buffer !== undefined);
  }
}

/** What a step does, in terms of the trace. Only explanations need this. */
export interface Work {
  /** The nodes that it computes. A copy between buffers computes none. */
  readonly targets: readonly Node[];
  readonly reads: readonly Node[];
}

export interface Step {
  readonly work: Work;
  readonly allocate: readonly BufferId[];
  readonly action: Action;
  readonly release: BufferId[];
  /** How many of the plan's counts have been computed before this step. */
  readonly counted: number;
}

export interface Plan {
  /** As it was scheduled, and which of its nodes got a buffer. */
  readonly trace: Trace;
  readonly materialized: ReadonlyMap<Node, Materialization>;
  readonly arguments: readonly Unknown[];
  readonly buffers: readonly PlannedBuffer[];
  /** In the order that they are computed in. */
  readonly counts: readonly PlannedCount[];
  readonly steps: readonly Step[];
  readonly outputs: readonly BufferId[];
  readonly sizes: readonly Size[];
  /** What each of the kernels' check sites has to say. */
  readonly sites: readonly Message[];
}
