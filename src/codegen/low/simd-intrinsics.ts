// What the low IR asks of a CPU beyond its plain operations. A `SimdTarget` says which of the optional ones it has.

type Arithmetic =
  /** `(mask)`: whether any lane is set. */
  | { readonly name: "any" }
  /** `(x, bound)`: the bound where the float `x` is beyond it, and otherwise `x`, even if that is NaN. */
  | { readonly name: "atLeast" | "atMost" }
  /** `(a, b)`: the whole product of the low halves of uint64s. */
  | { readonly name: "multiplyLowWords" }
  /** Optional. `(p, n, x, least)`: `p` times 2^`n`, or 0 where `x` is below `least`. */
  | { readonly name: "scale" }
  /** Optional. `(low, high, positions)`: picks lanes of two whole registers, which are numbered as if joined. */
  | { readonly name: "permute" };

type Memory =
  /** `(pointer)`, which may lie anywhere. */
  | { readonly name: "prefetch"; readonly isNear: boolean }
  /** `(pointer)`: how many elements lie before the next address that is a multiple of `length` elements, as an int32. */
  | { readonly name: "untilAligned"; readonly length: number }
  /** Optional. `(pointer, vector, wanted)`: a store that goes past the cache if it is `wanted` and aligned. */
  | { readonly name: "stream" }
  /** Optional. Shows other threads what has been streamed. */
  | { readonly name: "streamFence" }
  /** `(table, offsets)`: a gather whose offsets lie in memory, side by side. */
  | { readonly name: "loadEach" }
  /** Optional. `(pointer, value)`: how many of `length` elements, a cache line, are below the value, as an int32. */
  | { readonly name: "countBelow"; readonly orEqual: boolean; readonly length: number }
  /** `(pointer, first, bits)`: stores the int64 `first + b` for each set bit `b`, and gives their count. It spoils 32. */
  | { readonly name: "storePositions" }
  /** `(target, pitch, source, stride)`: copies a square of elements as they are, with its lines as columns. */
  | { readonly name: "transpose"; readonly side: number };

type Control =
  /** `(condition)`, which seldom holds. */
  | { readonly name: "unlikely" }
  /** Float64s of the launch: the steps of a row's longest loop, and the size from which an output is streamed. */
  | { readonly name: "launchSteps" | "streamedBytes" }
  /** `(rows)`: runs one of the kernel's tasks on this thread. */
  | { readonly name: "runTask"; readonly task: string }
  /**
   * `(rows, cycles)`: the same on as many threads as so many cycles pay for, over ranges that start at multiples of
   * `grain`. `evenly` asks for one range for each thread, since a range has a high fixed cost.
   */
  | { readonly name: "distribute"; readonly task: string; readonly grain: number; readonly evenly?: boolean };

export type SimdIntrinsic = Arithmetic | Memory | Control;
