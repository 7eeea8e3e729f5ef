// A transposition: a block takes a tile at a time, and reads what lies across it by way of shared memory.

import { bytesPerElement, type DType } from "../../../base/dtype.js";
import type { Tiled, TileShape } from "../../../codegen/analysis/tiles.js";
import { isLoop, type Loop } from "../../../kernel/kernel.js";
import { indexText, TYPE_NAMES } from "../../c-family/syntax.js";
import { accessesIn, mostPoints } from "./analysis.js";
import { BLOCK_THREADS, clamp } from "./geometry.js";
import type { Definition, InstructionText } from "./instructions.js";
import { affordableLanes, block, breakIf, counterType, locate, naturalWidth, packCount, renderSweep } from "./sweep.js";

const [LEAST_SIDE, MOST_SIDE] = [16, 64];
/** What a block's 48 KiB of shared memory has for the tiles. Search trees take the rest. */
const MOST_STAGED_BYTES = 20 * 1024;

/** A staged line is one element longer than the side, so that a column lies in different banks. */
export function tileShape(staged: readonly DType[]): TileShape {
  const bytes = staged.reduce((sum, dtype) => sum + bytesPerElement(dtype), 0);
  let side = MOST_SIDE;
  while (side > LEAST_SIDE && side * (side + 1) * bytes > MOST_STAGED_BYTES) side /= 2;
  return { side, elementStride: 1, lineStride: side + 1 };
}

export function renderTiles(text: InstructionText, { kernel, stagings, shape: { side } }: Tiled): string[] {
  const { axes, body } = kernel.body.find(isLoop) as Loop;
  const width = naturalWidth(text, axes, body, accessesIn(body));
  const packs = clamp(Math.min(side ** 2 / BLOCK_THREADS, affordableLanes(body)) / width, 1, 2);
  const [counter, counts] = [counterType(kernel.axes), kernel.axes.map((axis) => packCount(axis))];
  const start = `tiles = (${counter})${counts.join(" * ")}, own = blockIdx.x`;
  return [
    ...stagings.map(({ target, dtype }) => `__shared__ ${TYPE_NAMES[dtype]} ${target}[${side * (side + 1)}];`),
    ...block(`for (${counter} ${start}; own < tiles; own += gridDim.x)`, [
      ...locate(kernel.axes, "own", counts),
      ...kernel.body.flatMap((statement) => (isLoop(statement) ? [] : text.definition(statement as Definition))),
      ...stagings.map(({ target, source, origin, stride, lines, length }) => {
        const sizes = [origin, stride, lines, length].map((index) => indexText(index));
        return `stage_tile<${side}, ${BLOCK_THREADS}>(${target}, ${source}, ${sizes.join(", ")});`;
      }),
      "__syncthreads();",
      ...renderSweep(
        text,
        { axes, body, width, packs, workers: BLOCK_THREADS },
        { worker: "threadIdx.x", workers: `${BLOCK_THREADS}` },
      ),
      "__syncthreads();",
      ...breakIf(mostPoints(kernel.axes) <= 1),
    ]),
  ];
}
