import { platform } from "#platform";
import { memoized } from "../base/arrays.js";
import { type Device, gpuOrdinal } from "../base/device.js";
import { noteWait, times } from "../base/metrics.js";
import type { Backend, Memory } from "../device/backend.js";
import { raiseFailure } from "./failures.js";

const backends = new Map<Device, Backend>();

const open = (device: Device): Backend => (device === "cpu" ? platform.cpu() : platform.gpu(gpuOrdinal(device)));

/** Throws, with the cause, if there is no such device. */
export const backendOf = (device: Device): Backend => memoized(backends, device, open);

/** Waits until every device has done its work, and throws if a check in that work failed. */
export function synchronize(): void {
  for (const backend of backends.values()) {
    backend.synchronize();
    raiseFailure(backend);
  }
}

/** Stops the host to fill `target` from `backend`, whose values are only worth having if no check failed on the way. */
export function download(backend: Backend, memory: Memory, offset: number, target: Uint8Array, toMark = false): void {
  const start = performance.now();
  raiseFailure(backend);
  if (target.length > 0) backend.read(memory, offset, target, toMark);
  noteWait(performance.now() - start);
}

/** Fills the start of `memory` from the host. */
export function upload(backend: Backend, memory: Memory, source: Uint8Array): void {
  times.toDevice.time(() => backend.write(memory, 0, source));
}
