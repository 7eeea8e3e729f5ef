// Tensors in messages to and from workers. `postMessage` copies only plain data, so each tensor goes as its bytes.

import type { Device } from "../base/device.js";
import { bytesPerElement, type DType, isDType } from "../base/dtype.js";
import { UsageTypeError } from "../base/errors.js";
import { checkNesting, isCollection, mapItems, mapTree } from "../base/tree.js";
import { Layout } from "../frontend/tensor/layout.js";
import { Block, Storage, Variable } from "../frontend/tensor/storage.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { getDefaultDevice } from "../ops/toolkit/index.js";
import { backendOf, checkDType, parseDevice } from "../runtime/devices.js";
import { isShape, snapshotOf, spanOf } from "./elements.js";

/** A tensor as plain data. */
interface Packed {
  readonly fulmenTensor: DType;
  readonly shape: readonly number[];
  readonly bytes: ArrayBuffer;
}

function packed(tensor: Tensor): Packed {
  const bytes = new Uint8Array(tensor.numel() * bytesPerElement(tensor.dtype));
  using chunks = snapshotOf(tensor);
  let offset = 0;
  for (const chunk of chunks) {
    bytes.set(chunk, offset);
    offset += chunk.length;
  }
  return { fulmenTensor: tensor.dtype, shape: [...tensor.shape], bytes: bytes.buffer };
}

function unpacked({ fulmenTensor: dtype, shape, bytes }: Packed, device: Device): Tensor {
  if (!isDType(dtype) || !isShape(shape) || bytes?.byteLength !== spanOf(shape) * bytesPerElement(dtype))
    throw new UsageTypeError("fromMessage: a tensor's bytes don't fit its shape; they may have been sent on already");
  checkDType(dtype, device);
  const backend = backendOf(device);
  const block = new Block(device, backend.allocate(bytes.byteLength));
  backend.write(block.memory, 0, new Uint8Array(bytes));
  return new Tensor(new Variable(new Storage(dtype, device, spanOf(shape), block)), new Layout(shape));
}

/**
 * The arguments of `postMessage` for a tensor, or arrays and plain objects with tensors in them:
 * `port.postMessage(...toMessage(value))`. The tensors stay as they are, and the other side calls `fromMessage`.
 */
export function toMessage(value: unknown): [message: unknown, transfer: ArrayBuffer[]] {
  const transfer: ArrayBuffer[] = [];
  const message = mapTree(value, (leaf) => {
    if (!(leaf instanceof Tensor)) return leaf;
    const data = packed(leaf);
    transfer.push(data.bytes);
    return data;
  });
  return [message, transfer];
}

/** The value that `toMessage` was given, with new tensors on `device`, or else on the default device. */
export function fromMessage<Value = unknown>(message: unknown, options: { readonly device?: Device } = {}): Value {
  const device = parseDevice(options.device ?? getDefaultDevice());
  function restored(part: unknown, depth: number): unknown {
    checkNesting(depth);
    if (!isCollection(part)) return part;
    return "fulmenTensor" in part
      ? unpacked(part as Packed, device)
      : mapItems(part, (item) => restored(item, depth + 1));
  }
  return restored(message, 0) as Value;
}
