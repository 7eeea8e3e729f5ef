// Chooses what the lanes of a vector are, by a rough count of cycles. The choice depends on the kernel alone.

import { bytesPerElement, isFloat, isInteger } from "../../../base/dtype.js";
import type { Tiled } from "../../../codegen/analysis/tiles.js";
import { Uniformity } from "../../../codegen/analysis/uniformity.js";
import { STEP_COSTS, scalarCycles } from "../../../kernel/costs.js";
import { type Axis, type Instruction, isLoop, type Loop, type Statement } from "../../../kernel/kernel.js";
import { constantOf, instructionsIn } from "../../../kernel/queries.js";
import { OP_CLASSES, type OpClass } from "../../../kernel/scalar-ops.js";
import { indexText } from "../../c-family/syntax.js";
import { isElementary } from "../simd/math.js";
import { SEARCH_BLOCK } from "../simd/search.js";
import { loadsFurtherOn, loadsOfNextRow, loadsOfNextTile, type Prefetch } from "./prefetches.js";
import type { KernelScope } from "./scope.js";

/** How one axis runs in vectors. */
export interface VectorPlan {
  readonly axis: Axis;
  readonly uniformity: Uniformity;
  /** As many as the widest type in use fits in a register. */
  readonly lanes: number;
  /** Vectors in flight. */
  readonly copies: number;
  /** What each step asks the cache for, ahead of its use. */
  readonly prefetches?: readonly Prefetch[];
}

/** The cycles that a row takes outside its loops, and for each step of each loop. */
export interface RowCost {
  readonly fixed: number;
  readonly perStep: ReadonlyMap<Loop, number>;
}

/** Either the rows are lanes, or each loop's steps are. What has no plan is scalar. */
export interface KernelPlan {
  readonly rows?: VectorPlan;
  readonly loops: ReadonlyMap<Loop, VectorPlan>;
  readonly cost: RowCost;
}

/** What an extent is taken to be when it is not known. */
const TYPICAL_EXTENT = 256;

/** A vector's load or store, or that of one of its lanes. */
const ACCESS_CYCLES = 4;
const SEARCH_CYCLES_PER_LANE = 10;
/** What has no vector form, but for the elementary functions. */
const LANE_BY_LANE: readonly OpClass[] = ["copysign", "integerDivision", "function"];

/** Cycles for one vector, or without a plan for one scalar. */
function cyclesOf(instruction: Instruction, plan?: VectorPlan): number {
  const scalar = scalarCycles(instruction);
  if (!plan || plan.uniformity.isUniform(instruction)) return scalar;
  switch (instruction.kind) {
    case "load":
    case "store":
      return ACCESS_CYCLES * (plan.uniformity.patternOf(instruction.index).kind === "contiguous" ? 1 : plan.lanes);
    case "index":
      return scalar * plan.lanes;
    case "search":
      return SEARCH_CYCLES_PER_LANE * plan.lanes;
    case "apply": {
      const { op, type } = instruction;
      return LANE_BY_LANE.includes(OP_CLASSES[op]) && !isElementary(op, type) ? scalar * plan.lanes : scalar;
    }
    default:
      return scalar;
  }
}

/** Leaves out the loops among `statements`. */
const cyclesOfAll = (statements: readonly Statement[], plan?: VectorPlan): number =>
  statements.reduce((sum, statement) => sum + (isLoop(statement) ? 0 : cyclesOf(statement, plan)), 1);

/** Whether a vector of 64-bit lanes is needed for `statement`. */
function isWide(scope: KernelScope, uniformity: Uniformity, statement: Statement): boolean {
  const wide = (name: string): boolean => bytesPerElement(scope.typeOf(name)) === 8;
  if (isLoop(statement)) {
    if (statement.body.some((instruction) => isWide(scope, uniformity, instruction))) return true;
    if (statement.kind === "reduce") return statement.reductions.some(({ name }) => wide(name));
    return statement.kind !== "map" && wide(statement.value);
  }
  if (uniformity.isUniform(statement) || statement.kind === "check") return false;
  if (statement.kind === "inRange") return !uniformity.isInterval(statement);
  // Even a narrowed index is computed in int64, unless it simply counts up.
  if (statement.kind === "fromIndex" && uniformity.patternOf(statement.index).kind !== "contiguous") return true;
  if ("buffer" in statement && uniformity.patternOf(statement.index).kind === "scattered") return true;
  if (statement.kind === "apply" && statement.op === "cast" && isInteger(statement.type)) {
    if (isFloat(scope.typeOf(statement.operands[0]))) return true;
  }
  return wide(statement.kind === "store" ? statement.value : statement.name);
}

/**
 * Several vectors at once hide the latency of an accumulator, a search or a polynomial. Elsewhere the CPU overlaps steps
 * itself.
 */
function copiesFor(uniformity: Uniformity, statements: readonly Statement[], lanes: number): number {
  const varying = instructionsIn(statements).filter((instruction) => !uniformity.isUniform(instruction));
  const whileShorterThan = (length: number) => (varying.length <= length ? 4 : varying.length <= 3 * length ? 2 : 1);
  if (varying.some(({ kind }) => kind === "search"))
    return varying.length <= 40 ? Math.min(8, SEARCH_BLOCK / lanes) : 2;
  if (varying.some((each) => each.kind === "apply" && isElementary(each.op, each.type))) return whileShorterThan(20);
  return statements.some(({ kind }) => kind === "reduce") ? whileShorterThan(8) : 1;
}

