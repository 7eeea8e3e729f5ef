import { isContinuous } from "../base/dtype.js";
import { UsageTypeError } from "../base/errors.js";
import { describe } from "../frontend/tensor/describe.js";
import { Variable } from "../frontend/tensor/storage.js";
import { Tensor } from "../frontend/tensor/tensor.js";

let made = 0;

/** @internal */
export const parametersMade = (): number => made;

/** A tensor that a module owns and an optimizer trains. It shares memory with `data`, and has no history of its own. */
export class Parameter extends Tensor {
  constructor(data: Tensor, requiresGrad: boolean | { readonly requiresGrad?: boolean } = true) {
    if (!(data instanceof Tensor))
      throw new UsageTypeError(`Parameter: data must be a tensor, but got ${describe(data)}`);
    const wanted = typeof requiresGrad === "boolean" ? requiresGrad : (requiresGrad.requiresGrad ?? true);
    if (wanted && !isContinuous(data.dtype))
      throw new UsageTypeError(
        `Parameter: data of dtype ${data.dtype} can't require grad; pass { requiresGrad: false }`,
      );
    const detached = data.detach();
    super(new Variable(detached.variable.storage), data.layout, data.steps);
    detached.dispose();
    this.requiresGrad_(wanted);
    made++;
  }
}
