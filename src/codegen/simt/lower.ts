// Lowers a kernel to the low IR of one GPU thread, as its schedule says.

import { isLoop, type Kernel, type Loop } from "../../kernel/kernel.js";
import { instructionsIn } from "../../kernel/queries.js";
import { inTiles, type Staging } from "../analysis/tiles.js";
import { add, cast, mul, pointer, typeOf, variable } from "../low/expressions.js";
import type { Subroutine } from "../low/ir.js";
import { maxThreadsOf } from "./geometry.js";
import { normalize } from "./normalize.js";
import { lowerRows } from "./rows.js";
import type { PointwiseSchedule, Schedule, TiledSchedule } from "./schedule.js";
import { localName, Scope } from "./scope.js";
import { lowerStridedLoop, Places } from "./strided-loop.js";
import { BLOCK, BLOCKS, stride, THREAD, uint32 } from "./threads.js";
import { stageTile } from "./vectors.js";

function lowerPointwise(scope: Scope, schedule: PointwiseSchedule): void {
  const { axes, body } = scope.kernel;
  const size = maxThreadsOf(schedule);
  const threads =
    schedule.group === "block"
      ? { size: uint32(size), member: THREAD.x, acrossBlocks: true }
      : { size: mul(cast(BLOCKS, "uint64"), size), member: add(mul(BLOCK, size), THREAD.x) };
  lowerStridedLoop(scope, { axes, body: instructionsIn(body), ...schedule.loop }, threads);
}

/** The rows of the scope's kernel are its tiles. */
function lowerTiles(scope: Scope, schedule: TiledSchedule, stagings: readonly Staging[]): void {
  const { out, kernel } = scope;
  const { tile, target } = schedule;
  const threads = maxThreadsOf(schedule);
  const stage = ({ target: name, dtype, source, ...sizes }: Staging): void => {
    const length = (tile.side - 1) * (tile.elementStride + tile.lineStride) + 1;
    const staged = scope.bindBuffer(name, scope.shared(localName(name), dtype, length));
    const place = [sizes.origin, sizes.stride].map((index) => scope.index(index));
    const extents = [sizes.lines, sizes.length].map((index) => cast(scope.index(index), "uint32"));
    const operands = [pointer(staged), pointer(scope.buffer(source)), ...place, ...extents];
    out.call(stageTile(dtype, tile, threads, target.vectorBytes), ...operands);
  };
  const tiles = new Places(scope, kernel.axes);
  const [start, step] = [BLOCK, BLOCKS].map((blocks) => cast(blocks, tiles.counter));
  const range = { start, step, end: tiles.count, hasOneIteration: scope.ranges.mostPoints(kernel.axes) <= 1 };
  stride(out, variable("tile", typeOf(tiles.counter)), range, (own) => {
    tiles.locate(own);
    for (const statement of kernel.body) if ("name" in statement) scope.define(statement);
    stagings.forEach(stage);
    out.add({ kind: "barrier" });
    const inTile = kernel.body.find(isLoop) as Loop;
    lowerStridedLoop(scope, { ...inTile, ...schedule.loop }, { size: uint32(threads), member: THREAD.x });
    out.add({ kind: "barrier" });
  });
}

/** The result's parameters are the kernel's buffers and then its scalars. */
export function lower(original: Kernel, schedule: Schedule): Subroutine {
  const tiled = schedule.kind === "tiled" ? inTiles(original, () => schedule.tile) : undefined;
  const kernel = normalize(tiled?.kernel ?? original);
  const scope = new Scope(kernel, schedule);
  const body = scope.out.collect(() => {
    for (const definition of kernel.prelude) scope.define(definition);
    for (const instruction of instructionsIn(kernel.body))
      if (instruction.kind === "search") scope.fillTree(instruction);
    if (schedule.kind === "pointwise") lowerPointwise(scope, schedule);
    else if (schedule.kind === "rows") lowerRows(scope, schedule);
    else lowerTiles(scope, schedule, tiled?.stagings ?? []);
  });
  return { name: "kernel", parameters: scope.parameters, body: [...scope.allocations, ...body] };
}
