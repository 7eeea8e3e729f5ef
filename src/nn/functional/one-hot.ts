import { range } from "../../base/arrays.js";
import {
  checked,
  checkIndices,
  defineOperator,
  fail,
  known,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Size,
  type Tensor,
  tensorOf,
} from "../../ops/toolkit/index.js";

/** One more than the greatest of `labels`. */
function classesIn(labels: Node): Size {
  requireThat(S.gt(S.product(labels.shape), 0), "numClasses can't be worked out from an empty tensor");
  return P.sizeOf(P.pointwise("max", P.add(P.reduce("max", labels, range(labels.shape.length)), 1), 0));
}

/**
 * For each index a row of `numClasses` int64s, with a 1 at that index. Without `numClasses` the rows end at the
 * greatest index, so that their size depends on values.
 */
export const oneHot = defineOperator(
  "oneHot",
  [param.tensor("tensor"), param.size("numClasses").or(-1)],
  (tensor, numClasses): Tensor => {
    if (tensor.dtype !== "int64") fail(`tensor must be int64, but is ${tensor.dtype}`, TypeError);
    const given = nodeOf(tensor);
    const isInferred = known(S.eq(numClasses, -1));
    if (!isInferred) requireThat(S.gt(numClasses, 0), S.message`numClasses must be positive, but is ${numClasses}`);
    const classes = isInferred ? classesIn(given) : numClasses;
    const labels = isInferred
      ? checked(given, P.le(0, given), "a class can't be negative, but one is {}", given)
      : checkIndices(given, classes, tensor.ndim, false);
    const spread = P.broadcastAlong(labels, [...tensor.sizes, classes], [tensor.ndim]);
    return tensorOf(P.cast(P.eq(spread, P.iotaAlong(spread, tensor.ndim)), "int64"));
  },
);
