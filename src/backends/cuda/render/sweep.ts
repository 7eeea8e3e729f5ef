// A *sweep* runs a body at each point of some axes, shared among threads: the rows of a pointwise kernel among all
// threads, or the steps of an inner loop among those of the row's group.
//
// The last axis is cut into *packs* of neighbouring points, the *lanes*, and neighbouring threads take neighbouring
// packs. A thread first locates several packs and starts their loads, so that many bytes are in flight, and then
// computes them. What does not depend on the last axis is done once for a pack.

import { bytesPerElement } from "../../../base/dtype.js";
import { Uniformity } from "../../../codegen/analysis/uniformity.js";
import { gpuCodeSize } from "../../../kernel/costs.js";
import type { Access, Axis, Effect, Instruction, Load, Name } from "../../../kernel/kernel.js";
import { constantOf, inputsOf, namesIn, strideAlong } from "../../../kernel/queries.js";
import { indexText, parenthesized, TYPE_NAMES } from "../../c-family/syntax.js";
import { lastOf, mostPoints } from "./analysis.js";
import { clamp, PACK_BYTES } from "./geometry.js";
import {
  allOf,
  type Definition,
  decoded,
  type InstructionText,
  isDefinition,
  storable,
  typeNameOf,
} from "./instructions.js";

const MAX_WIDTH = 8;
/** The lanes that a thread has in flight, where nothing speaks for another number. */
const LANES = 8;
/** The most machine instructions that copies of a body are allowed, to keep compiling quick. */
const MAX_UNROLLED_SIZE = 1600;

export interface Sweep {
  readonly axes: readonly Axis[];
  readonly body: readonly Instruction[];
  /** The lanes of a pack. */
  readonly width: number;
  /** The packs that a thread takes at a time. */
  readonly packs: number;
  /** The threads of a team, if that is known. */
  readonly workers?: number;
  /**
   * Whether the one axis is whole packs, which fill one tile at most. Packs past its end repeat the last, so that no load
   * needs a branch, and the compiler keeps in registers what several sweeps compute alike. Nothing uses what
   * such a pack loads, so its owner may overwrite that meanwhile.
   */
  readonly isHeld?: boolean;
}

/** The threads that share a sweep, as expressions. A *tile* is what `workers` threads take at a time. */
export interface Team {
  readonly worker: string;
  readonly workers: string;
  /** The team's own number, and the number of teams. */
  readonly team?: string;
  readonly teams?: string;
  /** Effects need this to hold. */
  readonly active?: string;
}

/** What a kind of loop adds to its body. The lines see `live`, the number of the pack's lanes that exist. */
export interface Consumer {
  /** The names that the lines read. */
  readonly inputs: readonly Name[];
  readonly beforeLanes?: readonly string[];
  readonly inLane: readonly string[];
  readonly afterLanes?: readonly string[];
  /** Whether the lines hold a barrier, so that all threads of a block must take equally many tiles. */
  readonly lockstep?: boolean;
}

export const block = (head: string, lines: readonly string[]): string[] => [
  head ? `${head} {` : "{",
  ...lines.map((line) => `  ${line}`),
  "}",
];

/**
 * Ends a loop over blocks that is known to have one turn. NVRTC would keep the loop and hoist its whole body, and
 * versions 12.8 and 13.0 can crash at that.
 */
export const breakIf = (hasOneTurn: boolean): string[] => (hasOneTurn ? ["break;"] : []);

/** How many copies of `body` a thread may have. */
export const affordableLanes = (body: readonly Instruction[]): number =>
  2 ** Math.floor(Math.log2(clamp(MAX_UNROLLED_SIZE / gpuCodeSize(body), 1, 32)));

export function usualPacks(body: readonly Instruction[], width: number, lanes = LANES): number {
  return clamp(affordableLanes(body) / width, 1, Math.max(2, lanes / width));
}

/** The loads that follow a store to their buffer. They can't be started early, nor can that store be put off. */
function loadsAfterStores(body: readonly Instruction[]): Set<Instruction> {
  const stored = new Set<Name>();
  const loads = new Set<Instruction>();
  for (const instruction of body) {
    if (instruction.kind === "store") stored.add(instruction.buffer);
    if (instruction.kind === "load" && stored.has(instruction.buffer)) loads.add(instruction);
  }
  return loads;
}

/** The width at which the widest elements fill a pack. With more lanes, a warp's accesses would have gaps. */
export function naturalWidth(
  text: InstructionText,
  axes: readonly Axis[],
  body: readonly Instruction[],
  accesses: readonly Access[],
): number {
  const { name } = lastOf(axes);
  const atomic = body.some((instruction) => instruction.kind === "store" && instruction.combiner);
  const sizes = accesses
    .filter(({ index }) => (constantOf(strideAlong(index, name)) ?? 1) === 1)
    .map(({ buffer }) => bytesPerElement(text.dtypeOf(buffer)));
  if (sizes.length === 0 || atomic || loadsAfterStores(body).size > 0) return 1;
  const width = Math.min(PACK_BYTES / Math.max(...sizes), MAX_WIDTH, affordableLanes(body));
  return axes.length > 1 ? alignedWidth(axes, width) : width;
}

