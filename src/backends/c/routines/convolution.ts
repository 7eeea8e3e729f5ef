// Convolution, its transpose and their gradients. Each result is one of four tensors, made from the others: images,
// the features that a weight finds in their windows, that weight, and a bias. There are two sources: one whose vectors
// run along the last axis, which takes any strides, and one for a call that has been laid out with its channels last.

import { range } from "../../../base/arrays.js";
import { bytesPerElement } from "../../../base/dtype.js";
import { type Backward, byOperand } from "../../../composites/backward.js";
import { type ConvolutionAttributes, channelsLast } from "../../../composites/convolution.js";
import type { Sliding } from "../../../composites/windows.js";
import type { HostMemory } from "../../../device/memory/host.js";
import { type Call, inGivenOrder, type LaidOut, type Signature, type Strided } from "../../../device/routine.js";
import type { CallLayout, Order } from "../../../ir/node.js";
import * as S from "../../../sizes/index.js";
import { addressOf, startOf } from "../call.js";
import CHANNELS_LAST from "../native/channels-last.c.js";
import CONVOLUTION from "../native/convolution.c.js";
import type { NativeQueue } from "../queue.js";
import { type NativeRoutine, vectorTemplate, WIDEST_PANEL_BYTES } from "./routine.js";

/** As in native/windows.h. */
const AXES = 3;
/** As in native/convolution-job.h. */
const ROLES = ["features", "images", "weight", "bias"] as const;
/** With no more multiplications than this, the decomposition is as fast, and fuses with its neighbours. */
const TINY_CONVOLUTION = 2 ** 10;
/** From so many multiplications on, a call in the background is worth another thread. */
const LONG_CONVOLUTION = 2 ** 22;
/** In JavaScript, storing an element of a window takes as long as so many multiplications. */
const WINDOW_COST = 4;
/** A small weight's gradient is summed in parts, so that threads can share it. These bound the parts. */
const [MOST_PARTS, LEAST_PLACES_IN_PART, MOST_PARTIAL_SUMS] = [64, 2 ** 10, 2 ** 20];

/** With fewer channels, vectors along them would be mostly empty, or do less work than it takes to find the pixels. */
const [LEAST_CHANNELS, LEAST_OUTPUTS, LEAST_IN_GROUP] = [8, 16, 4];
/** As in native/pixels.h. */
const [MAX_TAPS, MAX_CHANNELS] = [256, 2 ** 14];

const convolutionUnit = vectorTemplate("convolution", CONVOLUTION);
const channelsLastUnit = vectorTemplate("convolve_channels_last", CHANNELS_LAST);

type Attributes = LaidOut<ConvolutionAttributes>;

interface Tensors {
  readonly images: Strided;
  readonly features: Strided;
  readonly weight: Strided;
  readonly bias?: Strided;
}

type Role = keyof Tensors;
type Use = (memory: HostMemory) => void;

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

const isDepthwise = ([outputs, channels]: S.Shape, groups: number): boolean => channels === 1 && outputs === groups;

/** Whether the images have too few channels for those to be last. Their windows are then gathered. */
const isGathered = (weight: readonly number[], groups: number): boolean => groups === 1 && weight[1] < LEAST_CHANNELS;

/** An upper bound on the weight's size once it is packed for this role. */
function packedBytes({ dtype, shape }: Strided, groups: number, role: Role): number {
  const width = isDepthwise(shape, groups) ? groups : role === "images" ? shape[1] : shape[0] / groups;
  const panels = Math.ceil((width * bytesPerElement(dtype)) / WIDEST_PANEL_BYTES);
  return (1 + (panels * sizeOf(shape)) / width) * WIDEST_PANEL_BYTES;
}

/** Lends `use` the weight's panels, which `pack` makes unless they have been kept. */
function withPanels(queue: NativeQueue, weight: Strided, groups: number, role: Role, pack: Use, use: Use): void {
  const bytes = packedBytes(weight, groups, role);
  const key = `panels for ${role} ${weight.dtype} ${weight.offset} ${weight.shape} ${groups}`;
  const kept = queue.derived(weight.memory, key, bytes, pack);
  if (kept) use(kept);
  else
    queue.withScratch(bytes, (panels) => {
      pack(panels);
      use(panels);
    });
}

/** Computes the tensor that has this `role`. */
function make(queue: NativeQueue, role: Role, tensors: Tensors, call: Call<Attributes>): void {
  const { features, weight, bias } = tensors;
  const { groups, slidings, layout, isTransposed } = call.attributes;
  const { dtype, shape } = tensors[role] as Strided;
  if (shape.includes(0)) return;
  const parts = role === "weight" ? partsOf(tensors) : 1;
  const gathers = isGathered(weight.shape, groups);
  const isOfImages = role === "images" || (role === "bias" && isTransposed);
  const unit = layout && !(gathers && isOfImages) ? channelsLastUnit : convolutionUnit;
  const hasPanels = unit === channelsLastUnit && (role === "images" || role === "features");
  const invoke = (lent?: HostMemory, packs = false): void => {
    const values = windowsOf(tensors, slidings);
    values.push(startOf(weight), startOf(bias), features.shape[0], groups, weight.shape[1], features.shape[1] / groups);
    values.push(parts, lent ? addressOf(lent) : 0, ROLES.indexOf(role), Number(gathers), Number(packs));
    queue.arguments.set(values);
    const count = queue.passEpilogue(hasPanels && !packs ? call : {}, values.length);
    queue.invoke(queue.instantiate(unit, dtype), count, costOf(tensors, call.attributes) >= LONG_CONVOLUTION);
  };
  if (hasPanels) withPanels(queue, weight, groups, role, (panels) => invoke(panels, true), invoke);
  else if (parts > 1) queue.withScratch((parts - 1) * sizeOf(shape) * bytesPerElement(dtype), invoke);
  else invoke();
}

