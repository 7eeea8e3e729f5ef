import { Tokenizer as Pipeline } from "@huggingface/tokenizers";
import { Tensor } from "../index.js";
import { type Path, refuse } from "../internal.js";
import { Folder } from "./folder.js";

/** What a token that ends inside a character decodes to. */
const INCOMPLETE = "\uFFFD";
/** How a token reads can depend on those before it, as a leading space does. */
const CONTEXT = 8;

/** Turns text into a model's tokens and back. */
export class Tokenizer {
  readonly #pipeline: Pipeline;

  private constructor(pipeline: Pipeline) {
    this.#pipeline = pipeline;
  }

  /** Reads `tokenizer.json`, and `tokenizer_config.json` if there is one. */
  static async fromPretrained(path: Path): Promise<Tokenizer> {
    const folder = await Folder.open("Tokenizer.fromPretrained", path);
    const [main, config] = [await folder.readJson("tokenizer.json"), await folder.findJson("tokenizer_config.json")];
    try {
      return new Tokenizer(new Pipeline(main.fields, config?.fields ?? {}));
    } catch (error) {
      return refuse(main, `this is no tokenizer that can be used: ${(error as Error).message}`);
    }
  }

  /** The tokens of `text`, with the special ones that the model expects around it. */
  encode(text: string): number[] {
    if (typeof text !== "string") throw new TypeError(`encode takes a string, but got ${typeof text}`);
    return this.#pipeline.encode(text).ids;
  }

  /** The text of `tokens`, less the special ones. */
  decode(tokens: Tensor | Iterable<number | bigint>): string {
    const ids = Array.from<number | bigint, number>(tokens instanceof Tensor ? tokens.data() : tokens, Number);
    if (ids.length === 0) return "";
    return this.#pipeline.decode(ids, { skip_special_tokens: true, clean_up_tokenization_spaces: false });
  }

  /** The text that `tokens` add to those of `prompt`, piece by piece and never half a character. */
  async *decodeStream(tokens: AsyncIterable<number>, prompt: readonly number[] = []): AsyncGenerator<string> {
    let shown = prompt.slice(-CONTEXT);
    let held: number[] = [];
    const added = () => this.decode([...shown, ...held]).slice(this.decode(shown).length);
    for await (const token of tokens) {
      held.push(token);
      const text = added();
      if (text === "" || text.endsWith(INCOMPLETE)) continue;
      [shown, held] = [held, []];
      yield text;
    }
    if (added()) yield added();
  }
}
