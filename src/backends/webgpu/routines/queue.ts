// A routine is a function that gives a call's launches to a queue. Before the first call it is run on likely sizes, with
// a queue that only starts to compile them.

import { memoized } from "../../../base/arrays.js";
import type { Memory } from "../../../device/backend.js";
import type { Call, Routine } from "../../../device/routine.js";
import type { Stream } from "../../../device/stream.js";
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

export const routineOf = <Attributes>(
  gpu: Gpu,
  run: (queue: Queue, call: Call<Attributes>) => void,
): Routine<Attributes> => ({ run: (call) => run(launching(gpu, call.stream), call) });
