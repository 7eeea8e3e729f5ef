import type { Depth } from "../../host/garbage-collector.js";
import type { Memory } from "../backend.js";

/** Takes back the blocks of dead owners: the pool. */
export interface Reclaimer<M extends Memory> {
  /** The owner of `memory` is gone. */
  release(memory: M): void;
  /** An owner is gone, and the garbage collector has taken its memory with it. */
  forget(bytes: number): void;
}

/** Learns when the owners of blocks can no longer be reached. `#watcher` resolves to the best that the host has. */
export interface Watcher<M extends Memory> {
  watch(owner: object, memory: M): void;
  /** Does nothing if `memory` is not watched. */
  unwatch(memory: M): void;
  /** Looks for dead owners now, if the host allows that, and tells the reclaimer before it returns. */
  collect(depth: Depth): void;
}
