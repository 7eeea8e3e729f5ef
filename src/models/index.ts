export { AutoModel, AutoModelForCausalLM, Mixtral, type MixtralConfig } from "./auto.js";
export { CausalLM } from "./causal-lm.js";
export type { ModelType } from "./config/architectures.js";
export type { ModelConfig } from "./config/config.js";
export type { RopeScaling } from "./config/rope.js";
export { Decoder } from "./decoder.js";
export { Encoder } from "./encoder.js";
export type { FolderOptions, Progress } from "./folder.js";
export type { GenerateOptions, GenerationConfig, StreamOptions } from "./generation/settings.js";
export { GenerativeModel } from "./generative.js";
export type { ForwardOptions, SpeechForwardOptions } from "./inputs.js";
export type { CausalLMOptions, PretrainedOptions } from "./loading.js";
export { PretrainedModel } from "./pretrained.js";
export type { PoolingMode } from "./sentences/pooling.js";
export {
  type EmbeddingOptions,
  SentenceTransformer,
  type SentenceTransformerOptions,
} from "./sentences/sentence-transformer.js";
export type { ChatOptions, Message } from "./tokenizer/chat.js";
export {
  type DecodeOptions,
  type EncodeBatchOptions,
  type EncodedBatch,
  type EncodeOptions,
  Tokenizer,
} from "./tokenizer/tokenizer.js";
export { type ExtractOptions, type FeatureExtractorConfig, WhisperFeatureExtractor } from "./whisper/features.js";
export type { WhisperConfig } from "./whisper/network.js";
export { type SpeechGenerateOptions, WhisperForConditionalGeneration } from "./whisper/whisper.js";
