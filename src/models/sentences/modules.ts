// The steps that a sentence-transformers folder lists in `modules.json`, and its settings.

import { nn, type Tensor } from "../../index.js";
import {
  type Checkpoint,
  isInsideFolder,
  isPlainObject,
  openCheckpointIn,
  type Placement,
  param,
  positiveCount,
  quote,
  readJsonValue,
  refuse,
} from "../../internal.js";
import { ACTIVATIONS, type Activation } from "../config/activations.js";
import { FieldReader } from "../config/fields.js";
import type { Folder } from "../folder.js";
import { loadWeights } from "../weights.js";
import { type Pooling, readPooling } from "./pooling.js";

/** PyTorch's classes. */
const DENSE_ACTIVATIONS: Readonly<Record<string, Activation>> = {
  Identity: "linear",
  Tanh: "tanh",
  ReLU: "relu",
  GELU: "gelu",
  SiLU: "silu",
  Sigmoid: "sigmoid",
};

const DENSE_ACTIVATION = param.kind<string, Activation>(
  `one of torch.nn's ${Object.keys(DENSE_ACTIVATIONS).join(", ")}`,
  (given) =>
    Object.entries(DENSE_ACTIVATIONS).find(
      ([name]) => /^torch\.nn\.(?:\w+\.)*(\w+)$/.exec(`${given}`)?.[1] === name,
    )?.[1],
);

/** A linear layer and an activation, applied to a text's vector. */
class Dense extends nn.Module {
  constructor(
    readonly linear: nn.Linear,
    readonly activation: Activation,
  ) {
    super();
  }

  override forward(x: Tensor): Tensor {
    return ACTIVATIONS[this.activation](this.linear.forward(x));
  }
}

/** Scales a text's vector to a length of 1. */
class Normalize extends nn.Module {
  override forward(x: Tensor): Tensor {
    return nn.functional.normalize(x, 2, -1);
  }
}

/** What is done to a text's vector after pooling. */
export type Step = Dense | Normalize;

/** Makes a step for vectors of `width` elements, once the model has shown where its weights go. */
type StepMaker = (width: number, placement: Placement) => Promise<Step>;

export const widthAfter = (step: Step, width: number): number =>
  step instanceof Dense ? step.linear.outFeatures : width;

const ON_SENTENCES = { moduleInputName: ["sentence_embedding"], moduleOutputName: ["sentence_embedding"] };

function denseMaker(reader: FieldReader, checkpoint: Checkpoint): StepMaker {
  reader.requireNeutral({ ...ON_SENTENCES, useResidual: [false] });
  const [outFeatures, bias] = [reader.read("outFeatures", positiveCount), reader.read("bias", param.flag, true)];
  const activation = reader.read("activationFunction", DENSE_ACTIVATION, "tanh" as const);
  const stored = checkpoint.get("linear.weight")?.shape[0];
  if (outFeatures !== stored) reader.reject("outFeatures", `${stored ?? 0}, as its weights are`);
  return async (width, placement) => {
    if (reader.read("inFeatures", positiveCount) !== width)
      reader.reject("inFeatures", `${width}, the width before it`);
    const linear = nn.utils.skipInit(() => new nn.Linear(width, outFeatures, { bias, ...placement }));
    const dense = new Dense(linear, activation);
    await loadWeights(dense, checkpoint, reader.source);
    return dense;
  };
}

/** What a folder says of turning texts into vectors. */
export interface Recipe {
  /** The folder of the model and its tokenizer, within this one. */
  readonly path: string;
  readonly maxSeqLength: number | null;
  readonly doLowerCase: boolean;
  readonly prompts: Readonly<Record<string, string>>;
  readonly defaultPrompt: string;
  readonly truncateDim: number | null;
  readonly pooling: Pooling | null;
  readonly steps: readonly StepMaker[];
}

const inside = (path: string, name: string): string => (path ? `${path}/${name}` : name);

const optional = async (folder: Folder, name: string): Promise<FieldReader> =>
  new FieldReader((await folder.findJson(name)) ?? { name, fields: {} });

/** The class and the folder of each module: a Transformer, a Pooling, and any of the others. */
async function readModules(folder: Folder): Promise<{ type: string; path: string }[]> {
  const source = await folder.find("modules.json");
  if (!source) return [];
  const listed = await readJsonValue(source);
  if (!Array.isArray(listed) || listed.length < 2 || !listed.every(isPlainObject))
    refuse(source, `the file must list a Transformer and a Pooling, but is ${quote(listed)}`);
  return listed.map((fields, i) => {
    const reader = new FieldReader({ name: source.name, fields }, undefined, `[${i}].`);
    const types = [["Transformer"], ["Pooling"]][i] ?? ["Dense", "Normalize"];
    const type = /^sentence_transformers\.(?:\w+\.)*(\w+)$/.exec(reader.read("type", param.text))?.[1] ?? "";
    if (!types.includes(type)) reader.reject("type", `the ${types.join(" or ")} of sentence_transformers`);
    const path = reader.read("path", param.text, "");
    return path === "" || isInsideFolder(path) ? { type, path } : reader.reject("path", "a folder within this one");
  });
}

async function readStep(folder: Folder, type: string, path: string): Promise<StepMaker> {
  const config = inside(path, "config.json");
  if (type === "Normalize") {
    (await optional(folder, config)).requireNeutral(ON_SENTENCES);
    return async () => new Normalize();
  }
  const reader = new FieldReader(await folder.readJson(config));
  const weights = { name: folder.file(path), find: (name: string) => folder.find(inside(path, name)) };
  return denseMaker(reader, await openCheckpointIn(weights));
}

export async function readRecipe(folder: Folder): Promise<Recipe> {
  const [{ path } = { path: "" }, pooling, ...later] = await readModules(folder);
  const model = await optional(folder, inside(path, "sentence_bert_config.json"));
  model.requireNeutral({
    transformerTask: ["feature-extraction"],
    moduleOutputName: ["token_embeddings"],
    ...Object.fromEntries(
      [
        "modelArgs",
        "tokenizerArgs",
        "configArgs",
        "modelKwargs",
        "processorKwargs",
        "configKwargs",
        "processingKwargs",
      ].map((name) => [name, [{}]]),
    ),
  });
  model.within("modalityConfig").requireNeutral({ message: [] });
  const whole = await optional(folder, "config_sentence_transformers.json");
  whole.requireNeutral({ modelType: ["SentenceTransformer"] });
  const named = new FieldReader(whole.within("prompts").source, (name) => [name], "prompts.");
  const prompts = Object.fromEntries(
    Object.keys(named.source.fields).map((name) => [name, named.read(name, param.text, "")]),
  );
  const defaultName = whole.read("defaultPromptName", param.choice(...Object.keys(prompts)), null);
  const steps: StepMaker[] = [];
  for (const step of later) steps.push(await readStep(folder, step.type, step.path));
  return {
    path,
    maxSeqLength: model.read("maxSeqLength", positiveCount, null),
    doLowerCase: model.read("doLowerCase", param.flag, false),
    prompts: Object.freeze(prompts),
    defaultPrompt: defaultName === null ? "" : prompts[defaultName],
    truncateDim: whole.read("truncateDim", positiveCount, null),
    pooling: pooling ? readPooling(new FieldReader(await folder.readJson(inside(pooling.path, "config.json")))) : null,
    steps,
  };
}
