// Convolution, its transpose and their gradients, none of which stores a window.

import { bytesPerElement, isFloat } from "../../../../base/dtype.js";
import { type Backward, byOperand } from "../../../../composites/backward.js";
import { type ConvolutionAttributes, channelsLast } from "../../../../composites/convolution.js";
import { inGivenOrder, type LaidOut, type Routine, type Signature } from "../../../../device/routine.js";
import { type CallLayout, estimate, type Order } from "../../../../ir/node.js";
import { type Library, TENSOR_CORE_CAPABILITY } from "../library.js";
import { type Outline, type Script, type SlotTensor, scripted } from "../script.js";
import { biasGradient, convolveDepthwise, depthwiseWeightGradient, isDepthwise } from "./depthwise.js";
import { type Axis, CHANNEL, type Convolution, OUTER, swapped, UNIT_AXIS, type View, vectorOf } from "./geometry.js";
import { convolveByGemm, weightGradientByGemm } from "./implicit-gemm.js";

/** The kernels have at least two axes, so that one variant serves one axis too. */
const withTwoAxes = <T>(items: readonly T[], leading: number, unit: T): readonly T[] =>
  items.length === leading + 1 ? items.toSpliced(leading, 0, unit) : items;

/** Of a tensor with two leading dimensions, of which `dim` is that of the channels which the groups divide. */
function viewOf({ dtype, slot, offset, shape, strides }: SlotTensor, dim: number, groups: number): View {
  const size = shape[dim] / groups;
  return {
    dtype,
    slot,
    offset: offset * bytesPerElement(dtype),
    shape: withTwoAxes(shape, 2, 1).with(dim, size).toSpliced(1, 0, groups),
    strides: withTwoAxes(strides, 2, 0).toSpliced(1, 0, size * strides[dim]),
  };
}

/** A bias as a weight with one tap. */
function biasView(bias: SlotTensor, rank: number): View {
  const ones = Array<number>(rank).fill(1);
  return viewOf({ ...bias, shape: [1, bias.shape[0], ...ones], strides: [0, 1, ...ones] }, 1, 1);
}

function axesOf({ slidings }: ConvolutionAttributes): readonly Axis[] {
  const axes = slidings.map(({ stride, dilation, margins: [before] }) => ({ stride, dilation, before }) as Axis);
  return withTwoAxes(axes, 0, UNIT_AXIS);
}

/** The convolution from `source` to `target`, whose `weight` is `[features, images / groups, ...taps]`. */
function workOf(
  source: SlotTensor,
  weight: SlotTensor,
  target: SlotTensor,
  attributes: ConvolutionAttributes,
): Convolution {
  const { groups, isTransposed } = attributes;
  const kernels = viewOf(weight, 0, groups);
  return {
    source: viewOf(source, 1, groups),
    weight: isTransposed ? swapped(kernels, OUTER, CHANNEL) : kernels,
    target: viewOf(target, 1, groups),
    axes: axesOf(attributes),
    isTransposed,
  };
}

function convolve(script: Script, work: Convolution): void {
  if (work.target.shape.includes(0)) return;
  (isDepthwise(work) ? convolveDepthwise : convolveByGemm)(script, {
    ...work,
    target: { ...work.target, isWritten: true },
  });
}

function forward(
  script: Script,
  { operands, results: [out], attributes, epilogue }: Outline<ConvolutionAttributes>,
): void {
  const [x, weight, bias] = operands;
  const work = workOf(x, weight, out, attributes);
  convolve(script, { ...work, epilogue, bias: bias && biasView(bias, work.axes.length) });
}

function backward(
  script: Script,
  { operands, results, attributes, epilogue }: Outline<Backward<ConvolutionAttributes>>,
): void {
  const [cotangent, x, weight] = operands;
  const [dx, dWeight, dBias] = byOperand(results, attributes.wanted);
  const { isTransposed, slidings } = attributes;
  if (dx)
    convolve(script, { ...workOf(cotangent, weight, dx, { ...attributes, isTransposed: !isTransposed }), epilogue });
  if (dWeight && !dWeight.shape.includes(0)) {
    const [images, features] = isTransposed ? [cotangent, x] : [x, cotangent];
    const work = workOf(images, dWeight, features, { ...attributes, isTransposed: false });
    (isDepthwise(work) ? depthwiseWeightGradient : weightGradientByGemm)(script, work);
  }
  if (dBias && dBias.shape[0] > 0) biasGradient(script, biasView(dBias, slidings.length), viewOf(cotangent, 1, 1));
}

/** `call` with the dimensions of each tensor in the composite's order. */
function asGiven<Attributes>(call: Outline<LaidOut<Attributes>>): Outline<Attributes> {
  const { layout } = call.attributes;
  if (!layout) return call;
  const operands = call.operands.map((x, i) => inGivenOrder(x, layout.operands[i]));
  return { ...call, operands, results: call.results.map((y, i) => inGivenOrder(y, layout.results[i])) };
}

function claim<Attributes extends object>(
  library: Library,
  signature: Signature<LaidOut<Attributes>>,
  orders: Omit<CallLayout, "isRequired">,
  write: (script: Script, call: Outline<Attributes>) => void,
): Routine<LaidOut<Attributes>> | undefined {
  if (!isFloat(signature.operands[0].dtype) || library.gpu.capability < TENSOR_CORE_CAPABILITY) return undefined;
  const routine = scripted<LaidOut<Attributes>>(library, (script, call) => write(script, asGiven(call)));
  return { ...routine, layout: { ...orders, isRequired: false } };
}

/** Channels last, unless they are not whole vectors: such an operand is packed in any case. */
function orderOf({ dtype, shape }: Signature["operands"][number]): Order | undefined {
  return estimate(shape[1]) % vectorOf(dtype) === 0 ? channelsLast(shape.length) : undefined;
}

export function convolution(signature: Signature<ConvolutionAttributes>, library: Library): Routine | undefined {
  const { operands, results } = signature;
  return claim(library, signature, { operands: [orderOf(operands[0])], results: results.map(orderOf) }, forward);
}

export function convolutionBackward(
  signature: Signature<Backward<ConvolutionAttributes>>,
  library: Library,
): Routine | undefined {
  const operands = signature.operands.slice(0, 2).map(orderOf);
  return claim(
    library,
    signature,
    { operands, results: signature.attributes.wanted[0] ? [operands[1]] : [] },
    backward,
  );
}
