// Convolutions and their weights' gradients as products whose kernels gather the windows.

import { memoized } from "../../../../base/arrays.js";
import { bytesPerElement, type DType } from "../../../../base/dtype.js";
import { roundUp } from "../../../../base/numbers.js";
import { gcd } from "../../../../sizes/index.js";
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
  launchForTarget,
  OUTER,
  phasesOf,
  placesOf,
  productOf,
  sizesOf,
  startsVectors,
  type View,
  vectorOf,
} from "./geometry.js";
import { firstCornerOf, isMappable, pixelsMap, weightMap, windowsMap } from "./maps.js";
import { withVectorSource } from "./operands.js";
import { packedUnless } from "./packing.js";
import { type Product, stepsPerSplitFor, tilesOf, tilingFor } from "./tiling.js";

/** The copy engine pads each tap's channels to whole steps. They must fill this much of those. */
const MIN_FILLING = 0.6;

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
  const fields = [...maps, ...convolutionFields(work), work.bundle ?? 1];
  launchForTarget(script, { file, name: "convolve", grid, fields }, work);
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
