// Hugging Face's `config.json`, read and written.

import {
  checkOptions,
  count,
  isPlainObject,
  type JsonObject,
  param,
  positiveCount,
  probability,
  snakeCase,
} from "../../internal.js";
import type { JsonFile } from "../folder.js";
import { ACTIVATIONS, type Activation } from "./activations.js";
import { ARCHITECTURES, type ModelType } from "./architectures.js";
import { amount, FieldReader, integer, type Kind, orNull, positive, type Spelling } from "./fields.js";
import { type RopeScaling, readRope } from "./rope.js";

/** The fields of `config.json` that shape a model, in camelCase. An optional one is there if the architecture has it. */
export interface ModelConfig {
  readonly modelType: ModelType;
  readonly vocabSize: number;
  readonly hiddenSize: number;
  readonly intermediateSize: number;
  readonly numHiddenLayers: number;
  readonly numAttentionHeads: number;
  readonly numKeyValueHeads?: number;
  readonly headDim?: number;
  readonly hiddenAct: Activation;
  readonly maxPositionEmbeddings: number;
  readonly typeVocabSize?: number;
  readonly tieWordEmbeddings: boolean;
  readonly attentionBias?: boolean;
  readonly mlpBias?: boolean;
  readonly rmsNormEps?: number;
  readonly layerNormEps?: number;
  readonly ropeTheta?: number;
  readonly ropeScaling?: RopeScaling | null;
  readonly scaleAttnWeights?: boolean;
  readonly scaleAttnByInverseLayerIdx?: boolean;
  /** Whether an encoder's tokens attend to no later ones. */
  readonly isDecoder?: boolean;
  /** How many positions a token attends to, its own among them. `null` is all. */
  readonly slidingWindow?: number | null;
  readonly useSlidingWindow?: boolean;
  /** The layers before this one have no window, unless `layerTypes` says which have. */
  readonly maxWindowLayers?: number;
  readonly layerTypes?: readonly ("full_attention" | "sliding_attention")[] | null;
  readonly numLocalExperts?: number;
  readonly numExpertsPerTok?: number;
  readonly moeIntermediateSize?: number;
  /** Whether the shares of a token's experts add up to 1. */
  readonly normTopkProb?: boolean;
  /** One layer in so many has experts, unless it is among `mlpOnlyLayers`. */
  readonly decoderSparseStep?: number;
  readonly mlpOnlyLayers?: readonly number[];
  readonly routerJitterNoise?: number;
  /** How many frequency bands Whisper's features have. */
  readonly numMelBins?: number;
  /** The encoder's `intermediateSize`, in a model that has a decoder too. */
  readonly encoderFfnDim?: number;
  /** Its `numHiddenLayers`. */
  readonly encoderLayers?: number;
  /** Its `numAttentionHeads`. */
  readonly encoderAttentionHeads?: number;
  /** Its `maxPositionEmbeddings`. */
  readonly maxSourcePositions?: number;
  /** The first token of that model's decoder. */
  readonly decoderStartTokenId?: number;
  /** The share of a feed-forward network's hidden values that training drops. */
  readonly activationDropout?: number;
  readonly attentionDropout: number;
  readonly hiddenDropout?: number;
  readonly embeddingDropout?: number;
  /** The spread of a new model's weights. */
  readonly initializerRange: number;
  /** The token that starts a text. It is only kept, for other programs. */
  readonly bosTokenId: number | null;
  /** The tokens that end a text, unless the model has a `generationConfig` from elsewhere. */
  readonly eosTokenId: readonly number[];
  /** The token whose embedding is not trained. */
  readonly padTokenId: number | null;
}

type Name = Exclude<keyof ModelConfig, "modelType" | "ropeScaling">;

