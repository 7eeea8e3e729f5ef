// What all models have in common: a config, the checkpoint's names for their parts, first values, and saving.

import * as torch from "../index.js";
import { nn, type Tensor } from "../index.js";
import {
  checkOptions,
  files,
  initialize,
  type JsonObject,
  type Path,
  type Placement,
  WEIGHTS_FILE,
} from "../internal.js";
import { ARCHITECTURES, type ModelType } from "./config/architectures.js";
import { completeConfig, fieldsOf, type ModelConfig } from "./config/config.js";
import { jsonText } from "./config/fields.js";
import { Folder } from "./folder.js";
import type { ForwardOptions, SpeechForwardOptions } from "./inputs.js";
import type { Plan } from "./layers/parts.js";
import { removeShards } from "./shards.js";

/** All that a model is made from, but for the values of its weights. */
export interface Blueprint extends Plan {
  /** Those of `config.json`, which is saved with the ones that nothing here reads. */
  readonly fields: JsonObject;
}

/** That of a new model, from what a program gave to `caller`. */
export function newBlueprint(
  caller: string,
  types: readonly ModelType[],
  given: Partial<ModelConfig>,
  placement: Placement,
): Blueprint {
  checkOptions(caller, placement, ["device", "dtype"]);
  /** Its architecture and sizes. */
  const config = completeConfig(caller, given, types);
  const architecture = ARCHITECTURES[config.modelType];
  return { config, architecture, placement, fields: fieldsOf(config), hasFusedExperts: false, hasPooler: true };
}

/** Moves a module's fields to other names, in the same order. The old names still lead to them, but are not listed. */
function rename(module: nn.Module, names: Readonly<Record<string, string>>): void {
  for (const [key, value] of Object.entries(module)) {
    const name = Object.hasOwn(names, key) ? names[key] : key;
    Reflect.deleteProperty(module, key);
    Reflect.set(module, name, value);
    if (name === key) continue;
    const get = () => Reflect.get(module, name);
    Object.defineProperty(module, key, { get, set: (part) => Reflect.set(module, name, part) });
  }
}

/** A model in transformers' format. Its parameters have the names that its checkpoint has. */
export abstract class PretrainedModel extends nn.Module {
  readonly config: ModelConfig;
  readonly #blueprint: Blueprint;

  /** @internal */
  constructor(blueprint: Blueprint) {
    super();
    this.config = blueprint.config;
    this.#blueprint = blueprint;
  }

  /**
   * Ends a subclass's constructor. Layers are written once, with Llama's names, and get the checkpoint's here.
   * @internal
   */
  protected finish(): void {
    const { partNames } = this.#blueprint.architecture;
    if (partNames) for (const module of this.modules()) rename(module, partNames);
    initialize(this);
  }

  /** The device of its embedding. */
  get device(): torch.Device {
    return this.inputEmbedding.weight.device;
  }

  /** The dtype of its embedding. */
  get dtype(): torch.DType {
    return this.inputEmbedding.weight.dtype;
  }

  /** The most tokens in a text that it is made for. Only a model with rotary embeddings takes more. */
  get maxTokens(): number {
    const { maxPositionEmbeddings, padTokenId } = this.config;
    return maxPositionEmbeddings - (this.#blueprint.architecture.countsFromPadToken ? (padTokenId ?? 0) + 1 : 0);
  }

  /** The table of its tokens. */
  abstract get inputEmbedding(): nn.Embedding;

  /** The last hidden state `[batch, length, hiddenSize]` of `input`, or its logits if the model has a head. */
  abstract override forward(input: Tensor, options?: ForwardOptions | SpeechForwardOptions): Tensor;

  /** Draws all weights anew. */
  resetParameters(): void {
    const { initializerRange, numHiddenLayers } = this.config;
    for (const [name, weight] of Object.entries(this.namedParameters())) {
      // GPT-2 starts with less in what each layer adds to the residual stream.
      const scale = name.endsWith(".c_proj.weight") ? (2 * numHiddenLayers) ** -0.5 : 1;
      if (name.endsWith(".bias")) nn.init.zeros_(weight);
      else if (weight.ndim === 1) nn.init.ones_(weight);
      else nn.init.normal_(weight, 0, initializerRange * scale);
    }
    for (const module of this.modules())
      if (module instanceof nn.Embedding && module.paddingIdx !== null)
        nn.init.zeros_(module.weight.detach().index(module.paddingIdx));
  }

  /** @internal The fields of each JSON file of its folder. */
  protected settingsFiles(): Record<string, JsonObject> {
    const { torch_dtype: _, ...fields } = this.#blueprint.fields;
    const architectures = [`${this.#blueprint.architecture.className}Model`];
    return { "config.json": { ...fields, architectures, dtype: this.dtype } };
  }

  /** Writes its settings and `model.safetensors` into a folder, where transformers can load them too. */
  async savePretrained(path: Path): Promise<void> {
    const [folder, settings] = [new Folder("savePretrained", path), this.settingsFiles()];
    await files.makeFolder(folder.path);
    await torch.saveSafetensors(this.namedParameters(), folder.file(WEIGHTS_FILE));
    for (const [name, fields] of Object.entries(settings))
      await files.replace(folder.file(name), [new TextEncoder().encode(`${jsonText(fields)}\n`)]);
    await removeShards(folder);
  }
}
