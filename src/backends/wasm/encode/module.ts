// A lowered kernel or a routine as a module. It exports:
//
// - `entry()`, which reads the launch's arguments, and either does the work or leaves a job;
// - `work(thread)`, which runs chunks of that job until none is left, on any number of threads at once.

import { memoized } from "../../../base/arrays.js";
import { InternalError, UsageRangeError } from "../../../base/errors.js";
import { Builder, subroutine } from "../../../codegen/low/builder.js";
import {
  add,
  apply,
  BOOL,
  cast,
  constant,
  INT32,
  mul,
  typeOf,
  UINT32,
  variable,
} from "../../../codegen/low/expressions.js";
import { type Block, isBuffer, type Parameter, type Subroutine } from "../../../codegen/low/ir.js";
import type { LoweredKernel } from "../../../codegen/simd/lower/lower.js";
import { CACHE_LINE } from "../../../host/vector-units.js";
import { FLAG_PITCH, FLAGS, MAX_ARGUMENTS, NUMBERS, SCRATCH_BYTES } from "../layout.js";
import { assemble, type DefinedFunction, type FunctionType } from "./binary.js";
import { LIBRARY } from "./formulas.js";
import { FunctionEncoder, type Linkage } from "./function.js";
import { flagAt, numberAt, runTask, updateFlag } from "./intrinsics.js";

export interface Features {
  /** Whether the memory is shared between threads. */
  readonly isShared: boolean;
  readonly hasFma: boolean;
}

export interface EncodedModule {
  readonly bytes: Uint8Array;
  /** Whether it imports nothing that a worker lacks. */
  readonly isPortable: boolean;
}

const RANGE = ["%begin", "%end"].map((name) => variable(name, typeOf("float64")));

/** Defines `parameters` from the launch's arguments, and those after the first `count` from the range of rows. */
function unpack(parameters: readonly Parameter[], count: number): Block {
  const b = new Builder();
  for (const [position, parameter] of parameters.entries()) {
    const value = position < count ? numberAt(NUMBERS.arguments + position) : RANGE[position - count];
    b.let(parameter.name, cast(value, (isBuffer(parameter) ? UINT32 : parameter.type).element));
  }
  return b.statements;
}

/** A thread starts on a share of its own, which keeps data in one cache from launch to launch, then helps the others. */
function work(tasks: readonly string[]): Subroutine {
  const thread = variable("thread", INT32);
  return subroutine("work", [thread], undefined, (b) => {
    const [task, begin, end, chunk, chunks] = (["task", "begin", "end", "chunk", "chunksPerShare"] as const).map(
      (name) => b.let(name, numberAt(NUMBERS[name])),
    );
    const threads = b.let("threads", flagAt(FLAGS.threads));
    b.for(variable("turn", INT32), { end: threads }, (turn) => {
      const share = b.let("share", apply("remainder", add(thread, turn), threads));
      const counter = b.let("counter", add(mul(share, FLAG_PITCH), FLAGS.shares));
      b.while(constant(1, BOOL), () => {
        const taken = b.let("taken", cast(updateFlag("add", counter, 1), "float64"));
        const first = b.let("first", add(begin, mul(add(mul(cast(share, "float64"), chunks), taken), chunk)));
        b.if(apply("or", apply("le", chunks, taken), apply("le", end, first)), () => b.add({ kind: "break" }));
        for (const [position, name] of tasks.entries())
          b.if(apply("eq", task, position), () => b.add(runTask(name, first, apply("min", add(first, chunk), end))));
      });
    });
  });
}

class ModuleEncoder implements Linkage {
  readonly imports = new Map<string, FunctionType>();
  readonly functions = new Map<string, DefinedFunction>();
  readonly #bodies = new Map<string, Block>();
  #scratchBytes = 0;

  constructor(
    readonly hasFma: boolean,
    readonly tasks: readonly string[],
  ) {}

  bodyOf(subroutine: Subroutine): Block {
    return memoized(this.#bodies, subroutine.name, () => subroutine.body);
  }

  define(subroutine: Subroutine, prologue?: Block): void {
    memoized(this.functions, subroutine.name, () => new FunctionEncoder(this).encode(subroutine, prologue));
  }

  refer(name: string, type: FunctionType): void {
    if (!this.tasks.includes(name)) this.imports.set(name, type);
  }

  /** Nothing is recursive, so every buffer has a place of its own. */
  reserve(bytes: number): number {
    const offset = this.#scratchBytes;
    this.#scratchBytes += Math.ceil(bytes / CACHE_LINE) * CACHE_LINE;
    if (this.#scratchBytes > SCRATCH_BYTES) throw new InternalError("a kernel needs too much scratch memory");
    return offset;
  }
}

export function encodeModule({ entry, tasks }: LoweredKernel, { isShared, hasFma }: Features): EncodedModule {
  const count = entry.parameters.length;
  if (count > MAX_ARGUMENTS)
    throw new UsageRangeError(`a kernel has ${count} arguments, and at most ${MAX_ARGUMENTS} fit`);
  const names = tasks.map(({ name }) => name);
  const module = new ModuleEncoder(hasFma, names);
  module.define({ ...entry, parameters: [] }, unpack(entry.parameters, count));
  for (const task of tasks) module.define({ ...task, parameters: RANGE }, unpack(task.parameters, count));
  module.define(work(names));
  const { imports, functions } = module;
  return {
    bytes: assemble({ isShared, imports, functions: [...functions.values()] }),
    isPortable: ![...imports.keys()].some((name) => name.startsWith(LIBRARY)),
  };
}
