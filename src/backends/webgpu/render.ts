// From a kernel to a WGSL shader: it is scheduled, lowered, legalised and printed.
//
// Binding 0 has the arguments, binding 1 the record of failures, and the storage bindings follow. A kernel with checks
// writes the record. Any other reads it as a uniform, and stops if it is set.

import { UsageRangeError } from "../../base/errors.js";
import { Ranges } from "../../codegen/analysis/ranges.js";
import { isAtomic } from "../../codegen/legalize/storage.js";
import { INT64, UINT32, variable } from "../../codegen/low/expressions.js";
import { choose } from "../../codegen/simt/choose.js";
import { blockOf, maxThreadsOf } from "../../codegen/simt/geometry.js";
import { dtypeOf } from "../../codegen/simt/normalize.js";
import type { Schedule, SimtTarget } from "../../codegen/simt/schedule.js";
import type { Launch } from "../../device/backend.js";
import { isLoop, type Kernel } from "../../kernel/kernel.js";
import { instructionsIn, readsCounts } from "../../kernel/queries.js";
import { braced } from "../c-family/printer.js";
import { type Argument, Arguments } from "./render/arguments.js";
import { type Binding, bindingsOf, layoutsIn } from "./render/bindings.js";
import {
  extentScalars,
  type LegalKernel,
  legalize,
  MAX_POINTS,
  MAX_WORKGROUPS,
  THREAD,
  WORKGROUP,
  WORKGROUPS,
} from "./render/legalize.js";
import { libraryFor } from "./render/library.js";
import { nameOf, typeName, WgslPrinter } from "./render/printer.js";

/** The record of failures: a u32 that says whether it is set, and at the bytes 8 and 16 the site and the witness. */
export const FAILURE_BYTES = 32;

export interface KernelLimits {
  readonly maxStorageBuffersPerShaderStage: number;
  readonly maxComputeWorkgroupStorageSize: number;
}

export interface RenderedKernel {
  /** Its entry point is `main`. Each buffer that it is given must be whole vectors of 16 bytes. */
  readonly source: string;
  readonly schedule: Schedule;
  readonly checks: boolean;
  readonly bindings: readonly Binding[];
  readonly argumentBytes: number;
  /** Gives the number of workgroups. `offsets` has the byte that each packed buffer starts at, a multiple of 16. */
  writeArguments(launch: Launch, target: DataView, at: number, offsets?: readonly number[]): number;
}

/** Every adapter allows so many. */
const WORKGROUP_THREADS = 256;
/** WebGPU does not say how many threads run at once. This fills a large GPU, and costs a small one little. */
const DEVICE_THREADS = 2 ** 17;
/** Less than on CUDA, since the library's functions are longer than its instructions, and a page waits for compiling. */
const MAX_UNROLLED_SIZE = 400;
const [FEW_ROWS, FEW_STEPS] = [2048, 32];

/** The library hides constants from the compiler with this. */
const ZERO: Argument = { variable: variable("zero", UINT32), valueIn: () => 0 };
const FIRST_SITE: Argument = { variable: variable("first_site", INT64), valueIn: ({ launch }) => launch.firstSite };

/** Stores that may collide and can't be atomic are left to one thread. */
const isSerial = (kernel: Kernel): boolean =>
  kernel.collides &&
  instructionsIn(kernel.body).some(
    (each) => each.kind === "store" && each.combiner && !isAtomic(dtypeOf(kernel, each.buffer), each.combiner),
  );

/**
 * Each lane adds to the time that compiling takes. So there is one where there is little to do, or where the time goes to
 * emulating float64. With sizes that only a launch knows, each access has two versions, and a thread takes one vector.
 */
function maxLanesOf(kernel: Kernel): number | undefined {
  const [ranges, loops] = [new Ranges(kernel), kernel.body.filter(isLoop)];
  const rows = ranges.mostPoints(kernel.axes);
  const steps = Math.max(0, ...loops.map(({ axes }) => ranges.mostPoints(axes)));
  // The order of a sum must not depend on how many others are taken with it.
  const isSmall = loops.length > 0 ? steps <= FEW_STEPS : rows <= FEW_ROWS;
  if (isSmall || instructionsIn(kernel.body).some((each) => "type" in each && each.type === "float64")) return 1;
  return (loops.length > 0 ? steps : rows) === Infinity ? 4 : undefined;
}

