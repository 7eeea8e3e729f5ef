import { cpu } from "#cpu";
import type { Device } from "../base/device.js";
import { getDefaultDevice } from "../ops/toolkit/index.js";
import { backendOf, parseDevice } from "../runtime/devices.js";

/** How many threads native kernels use. */
export const getNumThreads = (): number => cpu.threads();

/** Sets how many threads native kernels use. */
export function setNumThreads(count: number): void {
  if (!Number.isInteger(count) || count < 1)
    throw new RangeError(`setNumThreads takes a whole number of at least 1, but got ${count}`);
  cpu.setThreads(count);
}

/** Waits for the compiles that repeated work has set off in the background, so that what follows runs at full speed. */
export function finishCompiling(): void {
  backendOf("cpu").finishCompiling?.();
}

/** What runs kernels on a device, in words for people. */
export const describeBackend = (device: Device = getDefaultDevice()): string =>
  backendOf(parseDevice(device)).describe();
