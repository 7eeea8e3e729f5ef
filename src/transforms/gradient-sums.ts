// Sums of gradients. The gradient of a slice or a gather is *sparse*: zeros, with values added at a few places. To add
// it to another, those additions are made again on the other, which costs the places and not the whole tensor.

import { isContinuous, workingType } from "../base/dtype.js";
import { is, type Node } from "../ir/node.js";
import * as P from "../primitives/index.js";

/** A gradient that reaches a sum by two paths brings its additions twice, so without a limit they could double at each sum. */
const MOST_STEPS_REPEATED = 16;

const isZeros = (node: Node): boolean => P.literalOf(node) === 0;

/** Whether `node` is its first operand, in another shape or precision or with values added. */
const addsToOperand = (node: Node): boolean =>
  P.isReshaped(node) ||
  node.primitive === P.ACCUMULATE ||
  (is(node, P.CAST) && isContinuous(node.operands[0].dtype)) ||
  (is(node, P.UPDATE) && isZeros(node.operands[0])) ||
  (is(node, P.SCATTER) && node.attributes.combiner === "add");

/** The steps that lead from zeros to `gradient`, if it is sparse and they are no more than `most`. */
function stepsFromZeros(gradient: Node, most: number): Node[] | undefined {
  const steps: Node[] = [];
  for (let node = gradient; !isZeros(node); node = node.operands[0])
    if (!addsToOperand(node) || steps.push(node) > most) return undefined;
  return steps.reverse();
}

export const isSparse = (gradient: Node): boolean => stepsFromZeros(gradient, Infinity) !== undefined;

/** `total`, with what `step` adds to its operand. */
function repeat(total: Node, step: Node): Node {
  const [base, values] = [() => P.reshape(total, step.shape), () => P.cast(step.operands[1], total.dtype)];
  if (is(step, P.UPDATE) || is(step, P.ACCUMULATE)) return P.accumulate(base(), step.attributes, values());
  return is(step, P.SCATTER) ? P.scatter(base(), step.attributes.dims, step.operands.slice(2), values(), "add") : total;
}

/** `total + gradient` in the type of `total`, if `gradient` is sparse. */
export function addSparse(total: Node, gradient: Node, mostSteps = Infinity): Node | undefined {
  const sum = stepsFromZeros(gradient, mostSteps)?.reduce(repeat, total);
  return sum && P.reshape(sum, total.shape);
}

/** A 16-bit term in float32, as it was before it was rounded if it came from there. */
function widened(term: Node): Node {
  const wide = workingType(term.dtype);
  return term.dtype !== wide && is(term, P.CAST) && term.operands[0].dtype === wide
    ? term.operands[0]
    : P.cast(term, wide);
}

function sumNow(terms: readonly Node[]): Node {
  const [a, b] = terms.map(widened);
  return addSparse(a, b, MOST_STEPS_REPEATED) ?? addSparse(b, a, MOST_STEPS_REPEATED) ?? P.add(a, b);
}

/** Whether a composite's gradient is sparse shows only once that has been decomposed, so the sum waits as well. */
const sumLater = P.defineComposite<undefined>({
  name: "gradientSum",
  elementwise: true,
  type: ([term]) => ({ ...term, dtype: workingType(term.dtype) }),
  decompose: sumNow,
  gradient: (cotangent, { operands }, operand) => P.cast(cotangent, operands[operand].dtype),
});

const isOfComposite = (term: Node): boolean => is(term, P.RESULT) && term.operands[0].primitive.decompose !== undefined;

/** The sum of two gradients, in their working type. */
export const sumOf = (...terms: [Node, Node]): Node =>
  terms.some(isOfComposite) ? sumLater(terms, undefined) : sumNow(terms);
