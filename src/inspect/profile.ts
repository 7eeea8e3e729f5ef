// Times each step of a program, on copies of what it writes.

import { memoized } from "../base/arrays.js";
import type { Device } from "../base/device.js";
import { bytesPerElement } from "../base/dtype.js";
import type { Backend } from "../device/backend.js";
import { defaultStream } from "../device/stream.js";
import type { Prepared } from "../frontend/programs/programs.js";
import { keepingAlive } from "../frontend/tensor/storage.js";
import { backendOf } from "../runtime/devices.js";
import { drive, type Running, serve } from "../runtime/drivers.js";
import { Executable } from "../runtime/executable.js";
import { bytesOf } from "../schedule/buffers.js";
import type { PlannedTensor, Step } from "../schedule/plan.js";
import { product, type Size } from "../sizes/index.js";

/** For one call. A step in a loop counts every time round. */
export interface Measurement {
  milliseconds: number;
  bytes: number;
  flops: number;
}

const LEAST_RUNS = 3;
const MOST_RUNS = 25;
const ENOUGH_MILLISECONDS = 1000;

/** The backend that repeated work ends up on. */
export const warmedBackendOf = (device: Device): Backend => backendOf(device).warmed?.() ?? backendOf(device);

/** Each buffer counts once, and for no more elements than the kernel has iterations. */
function trafficOf({ action, work }: Step, sizeOf: (size: Size) => Running<number>): Omit<Measurement, "milliseconds"> {
  // A count that the step itself computes sizes nothing in it.
  const value = (size: Size) => drive(sizeOf(size), defaultStream) || 0;
  if (action.kind === "call") {
    const bytesIn = (tensors: readonly PlannedTensor[]) =>
      tensors.reduce((sum, { dtype, shape }) => sum + value(product(shape)) * bytesPerElement(dtype), 0);
    const node = work.targets.find(({ primitive }) => primitive.call) ?? work.targets[0];
    const [written, flops] = [bytesIn(action.results), value(node.primitive.call?.flops?.(node) ?? 0)];
    return { bytes: written && written + bytesIn(action.operands), flops };
  }
  const iterations = action.kind === "launch" ? value(action.rows) * Math.max(1, ...action.steps.map(value)) : Infinity;
  const sizes = [...work.reads, ...work.targets].map((node) =>
    Math.min(value(bytesOf(node)), iterations * bytesPerElement(node.dtype)),
  );
  return { bytes: sizes.reduce((a, b) => a + b, 0), flops: 0 };
}

function measureOnce(executable: Executable, { program, call }: Prepared): Map<Step, Measurement> {
  const { backends, devices, plan } = executable.load(defaultStream);
  const storages = program.recording.storagesOf(call.tensors).map((storage, i) => {
    if (!program.recording.trace.parts.writes[i]) return storage;
    const copy = storage.snapshot();
    copy.own();
    copy.release();
    return copy;
  });
  const measurements = new Map<Step, Measurement>();
  const run = executable.stepThrough(
    storages.map(({ ready }) => ready.memory),
    [...call.values, ...program.instance.literals],
    defaultStream,
  );
  let start = performance.now();
  for (;;) {
    const { done, value } = keepingAlive(storages, () => run.next());
    if (done) {
      for (const [i, memory] of value.outputs.entries()) backends[plan.outputs[i]].release(memory);
      return measurements;
    }
    if (value.kind !== "step") {
      serve(run, value, defaultStream);
      continue;
    }
    for (const device of devices) device.synchronize();
    const milliseconds = performance.now() - start;
    const total = memoized(measurements, value.step, () => ({ milliseconds: 0, bytes: 0, flops: 0 }));
    const { bytes, flops } = trafficOf(value.step, value.sizeOf);
    total.milliseconds += milliseconds;
    total.bytes += bytes;
    total.flops += flops;
    start = performance.now();
  }
}

/** The least time of several runs, for each step that runs. */
export function profile(prepared: Prepared): Map<Step, Measurement> {
  const executable = new Executable(prepared.program.instance.executable.plan, warmedBackendOf);
  const best = measureOnce(executable, prepared);
  const deadline = performance.now() + ENOUGH_MILLISECONDS;
  for (let runs = 1; runs < LEAST_RUNS || (runs < MOST_RUNS && performance.now() < deadline); runs++) {
    for (const [step, measurement] of measureOnce(executable, prepared))
      if (!((best.get(step)?.milliseconds ?? Infinity) < measurement.milliseconds)) best.set(step, measurement);
  }
  return best;
}
