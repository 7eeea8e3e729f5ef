// The options that all factories share: `dtype`, `device` and `requiresGrad`.

import type { Device } from "../../base/device.js";
import type { DType } from "../../base/dtype.js";
import { requiresGrad_ } from "../../frontend/operator/leaves.js";
import type { Defined, Values } from "../../frontend/operator/operator.js";
import type { TensorType } from "../../ir/node.js";
import {
  assign,
  defineDirect,
  defineOperator,
  type Node,
  newType,
  P,
  param,
  type Shape,
  type Tensor,
} from "../toolkit/index.js";

export const PLACEMENT = [param.dtype("dtype").or(null), param.device("device").or(null)] as const;

export const REQUIRES_GRAD = param.flag("requiresGrad").or(false);

export const leafIf = (requiresGrad: boolean, made: Tensor): Tensor => (requiresGrad ? requiresGrad_(made) : made);

/** The type of a new tensor, which is that of `input` in all that is not given. */
export const typeLike = (
  input: Tensor,
  dtype: DType | null,
  device: Device | null,
  shape: Shape = input.sizes,
): TensorType => newType(shape, dtype ?? input.dtype, device ?? input.device);

/** As `defineOperator`, with `requiresGrad` as one more parameter. A leaf is made outside the operator's program. */
export function defineFactory<
  const Ps extends readonly param.Parameter[],
  Body extends (...values: Values<Ps>) => Tensor,
>(
  name: string,
  parameters: Ps,
  body: Body,
): Defined<[...Ps, typeof REQUIRES_GRAD], [...Parameters<Body>, requiresGrad: boolean], Tensor> {
  const make = defineOperator(name, parameters, body) as (...values: unknown[]) => Tensor;
  const withOption = (...values: unknown[]) => leafIf(values.pop() as boolean, make(...values));
  return defineDirect(name, [...parameters, REQUIRES_GRAD] as param.Parameter[], withOption) as never;
}

/** Writes into `input` what `make` gives for its type, in any dtype. */
export function overwrite(input: Tensor, make: (type: TensorType) => Node): Tensor {
  assign(input, P.cast(make(typeLike(input, null, null)), input.dtype));
  return input;
}
