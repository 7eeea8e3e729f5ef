import * as torch from "../../index.js";
import { Tensor } from "../../index.js";
import {
  checkOptions,
  describe,
  type JsonObject,
  type Path,
  param,
  positiveCount,
  readSettings,
  refuse,
  type Settings,
  UsageRangeError,
  UsageTypeError,
} from "../../internal.js";
import { FOLDER_OPTIONS, Folder, type FolderOptions, type JsonFile } from "../folder.js";
import { CHAT_OPTIONS, type ChatOptions, ChatTemplates, type Message } from "./chat.js";
import { readTokenizerConfig, type Side, type TokenizerConfig } from "./config.js";
import { buildPipeline, type Pipeline } from "./pipeline.js";
import { TextStream } from "./stream.js";

/** How a text becomes tokens. */
export interface EncodeOptions {
  /** `false` leaves out the special tokens that the model expects around a text. */
  readonly addSpecialTokens?: boolean;
  /** The most tokens to give. A longer text is cut, and keeps the special tokens around it. */
  readonly maxLength?: number;
  /** The end that is cut off: the folder's, or else `"right"`. */
  readonly truncationSide?: Side;
}

/** How texts become a batch. */
export interface EncodeBatchOptions extends EncodeOptions {
  /** The end that shorter texts are padded at: the folder's, or else `"right"`. */
  readonly paddingSide?: Side;
  readonly device?: torch.Device;
}

/** Texts as `int64[batch, length]`. */
export interface EncodedBatch {
  readonly ids: Tensor;
  /** 0 for padding, and 1 elsewhere. */
  readonly attentionMask: Tensor;
}

/** How tokens become text. */
export interface DecodeOptions {
  /** `false` keeps the special tokens. */
  readonly skipSpecialTokens?: boolean;
}

/** The ids of the tokens of one text. */
type Tokens = Tensor | Iterable<number | bigint>;

const side = param.choice("left", "right");
const ENCODE_OPTIONS = [
  param.flag("addSpecialTokens").or(true),
  positiveCount("maxLength").or(null),
  side("truncationSide").or(null),
] as const;
const BATCH_OPTIONS = [...ENCODE_OPTIONS, side("paddingSide").or(null), param.device("device").or(null)] as const;
const DECODE_OPTIONS = [param.flag("skipSpecialTokens").or(true)] as const;

/** What tokenizers were saved as before there was `tokenizer.json`. */
const OLDER_FILES = ["tokenizer.model", "sentencepiece.bpe.model", "spiece.model", "vocab.json", "vocab.txt"];

async function readMainFile(folder: Folder): Promise<JsonFile> {
  const main = await folder.findJson("tokenizer.json");
  if (main) return main;
  for (const name of OLDER_FILES)
    if (await folder.find(name))
      refuse(
        folder,
        `the folder has no tokenizer.json, but only the older ${name}. Convert it once in Python, with transformers ` +
          "and sentencepiece installed: AutoTokenizer.from_pretrained(name_or_folder).save_pretrained(folder)",
      );
  return refuse(folder, "the folder has no tokenizer.json");
}

function idsOf(caller: string, tokens: Tokens): number[] {
  const given = tokens instanceof Tensor ? tokens.data() : tokens;
  if (typeof given !== "object" || !(given?.[Symbol.iterator] instanceof Function))
    throw new UsageTypeError(`${caller}: expected a list or a tensor of tokens, but got ${describe(tokens)}`);
  return Array.from<number | bigint, number>(given, (token) => {
    if (typeof token === "bigint" || Number.isInteger(token)) return Number(token);
    throw new UsageTypeError(`${caller}: a token is a whole number, but got ${describe(token)}`);
  });
}

/** Turns text into a model's tokens and back. */
export class Tokenizer {
  /** The token that starts a text, if there is one. */
  readonly bosTokenId: number | null;
  /** The token that ends a text, if there is one. */
  readonly eosTokenId: number | null;
  /** The token for padding, if there is one. */
  readonly padTokenId: number | null;
  readonly #pipeline: Pipeline;
  readonly #templates: ChatTemplates;
  readonly #special: ReadonlySet<number>;
  /** The special tokens before a text, and those after it. */
  readonly #frame: readonly [number[], number[]];
  readonly #paddingSide: Side;
  readonly #truncationSide: Side;

  private constructor(file: JsonObject, config: TokenizerConfig, pipeline: Pipeline, templates: ChatTemplates) {
    const idOf = (token: string) => pipeline.token_to_id(token) ?? null;
    const { padding, truncation } = file as Record<string, JsonObject | null | undefined>;
    const sideOf = (setting?: JsonObject | null) => (setting?.direction === "Left" ? "left" : "right");
    this.#pipeline = pipeline;
    this.#templates = templates;
    this.bosTokenId = idOf(config.named.bos_token);
    this.eosTokenId = idOf(config.named.eos_token);
    this.padTokenId = idOf(config.named.pad_token ?? padding?.pad_token);
    this.#paddingSide = config.paddingSide ?? sideOf(padding);
    this.#truncationSide = config.truncationSide ?? sideOf(truncation);
    const added = [...pipeline.get_added_tokens_decoder().values()];
    this.#special = new Set(added.filter((token) => token.special).map((token) => token.id));

    // No token is empty, so that one stands for the text.
    const framed = pipeline.post_processor?.post_process([""], null, true).tokens ?? [""];
    const ids = (tokens: string[]) => tokens.flatMap((token) => idOf(token) ?? []);
    this.#frame = [ids(framed.slice(0, framed.indexOf(""))), ids(framed.slice(framed.indexOf("") + 1))];
  }

