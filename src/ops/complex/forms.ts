// What each operator does with complex numbers. Most definitions are written for the edges of real ones, so an operator
// that is not named here refuses them.

import { type DType, isComplex, realTypeOf } from "../../base/dtype.js";
import { withoutNamespace } from "../../base/names.js";
import type { ComplexForm } from "../../frontend/operator/operator.js";
import { alike, type Node, nodeOf, type Operand, P, resultType, Tensor, tensorOf } from "../toolkit/index.js";
import * as Z from "./formulas.js";

/** Those whose own definitions only move, add, multiply, divide and test for equality, or call other operators. */
const AS_THEY_ARE = `addbmm addcmul addmm addmv addr angle asStridedScatter baddbmm blockDiag bmm cat clone columnStack
  complex conj conjPhysical contiguous cross cumsum data diag diagEmbed diagflat diagonalScatter diff dot dstack einsum empty
  emptyLike eq equal eye fill fill_ fillDiagonal_ flip full fullLike gather hstack imag index indexAdd indexCopy indexFill
  indexPut indexPut_ indexSelect inner isreal kron maskedFill maskedScatter maskedSelect matmul matrixPower mean mm mul multiDot mv
  matrixNorm ne neg norm ones onesLike outer pad put real repeat repeatInterleave reshape roll rot90 scalarTensor scatter
  selectScatter sliceScatter square stack sum take takeAlongDim tensordot tile trace tril triu viewAsReal vstack where zero_
  zeros zerosLike newEmpty newFull newOnes newZeros backward cartesianProd channelShuffle cumulativeTrapezoid fliplr flipud linear pixelShuffle pixelUnshuffle positive sumToSize trapezoid fftshift ifftshift stft istft fft fft2 fftn ifft ifft2 ifftn irfft irfft2 irfftn hfft hfft2 hfftn`;

type Named = Readonly<Record<string, Operand>>;

const mapped = (tensor: unknown, formula: (z: Node) => Node): Tensor => tensorOf(formula(nodeOf(tensor as Tensor)));

const unary =
  (formula: (z: Node) => Node): ComplexForm =>
  ({ input }) =>
    mapped(input, formula);

/** Of the operands with these `names`, promoted and broadcast together. */
const pointwise =
  (names: string, formula: (...nodes: Node[]) => Node): ComplexForm =>
  (values) => {
    const operands = names.split(" ").map((name) => (values as Named)[name]);
    return tensorOf(formula(...alike(operands, resultType(...operands))));
  };

/** The definition itself, with other values for some parameters. */
const onOthers =
  (others: (values: Readonly<Record<string, unknown>>) => object): ComplexForm =>
  (values, define) =>
    define({ ...values, ...others(values) });

/** The definition for each part of the input, with the two results joined. */
const byParts =
  (join: (real: Node, imaginary: Node) => Node): ComplexForm =>
  (values, define) => {
    const parts = P.partsOf(nodeOf(values.input as Tensor));
    return tensorOf(
      join(...(parts.map((part) => nodeOf(define({ ...values, input: tensorOf(part) }) as Tensor)) as P.Parts)),
    );
  };

const withRealDType = (dtype: unknown) => dtype && realTypeOf(dtype as DType);
const onSizes = (name: string) =>
  onOthers((values) => ({ [name]: mapped(values[name], Z.abs), dtype: withRealDType(values.dtype) }));
const onTruth = onOthers(({ input }) => ({ input: mapped(input, (z) => P.cast(z, "bool")) }));

/** As in PyTorch, a real dtype that is asked for takes the real part. */
const fitted = (value: unknown, dtype: DType): unknown =>
  value instanceof Tensor && !isComplex(dtype) && dtype !== "bool" ? mapped(value, (z) => P.partsOf(z)[0]) : value;

/** Each part is drawn on its own. */
const drawing =
  (scale: number): ComplexForm =>
  (values, define) => {
    const { input, dtype = null } = values as { input?: Tensor; dtype?: DType | null };
    const real = { ...values, input: input && mapped(input, (z) => P.partsOf(z)[0]), dtype: withRealDType(dtype) };
    const draw = () => P.mul(nodeOf(define(real) as Tensor), scale);
    return tensorOf(
      isComplex(dtype ?? (input as Tensor).dtype) ? P.complex(draw(), draw()) : nodeOf(define(real) as Tensor),
    );
  };

