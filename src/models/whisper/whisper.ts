// Whisper, which writes down speech.

import * as torch from "../../index.js";
import { nn, type Tensor } from "../../index.js";
import { checkOptions, type Path, type Placement, param, pure, readSettings } from "../../internal.js";
import { readConfig } from "../config/config.js";
import { FieldReader } from "../config/fields.js";
import { Generation } from "../generation/generation.js";
import {
  CONFIG,
  checkGenerationConfig,
  type GenerationConfig,
  generationFields,
  generationPartOf,
  readGenerationConfig,
  withoutNulls,
} from "../generation/settings.js";
import { type CausalBlueprint, GENERATION_FILE, GenerativeModel, newCausalBlueprint } from "../generative.js";
import { placesOf, type SpeechForwardOptions } from "../inputs.js";
import type { Cache } from "../layers/cache.js";
import { type CausalLMOptions, loadModel, openFolder } from "../loading.js";
import { type WhisperConfig, WhisperDecoder, WhisperEncoder } from "./network.js";
import { type Prompting, promptOf, readPrompting, vocabularyPartOf } from "./prompt.js";

/** Options of Whisper's `generate`. Its `maxLength` does not count the prompt. */
export interface SpeechGenerateOptions extends GenerationConfig {
  /** What is spoken, such as `"fr"` or `"french"`. By default the model detects it in each recording. */
  readonly language?: string;
  /** Whether the text is in that language, as it is by default, or in English. */
  readonly task?: "transcribe" | "translate";
}

const OPTIONS = [...CONFIG, param.text("language").or(null), param.text("task").or(null)] as const;
const TYPES = ["whisper"] as const;

/** Fields of `config.json` that matter in training alone, and are not built. */
const UNSUPPORTED_IN_TRAINING = { encoderLayerdrop: [0], decoderLayerdrop: [0], applySpecAugment: [false] };

/** Whisper: an encoder of log-mel features, and a decoder that writes what is said in them. */
export class WhisperForConditionalGeneration extends GenerativeModel {
  declare readonly config: WhisperConfig;
  /** Its two networks. */
  readonly model: { readonly encoder: WhisperEncoder; readonly decoder: WhisperDecoder };
  /** The head, from a hidden state to logits. */
  readonly proj_out: nn.Linear;
  readonly #fields: FieldReader;
  readonly #prompting: Prompting;
  readonly #generation: Generation = new Generation(this, () => this.model.decoder);

  readonly #listen = torch.jit(
    pure((features: Tensor): Cache => {
      const { encoder, decoder } = this.model;
      return decoder.sourceOf(encoder.forward(features)).map((parts) => parts.map((part) => part.contiguous()));
    }),
  );

  /** The likeliest of `languages` to follow each of `starts`. */
  readonly #detect = torch.jit(
    pure((starts: Tensor, source: Cache, languages: Tensor): Tensor => {
      const logits = this.proj_out.forward(this.model.decoder.decode(starts, placesOf(starts), source, null));
      return languages.index(logits.indexSelect(2, languages).argmax(2));
    }),
  );

  /** @internal */
  constructor(blueprint: CausalBlueprint) {
    super(blueprint);
    this.#fields = new FieldReader({ name: "config.json", fields: blueprint.fields });
    this.#prompting = readPrompting(blueprint.generation, this.#fields.source, this.config.decoderStartTokenId);
    this.model = nn.utils.skipInit(() => ({
      encoder: new WhisperEncoder(blueprint),
      decoder: new WhisperDecoder(blueprint),
    }));
    this.proj_out = this.newHead();
    this.finish();
  }

  /** Loads a Hugging Face folder, or a model of the hub by its name. The model is in `eval` mode. */
  static async fromPretrained(
    folderOrId: Path,
    options: CausalLMOptions = {},
  ): Promise<WhisperForConditionalGeneration> {
    const folder = await openFolder(folderOrId, options, "generationConfig");
    const file = await folder.readJson("config.json");
    const { decoderStartTokenId } = readConfig(file, TYPES) as WhisperConfig;
    const found = (await folder.findJson(GENERATION_FILE)) ?? generationPartOf(file);
    const given = options.generationConfig && checkGenerationConfig(options.generationConfig);
    const generation = given ? { ...found, fields: generationFields(given, vocabularyPartOf(found)) } : found;
    // Refusals come before the weights are downloaded.
    readGenerationConfig(generation);
    readPrompting(generation, file, decoderStartTokenId);
    return loadModel(folder, options, {
      types: TYPES,
      hasHead: true,
      make: (blueprint) => new WhisperForConditionalGeneration({ ...blueprint, generation }),
    });
  }

  /** A model with random weights, to be trained. */
  static fromConfig(config: Partial<WhisperConfig> = {}, placement: Placement = {}): WhisperForConditionalGeneration {
    return new WhisperForConditionalGeneration(newCausalBlueprint("fromConfig", TYPES, config, placement));
  }

  override get inputEmbedding(): nn.Embedding {
    return this.model.decoder.embed_tokens;
  }

  override get outputEmbedding(): nn.Linear {
    return this.proj_out;
  }

  override resetParameters(): void {
    super.resetParameters();
    this.model.encoder.resetPositions();
  }

  /** The logits `[batch, length, vocabSize]` of the token that follows each of `decoderInputIds`. */
  override forward(inputFeatures: Tensor, options: SpeechForwardOptions): Tensor {
    checkOptions("forward", options ?? {}, ["decoderInputIds"]);
    if (this.training) this.#fields.requireNeutral(UNSUPPORTED_IN_TRAINING, " in training");
    const { encoder, decoder } = this.model;
    return this.proj_out.forward(decoder.forward(options?.decoderInputIds, encoder.forward(inputFeatures)));
  }

  /** The tokens of what is said in each recording, without the prompt and the end token. Short rows are padded. */
  generate(inputFeatures: Tensor, options: SpeechGenerateOptions = {}): Tensor {
    const { language, task, ...rest } = readSettings("generate", OPTIONS, [options]);
    const [given, { device, generationConfig }, prompting] = [withoutNulls(rest), this, this.#prompting];
    const prompt = promptOf(prompting, language ?? prompting.language, task ?? prompting.task);
    const length =
      given.maxLength ?? (generationConfig.maxNewTokens === undefined ? generationConfig.maxLength : undefined);
    const limit = length === undefined ? {} : { maxLength: Math.min(prompt.length + length, this.maxTokens) };

    const source = torch.noGrad(() => this.#listen(inputFeatures));
    const int64 = (tokens: number[]) => torch.tensor(tokens, { dtype: "int64", device });
    const column = (token: number) => int64([token]).expand([inputFeatures.size(0), 1]);
    const detect = () => this.#detect(column(prompting.start), source, int64([...prompting.languages.values()]));
    const prompts = torch.cat(
      prompt.map((token) => (token === null ? torch.noGrad(detect) : column(token))),
      1,
    );
    const texts = this.#generation.generate(prompts, { ...given, ...limit }, source);
    for (const part of source.flat()) part.dispose();

    const { eosTokenId = [], padTokenId = eosTokenId[0] } = { ...generationConfig, ...given };
    const rows = (texts.tolist() as number[][]).map((text) => {
      const end = text.findIndex((token, i) => i >= prompt.length && eosTokenId.includes(token));
      return text.slice(prompt.length, end < 0 ? text.length : end);
    });
    const width = Math.max(0, ...rows.map((row) => row.length));
    return int64(rows.flatMap((row) => [...row, ...Array(width - row.length).fill(padTokenId)])).view([
      rows.length,
      width,
    ]);
  }
}
