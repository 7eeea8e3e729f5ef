// `nn.init`. Each function fills a tensor in place, with gradients off, and returns it.

import { defineDirect } from "../frontend/operator/operator.js";
import * as param from "../frontend/tensor/parameters.js";
import { withGradMode } from "../frontend/tensor/scope.js";
import type { Tensor } from "../frontend/tensor/tensor.js";
import { fail } from "../frontend/tracing/tracing.js";
import { rand, randn } from "../ops/creation/random.js";
import { defineMutation, workingType } from "../ops/toolkit/index.js";

const TENSOR = param.tensor("tensor");

const fill = (tensor: Tensor, values: Tensor | number): Tensor => withGradMode(false, () => tensor.copy_(values));

const like = ({ dtype, device }: Tensor) => ({ dtype: workingType(dtype), device });

/** Draws uniformly between `a` and `b`. */
export const uniform_ = defineMutation(
  "uniform_",
  [TENSOR, param.scalar("a").or(0), param.scalar("b").or(1)],
  (tensor, a, b): Tensor => {
    const u = rand(tensor.sizes, like(tensor));
    return fill(tensor, u.mul(b).add(u.neg().add(1).mul(a)));
  },
);

/** Draws from a normal distribution. */
export const normal_ = defineMutation(
  "normal_",
  [TENSOR, param.scalar("mean").or(0), param.scalar("std").or(1)],
  (tensor, mean, std): Tensor => fill(tensor, randn(tensor.sizes, like(tensor)).mul(std).add(mean)),
);

/** Fills with `val`. */
export const constant_ = defineDirect(
  "constant_",
  [TENSOR, param.number("val")],
  (tensor, val): Tensor => fill(tensor, val),
);

/** Fills with zeros. */
export const zeros_ = defineDirect("zeros_", [TENSOR], (tensor): Tensor => fill(tensor, 0));

/** Fills with ones. */
export const ones_ = defineDirect("ones_", [TENSOR], (tensor): Tensor => fill(tensor, 1));

const LINEAR = [
  "linear",
  "conv1d",
  "conv2d",
  "conv3d",
  "conv_transpose1d",
  "conv_transpose2d",
  "conv_transpose3d",
] as const;
const nonlinearity = param.choice(...LINEAR, "sigmoid", "tanh", "relu", "leaky_relu", "selu")("nonlinearity");

/** The factor by which weights should grow to make up for a nonlinearity. `param` is the slope of `"leaky_relu"`. */
export const calculateGain = defineDirect(
  "calculateGain",
  [nonlinearity, param.number("param").or(0.01)],
  (nonlinearity, param): number => {
    const gains: Record<string, number> = {
      tanh: 5 / 3,
      relu: Math.SQRT2,
      leaky_relu: Math.sqrt(2 / (1 + param ** 2)),
      selu: 3 / 4,
    };
    return gains[nonlinearity] ?? 1;
  },
);

/** How many inputs each output of a weight has, and the reverse. */
function fans({ shape }: Tensor): { fan_in: number; fan_out: number } {
  if (shape.length < 2) fail(`tensor must have two dimensions or more, but has the shape [${shape}]`);
  const window = shape.slice(2).reduce((a, b) => a * b, 1);
  return { fan_in: shape[1] * window, fan_out: shape[0] * window };
}

/** Draws around zero with a given standard deviation. */
type Distribution = (tensor: Tensor, std: number) => Tensor;

const uniform: Distribution = (tensor, std) => uniform_(tensor, -Math.sqrt(3) * std, Math.sqrt(3) * std);
const normal: Distribution = (tensor, std) => normal_(tensor, 0, std);

const xavier = (name: string, draw: Distribution) =>
  defineDirect(name, [TENSOR, param.number("gain").or(1)], (tensor, gain): Tensor => {
    const { fan_in, fan_out } = fans(tensor);
    return draw(tensor, gain * Math.sqrt(2 / (fan_in + fan_out)));
  });

const kaiming = (name: string, draw: Distribution) =>
  defineDirect(
    name,
    [
      TENSOR,
      param.number("a").or(0),
      param.choice("fan_in", "fan_out")("mode").or("fan_in"),
      nonlinearity.or("leaky_relu"),
    ],
    (tensor, a, mode, nonlinearity): Tensor =>
      draw(tensor, calculateGain(nonlinearity, a) / Math.sqrt(fans(tensor)[mode])),
  );

/** Glorot's uniform initialisation, of variance `gain² · 2 / (fan in + fan out)`. */
export const xavierUniform_ = xavier("xavierUniform_", uniform);
/** Glorot's normal initialisation, of variance `gain² · 2 / (fan in + fan out)`. */
export const xavierNormal_ = xavier("xavierNormal_", normal);
/** He's uniform initialisation, of variance `gain² / fan`. */
export const kaimingUniform_ = kaiming("kaimingUniform_", uniform);
/** He's normal initialisation, of variance `gain² / fan`. */
export const kaimingNormal_ = kaiming("kaimingNormal_", normal);
