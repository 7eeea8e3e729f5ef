// Weak references that can be polled inside a synchronous loop.

import { unpinWeakTargets } from "./garbage-collector.js";

/** A kind of weak reference. */
export interface WeakHandles<Handle> {
  open(target: object): Handle;
  /** Gives `undefined` once the target has been collected. */
  target(handle: Handle): object | undefined;
  close(handle: Handle): void;
  /** Lets the next collection see which targets are dead. */
  unpin(): void;
}

/** Needs no compiler, but before Node 26 only a full collection clears these. */
export const standardHandles: WeakHandles<WeakRef<object>> = {
  open: (target) => new WeakRef(target),
  target: (handle) => handle.deref(),
  close: () => {},
  unpin: unpinWeakTargets,
};
