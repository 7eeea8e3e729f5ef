// Lowers a kernel with inner loops. A thread group takes each row: all of its members run the row's own instructions,
// the first has their effects, and they share its loops.

import { type Instruction, isLoop, type Loop, type Name } from "../../kernel/kernel.js";
import { resultsOf } from "../../kernel/queries.js";
import { identityOf } from "../../kernel/scalar-ops.js";
import {
  add,
  allOf,
  apply,
  cast,
  constant,
  constantValue,
  load,
  mul,
  sub,
  typeOf,
  variable,
  where,
} from "../low/expressions.js";
import type { Expression } from "../low/ir.js";
import { appendInGroup, type Group, reduceInGroup, scanInGroup } from "./groups.js";
import type { LoopSchedule, RowSchedule } from "./schedule.js";
import { localName, type Scope } from "./scope.js";
import { type Lane, lowerStridedLoop, Places, type StridedLoop, type Threads } from "./strided-loop.js";
import { atMost, BLOCK, BLOCK_SIZE, BLOCKS, below, lowBits, repeat, stride, THREAD, uint32 } from "./threads.js";
import { PendingStore } from "./vectors.js";

type Scheduled<Kind> = Extract<Loop, { kind: Kind }> & StridedLoop;

type RowGroup = Group & Threads;

function lowerReduce(scope: Scope, group: RowGroup, loop: Scheduled<"reduce">): void {
  const { out } = scope;
  const { reductions } = loop;
  const totals = reductions.map(({ name, type, combiner }) =>
    scope.bind(name, out.mutable(localName(name), constant(identityOf(combiner, type), typeOf(type)))),
  );
  const accumulate = ({ exists }: Lane): void =>
    reductions.forEach(({ type, combiner, value }, i) => {
      out.if(exists, () => out.assign(totals[i], apply(combiner, totals[i], cast(scope.value(value), type))));
    });
  lowerStridedLoop(scope, loop, group, { inputs: resultsOf(loop), vector: (eachLane) => eachLane(accumulate) });
  for (const [i, total] of totals.entries())
    out.assign(total, reduceInGroup(scope, group, reductions[i].combiner, total));
}

/** A thread scans the lanes of its vector, and the group scans the vectors' totals. */
function lowerScan(scope: Scope, group: RowGroup, loop: Scheduled<"scan">): void {
  const { out } = scope;
  const { type, combiner, width } = loop;
  const carry = out.allocate("carry", type, 1);
  out.store({ buffer: carry, index: uint32(0) }, cast(scope.value(loop.initial), type));
  lowerStridedLoop(scope, loop, group, {
    inputs: resultsOf(loop),
    lockstep: true,
    vector(eachLane, { uniformity }) {
      const total = out.mutable("total", constant(identityOf(combiner, type), typeOf(type)));
      const partials = out.allocate("partials", type, width);
      const isContiguous = uniformity.patternOf(loop.index).kind === "contiguous";
      const results = new PendingStore(out, "result", scope.buffer(loop.buffer), width, isContiguous);
      eachLane(({ number, exists, enabled }) => {
        const value = cast(scope.value(loop.value), type);
        out.if(exists, () => out.assign(total, where(apply("eq", number, 0), value, apply(combiner, total, value))));
        out.store({ buffer: partials, index: number }, total);
        results.locate(number, scope.access(loop, enabled));
      });
      const before = out.let("before", scanInGroup(scope, group, combiner, total, carry));
      repeat(out, "lane", width, (lane) => {
        results.set(lane, apply(combiner, before, load({ buffer: partials, index: lane })));
      });
      results.write();
    },
  });
}

/** Its width must be 1, to keep the steps in order. */
function lowerCompact(scope: Scope, group: RowGroup, loop: Scheduled<"compact">): void {
  const end = scope.out.mutable("end", scope.index(loop.start));
  const append = ({ enabled }: Lane): void => {
    const [keep, value] = [scope.value(loop.keep), scope.value(loop.value)];
    const operands = [end, enabled ? where(enabled, keep, 0) : keep, value];
    scope.out.assign(end, appendInGroup(scope, group, scope.buffer(loop.buffer), operands));
  };
  const consumer = { inputs: resultsOf(loop), lockstep: true };
  lowerStridedLoop(scope, loop, group, { ...consumer, vector: (eachLane) => eachLane(append) });
}

