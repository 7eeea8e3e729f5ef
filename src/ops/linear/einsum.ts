import { range, unique } from "../../base/arrays.js";
import { promoteTypes } from "../../base/dtype.js";
import { totalType } from "../reduction/span.js";
import {
  defineDirect,
  defineOperator,
  fail,
  overloaded,
  param,
  S,
  Tensor,
  tensorOf,
  viewOf,
} from "../toolkit/index.js";
import { relabelling, sumOfProducts } from "./contraction.js";
import { requireAlike } from "./operands.js";

const ELLIPSIS = "...";
const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/** The letters of one operand's or the output's subscripts, and at most one ellipsis. */
function tokenize(subscripts: string): string[] {
  if (!/^[a-z]*(\.\.\.)?[a-z]*$/i.test(subscripts))
    fail(`subscripts must be letters with at most one "...", but some are "${subscripts}"`);
  return subscripts.match(/\.\.\.|./g) ?? [];
}

/** An ellipsis of `count` dimensions is labelled from its end, as broadcasting lines dimensions up. */
const spelledOut = (tokens: readonly string[], count: number): string[] =>
  tokens.flatMap((token) => (token === ELLIPSIS ? range(count).map((dim) => `${ELLIPSIS}${count - dim}`) : [token]));

/** The label of each dimension of the operands and of the result. */
function parse(equation: string, operands: readonly Tensor[]): { inputs: string[][]; output: string[] } {
  const [left, right, ...extra] = equation.replace(/\s/g, "").split("->");
  if (extra.length > 0) fail(`the equation "${equation}" has more than one "->"`);
  const terms = left.split(",").map(tokenize);
  if (terms.length !== operands.length)
    fail(`the equation "${equation}" is for ${terms.length} operands, but got ${operands.length}`);

  const covered = terms.map((tokens, i) => {
    const count = operands[i].ndim - spelledOut(tokens, 0).length;
    if (tokens.includes(ELLIPSIS) ? count < 0 : count !== 0)
      fail(S.message`the subscripts "${tokens.join("")}" do not fit operand ${i}, of shape ${operands[i].sizes}`);
    return count;
  });
  const letters = spelledOut(terms.flat(), 0);
  const usedOnce = letters.filter((letter) => letters.indexOf(letter) === letters.lastIndexOf(letter));
  const output = right === undefined ? [ELLIPSIS, ...usedOnce.sort()] : tokenize(right);
  if (unique(output).length < output.length) fail(`the output "${right}" repeats a subscript`);
  const stranger = spelledOut(output, 0).find((letter) => !letters.includes(letter));
  if (stranger) fail(`the output has the subscript ${stranger}, which no operand has`);
  return {
    inputs: terms.map((tokens, i) => spelledOut(tokens, covered[i])),
    output: spelledOut(output, Math.max(...covered)),
  };
}

const EQUATION = [param.text("equation"), param.tensors("operands").spread()] as const;

const contracted = defineOperator("einsum", EQUATION, (equation, operands): Tensor => {
  const { inputs, output } = parse(equation, operands);
  const summed = inputs.flat().filter((label) => !output.includes(label));
  // The result's dtype is that of the operators which the equation amounts to: a matrix product, `sum` or `mul`.
  const isContracted = (label: string) => inputs.filter((labels) => labels.includes(label)).length > 1;
  if (summed.some(isContracted)) for (const operand of operands) requireAlike(operands[0], operand);
  const common = operands.map(({ dtype }) => dtype).reduce(promoteTypes);
  const dtype = summed.every(isContracted) ? common : totalType(common);
  return tensorOf(sumOfProducts(operands, inputs, output, dtype));
});

/** As in PyTorch, what only permutes one operand or takes a diagonal is a view of it. */
const byEquation = defineDirect("einsum", EQUATION, (equation, operands): Tensor => {
  if (operands.length !== 1) return contracted(equation, operands);
  const {
    inputs: [labels],
    output,
  } = parse(equation, operands);
  return labels.every((label) => output.includes(label))
    ? viewOf(operands[0], relabelling(operands[0].sizes, labels, output))
    : contracted(equation, operands);
});

const SUBLIST = param.listOf(param.either(param.int, param.choice(ELLIPSIS)));

const bySublists = defineDirect(
  "einsum",
  [param.listOf(param.either(param.tensor, SUBLIST))("operands").spread()],
  (items): Tensor => {
    if (items.length < 2 || items.some((item, i) => item instanceof Tensor !== (i % 2 === 0 && i < items.length - 1)))
      fail("give an equation and its operands, or each operand followed by a list of its subscripts", TypeError);
    const operands = items.filter((item) => item instanceof Tensor);
    const letterOf = (subscript: number | typeof ELLIPSIS) =>
      subscript === ELLIPSIS
        ? subscript
        : (LETTERS[subscript] ?? fail(`a subscript must be from 0 to ${LETTERS.length - 1}, but one is ${subscript}`));
    const terms = items.flatMap((item) => (item instanceof Tensor ? [] : [item.map(letterOf).join("")]));
    return byEquation([terms.slice(0, operands.length).join(), ...terms.slice(operands.length)].join("->"), operands);
  },
);

/**
 * A sum of products in Einstein's notation: `einsum("bij,bjk->bik", a, b)`, or `einsum(a, [0, 1], b, [1, 2], [0, 2])`.
 * An equation that only permutes an operand, or takes its diagonal, gives a view. Of three or more operands, the pair with
 * the smallest result is multiplied first.
 */
export const einsum = overloaded(byEquation, bySublists);
