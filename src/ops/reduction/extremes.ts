// The greatest and the least elements, and where they are. NaN wins either way.

import { isFloat } from "../../base/dtype.js";
import {
  defineOperator,
  elementwise,
  type NamedPair,
  type Node,
  namedPair,
  nodeOf,
  overloaded,
  P,
  param,
  resultType,
  type Tensor,
  type ValuesAndIndices,
  valuesAndIndices,
} from "../toolkit/index.js";
import { lastDim, repeatAlongRows, rowLength, rowsOver } from "./rows.js";
import { combinerFor, OVER_DIMS, OVER_ONE_DIM, Span, workingNode } from "./span.js";

export type Extreme = "max" | "min";

function extremeOver(extreme: Extreme, input: Tensor, span: Span): Tensor {
  return span.result(span.nonEmpty(span.reduce(extreme, workingNode(input))), input.dtype);
}

/** The extreme of each row, and its first position. The gradient goes to that position alone. */
export function findExtreme(extreme: Extreme, rows: Node): { values: Node; positions: Node } {
  const [dims, length] = [[lastDim(rows)], rowLength(rows)];
  const [values, here] = [P.reduce(combinerFor(extreme, rows.dtype), rows, dims), P.iotaAlong(rows, dims[0])];
  const isExtreme = (isFloat(rows.dtype) ? P.isChosen : P.eq)(rows, repeatAlongRows(values, length));
  const positions = P.reduce("min", P.where(isExtreme, here, Number.MAX_SAFE_INTEGER), dims);
  if (!rows.differentiable) return { values, positions };
  const atPosition = P.reduce("add", P.where(P.eq(here, repeatAlongRows(positions, length)), rows, 0), dims);
  return { values: P.reroute(values, atPosition), positions };
}

const valuesOf = (name: string, extreme: Extreme) =>
  defineOperator(
    name,
    OVER_DIMS,
    (input, dim, keepdim): Tensor => extremeOver(extreme, input, new Span(input, dim, keepdim)),
  );

/** The greatest element over `dim`, or over everything. Ties share the gradient. */
export const amax = valuesOf("amax", "max");

/** The least element over `dim`, or over everything. Ties share the gradient. */
export const amin = valuesOf("amin", "min");

/** The least and the greatest element along `dim`, or of everything. */
export const aminmax = defineOperator(
  "aminmax",
  OVER_ONE_DIM,
  (input, dim, keepdim): NamedPair<"min", "max"> =>
    namedPair<"min", "max">({ min: amin(input, dim, keepdim), max: amax(input, dim, keepdim) }),
);

const positionsOf = (name: string, extreme: Extreme) =>
  defineOperator(name, OVER_ONE_DIM, (input, dim, keepdim): Tensor => {
    const span = new Span(input, dim, keepdim);
    return span.result(span.nonEmpty(findExtreme(extreme, rowsOver(nodeOf(input), span)).positions));
  });

/** The position of the first greatest element along `dim`, or in the flattened tensor. NaN is the greatest. */
export const argmax = positionsOf("argmax", "max");

/** The position of the first least element along `dim`, or in the flattened tensor. NaN is the least. */
export const argmin = positionsOf("argmin", "min");

const threeForms = (extreme: Extreme) =>
  overloaded(
    defineOperator(
      extreme,
      [param.tensor("input")],
      (input): Tensor => extremeOver(extreme, input, new Span(input, null)),
    ),
    defineOperator(
      extreme,
      [param.tensor("input"), param.int("dim"), param.flag("keepdim").or(false)],
      (input, dim, keepdim): ValuesAndIndices => {
        const span = new Span(input, dim, keepdim);
        const { values, positions } = findExtreme(extreme, rowsOver(nodeOf(input), span));
        return valuesAndIndices(span.result(span.nonEmpty(values)), span.result(positions));
      },
    ),
    defineOperator(extreme, [param.tensor("input"), param.tensor("other")], (input, other): Tensor => {
      const dtype = resultType(input, other);
      return elementwise([input, other], dtype, (a, b) => P.pointwise(combinerFor(extreme, dtype), a, b));
    }),
  );

/** The greatest element; with `dim`, the greatest along it and where they first are; with a tensor, `maximum`. */
export const max = threeForms("max");

/** The least element; with `dim`, the least along it and where they first are; with a tensor, `minimum`. */
export const min = threeForms("min");
