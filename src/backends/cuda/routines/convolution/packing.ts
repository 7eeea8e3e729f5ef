// Copies of a convolution's operands whose channels can be read in vectors, and partial sums that lie the same way.

import { bytesPerElement, type DType, workingType } from "../../../../base/dtype.js";
import type { Memory } from "../../../../device/backend.js";
import { addressOf } from "../../gpu.js";
import PACKING from "../../native/convolution-packing.cu.js";
import { TARGET } from "../../target.js";
import { exactGrid, gridOf, type Launches, THREADS, template } from "../library.js";
import {
  CHANNEL,
  counted,
  divisorFields,
  FIRST_AXIS,
  GROUP,
  OUTER,
  productOf,
  roundUp,
  tensorFields,
  type View,
  vectorOf,
} from "./geometry.js";

/** A thread of `merge` adds about so many partial sums. */
const SUMS_PER_THREAD = 8;
/** As in native/convolution-packing.cu. */
const RUN = 16;

export const packingFile = template(PACKING, (dtype: DType, rank: number) => ({ DTYPE: dtype, RANK: rank }));

/** How the last axis is packed: `pixels` of them `pitch` elements apart, of which the first `before` are zeros. */
export interface Line {
  readonly pitch: number;
  readonly before: number;
  readonly pixels: number;
}

/** The line in which each pixel starts at a vector. */
export const plainLine = ({ dtype, shape }: View): Line => ({
  pitch: roundUp(shape[CHANNEL], vectorOf(dtype)),
  before: 0,
  pixels: shape[shape.length - 1],
});

/** `view` in the packed form of native/convolution-packing.cu. */
export class Packing {
  /** The sizes after the groups. The last is a line's vectors. */
  readonly #sizes: number[];
  readonly vectors: number;

  constructor(
    readonly view: View,
    readonly line = plainLine(view),
  ) {
    const { dtype, shape } = view;
    this.#sizes = [
      shape[OUTER],
      ...shape.slice(FIRST_AXIS, -1),
      Math.ceil((line.pixels * line.pitch) / vectorOf(dtype)),
    ];
    this.vectors = counted(shape[GROUP] * productOf(this.#sizes));
  }

  /** Lends the packed copy to `use`. */
  withCopy(library: Launches, use: (packed: View) => void): void {
    library.withScratch(this.vectors * TARGET.vectorBytes, (memory) => {
      this.#fill(library, memory);
      use(this.#viewOf(memory));
    });
  }

  /** The same for a weight, whose copy is kept while it stays unchanged. */
  withKeptCopy(library: Launches, use: (packed: View) => void): void {
    const [key, bytes] = [`packed ${this.view.dtype} ${this.#fields()}`, this.vectors * TARGET.vectorBytes];
    const kept = library.derived(this.view.memory, key, bytes, (memory) => this.#fill(library, memory));
    if (kept) use(this.#viewOf(kept));
    else this.withCopy(library, use);
  }

  /** Lends `fill` room for `splits` packed tensors of partial sums, and then adds them up into the view. */
  mergeFrom(library: Launches, splits: number, fill: (partialSums: Memory) => void): void {
    const { dtype, memory } = this.view;
    const count = this.vectors * vectorOf(dtype);
    library.withScratch(splits * count * bytesPerElement(workingType(dtype)), (partialSums) => {
      if (splits > 0) fill(partialSums);
      let width = THREADS;
      while (width > 8 && (THREADS / width) * SUMS_PER_THREAD < splits) width /= 2;
      const fields = [...this.#fields(), addressOf(partialSums), splits];
      const grid = { ...gridOf(1, width), blocks: Math.ceil(count / width) };
      library.launch(this.#file(), "merge", grid, fields, { reads: [partialSums], writes: [memory] });
    });
  }

  #fill(library: Launches, packed: Memory): void {
    if (this.vectors === 0) return;
    const { dtype, memory, strides } = this.view;
    const spread = strides[CHANNEL] === 1 ? 1 : Math.ceil(this.line.pitch / vectorOf(dtype));
    const fields = [...this.#fields(), addressOf(packed), ...divisorFields(spread)];
    const grid = exactGrid(roundUp(this.vectors, RUN * spread) / THREADS);
    library.launch(this.#file(), "pack", grid, fields, { reads: [memory], writes: [packed] });
  }

  #viewOf(memory: Memory): View {
    const { dtype, shape } = this.view;
    const [group, outer, ...others] = this.#sizes.map((_, i) => productOf(this.#sizes.slice(i)) * vectorOf(dtype));
    const strides = [outer, group, 1, ...others, this.line.pitch];
    return { dtype, memory, address: addressOf(memory), shape: shape.with(-1, this.line.pixels), strides };
  }

  #file() {
    return packingFile(this.view.dtype, this.view.shape.length - FIRST_AXIS);
  }

  #fields(): number[] {
    const [{ shape }, { pitch, before }] = [this.view, this.line];
    const divisors = [...this.#sizes, pitch].flatMap(divisorFields);
    return [...tensorFields(this.view), ...divisors, before, shape[shape.length - 1], shape[CHANNEL], this.vectors];
  }
}

/** Calls `use` with `view` if it `suits`, and otherwise with a packed copy. */
export function withVectors(
  library: Launches,
  view: View,
  suits: (view: View) => boolean,
  use: (view: View) => void,
): void {
  if (suits(view)) use(view);
  else new Packing(view).withCopy(library, use);
}
