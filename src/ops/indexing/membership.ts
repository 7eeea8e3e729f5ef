import { range } from "../../base/arrays.js";
import {
  commonDevice,
  defineOperator,
  fail,
  type Node,
  P,
  param,
  resultType,
  S,
  Tensor,
  tensorOf,
  toNode,
} from "../toolkit/index.js";
import { flattened } from "./places.js";

/** Up to this many candidates, comparing with each is quicker than sorting them. */
const MOST_COMPARED = 32;

function equalsAny(values: Node, candidates: Node): Node {
  const rank = values.shape.length;
  const pairs = [...values.shape, ...candidates.shape];
  const isEqual = P.eq(P.broadcastAlong(values, pairs, [rank]), P.broadcastAlong(candidates, pairs, range(rank)));
  return P.reduce("or", isEqual, [rank]);
}

function foundBySearch(values: Node, candidates: Node): Node {
  const sorted = P.gather(candidates, [0], [P.argsort(candidates, false)]);
  const position = P.search(sorted, values, false);
  return P.and(P.lt(position, P.fillLike(position, sorted.shape[0])), P.eq(P.gather(sorted, [0], [position]), values));
}

/** Whether each of `elements` is among `testElements`, or with `invert` is not. NaN is among none. */
export const isin = defineOperator(
  "isin",
  [
    param.operand("elements"),
    param.operand("testElements"),
    param.flag("assumeUnique").or(false),
    param.flag("invert").or(false),
  ],
  (elements, testElements, _assumeUnique, invert): Tensor => {
    const operands = [elements, testElements];
    if (!operands.some((operand) => operand instanceof Tensor))
      fail("elements or testElements must be a tensor", TypeError);
    const [dtype, device] = [resultType(...operands), commonDevice(operands)];
    const [values, tests] = operands.map((operand) => toNode(operand, dtype, device));
    const candidates = flattened(tests);
    const isFound = (S.provesAtMost(candidates.shape[0], MOST_COMPARED) ? equalsAny : foundBySearch)(
      values,
      candidates,
    );
    return tensorOf(invert ? P.not(isFound) : isFound);
  },
);