  /** Reads the `tokenizer.json` of a folder or of a model on the hub, with its settings and chat templates. */
  static async fromPretrained(folderOrId: Path, options: FolderOptions = {}): Promise<Tokenizer> {
    checkOptions("Tokenizer.fromPretrained", options, FOLDER_OPTIONS);
    return Tokenizer.fromFolder(await Folder.open("Tokenizer.fromPretrained", folderOrId, options));
  }

  /** @internal */
  static async fromFolder(folder: Folder): Promise<Tokenizer> {
    const config = await readTokenizerConfig(folder);
    const templates = await ChatTemplates.read(folder, config);
    const main = await folder.finish(readMainFile(folder));
    try {
      return new Tokenizer(main.fields, config, await buildPipeline(main.fields, config), templates);
    } catch (error) {
      return refuse(main, `this is no tokenizer that can be used: ${(error as Error).message}`);
    }
  }

  /** The tokens of `text`, with the special ones that the model expects around it. */
  encode(text: string, options: EncodeOptions = {}): number[] {
    if (typeof text !== "string") throw new UsageTypeError(`encode takes a string, but got ${typeof text}`);
    return this.#encode(text, readSettings("encode", ENCODE_OPTIONS, [options]));
  }

  /** The tokens of `texts`, padded to the longest with the pad token, or else the end token, or else 0. */
  encodeBatch(texts: readonly string[], options: EncodeBatchOptions = {}): EncodedBatch {
    const strings = param.listOf(param.text)("texts");
    const { paddingSide, device, ...settings } = readSettings(
      "encodeBatch",
      [strings, ...BATCH_OPTIONS],
      [texts, options],
    );
    const rows = settings.texts.map((text) => this.#encode(text, settings));
    const length = rows.reduce((most, row) => Math.max(most, row.length), 0);
    const padded = (rows: number[][], pad: number) => {
      const values = rows.flatMap((row) => {
        const padding = new Array<number>(length - row.length).fill(pad);
        return (paddingSide ?? this.#paddingSide) === "left" ? padding.concat(row) : row.concat(padding);
      });
      return torch.tensor(values, { dtype: "int64", device: device ?? undefined }).view([rows.length, length]);
    };
    const masks = rows.map((row) => row.map(() => 1));
    return { ids: padded(rows, this.padTokenId ?? this.eosTokenId ?? 0), attentionMask: padded(masks, 0) };
  }

  /** The tokens of a conversation, as the model's chat template writes it. No special tokens are added to those. */
  applyChatTemplate(messages: readonly Message[], options?: ChatOptions & { readonly tokenize?: true }): number[];
  applyChatTemplate(messages: readonly Message[], options: ChatOptions & { readonly tokenize: false }): string;
  applyChatTemplate(messages: readonly Message[], options: ChatOptions = {}): number[] | string {
    const { tokenize, ...settings } = readSettings("applyChatTemplate", CHAT_OPTIONS, [options]);
    const text = this.#templates.render(messages, settings);
    return tokenize ? this.encode(text, { addSpecialTokens: false }) : text;
  }

  /** The text of `tokens`, less the special ones. */
  decode(tokens: Tokens, options: DecodeOptions = {}): string {
    const { skipSpecialTokens } = readSettings("decode", DECODE_OPTIONS, [options]);
    return this.#decode(this.#withText(idsOf("decode", tokens), skipSpecialTokens));
  }

  /** The text that `tokens` add to those of `prompt`, piece by piece and never half a character. */
  async *decodeStream(
    tokens: AsyncIterable<number> | Iterable<number>,
    prompt: Tokens = [],
    options: DecodeOptions = {},
  ): AsyncGenerator<string> {
    const { skipSpecialTokens } = readSettings("decodeStream", DECODE_OPTIONS, [options]);
    const withText = (given: Tokens) => this.#withText(idsOf("decodeStream", given), skipSpecialTokens);
    const stream = new TextStream((ids) => this.#decode(ids), withText(prompt));
    for await (const token of tokens) {
      const piece = withText([token]).length > 0 && stream.push(Number(token));
      if (piece) yield piece;
    }
    const rest = stream.flush();
    if (rest) yield rest;
  }

  #encode(text: string, { addSpecialTokens, maxLength, truncationSide }: Settings<typeof ENCODE_OPTIONS>): number[] {
    const [before, after] = addSpecialTokens ? this.#frame : [[], []];
    const least = before.length + after.length;
    const room = (maxLength ?? Infinity) - least;
    if (room < 0) throw new UsageRangeError(`maxLength is ${maxLength}, but each text gets ${least} special tokens`);
    const { ids } = this.#pipeline.encode(text, { add_special_tokens: false });
    const start = (truncationSide ?? this.#truncationSide) === "left" ? Math.max(ids.length - room, 0) : 0;
    return [...before, ...ids.slice(start, start + room), ...after];
  }

  /** A model may have more tokens than its tokenizer. */
  #withText(ids: number[], skipsSpecial: boolean): number[] {
    return ids.filter((id) => this.#pipeline.id_to_token(id) !== undefined && !(skipsSpecial && this.#special.has(id)));
  }

  #decode(ids: readonly number[]): string {
    return ids.length > 0 ? this.#pipeline.decode([...ids], { clean_up_tokenization_spaces: false }) : "";
  }
}
