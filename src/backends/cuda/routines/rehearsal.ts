// A routine that chooses its kernels by a call's sizes learns which to compile early by going through a likely call.

import { memoized } from "../../../base/arrays.js";
import type { Call, Epilogue, PlannedCall, Strided } from "../../../device/routine.js";
import type { Stream } from "../../../device/stream.js";
import { mapSizes } from "../../../ir/attributes.js";
import { estimate } from "../../../ir/node.js";
import type { Size } from "../../../sizes/index.js";
import type { DeviceMemory } from "../gpu.js";
import type { Launches, Library } from "./library.js";

const noMemory = (): DeviceMemory => ({ address: 0, bytes: 0, batch: 0, number: 0 });

const likely = (size: Size): number => estimate(size);

function likelyCall<Attributes>(planned: PlannedCall<Attributes>, stream: Stream): Call<Attributes> {
  const memories = new Map<number, DeviceMemory>();
  const memoryOf = (buffer: number): DeviceMemory => memoized(memories, buffer, noMemory);
  const tensorOf = ({ dtype, shape, strides, buffer }: PlannedCall["operands"][number]): Strided => ({
    dtype,
    memory: memoryOf(buffer),
    offset: 0,
    shape: shape.map(likely),
    strides: strides.map(likely),
  });
  const epilogueOf = ({ kernel, buffers, scalars }: NonNullable<PlannedCall["epilogue"]>): Epilogue => {
    const bound = { buffers: buffers.map(memoryOf), scalars: Float64Array.from(scalars, likely) };
    const launch = { ...bound, stream, rows: 0, steps: 0, firstSite: 0, givesResults: false, isWrite: false };
    return { kernel, launch, sum: undefined, isApplied: false };
  };
  return {
    stream,
    operands: planned.operands.map(tensorOf),
    results: planned.results.map(tensorOf),
    attributes: mapSizes(planned.attributes, likely),
    epilogue: planned.epilogue && epilogueOf(planned.epilogue),
  };
}

/** Prefetches each file that `run` would launch. It queues nothing. */
export function rehearse<Attributes>(
  library: Library,
  planned: PlannedCall<Attributes>,
  stream: Stream,
  run: (launches: Launches, call: Call<Attributes>) => void,
): void {
  const launches: Launches = {
    gpu: library.gpu,
    launch: (file) => library.prefetch(file),
    withScratch: (_, queue) => queue(noMemory()),
    derived: () => undefined,
  };
  try {
    run(launches, likelyCall(planned, stream));
  } catch (error) {
    // Estimates may be far too large.
    if (!(error instanceof RangeError)) throw error;
  }
}
