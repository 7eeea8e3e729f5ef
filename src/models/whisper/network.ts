// Whisper's encoder and decoder. Their fields have the checkpoint's names.

import * as torch from "../../index.js";
import { nn, type Tensor } from "../../index.js";
import { describe, requireThat, S, UsageTypeError } from "../../internal.js";
import { ACTIVATIONS } from "../config/activations.js";
import type { ModelConfig } from "../config/config.js";
import { placesOf, requireIds, requireWithin } from "../inputs.js";
import { joinHeads, splitHeads } from "../layers/attention.js";
import { type Cache, type Past, withPast } from "../layers/cache.js";
import { dropout, embedding, type Norm, norm, type Plan, type Projection, projection } from "../layers/parts.js";

/** The settings that Whisper has, and other architectures lack. */
type WhisperField =
  | "numMelBins"
  | "encoderFfnDim"
  | "encoderLayers"
  | "encoderAttentionHeads"
  | "maxSourcePositions"
  | "decoderStartTokenId";

/** The fields that all models have describe the decoder. The defaults are the sizes of whisper-tiny. */
export type WhisperConfig = ModelConfig & Required<Pick<ModelConfig, WhisperField>>;

/** Attention whose keys and values may come from other positions than its queries. */
class WhisperAttention extends nn.Module {
  readonly k_proj: Projection;
  readonly v_proj: Projection;
  readonly q_proj: Projection;
  readonly out_proj: Projection;
  readonly headDim: number;
  readonly dropout: number;

  constructor(plan: Plan, heads: number) {
    super();
    const { hiddenSize, attentionDropout } = plan.config;
    const square = (bias: boolean) => projection(hiddenSize, hiddenSize, plan, bias);
    [this.k_proj, this.v_proj, this.q_proj, this.out_proj] = [false, true, true, true].map(square);
    this.headDim = hiddenSize / heads;
    this.dropout = attentionDropout;
  }

  /** @internal */
  keysAndValues(x: Tensor): Tensor[] {
    return [this.k_proj, this.v_proj].map((part) => splitHeads(part.forward(x), this.headDim));
  }

  override forward(x: Tensor, [key, value]: readonly Tensor[] = this.keysAndValues(x), isCausal = false): Tensor {
    const query = splitHeads(this.q_proj.forward(x), this.headDim);
    const dropoutP = this.training ? this.dropout : 0;
    return this.out_proj.forward(
      joinHeads(nn.functional.scaledDotProductAttention(query, key, value, { isCausal, dropoutP })),
    );
  }
}

/** What the layers of Whisper's encoder and decoder both have: self-attention and a feed-forward network. */
abstract class WhisperLayer extends nn.Module {
  readonly self_attn: WhisperAttention;
  readonly self_attn_layer_norm: Norm;
  readonly fc1: Projection;
  readonly fc2: Projection;
  readonly final_layer_norm: Norm;
  readonly config: ModelConfig;

  constructor(plan: Plan, heads: number, width: number) {
    super();
    this.config = plan.config;
    this.self_attn = new WhisperAttention(plan, heads);
    this.self_attn_layer_norm = norm(plan);
    this.fc1 = projection(plan.config.hiddenSize, width, plan, true);
    this.fc2 = projection(width, plan.config.hiddenSize, plan, true);
    this.final_layer_norm = norm(plan);
  }

  /** @internal */
  protected residual(x: Tensor, added: Tensor): Tensor {
    return x.add(dropout(this, added, this.config.hiddenDropout));
  }

  /** @internal */
  protected feedForward(x: Tensor): Tensor {
    const activated = ACTIVATIONS[this.config.hiddenAct](this.fc1.forward(this.final_layer_norm.forward(x)));
    return this.residual(x, this.fc2.forward(dropout(this, activated, this.config.activationDropout)));
  }
}

/** One layer of Whisper's encoder, in which each position sees all others. */
class WhisperEncoderLayer extends WhisperLayer {
  override forward(x: Tensor): Tensor {
    return this.feedForward(this.residual(x, this.self_attn.forward(this.self_attn_layer_norm.forward(x))));
  }
}

/** One layer of Whisper's decoder, in which each token sees the earlier ones, and then the encoder's output. */
class WhisperDecoderLayer extends WhisperLayer {
  readonly encoder_attn: WhisperAttention;
  readonly encoder_attn_layer_norm: Norm;

  constructor(
    plan: Plan,
    readonly layer: number,
  ) {
    super(plan, plan.config.numAttentionHeads, plan.config.intermediateSize);
    this.encoder_attn = new WhisperAttention(plan, plan.config.numAttentionHeads);
    this.encoder_attn_layer_norm = norm(plan);
  }

  override forward(x: Tensor, source: Cache, past: Past | null): Tensor {
    const normal = this.self_attn_layer_norm.forward(x);
    const seen = withPast(this.self_attn.keysAndValues(normal), past, this.layer, null);
    const attended = this.residual(x, this.self_attn.forward(normal, seen, !past?.length));
    const heard = this.encoder_attn.forward(this.encoder_attn_layer_norm.forward(attended), source[this.layer]);
    return this.feedForward(this.residual(attended, heard));
  }
}

