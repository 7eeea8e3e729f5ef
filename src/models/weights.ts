// Matching the tensors of a checkpoint with a model's parameters.

import type { LoadProgress, nn } from "../index.js";
import { byteLength, type Checkpoint, isFloat, quote, readParameter, readTensor, refuse } from "../internal.js";
import { hasExperts, headsOf, type ModelConfig } from "./config/config.js";
import type { FieldReader } from "./config/fields.js";

export const EMBEDDING = /(^|\.)(embed_tokens|wte|word_embeddings)\.weight$/;

/** Constants that older checkpoints hold among their weights. */
const BUFFER = /(^|\.)(rotary_emb\.inv_freq|attn\.(masked_)?bias|embeddings\.(position|token_type)_ids)$/;
/** What the parts of a model without a head start with. */
const BASE_PART = /^(embed_tokens|layers|norm|wte|wpe|h|ln_f|embeddings|encoder|pooler)\./;

export const findName = (checkpoint: Checkpoint, pattern: RegExp): string | undefined =>
  [...checkpoint.keys()].find((name) => pattern.test(name));

/**
 * The weights under the names that a model has for them: with `prefix` if it has a head, whether the checkpoint has
 * it or not. A model without a head leaves out whichever head the checkpoint has.
 */
export function withModelNames(stored: Checkpoint, prefix: string, hasHead: boolean): Checkpoint {
  const checkpoint: Checkpoint = new Map();
  for (const [key, tensor] of stored) {
    const hasPrefix = key.startsWith(`${prefix}.`);
    const bare = (hasPrefix ? key.slice(prefix.length + 1) : key)
      .replace(/LayerNorm\.gamma$/, "LayerNorm.weight")
      .replace(/LayerNorm\.beta$/, "LayerNorm.bias");
    const isBase = hasPrefix || BASE_PART.test(bare);
    if (BUFFER.test(bare) || (!isBase && !hasHead)) continue;
    const name = isBase && hasHead ? `${prefix}.${bare}` : bare;
    if (checkpoint.has(name)) refuse(tensor.source, `${quote(name)} is there under two names`);
    checkpoint.set(name, tensor);
  }
  return checkpoint;
}

async function differ(checkpoint: Checkpoint, ...names: [string, string]): Promise<boolean> {
  const [a, b] = names.map((name) => checkpoint.get(name));
  if (!a || !b) return false;
  using first = await readTensor(a, "cpu");
  using second = await readTensor(b, "cpu");
  return !first.equal(second);
}

/** Leaves the tied weight under the name `embedding` alone. As in transformers, two that differ can't be tied. */
export async function tie(checkpoint: Checkpoint, embedding: string, head = "lm_head.weight"): Promise<boolean> {
  if (await differ(checkpoint, embedding, head)) return false;
  // Either of the two may have been left out.
  const tied = checkpoint.get(embedding) ?? checkpoint.get(head);
  if (tied) checkpoint.set(embedding, tied).delete(head);
  return true;
}

/** For each size that a model takes its memory by, the weights that show it, and in which dimension. */
const WITNESSES: readonly (readonly [keyof ModelConfig, RegExp, number])[] = [
  ["vocabSize", EMBEDDING, 0],
  ["hiddenSize", EMBEDDING, 1],
  ["maxPositionEmbeddings", /(wpe|position_embeddings|decoder\.embed_positions)\.weight$/, 0],
  ["typeVocabSize", /token_type_embeddings\.weight$/, 0],
  ["intermediateSize", /(mlp\.up_proj|\.w1|intermediate\.dense|decoder\.layers\.0\.fc1)\.weight$|c_fc\.bias$/, 0],
  ["moeIntermediateSize", /experts\.0\.up_proj\.weight$/, 0],
  ["numLocalExperts", /\.gate\.weight$/, 0],
  ["numMelBins", /conv1\.weight$/, 1],
  ["encoderFfnDim", /encoder\.layers\.0\.fc1\.weight$/, 0],
  ["maxSourcePositions", /encoder\.embed_positions\.weight$/, 0],
  ["numAttentionHeads", /q_proj\.weight$/, 0],
  ["numKeyValueHeads", /k_proj\.weight$/, 0],
];

/** Compares the config with the weights before any memory is taken, so that a wrong field is named, and at once. */
export function requireFit(reader: FieldReader, config: ModelConfig, checkpoint: Checkpoint): void {
  function compare(name: keyof ModelConfig, size: number, unit = ""): void {
    if (name in config && size !== config[name])
      refuse(reader.source, `${reader.keyOf(name)} is ${config[name]}${unit}, but the weights are for ${size}`);
  }
  const numbersIn = (pattern: RegExp) =>
    new Set([...checkpoint.keys()].flatMap((name) => pattern.exec(name)?.[1] ?? []));
  const layers = numbersIn("encoderLayers" in config ? /decoder\.layers\.(\d+)\./ : /(?:^|\.)(?:layers?|h)\.(\d+)\./);
  compare("numHiddenLayers", layers.size);
  compare("encoderLayers", numbersIn(/encoder\.layers\.(\d+)\./).size);
  const { headDim } = headsOf(config);
  for (const [name, pattern, dim] of WITNESSES) {
    const size = checkpoint.get(findName(checkpoint, pattern) ?? "")?.shape[dim];
    if (size !== undefined && name.endsWith("Heads")) compare(name, size / headDim, ` and head_dim ${headDim}`);
    else if (size !== undefined) compare(name, size);
    else if (name === "numLocalExperts" && [...layers].some((_, layer) => hasExperts(config, layer))) compare(name, 0);
  }
}

/** Fills the parameters of a new `model` one at a time, so that memory holds the model and one tensor at most. */
export async function loadWeights(
  model: nn.Module,
  checkpoint: Checkpoint,
  folder: { readonly name: string },
  onProgress?: (progress: LoadProgress) => void,
): Promise<void> {
  const parameters = new Map(Object.entries(model.namedParameters()));
  for (const name of parameters.keys()) if (!checkpoint.has(name)) refuse(folder, `the weights have no ${name}`);
  const pairs = [...checkpoint].map(([name, stored]) => {
    const parameter =
      parameters.get(name) ?? refuse(stored.source, `the model that config.json describes has no ${quote(name)}`);
    if (!isFloat(stored.dtype))
      refuse(stored.source, `${name} is ${stored.dtype}; quantized weights are not supported`);
    if (`${stored.shape}` !== `${parameter.shape}`)
      refuse(stored.source, `${name} has the shape [${stored.shape}], but config.json asks for [${parameter.shape}]`);
    return { stored, parameter };
  });

  const totalBytes = pairs.reduce((sum, { stored }) => sum + byteLength(stored), 0);
  let loadedBytes = 0;
  for (const { stored, parameter } of pairs) {
    await readParameter(stored, parameter);
    loadedBytes += byteLength(stored);
    onProgress?.({ loadedBytes, totalBytes });
  }
}
