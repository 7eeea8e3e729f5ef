// The tokens that Whisper's text starts with. They tell it the language and the task, and to write no timestamps.

import { count, param, quote, snakeCase, UsageRangeError } from "../../internal.js";
import { FieldReader } from "../config/fields.js";
import type { JsonFile } from "../folder.js";
import { REPLACING } from "../generation/settings.js";

type Tokens = ReadonlyMap<string, number>;

/** What a model's files say of its prompts. */
export interface Prompting {
  readonly start: number;
  /** By codes such as `en`. A model for English alone has none. */
  readonly languages: Tokens;
  readonly tasks: Tokens;
  readonly noTimestamps: number | null;
  /** What follows the start if nobody gives a language or a task. `null` is a language to detect. */
  readonly forced: readonly (number | null)[];
  readonly language: string | null;
  readonly task: string | null;
}

/** Fields that would change the tokens in ways that are not built, unless they are `null` or have one of these values. */
const UNSUPPORTED = {
  returnTimestamps: [false],
  returnTokenTimestamps: [false],
  noSpeechThreshold: [],
  logprobThreshold: [],
  compressionRatioThreshold: [],
};

const VOCABULARY = [
  "decoderStartTokenId",
  "langToId",
  "taskToId",
  "noTimestampsTokenId",
  "forcedDecoderIds",
  "isMultilingual",
];

/** The fields of `generation_config.json` that name the model's tokens, and so stay if its settings are replaced. */
export const vocabularyPartOf = ({ fields }: JsonFile): JsonFile["fields"] =>
  Object.fromEntries(Object.entries(fields).filter(([key]) => VOCABULARY.map(snakeCase).includes(key)));

const FORCED = param.kind<(number | null)[]>("pairs of a position and a token, for the positions from 1 on", (given) =>
  Array.isArray(given) && given.every((pair, i) => pair?.[0] === i + 1 && count.accept(pair[1] ?? 0) !== undefined)
    ? given.map((pair) => pair[1] ?? null)
    : undefined,
);

const bare = (token: string): string => token.replace(/^<\|(.*)\|>$/, "$1");

export function readPrompting(generation: JsonFile, config: JsonFile, start: number): Prompting {
  const reader = new FieldReader(generation);
  reader.requireNeutral(UNSUPPORTED, REPLACING);
  const isMultilingual = reader.read("isMultilingual", param.flag, true);
  function tokens(name: string): Tokens {
    const { source, prefix } = reader.within(name);
    const table = new FieldReader(source, (key) => [key], prefix);
    return new Map(isMultilingual ? Object.keys(source.fields).map((key) => [bare(key), table.read(key, count)]) : []);
  }
  return {
    start: reader.read("decoderStartTokenId", count, start),
    languages: tokens("langToId"),
    tasks: tokens("taskToId"),
    noTimestamps: reader.read("noTimestampsTokenId", count, null),
    forced:
      reader.read("forcedDecoderIds", FORCED, null) ?? new FieldReader(config).read("forcedDecoderIds", FORCED, []),
    language: reader.read("language", param.text, null),
    task: reader.read("task", param.text, null),
  };
}

function tokenOf(option: string, given: string, tokens: Tokens, key = given): number {
  const token = tokens.get(key);
  if (token !== undefined) return token;
  throw new UsageRangeError(
    tokens.size === 0
      ? `generate: ${option} is ${quote(given)}, but the model's generation_config.json has no ${option}s to choose from`
      : `generate: ${option} must be one of ${[...tokens.keys()].join(", ")}, but is ${quote(given)}`,
  );
}

/** `given` is a code, its token, or the language's name in English. */
function languageToken(given: string, languages: Tokens): number {
  const word = bare(given.toLowerCase());
  if (languages.has(word)) return tokenOf("language", word, languages);
  const names = new Intl.DisplayNames("en", { type: "language" });
  const code = [...languages.keys()].find((code) => names.of(code)?.toLowerCase() === word);
  return tokenOf("language", given, languages, code);
}

/** The prompt for the options of a call, with `null` for a language that is still to be detected. */
export function promptOf(prompting: Prompting, language: string | null, task: string | null): (number | null)[] {
  const { start, languages, tasks, noTimestamps, forced } = prompting;
  const told =
    language === null && task === null
      ? forced
      : [language === null ? null : languageToken(language, languages), tokenOf("task", task ?? "transcribe", tasks)];
  const [first = null, ...others] = told;
  const prompt = [
    start,
    ...(first !== null || languages.size > 0 ? [first] : []),
    ...others.filter((token) => token !== null),
  ];
  return noTimestamps === null || prompt.at(-1) === noTimestamps ? prompt : [...prompt, noTimestamps];
}
