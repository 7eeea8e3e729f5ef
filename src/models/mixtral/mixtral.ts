import * as torch from "../../index.js";
import { nn, Tensor } from "../../index.js";
import {
  type Checkpoint,
  checkOptions,
  describe,
  files,
  initialize,
  isFloat,
  type Path,
  type Placement,
  readTensor,
  refuse,
  targetDevice,
  WEIGHTS_FILE,
} from "../../internal.js";
import { FOLDER_OPTIONS, Folder, type FolderOptions } from "../folder.js";
import { type GenerateOptions, Generation, type StreamOptions } from "../generation.js";
import { loadWeights } from "../weights.js";
import { completeConfig, configText, type MixtralConfig, readConfig, snakeCase } from "./config.js";
import { Decoder, projection } from "./layers.js";

export interface PretrainedOptions extends Omit<torch.LoadSafetensorsOptions, "onProgress">, FolderOptions {
  /** What the weights are cast to. They stay as they are stored if this is left out. */
  readonly dtype?: torch.DType;
}

const EMBEDDING = "model.embed_tokens.weight";
const HEAD = "lm_head.weight";

/** Compares the sizes that a model takes its memory by with the weights, before any is taken. */
function requireFit(folder: Folder, config: MixtralConfig, checkpoint: Checkpoint): void {
  const shapeOf = (name: string) =>
    checkpoint.get(name)?.shape ?? refuse({ name: folder.path }, `the weights have no ${name}`);
  if (checkpoint.has("model.layers.0.mlp.experts.gate_up_proj"))
    refuse(
      { name: folder.path },
      "its experts are fused into one tensor; save it from transformers with save_original_format=True",
    );
  const layers = [...checkpoint.keys()].filter((name) => name.endsWith(".input_layernorm.weight"));
  const stored = {
    vocabSize: shapeOf(EMBEDDING)[0],
    hiddenSize: shapeOf(EMBEDDING)[1],
    numHiddenLayers: layers.length,
    numLocalExperts: shapeOf("model.layers.0.block_sparse_moe.gate.weight")[0],
    intermediateSize: shapeOf("model.layers.0.block_sparse_moe.experts.0.w1.weight")[0],
    numAttentionHeads: shapeOf("model.layers.0.self_attn.q_proj.weight")[0] / config.headDim,
    numKeyValueHeads: shapeOf("model.layers.0.self_attn.k_proj.weight")[0] / config.headDim,
  };
  for (const [name, size] of Object.entries(stored) as [keyof typeof stored, number][]) {
    const given = `${snakeCase(name)} is ${config[name]}${name.endsWith("Heads") ? ` and head_dim ${config.headDim}` : ""}`;
    if (size !== config[name])
      refuse({ name: folder.file("config.json") }, `${given}, but the weights are for ${size}`);
  }
}

async function hasOwnHead(checkpoint: Checkpoint): Promise<boolean> {
  const [embedding, head] = [checkpoint.get(EMBEDDING), checkpoint.get(HEAD)];
  if (!embedding || !head) return false;
  using first = await readTensor(embedding, "cpu");
  using second = await readTensor(head, "cpu");
  return !first.equal(second);
}

/** Mixtral, a language model whose layers send each token to a few of several experts. */
export class Mixtral extends nn.Module {
  readonly config: MixtralConfig;
  readonly model: Decoder;
  readonly lm_head: nn.Linear;
  readonly #generation: Generation;

  /** A model with random weights, to be trained. */
  constructor(config: Partial<MixtralConfig> = {}, placement: Placement = {}) {
    super();
    checkOptions("Mixtral", placement, ["device", "dtype"]);
    this.config = completeConfig(config);
    const { hiddenSize, vocabSize, tieWordEmbeddings, numHiddenLayers, numKeyValueHeads, headDim } = this.config;
    this.model = nn.utils.skipInit(() => new Decoder(this.config, placement));
    this.lm_head = nn.utils.skipInit(() => projection(hiddenSize, vocabSize, placement));
    if (tieWordEmbeddings) this.lm_head.weight = this.model.embed_tokens.weight;
    this.#generation = new Generation({
      defaults: this.config,
      lastLogits: (ids, past) => this.lm_head.forward(this.model.forward(ids, past).select(1, -1)),
      newCache: (batch, capacity) =>
        Array.from({ length: numHiddenLayers }, () =>
          ["keys", "values"].map(() => this.lm_head.weight.newEmpty([batch, numKeyValueHeads, capacity, headDim])),
        ),
      device: () => this.lm_head.weight.device,
    });
    initialize(this);
  }

  /** Loads a Hugging Face folder, with its weights in one safetensors file or in shards. The model is in `eval` mode. */
  static async fromPretrained(path: Path, options: PretrainedOptions = {}): Promise<Mixtral> {
    checkOptions("fromPretrained", options, ["device", "dtype", ...FOLDER_OPTIONS]);
    if (options.dtype !== undefined && !isFloat(options.dtype))
      throw new TypeError(
        `fromPretrained: dtype must be a float type such as "float32", but is ${describe(options.dtype)}`,
      );
    const [device, folder] = [targetDevice(options), await Folder.open("fromPretrained", path, options)];
    const stated = readConfig(await folder.readJson("config.json"), await folder.findJson("generation_config.json"));
    const checkpoint = await folder.openCheckpoint();
    // As in transformers, two weights that differ are not tied, whatever the config says.
    const config = { ...stated, tieWordEmbeddings: stated.tieWordEmbeddings && !(await hasOwnHead(checkpoint)) };
    // Of two tied weights either may have been left out.
    const tied = config.tieWordEmbeddings && (checkpoint.get(EMBEDDING) ?? checkpoint.get(HEAD));
    if (tied) checkpoint.set(EMBEDDING, tied).delete(HEAD);
    for (const name of checkpoint.keys()) if (name.endsWith(".rotary_emb.inv_freq")) checkpoint.delete(name);
    requireFit(folder, config, checkpoint);

    const dtype = options.dtype ?? checkpoint.get(EMBEDDING)?.dtype;
    const model = nn.utils.skipInit(() => new Mixtral(config, { device, dtype }));
    await loadWeights(model, checkpoint, folder.path, options.onProgress);
    return model.eval();
  }

  /** Writes `config.json` and `model.safetensors` into a folder, where transformers can load them too. */
  async savePretrained(path: Path): Promise<void> {
    const folder = new Folder("savePretrained", path);
    await files.makeFolder(folder.path);
    await torch.saveSafetensors(this.namedParameters(), folder.file(WEIGHTS_FILE));
    const text = configText(this.config, this.lm_head.weight.dtype);
    await files.replace(folder.file("config.json"), [new TextEncoder().encode(text)]);
  }

  /** Draws all weights anew. */
  resetParameters(): void {
    for (const weight of this.parameters()) {
      if (weight.ndim === 1) nn.init.ones_(weight);
      else nn.init.normal_(weight, 0, this.config.initializerRange);
    }
  }

  /** The logits `[batch, length, vocabSize]` of the token that follows each of `ids`, `int64[batch, length]`. */
  override forward(ids: Tensor): Tensor {
    if (!(ids instanceof Tensor) || ids.ndim !== 2)
      throw new TypeError(`Mixtral: ids must be an int64 tensor [batch, length], but got ${describe(ids)}`);
    return this.lm_head.forward(this.model.forward(ids));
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
