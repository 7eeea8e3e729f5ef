// What a decoder's layer does to each token alone: one MLP, or a few of several experts.

import * as torch from "../../index.js";
import { nn, type Tensor } from "../../index.js";
import { allocateParameter } from "../../internal.js";
import { ACTIVATIONS, type Activation } from "../config/activations.js";
import type { ModelConfig } from "../config/config.js";
import { type Plan, type Projection, projection } from "./parts.js";

/** A feed-forward network with one hidden layer, which may be gated. */
export class Mlp extends nn.Module {
  declare readonly gate_proj?: Projection;
  declare readonly down_proj: Projection;
  declare readonly up_proj: Projection;
  readonly activation: Activation;

  constructor(plan: Plan, width: number) {
    super();
    const { hiddenSize, hiddenAct, mlpBias } = plan.config;
    this.activation = hiddenAct;
    if (!plan.architecture.hasGptLayers) this.gate_proj = projection(hiddenSize, width, plan, mlpBias);
    this.down_proj = projection(width, hiddenSize, plan, mlpBias);
    this.up_proj = projection(hiddenSize, width, plan, mlpBias);
  }

  override forward(x: Tensor): Tensor {
    const activated = ACTIVATIONS[this.activation]((this.gate_proj ?? this.up_proj).forward(x));
    return this.down_proj.forward(this.gate_proj ? activated.mul(this.up_proj.forward(x)) : activated);
  }
}

/** The weights of all experts in two tensors, as some checkpoints have them. */
class FusedExperts extends nn.Module {
  readonly gate_up_proj: nn.Parameter;
  readonly down_proj: nn.Parameter;
  readonly activation: Activation;

  constructor(
    plan: Plan,
    readonly length: number,
    width: number,
  ) {
    super();
    this.activation = plan.config.hiddenAct;
    this.gate_up_proj = allocateParameter([length, 2 * width, plan.config.hiddenSize], plan.placement);
    this.down_proj = allocateParameter([length, plan.config.hiddenSize, width], plan.placement);
  }

  override forward(x: Tensor, expert: number): Tensor {
    const [gate, up] = nn.functional.linear(x, this.gate_up_proj.select(0, expert)).chunk(2, 1);
    return nn.functional.linear(ACTIVATIONS[this.activation](gate).mul(up), this.down_proj.select(0, expert));
  }
}

/** Several feed-forward networks, of which a gate picks a few for each token. */
export class MixtureOfExperts extends nn.Module {
  readonly gate: Projection;
  readonly experts: readonly Mlp[] | FusedExperts;
  readonly config: ModelConfig;

  constructor(plan: Plan) {
    super();
    const { hiddenSize, intermediateSize, moeIntermediateSize: width = intermediateSize } = plan.config;
    const length = plan.config.numLocalExperts as number;
    this.config = plan.config;
    this.gate = projection(hiddenSize, length, plan);
    this.experts = plan.hasFusedExperts
      ? new FusedExperts(plan, length, width)
      : Array.from({ length }, () => new Mlp(plan, width));
  }

  override forward(input: Tensor): Tensor {
    const { experts, config } = this;
    const { numExpertsPerTok = 1, normTopkProb = true, routerJitterNoise: noise = 0 } = config;
    const isShaken = this.training && noise > 0;
    const x = (isShaken ? input.mul(torch.emptyLike(input).uniform_(1 - noise, 1 + noise)) : input).flatten(0, 1);
    const logits = this.gate.forward(x);
    const [best, chosen] = logits.topk(numExpertsPerTok);
    const dtype = torch.promoteTypes(x.dtype, "float32");
    const shares = (normTopkProb ? best.softmax(1, dtype) : logits.softmax(1, dtype).gather(1, chosen)).to(x.dtype);
    const y = torch.zerosLike(x);
    for (let e = 0; e < experts.length; e++) {
      const [token, slot] = torch.where(chosen.eq(e));
      const rows = x.index(token);
      const result = experts instanceof FusedExperts ? experts.forward(rows, e) : experts[e].forward(rows);
      y.indexAdd_(0, token, result.mul(shares.index(token, slot, null)));
    }
    return y.viewAs(input);
  }
}