const KINDS: { readonly [Field in Name]: Kind<ModelConfig[Field] | null> } = {
  vocabSize: positiveCount,
  hiddenSize: positiveCount,
  intermediateSize: positiveCount,
  numHiddenLayers: positiveCount,
  numAttentionHeads: positiveCount,
  numKeyValueHeads: orNull(positiveCount),
  headDim: positiveCount,
  hiddenAct: param.choice(...(Object.keys(ACTIVATIONS) as Activation[])),
  maxPositionEmbeddings: positiveCount,
  typeVocabSize: positiveCount,
  tieWordEmbeddings: param.flag,
  attentionBias: param.flag,
  mlpBias: param.flag,
  rmsNormEps: amount,
  layerNormEps: amount,
  ropeTheta: positive,
  scaleAttnWeights: param.flag,
  scaleAttnByInverseLayerIdx: param.flag,
  isDecoder: param.flag,
  slidingWindow: orNull(count),
  useSlidingWindow: param.flag,
  maxWindowLayers: count,
  layerTypes: param.listOf(param.choice("full_attention", "sliding_attention")),
  numLocalExperts: count,
  numExpertsPerTok: positiveCount,
  moeIntermediateSize: positiveCount,
  normTopkProb: param.flag,
  decoderSparseStep: positiveCount,
  mlpOnlyLayers: param.listOf(count),
  routerJitterNoise: probability,
  numMelBins: positiveCount,
  encoderFfnDim: positiveCount,
  encoderLayers: positiveCount,
  encoderAttentionHeads: positiveCount,
  maxSourcePositions: positiveCount,
  decoderStartTokenId: count,
  activationDropout: probability,
  attentionDropout: probability,
  hiddenDropout: probability,
  embeddingDropout: probability,
  initializerRange: amount,
  bosTokenId: integer,
  eosTokenId: param.oneOrMore(integer),
  padTokenId: orNull(integer),
};

const defaultsOf = (modelType: ModelType) => ({
  tieWordEmbeddings: false,
  attentionDropout: 0,
  initializerRange: 0.02,
  bosTokenId: null,
  eosTokenId: [],
  padTokenId: null,
  ...ARCHITECTURES[modelType].defaults,
});

export const spellingOf =
  (modelType: ModelType): Spelling =>
  (name) =>
    ARCHITECTURES[modelType].keys?.[name as Name] ?? [snakeCase(name)];

export function headsOf({ hiddenSize, numAttentionHeads, numKeyValueHeads, headDim }: ModelConfig) {
  return {
    numKeyValueHeads: numKeyValueHeads ?? numAttentionHeads,
    headDim: headDim ?? Math.floor(hiddenSize / numAttentionHeads),
  };
}

/** The sliding window of a layer, if it has one. */
export function windowOf({ slidingWindow, layerTypes, maxWindowLayers }: ModelConfig, layer: number): number | null {
  const slides = layerTypes ? layerTypes[layer] === "sliding_attention" : layer >= (maxWindowLayers ?? 0);
  return slides ? (slidingWindow ?? null) : null;
}

export const hasExperts = (
  { numLocalExperts, mlpOnlyLayers, decoderSparseStep }: ModelConfig,
  layer: number,
): boolean => !!numLocalExperts && !mlpOnlyLayers?.includes(layer) && (layer + 1) % (decoderSparseStep ?? 1) === 0;

function requirePossible(reader: FieldReader, config: ModelConfig): void {
  const { hiddenSize, numAttentionHeads, numKeyValueHeads, headDim, numLocalExperts, numExpertsPerTok = 0 } = config;
  const key = (name: Name) => reader.keyOf(name);
  const reject = (name: Name, expected: string) => reader.reject(name, expected, config[name]);
  if (numKeyValueHeads && numAttentionHeads % numKeyValueHeads !== 0)
    reject("numKeyValueHeads", `a divisor of ${key("numAttentionHeads")}`);
  if (headDim === undefined) {
    if (hiddenSize % numAttentionHeads !== 0) reject("numAttentionHeads", `a divisor of ${key("hiddenSize")}`);
  } else if (headDim % 2 !== 0 || headDim === 0) reject("headDim", "even and above 0");
  if (hiddenSize % (config.encoderAttentionHeads ?? 1) !== 0)
    reject("encoderAttentionHeads", `a divisor of ${key("hiddenSize")}`);
  const isAllDense = numLocalExperts === 0 && "decoderSparseStep" in config;
  if (numExpertsPerTok > (numLocalExperts ?? 0) && !isAllDense)
    reject("numExpertsPerTok", `at most ${key("numLocalExperts")}`);
  if (config.slidingWindow === 0) reject("slidingWindow", "above 0, or null");
  if (config.layerTypes && config.layerTypes.length !== config.numHiddenLayers)
    reject("layerTypes", `as long as ${key("numHiddenLayers")} says`);
  if (config.layerTypes?.includes("sliding_attention") && !config.slidingWindow)
    reject("layerTypes", `all "full_attention" while no ${key("slidingWindow")} is in use`);
  if (ARCHITECTURES[config.modelType].countsFromPadToken) {
    const pad = config.padTokenId ?? -1;
    if (pad < 0 || pad + 1 >= config.maxPositionEmbeddings)
      reject("padTokenId", `a token that leaves positions below ${key("maxPositionEmbeddings")}`);
  }
}

