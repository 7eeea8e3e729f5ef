// Renders a kernel as CUDA C, and says how to launch it.
//
// Its parameters are the buffers, the scalars, and then with checks the record of failures and the first site, and
// without them a record that stops it, or null. Any number of blocks will do: each strides over the rows.

import { inTiles, type Tiled } from "../../../codegen/analysis/tiles.js";
import { type Axis, type Instruction, isLoop, type Kernel, type Loop } from "../../../kernel/kernel.js";
import { instructionsIn } from "../../../kernel/queries.js";
import { TYPE_NAMES } from "../../c-family/syntax.js";
import type { Source } from "../modules.js";
import { accessesIn, mostPoints } from "./analysis.js";
import { BLOCK_THREADS, type BlockChoice, pointwiseBlock } from "./geometry.js";
import { InstructionText, isDefinition } from "./instructions.js";
import { renderLoop } from "./loops.js";
import { normalize, normalizeTiled } from "./normalize.js";
import { type Holding, shareLoops } from "./sharing.js";
import {
  block,
  breakIf,
  counterType,
  locate,
  naturalWidth,
  packCount,
  pointwisePacks,
  renderSweep,
  type Sweep,
} from "./sweep.js";
import { renderTiles, tileShape } from "./tiles.js";

export interface RenderedKernel extends Source {
  readonly chooseBlock: BlockChoice;
  readonly checks: boolean;
  /** Whether a block has work to do before its first row, so that there should be few. */
  readonly costlyStart: boolean;
  /** Whether it reads counts, so that the bound on its rows may be loose. */
  readonly isCounted: boolean;
}

/** The part of a kernel that comes after its prelude. */
interface Schedule {
  readonly lines: string[];
  readonly maxThreads: number;
  readonly chooseBlock: BlockChoice;
}

/** With fewer rows, one pack a thread does not yet fill a device. */
const MANY_ROWS = 2 ** 19;

function schedulePointwise(text: InstructionText, axes: readonly Axis[], body: readonly Instruction[]): Schedule {
  const width = naturalWidth(text, axes, body, accessesIn(body));
  const points = mostPoints(axes);
  const sweep = { axes, body, width, packs: points < MANY_ROWS ? 1 : pointwisePacks(axes, body, width) };
  if (points < Infinity) {
    const team = { worker: "threadIdx.x", workers: `${BLOCK_THREADS}`, team: "blockIdx.x", teams: "gridDim.x" };
    const chosen = pointwiseBlock(width * sweep.packs);
    const lines = renderSweep(text, { ...sweep, workers: BLOCK_THREADS }, team);
    return { lines, maxThreads: BLOCK_THREADS, chooseBlock: () => chosen };
  }
  // All blocks are one team, so a launch that turns out small can give each thread a single pack.
  const team = { worker: `blockIdx.x * ${BLOCK_THREADS} + threadIdx.x`, workers: `(u64)gridDim.x * ${BLOCK_THREADS}` };
  const [few, many] = [pointwiseBlock(width), pointwiseBlock(width * sweep.packs)];
  const chooseBlock: BlockChoice = (rows) => (rows < MANY_ROWS ? few : many);
  return { lines: renderSweep(text, sweep, team), maxThreads: BLOCK_THREADS, chooseBlock };
}

function scheduleTiles(text: InstructionText, tiled: Tiled): Schedule {
  const chosen = pointwiseBlock(tiled.shape.side ** 2 / BLOCK_THREADS);
  return { lines: renderTiles(text, tiled), maxThreads: chosen.x, chooseBlock: () => chosen };
}

/** All threads of a group run the row's own instructions, and the first has its effects. */
function renderRow(text: InstructionText, { body }: Kernel, sweepOf: (loop: Loop) => Sweep): string[] {
  const loaded = new Set<string>();
  return body.flatMap((statement) => {
    if (isLoop(statement)) return renderLoop(text, statement, sweepOf(statement));
    if (statement.kind === "load") loaded.add(statement.buffer);
    if (isDefinition(statement)) return [text.definition(statement)];
    const overwrites = statement.kind === "store" && loaded.has(statement.buffer);
    return [...(overwrites ? ["__syncthreads();"] : []), text.effect(statement, "active && group.worker == 0")];
  });
}

