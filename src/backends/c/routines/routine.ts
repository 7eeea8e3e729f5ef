import type { Call, Routine } from "../../../device/routine.js";
import type { NativeSymbol } from "../linker.js";
import type { NativeQueue } from "../queue.js";

/** A routine in C. It is claimed before any compiler has been looked for, so only its methods get a queue. */
export interface NativeRoutine<Attributes = unknown> extends Pick<Routine, "maxUncountedRows"> {
  /** Roughly the nanoseconds that the call takes as JavaScript. That decides when it is worth compiling. */
  cost(call: Call<Attributes>): number;
  /** The function that `run` needs for this call. */
  symbol(queue: NativeQueue, call: Call<Attributes>): NativeSymbol;
  run(queue: NativeQueue, call: Call<Attributes>): void;
}
