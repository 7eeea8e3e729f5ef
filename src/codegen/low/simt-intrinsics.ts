// What the low IR asks of a GPU beyond its plain operations. A thread computes on scalars, and only its accesses are wide.

export type SimtIntrinsic =
  /** A uint32 of the launch's geometry. */
  | { readonly name: "threadIndex" | "blockSize" | "blockIndex" | "gridSize"; readonly axis: "x" | "y" }
  /**
   * `(value, n: uint32)`, run by a whole subgroup together. Gives the value of thread `n` of the subgroup, of the thread
   * whose number is this one's xor `n`, or of the thread `n` before this one. Where there is none, it gives its own.
   */
  | { readonly name: "shuffleFrom" | "shuffleXor" | "shuffleUp" }
  /** `(condition)`: a barrier that tells whether the condition holds in any thread of the block. */
  | { readonly name: "blockAny" }
  /**
   * `(target, source, stride: int64, count: uint32)`. Copies `count` elements, `stride` apart, into a vector of a local
   * buffer of the same dtype, and zeroes its other lanes. A whole, contiguous and aligned vector takes one access.
   */
  | { readonly name: "loadVector"; readonly lanes: number }
  /** `(target, source)`. Stores the values of a local buffer in one access, at an index that is a multiple of `lanes`. */
  | { readonly name: "storeVector"; readonly lanes: number }
  /** The same, but each value is added atomically. */
  | { readonly name: "addVector"; readonly lanes: number }
  /** `(condition)`: a promise to the compiler. */
  | { readonly name: "assume" };

/** What wider, narrower and floating atomic updates are made of, where a GPU has only those of 32-bit integers. */
export type AtomicIntrinsic =
  /** `(target, value)` adds, and gives what was there before. */
  | { readonly name: "fetchAdd" }
  /** `(target, expected, value)` stores `value` if `expected` is there, and tells whether it did. It may fail anyway. */
  | { readonly name: "compareExchange" };
