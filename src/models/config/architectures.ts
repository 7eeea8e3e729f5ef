// All that tells one `model_type` from another.

import type { ModelConfig } from "./config.js";

export interface Architecture {
  /** What the names of its classes in transformers start with. */
  readonly className: string;
  /** The name of its class with a head for the next token. An encoder has none. */
  readonly causalClassName?: string;
  /** What a checkpoint with a head calls the rest. */
  readonly prefix: string;
  /** The fields that its config has beyond the common ones, and each one's default. `null` is worked out from others. */
  readonly defaults: { readonly [Name in keyof ModelConfig]?: ModelConfig[Name] | null };
  /** The keys of fields that `config.json` does not simply have in snake case. */
  readonly keys?: { readonly [Name in keyof ModelConfig]?: readonly string[] };
  /** What its checkpoints call the parts that Llama's call otherwise. */
  readonly partNames?: Readonly<Record<string, string>>;
  /** Queries, keys and values have a bias, though attention's output has none. */
  readonly hasQkvBias?: boolean;
  /** Each head's queries and keys are normalized. */
  readonly hasQkNorm?: boolean;
  /** Weights are `[in, out]` and have biases, one of them gives queries, keys and values, and the MLP has no gate. */
  readonly hasGptLayers?: boolean;
  /** Positions count on from the pad token's number, and skip that token. */
  readonly countsFromPadToken?: boolean;
  /** Its decoder attends to an encoder's output. The common fields of its config describe the decoder. */
  readonly isEncoderDecoder?: boolean;
  /** The weights that `tieWordEmbeddings` ties, where they are not the usual ones. */
  readonly tiedNames?: readonly [embedding: string, head: string];
}

const ROTARY_DECODER = {
  vocabSize: 32000,
  hiddenSize: 4096,
  numHiddenLayers: 32,
  numAttentionHeads: 32,
  numKeyValueHeads: null,
  headDim: null,
  hiddenAct: "silu",
  rmsNormEps: 1e-6,
  ropeTheta: 10000,
  ropeScaling: null,
} as const;

const MISTRAL = { ...ROTARY_DECODER, intermediateSize: 14336, numKeyValueHeads: 8, maxPositionEmbeddings: 131072 };

const QWEN = {
  ...ROTARY_DECODER,
  vocabSize: 151936,
  maxPositionEmbeddings: 32768,
  useSlidingWindow: false,
  slidingWindow: 4096,
};

const DENSE_QWEN = { ...QWEN, intermediateSize: 22016, numKeyValueHeads: 32, maxWindowLayers: 28, layerTypes: null };

const decoder = (className: string) => ({ className, causalClassName: `${className}ForCausalLM`, prefix: "model" });

const BERT = {
  className: "Bert",
  prefix: "bert",
  defaults: {
    vocabSize: 30522,
    hiddenSize: 768,
    intermediateSize: 3072,
    numHiddenLayers: 12,
    numAttentionHeads: 12,
    hiddenAct: "gelu",
    maxPositionEmbeddings: 512,
    typeVocabSize: 2,
    layerNormEps: 1e-12,
    attentionDropout: 0.1,
    hiddenDropout: 0.1,
    isDecoder: false,
    tieWordEmbeddings: true,
    padTokenId: 0,
  },
  keys: { attentionDropout: ["attention_probs_dropout_prob"], hiddenDropout: ["hidden_dropout_prob"] },
} as const;

const ROBERTA = { ...BERT, prefix: "roberta", countsFromPadToken: true };