/** A convolution goes from images to features, and a transposed one goes back. */
const tensorsOf = (
  input: Strided,
  output: Strided,
  weight: Strided,
  { isTransposed }: ConvolutionAttributes,
): Tensors =>
  isTransposed ? { features: input, images: output, weight } : { images: input, features: output, weight };

/** The call with its dimensions as the operation has them, whatever their order in memory. */
function asGiven<Given extends Signature<Attributes>>(call: Given): Given {
  const { layout } = call.attributes;
  if (!layout) return call;
  const operands = call.operands.map((tensor, i) => inGivenOrder(tensor, layout.operands[i]));
  return { ...call, operands, results: call.results.map((tensor, i) => inGivenOrder(tensor, layout.results[i])) };
}

function forward(queue: NativeQueue, call: Call<Attributes>): void {
  const { operands, results, attributes } = asGiven(call);
  const [x, weight, bias] = operands;
  const tensors = { ...tensorsOf(x, results[0], weight, attributes), bias };
  make(queue, attributes.isTransposed ? "images" : "features", tensors, call);
}

function backward(queue: NativeQueue, call: Call<Backward<Attributes>>): void {
  const { operands, results, attributes } = asGiven(call);
  const [cotangent, x, weight] = operands;
  const [dx, dWeight, dBias] = byOperand(results, attributes.wanted);
  const inputRole = attributes.isTransposed ? "features" : "images";
  if (dx) make(queue, inputRole, tensorsOf(dx, cotangent, weight, attributes), call);
  if (dWeight) make(queue, "weight", tensorsOf(x, cotangent, dWeight, attributes), call);
  if (dBias) make(queue, "bias", { images: x, features: cotangent, weight, bias: dBias }, call);
}

type Operand = Signature["operands"][number];

function suits(x: Operand, out: Operand, weight: Operand, { isTransposed }: ConvolutionAttributes): boolean {
  if (x.dtype !== "float32" && x.dtype !== "float64") return false;
  const [batch, , ...counts] = (isTransposed ? x : out).shape;
  // With one window in each image, the decomposition is a plain matmul.
  if (S.provesAtMost(S.product(counts), 1)) return false;
  return !S.provesAtMost(S.product([batch, ...counts, ...weight.shape]), TINY_CONVOLUTION);
}

/** The orders of the input and the output, if this weight has enough channels for those to be last. */
function ordersFor({ shape }: Operand, { groups, isTransposed }: Attributes): Order[] | undefined {
  if (!shape.every((size) => typeof size === "number")) return undefined;
  const [outputs, channels, ...taps] = shape;
  const fits = channels > 0 && Math.max(groups * channels, outputs) <= MAX_CHANNELS && sizeOf(taps) <= MAX_TAPS;
  const isNarrow = groups > 1 && !isDepthwise(shape, groups) && Math.min(channels, outputs / groups) < LEAST_IN_GROUP;
  if (!fits || outputs < LEAST_OUTPUTS || isNarrow) return undefined;
  const features = channelsLast(shape.length);
  const images = isGathered(shape, groups) ? range(shape.length) : features;
  return isTransposed ? [features, images] : [images, features];
}

/** The input, the output or its cotangent, and the weight, among the tensors of a call. */
type TensorsIn = <T>(call: { operands: readonly T[]; results: readonly T[] }) => [x: T, out: T, weight: T];

const OF_FORWARD: TensorsIn = ({ operands: [x, weight], results: [out] }) => [x, out, weight];
const OF_BACKWARD: TensorsIn = ({ operands: [out, x, weight] }) => [x, out, weight];

/** A routine that makes so many `passes`, and whose `layoutOf` places the orders of the input and the output. */
function claim<A extends Attributes>(
  signature: Signature<A>,
  tensorsIn: TensorsIn,
  passes: number,
  layoutOf: (orders: Order[]) => Omit<CallLayout, "isRequired">,
  run: NativeRoutine<A>["run"],
): NativeRoutine<A> | undefined {
  const { attributes } = signature;
  const [x, out, weight] = tensorsIn(asGiven(signature));
  if (!suits(x, out, weight, attributes)) return undefined;
  const orders = ordersFor(weight, attributes);
  return {
    layout: orders && { ...layoutOf(orders), isRequired: false },
    template: attributes.layout ? channelsLastUnit : convolutionUnit,
    cost: (call) => passes * costOf(tensorsOf(...tensorsIn(asGiven(call)), attributes), attributes),
    run,
  };
}

export const convolution = (signature: Signature<Attributes>) =>
  claim(signature, OF_FORWARD, 1, ([x, out]) => ({ operands: [x], results: [out] }), forward);

export function convolutionBackward(signature: Signature<Backward<Attributes>>) {
  const layoutOf = ([x, out]: Order[]) => ({ operands: [out, x], results: signature.attributes.wanted[0] ? [x] : [] });
  return claim(signature, OF_BACKWARD, 2, layoutOf, backward);
}
