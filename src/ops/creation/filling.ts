// One value in every element.

import type { Device } from "../../base/device.js";
import { type DType, workingType } from "../../base/dtype.js";
import { defineOperator, newType, P, param, type Shape, storable, type Tensor, tensorOf } from "../toolkit/index.js";
import { leafIf } from "./placement.js";

const repeated = defineOperator(
  "full",
  [param.sizes("size"), param.scalar("value"), param.dtype("dtype"), param.device("device")],
  (size, value, dtype, device): Tensor => tensorOf(P.fill(value, newType(size, dtype, device))),
);

export function filled(size: Shape, value: P.Scalar, dtype: DType, device: Device, requiresGrad: boolean): Tensor {
  // The value is looked at before it can become a program's argument.
  // PyTorch lets a single 16-bit float overflow.
  storable(value, size.length === 0 ? workingType(dtype) : dtype);
  return leafIf(requiresGrad, repeated(size, value, dtype, device));
}
