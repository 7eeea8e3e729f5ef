export type { FolderOptions, Progress } from "./folder.js";
export type { GenerateOptions, StreamOptions } from "./generation.js";
export type { MixtralConfig } from "./mixtral/config.js";
export { Mixtral, type PretrainedOptions } from "./mixtral/mixtral.js";
export type { ChatOptions, Message } from "./tokenizer/chat.js";
export {
  type DecodeOptions,
  type EncodeBatchOptions,
  type EncodedBatch,
  type EncodeOptions,
  Tokenizer,
} from "./tokenizer/tokenizer.js";
