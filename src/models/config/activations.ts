// The activation functions, by the names that configs give them.

import { nn, type Tensor } from "../../index.js";

const F = nn.functional;

const tanhGelu = (x: Tensor): Tensor => F.gelu(x, { approximate: "tanh" });

const TABLE = {
  gelu: F.gelu,
  gelu_python: F.gelu,
  gelu_new: tanhGelu,
  gelu_fast: tanhGelu,
  gelu_accurate: tanhGelu,
  gelu_pytorch_tanh: tanhGelu,
  gelu_python_tanh: tanhGelu,
  quick_gelu: (x: Tensor) => x.mul(x.mul(1.702).sigmoid()),
  silu: F.silu,
  swish: F.silu,
  mish: F.mish,
  hardswish: F.hardswish,
  relu: F.relu,
  relu2: (x: Tensor) => F.relu(x).square(),
  relu6: F.relu6,
  leaky_relu: F.leakyRelu,
  sigmoid: F.sigmoid,
  tanh: F.tanh,
  linear: (x: Tensor) => x,
};

/** The name of an activation function, as `config.json` spells it. */
export type Activation = keyof typeof TABLE;

export const ACTIVATIONS: Readonly<Record<Activation, (x: Tensor) => Tensor>> = TABLE;
