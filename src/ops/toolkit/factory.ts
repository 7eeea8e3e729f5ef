// What operators that make a tensor from nothing have in common.

import type { Device } from "../../base/device.js";
import { bytesPerElement, type DType } from "../../base/dtype.js";
import { Cell } from "../../frontend/tensor/cell.js";
import { fail, requireThat } from "../../frontend/tracing/tracing.js";
import type { TensorType } from "../../ir/node.js";
import { parseDevice, startDevice } from "../../runtime/devices.js";
import type { Shape } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";

const defaultDevice = new Cell<Device>("default device", "cpu");

/**
 * Sets where new tensors go when no device is named. Throws if there is no such device. In a browser `"webgpu"` is set
 * once it has been started, so await the result there.
 */
export function setDefaultDevice(device: Device): Promise<void> | undefined {
  const parsed = parseDevice(device);
  const started = startDevice(parsed);
  if (started) return started.then(() => defaultDevice.set(parsed));
  defaultDevice.set(parsed);
  return undefined;
}

/** Where new tensors go when no device is named. */
export const getDefaultDevice = (): Device => defaultDevice.get();

/** The type of a new tensor, once its shape has been found possible. */
export function newType(shape: Shape, dtype: DType, device: Device | null): TensorType {
  for (const size of shape) requireThat(S.ge(size, 0), S.message`a size can't be negative, but the shape is ${shape}`);
  const bytes = S.mul(S.product(shape), bytesPerElement(dtype));
  if (typeof bytes === "number" && !Number.isSafeInteger(bytes))
    fail(S.message`a tensor of shape ${shape} is too large`, RangeError);
  return { shape, dtype, device: device ?? getDefaultDevice() };
}
