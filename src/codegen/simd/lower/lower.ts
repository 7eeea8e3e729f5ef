// Lowers a scheduled kernel to the low IR: for each version a task that runs a range of rows, and an entry that picks
// one and shares the rows out.

import { environment } from "../../../base/environment.js";
import { type Axis, isLoop, type Kernel, type Loop } from "../../../kernel/kernel.js";
import { inputsOf, namesIn, resultsOf } from "../../../kernel/queries.js";
import { isLaunchUniform } from "../../analysis/uniformity.js";
import { checkSubroutine } from "../../low/check.js";
import { add, allOf, apply, cast, constant, INT64, mul, pointer, sub, variable } from "../../low/expressions.js";
import type { Block, Expression, Parameter, Subroutine, Variable } from "../../low/ir.js";
import { Restructured } from "../restructure.js";
import type { Schedule, VectorLoop, Version } from "../schedule.js";
import { stageTile } from "./copies.js";
import { loopAcrossLanes, loopInEachLane } from "./loops.js";
import { OWNERS, walkOwnRuns } from "./owners.js";
import { ScalarCode } from "./scalar-code.js";
import { FLOAT64, ROWS, Task } from "./task.js";
import { lowerVectorLoop } from "./vector-loop.js";

export interface LoweredKernel {
  /** Takes the kernel's buffers, then its scalars. */
  readonly entry: Subroutine;
  /** Each takes the same, then the first of its rows and the one after the last. */
  readonly tasks: readonly Subroutine[];
}

const [BEGIN, END] = [variable("_begin", INT64), variable("_end", INT64)];

function pointsOf(task: Task, axes: readonly Axis[], element: "int64" | "float64"): Expression {
  const extents = axes.map(({ extent }) => cast(new ScalarCode(task).index(extent), element));
  return extents.length === 0 ? constant(1, { element, lanes: 1 }) : extents.reduce(mul);
}

/** Walks from the row `_begin` to `_end` like an odometer. `writeRun` takes the last axis from where it is up to `stop`. */
function walkRows(task: Task, writeRun: (position: Variable, stop: Expression) => void): void {
  const { b } = task;
  const { axes } = task.source.kernel;
  const extents = axes.map(({ extent }) => new ScalarCode(task).index(extent));
  const positions = axes.map(({ name }) => task.scalar(name));
  const last = axes.length - 1;
  if (last === 0) {
    writeRun(b.mutable(positions[0].name, BEGIN), END);
    return;
  }
  const rest = b.mutable("_rest", BEGIN);
  for (let axis = last; axis > 0; axis--) {
    b.mutable(positions[axis].name, apply("remainder", rest, extents[axis]));
    b.assign(rest, apply("quotient", rest, extents[axis]));
  }
  b.mutable(positions[0].name, rest);
  const carry = (axis: number): void => {
    b.assign(positions[axis], 0);
    b.assign(positions[axis - 1], add(positions[axis - 1], 1));
  };
  const left = b.mutable("_left", sub(END, BEGIN));
  b.while(apply("lt", 0, left), () => {
    const stop = b.let("_stop", apply("min", add(positions[last], left), extents[last]));
    b.assign(left, sub(left, sub(stop, positions[last])));
    writeRun(positions[last], stop);
    carry(last);
    for (let axis = last - 1; axis > 0; axis--) b.if(apply("eq", positions[axis], extents[axis]), () => carry(axis));
  });
}

/** Reuse leaves behind the definitions that a value was computed from. */
function withoutDeadCode(loop: Loop, { prefetches }: VectorLoop): Loop {
  const wanted = new Set([...resultsOf(loop), ...prefetches.flatMap(({ index }) => namesIn(index))]);
  const body = loop.body.toReversed().filter((instruction) => {
    if ("name" in instruction && !wanted.has(instruction.name)) return false;
    for (const input of inputsOf(instruction)) wanted.add(input);
    return true;
  });
  return { ...loop, body: body.reverse() };
}