/** The factor is real. As a complex one, its imaginary 0 would make NaN of an infinite part. */
const scaledSum = (op: "add" | "sub", first: string, second: string): ComplexForm =>
  pointwise(`${first} ${second} alpha`, (a, b, alpha) =>
    P.pointwise(
      op,
      a,
      Z.partwise(b, (part) => P.mul(part, P.partsOf(alpha)[0])),
    ),
  );

const quotient = pointwise("input other", P.div);

const power: ComplexForm = (values, define) => {
  const { input, exponent } = values;
  const isWhole = input instanceof Tensor && typeof exponent === "number" && Number.isSafeInteger(exponent);
  return isWhole ? mapped(input, (z) => Z.wholePower(z, exponent)) : pointwise("input exponent", Z.pow)(values, define);
};

function isClose(x: Node, y: Node, { rtol, atol, equalNan }: Readonly<Record<string, unknown>>): Node {
  const [distance, size] = [Z.abs(P.sub(x, y)), Z.abs(y)];
  const allowed = P.add(P.fillLike(size, atol as P.Scalar), P.mul(size, P.fillLike(size, rtol as P.Scalar)));
  const close = P.or(P.eq(x, y), P.and(P.lt(distance, Infinity), P.le(distance, allowed)));
  return equalNan ? P.or(close, P.and(P.ne(x, x), P.ne(y, y))) : close;
}

function formsOf(): Record<string, ComplexForm> {
  const logarithm = (base: number) => unary((z) => Z.partwise(Z.log(z), (part) => P.div(part, Math.log(base))));
  const { abs, sgn, exp, expm1, log, sqrt, sin, cos, tan, sinh, cosh, tanh, sigmoid } = Z;
  const functions = { abs, sgn, exp, expm1, log, sqrt, sin, cos, tan, sinh, cosh, tanh, sigmoid };
  return {
    ...Object.fromEntries(AS_THEY_ARE.split(/\s+/).map((name) => [name, onOthers(() => ({}))])),
    ...Object.fromEntries(Object.entries(functions).map(([name, formula]) => [name, unary(formula)])),
    ...{
      log2: logarithm(2),
      log10: logarithm(10),
      rsqrt: unary((z) => P.div(1, Z.sqrt(z))),
      reciprocal: unary((z) => P.div(1, z)),
    },
    add: scaledSum("add", "input", "other"),
    sub: scaledSum("sub", "input", "other"),
    rsub: scaledSum("sub", "other", "input"),
    div: (values, define) => (values.roundingMode ? P.refuseComplex() : quotient(values, define)),
    trueDivide: quotient,
    to: onOthers(({ input, dtype }) => ({ input: fitted(input, dtype as DType) })),
    copy_: onOthers(({ input, src }) => ({ src: fitted(src, (input as Tensor).dtype) })),
    exp2: unary((z) => Z.exp(Z.partwise(z, (part) => P.mul(part, Math.LN2)))),
    addcdiv: pointwise("input tensor1 tensor2 value", (x, a, b, scale) => P.add(x, P.div(P.mul(scale, a), b))),
    pow: power,
    lerp: pointwise("input end weight", (from, to, share) => P.add(from, P.mul(share, P.sub(to, from)))),
    isclose: (values, define) => pointwise("input other", (x, y) => isClose(x, y, values))(values, define),
    ...{ isnan: byParts(P.or), isinf: byParts(P.or), isfinite: byParts(P.and), nanToNum: byParts(P.complex) },
    ...{ var: byParts(P.add), std: byParts((a, b) => Z.abs(P.complex(a, b))) },
    ...{
      vectorNorm: onSizes("x"),
      any: onTruth,
      all: onTruth,
      countNonzero: onTruth,
      nonzero: onTruth,
    },
    vdot: onOthers(({ input }) => ({ input: mapped(input, P.conjugate) })),
    vecdot: onOthers(({ x }) => ({ x: mapped(x, P.conjugate) })),
    ...{ rand: drawing(1), randLike: drawing(1), randn: drawing(Math.SQRT1_2), randnLike: drawing(Math.SQRT1_2) },
  };
}

let forms: ReadonlyMap<string, ComplexForm> | undefined;

export function complexFormOf(operator: string): ComplexForm {
  forms ??= new Map(Object.entries(formsOf()));
  return forms.get(withoutNamespace(operator)) ?? P.refuseComplex;
}
