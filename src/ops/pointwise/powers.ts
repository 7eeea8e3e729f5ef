import { isFloat } from "../../base/dtype.js";
import {
  definePointwise,
  elementwise,
  type Node,
  type Operand,
  overloaded,
  P,
  param,
  requireThat,
  resultType,
  S,
  Tensor,
} from "../toolkit/index.js";
import { type Guard, refuseFractions, unambiguous } from "./ambiguity.js";
import { numbers, scalarOp } from "./define.js";
import { square as squared } from "./formulas.js";

const inverseSquare = P.pointwiseComposite(
  "inverseSquare",
  (x) => P.div(1, squared(x)),
  (cotangent, y, x) => P.mul(cotangent, P.mul(P.div(y, x), -2)),
);

const inverseRoot = P.pointwiseComposite(
  "inverseRoot",
  (x) => P.div(1, P.pointwise("sqrt", x)),
  (cotangent, _, x) => P.mul(cotangent, P.mul(P.pointwise("pow", x, -1.5), -0.5)),
);

const root = P.pointwiseComposite(
  "root",
  (x) => P.pointwise("sqrt", x),
  (cotangent, _, x) => P.mul(cotangent, P.mul(inverseRoot(x), 0.5)),
);

/** The powers that have a formula cheaper than the general one. */
const SIMPLE_POWERS = new Map<unknown, (x: Node) => Node>([
  [2, squared],
  [3, (x) => P.mul(squared(x), x)],
  [0.5, root],
  [-0.5, inverseRoot],
  [-1, (x) => P.div(1, x)],
  [-2, inverseSquare],
]);

/** Unlike an operand, such an exponent never becomes symbolic, so it keeps its formula whatever other calls pass. */
const simpleExponent = param.kind<number>(param.operand.expected, (given) =>
  SIMPLE_POWERS.has(given) ? (given as number) : undefined,
);

function power(input: Operand, exponent: Operand, guard?: Guard): Tensor {
  const dtype = numbers(resultType(input, exponent));
  if (!isFloat(dtype) && !(exponent instanceof Tensor)) {
    const isAllowed = S.ge(exponent instanceof S.Polynomial ? exponent : Math.sign(Number(exponent)), 0);
    requireThat(isAllowed, "integers can't be raised to a negative power; cast input to a float first");
  }
  const formula = (general: P.PointwiseOp) => SIMPLE_POWERS.get(exponent) ?? scalarOp(general);
  const result = elementwise([input, exponent], dtype, formula(isFloat(dtype) ? "pow" : "intPow"));
  return guard ? guard(refuseFractions(result, input, exponent), [input, exponent], formula("pow")) : result;
}

/** `input` to the power of `exponent`. */
export const pow = unambiguous((guard) => {
  const guarded = (input: Operand, exponent: Operand): Tensor => power(input, exponent, guard);
  return overloaded(
    definePointwise("pow", [param.operand("input"), simpleExponent("exponent")], guarded),
    definePointwise("pow", [param.operand("input"), param.operand("exponent")], guarded),
  );
});

/** `input * input`. */
export const square = definePointwise("square", [param.tensor("input")], (input): Tensor => power(input, 2));

/** `input` to the power of `exponent`, in float64. */
export const floatPower = definePointwise(
  "floatPower",
  [param.operand("input"), param.operand("exponent")],
  (input, exponent): Tensor => elementwise([input, exponent], "float64", scalarOp("pow")),
);
