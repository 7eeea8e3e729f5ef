// Derivatives of sampled functions, by finite differences.

import {
  commonDevice,
  defineOperator,
  fail,
  floatTypeFor,
  type Node,
  type Operand,
  P,
  param,
  requireSameShape,
  requireThat,
  resultType,
  S,
  Tensor,
  tensorOf,
  toNode,
  workingType,
  wrapDims,
} from "../toolkit/index.js";

/** Along the last dimension of `y`. `spacing` is 0-d for even steps, or else holds the coordinates. */
function derivative(y: Node, spacing: Node, edgeOrder: number): Node {
  const last = y.shape.length - 1;
  const part = (x: Node, start: number, dropped: number) => P.slice(x, last, start, S.sub(x.shape[last], dropped));
  const changes = (x: Node, distance: number) => P.sub(part(x, distance, distance), part(x, 0, distance));
  const [isEven, given] = [spacing.shape.length === 0, P.broadcast(spacing, y.shape)];
  const steps = isEven ? part(given, 0, 1) : changes(given, 1);
  const slopes = P.div(changes(y, 1), steps);
  // Half the second derivative of the parabola through each three points.
  const bends = P.div(changes(slopes, 1), P.add(part(steps, 0, 1), part(steps, 1, 1)));
  const inner = isEven
    ? P.div(changes(y, 2), P.mul(part(steps, 0, 1), 2))
    : P.add(part(slopes, 0, 1), P.mul(bends, part(steps, 0, 1)));
  const edge = (isLast: boolean) => {
    const end = (x: Node) => P.slice(x, last, isLast ? S.sub(x.shape[last], 1) : 0, 1);
    return edgeOrder === 1 ? end(slopes) : (isLast ? P.add : P.sub)(end(slopes), P.mul(end(bends), end(steps)));
  };
  return P.concat([edge(false), inner, edge(true)], last);
}

/**
 * The derivative along each of `dim`, or along every dimension, by central differences. `spacing` is the distance between
 * samples, or for each dimension that or their coordinates. At the ends the differences are of order `edgeOrder`.
 */
export const gradient = defineOperator(
  "gradient",
  [
    param.tensor("input"),
    param.either(param.operand, param.listOf(param.operand))("spacing").or(1),
    param.ints("dim").or(null),
    param.int("edgeOrder").or(1),
  ],
  (input, spacing, dim, edgeOrder): Tensor[] => {
    if (input.dtype === "uint8" || input.dtype === "bool")
      fail(`input must hold signed numbers, but is ${input.dtype}`, TypeError);
    if (edgeOrder !== 1 && edgeOrder !== 2) fail(`edgeOrder must be 1 or 2, but is ${edgeOrder}`, RangeError);
    const dims = wrapDims(dim, input.ndim);
    const spacings: Operand[] = Array.isArray(spacing) ? spacing : dims.map(() => spacing);
    if (spacings.length !== dims.length)
      fail(`spacing must have an item for each of ${dims.length} dimensions, but has ${spacings.length}`);
    return dims.map((along, i) => {
      const [own, length] = [spacings[i], input.sizes[along]];
      requireThat(
        S.gt(length, edgeOrder),
        S.message`dim ${along} needs more than ${edgeOrder} samples, but has ${length}`,
      );
      if (own instanceof Tensor && own.ndim > 0)
        requireSameShape(
          own.sizes,
          [length],
          S.message`dim ${along} has ${length} samples, but its spacing has shape ${own.sizes}`,
        );
      const [dtype, device] = [floatTypeFor(resultType(input, own)), commonDevice([input, own])];
      const [y, steps] = [input, own].map((operand) => toNode(operand, workingType(dtype), device));
      const last = input.ndim - 1;
      return tensorOf(P.cast(P.moveDim(derivative(P.moveDim(y, along, last), steps, edgeOrder), last, along), dtype));
    });
  },
);
