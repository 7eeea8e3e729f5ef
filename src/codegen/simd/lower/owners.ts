// A scatter on several threads. Each line that it stores to hashes to one of `OWNERS`, and a task takes a range of those.
// It goes through all runs in order and makes its own, so an element gets its values in one order on any number of threads.

import { bytesPerElement } from "../../../base/dtype.js";
import { CACHE_LINE } from "../../../host/vector-units.js";
import { type Access, type Definition, isLoop } from "../../../kernel/kernel.js";
import { inputsOf, namesIn } from "../../../kernel/queries.js";
import {
  add,
  allOf,
  apply,
  cast,
  constant,
  INT64,
  load,
  mul,
  pointer,
  variable,
  where,
} from "../../low/expressions.js";
import type { Expression, Variable } from "../../low/ir.js";
import type { Ownership } from "../schedule.js";
import { ScalarCode } from "./scalar-code.js";
import type { Task } from "./task.js";

export const OWNERS = 2 ** 16;
/** `OWNERS` over the golden ratio, which spreads any evenly spaced lines. */
const SPREAD = 40503;
/** Lines that start within so many bits of elements have one owner, so threads seldom share a line of the cache. */
const NEIGHBOURHOOD_BITS = 10;
/** A task lists its own runs among this many, without a branch, and can then look ahead. */
const LISTED_RUNS = 4096;
const RUNS_AHEAD = 8;
/** The processor follows a longer line by itself. */
const PREFETCHED_BYTES = 512;

/** Defines the axes but the last, for the run with this number. */
function locate(task: Task, run: Expression): void {
  const outer = task.source.kernel.axes.slice(0, -1);
  outer.reduceRight((rest, { name, extent }, position) => {
    const length = new ScalarCode(task).index(extent);
    task.b.let(task.scalar(name).name, position === 0 ? rest : apply("remainder", rest, length));
    return apply("quotient", rest, length);
  }, run);
}

/** Defines what `accesses` need of a run. */
function defineFor(task: Task, accesses: readonly Access[]): void {
  const wanted = new Set(accesses.flatMap(({ index, guard }) => [...namesIn(index), guard]));
  const needed: Definition[] = [];
  for (const statement of task.source.kernel.body.toReversed()) {
    if (isLoop(statement) || !("name" in statement) || !wanted.has(statement.name)) continue;
    needed.unshift(statement);
    for (const input of inputsOf(statement)) wanted.add(input);
  }
  for (const definition of needed) new ScalarCode(task).define(definition);
}

/** Where its guard is false, an index may be anything, and so counts as 0. */
function startOf(task: Task, { index, guard }: Access): Expression {
  const start = new ScalarCode(task).index(index);
  return guard === undefined ? start : where(task.scalar(guard), start, 0);
}

function prefetchLine(task: Task, line: Access, length: Expression): void {
  const { b, source } = task;
  const bytes = bytesPerElement(source.dtypeOf(line.buffer));
  const range = { end: apply("min", length, PREFETCHED_BYTES / bytes), step: CACHE_LINE / bytes };
  b.for(variable("_offset", INT64), range, (offset) =>
    b.intrinsic(
      { name: "prefetch", isNear: true },
      pointer(task.buffer(line.buffer), add(startOf(task, line), offset)),
    ),
  );
}

/** Walks the runs whose owners are from `begin` up to `end`. `writeRun` takes the last axis from 0 up to `stop`. */
export function walkOwnRuns(
  task: Task,
  { line, prefetched }: Ownership,
  [begin, end]: readonly Expression[],
  writeRun: (position: Variable, stop: Expression) => void,
): void {
  const { b } = task;
  const { axes } = task.source.kernel;
  const extents = axes.map(({ extent }) => new ScalarCode(task).index(extent));
  const [runs, length] = [b.let("_runs", extents.slice(0, -1).reduce(mul)), extents[extents.length - 1]];
  const list = task.setup.allocate("_own_runs", "int64", LISTED_RUNS, "scratch");

  b.for(variable("_first", INT64), { end: runs, step: LISTED_RUNS }, (first) => {
    const count = b.mutable("_listed", constant(0, INT64));
    b.for(variable("_run", INT64), { start: first, end: apply("min", add(first, LISTED_RUNS), runs) }, (run) => {
      locate(task, run);
      defineFor(task, [line]);
      const neighbourhood = apply("shr", startOf(task, line), NEIGHBOURHOOD_BITS);
      const owner = b.let("_owner", apply("and", mul(neighbourhood, SPREAD), OWNERS - 1));
      b.store({ buffer: list, index: count }, run);
      b.assign(
        count,
        add(count, cast(allOf(apply("le", begin, owner), apply("lt", owner, end)) as Expression, "int64")),
      );
    });
    b.for(variable("_at", INT64), { end: count }, (at) => {
      const ahead = add(at, RUNS_AHEAD);
      if (prefetched.length > 0) {
        b.if(apply("lt", ahead, count), () => {
          locate(task, load({ buffer: list, index: ahead }));
          defineFor(task, prefetched);
          for (const each of prefetched) prefetchLine(task, each, length);
        });
      }
      locate(task, load({ buffer: list, index: at }));
      writeRun(b.mutable(task.scalar(axes[axes.length - 1].name).name, constant(0, INT64)), length);
    });
  });
}
