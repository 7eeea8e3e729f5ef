// Convolutions in which each channel is a group of its own, and the gradient of any convolution's bias.

import type { DType } from "../../../../base/dtype.js";
import { addressOf } from "../../gpu.js";
import DEPTHWISE from "../../native/depthwise.cu.js";
import DEPTHWISE_WEIGHT from "../../native/depthwise-weight.cu.js";
import { exactGrid, type Launches, THREADS, template } from "../library.js";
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
import { Packing, withVectors } from "./packing.js";

/** As in native/depthwise.cu and depthwise-weight.cu. */
const [SPAN, NEIGHBOURS] = [4, 4];
const [THREADS_PER_MULTIPROCESSOR, MIN_PLACES_PER_SPLIT] = [1024, 16];

export const depthwiseFile = template(DEPTHWISE, (dtype: DType, rank: number, isTransposed: boolean) => ({
  DTYPE: dtype,
  RANK: rank,
  IS_TRANSPOSED: isTransposed,
}));

export const depthwiseWeightFile = template(DEPTHWISE_WEIGHT, (dtype: DType, rank: number) => ({ DTYPE: dtype, RANK: rank }));

export const isDepthwise = ({ source, target }: Convolution): boolean =>
  source.shape[CHANNEL] === 1 && target.shape[CHANNEL] === 1;

/** `work` with its groups as the channels of one. */
function ungrouped(work: Convolution): Convolution {
  const [source, weight, target] = [work.source, work.weight, work.target].map((view) => swapped(view, GROUP, CHANNEL));
  return { ...work, source, weight, target };
}

const vectorsOf = ({ dtype, shape }: View): number => Math.ceil(shape[CHANNEL] / vectorOf(dtype));

export function convolveDepthwise(library: Launches, given: Convolution): void {
  const work = ungrouped(given);
  const { target, axes, isTransposed } = work;
  const kernel = [depthwiseFile(target.dtype, axes.length, isTransposed), "depthwise"] as const;
  const blocks = phasesOf(work) * Math.ceil(counted(placesOf(work, SPAN) * vectorsOf(target)) / THREADS);
  withVectors(library, work.source, hasWholeVectors, (source) => {
    new Packing(work.weight).withKeptCopy(library, (weight) => {
      const packed = { ...work, source, weight };
      const fields = [...convolutionFields(packed, SPAN), ...divisorFields(vectorsOf(target))];
      launchForTarget(library, kernel, exactGrid(blocks), fields, packed);
    });
  });
}

/** Makes the weight of `work`, whose source is in whole vectors. */
function sumOverPlaces(library: Launches, work: Convolution): void {
  const { source, weight, axes } = work;
  const [places, taps, vectors] = [placesOf(work), productOf(sizesOf(weight)), vectorsOf(weight)];
  const threads = taps * roundUp(vectors, NEIGHBOURS);
  const room = Math.ceil((THREADS_PER_MULTIPROCESSOR * library.gpu.multiprocessors) / threads);
  const placesPerSplit = Math.max(Math.ceil(places / room), MIN_PLACES_PER_SPLIT);
  const splits = Math.ceil(places / placesPerSplit);
  withVectors(library, work.target, hasWholeVectors, (target) => {
    new Packing(weight).mergeFrom(library, splits, (partialSums) => {
      const fields = convolutionFields({ ...work, target });
      fields.push(addressOf(partialSums), splits, taps, vectors, placesPerSplit);
      const [file, grid] = [depthwiseWeightFile(weight.dtype, axes.length), exactGrid((threads * splits) / THREADS)];
      const uses = { reads: [source.memory, target.memory], writes: [partialSums] };
      library.launch(file, "depthwise_weight_gradient", grid, fields, uses);
    });
  });
}

export function depthwiseWeightGradient(library: Launches, given: Convolution): void {
  const work = ungrouped(given);
  withVectors(library, work.source, hasWholeVectors, (source) => sumOverPlaces(library, { ...work, source }));
}

/** A bias is a depthwise weight with one tap, on images of ones. Both views have one group. */
export function biasGradient(library: Launches, bias: View, features: View): void {
  const axes = sizesOf(features).map(() => UNIT_AXIS);
  const source = { ...features, address: 0 };
  sumOverPlaces(library, { source, weight: bias, target: features, axes, isTransposed: false });
}
