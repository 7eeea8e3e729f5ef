import { nn, type Tensor } from "../index.js";
import { Decoder } from "./decoder.js";
import { Generation } from "./generation/generation.js";
import type { GenerateOptions, StreamOptions } from "./generation/settings.js";
import { type CausalBlueprint, GenerativeModel } from "./generative.js";
import type { ForwardOptions } from "./inputs.js";

/** A decoder with a head that predicts the next token. */
export class CausalLM extends GenerativeModel {
  /** The decoder. */
  readonly model: Decoder;
  /** From a hidden state to the logits of the next token. */
  readonly lm_head: nn.Linear;
  readonly #generation: Generation = new Generation(this, () => this.model);

  /** @internal */
  constructor(blueprint: CausalBlueprint) {
    super(blueprint);
    this.model = nn.utils.skipInit(() => new Decoder(blueprint));
    this.lm_head = this.newHead();
    this.finish();
  }

  override get inputEmbedding(): nn.Embedding {
    return this.model.inputEmbedding;
  }

  override get outputEmbedding(): nn.Linear {
    return this.lm_head;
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