function targetFor(kernel: Kernel, limits: KernelLimits): SimtTarget {
  const threads = isSerial(kernel) ? 1 : WORKGROUP_THREADS;
  return {
    subgroupSize: 1,
    vectorBytes: 16,
    blockThreads: threads,
    maxThreads: threads,
    sharedBytes: limits.maxComputeWorkgroupStorageSize,
    sharedElementBytes: 4,
    maxUnrolledSize: MAX_UNROLLED_SIZE,
    maxLanes: maxLanesOf(kernel),
    maxPoints: MAX_POINTS,
  };
}

function print(
  { buffers, arguments: passed, body }: LegalKernel,
  { fields }: Arguments,
  threads: number,
  checks: boolean,
): string {
  const printer = new WgslPrinter(layoutsIn(body));
  const bound = [
    "var<uniform> arguments: Arguments;",
    checks ? "var<storage, read_write> failure: Failure;" : "var<uniform> gate: Gate;",
    ...buffers.map(
      (each) => `var<storage, ${each.written ? "read_write" : "read"}> ${nameOf(each)}: ${printer.storageType(each)};`,
    ),
  ];
  const builtIns = `@builtin(local_invocation_index) ${THREAD.name}: u32, @builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u`;
  const main = braced(`@compute @workgroup_size(${threads})\nfn main(${builtIns})`, [
    ...(checks ? [] : ["if (gate.is_set != 0u) { return; }"]),
    `let ${WORKGROUP.name} = id.x;`,
    `let ${WORKGROUPS.name} = grid.x;`,
    ...passed.map(({ variable }) => `let ${nameOf(variable)} = arguments.${nameOf(variable)};`),
    ...printer.block(body),
  ]);
  const own = [
    braced(
      "struct Arguments",
      fields.map(({ variable }) => `${nameOf(variable)}: ${typeName(variable.type)},`),
    ),
    bound.map((declaration, binding) => `@group(0) @binding(${binding}) ${declaration}`),
    main,
  ].map((lines) => lines.join("\n"));
  const text = [...own, ...printer.declarations.values()].join("\n\n");
  return [text, ...libraryFor(text)].join("\n\n");
}

/** `bytes` has the sizes of the buffers of some launch. It matters only if there are more of them than bindings. */
export function renderKernel(kernel: Kernel, limits: KernelLimits, bytes?: readonly number[]): RenderedKernel {
  const schedule = choose(kernel, targetFor(kernel, limits));
  const threads = maxThreadsOf(schedule);
  const checks = instructionsIn(kernel.body).some(({ kind }) => kind === "check");
  const bindings = bindingsOf(kernel, limits.maxStorageBuffersPerShaderStage - Number(checks), bytes);
  const legal = legalize(kernel, schedule, bindings);
  const passed = new Arguments([...legal.arguments, ZERO, ...(checks ? [FIRST_SITE] : [])]);
  const filling = ((schedule.maxWaves ?? Infinity) * DEVICE_THREADS) / threads;
  const mostWorkgroups = isSerial(kernel) ? 1 : Math.min(filling, MAX_WORKGROUPS);
  // The bounds of a launch that reads counts may be loose, but counts are of elements that are in memory.
  const [extents, isCounted] = [extentScalars(kernel), readsCounts(kernel)];
  return {
    source: print(legal, passed, threads, checks),
    schedule,
    checks,
    bindings,
    argumentBytes: passed.bytes,
    writeArguments(launch, target, at, offsets = []) {
      const { rows, steps, scalars } = launch;
      let longest = isCounted ? 0 : Math.max(rows, steps);
      for (const position of extents) longest = Math.max(longest, scalars[position]);
      if (longest > MAX_POINTS)
        throw new UsageRangeError(`on webgpu an operation can go over fewer than 2^30 elements, not ${longest}`);
      const block = blockOf(schedule, rows, steps, DEVICE_THREADS);
      passed.write({ launch, block, offsets }, target, at);
      return Math.min(Math.ceil(rows / block.rows), mostWorkgroups);
    },
  };
}
