// Tensors of one value, and the identity matrix.

import type { Device } from "../../base/device.js";
import type { DType } from "../../base/dtype.js";
import {
  DEFAULT_FLOAT,
  defineDirect,
  getDefaultDevice,
  madeLike,
  newType,
  P,
  param,
  S,
  type Tensor,
  tensorOf,
} from "../toolkit/index.js";
import { filled } from "./filling.js";
import { dtypeOfValues } from "./from-data.js";
import { defineFactory, leafIf, PLACEMENT, REQUIRES_GRAD } from "./placement.js";

const constant = (name: string, value: number) =>
  defineDirect(
    name,
    [param.sizes("size").spread(), ...PLACEMENT, REQUIRES_GRAD],
    (size, dtype, device, requiresGrad): Tensor =>
      filled(size, value, dtype ?? DEFAULT_FLOAT, device ?? getDefaultDevice(), requiresGrad),
  );

const filledLike = (input: Tensor, value: P.Scalar, dtype: DType | null, device: Device | null): Tensor =>
  madeLike(input, (shape) => filled(shape, value, dtype ?? input.dtype, device ?? input.device, false));

const constantLike = (name: string, value: number) =>
  defineDirect(
    name,
    [param.tensor("input"), ...PLACEMENT, REQUIRES_GRAD],
    (input, dtype, device, requiresGrad): Tensor => leafIf(requiresGrad, filledLike(input, value, dtype, device)),
  );

/** A tensor of zeros. */
export const zeros = constant("zeros", 0);
/** A tensor of ones. */
export const ones = constant("ones", 1);
/** A tensor to be written to. It never shows what its memory held before, but rely on no value. */
export const empty = constant("empty", 0);

/** Zeros, with the shape, dtype and device of `input`. */
export const zerosLike = constantLike("zerosLike", 0);
/** Ones, with the shape, dtype and device of `input`. */
export const onesLike = constantLike("onesLike", 1);
/** `empty`, with the shape, dtype and device of `input`. */
export const emptyLike = constantLike("emptyLike", 0);

/** A tensor with `fillValue` everywhere. A number or a `SymInt` gives `float32`, a bigint `int64`, a boolean `bool`. */
export const full = defineDirect(
  "full",
  [param.sizes("size"), param.scalar("fillValue"), ...PLACEMENT, REQUIRES_GRAD],
  (size, fillValue, dtype, device, requiresGrad): Tensor => {
    const type = dtype ?? (fillValue instanceof S.Polynomial ? DEFAULT_FLOAT : dtypeOfValues([fillValue]));
    return filled(size, fillValue, type, device ?? getDefaultDevice(), requiresGrad);
  },
);

/** `fillValue` everywhere, with the shape, dtype and device of `input`. */
export const fullLike = defineDirect(
  "fullLike",
  [param.tensor("input"), param.scalar("fillValue"), ...PLACEMENT, REQUIRES_GRAD],
  (input, fillValue, dtype, device, requiresGrad): Tensor =>
    leafIf(requiresGrad, filledLike(input, fillValue, dtype, device)),
);

/** A 0-d tensor, `float32` unless another dtype is named. */
export const scalarTensor = defineDirect(
  "scalarTensor",
  [param.scalar("s"), ...PLACEMENT, REQUIRES_GRAD],
  (s, dtype, device, requiresGrad): Tensor =>
    filled([], s, dtype ?? DEFAULT_FLOAT, device ?? getDefaultDevice(), requiresGrad),
);

/** A matrix of `n` rows and `m` columns, square by default, with ones on its diagonal and zeros elsewhere. */
export const eye = defineFactory(
  "eye",
  [param.size("n"), param.size("m").or(null), ...PLACEMENT],
  (n, m, dtype, device): Tensor => {
    const type = newType([n, m ?? n], dtype ?? DEFAULT_FLOAT, device);
    return tensorOf(P.cast(P.eq(P.iotaAlong(type, 0), P.iotaAlong(type, 1)), type.dtype));
  },
);
