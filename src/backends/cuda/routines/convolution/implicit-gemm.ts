// Convolutions and their weights' gradients as products whose kernels gather the windows.

import { memoized } from "../../../../base/arrays.js";
import { bytesPerElement, type DType } from "../../../../base/dtype.js";
import { withMacros } from "../../../c-family/macros.js";
import type { Grid } from "../../batch.js";
import CONVOLUTION from "../../native/convolution.cu.js";
import WEIGHT_GRADIENT from "../../native/convolution-weight.cu.js";
import { TARGET } from "../../target.js";
import { gridFor, STEP_BYTES, type Tiling, tilingMacros } from "../block-gemm.js";
import type { KernelFile } from "../library.js";
import type { Script } from "../script.js";
import {
  CHANNEL,
  type Convolution,
  convolutionFields,
  GROUP,
  gcd,
  OUTER,
  phasesOf,
  placesOf,
  productOf,
  roundUp,
  sizesOf,
  startsVectors,
  UNIT_AXIS,
  type View,
  vectorOf,
} from "./geometry.js";
import { launchForTarget } from "./launch.js";
import { firstCornerOf, isMappable, pixelsMap, weightMap, windowsMap } from "./maps.js";
import { type Line, Packing, packedUnless, plainLine } from "./packing.js";
import { type Product, stepsPerSplitFor, tilesOf, tilingFor } from "./tiling.js";

/** The copy engine pads each tap's channels to whole steps. They must fill this much of those. */
const MIN_FILLING = 0.6;

const BUNDLE_CHANNELS = 64;

const depthOf = (dtype: DType): number => STEP_BYTES / bytesPerElement(dtype);

const files = new Map<string, KernelFile>();

function fileOf(
  { axes, isTransposed, bundle = 1 }: Convolution,
  { dtype, makesWeight, overlaps }: Product,
  tiling: Tiling,
): KernelFile {
  const own = { RANK: axes.length, IS_TRANSPOSED: isTransposed, OVERLAPS: overlaps, IS_BUNDLED: bundle > 1 };
  const macros = { ...tilingMacros(dtype, tiling, makesWeight, makesWeight), ...own };
  return memoized(files, `${Object.values(macros)}`, () => ({
    text: withMacros(macros, makesWeight ? WEIGHT_GRADIENT : CONVOLUTION),
  }));
}

const overlaps = ({ shape, strides }: View): boolean =>
  shape.at(-1) !== 1 && strides[strides.length - 1] < shape[CHANNEL];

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

/** Small groups would leave most of a tile idle. This is how many of them to take as one. */
function bundleOf({ source, target }: Convolution): number {
  const groups = source.shape[GROUP];
  let bundle = Math.floor(BUNDLE_CHANNELS / Math.max(source.shape[CHANNEL], target.shape[CHANNEL]));
  while (bundle > 1 && groups % bundle !== 0) bundle--;
  return Math.max(bundle, 1);
}

/** `view` with `bundle` groups as one along each of `dims`. */
function bundled(view: View, bundle: number, ...dims: number[]): View {
  const shape = view.shape.map((size, dim) =>
    dim === GROUP ? size / bundle : dims.includes(dim) ? size * bundle : size,
  );
  return { ...view, shape, strides: view.strides.with(GROUP, view.strides[GROUP] * bundle) };
}

/** Gives `work` on a source that starts at vectors, and the packing that its weight must have. */
function withVectorSource(script: Script, work: Convolution): [work: Convolution, weight: Packing] {
  const { source, weight, target, axes } = work;
  const bundle = bundleOf(work);
  const line = bundle > 1 ? undefined : closeLineOf(work);
  if (!line) {
    const views = {
      source: packedUnless(script, bundled(source, bundle, CHANNEL), startsVectors),
      weight: bundle > 1 ? bundled(weight, bundle, OUTER, CHANNEL) : weight,
      target: bundled(target, bundle, CHANNEL),
    };
    return [{ ...work, ...views, bundle }, new Packing(weight, plainLine(weight, bundle))];
  }
  const [{ pitch }, { stride }] = [line, axes[axes.length - 1]];
  const [places, taps] = [target, weight].map(({ shape }) => shape[shape.length - 1]);
  const rows = {
    source: asRows(new Packing(source, line).copy(script), pitch, taps, places, stride),
    weight: asRows(weight, pitch, taps, 1, 0),
    axes: axes.with(-1, UNIT_AXIS),
  };
  return [{ ...work, ...rows }, new Packing(weight, { pitch, before: 0, pixels: taps })];
}

