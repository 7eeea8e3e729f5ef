// Convolutions in which each channel is a group of its own, and the gradient of any convolution's bias.

import type { DType } from "../../../../base/dtype.js";
import { roundUp } from "../../../../base/numbers.js";
import { gcd } from "../../../../sizes/index.js";
import type { Macros } from "../../../c-family/macros.js";
import DEPTHWISE from "../../native/depthwise.cu.js";
import DEPTHWISE_WEIGHT from "../../native/depthwise-weight.cu.js";
import { exactGrid, THREADS, template } from "../library.js";
import type { Script } from "../script.js";
import {
  CHANNEL,
  type Convolution,
  convolutionFields,
  counted,
  divisorFields,
  GROUP,
  hasWholeVectors,
  launchForTarget,
  phasesOf,
  placesOf,
  productOf,
  sizesOf,
  swapped,
  UNIT_AXIS,
  type View,
  vectorOf,
} from "./geometry.js";
import { Packing, packedUnless } from "./packing.js";

/** As in native/depthwise.cuh and depthwise-weight.cu. */
const [SPAN, NEIGHBOURS] = [4, 4];
/** The sums of so many taps fit a thread's registers. */
const MAX_RUN = 7;
const [THREADS_PER_MULTIPROCESSOR, MIN_PLACES_PER_SPLIT] = [512, 4];

function macrosOf(
  dtype: DType,
  rank: number,
  isTransposed: boolean,
  run: number,
  spacing: number,
  step: number,
): Macros {
  return { DTYPE: dtype, RANK: rank, IS_TRANSPOSED: isTransposed, RUN: run, SPACING: spacing, STEP: `(${step})` };
}

const [depthwiseFile, weightGradientFile] = [DEPTHWISE, DEPTHWISE_WEIGHT].map((source) => template(source, macrosOf));

/** How many runs the taps of the last axis are. */
const runsOf = ({ shape }: View): number => Math.ceil(shape[shape.length - 1] / MAX_RUN);

/** The taps of a phase lie as in `taps_of_phase` of native/convolution.cuh. */
function variantOf({ weight, axes, isTransposed }: Convolution): Parameters<typeof macrosOf> {
  const { stride, dilation } = axes[axes.length - 1];
  const common = gcd(stride, dilation);
  const [spacing, step, period] = isTransposed ? [1, -dilation / common, stride / common] : [stride, dilation, 1];
  const run = Math.ceil(weight.shape[weight.shape.length - 1] / period / runsOf(weight));
  return [weight.dtype, axes.length, isTransposed, run, spacing, step];
}

export const isDepthwise = ({ source, target }: Convolution): boolean =>
  source.shape[CHANNEL] === 1 && target.shape[CHANNEL] === 1;

/** `work` with its groups as the channels of one. */
function ungrouped(work: Convolution): Convolution {
  const [source, weight, target] = [work.source, work.weight, work.target].map((view) => swapped(view, GROUP, CHANNEL));
  return { ...work, source, weight, target };
}

const vectorsOf = ({ dtype, shape }: View): number => Math.ceil(shape[CHANNEL] / vectorOf(dtype));

export function convolveDepthwise(script: Script, given: Convolution): void {
  const work = ungrouped(given);
  const { target } = work;
  const [source, weight] = [
    packedUnless(script, work.source, hasWholeVectors),
    new Packing(work.weight).keptCopy(script),
  ];
  const grid = exactGrid(phasesOf(work) * Math.ceil(counted(placesOf(work, SPAN) * vectorsOf(target)) / THREADS));
  const fields = [...convolutionFields({ ...work, source, weight }, SPAN), ...divisorFields(vectorsOf(target))];
  const file = depthwiseFile(...variantOf(work));
  launchForTarget(script, { file, name: "depthwise", grid, fields }, work);
}

/** Makes the weight of `work`. Without images, it takes them for ones. */
function sumOverPlaces(script: Script, work: Convolution, hasImages: boolean): void {
  const { weight } = work;
  const places = placesOf(work, SPAN);
  const threads = productOf(sizesOf(weight).with(-1, runsOf(weight))) * roundUp(vectorsOf(weight), NEIGHBOURS);
  const room = Math.max(Math.floor((THREADS_PER_MULTIPROCESSOR * script.gpu.multiprocessors) / threads), 1);
  const placesPerSplit = Math.max(Math.ceil(places / room), MIN_PLACES_PER_SPLIT);
  const splits = Math.ceil(places / placesPerSplit);
  const target = packedUnless(script, work.target, hasWholeVectors);
  const source = hasImages ? packedUnless(script, work.source, hasWholeVectors) : target;
  const fields = convolutionFields({ ...work, source, target }, SPAN);
  new Packing(weight).merge(script, splits, (partialSums) => ({
    file: weightGradientFile(...variantOf(work)),
    name: "depthwise_weight_gradient",
    grid: exactGrid((threads * splits) / THREADS),
    fields: [...fields, Number(hasImages), partialSums, splits, placesPerSplit],
  }));
}

export const depthwiseWeightGradient = (script: Script, work: Convolution): void =>
  sumOverPlaces(script, ungrouped(work), true);

/** A bias is a depthwise weight with one tap. Both views have one group. */
export function biasGradient(script: Script, bias: View, features: View): void {
  const axes = sizesOf(features).map(() => UNIT_AXIS);
  sumOverPlaces(script, { source: features, weight: bias, target: features, axes, isTransposed: false }, false);
}