/** Where the lines of a matrix are no whole number of packs, most packs would be out of alignment. */
export function alignedWidth(axes: readonly Axis[], widest: number): number {
  let width = widest;
  while ((constantOf(lastOf(axes).extent) ?? 0) % width !== 0) width /= 2;
  return width;
}

/** Defines the indices of the point at `place`, given the number of places along each axis. */
export function locate(axes: readonly Axis[], place: string, counts: readonly string[], width = 1): string[] {
  const lines: string[] = [];
  let rest = place;
  for (let position = axes.length - 1; position >= 0; position--) {
    const { name } = axes[position];
    const own = position === 0 ? rest : `${rest} % ${counts[position]}`;
    lines.push(`const i64 ${name} = ${position === axes.length - 1 && width > 1 ? `${own} * ${width}` : own};`);
    if (position > 0) lines.push(`const auto ${name}_line = ${rest} / ${counts[position]};`);
    rest = `${name}_line`;
  }
  return lines;
}

/** The type that counts the points of `axes`. Dividing 32 bits is several times cheaper. */
export const counterType = (axes: readonly Axis[]): string => (mostPoints(axes) < 2 ** 30 ? "u32" : "u64");

/** The number of packs of `width` along `axis`, as an operand. */
export function packCount({ extent }: Axis, width = 1): string {
  const known = constantOf(extent);
  if (known !== undefined) return `${Math.ceil(known / width)}`;
  return width === 1 ? parenthesized(indexText(extent)) : `((u64)(${indexText(extent)} + ${width - 1}) / ${width})`;
}

/** A body, sorted by when its parts run. */
interface Phases {
  /** The definitions that the lanes of a pack share. */
  readonly shared: Definition[];
  /** The loads whose lanes are evenly spaced. */
  readonly packLoads: Load[];
  /** The checks that the lanes of a pack share. */
  readonly checks: Effect[];
  readonly perLane: Instruction[];
  /** The stores among those whose lanes are neighbours. */
  readonly packStores: Set<Instruction>;
}

function splitIntoPhases(body: readonly Instruction[], axis: Name): Phases {
  const phases: Phases = { shared: [], packLoads: [], checks: [], perLane: [], packStores: new Set() };
  const late = loadsAfterStores(body);
  const uniformity = new Uniformity(axis, body, late);
  const isEvenlySpaced = ({ index, guard }: Load): boolean =>
    uniformity.patternOf(index).kind !== "scattered" && !(guard && uniformity.varies(guard));

  for (const instruction of body) {
    if (uniformity.isUniform(instruction)) {
      if (isDefinition(instruction)) phases.shared.push(instruction);
      else phases.checks.push(instruction);
    } else if (instruction.kind === "load" && !late.has(instruction) && isEvenlySpaced(instruction)) {
      phases.packLoads.push(instruction);
    } else {
      phases.perLane.push(instruction);
      if (instruction.kind === "store" && uniformity.patternOf(instruction.index).kind === "contiguous")
        phases.packStores.add(instruction);
    }
  }
  return phases;
}

/** A thread that gathers whole packs waits for memory twice, first for their index, and so takes twice as many. */
export function pointwisePacks(axes: readonly Axis[], body: readonly Instruction[], width: number): number {
  const { shared, packLoads } = splitIntoPhases(body, lastOf(axes).name);
  const isIndex = (name: Name) =>
    shared.some((definition) => definition.kind === "toIndex" && definition.name === name);
  const gathers = packLoads.some(({ index }) => namesIn(index).some(isIndex));
  return usualPacks(body, width, gathers ? 2 * LANES : LANES);
}

