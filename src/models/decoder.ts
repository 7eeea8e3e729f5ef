// The decoder of every causal model here. The config and the architecture's traits steer it.

import { nn, type Tensor } from "../index.js";
import { checkOptions } from "../internal.js";
import { hasExperts } from "./config/config.js";
import { type ForwardOptions, perToken, placesOf, requireIds, requireWithin } from "./inputs.js";
import { CausalAttention, type Context, rotationAt } from "./layers/attention.js";
import type { Past } from "./layers/cache.js";
import { MixtureOfExperts, Mlp } from "./layers/feed-forward.js";
import { dropout, embedding, type Norm, norm, type Plan } from "./layers/parts.js";
import { type Blueprint, PretrainedModel } from "./pretrained.js";

/** One layer of a decoder: attention, and then a feed-forward network or a mixture of them. */
class DecoderLayer extends nn.Module {
  readonly self_attn: CausalAttention;
  readonly mlp: Mlp | MixtureOfExperts;
  readonly input_layernorm: Norm;
  readonly post_attention_layernorm: Norm;
  readonly dropout?: number;

  constructor(plan: Plan, layer: number) {
    super();
    this.self_attn = new CausalAttention(plan, layer);
    this.mlp = hasExperts(plan.config, layer)
      ? new MixtureOfExperts(plan)
      : new Mlp(plan, plan.config.intermediateSize);
    this.input_layernorm = norm(plan);
    this.post_attention_layernorm = norm(plan);
    this.dropout = plan.config.hiddenDropout;
  }

  override forward(x: Tensor, context: Context): Tensor {
    const attended = x.add(
      dropout(this, this.self_attn.forward(this.input_layernorm.forward(x), context), this.dropout),
    );
    return attended.add(dropout(this, this.mlp.forward(this.post_attention_layernorm.forward(attended)), this.dropout));
  }
}

/** From tokens to their last hidden states, each of which depends on no later token. */
export class Decoder extends PretrainedModel {
  declare readonly embed_tokens: nn.Embedding;
  /** Only a model without rotary embeddings has it. */
  declare readonly embed_positions?: nn.Embedding;
  declare readonly layers: readonly DecoderLayer[];
  declare readonly norm: Norm;
  /** A decoder has none. This lets TypeScript read it of what `AutoModel` gives. */
  declare readonly pooler?: undefined;

  /** @internal */
  constructor(blueprint: Blueprint) {
    super(blueprint);
    const { vocabSize, padTokenId, ropeTheta, maxPositionEmbeddings, numHiddenLayers } = this.config;
    const parts = nn.utils.skipInit(() => ({
      embed_tokens: embedding(vocabSize, blueprint, blueprint.architecture.hasGptLayers ? null : padTokenId),
      ...(ropeTheta === undefined && { embed_positions: embedding(maxPositionEmbeddings, blueprint) }),
      layers: Array.from({ length: numHiddenLayers }, (_, layer) => new DecoderLayer(blueprint, layer)),
      norm: norm(blueprint),
    }));
    Object.assign(this, parts).finish();
  }

  override get inputEmbedding(): nn.Embedding {
    return this.embed_tokens;
  }

  override forward(ids: Tensor, options: ForwardOptions = {}): Tensor {
    checkOptions("forward", options, ["attentionMask", "positionIds"]);
    requireIds("forward", ids);
    const isToken = perToken("forward", "attentionMask", options.attentionMask, ids)?.ne(0) ?? null;
    const positions = perToken("forward", "positionIds", options.positionIds, ids, true);
    if (this.embed_positions && !positions) requireWithin(ids, this.maxTokens);
    return this.hiddenStates(ids, positions ?? placesOf(ids), isToken, null);
  }

  /** @internal */
  hiddenStates(ids: Tensor, positions: Tensor, isToken: Tensor | null, past: Past | null): Tensor {
    const tokens = this.embed_tokens.forward(ids);
    const placed = this.embed_positions ? tokens.add(this.embed_positions.forward(positions)) : tokens;
    const context = { rotation: rotationAt(positions, this.config, tokens.dtype), isToken, past };
    const first = dropout(this, placed, this.config.embeddingDropout);
    return this.norm.forward(this.layers.reduce((x, layer) => layer.forward(x, context), first));
  }
}
