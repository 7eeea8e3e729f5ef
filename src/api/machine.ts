import { cpu } from "#cpu";
import type { Device } from "../base/device.js";
import { UsageError, UsageRangeError } from "../base/errors.js";
import { MATMUL_PRECISIONS, type MatmulPrecision, precision } from "../device/precision.js";
import { ambient } from "../frontend/tensor/scope.js";
import { getDefaultDevice } from "../ops/toolkit/index.js";
import { backendOf, openedBackends, parseDevice } from "../runtime/devices.js";

/** How many threads the CPU's kernels use. */
export const getNumThreads = (): number => cpu.threads();

/** Sets how many threads the CPU's kernels use. */
export function setNumThreads(count: number): void {
  if (!Number.isInteger(count) || count < 1)
    throw new UsageRangeError(`setNumThreads takes a whole number of at least 1, but got ${count}`);
  cpu.setThreads(count);
}

/** How exact products of float32 matrices must be: `"highest"` unless that has been changed. */
export const getFloat32MatmulPrecision = (): MatmulPrecision => precision.float32Matmul;

/** With `"high"` or `"medium"`, a GPU uses TF32 for large float32 matrices and for convolutions, in compiled functions too. */
export function setFloat32MatmulPrecision(level: MatmulPrecision): void {
  if (!MATMUL_PRECISIONS.includes(level))
    throw new UsageRangeError(
      `setFloat32MatmulPrecision takes "highest", "high" or "medium", but got ${String(level)}`,
    );
  if (ambient.recorder)
    throw new UsageError(
      "setFloat32MatmulPrecision holds for whole runs, so call it outside jit, lazy and the transforms",
    );
  precision.float32Matmul = level;
}

/** Waits for the compiles that repeated work has set off in the background, so that what follows runs at full speed. */
export function finishCompiling(): void {
  for (const backend of openedBackends()) backend.finishCompiling?.();
}

/** What runs kernels on a device, in words for people. */
export const describeBackend = (device: Device = getDefaultDevice()): string =>
  backendOf(parseDevice(device)).describe();