/** The lines that compute one pack, once its loads have been started. */
function computePack(text: InstructionText, sweep: Sweep, phases: Phases, team: Team, consumer: Consumer): string[] {
  const { width } = sweep;
  const axis = lastOf(sweep.axes).name;
  const enabled = allOf(team.active, "lane < live");
  const before: string[] = [];
  const after: string[] = [];
  const inLane = [
    `const i64 ${axis} = ${axis}_of[pack] + lane;`,
    ...phases.packLoads.map(({ name, type, buffer }) => {
      return `const ${TYPE_NAMES[type]} ${name} = ${decoded(`${name}_of[pack][lane]`, text.dtypeOf(buffer))};`;
    }),
  ];
  for (const instruction of phases.perLane) {
    if (isDefinition(instruction)) inLane.push(text.definition(instruction, "lane < live"));
    else if (instruction.kind === "check" || width === 1) inLane.push(text.effect(instruction, enabled));
    else {
      const { buffer, index, guard, value } = instruction;
      const [stores, [type, stored]] = [`stores${before.length}`, storable(value, text.dtypeOf(buffer))];
      before.push(`Stores<${type}, ${width}, ${phases.packStores.has(instruction)}> ${stores};`);
      inLane.push(`${stores}.add(lane, ${allOf(enabled, guard)}, ${indexText(index)}, ${stored});`);
      after.push(`${stores}.write(${buffer});`);
    }
  }
  return [
    ...phases.checks.map((check) => text.effect(check, allOf(team.active, "live"))),
    ...before,
    ...(consumer.beforeLanes ?? []),
    ...block(`EACH(lane, ${width})`, [...inLane, ...consumer.inLane]),
    ...after,
    ...(consumer.afterLanes ?? []),
  ];
}

const NO_CONSUMER: Consumer = { inputs: [], inLane: [] };

export function renderSweep(text: InstructionText, sweep: Sweep, team: Team, consumer = NO_CONSUMER): string[] {
  const { axes, width, packs, isHeld } = sweep;
  const axis = lastOf(axes);
  const phases = splitIntoPhases(sweep.body, axis.name);
  const counter = isHeld ? "u32" : counterType(axes);
  const counts = axes.map((each) => packCount(each, each === axis ? width : 1));

  // What the second phase needs of the first is kept in arrays, with an element for each pack.
  const needed = new Set([...[...phases.checks, ...phases.perLane].flatMap(inputsOf), ...consumer.inputs]);
  const carried = [
    { name: "live", type: "int" },
    ...[
      ...axes.slice(0, -1).map(({ name }) => ({ name, type: "i64" })),
      ...phases.shared.map((definition) => ({ name: definition.name, type: typeNameOf(definition) })),
    ].filter(({ name }) => needed.has(name)),
  ];
  const kept = [...carried, { name: axis.name, type: "i64" }];
  const arrays = [
    ...kept,
    ...phases.packLoads.map(({ name, buffer }) => ({
      name,
      type: `Pack<${TYPE_NAMES[text.dtypeOf(buffer)]}, ${width}>`,
    })),
  ];

  // Loads that need none of the shared definitions go before them, which may wait for memory themselves.
  const shared = new Set(phases.shared.map(({ name }) => name));
  const needsShared = (load: Load): boolean => inputsOf(load).some((name) => shared.has(name));
  const startLoad = ({ name, buffer, index, guard }: Load): string => {
    const spacing = `${indexText(index)}, ${indexText(strideAlong(index, axis.name))}`;
    const count = isHeld ? width : "live";
    return `${name}_of[pack] = load_pack<${width}>(${buffer}, ${spacing}, ${guard ? `${guard} ? ${count} : 0` : count});`;
  };
  const places = counts.reduce((product, count) => product * Number(count), 1);
  const lanes = isHeld ? width : `live_lanes<${width}>(${axis.name}, ${indexText(axis.extent)})`;
  const fillsTiles = sweep.workers !== undefined && places % (packs * sweep.workers) === 0;
  const startPack = [
    `const ${counter} place = tile + pack * ${team.workers} + ${team.worker};`,
    ...locate(axes, isHeld ? "min(place, places - 1)" : "place", counts, width),
    `const int live = ${fillsTiles ? lanes : `place < places ? ${lanes} : 0`};`,
    ...phases.packLoads.filter((load) => !needsShared(load)).map(startLoad),
    ...phases.shared.map((definition) => text.definition(definition, "live")),
    ...phases.packLoads.filter(needsShared).map(startLoad),
    ...kept.map(({ name }) => `${name}_of[pack] = ${name};`),
  ];

  const tiles = (count?: string): string => `${count ? `(${counter})${count} * ` : ""}${packs} * ${team.workers}`;
  const more = consumer.lockstep ? "__syncthreads_or(tile < places)" : "tile < places";
  const start = `places = (${counter})${counts.join(" * ")}, tile = ${team.team ? tiles(team.team) : 0}`;
  return block(isHeld ? "" : `for (${counter} ${start}; ${more}; tile += ${tiles(team.teams)})`, [
    ...(isHeld ? [`const ${counter} ${start};`] : []),
    ...arrays.map(({ name, type }) => `${type} ${name}_of[${packs}];`),
    ...block(`EACH(pack, ${packs})`, startPack),
    ...block(`EACH(pack, ${packs})`, [
      ...carried.map(({ name, type }) => `const ${type} ${name} = ${name}_of[pack];`),
      ...computePack(text, sweep, phases, team, consumer),
    ]),
    ...breakIf(team.teams !== undefined && places <= packs * (sweep.workers ?? 0)),
  ]);
}
