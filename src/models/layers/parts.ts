// The small parts that the decoder and the encoder are built from.

import { nn, type Tensor } from "../../index.js";
import { allocateParameter, type Placement } from "../../internal.js";
import type { Architecture } from "../config/architectures.js";
import type { ModelConfig } from "../config/config.js";

/** What every layer is built from. */
export interface Plan {
  readonly config: ModelConfig;
  readonly architecture: Architecture;
  readonly placement: Placement;
  /** Whether the experts of a layer are two tensors, rather than three each. */
  readonly hasFusedExperts: boolean;
  readonly hasPooler: boolean;
}

/** GPT-2's linear layer, whose weight is `[from, to]`. */
export class Conv1D extends nn.Module {
  weight: nn.Parameter;
  bias: nn.Parameter;

  constructor(from: number, to: number, plan: Plan) {
    super();
    this.weight = allocateParameter([from, to], plan.placement);
    this.bias = allocateParameter([to], plan.placement);
  }

  override forward(x: Tensor): Tensor {
    return nn.functional.linear(x, this.weight.T, this.bias);
  }
}

/** A linear layer, with its weight as the checkpoint lays it out. */
export type Projection = nn.Linear | Conv1D;
/** The kind of normalisation that the architecture uses. */
export type Norm = nn.RMSNorm | nn.LayerNorm;

export const projection = (from: number, to: number, plan: Plan, bias = false): Projection =>
  plan.architecture.hasGptLayers ? new Conv1D(from, to, plan) : new nn.Linear(from, to, { bias, ...plan.placement });

export const norm = ({ config, placement }: Plan, size = config.hiddenSize): Norm =>
  config.rmsNormEps === undefined
    ? new nn.LayerNorm(size, { eps: config.layerNormEps, ...placement })
    : new nn.RMSNorm(size, config.rmsNormEps, placement);

/** The row `padding`, if the table has it, gets no gradient. */
export function embedding(rows: number, { config, placement }: Plan, padding: number | null = null): nn.Embedding {
  const paddingIdx = padding !== null && padding >= -rows && padding < rows ? padding : null;
  return new nn.Embedding(rows, config.hiddenSize, { paddingIdx, ...placement });
}

export const dropout = (module: nn.Module, x: Tensor, share = 0): Tensor =>
  share > 0 && module.training ? nn.functional.dropout(x, share) : x;
