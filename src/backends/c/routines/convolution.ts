// Convolution, its transpose and their gradients: which calls C takes, in which layout, and the passes of each.

import { range } from "../../../base/arrays.js";
import { type Backward, byOperand } from "../../../composites/backward.js";
import { type ConvolutionAttributes, channelsLast } from "../../../composites/convolution.js";
import { type Call, inGivenOrder, type LaidOut, type Signature } from "../../../device/routine.js";
import type { CallLayout, Order } from "../../../ir/node.js";
import * as S from "../../../sizes/index.js";
import {
  channelsLastUnit,
  convolutionUnit,
  isDepthwise,
  isGathered,
  Pass,
  type Role,
  sizeOf,
  type Tensors,
} from "./convolution-pass.js";
import type { NativeRoutine } from "./routine.js";

/** With no more multiplications than this, the decomposition is as fast, and fuses with its neighbours. */
const TINY_CONVOLUTION = 2 ** 10;
/** With fewer outputs, in all or in a group, vectors along them would do less work than it takes to find the pixels. */
const [LEAST_OUTPUTS, LEAST_IN_GROUP] = [16, 4];
/** As in native/pixels.h. */
const [MAX_TAPS, MAX_CHANNELS] = [256, 2 ** 14];

type Attributes = LaidOut<ConvolutionAttributes>;
type Operand = Signature["operands"][number];

/** A call's operands and then its results, with their dimensions as the operation has them. */
function tensorsOf<T extends Operand>(call: {
  operands: readonly T[];
  results: readonly T[];
  attributes: Attributes;
}): T[] {
  const { layout } = call.attributes;
  return [
    ...call.operands.map((tensor, i) => inGivenOrder(tensor, layout?.operands[i])),
    ...call.results.map((tensor, i) => inGivenOrder(tensor, layout?.results[i])),
  ];
}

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

/** The role of a result, and where the tensors that it takes part with are among the call's. */
type Making = readonly [Role, Tensors<number>];

/** A convolution goes from images to features, and a transposed one goes back. */
const between = (input: number, output: number, weight: number, { isTransposed }: Attributes): Tensors<number> =>
  isTransposed ? { features: input, images: output, weight } : { images: input, features: output, weight };

function routineOf<A extends Attributes>(
  { layout }: A,
  wanted: Omit<CallLayout, "isRequired"> | undefined,
  makingsOf: (call: Call<A>) => Making[],
): NativeRoutine<A> {
  let [version, passes]: [number | undefined, Pass[]] = [undefined, []];
  function passesOf(call: Call<A>): Pass[] {
    if (version !== undefined && version === call.version) return passes;
    const all = tensorsOf(call);
    const filled = makingsOf(call).filter(([role, places]) => !all[places[role] as number].shape.includes(0));
    [version, passes] = [call.version, filled.map(([role, places]) => new Pass(role, places, all, call.attributes))];
    return passes;
  }
  return {
    layout: wanted && { ...wanted, isRequired: false },
    template: layout ? channelsLastUnit : convolutionUnit,
    cost: (call) => passesOf(call).reduce((total, { cost }) => total + cost, 0),
    run(queue, call) {
      for (const pass of passesOf(call)) pass.run(queue, call);
    },
  };
}

function forwardMakings({ operands: { length }, attributes }: Call<Attributes>): Making[] {
  const places = { ...between(0, length, 1, attributes), bias: length > 2 ? 2 : undefined };
  return [[attributes.isTransposed ? "images" : "features", places]];
}

function backwardMakings({ operands, results, attributes }: Call<Backward<Attributes>>): Making[] {
  const [cotangent, x, weight] = range(3);
  const [dx, dWeight, dBias] = byOperand(
    results.map((_, i) => operands.length + i),
    attributes.wanted,
  );
  const makings: Making[] = [];
  if (dx) makings.push([attributes.isTransposed ? "features" : "images", between(dx, cotangent, weight, attributes)]);
  if (dWeight) makings.push(["weight", between(x, cotangent, dWeight, attributes)]);
  if (dBias) makings.push(["bias", { images: x, features: cotangent, weight, bias: dBias }]);
  return makings;
}

export function convolution(signature: Signature<Attributes>): NativeRoutine<Attributes> | undefined {
  const [{ attributes }, [x, weight, ...others]] = [signature, tensorsOf(signature)];
  if (!suits(x, others[others.length - 1], weight, attributes)) return undefined;
  const orders = ordersFor(weight, attributes);
  return routineOf(attributes, orders && { operands: [orders[0]], results: [orders[1]] }, forwardMakings);
}

export function convolutionBackward(
  signature: Signature<Backward<Attributes>>,
): NativeRoutine<Backward<Attributes>> | undefined {
  const [{ attributes }, [out, x, weight]] = [signature, tensorsOf(signature)];
  if (!suits(x, out, weight, attributes)) return undefined;
  const orders = ordersFor(weight, attributes);
  const layout = orders && { operands: orders.toReversed(), results: attributes.wanted[0] ? [orders[0]] : [] };
  return routineOf(attributes, layout, backwardMakings);
}
