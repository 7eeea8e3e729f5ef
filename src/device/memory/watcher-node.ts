import { collectGarbage } from "../../host/garbage-collector.js";
import { nativeHandles } from "../../host/native-handles.js";
import { standardHandles, type WeakHandles } from "../../host/weak-handles.js";
import type { Memory } from "../backend.js";
import { Generation, Watch } from "./generation.js";
import type { Depth, Heir, Watcher } from "./watcher.js";

/** So many polls take a small part of the time of a minor collection. */
const POLLS_IN_A_COLLECTION = 128;

/** Holds owners weakly, and polls them after a collection that it asks for. */
export class PollingWatcher<M extends Memory, Handle> implements Watcher<M> {
  // V8 promotes an object that outlives two minor collections, and then only a full one finds it dead.
  readonly #fresh = new Generation<M, Handle>();
  readonly #aging = new Generation<M, Handle>();
  readonly #old = new Generation<M, Handle>();
  readonly #watches = new WeakMap<M, Watch<M, Handle>>();
  #oldPollsEarned = 0;
  readonly #heir: Heir<M>;
  readonly #handles: WeakHandles<Handle>;

  constructor(heir: Heir<M>, handles: WeakHandles<Handle>) {
    this.#heir = heir;
    this.#handles = handles;
  }

  watch(owner: object, memory: M): void {
    const handle = this.#handles.open(owner);
    let watch = this.#watches.get(memory);
    if (watch === undefined) {
      watch = new Watch(memory, handle);
      this.#watches.set(memory, watch);
    }
    watch.handle = handle;
    this.#fresh.admit(watch);
  }

  unwatch(memory: M): void {
    const watch = this.#watches.get(memory);
    if (watch?.generation === undefined) return;
    this.#handles.close(watch.handle);
    watch.leave();
  }

  collect(depth: Depth): void {
    this.#handles.unpin();
    collectGarbage(depth);
    // V8 makes full collections of its own too, so the old are polled whenever that costs little beside the young.
    this.#oldPollsEarned += POLLS_IN_A_COLLECTION + this.#fresh.size;
    if (depth === "all" || this.#oldPollsEarned >= this.#old.size) {
      this.#oldPollsEarned = 0;
      this.#poll(this.#old);
    }
    this.#poll(this.#aging, (watch) => this.#old.admit(watch));
    this.#poll(this.#fresh, (watch) => this.#aging.admit(watch));
  }

  /** Hands every live owner to `successor`. This watcher is of no use afterwards. */
  handOver(successor: Watcher<M>): void {
    for (const generation of [this.#old, this.#aging, this.#fresh])
      this.#poll(generation, ({ memory }, owner) => successor.watch(owner, memory));
    this.#handles.unpin();
  }

  /** Releases the blocks of dead owners, oldest first. */
  #poll(generation: Generation<M, Handle>, onSurvivor?: (watch: Watch<M, Handle>, owner: object) => void): void {
    for (let watch = generation.oldest; watch !== undefined; ) {
      const { next } = watch;
      const owner = this.#handles.target(watch.handle);
      if (owner === undefined) this.#heir.release(watch.memory);
      else onSurvivor?.(watch, owner);
      watch = next;
    }
  }
}

/** Starts on standard references, and moves to native ones at the first collection: small programs compile nothing. */
export function createWatcher<M extends Memory>(heir: Heir<M>): Watcher<M> {
  const standard = new PollingWatcher(heir, standardHandles);
  let current: Watcher<M> = standard;
  return {
    watch: (owner, memory) => current.watch(owner, memory),
    unwatch: (memory) => current.unwatch(memory),
    collect(depth) {
      const handles = current === standard ? nativeHandles() : undefined;
      if (handles !== undefined) {
        current = new PollingWatcher(heir, handles);
        standard.handOver(current);
      }
      // Only a full collection finds the owners that a `WeakRef` has held.
      current.collect(handles === undefined ? depth : "all");
    },
  };
}