/** The row as it is held in registers if it fills more than half of them, and otherwise as `general` has it. */
function heldIfItFits(
  text: InstructionText,
  kernel: Kernel,
  { length, packing }: Holding,
  general: string[],
): string[] {
  const [isWhole, lanes] = [`(${length} & ${packing.width - 1}) == 0`, packing.packs * packing.width];
  return [
    ...block(`if (${isWhole} && ${length} <= ${lanes} * group.size && ${length} > ${lanes / 2} * group.size)`, [
      `__builtin_assume(${isWhole});`,
      ...renderRow(text, kernel, (loop) => ({ ...loop, ...packing })),
    ]),
    ...block("else", general),
  ];
}

/** A group of threads takes each row. Groups past the last repeat it without effects, so that all reach every barrier. */
function scheduleRows(text: InstructionText, kernel: Kernel): Schedule {
  const { across, fixed, holding, maxThreads, chooseBlock, packingOf } = shareLoops(
    text,
    kernel.axes,
    kernel.body.filter(isLoop),
  );
  const axes = across ? [...kernel.axes.filter((axis) => axis !== across), across] : kernel.axes;
  const general = renderRow(text, kernel, (loop) => ({ ...loop, ...packingOf(loop), workers: fixed?.x }));
  const row = holding ? heldIfItFits(text, kernel, holding, general) : general;

  const counter = counterType(axes);
  const counts = axes.map((axis) => packCount(axis));
  const group = across
    ? "along_y(blockDim.y, blockDim.x)"
    : `along_x(${fixed?.x ?? "blockDim.x"}, ${fixed?.y ?? "blockDim.y"})`;
  const slotsOf = (blocks: string): string => `(${counter})${blocks} * group.slots`;
  const lines = [
    `const Group group = Group::${group};`,
    `const ${counter} rows = (${counter})${counts.join(" * ")};`,
    ...block(`for (${counter} first = ${slotsOf("blockIdx.x")}; first < rows; first += ${slotsOf("gridDim.x")})`, [
      "const bool active = group.slot == 0 || first + group.slot < rows;",
      `const ${counter} row = active ? first + group.slot : rows - 1;`,
      ...locate(axes, "row", counts),
      ...row,
      ...breakIf(mostPoints(axes) <= (fixed?.y ?? 1)),
    ]),
  ];
  return { lines, maxThreads, chooseBlock };
}

export function renderKernel(original: Kernel): RenderedKernel {
  const tiled = normalizeTiled(inTiles(original, tileShape));
  const kernel = tiled?.kernel ?? normalize(original);
  const text = new InstructionText(kernel, tiled?.stagings);
  const instructions = instructionsIn(kernel.body);
  const checks = instructions.some(({ kind }) => kind === "check");
  const parameters = [
    ...kernel.buffers.map(
      ({ name, dtype, written }) => `${written ? "" : "const "}${TYPE_NAMES[dtype]}* __restrict__ ${name}`,
    ),
    ...kernel.scalars.map(({ name, type }) => `const ${type === "index" ? "i64" : "f64"} ${name}`),
    ...(checks ? ["Failure* failure", "const i64 first_site"] : ["const Failure* gate"]),
  ];
  const gate = checks ? [] : ["if (has_failed(gate)) return;"];
  const prelude = kernel.prelude.map((definition) => text.definition(definition));
  const { lines, maxThreads, chooseBlock } = tiled
    ? scheduleTiles(text, tiled)
    : kernel.body.some(isLoop)
      ? scheduleRows(text, kernel)
      : schedulePointwise(text, kernel.axes, instructions);
  return {
    text: block(`(${parameters.join(", ")})`, [...gate, ...prelude, ...text.trees, ...lines]).join("\n"),
    definitions: text.definitions,
    maxThreads,
    chooseBlock,
    checks,
    costlyStart: text.trees.length > 0,
    isCounted: kernel.prelude.some(({ kind }) => kind === "load"),
  };
}
