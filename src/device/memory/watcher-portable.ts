import type { Memory } from "../backend.js";
import type { Reclaimer, Watcher } from "./watcher.js";

/**
 * Standard JavaScript reports no death inside a synchronous loop, so a watcher that held on to blocks would fill the
 * machine. This one leaves each block to die with its owner, and only updates the counts. A block that
 * still lies in WebAssembly's memory when that death is reported is taken back.
 */
export function createWatcher<M extends Memory>(reclaimer: Reclaimer<M>): Watcher<M> {
  const registry = new FinalizationRegistry<Memory>(({ bytes, residence }) => {
    if (residence?.memory) reclaimer.release(residence.memory as M);
    else reclaimer.forget(bytes);
  });
  return {
    watch: (owner, memory) => registry.register(owner, { bytes: memory.bytes, residence: memory.residence }, memory),
    unwatch: (memory) => registry.unregister(memory),
    collect: () => {},
  };
}
