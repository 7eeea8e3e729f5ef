// What steers generation: a call's options, then `generation_config.json`, then transformers' defaults.

import type { Tensor } from "../../index.js";
import {
  count,
  type JsonObject,
  param,
  probability,
  readSettings,
  type Settings,
  snakeCase,
  UsageRangeError,
} from "../../internal.js";
import { amount, FieldReader, integer, positive } from "../config/fields.js";
import type { JsonFile } from "../folder.js";

/** The fields of `generation_config.json`, in camelCase. */
export interface GenerationConfig {
  /** The most tokens to add. The default is 20, within the model's `maxPositionEmbeddings`. */
  readonly maxNewTokens?: number;
  /** The most tokens with the prompt, unless there is a `maxNewTokens`. */
  readonly maxLength?: number;
  /** No end token comes before so many tokens have been added. */
  readonly minNewTokens?: number;
  /** The same, counted with the prompt. */
  readonly minLength?: number;
  /** Whether tokens are drawn at random. A call that gives `temperature`, `topK`, `topP` or `minP` draws by default. */
  readonly doSample?: boolean;
  /** Divides the logits. 0 takes the likeliest token. */
  readonly temperature?: number;
  /** Draws from this many of the likeliest tokens: 50 by default, and all if it is 0. */
  readonly topK?: number;
  /** Draws from the fewest likeliest tokens whose probabilities add up to this. */
  readonly topP?: number;
  /** Draws from the tokens that have at least this share of the likeliest one's probability. */
  readonly minP?: number;
  /** Above 1, makes the tokens that are in the text already less likely. */
  readonly repetitionPenalty?: number;
  /** No run of this many tokens comes twice. */
  readonly noRepeatNgramSize?: number;
  /** Tokens that never come. */
  readonly suppressTokens?: readonly number[];
  /** Tokens that don't come first. */
  readonly beginSuppressTokens?: readonly number[];
  /** The tokens that end a text. `[]` and -1 are none. */
  readonly eosTokenId?: number | readonly number[];
  /** What follows the end token in rows of a batch that end before the others. The default is the first end token. */
  readonly padTokenId?: number;
}

/** Options of `generate`, which take the place of the model's `generationConfig`. */
export interface GenerateOptions extends GenerationConfig {
  /** `[batch, length]`, 0 for padding. By default that is the pad token, unless it is an end token too. */
  readonly attentionMask?: Tensor | null;
}

/** Options of `generateStream`. */
export interface StreamOptions extends GenerateOptions {
  /** Once it is aborted, the stream throws its reason. */
  readonly signal?: AbortSignal;
}

export const CONFIG = [
  count("maxNewTokens").or(null),
  count("maxLength").or(null),
  count("minNewTokens").or(null),
  count("minLength").or(null),
  param.flag("doSample").or(null),
  amount("temperature").or(null),
  count("topK").or(null),
  probability("topP").or(null),
  probability("minP").or(null),
  positive("repetitionPenalty").or(null),
  count("noRepeatNgramSize").or(null),
  param.listOf(integer)("suppressTokens").or(null),
  param.listOf(integer)("beginSuppressTokens").or(null),
  param.oneOrMore(integer)("eosTokenId").or(null),
  integer("padTokenId").or(null),
] as const;

const SIGNAL = param.kind<AbortSignal>("an AbortSignal", (given) => (given instanceof AbortSignal ? given : undefined));

export const GENERATE_OPTIONS = [...CONFIG, param.tensor("attentionMask").or(null)] as const;
export const STREAM_OPTIONS = [...GENERATE_OPTIONS, SIGNAL("signal").or(null)] as const;

/** The settings that somebody has given. */
export type GivenSettings = Omit<GenerationConfig, "eosTokenId"> & { readonly eosTokenId?: readonly number[] };

export const withoutNulls = (settings: object): GivenSettings =>
  Object.freeze(Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== null)));

/** Fields that would change the tokens in ways that are not built, unless they are `null` or have one of these values. */
const UNSUPPORTED = {
  numBeams: [1],
  numBeamGroups: [1],
  numReturnSequences: [1],
  penaltyAlpha: [0],
  dolaLayers: [],
  guidanceScale: [1],
  typicalP: [1],
  topH: [],
  epsilonCutoff: [0],
  etaCutoff: [0],
  encoderRepetitionPenalty: [1],
  encoderNoRepeatNgramSize: [0],
  exponentialDecayLengthPenalty: [],
  sequenceBias: [[], {}],
  badWordsIds: [[]],
  forceWordsIds: [],
  constraints: [],
  forcedBosTokenId: [],
  forcedEosTokenId: [],
  removeInvalidValues: [false],
  stopStrings: [[]],
  maxTime: [],
  tokenHealing: [false],
  watermarkingConfig: [],
};