const TABLE = {
  llama: {
    ...decoder("Llama"),
    defaults: {
      ...ROTARY_DECODER,
      intermediateSize: 11008,
      maxPositionEmbeddings: 2048,
      attentionBias: false,
      mlpBias: false,
    },
  },
  mistral: { ...decoder("Mistral"), defaults: { ...MISTRAL, slidingWindow: 4096, layerTypes: null } },
  mixtral: {
    ...decoder("Mixtral"),
    defaults: {
      ...MISTRAL,
      rmsNormEps: 1e-5,
      ropeTheta: 1e6,
      slidingWindow: null,
      numLocalExperts: 8,
      numExpertsPerTok: 2,
      routerJitterNoise: 0,
    },
    keys: { numLocalExperts: ["num_experts", "num_local_experts"] },
    partNames: { mlp: "block_sparse_moe", gate_proj: "w1", down_proj: "w2", up_proj: "w3" },
  },
  qwen2: { ...decoder("Qwen2"), defaults: DENSE_QWEN, hasQkvBias: true },
  qwen3: { ...decoder("Qwen3"), defaults: { ...DENSE_QWEN, headDim: 128, attentionBias: false }, hasQkNorm: true },
  qwen3_moe: {
    ...decoder("Qwen3Moe"),
    defaults: {
      ...QWEN,
      hiddenSize: 2048,
      intermediateSize: 6144,
      numHiddenLayers: 24,
      numKeyValueHeads: 4,
      attentionBias: false,
      numLocalExperts: 128,
      numExpertsPerTok: 8,
      moeIntermediateSize: 768,
      normTopkProb: false,
      decoderSparseStep: 1,
      mlpOnlyLayers: [],
    },
    keys: { numLocalExperts: ["num_local_experts", "num_experts"] },
    hasQkNorm: true,
  },
  gpt2: {
    className: "GPT2",
    causalClassName: "GPT2LMHeadModel",
    prefix: "transformer",
    defaults: {
      vocabSize: 50257,
      hiddenSize: 768,
      intermediateSize: null,
      numHiddenLayers: 12,
      numAttentionHeads: 12,
      hiddenAct: "gelu_new",
      maxPositionEmbeddings: 1024,
      layerNormEps: 1e-5,
      attentionDropout: 0.1,
      hiddenDropout: 0.1,
      embeddingDropout: 0.1,
      scaleAttnWeights: true,
      scaleAttnByInverseLayerIdx: false,
      tieWordEmbeddings: true,
    },
    keys: {
      hiddenSize: ["hidden_size", "n_embd"],
      intermediateSize: ["n_inner"],
      numHiddenLayers: ["num_hidden_layers", "n_layer"],
      numAttentionHeads: ["num_attention_heads", "n_head"],
      hiddenAct: ["activation_function"],
      maxPositionEmbeddings: ["max_position_embeddings", "n_positions"],
      layerNormEps: ["layer_norm_epsilon"],
      attentionDropout: ["attn_pdrop"],
      hiddenDropout: ["resid_pdrop"],
      embeddingDropout: ["embd_pdrop"],
    },
    partNames: {
      model: "transformer",
      embed_tokens: "wte",
      embed_positions: "wpe",
      layers: "h",
      norm: "ln_f",
      input_layernorm: "ln_1",
      post_attention_layernorm: "ln_2",
      self_attn: "attn",
      qkv_proj: "c_attn",
      o_proj: "c_proj",
      up_proj: "c_fc",
      down_proj: "c_proj",
    },
    hasGptLayers: true,
  },
  bert: BERT,
  roberta: { ...ROBERTA, className: "Roberta", defaults: { ...BERT.defaults, vocabSize: 50265, padTokenId: 1 } },
  "xlm-roberta": { ...ROBERTA, className: "XLMRoberta", defaults: { ...BERT.defaults, padTokenId: 1 } },
  whisper: {
    className: "Whisper",
    causalClassName: "WhisperForConditionalGeneration",
    prefix: "model",
    defaults: {
      vocabSize: 51865,
      hiddenSize: 384,
      intermediateSize: 1536,
      numHiddenLayers: 4,
      numAttentionHeads: 6,
      maxPositionEmbeddings: 448,
      numMelBins: 80,
      encoderFfnDim: 1536,
      encoderLayers: 4,
      encoderAttentionHeads: 6,
      maxSourcePositions: 1500,
      hiddenAct: "gelu",
      hiddenDropout: 0,
      activationDropout: 0,
      tieWordEmbeddings: true,
      decoderStartTokenId: 50257,
      eosTokenId: [50256],
      padTokenId: 50256,
    },
    keys: {
      hiddenSize: ["d_model"],
      intermediateSize: ["decoder_ffn_dim"],
      numHiddenLayers: ["decoder_layers"],
      numAttentionHeads: ["decoder_attention_heads"],
      maxPositionEmbeddings: ["max_target_positions"],
      hiddenAct: ["activation_function"],
      hiddenDropout: ["dropout"],
      initializerRange: ["init_std"],
    },
    isEncoderDecoder: true,
    tiedNames: ["model.decoder.embed_tokens.weight", "proj_out.weight"],
  },
} as const;

/** The architectures that can be loaded, by their `model_type`. */
export type ModelType = keyof typeof TABLE;

export const ARCHITECTURES: Readonly<Record<ModelType, Architecture>> = TABLE;
/** Those that read text alone. */
export const TEXT_TYPES = (Object.keys(TABLE) as ModelType[]).filter((type) => !ARCHITECTURES[type].isEncoderDecoder);
export const CAUSAL_TYPES = TEXT_TYPES.filter((type) => ARCHITECTURES[type].causalClassName);