/** Blocks that stay, and stride over the tiles. Phases differ in their work, so each block must come by all of them. */
function residentGrid({ gpu }: Script, work: Convolution, tiling: Tiling, tiles: number): Grid {
  let blocks = Math.min(tiles, tiling.resident * gpu.multiprocessors);
  while (blocks < tiles && gcd(blocks, phasesOf(work)) > 1) blocks--;
  // That of `Results` in native/convolution.cu.
  const rowBytes = tiling.columns * bytesPerElement(work.target.dtype) + TARGET.vectorBytes + 8;
  return gridFor(tiling, blocks, tiling.rows * rowBytes);
}

export function convolveByGemm(script: Script, given: Convolution): void {
  const [arranged, packing] = withVectorSource(script, given);
  const suits = arranged.weight === given.weight && startsVectors(given.weight);
  const weight = suits ? given.weight : { ...packing.keptCopy(script), shape: arranged.weight.shape };
  const work = { ...arranged, weight };
  const [{ dtype, shape }, channels] = [work.target, weight.shape[CHANNEL]];
  const product = {
    dtype,
    makesWeight: false,
    isMappable: channels >= MIN_FILLING * roundUp(channels, depthOf(dtype)) && isMappable(work, weight, OUTER),
    overlaps: overlaps(work.source),
    count: shape[GROUP] * phasesOf(work),
    rows: placesOf(work),
    columns: shape[CHANNEL],
  };
  const tiling = tilingFor(script.gpu, product);
  const [file, tiles] = [fileOf(work, product, tiling), tilesOf(product, tiling)];
  const grid = tiling.isBulk ? residentGrid(script, work, tiling, tiles) : gridFor(tiling, tiles);
  const maps = tiling.isBulk
    ? [windowsMap(work, tiling.rows), weightMap(weight, tiling.columns), ...firstCornerOf(work), tiles]
    : [];
  launchForTarget(
    script,
    { file, name: "convolve", grid, fields: [...maps, ...convolutionFields(work), work.bundle ?? 1] },
    work,
  );
}

/** Makes the weight of `given` from its source and its target. */
export function weightGradientByGemm(script: Script, given: Convolution): void {
  const [arranged, packing] = withVectorSource(script, given);
  const work = { ...arranged, target: packedUnless(script, arranged.target, startsVectors) };
  const { dtype, shape } = work.weight;
  const [depth, rowsPerTap] = [depthOf(dtype), roundUp(shape[CHANNEL], vectorOf(dtype))];
  const product = {
    dtype,
    makesWeight: true,
    isMappable: rowsPerTap % depth === 0 && isMappable(work, work.target, CHANNEL),
    overlaps: overlaps(work.source),
    count: shape[GROUP],
    rows: productOf(sizesOf(work.weight)) * rowsPerTap,
    columns: shape[OUTER],
  };
  const tiling = tilingFor(script.gpu, product);
  const [tiles, steps] = [tilesOf(product, tiling), Math.ceil(placesOf(work) / depth)];
  const stepsPerSplit = stepsPerSplitFor(script.gpu, tiling, tiles, steps);
  const splits = Math.ceil(steps / stepsPerSplit);
  const maps = tiling.isBulk ? [windowsMap(work, depth), pixelsMap(work.target, depth)] : [];
  packing.merge(script, splits, (partialSums) => ({
    file: fileOf(work, product, tiling),
    name: "weight_gradient",
    grid: gridFor(tiling, tiles * splits),
    fields: [...maps, ...convolutionFields(work), partialSums, product.rows, rowsPerTap, stepsPerSplit],
  }));
}
