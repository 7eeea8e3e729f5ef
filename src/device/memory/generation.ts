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