function planVectors(
  scope: KernelScope,
  axis: Axis,
  statements: readonly Statement[],
  uniformity: Uniformity,
): VectorPlan {
  const laneBytes = statements.some((statement) => isWide(scope, uniformity, statement)) ? 8 : 4;
  const lanes = scope.target.vectorBytes / laneBytes;
  let copies = copiesFor(uniformity, statements, lanes);
  while (copies > 1 && copies * lanes > (constantOf(axis.extent) ?? Infinity)) copies /= 2;
  return { axis, uniformity, lanes, copies };
}

const extentOf = (axis: Axis): number => Math.max(1, constantOf(axis.extent) ?? TYPICAL_EXTENT);

/** The vectors that it takes to cover one step, the unused lanes of the last included. */
const vectorsPerStep = ({ axis, lanes }: VectorPlan): number => Math.ceil(extentOf(axis) / lanes) / extentOf(axis);

export function planAlongLoops(scope: KernelScope): KernelPlan {
  const { axes, body } = scope.kernel;
  const loops = new Map<Loop, VectorPlan>();
  const perStep = new Map<Loop, number>();
  let fixed = cyclesOfAll(body);
  for (const loop of body.filter(isLoop)) {
    const axis = loop.axes[loop.axes.length - 1];
    const plan = planVectors(scope, axis, [loop], new Uniformity(axis.name, loop.body));
    loops.set(loop, plan);
    perStep.set(loop, (cyclesOfAll(loop.body, plan) + 2) * vectorsPerStep(plan) + STEP_COSTS[loop.kind].cycles);
    if (loop.kind === "reduce") fixed += loop.reductions.length * 4 * Math.log2(plan.lanes);
  }
  // A row comes from memory in its first loop. If a later one has more to compute, it fetches the next row meanwhile.
  const [first] = loops.keys();
  const longest = [...perStep].sort((a, b) => b[1] - a[1])[0]?.[0];
  if (longest) {
    const plan = loops.get(longest) as VectorPlan;
    const prefetches =
      longest === first
        ? loadsFurtherOn(scope.kernel, [...axes, ...first.axes], first.body, plan.uniformity)
        : loadsOfNextRow(scope.kernel, longest, plan.uniformity);
    loops.set(longest, { ...plan, prefetches });
  }
  return { loops, cost: { fixed, perStep } };
}

/** For a tile that is staged. Memory would stand idle while it is written out, so the next is fetched meanwhile. */
export function planTile(scope: KernelScope, tiled: Tiled): KernelPlan {
  const { loops, cost } = planAlongLoops(scope);
  const [[loop, plan]] = loops;
  return { loops: new Map([[loop, { ...plan, prefetches: loadsOfNextTile(tiled, loop) }]]), cost };
}

/** Running a vector of rows one statement at a time must not reorder the accesses to any element. */
function keepsOrder(scope: KernelScope, uniformity: Uniformity): boolean {
  const accesses = instructionsIn(scope.kernel.body).filter((instruction) => "buffer" in instruction);
  return scope.kernel.buffers.every(({ name, written }) => {
    const indices = accesses.filter(({ buffer }) => buffer === name).map(({ index }) => index);
    if (!written || indices.length <= 1) return true;
    const isOneIndex = new Set(indices.map((index) => indexText(index))).size === 1;
    return isOneIndex && uniformity.patternOf(indices[0]).kind === "contiguous";
  });
}

function planAlongRows(scope: KernelScope): KernelPlan | undefined {
  const { axes, body, collides } = scope.kernel;
  const axis = axes.at(-1);
  if (axis === undefined) return undefined;
  const uniformity = new Uniformity(axis.name, body);
  const loops = body.filter(isLoop);
  const isRagged = (loop: Loop): boolean =>
    loop.axes.some(({ extent }) => uniformity.patternOf(extent).kind !== "uniform");
  if (loops.some((loop) => loop.kind === "compact" || isRagged(loop))) return undefined;
  if (collides && !keepsOrder(scope, uniformity)) return undefined;
  const prefetches = loadsFurtherOn(scope.kernel, axes, body, uniformity);
  const rows = { ...planVectors(scope, axis, body, uniformity), prefetches };
  const stepCycles = (loop: Loop): number => {
    if (loop.kind !== "scan") return cyclesOfAll(loop.body, rows) + 2;
    return cyclesOfAll([...loop.body, { ...loop, kind: "store", combiner: undefined }], rows) + STEP_COSTS.scan.cycles;
  };
  const perStep = new Map(loops.map((loop) => [loop, stepCycles(loop) * vectorsPerStep(rows)]));
  return { rows, loops: new Map(), cost: { fixed: cyclesOfAll(body, rows) * vectorsPerStep(rows), perStep } };
}

function typicalCycles({ cost }: KernelPlan): number {
  const steps = (loop: Loop): number => loop.axes.reduce((product, axis) => product * extentOf(axis), 1);
  return [...cost.perStep].reduce((sum, [loop, cycles]) => sum + steps(loop) * cycles, cost.fixed);
}

/** Each loop of the scope's kernel must have an axis. */
export function planKernel(scope: KernelScope): KernelPlan {
  const [alongLoops, alongRows] = [planAlongLoops(scope), planAlongRows(scope)];
  if (alongRows === undefined) return alongLoops;
  return alongLoops.loops.size === 0 || typicalCycles(alongRows) < typicalCycles(alongLoops) ? alongRows : alongLoops;
}
