// Mixed precision. Each operator that the user calls has its floats cast first, by PyTorch's rule for the device.

import { devices } from "../../backends/devices.js";
import { memoized, unique } from "../../base/arrays.js";
import type { Device } from "../../base/device.js";
import { type DType, isFloat } from "../../base/dtype.js";
import { UsageTypeError } from "../../base/errors.js";
import { withoutNamespace } from "../../base/names.js";
import { checkOptions } from "../../base/options.js";
import { leavesOf, mapTree } from "../../base/tree.js";
import { describe } from "../../frontend/tensor/describe.js";
import { ambient, type Casting, callSynchronously, withCasting } from "../../frontend/tensor/scope.js";
import { Tensor } from "../../frontend/tensor/tensor.js";
import { to } from "../../ops/pointwise/conversion.js";

/** The floats of 16 bits. */
type Half = "float16" | "bfloat16";

/** In the 16-bit type, in float32, or in the widest type among the arguments. */
type Rule = "narrow" | "float32" | "widest";

const NARROW = `addbmm addmm baddbmm bmm conv1d conv2d conv3d convTranspose1d convTranspose2d convTranspose3d einsum gru
  gruCell linear lstm lstmCell matmul mm multiDot prelu rnnRelu rnnReluCell rnnTanh rnnTanhCell
  scaledDotProductAttention vecdot`;

const FLOAT32 = `binaryCrossEntropy binaryCrossEntropyWithLogits cdist cosineEmbeddingLoss crossEntropy
  hingeEmbeddingLoss huberLoss klDiv l1Loss marginRankingLoss mseLoss multiMarginLoss multilabelMarginLoss nllLoss
  poissonNllLoss prod smoothL1Loss softMarginLoss tripletMarginLoss
  cholesky choleskyInverse choleskySolve cond eigh eigvalsh inv inverse lstsq luSolve matrixRank pinverse qr solve svd
  svdvals tensorinv tensorsolve fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn polar stft`;

const RULES: Record<"cpu" | "gpu", Record<Rule, string>> = {
  cpu: {
    narrow: NARROW,
    float32: `${FLOAT32} adaptiveAvgPool3d adaptiveMaxPool3d avgPool3d ctcLoss gridSample maxPool3d maxUnpool2d
      maxUnpool3d nanquantile quantile trace`,
    widest: "indexCopy",
  },
  gpu: {
    narrow: `${NARROW} addmv addr mv`,
    float32: `${FLOAT32} acos asin cosh cosineSimilarity cumprod cumsum dist erfinv exp expm1 groupNorm interpolate
      layerNorm log log10 log1p log2 logSoftmax logsumexp matrixNorm norm normalize pdist pow reciprocal renorm rsqrt
      sinh softmax softmin softplus square sum tan vectorNorm`,
    widest: "bilinear cross dot gridSample indexPut scatterAdd tensordot vdot",
  },
};

/** A device without its number. */
const kindOf = (device: string): string => device.split(":")[0];

const tables = new Map<string, ReadonlyMap<string, Rule>>();

function ruleFor(operator: string, kind: string): Rule | undefined {
  const table = memoized(tables, kind, () => {
    const rules = Object.entries(RULES[kind === "cpu" ? "cpu" : "gpu"]) as [Rule, string][];
    return new Map(rules.flatMap(([rule, names]) => names.split(/\s+/).map((name) => [name, rule] as const)));
  });
  return table.get(withoutNamespace(operator));
}

const isCastable = (value: unknown): value is Tensor =>
  value instanceof Tensor && isFloat(value.dtype) && value.dtype !== "float64";

class Autocast implements Casting {
  readonly key: string;

  constructor(readonly dtypes: ReadonlyMap<string, Half>) {
    this.key = [...dtypes].map(([kind, dtype]) => `${dtype} on ${kind}`).join(" and ");
  }

  cast(operator: string, values: unknown[]): unknown[] {
    for (const [kind, half] of this.dtypes) {
      const rule = ruleFor(operator, kind);
      if (!rule) continue;
      const floats = leavesOf(values).filter((leaf) => isCastable(leaf) && kindOf(leaf.device) === kind) as Tensor[];
      if (rule === "widest" && unique(floats.map(({ dtype }) => dtype)).length < 2) continue;
      const dtype: DType = rule === "narrow" ? half : "float32";
      const others = floats.filter((tensor) => tensor.dtype !== dtype) as unknown[];
      if (others.length > 0)
        return mapTree(values, (leaf) => (others.includes(leaf) ? to(leaf as Tensor, dtype) : leaf)) as unknown[];
    }
    return values;
  }
}

const current = (): ReadonlyMap<string, Half> => (ambient.casting as Autocast | undefined)?.dtypes ?? new Map();

const defaultFor = (device: string): Half => (device === "cpu" ? "bfloat16" : "float16");

/** What `autocast` does. */
export interface AutocastOptions {
  /** The 16-bit type: by default `bfloat16` on the CPU, and `float16` on a GPU. */
  readonly dtype?: Half;
  /** With `false`, nothing on this device is cast, also inside another `autocast`. */
  readonly enabled?: boolean;
}

/** Calls `fn`, in which products and convolutions on `device` take 16-bit floats, and losses and their like `float32`. */
export function autocast<T>(device: Device, fn: () => T): T;
/** The same, with a choice of the 16-bit type. */
export function autocast<T>(device: Device, options: AutocastOptions, fn: () => T): T;
export function autocast<T>(device: Device, ...rest: [() => T] | [AutocastOptions, () => T]): T {
  const [options, fn] = rest.length === 1 ? [{}, rest[0]] : rest;
  if (devices.canonical(device) === undefined)
    throw new UsageTypeError(`autocast: the device must be ${devices.spellings}, but is ${describe(device)}`);
  checkOptions("autocast", options, ["dtype", "enabled"]);
  const { dtype = getAutocastDtype(device), enabled = true }: AutocastOptions = options;
  if (enabled && dtype !== "float16" && dtype !== "bfloat16")
    throw new UsageTypeError(`autocast: dtype must be "float16" or "bfloat16", but is ${describe(dtype)}`);
  const dtypes = new Map(current());
  if (enabled) dtypes.set(kindOf(device), dtype);
  else dtypes.delete(kindOf(device));
  return withCasting(dtypes.size > 0 ? new Autocast(dtypes) : undefined, () => callSynchronously("autocast", fn));
}

/** Whether this is inside an `autocast` for `device`. */
export const isAutocastEnabled = (device: Device): boolean => current().has(kindOf(device));

/** The 16-bit type of the `autocast` for `device` that this is inside, or else its default. */
export const getAutocastDtype = (device: Device): Half => current().get(kindOf(device)) ?? defaultFor(device);
