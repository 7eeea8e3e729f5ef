/** How much garbage a device puts up with. */
export interface Tolerance {
  /** The least growth between two minor collections. Up to this much, reused blocks are still in the device's cache. */
  readonly warmBytes: number;
  /** The longest stride between two minor collections. Full ones come after twice as much, or more. */
  readonly slackBytes: number;
  /**
   * How many of the largest results, of `bytes`, fit between two collections. One that lives for a call or two then dies
   * young, and the collections take a small part of the time that it takes to fill them.
   */
  leastResults(bytes: number): number;
  /** The most room that is made for those. */
  readonly roomBytes: number;
}

/** The stride halves once this many times the slack has been allocated with no full collection. */
const SLACKS_TO_RECOVER = 8;

/**
 * Decides when to look for dead owners, from the *load*: the bytes handed out and not yet returned.
 *
 * A minor collection is cheap, so one comes each time the load has grown by a short *stride*, and results go round in
 * a few warm blocks. But an owner that outlives two of them is found only by a full collection, whose cost grows with
 * the heap. So each full collection makes the stride longer, and it shrinks back while none is needed.
 */
export class CollectionPolicy {
  readonly #tolerance: Tolerance;
  #stride: number;
  /** The load after the last collection. */
  #lastLoad = 0;
  /** The least load that a collection has left since the last full one. */
  #baseLoad = 0;
  /** What has been allocated since the stride last changed. */
  #calmBytes = 0;
  /** The weight of the results since the last collection, and of the largest. Temporaries never become garbage. */
  #results = 0;
  #largest = 0;
  /** The room that the results before the last collection had. */
  #lastRoom = 0;

  constructor(tolerance: Tolerance) {
    this.#tolerance = tolerance;
    this.#stride = tolerance.warmBytes;
  }

  recordResult(weight: number): void {
    this.#results += weight;
    this.#largest = Math.max(this.#largest, weight);
  }

  /** Whether to collect young objects before the next allocation. */
  isMinorDue(load: number): boolean {
    const growth = Math.min(load - this.#lastLoad, this.#results);
    return growth >= this.#stride && growth >= this.#room;
  }

  /** Whether the minor collection that left `load` gave back too little. */
  isFullDue(load: number): boolean {
    return load - this.#baseLoad >= Math.max(this.#baseLoad / 2, 2 * this.#tolerance.slackBytes, 2 * this.#lastRoom);
  }

  recordMinor(loadBefore: number, load: number): void {
    this.#calmBytes += loadBefore - this.#lastLoad;
    if (this.#calmBytes >= SLACKS_TO_RECOVER * this.#tolerance.slackBytes) this.#scaleStride(1 / 2);
    this.#lastLoad = load;
    this.#lastRoom = this.#room;
    this.#results = this.#largest = 0;
    this.#baseLoad = Math.min(this.#baseLoad, load);
  }

  recordFull(loadBefore: number, load: number): void {
    // One that finds little, as while a model is loaded, says nothing against the stride.
    if (loadBefore - load >= this.#tolerance.slackBytes) this.#scaleStride(8);
    this.#lastLoad = this.#baseLoad = load;
  }

  get #room(): number {
    return Math.min(this.#tolerance.leastResults(this.#largest) * this.#largest, this.#tolerance.roomBytes);
  }

  #scaleStride(factor: number): void {
    const { warmBytes, slackBytes } = this.#tolerance;
    this.#stride = Math.min(Math.max(this.#stride * factor, warmBytes), slackBytes);
    this.#calmBytes = 0;
  }
}
