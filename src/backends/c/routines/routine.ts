import type { Call, Fragment, Routine } from "../../../device/routine.js";
import type { Template } from "../backend.js";
import type { NativeSymbol } from "../linker.js";
import type { NativeQueue } from "../queue.js";
import { vectorUnit } from "./vectors.js";

/** A `PANEL` of native/microkernel.h, on the widest vector unit. */
export const WIDEST_PANEL_BYTES = 256;

export interface NativeWork<Attributes> extends Pick<Routine, "layout" | "maxUncountedRows"> {
  /** Roughly the nanoseconds that the call takes as JavaScript. That decides when it is worth compiling. */
  cost(call: Call<Attributes>): number;
  run(queue: NativeQueue, call: Call<Attributes>): void;
  tryWithPrologue?(queue: NativeQueue, call: Call<Attributes>, prologue: Fragment): boolean;
}

/** The function that `run` needs: a template for the first operand's dtype, or one that the call chooses. */
type Code<Attributes> =
  | { readonly template: Template }
  | { symbol(queue: NativeQueue, call: Call<Attributes>): NativeSymbol; readonly likely?: Template | undefined };

/** A routine in C. It is claimed before any compiler has been looked for, so only its methods get a queue. */
export type NativeRoutine<Attributes = unknown> = NativeWork<Attributes> & Code<Attributes>;

/** The template of the function `entry` in a file that includes native/vectors.h. */
export const vectorTemplate =
  (entry: string, source: string, isRandom = false): Template =>
  (dtype, target, outDtype) =>
    vectorUnit(entry, source, dtype, target, outDtype, isRandom);
