import * as param from "../../frontend/tensor/parameters.js";
import * as F from "../functional/index.js";
import { count } from "../settings.js";
import { applying } from "./applying.js";

const WINDOW = [param.ints("kernelSize"), param.ints("stride").or(null), param.ints("padding").or([0])] as const;
const CEIL_MODE = param.flag("ceilMode").or(false);
const MAX = [...WINDOW, param.ints("dilation").or([1]), param.flag("returnIndices").or(false), CEIL_MODE] as const;
const AVERAGE_1D = [...WINDOW, CEIL_MODE, param.flag("countIncludePad").or(true)] as const;
const AVERAGE = [...AVERAGE_1D, param.int("divisorOverride").or(null)] as const;

const sizeOrKept = param.kind<number | readonly (number | null)[]>("a size, or an array of sizes and nulls", (given) =>
  [given].flat().every((size) => size === null || count.accept(size) !== undefined) ? (given as number) : undefined,
);
const ADAPTIVE = [sizeOrKept("outputSize")] as const;
const ADAPTIVE_MAX = [...ADAPTIVE, param.flag("returnIndices").or(false)] as const;

/** `functional.maxPool1d` as a module. */
export class MaxPool1d extends applying(F.maxPool1d, MAX) {}

/** `functional.maxPool2d` as a module. */
export class MaxPool2d extends applying(F.maxPool2d, MAX) {}

/** `functional.maxPool3d` as a module. */
export class MaxPool3d extends applying(F.maxPool3d, MAX) {}

/** `functional.avgPool1d` as a module. */
export class AvgPool1d extends applying(F.avgPool1d, AVERAGE_1D) {}

/** `functional.avgPool2d` as a module. */
export class AvgPool2d extends applying(F.avgPool2d, AVERAGE) {}

/** `functional.avgPool3d` as a module. */
export class AvgPool3d extends applying(F.avgPool3d, AVERAGE) {}

/** `functional.adaptiveAvgPool1d` as a module. */
export class AdaptiveAvgPool1d extends applying(F.adaptiveAvgPool1d, ADAPTIVE) {}

/** `functional.adaptiveAvgPool2d` as a module. */
export class AdaptiveAvgPool2d extends applying(F.adaptiveAvgPool2d, ADAPTIVE) {}

/** `functional.adaptiveAvgPool3d` as a module. */
export class AdaptiveAvgPool3d extends applying(F.adaptiveAvgPool3d, ADAPTIVE) {}

/** `functional.adaptiveMaxPool1d` as a module. */
export class AdaptiveMaxPool1d extends applying(F.adaptiveMaxPool1d, ADAPTIVE_MAX) {}

/** `functional.adaptiveMaxPool2d` as a module. */
export class AdaptiveMaxPool2d extends applying(F.adaptiveMaxPool2d, ADAPTIVE_MAX) {}

/** `functional.adaptiveMaxPool3d` as a module. */
export class AdaptiveMaxPool3d extends applying(F.adaptiveMaxPool3d, ADAPTIVE_MAX) {}
