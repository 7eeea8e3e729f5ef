// Brings a convolution into the form that its implicit GEMM reads best.

import { roundUp } from "../../../../base/numbers.js";
import type { Script } from "../script.js";
import { CHANNEL, type Convolution, GROUP, OUTER, startsVectors, UNIT_AXIS, type View, vectorOf } from "./geometry.js";
import { type Line, Packing, packedUnless, plainLine } from "./packing.js";

/** A step's depth in 16 bits, and the narrowest tile that keeps the tensor cores busy. */
const BUNDLE_CHANNELS = 64;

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
export function withVectorSource(script: Script, work: Convolution): [work: Convolution, weight: Packing] {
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