export const REPLACING = ". The option generationConfig of fromPretrained replaces these settings";

export function readGenerationConfig(file: JsonFile): GivenSettings {
  const reader = new FieldReader(file);
  reader.requireNeutral(UNSUPPORTED, REPLACING);
  return withoutNulls(
    Object.fromEntries(CONFIG.map((kind) => [kind.name, reader.read<unknown, null>(kind.name, kind, null)])),
  );
}

/** The part of `config.json` that stands in for a missing `generation_config.json`. */
export function generationPartOf({ name, fields }: JsonFile): JsonFile {
  const keys = ["bosTokenId", ...CONFIG.map((kind) => kind.name), ...Object.keys(UNSUPPORTED)].map(snakeCase);
  const entries = Object.entries(fields).filter(([key, value]) => keys.includes(key) && value !== null);
  return { name, fields: Object.fromEntries(entries) };
}

export const checkGenerationConfig = (given: GenerationConfig): GivenSettings =>
  withoutNulls(readSettings("generationConfig", CONFIG, [given]));

/** The fields of a `generation_config.json` with `settings`, and whatever else the `old` one had. */
export function generationFields(settings: GivenSettings, old: JsonObject): JsonObject {
  // With that mark, transformers would take the file for a mere copy of config.json's fields.
  const replaced = ["_from_model_config", ...CONFIG.map(({ name }) => snakeCase(name))];
  const { eosTokenId: ends = [], ...others } = settings;
  const written = { ...others, ...(ends.length > 0 && { eosTokenId: ends.length === 1 ? ends[0] : ends }) };
  return Object.fromEntries([
    ...Object.entries(old).filter(([key]) => !replaced.includes(key)),
    ...Object.entries(written).map(([name, value]) => [snakeCase(name), value]),
  ]);
}

const DEFAULTS = {
  minLength: 0,
  temperature: 1,
  topK: 50,
  topP: 1,
  minP: 0,
  repetitionPenalty: 1,
  noRepeatNgramSize: 0,
  suppressTokens: [] as readonly number[],
  beginSuppressTokens: [] as readonly number[],
};

/** The settings of one call. Both lengths count the prompt. */
export interface Resolved extends Readonly<typeof DEFAULTS> {
  readonly maxLength: number;
  readonly doSample: boolean;
  readonly eosTokenId: readonly number[];
  readonly padTokenId: number | null;
}

export function resolveSettings(
  caller: string,
  options: Settings<typeof CONFIG>,
  config: GivenSettings,
  promptLength: number,
  maxPositions: number,
): Resolved {
  const given = withoutNulls(options);
  const merged = { ...DEFAULTS, ...config, ...given };
  const withPrompt = (added: number | undefined) => (added === undefined ? undefined : promptLength + added);
  const limitOf = ({ maxNewTokens, maxLength }: GivenSettings) => withPrompt(maxNewTokens) ?? maxLength;
  const leastOf = ({ minNewTokens, minLength }: GivenSettings) => withPrompt(minNewTokens) ?? minLength;
  const maxLength = limitOf(given) ?? limitOf(config) ?? Math.min(promptLength + 20, maxPositions);
  if (maxLength <= promptLength && merged.maxNewTokens !== 0)
    throw new UsageRangeError(
      `${caller}: the prompt has ${promptLength} tokens, which leaves no room in a text of ${maxLength}; give maxNewTokens`,
    );
  const asksToDraw = (given.temperature ?? given.topK ?? given.topP ?? given.minP) !== undefined;
  // Checkpoints say -1 for a token that they don't have.
  const eosTokenId = merged.eosTokenId?.filter((token) => token >= 0) ?? [];
  return {
    ...merged,
    maxLength,
    minLength: leastOf(given) ?? leastOf(config) ?? 0,
    doSample: (given.doSample ?? (asksToDraw || config.doSample === true)) && merged.temperature !== 0,
    eosTokenId,
    padTokenId: [merged.padTokenId ?? -1, ...eosTokenId].find((token) => token >= 0) ?? null,
  };
}