function lowerLoop(scope: Scope, group: RowGroup, loop: Loop & StridedLoop): void {
  if (loop.kind === "map") lowerStridedLoop(scope, loop, group);
  else if (loop.kind === "reduce") lowerReduce(scope, group, loop);
  else scope.out.block(() => (loop.kind === "scan" ? lowerScan(scope, group, loop) : lowerCompact(scope, group, loop)));
}

function lowerRow(scope: Scope, group: RowGroup, schedules: readonly LoopSchedule[], inRegisters = false): void {
  const loaded = new Set<Name>();
  const lowerInstruction = (instruction: Instruction): void => {
    if (instruction.kind === "load") loaded.add(instruction.buffer);
    // All members must have read an element before the first overwrites it.
    if (instruction.kind === "store" && loaded.has(instruction.buffer)) scope.out.add({ kind: "barrier" });
    if ("name" in instruction) scope.define(instruction);
    else scope.effect(instruction, allOf(group.active, apply("eq", group.member, 0)));
  };
  let loops = 0;
  for (const statement of scope.kernel.body) {
    if (isLoop(statement)) lowerLoop(scope, group, { ...statement, ...schedules[loops++], inRegisters });
    else lowerInstruction(statement);
  }
}

function lowerVersions(scope: Scope, group: RowGroup, { loops, inRegisters }: RowSchedule): void {
  const general = () => lowerRow(scope, group, loops);
  if (!inRegisters) {
    general();
    return;
  }
  const { width, unroll } = inRegisters;
  const length = scope.index((scope.kernel.body.find(isLoop) as Loop).axes[0].extent);
  const isWhole = apply("eq", apply("and", length, width - 1), 0);
  const ofGroup = (lanes: number) => cast(mul(group.size, Math.floor(lanes)), "int64");
  const fits = allOf(isWhole, atMost(length, ofGroup(unroll * width)), below(ofGroup((unroll * width) / 2), length));
  const special = () => {
    scope.out.intrinsic({ name: "assume" }, isWhole);
    lowerRow(scope, group, new Array(loops.length).fill(inRegisters), true);
  };
  scope.out.if(fits, special, general);
}

/** A block has `slots` groups, of which this thread's is number `slot`. */
function groupOf({ out }: Scope, { geometry }: RowSchedule): Group & { slot: Expression; slots: Expression } {
  if (geometry.kind === "alongRows")
    return { size: BLOCK_SIZE.y, spacing: BLOCK_SIZE.x, member: THREAD.y, slots: BLOCK_SIZE.x, slot: THREAD.x };
  const { x, y } = geometry.kind === "fixed" ? geometry.block : BLOCK_SIZE;
  const [size, slots] = [uint32(x), uint32(y)];
  const member = out.let("member", lowBits(THREAD.x, size));
  return { size, spacing: uint32(1), member, slots, slot: lowBits(THREAD.y, slots) };
}

/** Groups past the last row repeat it without effects, so that all reach every barrier. */
export function lowerRows(scope: Scope, schedule: RowSchedule): void {
  const { out, kernel } = scope;
  const { across } = schedule;
  const axes = across === undefined ? kernel.axes : [...kernel.axes.toSpliced(across, 1), kernel.axes[across]];
  const rows = new Places(scope, axes);
  const { slot, slots, ...group } = groupOf(scope, schedule);
  const [start, step] = [BLOCK, BLOCKS].map((blocks) => mul(cast(blocks, rows.counter), cast(slots, rows.counter)));
  const end = rows.count.kind === "constant" ? rows.count : out.let("rows", rows.count);
  const hasOneIteration = scope.ranges.mostPoints(axes) <= (constantValue(slots) ?? 1);
  stride(out, variable("first_row", typeOf(rows.counter)), { start, end, step, hasOneIteration }, (first) => {
    const own = add(first, cast(slot, rows.counter));
    // The test of the slot tells a compiler that a block's only group is active.
    const isActive = apply("orElse", apply("eq", slot, 0), below(own, end));
    const active = constantValue(slots) === 1 ? undefined : out.let("active", isActive);
    rows.locate(active ? out.let("row", where(active, own, sub(end, 1))) : own);
    lowerVersions(scope, { ...group, active }, schedule);
  });
}
