import * as torch from "../../index.js";
import { nn, type SymInt, type Tensor } from "../../index.js";
import { type Path, param, positiveCount, pure, readSettings, refuse } from "../../internal.js";
import { loadWithoutHead } from "../auto.js";
import { FieldReader, positive } from "../config/fields.js";
import type { ForwardOptions } from "../inputs.js";
import { openFolder, type PretrainedOptions } from "../loading.js";
import type { PretrainedModel } from "../pretrained.js";
import { Tokenizer } from "../tokenizer/tokenizer.js";
import { type Recipe, readRecipe, type Step, widthAfter } from "./modules.js";
import { POOLING_MODES, type Pooling, type PoolingMode, pool } from "./pooling.js";

/** Options of `SentenceTransformer.fromPretrained`. */
export interface SentenceTransformerOptions extends PretrainedOptions {
  /** Replaces the folder's pooling. A folder without `modules.json` needs it. */
  readonly pooling?: PoolingMode | readonly PoolingMode[];
}

/** Options of `SentenceTransformer#encode`. */
export interface EmbeddingOptions {
  /** How many texts go through the model at once; 32 by default. */
  readonly batchSize?: number;
  /** Goes before each text, in place of the folder's default prompt. */
  readonly prompt?: string;
  /** The same, as one of `prompts`. */
  readonly promptName?: string;
  /** Scales each vector to length 1, whether the folder asks for that or not. */
  readonly normalizeEmbeddings?: boolean;
}

/** Turns texts into vectors, as the Python package sentence-transformers does with the same folder. */
export class SentenceTransformer extends nn.Module {
  /** Longer texts are cut to this many tokens. */
  maxSeqLength: number;
  readonly #recipe: Recipe;
  readonly #embed = torch.jit(
    pure((ids: Tensor, attentionMask: Tensor, skipped: SymInt) =>
      torch.noGrad(() => this.#vectorsOf(ids, { attentionMask }, skipped)),
    ),
    { dynamic: true },
  );

  private constructor(
    /** The model that gives each token a vector. */
    readonly transformer: PretrainedModel,
    /** What turns its texts into tokens. */
    readonly tokenizer: Tokenizer,
    readonly pooling: Pooling,
    /** What follows the pooling. */
    readonly steps: readonly Step[],
    /** How many elements a vector has. */
    readonly dimension: number,
    recipe: Recipe,
  ) {
    super();
    this.maxSeqLength = Math.min(recipe.maxSeqLength ?? Infinity, transformer.maxTokens);
    this.#recipe = recipe;
  }

  /** Loads a sentence-transformers folder, or a model of the hub by its name. The model is in `eval` mode. */
  static async fromPretrained(
    folderOrId: Path,
    options: SentenceTransformerOptions = {},
  ): Promise<SentenceTransformer> {
    const root = await openFolder(folderOrId, options, "pooling");
    const { pooling: modes } = readSettings(
      "fromPretrained",
      [POOLING_MODES("pooling").or(null)],
      [{ pooling: options.pooling }],
    );
    const recipe = await readRecipe(root);
    const pooling = modes ? { includePrompt: true, ...recipe.pooling, modes } : recipe.pooling;
    if (!pooling) refuse(root, 'the folder has no modules.json, so give the option pooling, such as "mean"');

    const folder = recipe.path ? root.subfolder(recipe.path) : root;
    const limits = await folder.findJson("tokenizer_config.json");
    const maxSeqLength =
      recipe.maxSeqLength ?? (limits && new FieldReader(limits).read("modelMaxLength", positive, null)) ?? null;
    const tokenizer = await Tokenizer.fromFolder(folder);
    const model = await loadWithoutHead(folder, options);

    const steps: Step[] = [];
    let width = model.config.hiddenSize * pooling.modes.length;
    for (const make of recipe.steps) {
      const step = await make(width, { device: model.device, dtype: model.dtype });
      steps.push(step);
      width = widthAfter(step, width);
    }
    const dimension = Math.min(width, recipe.truncateDim ?? width);
    return new SentenceTransformer(model, tokenizer, pooling, steps, dimension, { ...recipe, maxSeqLength }).eval();
  }

  /** The folder's prompts by name, such as one for queries. */
  get prompts(): Readonly<Record<string, string>> {
    return this.#recipe.prompts;
  }

  #vectorsOf(ids: Tensor, options: ForwardOptions, skipped: SymInt): Tensor {
    const hidden = this.transformer.forward(ids, options);
    const isToken = (options.attentionMask?.to(ids.device) ?? torch.onesLike(ids)).ne(0);
    const pooled = pool(hidden, isToken, this.pooling.modes, skipped);
    return this.steps.reduce((x, step) => step.forward(x), pooled).narrow(1, 0, this.dimension);
  }

  /** The vectors `[batch, dimension]` of `ids`, `int64[batch, length]`, with gradients. */
  override forward(ids: Tensor, options: ForwardOptions = {}): Tensor {
    return this.#vectorsOf(ids, options, torch.symInt(0));
  }

  /** How many tokens at the start of each text the pooling leaves out. */
  #skippedBy(prompt: string): number {
    if (this.pooling.includePrompt || prompt === "") return 0;
    const tokens = this.tokenizer.encode(prompt, { maxLength: this.maxSeqLength });
    const endsInSpecialToken = this.tokenizer.decode(tokens.slice(-1)) === "";
    return tokens.length - Number(endsInSpecialToken);
  }

  /** The vectors `[texts, dimension]` of `texts`, or `[dimension]` for one string. Dropout follows `training`. */
  encode(texts: string | readonly string[], options: EmbeddingOptions = {}): Tensor {
    const signature = [
      param.oneOrMore(param.text)("texts"),
      positiveCount("batchSize").or(32),
      param.text("prompt").or(null),
      param
        .choice(...Object.keys(this.prompts))("promptName")
        .or(null),
      param.flag("normalizeEmbeddings").or(false),
    ] as const;
    const { batchSize, promptName, ...settings } = readSettings("encode", signature, [texts, options]);
    const cased = (text: string) => (this.#recipe.doLowerCase ? text.toLowerCase() : text);
    const prompt = cased(
      settings.prompt ?? (promptName === null ? this.#recipe.defaultPrompt : this.prompts[promptName]),
    );
    const [{ device, dtype }, skipped] = [this.transformer, torch.symInt(this.#skippedBy(prompt))];

    // Texts of like lengths need little padding.
    const order = [...settings.texts.keys()].sort((a, b) => settings.texts[b].length - settings.texts[a].length);
    const vectors = torch.empty([order.length, this.dimension], { device, dtype });
    for (let start = 0; start < order.length; start += batchSize) {
      const rows = order.slice(start, start + batchSize);
      const batch = rows.map((row) => prompt + cased(settings.texts[row]));
      const layout = { paddingSide: "right", maxLength: this.maxSeqLength, device } as const;
      const { ids, attentionMask } = this.tokenizer.encodeBatch(batch, layout);
      vectors.indexPut_([rows], this.#embed(ids, attentionMask, skipped));
    }
    const scaled = settings.normalizeEmbeddings ? nn.functional.normalize(vectors, 2, 1) : vectors;
    return typeof texts === "string" ? scaled.select(0, 0) : scaled;
  }
}
