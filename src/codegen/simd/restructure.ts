// Applies the part of a schedule that the kernel IR can express itself: tiles, and reuse through scratch memory.

import type { DType } from "../../base/dtype.js";
import {
  type Axis,
  type Instruction,
  isLoop,
  type Kernel,
  type Loop,
  type Name,
  type Statement,
} from "../../kernel/kernel.js";
import { instructionsIn } from "../../kernel/queries.js";
import type { ValueType } from "../../kernel/scalar-ops.js";
import { inOrderOfSources, inTiles, type Staging, type TileShape } from "../analysis/tiles.js";
import { narrowIndices } from "../legalize/narrow.js";
import type { Reuse, Structure } from "./schedule.js";

/** A buffer in the memory that each thread has to itself. */
export interface ScratchBuffer {
  readonly name: Name;
  readonly dtype: DType;
  readonly length: number;
}

const ONCE: Axis = { name: "$once", extent: [{ coefficient: 1, factors: [] }] };

const mapLoops = (kernel: Kernel, map: (loop: Loop) => Statement): Kernel => ({
  ...kernel,
  body: kernel.body.map((statement) => (isLoop(statement) ? map(statement) : statement)),
});

const keptName = (position: number): Name => `$kept${position}`;

function withReuse(loop: Loop, reuse: readonly Reuse[]): Loop {
  const index = [{ coefficient: 1, factors: [loop.axes[0].name] }];
  const body = loop.body.map((instruction): Instruction => {
    if (!("type" in instruction)) return instruction;
    const { name, type } = instruction;
    const position = reuse.findIndex(({ repeats }) => repeats.includes(name));
    return position < 0 ? instruction : { kind: "load", name, type, buffer: keptName(position), index };
  });
  for (const [position, { value }] of reuse.entries()) {
    if (loop.body.some((each) => "name" in each && each.name === value))
      body.push({ kind: "store", buffer: keptName(position), index, value });
  }
  return { ...loop, body };
}

/** A kernel in some structure, with the types of its names. Each of its loops has an axis. */
export class Restructured {
  readonly kernel: Kernel;
  readonly tile: TileShape | undefined;
  readonly stagings: readonly Staging[];
  readonly scratch: readonly ScratchBuffer[];
  readonly #types = new Map<Name, ValueType>();
  readonly #dtypes: ReadonlyMap<Name, DType>;

  constructor(given: Kernel, { tile, reuse }: Structure) {
    const plain = mapLoops(narrowIndices(given), (loop) => (loop.axes.length > 0 ? loop : { ...loop, axes: [ONCE] }));
    const tiled = tile && inTiles(plain, () => tile);
    const { kernel, stagings } = tiled ? inOrderOfSources(tiled) : { kernel: plain, stagings: [] };
    this.kernel = reuse.length > 0 ? mapLoops(kernel, (loop) => withReuse(loop, reuse)) : kernel;
    this.tile = tiled?.shape;
    this.stagings = stagings;

    for (const { name, type } of kernel.scalars) if (type !== "index") this.#types.set(name, type);
    for (const each of [...kernel.prelude, ...instructionsIn(kernel.body)])
      if ("type" in each) this.#types.set(each.name, each.type);
    for (const loop of kernel.body)
      if (loop.kind === "reduce") for (const { name, type } of loop.reductions) this.#types.set(name, type);

    const tileLength = tile ? tile.side * tile.elementStride : 0;
    this.scratch = [
      ...stagings.map(({ target, dtype }) => ({ name: target, dtype, length: tileLength })),
      ...reuse.map(({ value, length }, position) => ({ name: keptName(position), dtype: this.typeOf(value), length })),
    ];
    this.#dtypes = new Map([...kernel.buffers, ...this.scratch].map(({ name, dtype }) => [name, dtype]));
  }

  /** Indices count as int64. */
  typeOf(name: Name): ValueType {
    return this.#types.get(name) ?? "int64";
  }

  dtypeOf(buffer: Name): DType {
    return this.#dtypes.get(buffer) as DType;
  }
}
