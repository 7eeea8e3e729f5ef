// Work for the end of a worker thread. One that is terminated runs no more JavaScript, so Node must call C itself.

import { isNode, nodeWorkers } from "./builtins.js";
import { ffi } from "./ffi.js";

function bindHooks() {
  // Other runtimes have only a likeness of Node's interface.
  if (nodeWorkers().isMainThread || !isNode) return false;
  const node = ffi().load(process.platform === "win32" ? process.execPath : null);
  return {
    add: node.func("int napi_add_env_cleanup_hook(void *, void *, uint64)"),
    remove: node.func("int napi_remove_env_cleanup_hook(void *, void *, uint64)"),
  };
}

let hooks: ReturnType<typeof bindHooks> | undefined;

function change(action: "add" | "remove", callee: bigint, argument: number | bigint): void {
  hooks ??= bindHooks();
  if (hooks) hooks[action](ffi().node.env, callee, argument);
}

/** In a worker, has the C function at the address `callee` called with `argument` when the thread ends, however it does. */
export const callAtThreadEnd = (callee: bigint, argument: number | bigint): void => change("add", callee, argument);

export const cancelAtThreadEnd = (callee: bigint, argument: number | bigint): void =>
  change("remove", callee, argument);

/** In a worker, removes a folder when the thread ends. C has no function of one argument for that but the shell. */
export function removeAtThreadEnd(folder: string): void {
  if (nodeWorkers().isMainThread || process.platform === "win32") return;
  const libc = ffi().load(null);
  const quoted = `'${folder.replaceAll("'", "'\\''")}'`;
  const command = libc.func("uint64 strdup(const char *)")(`command -p rm -rf -- ${quoted} 2>/dev/null`);
  callAtThreadEnd(libc.symbol("system"), command);
}
