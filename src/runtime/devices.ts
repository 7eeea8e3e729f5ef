import { devices } from "../backends/devices.js";
import type { Device } from "../base/device.js";
import { type DType, realTypeOf } from "../base/dtype.js";
import { UsageError, UsageTypeError } from "../base/errors.js";
import { times } from "../base/metrics.js";
import type { Backend, Memory } from "../device/backend.js";
import { defaultStream } from "../device/stream.js";

/** Checks a device's name, and gives its one spelling. */
export function parseDevice(name: unknown): Device {
  const device = devices.canonical(name);
  if (device === undefined) throw new UsageError(`unknown device "${String(name)}": use ${devices.spellings}`);
  return device;
}

/** Throws, with the cause, if there is no such device. */
export const backendOf = (device: Device): Backend => devices.backendOf(device);

/** Opens a device. Where that takes awaiting, as for WebGPU in a browser, it gives a promise. */
export const startDevice = (device: Device): Promise<void> | undefined => devices.start(device);

export const widestFloatOn = (device: Device): DType => (backendOf(device).lacksFloat64 ? "float32" : "float64");

/** Throws if a device has no tensors of `dtype`. */
export function checkDType(dtype: DType, device: Device): void {
  if (realTypeOf(dtype) === "float64" && backendOf(device).lacksFloat64)
    throw new UsageTypeError(`${device} has no ${dtype} tensors: use float32, or keep this tensor on the CPU`);
}

/** Those of the devices that have been used. */
export const openedBackends = (): Iterable<Backend> => devices.opened;

/** Waits until every device has done its work, and throws if a check in that work failed. */
export function synchronize(): void {
  for (const backend of openedBackends()) {
    backend.synchronize();
    defaultStream.raiseFailure(backend);
  }
}

/** Fills the start of `memory` from the host. */
export function upload(backend: Backend, memory: Memory, source: Uint8Array): void {
  times.toDevice.time(() => backend.write(memory, 0, source));
}
