import type { Memory } from "../backend.js";

/** How far a collection looks: at recent objects, which is quick whatever the heap's size, or at all of them. */
export type Depth = "young" | "all";

/** Who hears of dead owners. */
export interface Heir<M extends Memory> {
  /** The owner of `memory` is gone. */
  release(memory: M): void;
  /** An owner is gone, and the garbage collector has taken its memory with it. */
  writeOff(bytes: number): void;
}

/** Learns when the owners of blocks can no longer be reached. `#watcher` resolves to the best that the host has. */
export interface Watcher<M extends Memory> {
  watch(owner: object, memory: M): void;
  /** Does nothing if `memory` is not watched. */
  unwatch(memory: M): void;
  /** Looks for dead owners now, if the host allows that, and tells the heir before it returns. */
  collect(depth: Depth): void;
}
