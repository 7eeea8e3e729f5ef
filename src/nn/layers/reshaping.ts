import * as param from "../../frontend/tensor/parameters.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import { flatten, unflatten } from "../../ops/shape/views.js";
import * as F from "../functional/index.js";
import { Module } from "../module.js";
import { applying } from "./applying.js";

/** Gives its input. */
export class Identity extends Module {
  override forward(input: Tensor): Tensor {
    return input;
  }
}

/** Merges the dimensions from `startDim`, by default 1, to `endDim`. */
export class Flatten extends applying(flatten, [param.int("startDim").or(1), param.int("endDim").or(-1)]) {}

/** Divides `dim` into `sizes`. */
export class Unflatten extends applying(unflatten, [param.int("dim"), param.ints("sizes")]) {}

/** `functional.interpolate` as a module. */
export class Upsample extends applying(F.interpolate, [
  param.either(param.int, param.ints)("size").or(null),
  param.either(param.number, param.listOf(param.number))("scaleFactor").or(null),
  param.text("mode").or("nearest"),
  param.flag("alignCorners").or(null),
  param.flag("recomputeScaleFactor").or(null),
]) {}

/** `functional.pixelShuffle` as a module. */
export class PixelShuffle extends applying(F.pixelShuffle, [param.int("upscaleFactor")]) {}

/** `functional.pixelUnshuffle` as a module. */
export class PixelUnshuffle extends applying(F.pixelUnshuffle, [param.int("downscaleFactor")]) {}

/** `functional.channelShuffle` as a module. */
export class ChannelShuffle extends applying(F.channelShuffle, [param.int("groups")]) {}
