// A transposition uses one element of each line of memory that it fetches. In tiles it uses the rest before they are gone.
// Each row of such a kernel becomes a tile, and an operand that lies across the tile is first *staged* in fast memory.

import type { DType } from "../../base/dtype.js";
import {
  type Axis,
  type Index,
  type IndexDefinition,
  type Instruction,
  isLoop,
  type Kernel,
  type Load,
  type Loop,
  type Name,
  type Term,
} from "../../kernel/kernel.js";
import { constantOf, instructionsIn, namesIn, strideAlong } from "../../kernel/queries.js";

/** Lines shorter than this share their memory with their neighbours anyway. */
const SHORTEST = 32;

const MOST_STAGED = 8;

/** What is staged before each tile: `lines` runs of `length` elements, which start `stride` apart from `origin` on. */
export interface Staging {
  readonly target: Name;
  readonly dtype: DType;
  readonly source: Name;
  readonly origin: Index;
  readonly stride: Index;
  readonly lines: Index;
  readonly length: Index;
}

/** The side of the tiles, and how far apart a staged tile holds neighbours along a line and across lines. */
export interface TileShape {
  readonly side: number;
  readonly elementStride: number;
  readonly lineStride: number;
}

export interface Tiled {
  /** Its body ends with one `map`, over a tile. */
  readonly kernel: Kernel;
  readonly stagings: readonly Staging[];
  readonly shape: TileShape;
}

const term = (coefficient: number, ...factors: Name[]): Term => ({ coefficient, factors });

/** The name of the axis that counts the tiles along `axis`. */
const tileOf = ({ name }: Axis): Name => `$tile_${name}`;

/** Whether `index` is contiguous along `across`, and strided along `last`. */
function crosses(index: Index, across: Axis, last: Axis): boolean {
  const stride = constantOf(strideAlong(index, last.name));
  return stride !== 0 && stride !== 1 && constantOf(strideAlong(index, across.name)) === 1;
}

/** The two axes that a pointwise kernel transposes, if it does. The second is the kernel's last. */
function transposedAxes({ axes, body, collides }: Kernel): [across: Axis, last: Axis] | undefined {
  const isLong = ({ extent }: Axis): boolean => (constantOf(extent) ?? Infinity) >= SHORTEST;
  const last = axes.at(-1);
  if (collides || body.some(isLoop) || !last || !isLong(last)) return undefined;
  const indices = instructionsIn(body).flatMap((access) => ("buffer" in access ? [access.index] : []));
  const across = axes.find((axis) => isLong(axis) && indices.some((index) => crosses(index, axis, last)));
  return across && [across, last];
}

/** Counts `axis` from the start of its tile. */
function shift(index: Index, axis: Axis, side: number): Index {
  return index.flatMap(({ coefficient, factors }) =>
    factors.reduce(
      (terms, factor) =>
        terms.flatMap((so) => [
          ...(factor === axis.name ? [term(so.coefficient * side, ...so.factors, tileOf(axis))] : []),
          term(so.coefficient, ...so.factors, factor),
        ]),
      [term(coefficient)],
    ),
  );
}

function mapIndices(instruction: Instruction, map: (index: Index) => Index): Instruction {
  if (instruction.kind === "index") return { ...instruction, operands: instruction.operands.map(map) };
  if (instruction.kind === "search")
    return { ...instruction, index: map(instruction.index), length: map(instruction.length) };
  if (instruction.kind === "inRange" && instruction.extent) {
    return { ...instruction, index: map(instruction.index), extent: map(instruction.extent) };
  }
  return "index" in instruction ? { ...instruction, index: map(instruction.index) } : instruction;
}

/** The body of a pointwise kernel, with `axes` counted within square tiles of `side`. */
const bodyInTiles = ({ body }: Kernel, axes: readonly Axis[], side: number): Instruction[] =>
  instructionsIn(body).map((instruction) =>
    mapIndices(instruction, (index) => axes.reduce((shifted, axis) => shift(shifted, axis, side), index)),
  );

