// What the models that generate have in common: a head for the next token, and the settings of `generate`.

import { nn } from "../index.js";
import type { JsonObject } from "../internal.js";
import type { JsonFile } from "./folder.js";
import {
  checkGenerationConfig,
  type GenerationConfig,
  type GivenSettings,
  generationFields,
  generationPartOf,
  readGenerationConfig,
} from "./generation/settings.js";
import { type Blueprint, newBlueprint, PretrainedModel } from "./pretrained.js";

export const GENERATION_FILE = "generation_config.json";

export interface CausalBlueprint extends Blueprint {
  /** Its `generation_config.json`. */
  readonly generation: JsonFile;
}

export function newCausalBlueprint(...args: Parameters<typeof newBlueprint>): CausalBlueprint {
  const blueprint = newBlueprint(...args);
  return { ...blueprint, generation: generationPartOf({ name: args[0], fields: blueprint.fields }) };
}

/** A model with a head that predicts the next token. */
export abstract class GenerativeModel extends PretrainedModel {
  readonly #blueprint: CausalBlueprint;
  #generationConfig: GivenSettings;

  /** @internal */
  constructor(blueprint: CausalBlueprint) {
    super(blueprint);
    this.#blueprint = blueprint;
    this.#generationConfig = readGenerationConfig(blueprint.generation);
  }

  /** Its head, from a hidden state to logits. */
  abstract get outputEmbedding(): nn.Linear;

  /** @internal */
  protected newHead(): nn.Linear {
    const { hiddenSize, vocabSize, tieWordEmbeddings } = this.config;
    // A head that is tied starts with no rows, so that it takes no memory of its own.
    const rows = tieWordEmbeddings ? 0 : vocabSize;
    const head = nn.utils.skipInit(
      () => new nn.Linear(hiddenSize, rows, { bias: false, ...this.#blueprint.placement }),
    );
    return tieWordEmbeddings
      ? Object.assign(head, { outFeatures: vocabSize, weight: this.inputEmbedding.weight })
      : head;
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
        tie_word_embeddings: this.outputEmbedding.weight === this.inputEmbedding.weight,
      },
      [GENERATION_FILE]: generationFields(this.#generationConfig, generation.fields),
    };
  }
}
