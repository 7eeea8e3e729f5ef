// Convolutions and their weights' gradients as products whose kernels gather the windows.

import { memoized } from "../../../../base/arrays.js";
import { bytesPerElement, type DType } from "../../../../base/dtype.js";
import { allowsTf32 } from "../../../../device/precision.js";
import { withMacros } from "../../../c-family/macros.js";
import { addressOf } from "../../gpu.js";
import CONVOLUTION from "../../native/convolution.cu.js";
import WEIGHT_GRADIENT from "../../native/convolution-weight.cu.js";
import { gridFor, multiplierFor, STEP_BYTES, type Tiling, tilingFor, tilingMacros } from "../block-gemm.js";
import type { Field, KernelFile, Launches } from "../library.js";
import {
  CHANNEL,
  type Convolution,
  convolutionFields,
  GROUP,
  OUTER,
  phasesOf,
  placesOf,
  roundUp,
  startsVectors,
  UNIT_AXIS,
  type View,
  vectorOf,
} from "./geometry.js";
import { launchForTarget } from "./launch.js";
import { firstCornerOf, isMappable, pixelsMap, weightMap, windowsMap } from "./maps.js";
import { type Line, Packing, withVectors } from "./packing.js";

/** With fewer, a block would spend its time on storing partial sums. */
const MIN_STEPS_PER_SPLIT = 8;

/** The copy engine pads each tap's channels to whole steps. They must fill this much of those. */
const MIN_FILLING = 0.6;

const depthOf = (dtype: DType): number => STEP_BYTES / bytesPerElement(dtype);

/** What a kernel makes: features from images, images from features, or the gradient of the weight from both. */
export type Role = "features" | "images" | "weight";

const files = new Map<string, KernelFile>();

export function gemmFileOf(role: Role, dtype: DType, rank: number, tiling: Tiling): KernelFile {
  return memoized(files, `${role} ${dtype} ${rank} ${Object.values(tiling)}`, () => {
    const macros = {
      ...tilingMacros(dtype, tiling, role === "weight", role === "weight"),
      RANK: rank,
      IS_TRANSPOSED: role === "images",
    };
    return { text: withMacros(macros, role === "weight" ? WEIGHT_GRADIENT : CONVOLUTION) };
  });
}

/**
 * With few channels, most of each vector would be padding. If the pixels can be packed more closely, and each window still
 * starts at a vector, a window's row is read as the channels of one tap. This gives the line of such a source.
 */
function closeLineOf({ source, weight, target, axes, isTransposed }: Convolution): Line | undefined {
  const [{ stride, dilation, before }, vector] = [axes[axes.length - 1], vectorOf(source.dtype)];
  if (isTransposed || dilation !== 1) return undefined;
  let pitch = source.shape[CHANNEL];
  while ((pitch * stride) % vector !== 0) pitch++;
  const [places, taps] = [target, weight].map(({ shape }) => shape[shape.length - 1]);
  return pitch < roundUp(pitch, vector) && places > 0
    ? { pitch, before, pixels: (places - 1) * stride + taps }
    : undefined;
}

/** A view of packed lines with `count` rows of windows in each, which are `step` pixels apart. */
function asRows(view: View, pitch: number, taps: number, count: number, step: number): View {
  const shape = view.shape.with(CHANNEL, taps * pitch).with(-1, count);
  return { ...view, shape, strides: view.strides.with(-1, step * pitch) };
}

/** Calls `use` with `work` on a source that starts at vectors, and with the packing that the weight must then have. */
function withSource(library: Launches, work: Convolution, use: (work: Convolution, weight: Packing) => void): void {
  const { source, weight, target, axes } = work;
  const line = closeLineOf(work);
  if (!line) {
    withVectors(library, source, startsVectors, (source) => use({ ...work, source }, new Packing(weight)));
    return;
  }
  const [{ pitch }, { stride }] = [line, axes[axes.length - 1]];
  const [places, taps] = [target, weight].map(({ shape }) => shape[shape.length - 1]);
  new Packing(source, line).withCopy(library, (packed) => {
    const rows = {
      source: asRows(packed, pitch, taps, places, stride),
      weight: asRows(weight, pitch, taps, 1, 0),
      axes: axes.with(-1, UNIT_AXIS),
    };
    use({ ...work, ...rows }, new Packing(weight, { pitch, before: 0, pixels: taps }));
  });
}

