// When a pool asks for a garbage collection.

/** How much memory a device lets dead tensors hold. */
export interface Tolerance {
  /** The least growth between two minor collections. Up to this much, reused blocks are still in the device's cache. */
  readonly warmBytes: number;
  /** The most growth between two minor collections. Full ones come after twice as much, or more. */
  readonly slackBytes: number;
  /**
   * The fewest results of `bytes` between two collections. One that lives for a call or two then dies young, and a
   * collection takes little time beside that of computing them.
   */
  leastResults(bytes: number): number;
  /** The most memory that is allowed for those results. */
  readonly headroomBytes: number;
}

/** The interval halves once this many times `slackBytes` has been allocated with no full collection. */
const SHRINK_AFTER = 8;

/**
 * Decides when to look for dead owners, from the *load*: the bytes handed out and not yet returned.
 *
 * A minor collection is cheap, so one comes each time the load has grown by a short *interval*, and results reuse
 * a few cached blocks. But an owner that outlives two of them is found only by a full collection, whose cost grows with
 * the heap. So each full collection makes the interval longer, and it shrinks back while none is needed.
 */
export class CollectionPolicy {
  readonly #tolerance: Tolerance;
  #interval: number;
  /** The load after the last collection. */
  #lastLoad = 0;
  /** The least load that a collection has left since the last full one. */
  #baseLoad = 0;
  /** What has been allocated since the interval last changed. */
  #bytesAtInterval = 0;
  /** The bytes of the results since the last collection, and of the largest. Temporaries never become garbage. */
  #results = 0;
  #largest = 0;
  /** The headroom at the last collection. */
  #lastHeadroom = 0;

  constructor(tolerance: Tolerance) {
    this.#tolerance = tolerance;
    this.#interval = tolerance.warmBytes;
  }

  recordResult(bytes: number): void {
    this.#results += bytes;
    this.#largest = Math.max(this.#largest, bytes);
  }

  /** Whether to collect young objects before the next allocation. */
  isMinorDue(load: number): boolean {
    const growth = Math.min(load - this.#lastLoad, this.#results);
    return growth >= this.#interval && growth >= this.#headroom;
  }

  /** Whether the minor collection that left `load` gave back too little. */
  isFullDue(load: number): boolean {
    return (
      load - this.#baseLoad >= Math.max(this.#baseLoad / 2, 2 * this.#tolerance.slackBytes, 2 * this.#lastHeadroom)
    );
  }

  recordMinor(loadBefore: number, load: number): void {
    this.#bytesAtInterval += loadBefore - this.#lastLoad;
    if (this.#bytesAtInterval >= SHRINK_AFTER * this.#tolerance.slackBytes) this.#scaleInterval(1 / 2);
    this.#lastLoad = load;
    this.#lastHeadroom = this.#headroom;
    this.#results = this.#largest = 0;
    this.#baseLoad = Math.min(this.#baseLoad, load);
  }

  recordFull(loadBefore: number, load: number): void {
    // One that frees little, as while a model is loaded, does not show that the interval is too short.
    if (loadBefore - load >= this.#tolerance.slackBytes) this.#scaleInterval(8);
    this.#lastLoad = this.#baseLoad = load;
  }

  get #headroom(): number {
    return Math.min(this.#tolerance.leastResults(this.#largest) * this.#largest, this.#tolerance.headroomBytes);
  }

  #scaleInterval(factor: number): void {
    const { warmBytes, slackBytes } = this.#tolerance;
    this.#interval = Math.min(Math.max(this.#interval * factor, warmBytes), slackBytes);
    this.#bytesAtInterval = 0;
  }
}