/** The loads that read a whole tile across. */
function stagedLoads(kernel: Kernel, across: Axis, last: Axis): Load[] {
  const body = instructionsIn(kernel.body);
  const defined = new Set(body.flatMap((instruction) => ("name" in instruction ? instruction.name : [])));
  const isPlain = (index: Index): boolean =>
    !namesIn(index).some((name) => defined.has(name)) &&
    !namesIn(strideAlong(index, last.name)).some((name) => name === last.name || name === across.name);
  const isWritten = (buffer: Name) => kernel.buffers.some(({ name, written }) => written && name === buffer);
  return body
    .filter((instruction) => instruction.kind === "load")
    .filter(
      ({ guard, buffer, index }) => !guard && !isWritten(buffer) && crosses(index, across, last) && isPlain(index),
    )
    .slice(0, MOST_STAGED);
}

/** How many tiles lie along `axis`, and how long the present one is, with the definitions that those need. */
function divide(axis: Axis, side: number) {
  const whole = (constantOf(axis.extent) ?? Number.NaN) / side;
  if (Number.isInteger(whole)) return { count: [term(whole)], length: [term(side)], before: [], inRow: [] };
  const define = (name: Name, op: "quotient" | "min", operand: Index): IndexDefinition[] => [
    { kind: "index", name, op, operands: [operand, [term(side)]] },
  ];
  const [count, length] = [`$tiles_${axis.name}`, `$side_${axis.name}`];
  const isKnown = !Number.isNaN(whole);
  return {
    count: [isKnown ? term(Math.ceil(whole)) : term(1, count)],
    length: [term(1, length)],
    before: isKnown ? [] : define(count, "quotient", [...axis.extent, term(side - 1)]),
    inRow: define(length, "min", [...axis.extent, term(-side, tileOf(axis))]),
  };
}

/** Gives nothing unless `kernel` transposes. `shapeFor` is told the dtypes of what is staged. */
export function inTiles(kernel: Kernel, shapeFor: (staged: readonly DType[]) => TileShape): Tiled | undefined {
  const tiled = transposedAxes(kernel);
  if (tiled === undefined) return undefined;
  const [across, last] = tiled;
  const dtypeOf = ({ buffer }: Load) => kernel.buffers.find(({ name }) => name === buffer)?.dtype as DType;
  const staged = stagedLoads(kernel, across, last);
  const shape = shapeFor(staged.map(dtypeOf));
  const parts = tiled.map((axis) => divide(axis, shape.side));

  const stagings: Staging[] = [];
  const body = bodyInTiles(kernel, tiled, shape.side).map((load): Instruction => {
    if (load.kind !== "load" || !staged.some(({ name }) => name === load.name)) return load;
    const target = `$staged_${stagings.length}`;
    stagings.push({
      target,
      dtype: dtypeOf(load),
      source: load.buffer,
      origin: load.index.filter(({ factors }) => !tiled.some(({ name }) => factors.includes(name))),
      stride: strideAlong(load.index, last.name),
      lines: parts[1].length,
      length: parts[0].length,
    });
    return {
      ...load,
      buffer: target,
      index: [term(shape.elementStride, across.name), term(shape.lineStride, last.name)],
    };
  });

  const inTile = tiled.map(({ name }, i) => ({ name, extent: parts[i].length }));
  return {
    kernel: {
      ...kernel,
      prelude: [...kernel.prelude, ...parts.flatMap(({ before }) => before)],
      axes: kernel.axes.map((axis) =>
        tiled.includes(axis) ? { name: tileOf(axis), extent: parts[tiled.indexOf(axis)].count } : axis,
      ),
      body: [...parts.flatMap(({ inRow }) => inRow), { kind: "map", axes: inTile, body }],
    },
    stagings,
    shape,
  };
}

/** Reorders tiles so that each follows the one before it in the memory of what is staged. */
export function inOrderOfSources(tiled: Tiled): Tiled {
  const { kernel, stagings } = tiled;
  if (stagings.length === 0) return tiled;
  const [across] = (kernel.body.find(isLoop) as Loop).axes;
  const isAcross = ({ name }: Axis): number => Number(name === tileOf(across));
  return { ...tiled, kernel: { ...kernel, axes: kernel.axes.toSorted((a, b) => isAcross(a) - isAcross(b)) } };
}
