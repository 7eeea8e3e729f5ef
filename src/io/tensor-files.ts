// What loading and saving have in common, whatever the format.

import { files } from "#files";
import type { Device } from "../base/device.js";
import { UsageTypeError } from "../base/errors.js";
import { describe } from "../frontend/tensor/describe.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { getDefaultDevice } from "../ops/toolkit/index.js";
import { parseDevice, startDevice } from "../runtime/devices.js";
import { type Snapshot, snapshotOf } from "./elements.js";

/** Options of the functions that load tensors. */
export interface LoadOptions {
  /** Where the tensors go. The default device if left out. */
  readonly device?: Device;
}

/** Starts the device. Rejects if there is none such, before any file is read. */
export async function targetDevice({ device }: LoadOptions): Promise<Device> {
  const target = parseDevice(device ?? getDefaultDevice());
  await startDevice(target);
  return target;
}

export function requireTensor(caller: string, what: string, value: unknown): void {
  if (!(value instanceof Tensor))
    throw new UsageTypeError(`${caller}: ${what} must be a tensor, but is ${describe(value)}`);
}

/** Writes `header` and then the elements of `tensors`, as they are at the time of the call. */
export async function writeTensors(path: string, header: Uint8Array, tensors: readonly Tensor[]): Promise<void> {
  const snapshots: Snapshot[] = [];
  function* chunks(): Generator<Uint8Array> {
    yield header;
    for (const snapshot of snapshots) yield* snapshot;
  }
  try {
    for (const tensor of tensors) snapshots.push(snapshotOf(tensor));
    await files.replace(path, chunks());
  } finally {
    for (const snapshot of snapshots) snapshot[Symbol.dispose]();
  }
}
