import { range } from "../../base/arrays.js";
import { UsageError } from "../../base/errors.js";
import * as param from "../../frontend/tensor/parameters.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import { pad } from "../functional/padding.js";
import { applying } from "./applying.js";

interface Settings {
  readonly padding: readonly number[];
  readonly value?: number;
}

const PADDING = [param.ints("padding")] as const;
const WITH_VALUE = [...PADDING, param.number("value")] as const;

/** One number serves both ends of each of the last `rank` dimensions. */
const padding =
  (rank: number, mode: "constant" | "reflect" | "replicate" | "circular") =>
  (input: Tensor, { padding, value }: Settings): Tensor => {
    if (padding.length !== 1 && padding.length !== 2 * rank)
      throw new UsageError(`padding must be one number or ${2 * rank}, but has ${padding.length}`);
    const widths = range(2 * rank).map((i) => padding[i % padding.length]);
    return pad(input, widths, mode, value);
  };

/** Pads the last dimension with zeros. */
export class ZeroPad1d extends applying(padding(1, "constant"), PADDING) {}

/** Pads the last two dimensions with zeros. */
export class ZeroPad2d extends applying(padding(2, "constant"), PADDING) {}

/** Pads the last three dimensions with zeros. */
export class ZeroPad3d extends applying(padding(3, "constant"), PADDING) {}

/** Pads the last dimension with `value`. */
export class ConstantPad1d extends applying(padding(1, "constant"), WITH_VALUE) {}

/** Pads the last two dimensions with `value`. */
export class ConstantPad2d extends applying(padding(2, "constant"), WITH_VALUE) {}

/** Pads the last three dimensions with `value`. */
export class ConstantPad3d extends applying(padding(3, "constant"), WITH_VALUE) {}

/** Pads the last dimension with the mirror image of what is inside. */
export class ReflectionPad1d extends applying(padding(1, "reflect"), PADDING) {}

/** Pads the last two dimensions with the mirror image of what is inside. */
export class ReflectionPad2d extends applying(padding(2, "reflect"), PADDING) {}

/** Pads the last three dimensions with the mirror image of what is inside. */
export class ReflectionPad3d extends applying(padding(3, "reflect"), PADDING) {}

/** Pads the last dimension with copies of the edge. */
export class ReplicationPad1d extends applying(padding(1, "replicate"), PADDING) {}

/** Pads the last two dimensions with copies of the edge. */
export class ReplicationPad2d extends applying(padding(2, "replicate"), PADDING) {}

/** Pads the last three dimensions with copies of the edge. */
export class ReplicationPad3d extends applying(padding(3, "replicate"), PADDING) {}

/** Pads the last dimension with what lies at the other end. */
export class CircularPad1d extends applying(padding(1, "circular"), PADDING) {}

/** Pads the last two dimensions with what lies at the other end. */
export class CircularPad2d extends applying(padding(2, "circular"), PADDING) {}

/** Pads the last three dimensions with what lies at the other end. */
export class CircularPad3d extends applying(padding(3, "circular"), PADDING) {}
