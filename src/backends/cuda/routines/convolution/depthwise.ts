// Convolutions in which each channel is a group of its own, and the gradient of any convolution's bias.

import type { DType } from "../../../../base/dtype.js";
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
  phasesOf,
  placesOf,
  productOf,
  roundUp,
  sizesOf,
  swapped,
  UNIT_AXIS,
  type View,
  vectorOf,
} from "./geometry.js";
import { launchForTarget } from "./launch.js";
import { Packing, packedUnless } from "./packing.js";

/** As in native/depthwise.cu and depthwise-weight.cu. */
const [SPAN, NEIGHBOURS] = [4, 4];
const [THREADS_PER_MULTIPROCESSOR, MIN_PLACES_PER_SPLIT] = [1024, 16];

export const depthwiseFile = template(DEPTHWISE, (dtype: DType, rank: number, isTransposed: boolean) => ({
  DTYPE: dtype,
  RANK: rank,
  IS_TRANSPOSED: isTransposed,
}));

export const depthwiseWeightFile = template(DEPTHWISE_WEIGHT, (dtype: DType, rank: number) => ({
  DTYPE: dtype,
  RANK: rank,
}));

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
  const { target, axes, isTransposed } = work;
  const [source, weight] = [
    packedUnless(script, work.source, hasWholeVectors),
    new Packing(work.weight).keptCopy(script),
  ];
  const grid = exactGrid(phasesOf(work) * Math.ceil(counted(placesOf(work, SPAN) * vectorsOf(target)) / THREADS));
  const fields = [...convolutionFields({ ...work, source, weight }, SPAN), ...divisorFields(vectorsOf(target))];
  const file = depthwiseFile(target.dtype, axes.length, isTransposed);
  launchForTarget(script, { file, name: "depthwise", grid, fields }, work);
}

/** Makes the weight of `work`. Without images, it takes them for ones. */
function sumOverPlaces(script: Script, work: Convolution, hasImages: boolean): void {
  const { weight, axes } = work;
  const [places, taps, vectors] = [placesOf(work), productOf(sizesOf(weight)), vectorsOf(weight)];
  const threads = taps * roundUp(vectors, NEIGHBOURS);
  const room = Math.ceil((THREADS_PER_MULTIPROCESSOR * script.gpu.multiprocessors) / threads);
  const placesPerSplit = Math.max(Math.ceil(places / room), MIN_PLACES_PER_SPLIT);
  const splits = Math.ceil(places / placesPerSplit);
  const target = packedUnless(script, work.target, hasWholeVectors);
  const source = hasImages ? packedUnless(script, work.source, hasWholeVectors) : target;
  const fields = convolutionFields({ ...work, source, target });
  new Packing(weight).merge(script, splits, (partialSums) => ({
    file: depthwiseWeightFile(weight.dtype, axes.length),
    name: "depthwise_weight_gradient",
    grid: exactGrid((threads * splits) / THREADS),
    fields: [...fields, Number(hasImages), partialSums, splits, taps, vectors, placesPerSplit],
  }));
}

export const depthwiseWeightGradient = (script: Script, work: Convolution): void =>
  sumOverPlaces(script, ungrouped(work), true);

/** A bias is a depthwise weight with one tap. Both views have one group. */
export function biasGradient(script: Script, bias: View, features: View): void {
  const axes = sizesOf(features).map(() => UNIT_AXIS);
  sumOverPlaces(script, { source: features, weight: bias, target: features, axes, isTransposed: false }, false);
}
