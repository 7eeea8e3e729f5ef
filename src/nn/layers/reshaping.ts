import * as p from "../../frontend/tensor/parameters.js";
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
export class Flatten extends applying(flatten, [p.int("startDim").or(1), p.int("endDim").or(-1)]) {}

/** Divides `dim` into `sizes`. */
export class Unflatten extends applying(unflatten, [p.int("dim"), p.ints("sizes")]) {}

/** `functional.interpolate` as a module. */
export class Upsample extends applying(F.interpolate, [
  p.either(p.int, p.ints)("size").or(null),
  p.either(p.number, p.listOf(p.number))("scaleFactor").or(null),
  p.text("mode").or("nearest"),
  p.flag("alignCorners").or(null),
  p.flag("recomputeScaleFactor").or(null),
]) {}

/** `functional.pixelShuffle` as a module. */
export class PixelShuffle extends applying(F.pixelShuffle, [p.int("upscaleFactor")]) {}

/** `functional.pixelUnshuffle` as a module. */
export class PixelUnshuffle extends applying(F.pixelUnshuffle, [p.int("downscaleFactor")]) {}

/** `functional.channelShuffle` as a module. */
export class ChannelShuffle extends applying(F.channelShuffle, [p.int("groups")]) {}
