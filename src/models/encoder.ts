// The encoder of BERT and its kin. Its fields have the checkpoint's names.

import * as torch from "../index.js";
import { nn, type Tensor } from "../index.js";
import { checkOptions } from "../internal.js";
import { ACTIVATIONS } from "./config/activations.js";
import { headsOf, type ModelConfig } from "./config/config.js";
import { type ForwardOptions, perToken, placesOf, requireIds, requireWithin } from "./inputs.js";
import { joinHeads, keyMask, splitHeads } from "./layers/attention.js";
import { dropout, embedding, type Norm, norm, type Plan, type Projection, projection } from "./layers/parts.js";
import { type Blueprint, PretrainedModel } from "./pretrained.js";

const dense = (plan: Plan, from = plan.config.hiddenSize, to = plan.config.hiddenSize): Projection =>
  projection(from, to, plan, true);

/** An encoder's first layer: the normalised sum of the embeddings of each token, its position and its type. */
class Embeddings extends nn.Module {
  readonly word_embeddings: nn.Embedding;
  readonly position_embeddings: nn.Embedding;
  readonly token_type_embeddings: nn.Embedding;
  readonly LayerNorm: Norm;
  readonly config: ModelConfig;

  constructor(plan: Plan) {
    super();
    const { vocabSize, maxPositionEmbeddings, typeVocabSize = 1, padTokenId } = plan.config;
    this.config = plan.config;
    this.word_embeddings = embedding(vocabSize, plan, padTokenId);
    const padPosition = plan.architecture.countsFromPadToken ? padTokenId : null;
    this.position_embeddings = embedding(maxPositionEmbeddings, plan, padPosition);
    this.token_type_embeddings = embedding(typeVocabSize, plan);
    this.LayerNorm = norm(plan);
  }

  #positionsOf(ids: Tensor): Tensor {
    const pad = this.position_embeddings.paddingIdx;
    if (pad === null) return placesOf(ids);
    const isToken = ids.ne(pad);
    return isToken.cumsum(1).mul(isToken).add(pad);
  }

  override forward(ids: Tensor, positions: Tensor | null, types: Tensor | null): Tensor {
    const sum = this.word_embeddings
      .forward(ids)
      .add(this.token_type_embeddings.forward(types ?? torch.zerosLike(ids)))
      .add(this.position_embeddings.forward(positions ?? this.#positionsOf(ids)));
    return dropout(this, this.LayerNorm.forward(sum), this.config.hiddenDropout);
  }
}

/** An encoder's attention, in which each token sees all others. */
class SelfAttention extends nn.Module {
  readonly query: Projection;
  readonly key: Projection;
  readonly value: Projection;
  readonly config: ModelConfig;

  constructor(plan: Plan) {
    super();
    this.config = plan.config;
    [this.query, this.key, this.value] = [dense(plan), dense(plan), dense(plan)];
  }

  override forward(x: Tensor, isToken: Tensor | null): Tensor {
    const { config } = this;
    const heads = (part: Projection) => splitHeads(part.forward(x), headsOf(config).headDim);
    const mixed = nn.functional.scaledDotProductAttention(heads(this.query), heads(this.key), heads(this.value), {
      attnMask: keyMask(isToken),
      isCausal: config.isDecoder,
      dropoutP: this.training ? config.attentionDropout : 0,
    });
    return joinHeads(mixed);
  }
}

/** Ends a sublayer: projects its result, adds its input, and normalizes the sum. */
class Output extends nn.Module {
  readonly dense: Projection;
  readonly LayerNorm: Norm;
  readonly dropout?: number;

  constructor(plan: Plan, width: number) {
    super();
    this.dense = dense(plan, width);
    this.LayerNorm = norm(plan);
    this.dropout = plan.config.hiddenDropout;
  }

  override forward(result: Tensor, input: Tensor): Tensor {
    return this.LayerNorm.forward(dropout(this, this.dense.forward(result), this.dropout).add(input));
  }
}

/** One layer of an encoder: attention, and then a feed-forward network. */
class EncoderLayer extends nn.Module {
  readonly attention: { readonly self: SelfAttention; readonly output: Output };
  readonly intermediate: { readonly dense: Projection };
  readonly output: Output;
  readonly config: ModelConfig;

  constructor(plan: Plan) {
    super();
    const { hiddenSize, intermediateSize } = plan.config;
    this.config = plan.config;
    this.attention = { self: new SelfAttention(plan), output: new Output(plan, hiddenSize) };
    this.intermediate = { dense: dense(plan, hiddenSize, intermediateSize) };
    this.output = new Output(plan, intermediateSize);
  }

  override forward(x: Tensor, isToken: Tensor | null): Tensor {
    const attended = this.attention.output.forward(this.attention.self.forward(x, isToken), x);
    return this.output.forward(ACTIVATIONS[this.config.hiddenAct](this.intermediate.dense.forward(attended)), attended);
  }
}

/** From the last hidden state to what transformers calls `pooler_output`. */
class Pooler extends nn.Module {
  readonly dense: Projection;

  constructor(plan: Plan) {
    super();
    this.dense = dense(plan);
  }

  override forward(hidden: Tensor): Tensor {
    return this.dense.forward(hidden.select(1, 0)).tanh();
  }
}

/** From tokens to their last hidden states, each of which depends on the whole row. */
export class Encoder extends PretrainedModel {
  readonly embeddings: Embeddings;
  readonly encoder: { readonly layer: readonly EncoderLayer[] };
  /** `null` if the checkpoint has none. */
  readonly pooler: Pooler | null;

  /** @internal */
  constructor(blueprint: Blueprint) {
    super(blueprint);
    [this.embeddings, this.encoder, this.pooler] = nn.utils.skipInit(() => [
      new Embeddings(blueprint),
      { layer: Array.from({ length: this.config.numHiddenLayers }, () => new EncoderLayer(blueprint)) },
      blueprint.hasPooler ? new Pooler(blueprint) : null,
    ]);
    this.finish();
  }

  override get inputEmbedding(): nn.Embedding {
    return this.embeddings.word_embeddings;
  }

  override forward(ids: Tensor, options: ForwardOptions = {}): Tensor {
    checkOptions("forward", options, ["attentionMask", "positionIds", "tokenTypeIds"]);
    requireIds("forward", ids);
    const isToken = perToken("forward", "attentionMask", options.attentionMask, ids)?.ne(0) ?? null;
    if (!options.positionIds) requireWithin(ids, this.maxTokens);
    const embedded = this.embeddings.forward(
      ids,
      perToken("forward", "positionIds", options.positionIds, ids, true),
      perToken("forward", "tokenTypeIds", options.tokenTypeIds, ids, true),
    );
    return this.encoder.layer.reduce((x, layer) => layer.forward(x, isToken), embedded);
  }
}
