// Copies of a convolution's operands whose channels can be read in vectors, and partial sums that lie the same way.

import { bytesPerElement, type DType, workingType } from "../../../../base/dtype.js";
import { roundUp } from "../../../../base/numbers.js";
import PACKING from "../../native/convolution-packing.cu.js";
import { TARGET } from "../../target.js";
import { exactGrid, type KernelFile, THREADS, template } from "../library.js";
import type { Pointer, Script, ScriptField, ScriptLaunch } from "../script.js";
import {
  CHANNEL,
  counted,
  divisorFields,
  FIRST_AXIS,
  GROUP,
  OUTER,
  productOf,
  tensorFields,
  type View,
  vectorOf,
} from "./geometry.js";

/** A thread of `merge` adds about so many partial sums. */
const SUMS_PER_THREAD = 4;
/** As in native/convolution-packing.cu. */
const RUN = 16;

export const packingFile = template(PACKING, (dtype: DType, rank: number) => ({ DTYPE: dtype, RANK: rank }));

/** How the last axis is packed: `pixels` of them `pitch` elements apart, of which the first `before` are zeros. */
export interface Line {
  readonly pitch: number;
  readonly before: number;
  readonly pixels: number;
  /** For a weight whose groups are taken so many at a time, as one that is zero between them. */
  readonly bundle?: number;
}

/** The line in which each pixel starts at a vector. */
export const plainLine = ({ dtype, shape }: View, bundle = 1): Line => ({
  pitch: roundUp(bundle * shape[CHANNEL], vectorOf(dtype)),
  before: 0,
  pixels: shape[shape.length - 1],
  bundle,
});

/** `view` in the packed form of native/convolution-packing.cu. */
export class Packing {
  /** The sizes after the groups. The last is a line's vectors. */
  readonly #sizes: number[];
  readonly #vectors: number;
  readonly #spread: number;
  /** One for each vector, and some idle ones. */
  readonly #threads: number;

  constructor(
    readonly view: View,
    readonly line = plainLine(view),
  ) {
    const { dtype, shape, strides } = view;
    this.#sizes = [
      shape[OUTER],
      ...shape.slice(FIRST_AXIS, -1),
      Math.ceil((line.pixels * line.pitch) / vectorOf(dtype)),
    ];
    this.#vectors = counted(shape[GROUP] * productOf(this.#sizes));
    this.#spread = strides[CHANNEL] === 1 ? 1 : Math.max(Math.ceil(line.pitch / vectorOf(dtype)), 1);
    this.#threads = roundUp(this.#vectors, RUN * this.#spread);
  }

  copy(script: Script): View {
    const slot = script.scratch(this.#vectors * TARGET.vectorBytes);
    if (this.#vectors > 0) script.launch(this.#packInto(slot));
    return this.#viewOf(slot);
  }

  /** The same for a weight, whose copy is kept while it stays unchanged. */
  keptCopy(script: Script): View {
    if (this.#vectors === 0) return this.copy(script);
    const { dtype, slot, offset, shape, strides } = this.view;
    const key = `packed ${dtype} ${offset} ${shape} ${strides} ${Object.values(this.line)}`;
    return this.#viewOf(script.derived(slot, key, this.#vectors * TARGET.vectorBytes, (to) => this.#packInto(to)));
  }

  /** Adds up into the view the `splits` packed tensors of partial sums that the launch of `fill` leaves. */
  merge(script: Script, splits: number, fill: (partialSums: Pointer) => ScriptLaunch): void {
    const { dtype } = this.view;
    const count = this.#vectors * vectorOf(dtype);
    const partialSums = { slot: script.scratch(splits * count * bytesPerElement(workingType(dtype))), offset: 0 };
    if (splits > 0) script.launch(fill({ ...partialSums, isWritten: true }));
    let width = THREADS;
    while (width > 1 && (THREADS / width) * SUMS_PER_THREAD < splits) width /= 2;
    const grid = { blocks: Math.ceil(this.#threads / width), x: width, y: THREADS / width };
    script.launch({ file: this.#file(), name: "merge", grid, fields: [...this.#fields(true), partialSums, splits] });
  }

  #packInto(slot: number): ScriptLaunch {
    const fields = [...this.#fields(false), { slot, offset: 0, isWritten: true }];
    return { file: this.#file(), name: "pack", grid: exactGrid(this.#threads / THREADS), fields };
  }

  #viewOf(slot: number): View {
    const { dtype, shape } = this.view;
    const [group, outer, ...others] = this.#sizes.map((_, i) => productOf(this.#sizes.slice(i)) * vectorOf(dtype));
    const strides = [outer, group * (this.line.bundle ?? 1), 1, ...others, this.line.pitch];
    return { dtype, slot, offset: 0, shape: shape.with(-1, this.line.pixels), strides };
  }

  #file(): KernelFile {
    return packingFile(this.view.dtype, this.view.shape.length - FIRST_AXIS);
  }

  #fields(isWritten: boolean): ScriptField[] {
    const [{ shape }, { pitch, before, bundle = 1 }] = [this.view, this.line];
    const divisors = [...this.#sizes, pitch].flatMap(divisorFields);
    return [
      ...tensorFields({ ...this.view, isWritten }),
      ...divisors,
      before,
      shape[shape.length - 1],
      shape[CHANNEL],
      ...divisorFields(bundle),
      ...divisorFields(this.#spread),
      this.#vectors,
    ];
  }
}

/** `view` if it `suits`, and otherwise a packed copy. */
export const packedUnless = (script: Script, view: View, suits: (view: View) => boolean): View =>
  suits(view) ? view : new Packing(view).copy(script);
