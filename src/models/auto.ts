// The ways to get a model.

import type { Path, Placement } from "../internal.js";
import { CausalLM } from "./causal-lm.js";
import { CAUSAL_TYPES, type ModelType, TEXT_TYPES } from "./config/architectures.js";
import type { ModelConfig } from "./config/config.js";
import { Decoder } from "./decoder.js";
import { Encoder } from "./encoder.js";
import type { Folder } from "./folder.js";
import { type CausalBlueprint, newCausalBlueprint } from "./generative.js";
import { type CausalLMOptions, loadCausalLM, loadModel, openFolder, type PretrainedOptions } from "./loading.js";
import { type Blueprint, newBlueprint } from "./pretrained.js";

/** A config whose missing fields take their architecture's defaults. */
type NewConfig = Partial<ModelConfig> & { readonly modelType: ModelType };

const withoutHead = (blueprint: Blueprint): Decoder | Encoder =>
  blueprint.architecture.causalClassName ? new Decoder(blueprint) : new Encoder(blueprint);

export const loadWithoutHead = (folder: Folder, options: PretrainedOptions): Promise<Decoder | Encoder> =>
  loadModel(folder, options, { types: TEXT_TYPES, hasHead: false, make: withoutHead });

/** Models without a head, whose `forward` gives the last hidden state. */
export const AutoModel = {
  /** Loads a Hugging Face folder, or a model of the hub by its name. The model is in `eval` mode. */
  async fromPretrained(folderOrId: Path, options: PretrainedOptions = {}): Promise<Decoder | Encoder> {
    return loadWithoutHead(await openFolder(folderOrId, options), options);
  },

  /** A model with random weights, to be trained. */
  fromConfig(config: NewConfig, placement: Placement = {}): Decoder | Encoder {
    return withoutHead(newBlueprint("fromConfig", TEXT_TYPES, config, placement));
  },
};

/** Models that predict the next token, and generate. */
export const AutoModelForCausalLM = {
  /** Loads a Hugging Face folder, or a model of the hub by its name. The model is in `eval` mode. */
  fromPretrained(folderOrId: Path, options: CausalLMOptions = {}): Promise<CausalLM> {
    return loadCausalLM(folderOrId, options, CAUSAL_TYPES, (blueprint) => new CausalLM(blueprint));
  },

  /** A model with random weights, to be trained. */
  fromConfig(config: NewConfig, placement: Placement = {}): CausalLM {
    return new CausalLM(newCausalBlueprint("fromConfig", CAUSAL_TYPES, config, placement));
  },
};

/** The settings that every Mixtral has, and other architectures may lack. */
type MixtralField =
  | "numKeyValueHeads"
  | "headDim"
  | "numLocalExperts"
  | "numExpertsPerTok"
  | "slidingWindow"
  | "ropeTheta"
  | "rmsNormEps"
  | "routerJitterNoise";

/** The defaults are those of Mixtral-8x7B. */
export type MixtralConfig = ModelConfig & Required<Pick<ModelConfig, MixtralField>>;

/** Mixtral, a language model whose layers send each token to a few of several experts. */
export class Mixtral extends CausalLM {
  declare readonly config: MixtralConfig;

  /** A model with random weights, to be trained. */
  constructor(config?: Partial<MixtralConfig>, placement?: Placement);
  /** @internal */
  constructor(config: undefined, placement: undefined, loaded: CausalBlueprint);
  constructor(config: Partial<MixtralConfig> = {}, placement: Placement = {}, loaded?: CausalBlueprint) {
    super(loaded ?? newCausalBlueprint("Mixtral", ["mixtral"], config, placement));
  }

  /** Loads a Hugging Face folder, or a model of the hub by its name. The model is in `eval` mode. */
  static fromPretrained(folderOrId: Path, options: CausalLMOptions = {}): Promise<Mixtral> {
    return loadCausalLM(folderOrId, options, ["mixtral"], (loaded) => new Mixtral(undefined, undefined, loaded));
  }
}