function launchConvolution(library: Launches, work: Convolution): void {
  const { source, weight, target, axes, isTransposed } = work;
  const { dtype, shape } = target;
  const [count, rows, columns] = [shape[GROUP] * phasesOf(work), placesOf(work), shape[CHANNEL]];
  const multiplier = multiplierFor(library.gpu, dtype, allowsTf32());
  const channels = source.shape[CHANNEL];
  const mayBeBulk = channels >= MIN_FILLING * roundUp(channels, depthOf(dtype)) && isMappable(work, weight);
  const tiling = tilingFor(library.gpu, { dtype, multiplier, areTransposed: false, mayBeBulk, count, rows, columns });
  const blocks = count * Math.ceil(rows / tiling.rows) * Math.ceil(columns / tiling.columns);
  const file = gemmFileOf(isTransposed ? "images" : "features", dtype, axes.length, tiling);
  const maps = tiling.isBulk
    ? [windowsMap(work, tiling.rows), weightMap(weight, tiling.columns), ...firstCornerOf(work)]
    : [];
  launchForTarget(library, [file, "convolve"], gridFor(tiling, blocks), [...maps, ...convolutionFields(work)], work);
}

export function convolveByGemm(library: Launches, given: Convolution): void {
  withSource(library, given, (work, packing) => {
    if (work.weight === given.weight && startsVectors(given.weight)) launchConvolution(library, work);
    else
      packing.withKeptCopy(library, (packed) =>
        launchConvolution(library, { ...work, weight: { ...packed, shape: work.weight.shape } }),
      );
  });
}

/** Makes the weight of `given` from its source and its target. */
export function weightGradientByGemm(library: Launches, given: Convolution): void {
  withSource(library, given, (work, packing) => {
    withVectors(library, work.target, startsVectors, (features) => {
      const [{ dtype, shape }, { gpu }] = [work.weight, library];
      const [count, columns] = [shape[GROUP], shape[OUTER]];
      const rows = (packing.vectors * vectorOf(dtype)) / count / columns;
      const multiplier = multiplierFor(gpu, dtype, allowsTf32());
      const rowsPerTap = roundUp(shape[CHANNEL], vectorOf(dtype));
      const mayBeBulk = rowsPerTap % depthOf(dtype) === 0 && isMappable(work, features);
      const tiling = tilingFor(gpu, { dtype, multiplier, areTransposed: true, mayBeBulk, count, rows, columns });
      const tiles = count * Math.ceil(rows / tiling.rows) * Math.ceil(columns / tiling.columns);
      const steps = Math.ceil(placesOf(work) / depthOf(dtype));
      const room = Math.max(Math.floor((tiling.resident * gpu.multiprocessors) / tiles), 1);
      const stepsPerSplit = Math.max(Math.ceil(steps / room), MIN_STEPS_PER_SPLIT);
      const splits = Math.ceil(steps / stepsPerSplit);
      packing.mergeFrom(library, splits, (partialSums) => {
        const file = gemmFileOf("weight", dtype, work.axes.length, tiling);
        const fields: Field[] = tiling.isBulk
          ? [windowsMap(work, depthOf(dtype)), pixelsMap(features, depthOf(dtype))]
          : [];
        fields.push(...convolutionFields({ ...work, target: features }));
        fields.push(addressOf(partialSums), rows, rowsPerTap, stepsPerSplit);
        const uses = { reads: [work.source.memory, features.memory], writes: [partialSums] };
        library.launch(file, "weight_gradient", gridFor(tiling, tiles * splits), fields, uses);
      });
    });
  });
}