/** From log-mel features to a hidden state for every second frame. */
export class WhisperEncoder extends nn.Module {
  readonly conv1: nn.Conv1d;
  readonly conv2: nn.Conv1d;
  /** Sinusoids, which are not trained. */
  readonly embed_positions: nn.Embedding;
  readonly layers: readonly WhisperEncoderLayer[];
  readonly layer_norm: Norm;
  readonly config: WhisperConfig;

  /** @internal */
  constructor(plan: Plan) {
    super();
    this.config = plan.config as WhisperConfig;
    const { numMelBins, hiddenSize, maxSourcePositions, encoderAttentionHeads, encoderFfnDim } = this.config;
    this.conv1 = new nn.Conv1d(numMelBins, hiddenSize, 3, { padding: 1, ...plan.placement });
    this.conv2 = new nn.Conv1d(hiddenSize, hiddenSize, 3, { stride: 2, padding: 1, ...plan.placement });
    this.embed_positions = embedding(maxSourcePositions, plan).requiresGrad_(false);
    const layer = () => new WhisperEncoderLayer(plan, encoderAttentionHeads, encoderFfnDim);
    this.layers = Array.from({ length: this.config.encoderLayers }, layer);
    this.layer_norm = norm(plan);
  }

  /** @internal */
  resetPositions(): void {
    const { weight } = this.embed_positions;
    const [length, half] = [weight.size(0), weight.size(1) / 2];
    const rates = torch.logspace(0, -4, half, { device: weight.device });
    const angles = torch.arange(length, { device: weight.device }).unsqueeze(1).mul(rates);
    weight.detach().copy_(torch.cat([angles.sin(), angles.cos()], 1));
  }

  /** `[batch, maxSourcePositions, hiddenSize]` of `inputFeatures`, `[batch, numMelBins, 2 * maxSourcePositions]`. */
  override forward(inputFeatures: Tensor): Tensor {
    const [{ numMelBins, maxSourcePositions }, { weight }] = [this.config, this.embed_positions];
    if (!(inputFeatures instanceof torch.Tensor) || inputFeatures.ndim !== 3)
      throw new UsageTypeError(
        `inputFeatures must be a tensor [batch, bands, frames], but got ${describe(inputFeatures)}`,
      );
    const [[, bands, frames], wanted] = [inputFeatures.sizes, 2 * maxSourcePositions];
    requireThat(
      S.and(S.eq(bands, numMelBins), S.eq(frames, wanted)),
      S.message`the model takes features of ${numMelBins} bands and ${wanted} frames, but got ${inputFeatures.sizes}`,
    );
    const { gelu } = nn.functional;
    const convolved = gelu(this.conv2.forward(gelu(this.conv1.forward(inputFeatures.to(weight.device, weight.dtype)))));
    const first = dropout(this, convolved.transpose(1, 2).add(weight), this.config.hiddenDropout);
    return this.layer_norm.forward(this.layers.reduce((x, layer) => layer.forward(x), first));
  }
}

/** From tokens and the encoder's output to the last hidden states of the tokens. */
export class WhisperDecoder extends nn.Module {
  readonly embed_tokens: nn.Embedding;
  readonly embed_positions: nn.Embedding;
  readonly layers: readonly WhisperDecoderLayer[];
  readonly layer_norm: Norm;
  readonly config: ModelConfig;

  /** @internal */
  constructor(plan: Plan) {
    super();
    const { vocabSize, padTokenId, maxPositionEmbeddings, numHiddenLayers } = plan.config;
    this.config = plan.config;
    this.embed_tokens = embedding(vocabSize, plan, padTokenId);
    this.embed_positions = embedding(maxPositionEmbeddings, plan);
    this.layers = Array.from({ length: numHiddenLayers }, (_, layer) => new WhisperDecoderLayer(plan, layer));
    this.layer_norm = norm(plan);
  }

  /** `[batch, length, hiddenSize]` of `ids`, `int64[batch, length]`. */
  override forward(ids: Tensor, encoderHiddenStates: Tensor): Tensor {
    requireIds("forward", ids, "decoderInputIds");
    requireWithin(ids, this.config.maxPositionEmbeddings);
    const [[texts], [recordings]] = [ids.sizes, encoderHiddenStates.sizes];
    requireThat(
      S.eq(texts, recordings),
      S.message`decoderInputIds has ${texts} rows, but the features have ${recordings}`,
    );
    return this.decode(ids, placesOf(ids), this.sourceOf(encoderHiddenStates), null);
  }

  /** @internal The keys and values that each layer takes from the encoder's output. */
  sourceOf(encoded: Tensor): Cache {
    return this.layers.map((layer) => layer.encoder_attn.keysAndValues(encoded));
  }

  /** @internal */
  decode(ids: Tensor, positions: Tensor, source: Cache, past: Past | null): Tensor {
    const placed = this.embed_tokens.forward(ids).add(this.embed_positions.forward(positions));
    const first = dropout(this, placed, this.config.hiddenDropout);
    return this.layer_norm.forward(this.layers.reduce((x, layer) => layer.forward(x, source, past), first));
  }

  /** @internal A step of generation, whose prompts have no padding. */
  hiddenStates(ids: Tensor, positions: Tensor, _isToken: Tensor | null, past: Past): Tensor {
    return this.decode(ids, positions, past.source, past);
  }
}