/** The fields with their defaults, once they have been found possible. */
function complete(reader: FieldReader, modelType: ModelType): ModelConfig {
  const values = Object.entries(defaultsOf(modelType))
    .filter(([name]) => name in KINDS)
    .map(([name, fallback]) => [
      name,
      Object.freeze(reader.read<unknown, unknown>(name, KINDS[name as Name], fallback)),
    ]);
  const read = { modelType, ...Object.fromEntries(values) } as ModelConfig;
  const config = {
    ...read,
    intermediateSize: read.intermediateSize ?? 4 * read.hiddenSize,
    ...("headDim" in read && headsOf(read)),
    ...(read.ropeTheta !== undefined && readRope(reader, read.ropeTheta, read.maxPositionEmbeddings)),
    ...(read.useSlidingWindow === false && { slidingWindow: null }),
  };
  requirePossible(reader, config);
  return Object.freeze(config);
}

/** A config from a program, which `caller` takes for one of `types`. */
export function completeConfig(caller: string, given: Partial<ModelConfig>, types: readonly ModelType[]): ModelConfig {
  if (!isPlainObject(given)) checkOptions(caller, given, []);
  const reader = new FieldReader({ name: caller, fields: given }, (name) => [name]);
  const modelType = readType(reader, types);
  checkOptions(caller, given, ["modelType", ...Object.keys(defaultsOf(modelType))]);
  return complete(reader, modelType);
}

const readType = (reader: FieldReader, types: readonly ModelType[]): ModelType =>
  reader.read("modelType", param.choice(...types), types.length === 1 ? types[0] : undefined);

/** Fields that ask for another model than any of these, unless they are `null` or have one of these values. */
const UNSUPPORTED = {
  quantizationConfig: [],
  perLayerConfig: [{}],
  transformersWeights: ["model.safetensors", "model.safetensors.index.json"],
  prunedHeads: [{}],
  addCrossAttention: [false],
  positionEmbeddingType: ["absolute"],
  partialRotaryFactor: [1],
  ropeInterleaved: [false],
};

/** Refuses what the fields of other architectures ask for, where this one does otherwise. */
function requireNoForeign(reader: FieldReader, config: ModelConfig): void {
  const { causalClassName, hasQkvBias } = ARCHITECTURES[config.modelType];
  const hasBiases = "layerNormEps" in config;
  const window = reader.valueOf("slidingWindow");
  const foreign = {
    isCausal: [causalClassName !== undefined || config.isDecoder],
    attentionBias: hasQkvBias ? [true, false] : [hasBiases],
    mlpBias: [hasBiases],
    ropeScaling: [{}],
    slidingWindow: typeof window === "number" && window >= config.maxPositionEmbeddings ? [window] : [],
  };
  const advice = ` for ${config.modelType}`;
  reader.requireNeutral(Object.fromEntries(Object.entries(foreign).filter(([name]) => !(name in config))), advice);
  const actual = config.slidingWindow ? "sliding_attention" : "full_attention";
  if (!("layerTypes" in config)) reader.read("layerTypes", param.listOf(param.choice(actual)), null);
}

export function readConfig(file: JsonFile, types: readonly ModelType[]): ModelConfig {
  const modelType = readType(new FieldReader(file), types);
  const reader = new FieldReader(file, spellingOf(modelType));
  reader.requireNeutral({ ...UNSUPPORTED, isEncoderDecoder: [ARCHITECTURES[modelType].isEncoderDecoder ?? false] });
  const config = complete(reader, modelType);
  requireNoForeign(reader, config);
  return config;
}

/** The fields of a `config.json` that gives `config`. */
export function fieldsOf({ ropeScaling, layerTypes, ...config }: ModelConfig): JsonObject {
  const spell = spellingOf(config.modelType);
  const spelt = (fields: object) =>
    Object.fromEntries(Object.entries(fields).map(([name, value]) => [spell(name).at(-1), value]));
  return spelt({
    ...config,
    eosTokenId: config.eosTokenId.length > 0 ? config.eosTokenId : null,
    ...(ropeScaling && { ropeScaling: spelt(ropeScaling) }),
    ...(layerTypes && { layerTypes }),
  });
}
