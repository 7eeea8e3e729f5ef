// Reads and writes of whole slices, at given positions along one dimension.

import { range, without } from "../../base/arrays.js";
import { isFloat } from "../../base/dtype.js";
import { combinerFor } from "../reduction/span.js";
import {
  defineOperator,
  fail,
  P,
  param,
  requireThat,
  S,
  type Tensor,
  tensorOf,
  toNode,
  weakTypeOf,
  workingType,
} from "../toolkit/index.js";
import { reduceInto, reduction } from "./combining.js";
import { indexTensor } from "./index-data.js";
import { fillValue } from "./masked.js";
import { Slices } from "./places.js";

const SLICES = [param.tensor("input"), param.int("dim"), indexTensor("index")] as const;

/** The slices at the positions `index` along `dim`. */
export const indexSelect = defineOperator("indexSelect", SLICES, (input, dim, index): Tensor => {
  const places = new Slices(input, dim, index);
  const taken = P.moveDim(places.read(), 0, places.dims[0]);
  if (input.ndim > 0) return tensorOf(taken);
  requireThat(S.eq(taken.shape[0], 1), S.message`a 0-d input takes one index, but index has shape ${index.sizes}`);
  return places.result(taken);
});

/** A copy with `value` at the positions `index` along `dim`. Negative positions count from the end. */
export const indexFill = defineOperator(
  "indexFill",
  [...SLICES, param.operand("value")],
  (input, dim, index, value): Tensor => {
    const places = new Slices(input, dim, index, true);
    const { base, dims, indices } = places;
    // Through a mask, the tensor is gone over once, and a repeated index adds nothing to the gradient of `value`.
    const none = P.fill(false, { dtype: "bool", shape: [base.shape[dims[0]]], device: base.device });
    const chosen = P.scatter(none, [0], indices, P.fillLike(indices[0], true, "bool"));
    const mask = P.broadcastAlong(chosen, base.shape, without(range(base.shape.length), dims));
    return places.result(P.where(mask, fillValue(value, base), base));
  },
);

/** A copy with the slices of `source` at the positions `index` along `dim`. */
export const indexCopy = defineOperator(
  "indexCopy",
  [...SLICES, param.tensor("source")],
  (input, dim, index, source): Tensor => {
    const places = new Slices(input, dim, index);
    return places.result(places.write(places.base, places.valuesFrom(source, "source")));
  },
);

/** A copy with `alpha` times the slices of `source` added at the positions `index` along `dim`. */
export const indexAdd = defineOperator(
  "indexAdd",
  [...SLICES, param.tensor("source"), param.scalar("alpha").or(1)],
  (input, dim, index, source, alpha): Tensor => {
    const { dtype, device } = input;
    if (isFloat(weakTypeOf(alpha)) && !isFloat(dtype)) fail(`alpha must be a whole number for ${dtype}`, TypeError);
    const places = new Slices(input, dim, index);
    const values = P.cast(places.valuesFrom(source, "source"), workingType(dtype));
    const factor = P.broadcast(toNode(alpha, values.dtype, device), values.shape);
    const scaled = P.cast(P.pointwise(combinerFor("mul", dtype), values, factor), dtype);
    // The sums stay in the input's dtype, as PyTorch's do, so that in place the work is that of the slices alone.
    return places.result(places.write(places.base, scaled, combinerFor("add", dtype)));
  },
);

/**
 * A copy with the slices of `source` reduced into the positions `index` along `dim`. Without `includeSelf`, what those
 * positions held takes no part.
 */
export const indexReduce = defineOperator(
  "indexReduce",
  [...SLICES, param.tensor("source"), reduction("reduce"), param.flag("includeSelf").or(true)],
  (input, dim, index, source, reduce, includeSelf): Tensor => {
    const places = new Slices(input, dim, index);
    return reduceInto(places, places.valuesFrom(source, "source"), reduce, includeSelf);
  },
);
