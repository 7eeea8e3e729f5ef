// A routine is a function that gives a call's launches to a queue. Where a plan has the sizes, it is first run with a
// queue that only starts to compile them, so that a program's shaders compile side by side.

import { memoized } from "../../../base/arrays.js";
import type { Launch, Memory } from "../../../device/backend.js";
import type { Call, PlannedCall, Routine, Strided } from "../../../device/routine.js";
import type { Stream } from "../../../device/stream.js";
import { mapSizes } from "../../../ir/attributes.js";
import type { Size } from "../../../sizes/index.js";
import type { Gpu, Pipeline, Shader } from "../gpu.js";
import { type Dispatch, keyOf, shaderOf, unaligned, wordsOf } from "./variant.js";

export interface Queue {
  readonly adapter: Gpu["adapter"];
  launch(dispatch: Dispatch): void;
  withScratch(bytes: number, use: (scratch: Memory) => void): void;
}

/** Along one dimension of a launch. */
const MOST_WORKGROUPS = 65535;

const shaders = new Map<string, Shader>();

function pipelineOf(gpu: Gpu, stream: Stream, given: Dispatch): Pipeline {
  const { isSoftware } = gpu.adapter;
  // That leaves it fewer variants to compile.
  const dispatch = isSoftware ? unaligned(given) : given;
  const shader = memoized(shaders, keyOf(dispatch) + isSoftware, () => shaderOf(dispatch, isSoftware));
  return gpu.pipeline(shader, stream);
}

const launching = (gpu: Gpu, stream: Stream): Queue => ({
  adapter: gpu.adapter,
  launch(dispatch) {
    const { buffers, workgroups } = dispatch;
    if (workgroups === 0) return;
    const [memories, down] = [[] as Memory[], Math.ceil(workgroups / MOST_WORKGROUPS)];
    for (const name in buffers) memories.push(...buffers[name].memories);
    const pipeline = pipelineOf(gpu, stream, dispatch);
    gpu.launch(stream, pipeline, memories, wordsOf(dispatch), Math.ceil(workgroups / down), down);
  },
  withScratch: (bytes, use) => stream.withScratch(gpu, bytes, use),
});

const NO_MEMORY: Memory = { bytes: 0 };

const compiling = (gpu: Gpu, stream: Stream): Queue => ({
  adapter: gpu.adapter,
  launch: (dispatch) => pipelineOf(gpu, stream, dispatch),
  withScratch: (_, use) => use(NO_MEMORY),
});

/** A call without memory, if the plan has all its sizes and it has something to do. */
function rehearsalOf<Attributes>(planned: PlannedCall<Attributes>, stream: Stream): Call<Attributes> | undefined {
  const { operands, results, epilogue } = planned;
  let isKnown = true;
  function known(size: Size): number {
    isKnown &&= typeof size === "number";
    return size as number;
  }
  const tensorOf = ({ dtype, offset = 0, shape, strides }: PlannedCall["operands"][number]): Strided => {
    return { dtype, memory: NO_MEMORY, offset: known(offset), shape: shape.map(known), strides: strides.map(known) };
  };
  const addends = epilogue?.addends?.map((addend) => ({ ...addend, memory: NO_MEMORY, length: known(addend.length) }));
  const call = {
    stream,
    operands: operands.map(tensorOf),
    results: results.map(tensorOf),
    attributes: mapSizes(planned.attributes, known),
    epilogue: epilogue && { kernel: epilogue.kernel, launch: { isWrite: false } as Launch, addends, isApplied: false },
  };
  return isKnown && call.results.some(({ shape }) => !shape.includes(0)) ? call : undefined;
}

export function routineOf<Attributes>(
  gpu: Gpu,
  run: (queue: Queue, call: Call<Attributes>) => void,
): Routine<Attributes> {
  return {
    prepare(stream, planned) {
      const call = rehearsalOf(planned, stream);
      if (call) run(compiling(gpu, stream), call);
    },
    run: (call) => run(launching(gpu, call.stream), call),
  };
}
