// From `tokenizer.json` to a pipeline of @huggingface/tokenizers that gives the tokens of the library in Rust.

import type { Tokenizer as Pipeline } from "@huggingface/tokenizers";
import { FileError, isPlainObject, type JsonObject } from "../../internal.js";
import type { TokenizerConfig } from "./config.js";

export type { Pipeline };

type Stage = JsonObject;
/** For types of stage, the stages to run instead. */
type Rewrites = Readonly<Record<string, (stage: Stage) => Stage[]>>;

const isolate = (regex: string): Stage => ({
  type: "Split",
  pattern: { Regex: regex },
  behavior: "Isolated",
  invert: false,
});
const keepOnly = (regex: string): Stage => ({
  type: "Split",
  pattern: { Regex: regex },
  behavior: "Removed",
  invert: true,
});

const PUNCTUATION = String.raw`[\p{P}!-/:-@\[-\x60{-~]`;
const GPT2_WORD = String.raw`'(?:s|t|re|ve|m|ll|d)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`;
const ASTRAL_HAN = String.raw`[\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F}\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}]`;
/** JavaScript lowers a sigma by its place in the word, and Rust each character by itself. */
const LOWER_SIGMA = { type: "Replace", pattern: { String: "Σ" }, content: "σ" };

const NORMALIZERS: Rewrites = {
  BertNormalizer: (stage) => (stage.lowercase ? [LOWER_SIGMA, stage] : [stage]),
  Lowercase: (stage) => [LOWER_SIGMA, stage],
};

/** The library's own stages have JavaScript's letters, digits and spaces. A `Split` has those of Unicode. */
const PRE_TOKENIZERS: Rewrites = {
  ByteLevel: (stage) =>
    stage.use_regex === false || stage.add_prefix_space
      ? [stage]
      : [isolate(GPT2_WORD), { ...stage, use_regex: false }],
  Digits: (stage) => [isolate(stage.individual_digits ? "\\p{N}" : "\\p{N}+")],
  Punctuation: (stage) => [stage.behavior === "Contiguous" ? stage : isolate(PUNCTUATION)],
  Whitespace: () => [keepOnly("\\w+|[^\\w\\s]+")],
  WhitespaceSplit: () => [keepOnly("\\S+")],
  Metaspace: (stage) => [
    stage.add_prefix_space === false ? { ...stage, prepend_scheme: "never" } : stage,
    ...(stage.split === false ? [] : [isolate(`[${stage.replacement}][^${stage.replacement}]*`)]),
  ],
};

function stagesOf(stage: unknown): Stage[] {
  if (!isPlainObject(stage)) return [];
  return stage.type === "Sequence" ? [stage.normalizers ?? stage.pretokenizers].flat().flatMap(stagesOf) : [stage];
}

const rewrite = (stages: Stage[], rewrites: Rewrites): Stage[] =>
  stages.flatMap((stage) => (Object.hasOwn(rewrites, `${stage.type}`) ? rewrites[`${stage.type}`](stage) : [stage]));

/** The normalizers and the pre-tokenizers, with the settings of the config that transformers puts before the file's. */
function configuredStages(file: JsonObject, { family, fields }: TokenizerConfig): [Stage[], Stage[]] {
  const [normalizers, preTokenizers] = [stagesOf(file.normalizer), stagesOf(file.pre_tokenizer)];
  const { do_lower_case: lowercase, add_prefix_space: addsSpace, legacy } = fields;
  // Llama's first files put a space after every special token too, which its training did not.
  if (family === "llama" && normalizers[0]?.type === "Prepend") {
    const scheme = addsSpace === false ? "never" : legacy ? "always" : "first";
    return [[], [{ type: "Metaspace", replacement: "▁", prepend_scheme: scheme, split: false }]];
  }
  if (family === "bert" && normalizers.length === 1 && typeof lowercase === "boolean")
    return [[{ ...normalizers[0], lowercase }], preTokenizers];
  if (["gpt2", "roberta"].includes(family) && preTokenizers.length === 1 && typeof addsSpace === "boolean")
    return [normalizers, [{ ...preTokenizers[0], add_prefix_space: addsSpace }]];
  return [normalizers, preTokenizers];
}

/** The tokens that are found in a text before it is split: the file's, and those that only the config names. */
function addedTokens(file: JsonObject, config: TokenizerConfig): JsonObject[] {
  const listed = Object.entries(config.fields.added_tokens_decoder ?? {}).map(([id, token]) => ({
    ...token,
    id: Number(id),
  }));
  const tokens = new Map(
    [...((file.added_tokens ?? []) as JsonObject[]), ...listed].map((token) => [token.content, token]),
  );
  const { vocab } = file.model as { vocab: Record<string, number> | [string, number][] };
  for (const content of config.special.filter((text) => !tokens.has(text))) {
    const id = Array.isArray(vocab) ? vocab.findIndex(([piece]) => piece === content) : vocab[content];
    if (id >= 0) tokens.set(content, { id, content, special: true });
  }
  return [...tokens.values()];
}

export async function buildPipeline(file: JsonObject, config: TokenizerConfig): Promise<Pipeline> {
  if (!isPlainObject(file.model) || !file.model.vocab) throw new FileError("it has no model with a vocabulary");
  const [normalizers, preTokenizers] = configuredStages(file, config);
  if (normalizers.some((stage) => stage.handle_chinese_chars)) preTokenizers.push(isolate(ASTRAL_HAN));
  const fields = {
    post_processor: null,
    decoder: null,
    ...file,
    added_tokens: addedTokens(file, config),
    normalizer: normalizers.length > 0 ? { type: "Sequence", normalizers: rewrite(normalizers, NORMALIZERS) } : null,
    pre_tokenizer: { type: "Sequence", pretokenizers: rewrite(preTokenizers, PRE_TOKENIZERS) },
  };
  const { Tokenizer } = await import("@huggingface/tokenizers");
  // A model of whole words takes its unknown token from the second argument.
  return new Tokenizer(fields, { unk_token: file.model.unk_token });
}
