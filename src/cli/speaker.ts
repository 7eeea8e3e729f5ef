// What `generate` and `chat` share: their options, loading with a progress bar, and a stream of tokens.

import { UsageError } from "../base/errors.js";
import { ProgressBar } from "../hub/progress-bar.js";
import * as torch from "../index.js";
import { AutoModelForCausalLM, type CausalLM, type StreamOptions, Tokenizer } from "../models/index.js";

const TEXT = { type: "string" } as const;
export const MODEL_OPTIONS = {
  revision: TEXT,
  device: TEXT,
  dtype: TEXT,
  "max-new-tokens": TEXT,
  temperature: TEXT,
  "top-k": TEXT,
  "top-p": TEXT,
  seed: TEXT,
};

type Values = { readonly [Name in keyof typeof MODEL_OPTIONS]?: string };

function numberIn(values: Values, name: keyof Values): number | undefined {
  const given = values[name];
  if (given !== undefined && Number.isNaN(Number(given.trim() || NaN)))
    throw new UsageError(`--${name} must be a number, but is ${JSON.stringify(given)}`);
  return given === undefined ? undefined : Number(given);
}

/** A model with its tokenizer, and the settings of the command line. */
export class Speaker {
  private constructor(
    readonly model: CausalLM,
    readonly tokenizer: Tokenizer,
    readonly options: StreamOptions,
  ) {}

  /** `check` may refuse the tokenizer before the weights are downloaded. */
  static async load(folderOrId: string, values: Values, check?: (tokenizer: Tokenizer) => void): Promise<Speaker> {
    const options = {
      maxNewTokens: numberIn(values, "max-new-tokens"),
      temperature: numberIn(values, "temperature"),
      topK: numberIn(values, "top-k"),
      topP: numberIn(values, "top-p"),
    };
    torch.manualSeed(numberIn(values, "seed") ?? torch.seed());

    using bar = new ProgressBar();
    const source = { revision: values.revision, onProgress: bar.show };
    const tokenizer = await Tokenizer.fromPretrained(folderOrId, source);
    check?.(tokenizer);
    const placement = { device: values.device as torch.Device, dtype: values.dtype as torch.DType };
    const model = await AutoModelForCausalLM.fromPretrained(folderOrId, { ...source, ...placement });
    return new Speaker(model, tokenizer, options);
  }

  /** The most tokens to add: as the command line says, or else the folder, or else `usual`. */
  limit(usual: number): number {
    return this.options.maxNewTokens ?? this.model.generationConfig.maxNewTokens ?? usual;
  }

  /** The tokens that continue `prompt`. They end where a model's table of positions does. */
  continue(prompt: number[], limit: number, more: StreamOptions = {}): AsyncGenerator<number> {
    const { ropeTheta, maxPositionEmbeddings } = this.model.config;
    const room = ropeTheta === undefined ? Math.max(maxPositionEmbeddings - prompt.length, 1) : Infinity;
    const options = { ...this.options, ...more, maxNewTokens: Math.min(limit, room) };
    return this.model.generateStream(torch.tensor([prompt], { dtype: "int64" }), options);
  }
}
