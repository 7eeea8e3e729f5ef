// Runs V8's garbage collector on demand, without a command-line flag.

import { type Context, createContext, Script } from "node:vm";
import { isNode, nodeV8 } from "./builtins.js";

/** How far a collection looks: at recent objects, which is quick whatever the heap's size, or at all of them. */
export type Depth = "young" | "all";

let context: Context | undefined;
let emptyScript: Script | undefined;
let scavengesAlone = false;

/** A context that has `gc`, and a microtask queue of its own. */
function collectorContext(): Context {
  if (context === undefined) {
    nodeV8().setFlagsFromString("--expose-gc");
    context = createContext({}, { microtaskMode: "afterEvaluate" });
    new Script("globalThis.collect = gc").runInContext(context);
  }
  return context;
}

/**
 * Our minor collections find next to nothing alive, and V8's helper threads would have to wait for the kernels' cores.
 * Setting a flag takes a tenth as long as a collection, so it stays set until the program next yields.
 */
function scavengeAloneForNow(): void {
  if (scavengesAlone) return;
  scavengesAlone = true;
  nodeV8().setFlagsFromString("--no-parallel-scavenge");
  queueMicrotask(() => {
    scavengesAlone = false;
    nodeV8().setFlagsFromString("--parallel-scavenge");
  });
}

export function collectGarbage(depth: Depth): void {
  // The `gc` of Bun and of Deno always makes a full collection, which is too slow to come as often as minor ones do.
  if (depth === "young" && !isNode) return;
  const { collect } = collectorContext();
  if (depth === "all") {
    collect();
    return;
  }
  scavengeAloneForNow();
  collect({ type: "minor" });
}

/**
 * A `WeakRef` that was made or read keeps its target until the next microtask checkpoint. Running a script in a
 * context with its own queue is such a checkpoint, and runs none of the program's microtasks.
 */
export function unpinWeakTargets(): void {
  emptyScript ??= new Script("");
  emptyScript.runInContext(collectorContext());
}
