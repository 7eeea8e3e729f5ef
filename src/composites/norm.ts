// All the norms are one composite. A large mean does no harm to a variance, which is taken around it or in float64.

import { range, without } from "../base/arrays.js";
import { emulatesFloat64 } from "../base/device.js";
import { workingType } from "../base/dtype.js";
import { mapReal, type Node, type TensorType } from "../ir/node.js";
import * as P from "../primitives/index.js";
import type { Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import { defineWithBackward } from "./backward.js";

/** Dimensions count from the end. */
export interface NormAttributes<Real extends Size = number> {
  /** Those that statistics are taken over. */
  readonly dims: readonly number[];
  /** Those that the weight and the bias have. */
  readonly affineDims: readonly number[];
  readonly hasWeight: boolean;
  /** Whether the mean is taken away, as it is by all but `rmsNorm`. */
  readonly isCentered: boolean;
  readonly eps: Real;
}

type Dims = readonly number[];

const fromStart = (dims: Dims, { shape }: Node): Dims => dims.map((dim) => dim + shape.length);

function meanOver(x: Node, dims: Dims): Node {
  const total = P.reduce("add", x, dims);
  return P.div(total, P.fillLike(total, S.product(dims.map((dim) => x.shape[dim]))));
}

export const deviations = (x: Node, mean: Node, dims: Dims): Node => P.sub(x, P.broadcastAlong(mean, x.shape, dims));

/** `x / sqrt(meanSquare + eps)`, with one division for each statistic. */
export function rescaled(x: Node, meanSquare: Node, dims: Dims, eps: Size): Node {
  const scale = P.div(1, P.pointwise("sqrt", P.add(meanSquare, P.fillLike(meanSquare, eps))));
  return P.mul(x, P.broadcastAlong(scale, x.shape, dims));
}

type Standardizing = Pick<NormAttributes<Size>, "dims" | "isCentered" | "eps">;

/** The deviations from a rounded mean tell what that lacks, and what their squares have too much. */
function correctedStatistics(x: Node, dims: Dims) {
  const rough = meanOver(x, dims);
  const around = deviations(x, rough, dims);
  const lack = meanOver(around, dims);
  const mean = P.reroute(P.where(P.eq(lack, lack), P.add(rough, lack), rough), rough);
  const centered = deviations(x, mean, dims);
  const corrected = P.pointwise("max", P.sub(meanOver(P.square(around), dims), P.square(lack)), 0);
  return { dims, mean, centered, meanSquare: P.reroute(corrected, meanOver(P.square(centered), dims)) };
}

function statisticsOf(x: Node, { dims: fromEnd, isCentered }: Standardizing) {
  const dims = fromStart(fromEnd, x);
  if (!isCentered) return { dims, mean: undefined, centered: x, meanSquare: meanOver(P.square(x), dims) };
  if (emulatesFloat64(x.device)) return correctedStatistics(x, dims);
  // A sum that is rounded to float32 would leave a constant row a deviation, which a small `eps` then blows up.
  const wide = P.cast(x, "float64");
  const wideMean = meanOver(wide, dims);
  const mean = P.reroute(P.cast(wideMean, x.dtype), meanOver(x, dims));
  const centered = deviations(x, mean, dims);
  const meanSquare = meanOver(P.square(centered), dims);
  const isInCache = fromEnd.every((dim) => dim >= -dims.length);
  if (isInCache || x === wide) return { dims, mean, centered, meanSquare };
  // What does not lie in rows would be read twice, so its squares are taken around its first element.
  const first = P.cast(
    P.gather(
      x,
      dims,
      dims.map(() => P.scalar(0, "int64", x.device)),
    ),
    "float64",
  );
  const aroundFirst = meanOver(P.square(deviations(wide, first, dims)), dims);
  const inOnePass = P.pointwise("max", P.sub(aroundFirst, P.square(P.sub(wideMean, first))), 0);
  return { dims, mean, centered, meanSquare: P.reroute(P.cast(inOnePass, x.dtype), meanSquare) };
}

/** It comes from the result `y`, since a cotangent times the input may overflow where that does not. */
function throughStandardizing(cotangent: Node, x: Node, y: Node, attributes: Standardizing): Node {
  const { dims, mean, meanSquare } = statisticsOf(x, attributes);
  const alongResult = P.mul(y, P.broadcastAlong(meanOver(P.mul(cotangent, y), dims), y.shape, dims));
  const centered = mean ? deviations(cotangent, meanOver(cotangent, dims), dims) : cotangent;
  return rescaled(P.sub(centered, alongResult), meanSquare, dims, attributes.eps);
}

const standardize = P.defineComposite<Standardizing>({
  name: "standardize",
  takesBatches: true,
  decompose([x], attributes) {
    const { dims, centered, meanSquare } = statisticsOf(x, attributes);
    return rescaled(centered, meanSquare, dims, attributes.eps);
  },
  gradient: (cotangent, y) => throughStandardizing(cotangent, y.operands[0], y, y.attributes),
});

/**
 * Of `x` and a scale of its shape that is constant wherever a statistic is, as a batch norm's weight is. The scale stays
 * outside the gradient's sums, which are then the very ones that the gradients of the weight and the bias take.
 */
const standardizeAndScale = P.defineComposite<Standardizing>({
  name: "standardizeAndScale",
  takesBatches: true,
  decompose: ([x, scale], attributes) => P.mul(standardize([x], attributes), scale),
  gradient(cotangent, { operands: [x, scale], attributes }, operand) {
    const y = standardize([x], attributes);
    return operand === 1 ? P.mul(cotangent, y) : P.mul(throughStandardizing(cotangent, x, y, attributes), scale);
  },
});

const spreadAlong = (values: Node, { shape }: Node, dims: Dims): Node =>
  P.broadcastAlong(values, shape, without(range(shape.length), dims));

export function affine(x: Node, dims: Dims, weight?: Node | null, bias?: Node | null): Node {
  const scaled = weight ? P.mul(x, spreadAlong(weight, x, dims)) : x;
  return bias ? P.add(scaled, spreadAlong(bias, x, dims)) : scaled;
}

function decompose([input, ...others]: readonly Node[], attributes: NormAttributes<Size>): Node {
  const { affineDims, hasWeight, ...standardizing } = attributes;
  const [weight, bias] = hasWeight ? others : [undefined, ...others];
  const x = P.cast(input, workingType(input.dtype));
  const { mean, meanSquare } = statisticsOf(x, standardizing);
  const dims = fromStart(affineDims, x);
  const result =
    weight && !affineDims.some((dim) => standardizing.dims.includes(dim))
      ? affine(standardizeAndScale([x, spreadAlong(weight, x, dims)], standardizing), dims, null, bias)
      : affine(standardize([x], standardizing), dims, weight, bias);
  return P.tuple([P.cast(result, input.dtype), meanSquare, ...(mean ? [mean] : [])]);
}

/**
 * Of a float input, then an optional weight and an optional bias in its working dtype: the normalised input, and in the
 * working dtype its mean square after any centering. If it `isCentered`, its mean is a third result.
 */
export const norm: P.CompositeBuilder<NormAttributes<Size>> = defineWithBackward<NormAttributes<Size>>(
  {
    name: "norm",
    type([x], { dims, isCentered }) {
      const statistic: TensorType = {
        dtype: workingType(x.dtype),
        shape: without(x.shape, fromStart(dims, x)),
        device: x.device,
      };
      return [P.typeOf(x), statistic, ...(isCentered ? [statistic] : [])];
    },
    decompose,
    batch: (operands, attributes, { mapped }) => (mapped.includes(true, 1) ? undefined : norm(operands, attributes)),
    mapNumbers: (attributes, replace) => ({ ...attributes, eps: mapReal(attributes.eps, replace) }),
    call: { layouts: ["strided", "contiguous", "contiguous"] },
  },
  { cotangent: "strided", savesResults: true },
);
