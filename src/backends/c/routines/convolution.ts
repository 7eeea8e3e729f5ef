// Convolution, its transpose and their gradients. Each result is one of four tensors, made from the others: images,
// the features that a weight finds in their windows, that weight, and a bias.

import { bytesPerElement } from "../../../base/dtype.js";
import { type Backward, byOperand } from "../../../composites/backward.js";
import type { ConvolutionAttributes } from "../../../composites/convolution.js";
import type { Sliding } from "../../../composites/windows.js";
import type { HostMemory } from "../../../device/memory/host.js";
import type { Signature, Strided } from "../../../device/routine.js";
import * as S from "../../../sizes/index.js";
import { addressOf, startOf } from "../call.js";
import CONVOLUTION from "../native/convolution.c.js";
import type { NativeQueue } from "../queue.js";
import { type NativeRoutine, vectorTemplate } from "./routine.js";

/** As in native/windows.h. */
const AXES = 3;
/** As in native/convolution.c. */
const ROLES = ["features", "images", "weight", "bias"] as const;
/** With no more multiplications than this, the decomposition is as fast, and fuses with its neighbours. */
const TINY_CONVOLUTION = 2 ** 10;
/** From so many multiplications on, a call in the background is worth another thread. */
const LONG_CONVOLUTION = 2 ** 22;
/** In JavaScript, storing an element of a window takes as long as so many multiplications. */
const WINDOW_COST = 4;
/** A small weight's gradient is summed in parts, so that threads can share it. These bound the parts. */
const [MOST_PARTS, LEAST_PLACES_IN_PART, MOST_PARTIAL_SUMS] = [64, 2 ** 10, 2 ** 20];

const convolutionUnit = vectorTemplate("convolution", CONVOLUTION);

interface Tensors {
  readonly images: Strided;
  readonly features: Strided;
  readonly weight: Strided;
  readonly bias?: Strided;
}

const sizeOf = (shape: readonly number[]): number => S.product(shape) as number;
const placesOf = (features: Strided): number => sizeOf(features.shape.toSpliced(1, 1));

const costOf = ({ features, weight }: Tensors, { groups }: ConvolutionAttributes): number =>
  placesOf(features) * sizeOf(weight.shape.slice(1)) * (weight.shape[0] + groups * WINDOW_COST);

/** The fields of an `Axis` with one element, and of one on which each element is a window. */
const [UNIT_AXIS, ONE_TAP] = [
  [1, 0, 1, 1, 1, 1, 0],
  [1, 1, 1, 0],
];

/** The arguments of `read_windows` for the images, and then for the features. */
function windowsOf({ images, features }: Tensors, slidings: readonly Sliding[]): number[] {
  const axes = slidings
    .map(({ taps, stride, dilation, margins: [before] }, i) => {
      const [size, count] = [images.shape[2 + i], features.shape[2 + i]];
      const ofImages = [size, images.strides[2 + i], count, ...([taps, stride, dilation, before] as number[])];
      const isUnit = size === 1 && count === 1 && taps === 1 && before === 0;
      return isUnit ? undefined : [ofImages, [count, features.strides[2 + i], count, ...ONE_TAP]];
    })
    .filter((axis) => axis !== undefined);
  // Vectors run along the last axis, so those with one element go first.
  while (axes.length < AXES) axes.unshift([UNIT_AXIS, UNIT_AXIS]);
  return [images, features].flatMap((x, i) => [
    startOf(x),
    x.strides[0],
    x.strides[1],
    ...axes.flatMap((axis) => axis[i]),
  ]);
}

function partsOf({ features, weight }: Tensors): number {
  const most = Math.min(
    MOST_PARTS,
    placesOf(features) / LEAST_PLACES_IN_PART,
    MOST_PARTIAL_SUMS / sizeOf(weight.shape),
  );
  return Math.max(Math.floor(most), 1);
}

/** Computes the tensor that has this `role`. */
function make(queue: NativeQueue, role: keyof Tensors, tensors: Tensors, attributes: ConvolutionAttributes): void {
  const { features, weight, bias } = tensors;
  const { groups, slidings } = attributes;
  const { dtype, shape } = tensors[role] as Strided;
  if (shape.includes(0)) return;
  const parts = role === "weight" ? partsOf(tensors) : 1;
  const invoke = (partialSums?: HostMemory): void => {
    const values = windowsOf(tensors, slidings);
    values.push(startOf(weight), startOf(bias), features.shape[0], groups, weight.shape[1], features.shape[1] / groups);
    values.push(parts, partialSums ? addressOf(partialSums) : 0, ROLES.indexOf(role));
    queue.arguments.set(values);
    const takesLong = costOf(tensors, attributes) >= LONG_CONVOLUTION;
    queue.invoke(queue.instantiate(convolutionUnit, dtype), values.length, takesLong);
  };
  if (parts === 1) invoke();
  else queue.withScratch((parts - 1) * sizeOf(shape) * bytesPerElement(dtype), invoke);
}

/** A convolution goes from images to features, and a transposed one goes back. */
const tensorsOf = (
  input: Strided,
  output: Strided,
  weight: Strided,
  { isTransposed }: ConvolutionAttributes,
): Tensors =>
  isTransposed ? { features: input, images: output, weight } : { images: input, features: output, weight };

const FORWARD: NativeRoutine<ConvolutionAttributes> = {
  cost: ({ operands: [x, weight], results: [out], attributes }) =>
    costOf(tensorsOf(x, out, weight, attributes), attributes),
  template: convolutionUnit,
  run(queue, { operands: [x, weight, bias], results: [out], attributes }) {
    const tensors = { ...tensorsOf(x, out, weight, attributes), bias };
    make(queue, attributes.isTransposed ? "images" : "features", tensors, attributes);
  },
};

const BACKWARD: NativeRoutine<Backward<ConvolutionAttributes>> = {
  cost: ({ operands: [cotangent, x, weight], attributes }) =>
    2 * costOf(tensorsOf(x, cotangent, weight, attributes), attributes),
  template: convolutionUnit,
  run(queue, { operands: [cotangent, x, weight], results, attributes }) {
    const [dx, dWeight, dBias] = byOperand(results, attributes.wanted);
    const inputRole = attributes.isTransposed ? "features" : "images";
    if (dx) make(queue, inputRole, tensorsOf(dx, cotangent, weight, attributes), attributes);
    if (dWeight) make(queue, "weight", tensorsOf(x, cotangent, dWeight, attributes), attributes);
    if (dBias) make(queue, "bias", { images: x, features: cotangent, weight, bias: dBias }, attributes);
  },
};

type Operand = Signature["operands"][number];

function suits(x: Operand, out: Operand, weight: Operand, { isTransposed }: ConvolutionAttributes): boolean {
  if (x.dtype !== "float32" && x.dtype !== "float64") return false;
  const [batch, , ...counts] = (isTransposed ? x : out).shape;
  // With one window in each image, the decomposition is a plain matmul.
  if (S.provesAtMost(S.product(counts), 1)) return false;
  return !S.provesAtMost(S.product([batch, ...counts, ...weight.shape]), TINY_CONVOLUTION);
}

export const convolution = ({ operands: [x, weight], results: [out], attributes }: Signature<ConvolutionAttributes>) =>
  suits(x, out, weight, attributes) ? FORWARD : undefined;

export const convolutionBackward = ({ operands: [out, x, weight], attributes }: Signature<ConvolutionAttributes>) =>
  suits(x, out, weight, attributes) ? BACKWARD : undefined;
