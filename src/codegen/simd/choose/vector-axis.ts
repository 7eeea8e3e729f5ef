// Chooses what the lanes of a vector are, rows or the steps of their loops, by a rough count of cycles.

import { STEP_COSTS, scalarCycles, VECTOR_CYCLES } from "../../../kernel/costs.js";
import { type Axis, type Instruction, isLoop, type Kernel, type Loop, type Statement } from "../../../kernel/kernel.js";
import { constantOf, instructionsIn } from "../../../kernel/queries.js";
import { Uniformity } from "../../analysis/uniformity.js";
import { isElementary } from "../../math/elementary.js";
import type { Restructured } from "../restructure.js";
import { isScalarized, type SimdTarget, type Vectorization } from "../schedule.js";
import { loadsFurtherOn, loadsOfNextRow, loadsOfNextTile } from "./prefetches.js";
import { chooseVectorLoop } from "./vector-loop.js";

/** What an extent is taken to be when it is not known. */
const TYPICAL_EXTENT = 256;

function vectorCycles(instruction: Instruction, uniformity: Uniformity, lanes: number): number {
  const scalar = scalarCycles(instruction);
  if (uniformity.isUniform(instruction)) return scalar;
  switch (instruction.kind) {
    case "load":
    case "store":
      return VECTOR_CYCLES.access * (uniformity.patternOf(instruction.index).kind === "contiguous" ? 1 : lanes);
    case "index":
      return scalar * lanes;
    case "search":
      return VECTOR_CYCLES.searchPerLane * lanes;
    case "apply": {
      const { op, type } = instruction;
      return isScalarized(op) && !isElementary(op, type) ? scalar * lanes : scalar;
    }
    default:
      return scalar;
  }
}

/** Leaves out the loops among `statements`. */
const cyclesOf = (statements: readonly Statement[], each: (instruction: Instruction) => number): number =>
  statements.reduce((sum, statement) => sum + (isLoop(statement) ? 0 : each(statement)), 1);

const typicalExtent = (axis: Axis): number => Math.max(1, constantOf(axis.extent) ?? TYPICAL_EXTENT);

/** The vectors that it takes to cover one point of `axis`, the unused lanes of the last included. */
const vectorsPerPoint = (axis: Axis, lanes: number): number =>
  Math.ceil(typicalExtent(axis) / lanes) / typicalExtent(axis);

export function alongLoops(restructured: Restructured, target: SimdTarget): Vectorization {
  const { kernel, stagings, tile } = restructured;
  let row = cyclesOf(kernel.body, scalarCycles);
  const chosen = kernel.body.filter(isLoop).map((loop) => {
    const axis = loop.axes[loop.axes.length - 1];
    const uniformity = new Uniformity(axis.name, loop.body);
    const vectors = chooseVectorLoop(restructured, target, { axis, uniformity, loop });
    const body = cyclesOf(loop.body, (instruction) => vectorCycles(instruction, uniformity, vectors.lanes));
    const cycles = (body + VECTOR_CYCLES.loop) * vectorsPerPoint(axis, vectors.lanes) + STEP_COSTS[loop.kind].cycles;
    if (loop.kind === "reduce") row += loop.reductions.length * VECTOR_CYCLES.fold * Math.log2(vectors.lanes);
    return { loop, uniformity, vectors, cycles };
  });

  // Memory would stand idle while a staged tile is written out, so the next is fetched meanwhile. Likewise a row comes
  // from memory in its first loop, and if a later one has more to compute, that one fetches the next row.
  const [longest] = chosen.toSorted((a, b) => b.cycles - a.cycles);
  const prefetchesOf = ({ loop, uniformity }: typeof longest) => {
    if (tile && stagings.length > 0) return loadsOfNextTile(stagings, tile, loop);
    if (loop !== chosen[0].loop) return loadsOfNextRow(kernel, loop, uniformity);
    return loadsFurtherOn(kernel, [...kernel.axes, ...loop.axes], loop.body, uniformity);
  };
  return {
    loops: chosen.map((each) => ({ ...each.vectors, prefetches: each === longest ? prefetchesOf(each) : [] })),
    cycles: { row, steps: chosen.map(({ cycles }) => cycles) },
  };
}

/** Running a vector of rows one statement at a time must not reorder the accesses to any element. */
function keepsOrder({ buffers, body }: Kernel, uniformity: Uniformity): boolean {
  const accesses = instructionsIn(body).filter((instruction) => "buffer" in instruction);
  return buffers.every(({ name, written }) => {
    const indices = accesses.filter(({ buffer }) => buffer === name).map(({ index }) => index);
    if (!written || indices.length <= 1) return true;
    const isOneIndex = new Set(indices.map((index) => JSON.stringify(index))).size === 1;
    return isOneIndex && uniformity.patternOf(indices[0]).kind === "contiguous";
  });
}

/** Gives nothing if neighbouring rows can't run in step. */
function alongRows(restructured: Restructured, target: SimdTarget): Vectorization | undefined {
  const { kernel } = restructured;
  const { axes, body } = kernel;
  const axis = axes.at(-1);
  if (axis === undefined) return undefined;
  const uniformity = new Uniformity(axis.name, body);
  const loops = body.filter(isLoop);
  const isRagged = (loop: Loop): boolean =>
    loop.axes.some(({ extent }) => uniformity.patternOf(extent).kind !== "uniform");
  if (loops.some((loop) => loop.kind === "compact" || isRagged(loop))) return undefined;
  if (kernel.collides && !keepsOrder(kernel, uniformity)) return undefined;

  const prefetches = loadsFurtherOn(kernel, axes, body, uniformity);
  const rows = { ...chooseVectorLoop(restructured, target, { axis, uniformity }), prefetches };
  const inVectors = (statements: readonly Statement[]): number =>
    cyclesOf(statements, (instruction) => vectorCycles(instruction, uniformity, rows.lanes));
  const stepCycles = (loop: Loop): number =>
    loop.kind === "scan"
      ? inVectors([...loop.body, { ...loop, kind: "store", combiner: undefined }]) + STEP_COSTS.scan.cycles
      : inVectors(loop.body) + VECTOR_CYCLES.loop;
  const share = vectorsPerPoint(axis, rows.lanes);
  return { rows, loops: [], cycles: { row: inVectors(body) * share, steps: loops.map((l) => stepCycles(l) * share) } };
}

export function alongBestAxis(restructured: Restructured, target: SimdTarget): Vectorization {
  const [steps, rows] = [alongLoops(restructured, target), alongRows(restructured, target)];
  if (rows === undefined) return steps;
  const lengths = restructured.kernel.body
    .filter(isLoop)
    .map(({ axes }) => axes.reduce((product, axis) => product * typicalExtent(axis), 1));
  const typical = ({ cycles }: Vectorization): number =>
    cycles.steps.reduce((sum, step, position) => sum + lengths[position] * step, cycles.row);
  return lengths.length === 0 || typical(rows) < typical(steps) ? rows : steps;
}
