// A kernel's inner loops in both their forms: across the lanes, and once in each lane.

import type { Axis, Loop, Reduction } from "../../../kernel/kernel.js";
import { WORD_BITS } from "../../../kernel/kernel.js";
import { constantOf } from "../../../kernel/queries.js";
import { identityOf } from "../../../kernel/scalar-ops.js";
import { add, apply, cast, constant, INT64, intrinsic, pointer, typeOf, where } from "../../low/expressions.js";
import type { Expression } from "../../low/ir.js";
import type { VectorLoop } from "../schedule.js";
import { Accumulator, runningElement } from "./accumulator.js";
import { append } from "./copies.js";
import { combine } from "./operations.js";
import { ScalarCode } from "./scalar-code.js";
import type { Task } from "./task.js";
import type { VectorCode } from "./vector-code.js";
import { lowerVectorLoop, type StepWriters, writeInstruction } from "./vector-loop.js";

type LoopOf<Kind> = Extract<Loop, { kind: Kind }>;

/** Writes a loop, with `endStep` after each step's body. */
type Run = (endStep?: StepWriters["endStep"]) => void;

/** The positions that a compaction gathers before it writes them out. */
const GATHERED = 1024;

const identity = ({ combiner, type }: Reduction, lanes: number): Expression =>
  constant(identityOf(combiner, type), typeOf(type, lanes));

function nest(task: Task, axes: readonly Axis[], write: () => void): void {
  if (axes.length === 0) write();
  else {
    const end = new ScalarCode(task).index(axes[0].extent);
    task.b.for(task.scalar(axes[0].name), { end }, () => nest(task, axes.slice(1), write));
  }
}

/** Combines a step's vectors in pairs, so that only one operation waits for the step before. */
function merged(codes: readonly VectorCode[], reduction: Reduction): Expression {
  if (codes.length === 1) return codes[0].vector(reduction.value);
  const [left, right] = [codes.slice(0, codes.length / 2), codes.slice(codes.length / 2)];
  return combine(reduction.combiner, merged(left, reduction), merged(right, reduction));
}

function reduceAcrossLanes(task: Task, { reductions }: LoopOf<"reduce">, { lanes }: VectorLoop, run: Run): void {
  const { b } = task;
  const accumulators = reductions.map(
    (each) => new Accumulator(task, `_running_${each.name}`, each.combiner, identity(each, lanes)),
  );
  run((codes) => {
    for (const [position, reduction] of reductions.entries()) {
      const [all, { live }] = [merged(codes, reduction), codes[0].step];
      const operand = live ? where(live.mask, all, identity(reduction, lanes)) : all;
      accumulators[position].absorb(b.let(`_step_${reduction.name}`, operand));
    }
  });
  for (const [position, { name }] of reductions.entries())
    b.let(task.scalar(name).name, accumulators[position].total());
}

/** Only the body runs in vectors. */
function scanAcrossLanes(task: Task, loop: LoopOf<"scan">, run: Run): void {
  const { b } = task;
  const element = runningElement(loop.combiner, loop.type);
  const running = b.mutable("_running", cast(task.scalar(loop.initial), element));
  run((codes) => {
    for (const code of codes) {
      code.eachLane((lane) => {
        b.assign(running, combine(loop.combiner, running, cast(lane.value(loop.value), element)));
        lane.store(loop, running);
      });
    }
  });
}

/** Positions gather in a small array, where whole vectors may be stored past the last of them, and leave it in bulk. */
function compactAcrossLanes(task: Task, loop: LoopOf<"compact">, vectors: VectorLoop, run: Run): void {
  const { b } = task;
  const next = b.mutable("_next", new ScalarCode(task).index(loop.start));
  const gathered = b.allocate("_gathered", "int64", GATHERED + WORD_BITS * vectors.unroll * vectors.lanes);
  const pending = b.mutable("_pending", constant(0, INT64));
  const streams = vectors.streamed.includes(loop.buffer) ? [task.streams(8 * WORD_BITS, "step")] : [];
  const copy = append(vectors.lanes, streams.length > 0);
  const flush = () => b.call(copy, pointer(task.buffer(loop.buffer), next), pointer(gathered), pending, ...streams);
  run((codes) => {
    for (const code of codes) {
      code.eachLane((lane) => {
        const operands = [pointer(gathered, pending), lane.value(loop.value), lane.value(loop.keep)];
        b.assign(pending, add(pending, intrinsic({ name: "storePositions" }, INT64, ...operands)));
      });
    }
    b.if(apply("le", GATHERED, pending), () => {
      flush();
      b.assign(next, add(next, pending));
      b.assign(pending, 0);
    });
  });
  flush();
}

/** A loop of one row, whose steps are the lanes. */
export function loopAcrossLanes(task: Task, loop: Loop, vectors: VectorLoop): void {
  const { b } = task;
  const { name, extent } = loop.axes[loop.axes.length - 1];
  const run: Run = (endStep) =>
    nest(task, loop.axes.slice(0, -1), () => {
      const length = new ScalarCode(task).index(extent);
      const write = (): void => {
        b.mutable(task.scalar(name).name, constant(0, INT64));
        lowerVectorLoop(task, vectors, loop.body, length, { endStep });
      };
      // What the lanes share is computed before the loop, and may be safe to compute only if the loop runs.
      if (constantOf(extent)) b.block(write);
      else b.if(apply("lt", 0, length), write);
    });

  if (loop.kind === "map") run();
  else if (loop.kind === "reduce") reduceAcrossLanes(task, loop, vectors, run);
  else if (loop.kind === "scan") b.block(() => scanAcrossLanes(task, loop, run));
  else b.block(() => compactAcrossLanes(task, loop, vectors, run));
}

function reduceInEachLane(codes: readonly VectorCode[], { reductions }: LoopOf<"reduce">, run: Run): void {
  const { task, loop } = codes[0].step;
  const running = reductions.flatMap((reduction) =>
    codes.map((code) => {
      const name = `_running_${reduction.name}_${code.copy}`;
      const accumulator = new Accumulator(task, name, reduction.combiner, identity(reduction, loop.lanes));
      return { ...reduction, code, accumulator };
    }),
  );
  run(() => {
    for (const { code, accumulator, value } of running) accumulator.absorb(code.vector(value));
  });
  for (const { code, accumulator, name } of running) code.define(name, accumulator.lanes());
}

function scanInEachLane(codes: readonly VectorCode[], loop: LoopOf<"scan">, run: Run): void {
  const { task } = codes[0].step;
  const accumulators = codes.map(
    (code) => new Accumulator(task, `_running_${code.copy}`, loop.combiner, code.vector(loop.initial)),
  );
  run(() => {
    for (const code of codes) {
      accumulators[code.copy].absorb(code.vector(loop.value));
      code.storeVector(loop, task.b.let(`_prefix_${code.copy}`, accumulators[code.copy].lanes()));
    }
  });
}

/** A loop that the rows of a step run together. It is no compaction. */
export function loopInEachLane(codes: readonly VectorCode[], loop: Loop): void {
  const { task } = codes[0].step;
  const run: Run = (endStep) =>
    nest(task, loop.axes, () => {
      for (const instruction of loop.body) writeInstruction(codes, instruction);
      endStep?.(codes);
    });

  if (loop.kind === "reduce") reduceInEachLane(codes, loop, run);
  else if (loop.kind === "scan") task.b.block(() => scanInEachLane(codes, loop, run));
  else run();
}