/** One row, whose loops run in vectors. */
function writeRow(task: Task, version: Version): void {
  const { kernel, stagings, tile } = task.source;
  const code = new ScalarCode(task);
  let loops = 0;
  for (const statement of kernel.body) {
    if (!isLoop(statement)) {
      code.statement(statement);
      continue;
    }
    for (const { target, dtype, source, origin, stride, lines, length } of stagings) {
      const places = [pointer(task.buffer(target)), code.pointer({ buffer: source, index: origin })];
      const sizes = [stride, lines, length].map((size) => code.index(size));
      task.b.call(stageTile(dtype, tile?.elementStride as number, task.target), ...places, ...sizes);
    }
    const vectors = version.loops[loops++];
    loopAcrossLanes(task, withoutDeadCode(statement, vectors), vectors);
  }
}

function writeRows(task: Task, version: Version): void {
  const { b } = task;
  const { axes, body } = task.source.kernel;
  const writeRun = (position: Variable, stop: Expression): void => {
    if (version.rows) lowerVectorLoop(task, version.rows, body, stop, { innerLoop: loopInEachLane });
    else {
      b.while(apply("lt", position, stop), () => {
        writeRow(task, version);
        b.assign(position, add(position, 1));
      });
    }
  };
  if (axes.length === 0) writeRow(task, version);
  else if (version.ownership) walkOwnRuns(task, version.ownership, [BEGIN, END], writeRun);
  else walkRows(task, writeRun);
}

/** The cycles of the whole launch, from true extents wherever they are known before the rows run. */
function cyclesOf(task: Task, { cycles }: Version): Expression {
  const { kernel } = task.source;
  const rounded = (estimate: number): Expression => constant(Number(estimate.toFixed(2)), FLOAT64);
  const inLoops = kernel.body.filter(isLoop).map(({ axes }, position) => {
    const isKnown = axes.every(({ extent }) => isLaunchUniform(kernel, extent));
    return mul(isKnown ? pointsOf(task, axes, "float64") : task.steps, rounded(cycles.steps[position]));
  });
  return mul(cast(ROWS, "float64"), inLoops.reduce(add, rounded(cycles.row)));
}

/** A version's task, the start that the entry shares with it, and the entry's call of it. */
function lowerVersion(task: Task, version: Version, name: string) {
  const { b } = task;
  const { buffers, scalars, prelude, axes } = task.source.kernel;
  const code = new ScalarCode(task);
  const parameters: Parameter[] = [
    ...buffers.map((buffer) => task.buffer(buffer.name)),
    ...scalars.map((scalar) => task.scalar(scalar.name)),
  ];
  const start = b.collect(() => {
    for (const definition of prelude) code.define(definition);
    b.let(ROWS.name, pointsOf(task, axes, "int64"));
  });
  const rows = b.collect(() => writeRows(task, version));
  const body = [...start, ...task.setup.statements, ...rows, ...task.teardown.statements];

  const { grain, ownership, limits } = version;
  const applies = allOf(...limits.map(({ extent, most }) => apply("le", code.index(extent), most)));
  const launch = b.collect(() =>
    b.if(apply("lt", 0, ROWS), () => {
      const cycles = cyclesOf(task, version);
      if (ownership)
        b.intrinsic({ name: "distribute", task: name, grain: 1, evenly: true }, constant(OWNERS, INT64), cycles);
      else if (grain === undefined) b.intrinsic({ name: "runTask", task: name }, ROWS);
      else b.intrinsic({ name: "distribute", task: name, grain }, ROWS, cycles);
    }),
  );
  return { task: { name, parameters: [...parameters, BEGIN, END], body }, parameters, start, applies, launch };
}

/** The versions of a schedule must have the same tiles. */
export function lower(kernel: Kernel, { target, versions }: Schedule): LoweredKernel {
  const lowered = versions.map((version, position) => {
    const name = position === versions.length - 1 ? "rows" : `short_rows${position || ""}`;
    return lowerVersion(new Task(new Restructured(kernel, version), target), version, name);
  });
  const dispatch = lowered.reduceRight<Block>(
    (otherwise, { applies, launch }) =>
      applies ? [{ kind: "if", condition: applies, body: launch, otherwise }] : launch,
    [],
  );
  const [{ parameters, start }] = lowered;
  const entry = { name: "entry", parameters, body: [...start, ...dispatch] };
  const tasks = lowered.map(({ task }) => task);
  if (environment("FULMEN_CHECK_PASSES")) for (const subroutine of [entry, ...tasks]) checkSubroutine(subroutine);
  return { entry, tasks };
}
