// A tensor's bytes as elements of another dtype.

import { bytesPerElement } from "../../base/dtype.js";
import {
  defineDirect,
  defineOperator,
  fail,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Tensor,
  tensorOf,
} from "../toolkit/index.js";

const PARAMETERS = [param.tensor("input"), param.dtype("dtype")] as const;

const reinterpreted = defineOperator("view", PARAMETERS, (input, dtype): Tensor => {
  const [from, to] = [input.dtype, dtype].map(bytesPerElement);
  if (from !== to && input.ndim === 0) fail(`a 0-d ${input.dtype} can't be seen as ${dtype}, whose size is another`);
  const bytes = S.mul(input.sizes.at(-1) ?? 1, from);
  requireThat(
    S.eq(S.mod(bytes, to), 0),
    S.message`the rows of ${input.dtype}${input.sizes} hold no whole number of ${dtype}s`,
  );
  // Kernels rely on a bool's byte being 0 or 1.
  const elements = P.bitcast(P.stopGradient(nodeOf(input)), dtype === "bool" ? "uint8" : dtype);
  return tensorOf(P.cast(elements, dtype));
});

/**
 * The same bytes as elements of `dtype`, with the last size scaled to fit. Unlike in PyTorch it is a copy, so it does not
 * follow later changes to `input`, and refuses to be written.
 */
export const viewAsDType = defineDirect("view", PARAMETERS, (input, dtype): Tensor => {
  if (dtype === input.dtype) return input.alias();
  const result = reinterpreted(input, dtype);
  result.variable.storage.isReinterpreted = true;
  return result;
});
