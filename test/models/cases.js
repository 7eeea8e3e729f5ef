// Small models that between them use what a config can ask for. `node test/models/answers.js PYTHON` asks transformers
// about them again.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as torch from "../../dist/index.js";
import { AutoModel, AutoModelForCausalLM, WhisperForConditionalGeneration } from "../../dist/models/index.js";

const SIZES = { vocabSize: 29, hiddenSize: 16, intermediateSize: 12, numHiddenLayers: 2, numAttentionHeads: 4 };
const COMMON = { ...SIZES, maxPositionEmbeddings: 32, padTokenId: 1 };
const ROTARY = { ...COMMON, numKeyValueHeads: 2, headDim: 8, ropeTheta: 40 };
const ORIGINAL = { factor: 4, originalMaxPositionEmbeddings: 24 };

export const DECODERS = {
  "llama with biases and llama3 scaling": {
    ...{ ...ROTARY, modelType: "llama", attentionBias: true, mlpBias: true, tieWordEmbeddings: true },
    ropeScaling: { ...ORIGINAL, ropeType: "llama3", lowFreqFactor: 1, highFreqFactor: 3 },
  },
  "mistral with a window and linear scaling": {
    ...{ ...ROTARY, modelType: "mistral", slidingWindow: 4, hiddenAct: "gelu" },
    ropeScaling: { ropeType: "linear", factor: 3 },
  },
  "qwen2 with a window in its later layer": {
    ...{ ...ROTARY, modelType: "qwen2", useSlidingWindow: true, slidingWindow: 3, maxWindowLayers: 1 },
  },
  "qwen3 with layer types and yarn": {
    ...{ ...ROTARY, modelType: "qwen3", useSlidingWindow: true, slidingWindow: 9 },
    layerTypes: ["sliding_attention", "full_attention"],
    ropeScaling: { ...ORIGINAL, ropeType: "yarn", betaFast: 2 },
  },
  "qwen3_moe with a dense layer": {
    ...{ ...ROTARY, modelType: "qwen3_moe", numLocalExperts: 3, numExpertsPerTok: 2, moeIntermediateSize: 8 },
    mlpOnlyLayers: [0],
  },
  "gpt2 with a scale for each layer": { ...COMMON, modelType: "gpt2", scaleAttnByInverseLayerIdx: true },
};

export const ENCODERS = {
  bert: { ...COMMON, modelType: "bert" },
  roberta: { ...COMMON, modelType: "roberta", typeVocabSize: 1 },
  "xlm-roberta that attends to no later token": { ...COMMON, modelType: "xlm-roberta", isDecoder: true },
};

export const LLAMA = { ...ROTARY, modelType: "llama", numHiddenLayers: 1 };

/** Files of `generation_config.json`, for that model. */
export const GENERATION_CONFIGS = {
  "a penalty and a length": { repetition_penalty: 2.5, max_new_tokens: 7 },
  "no repeated pairs within a whole length": { no_repeat_ngram_size: 2, max_length: 30 },
  "end tokens after a least length": {
    eos_token_id: [...Array(29).keys()].slice(8),
    min_new_tokens: 3,
    pad_token_id: 0,
  },
  "suppressed tokens": { suppress_tokens: [...Array(14).keys()], begin_suppress_tokens: [14, 15, 16, 17, 18, 19, 20] },
  "a draw from the likeliest alone": { do_sample: true, temperature: 2.5, min_p: 1, max_new_tokens: 5 },
};

/** The pad token stands among the first row's tokens too, so that its embedding would get a gradient. */
export const BATCH = {
  ids: [
    [5, 1, 22, 7, 9, 13, 28],
    [1, 1, 1, 4, 17, 2, 6],
  ],
  mask: [
    [1, 1, 1, 1, 1, 1, 1],
    [0, 0, 0, 1, 1, 1, 1],
  ],
};

export const WHISPER = {
  ...{ ...COMMON, modelType: "whisper", maxPositionEmbeddings: 12, decoderStartTokenId: 22, eosTokenId: [1] },
  ...{ numMelBins: 6, encoderFfnDim: 10, encoderLayers: 1, encoderAttentionHeads: 2, maxSourcePositions: 10 },
};

export const WHISPER_GENERATION = {
  ...{ decoder_start_token_id: 22, eos_token_id: 1, pad_token_id: 1, max_length: 12 },
  ...{ is_multilingual: true, no_timestamps_token_id: 28, suppress_tokens: [22, 23, 24, 25, 26, 27, 28] },
  lang_to_id: { "<|en|>": 23, "<|fr|>": 24, "<|de|>": 25 },
  task_to_id: { translate: 26, transcribe: 27 },
};

/** What changes in that file, and the options of `generate`. */
export const WHISPER_CALLS = {
  "a language to detect": [{}, { task: "transcribe" }],
  "a language and a task": [{}, { language: "french", task: "translate", maxNewTokens: 7 }],
  "the file's language": [{ language: "<|de|>", max_length: 3 }, {}],
  "forced tokens": [
    {
      forced_decoder_ids: [
        [1, null],
        [2, 26],
      ],
    },
    {},
  ],
  "English alone": [{ is_multilingual: false, lang_to_id: undefined, task_to_id: undefined }, {}],
  "rows that end": [{ eos_token_id: 10 }, { task: "transcribe" }],
  "suppressed first tokens": [{ begin_suppress_tokens: [...Array(20).keys()] }, { language: "en" }],
};

/** Two chirps, one of which fills its second. */
export const RECORDINGS = [16000, 5000].map((length, row) =>
  Float32Array.from({ length }, (_, i) => Math.sin((i * i) / (12000 - 8000 * row)) / (1 + 300 * row)),
);

export async function saveWhisper(folder, generation = {}) {
  const model = modelOf(WHISPER, WhisperForConditionalGeneration);
  // Positions and the recordings must weigh enough for the tokens to vary.
  model.model.decoder.embed_positions.weight.detach().mul_(2);
  model.model.encoder.embed_positions.weight.detach().mul_(0.1);
  for (const { encoder_attn } of model.model.decoder.layers) encoder_attn.q_proj.weight.detach().mul_(3);
  for (const [name, bias] of Object.entries(model.namedParameters()))
    if (name.endsWith("bias")) bias.detach().mul_(0.1);
  await model.savePretrained(folder);
  writeJson(folder, "generation_config.json", { ...WHISPER_GENERATION, ...generation });
  writeJson(folder, "preprocessor_config.json", { feature_size: 6, hop_length: 800, chunk_length: 1, n_fft: 50 });
}

export const ids = (...rows) => torch.tensor(rows, { dtype: "int64" });

/** A model whose weights follow from their names, and from no random numbers. */
export function modelOf(config, Auto = config.modelType.includes("bert") ? AutoModel : AutoModelForCausalLM) {
  const model = torch.nn.utils.skipInit(() => Auto.fromConfig(config));
  for (const [name, weight] of Object.entries(model.namedParameters())) {
    const phase = [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 1009, 0);
    const mean = weight.ndim === 1 && name.endsWith("weight") ? 1 : 0;
    const values = Float32Array.from({ length: weight.numel() }, (_, i) => mean + 0.5 * Math.sin(phase + 0.7 * i * i));
    weight.detach().copy_(torch.tensor(values, { shape: weight.shape }));
  }
  return model.eval();
}

export const readJson = (folder, name) => JSON.parse(readFileSync(join(folder, name), "utf8"));
export const writeJson = (folder, name, value) => writeFileSync(join(folder, name), JSON.stringify(value));

export const readAnswers = () => JSON.parse(readFileSync(new URL("answers.json", import.meta.url), "utf8"));
