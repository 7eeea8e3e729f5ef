import { isInteger } from "../base/dtype.js";
import { dataOf } from "../frontend/operator/reading.js";
import { SymInt, toSize } from "../frontend/tensor/sym-int.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { currentSession } from "../frontend/tracing/session.js";
import { checked, defineDirect, fail, nodeOf, P, param, requireThat, S } from "../ops/toolkit/index.js";

const NEGATIVE = "a size can't be negative, but the tensor holds {}";

const sizeFromValue = defineDirect("symInt", [param.tensor("value")], (value): SymInt => {
  if (!isInteger(value.dtype)) fail(`the tensor must hold an integer, but is ${value.dtype}`, TypeError);
  requireThat(
    S.eq(S.product(value.sizes), 1),
    S.message`the tensor must have one element, but has shape ${value.sizes}`,
  );
  if (!currentSession()) {
    const [held] = dataOf(value);
    return held < 0 ? fail(NEGATIVE.replace("{}", String(held)), RangeError) : new SymInt(toSize(Number(held)));
  }
  const held = P.cast(P.reshape(nodeOf(value), []), "int64");
  const size = P.pointwise("max", checked(held, P.le(0, held), NEGATIVE, held), 0);
  return new SymInt(P.sizeOf(size, P.boundsOf(held)?.[1]));
});

/**
 * An integer that a trace does not pin. Wrap an argument of a jitted function in it, and one program serves all of its
 * values. Of a tensor with one element, which must not be negative, it is a size that depends on that value.
 */
export const symInt = (value: number | SymInt | Tensor): SymInt =>
  value instanceof Tensor ? sizeFromValue(value) : new SymInt(toSize(value));
