// Layers over sliding windows, other than convolutions and the usual poolings.

import * as param from "../../frontend/tensor/parameters.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import * as F from "../functional/index.js";
import { applying, taking } from "./applying.js";

const [KERNEL_SIZE, STRIDE] = [param.ints("kernelSize"), param.ints("stride").or(null)];
const PADDING = param.ints("padding").or([0]);

const POWER = [param.number("normType"), KERNEL_SIZE, STRIDE, param.flag("ceilMode").or(false)] as const;
const BLOCKS = [KERNEL_SIZE, param.ints("dilation").or([1]), PADDING, param.ints("stride").or([1])] as const;
const UNPOOL = [KERNEL_SIZE, STRIDE, PADDING] as const;
const FRACTIONAL = [
  KERNEL_SIZE,
  param.ints("outputSize").or(null),
  param.oneOrMore(param.number)("outputRatio").or(null),
  param.flag("returnIndices").or(false),
] as const;

/** `outputSize` comes with each call, but the function takes it after the settings. */
const unpooling = (unpool: typeof F.maxUnpool1d) =>
  taking<[input: Tensor, indices: Tensor, outputSize?: readonly number[]]>(3)(
    (input: Tensor, indices: Tensor, outputSize: number[] | undefined, settings: { kernelSize: number[] }) =>
      unpool(input, indices, { ...settings, outputSize }),
    UNPOOL,
  );

/** The norm of order `normType` of each window along the last dimension. */
export class LPPool1d extends applying(F.lpPool1d, POWER) {}

/** The norm of order `normType` of each window over the last two dimensions. */
export class LPPool2d extends applying(F.lpPool2d, POWER) {}

/** The norm of order `normType` of each window over the last three dimensions. */
export class LPPool3d extends applying(F.lpPool3d, POWER) {}

/** Puts the maxima of a `MaxPool1d` back at their indices, among zeros. */
export class MaxUnpool1d extends unpooling(F.maxUnpool1d) {}

/** Puts the maxima of a `MaxPool2d` back at their indices, among zeros. */
export class MaxUnpool2d extends unpooling(F.maxUnpool2d) {}

/** Puts the maxima of a `MaxPool3d` back at their indices, among zeros. */
export class MaxUnpool3d extends unpooling(F.maxUnpool3d) {}

/** The maxima of windows at random strides over the last two dimensions. */
export class FractionalMaxPool2d extends applying(F.fractionalMaxPool2d, FRACTIONAL) {}

/** The maxima of windows at random strides over the last three dimensions. */
export class FractionalMaxPool3d extends applying(F.fractionalMaxPool3d, FRACTIONAL) {}

/** Gives the windows of images as columns. */
export class Unfold extends applying(F.unfold, BLOCKS) {}

/** Adds up columns as the windows of images of `outputSize`. */
export class Fold extends applying(F.fold, [param.ints("outputSize"), ...BLOCKS]) {}

/** Damps each element by the mean square of the `size` channels around it. */
export class LocalResponseNorm extends applying(F.localResponseNorm, [
  param.int("size"),
  param.number("alpha").or(1e-4),
  param.number("beta").or(0.75),
  param.number("k").or(1),
]) {}
