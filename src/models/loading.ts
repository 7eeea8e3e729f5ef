// From a folder to a model.

import type { Device, DType } from "../index.js";
import { nn } from "../index.js";
import type { Path } from "../internal.js";
import { checkOptions, describe, isFloat, refuse, targetDevice, UsageTypeError } from "../internal.js";
import type { CausalLM } from "./causal-lm.js";
import { ARCHITECTURES, type ModelType } from "./config/architectures.js";
import { readConfig, spellingOf } from "./config/config.js";
import { FieldReader } from "./config/fields.js";
import { FOLDER_OPTIONS, Folder, type FolderOptions } from "./folder.js";
import {
  checkGenerationConfig,
  type GenerationConfig,
  generationFields,
  generationPartOf,
  readGenerationConfig,
} from "./generation/settings.js";
import { type CausalBlueprint, GENERATION_FILE } from "./generative.js";
import type { Blueprint, PretrainedModel } from "./pretrained.js";
import { EMBEDDING, findName, loadWeights, requireFit, tie, withModelNames } from "./weights.js";

/** Options of `fromPretrained` for any model. */
export interface PretrainedOptions extends FolderOptions {
  readonly device?: Device;
  /** What the weights are cast to. They stay as they are stored if this is left out. */
  readonly dtype?: DType;
}

/** Options of `fromPretrained` for a model that generates text. */
export interface CausalLMOptions extends PretrainedOptions {
  /** Replaces the folder's `generation_config.json`. */
  readonly generationConfig?: GenerationConfig;
}

/** Checks the options of `fromPretrained`, which may have `others` too, before anything is downloaded. */
export async function openFolder(path: Path, options: PretrainedOptions, ...others: string[]): Promise<Folder> {
  checkOptions("fromPretrained", options, ["device", "dtype", ...FOLDER_OPTIONS, ...others]);
  if (options.dtype !== undefined && !isFloat(options.dtype))
    throw new UsageTypeError(
      `fromPretrained: dtype must be a float type such as "float32", but is ${describe(options.dtype)}`,
    );
  await targetDevice(options);
  return Folder.open("fromPretrained", path, options);
}

interface Wanted<Model> {
  readonly types: readonly ModelType[];
  readonly hasHead: boolean;
  make(blueprint: Blueprint): Model;
}

/** The model comes in `eval` mode. */
export async function loadModel<Model extends PretrainedModel>(
  folder: Folder,
  options: PretrainedOptions,
  { types, hasHead, make }: Wanted<Model>,
): Promise<Model> {
  const file = await folder.readJson("config.json");
  const stated = readConfig(file, types);
  const { partNames, ...architecture } = ARCHITECTURES[stated.modelType];
  const checkpoint = withModelNames(await folder.openCheckpoint(), architecture.prefix, hasHead);
  const [tiedName, head] = architecture.tiedNames ?? [
    `${architecture.prefix}.${partNames?.embed_tokens ?? "embed_tokens"}.weight`,
  ];
  const tieWordEmbeddings = stated.tieWordEmbeddings && (!hasHead || (await tie(checkpoint, tiedName, head)));
  const embedding = findName(checkpoint, EMBEDDING) ?? refuse(folder, "the weights have no embedding of the tokens");
  requireFit(new FieldReader(file, spellingOf(stated.modelType)), stated, checkpoint);

  const stored = checkpoint.get(embedding)?.dtype;
  const hasFusedExperts = findName(checkpoint, /\.experts\.gate_up_proj$/) !== undefined;
  const blueprint = {
    config: Object.freeze({ ...stated, tieWordEmbeddings }),
    fields: file.fields,
    // A Mixtral with fused experts has the usual names throughout.
    architecture: hasFusedExperts ? architecture : { ...architecture, partNames },
    placement: {
      device: await targetDevice(options),
      dtype: options.dtype ?? (stored && isFloat(stored) ? stored : null),
    },
    hasFusedExperts,
    hasPooler: findName(checkpoint, /^pooler\./) !== undefined,
  };
  const model = nn.utils.skipInit(() => make(blueprint));
  await loadWeights(model, checkpoint, folder, options.onProgress);
  return model.eval();
}

export async function loadCausalLM<Model extends CausalLM>(
  path: Path,
  options: CausalLMOptions,
  types: readonly ModelType[],
  make: (blueprint: CausalBlueprint) => Model,
): Promise<Model> {
  const folder = await openFolder(path, options, "generationConfig");
  const file = await folder.readJson("config.json");
  const generation = options.generationConfig
    ? { name: "generationConfig", fields: generationFields(checkGenerationConfig(options.generationConfig), {}) }
    : ((await folder.findJson(GENERATION_FILE)) ?? generationPartOf(file));
  // Refusals come before the weights are downloaded, and that of the model before that of its settings.
  readConfig(file, types);
  readGenerationConfig(generation);
  return loadModel(folder, options, { types, hasHead: true, make: (blueprint) => make({ ...blueprint, generation }) });
}
