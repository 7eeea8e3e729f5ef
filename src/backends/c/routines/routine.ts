import type { Call, Routine } from "../../../device/routine.js";
import type { NativeBackend } from "../backend.js";
import type { NativeSymbol } from "../linker.js";

/** A routine in C. It is claimed before any compiler has been looked for, so only its methods get the backend. */
export interface NativeRoutine<Attributes = unknown> extends Pick<Routine, "maxUncountedRows"> {
  /** Roughly the nanoseconds that the call takes as JavaScript. That decides when it is worth compiling. */
  cost(call: Call<Attributes>): number;
  /** The function that `run` needs for this call. */
  symbol(native: NativeBackend, call: Call<Attributes>): NativeSymbol;
  run(native: NativeBackend, call: Call<Attributes>): void;
}
