// Node-API's weak references, reached through a few lines of C.

import { ffi } from "./ffi.js";
import SOURCE from "./native/weak-handles.c.js";
import { loadSupportLibrary } from "./toolchain.js";
import type { WeakHandles } from "./weak-handles.js";

const EXPORT_NAME = "fulmen weak handles";

let native: { readonly handles: WeakHandles<number> | undefined } | undefined;

/** Node-API's references, which a minor collection clears. The first call builds them, if there is a C compiler. */
export function nativeHandles(): WeakHandles<number> | undefined {
  native ??= { handles: loadNativeHandles() };
  return native.handles;
}

function loadNativeHandles(): WeakHandles<number> | undefined {
  const library = loadSupportLibrary(SOURCE);
  if (library === undefined) return undefined;
  // A foreign call can't return a JavaScript object, so the functions pass through a global for a moment.
  library.func("void export_weak_handles(void *env, const char *name)")(ffi().node.env, EXPORT_NAME);
  const functions: Omit<WeakHandles<number>, "unpin"> = Reflect.get(globalThis, EXPORT_NAME);
  Reflect.deleteProperty(globalThis, EXPORT_NAME);
  // The library is unloaded when its handle is collected, so the handle must live as long as the functions.
  return Object.assign(functions, { unpin: () => {}, library });
}
