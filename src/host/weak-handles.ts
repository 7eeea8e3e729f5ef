// Weak references that can be polled inside a synchronous loop.

import { runInThisContext } from "node:vm";
import { isNode } from "./builtins.js";
import { ffi } from "./ffi.js";
import { unpinWeakTargets } from "./garbage-collector.js";
import SOURCE from "./native/weak-handles.c.js";
import { loadSupportLibrary } from "./toolchain.js";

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

const EXPORT_NAME = "fulmen weak handles";

let native: { readonly handles: WeakHandles<number> | undefined } | undefined;

/** Node-API's references, which a minor collection clears. The first call builds them, if there is a C compiler. */
export function nativeHandles(): WeakHandles<number> | undefined {
  native ??= { handles: loadNativeHandles() };
  return native.handles;
}

function loadNativeHandles(): WeakHandles<number> | undefined {
  // Bun aborts at a call of Node-API from a foreign function, and only Node makes minor collections on demand.
  const library = isNode ? loadSupportLibrary(SOURCE) : undefined;
  if (library === undefined) return undefined;
  // A foreign call can't return a JavaScript object, so the functions pass through a global for a moment.
  library.func("void export_weak_handles(void *env, const char *name)")(ffi().node.env, EXPORT_NAME);
  // It is the thread's own global, which in a test runner's sandbox is not `globalThis`.
  const carrier: object = runInThisContext("globalThis");
  const functions: Omit<WeakHandles<number>, "unpin"> = Reflect.get(carrier, EXPORT_NAME);
  Reflect.deleteProperty(carrier, EXPORT_NAME);
  // The library is unloaded when its handle is collected, so the handle must live as long as the functions.
  return Object.assign(functions, { unpin: () => {}, library });
}
