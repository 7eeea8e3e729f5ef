import type { Memory } from "../backend.js";
import type { Reclaimer, Watcher } from "./watcher.js";

/**
 * The engine knows nothing of a GPU's memory, and would let any amount of it lie dead. So for each this many bytes
 * there it is given a dead buffer of that size. Its pages are never touched, but it brings on a collection.
 */
const BALLAST_BYTES = 2 ** 27;

/**
 * Standard JavaScript reports no death inside a synchronous loop, so a watcher that held on to blocks would fill the
 * machine. This one leaves each block to die with its owner, and only updates the counts. A block that
 * lies on a GPU, or still in WebAssembly's memory, when that death is reported is taken back.
 */
export function createWatcher<M extends Memory>(reclaimer: Reclaimer<M>): Watcher<M> {
  const registry = new FinalizationRegistry<Memory>(({ bytes, residence }) => {
    if (residence?.memory) reclaimer.release(residence.memory as M);
    else reclaimer.forget(bytes);
  });
  // Being registered keeps a buffer from dying in a minor collection, which reports no deaths.
  const ballast = new FinalizationRegistry<undefined>(() => {});
  let remoteBytes = 0;
  return {
    watch(owner, memory) {
      registry.register(owner, { bytes: memory.bytes, residence: memory.residence }, memory);
      if (memory.isRemote) remoteBytes += memory.bytes;
      if (remoteBytes < BALLAST_BYTES) return;
      remoteBytes = 0;
      ballast.register(new ArrayBuffer(BALLAST_BYTES), undefined);
    },
    unwatch(memory) {
      if (registry.unregister(memory) && memory.isRemote) remoteBytes = Math.max(0, remoteBytes - memory.bytes);
    },
    collect: () => {},
  };
}
