// Finds dead owners inside a synchronous loop, by asking V8 for collections and polling weak references.

import { collectGarbage, type Depth } from "../../host/garbage-collector.js";
import { nativeHandles, standardHandles, type WeakHandles } from "../../host/weak-handles.js";
import type { Memory } from "../backend.js";
import type { Reclaimer, Watcher } from "./watcher.js";

/** A block with a handle on its owner. It lasts as long as the block, and is in a generation while that is watched. */
export class Watch<M, Handle> {
  generation: Generation<M, Handle> | undefined;
  previous: Watch<M, Handle> | undefined;
  next: Watch<M, Handle> | undefined;

  constructor(
    readonly memory: M,
    public handle: Handle,
  ) {}

  leave(): void {
    const { generation, previous, next } = this;
    if (generation === undefined) return;
    if (previous) previous.next = next;
    else generation.oldest = next;
    if (next) next.previous = previous;
    else generation.newest = previous;
    generation.size--;
    this.generation = this.previous = this.next = undefined;
  }
}

/**
 * A linked list, which allocates nothing as watches come and go. The tables of a `Map` would survive each minor
 * collection, and V8 answers survivors by growing the young heap, which makes every later collection slower.
 */
export class Generation<M, Handle> {
  oldest: Watch<M, Handle> | undefined;
  newest: Watch<M, Handle> | undefined;
  size = 0;

  /** Takes `watch` from wherever it is. */
  admit(watch: Watch<M, Handle>): void {
    watch.leave();
    watch.generation = this;
    watch.previous = this.newest;
    if (this.newest) this.newest.next = watch;
    else this.oldest = watch;
    this.newest = watch;
    this.size++;
  }
}

/** This many polls take little time beside a minor collection. */
const POLLS_IN_A_COLLECTION = 128;

/** Holds owners weakly, and polls them after a collection that it asks for. */
export class PollingWatcher<M extends Memory, Handle> implements Watcher<M> {
  // V8 promotes an object that outlives two minor collections, and then only a full one finds it dead.
  readonly #fresh = new Generation<M, Handle>();
  readonly #aging = new Generation<M, Handle>();
  readonly #old = new Generation<M, Handle>();
  readonly #watches = new WeakMap<M, Watch<M, Handle>>();
  #oldPollsEarned = 0;
  readonly #reclaimer: Reclaimer<M>;
  readonly #handles: WeakHandles<Handle>;

  constructor(reclaimer: Reclaimer<M>, handles: WeakHandles<Handle>) {
    this.#reclaimer = reclaimer;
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
      if (owner === undefined) this.#reclaimer.release(watch.memory);
      else onSurvivor?.(watch, owner);
      watch = next;
    }
  }
}

/** Starts on standard references, and moves to native ones at the first collection: small programs compile nothing. */
export function createWatcher<M extends Memory>(reclaimer: Reclaimer<M>): Watcher<M> {
  const standard = new PollingWatcher(reclaimer, standardHandles);
  let current: Watcher<M> = standard;
  return {
    watch: (owner, memory) => current.watch(owner, memory),
    unwatch: (memory) => current.unwatch(memory),
    collect(depth) {
      const handles = current === standard ? nativeHandles() : undefined;
      if (handles !== undefined) {
        current = new PollingWatcher(reclaimer, handles);
        standard.handOver(current);
      }
      // Only a full collection finds the owners that a `WeakRef` has held.
      current.collect(handles === undefined ? depth : "all");
    },
  };
}
