import { nn, type Tensor } from "../index.js";
import type { JsonObject } from "../internal.js";
import { Decoder } from "./decoder.js";
import type { JsonFile } from "./folder.js";
import { Generation } from "./generation/generation.js";
import {
  checkGenerationConfig,
  type GenerateOptions,
  type GenerationConfig,
  type GivenSettings,
  generationFields,
  readGenerationConfig,
  type StreamOptions,
} from "./generation/settings.js";
import type { ForwardOptions } from "./inputs.js";
import { type Blueprint, PretrainedModel } from "./pretrained.js";

export const GENERATION_FILE = "generation_config.json";

export interface CausalBlueprint extends Blueprint {
  /** Its `generation_config.json`. */
  readonly generation: JsonFile;
}

/** A decoder with a head that predicts the next token. */
export class CausalLM extends PretrainedModel {
  /** The decoder. */
  readonly model: Decoder;
  /** From a hidden state to the logits of the next token. */
  readonly lm_head: nn.Linear;
  readonly #blueprint: CausalBlueprint;
  readonly #generation: Generation;
  #generationConfig: GivenSettings;

  /** @internal */
  constructor(blueprint: CausalBlueprint) {
    super(blueprint);
    const { hiddenSize, vocabSize, tieWordEmbeddings } = this.config;
    this.#blueprint = blueprint;
    this.#generationConfig = readGenerationConfig(blueprint.generation);
    this.#generation = new Generation(this);
    this.model = nn.utils.skipInit(() => new Decoder(blueprint));
    // A head that is tied starts with no rows, so that it takes no memory of its own.
    const rows = tieWordEmbeddings ? 0 : vocabSize;
    this.lm_head = nn.utils.skipInit(() => new nn.Linear(hiddenSize, rows, { bias: false, ...blueprint.placement }));
    if (tieWordEmbeddings) Object.assign(this.lm_head, { outFeatures: vocabSize, weight: this.inputEmbedding.weight });
    this.finish();
  }

  override get inputEmbedding(): nn.Embedding {
    return this.model.inputEmbedding;
  }

  /** The defaults of `generate`, which are saved with the model. To change them, assign a new object. */
  get generationConfig(): GivenSettings {
    return this.#generationConfig;
  }

  set generationConfig(config: GenerationConfig) {
    this.#generationConfig = checkGenerationConfig(config);
  }

  /** @internal */
  protected override settingsFiles(): Record<string, JsonObject> {
    const { architecture, generation } = this.#blueprint;
    return {
      "config.json": {
        ...super.settingsFiles()["config.json"],
        architectures: [architecture.causalClassName],
        tie_word_embeddings: this.lm_head.weight === this.inputEmbedding.weight,
      },
      [GENERATION_FILE]: generationFields(this.#generationConfig, generation.fields),
    };
  }

  /** The logits `[batch, length, vocabSize]` of the token that follows each of `ids`, `int64[batch, length]`. */
  override forward(ids: Tensor, options: Omit<ForwardOptions, "tokenTypeIds"> = {}): Tensor {
    return this.lm_head.forward(this.model.forward(ids, options));
  }

  /** The prompts `ids`, `int64[batch, length]`, each followed by its continuation. */
  generate(ids: Tensor, options: GenerateOptions = {}): Tensor {
    return this.#generation.generate(ids, options);
  }

  /** The tokens that continue one prompt, `int64[1, length]`, as they come. The event loop stays free. */
  generateStream(ids: Tensor, options: StreamOptions = {}): AsyncGenerator<number> {
    return this.#generation.stream(ids, options);
  }
}
