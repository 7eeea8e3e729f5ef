// Generating with a cache of keys and values. One program reads the prompt, and one more serves every later token. The
// host waits for no token unless it must know whether the text has ended.

import type { SymInt, Tensor } from "../../index.js";
import * as torch from "../../index.js";
import { pure, readSettings, type Settings, UsageRangeError, UsageTypeError } from "../../internal.js";
import type { GenerativeModel } from "../generative.js";
import { perToken, placesOf, requireIds } from "../inputs.js";
import type { Cache } from "../layers/cache.js";
import { chooseTokens } from "./sampling.js";
import { type CachingDecoder, Sequence, type State } from "./sequence.js";
import {
  GENERATE_OPTIONS,
  type GenerateOptions,
  resolveSettings,
  STREAM_OPTIONS,
  type StreamOptions,
} from "./settings.js";

/** Asking whether all rows have ended empties a GPU's queue. */
const STEPS_BETWEEN_ASKING = 8;

/** Attention is split into blocks for the length that was traced, so far longer prompts get a program of their own. */
const scaleOf = (length: number): string => `up to ${4 ** Math.max(5, Math.ceil(Math.log2(length) / 2))} tokens`;

export class Generation {
  /** Each writes the token at `position`. */
  readonly #prefill = torch.jit(
    pure((state: State, position: SymInt, _scale: string) => this.#step(state, position, null)),
  );
  readonly #decode = torch.jit(pure((state: State, position: SymInt) => this.#step(state, position, position.sub(1))));

  constructor(
    readonly owner: GenerativeModel,
    readonly decoder: () => CachingDecoder,
  ) {}

  /** `cached` is how many tokens the cache holds: all but the last, or `null` for none. */
  #step({ tokens, padding, cache, source, sampling, ending }: State, position: SymInt, cached: SymInt | null): void {
    torch.noGrad(() => {
      const text = tokens.narrow(1, 0, position);
      const places = placesOf(text);
      const unread = (row: Tensor) => (cached ? row.narrow(1, cached, 1) : row);
      const positions = unread(padding ? places.sub(padding).clampMin(0) : places);
      const isToken = padding && places.ge(padding);
      const hidden = this.decoder().hiddenStates(unread(text), positions, isToken, { cache, length: cached, source });
      const next = chooseTokens(this.owner.outputEmbedding.forward(hidden.select(1, -1)), text, sampling);
      ending?.lengths.maskedFill_(
        ending.lengths.eq(0).logicalAnd(next.eq(ending.tokens).any(1, true)),
        position.add(1),
      );
      tokens.narrow(1, position, 1).copy_(next);
    });
  }

  #begin(caller: string, ids: Tensor, options: Settings<typeof GENERATE_OPTIONS>, source: Cache = []): Sequence {
    requireIds(caller, ids);
    if (ids.size(1) === 0) throw new UsageTypeError(`${caller}: ids must have at least one token`);
    const { device, config, generationConfig } = this.owner;
    const prompt = ids.to(device, "int64").clone();
    const settings = resolveSettings(caller, options, generationConfig, ids.size(1), config.maxPositionEmbeddings);
    const { padTokenId, eosTokenId } = settings;
    const mask = perToken(caller, "attentionMask", options.attentionMask, prompt);
    const isPadTokenPadding = padTokenId !== null && !eosTokenId.includes(padTokenId);
    const isToken = mask?.ne(0) ?? (isPadTokenPadding ? prompt.ne(padTokenId) : null);
    return new Sequence(caller, this.decoder(), prompt, isToken, settings, source);
  }

  generate(ids: Tensor, options: GenerateOptions, source?: Cache): Tensor {
    using sequence = this.#begin("generate", ids, readSettings("generate", GENERATE_OPTIONS, [options]), source);
    for (let step = 1; sequence.length < sequence.settings.maxLength; step++) {
      if (step === 1) this.#prefill(...sequence.advance(), scaleOf(sequence.prompt.size(1)));
      else this.#decode(...sequence.advance());
      const asks = step % STEPS_BETWEEN_ASKING === 0 || sequence.length > sequence.positions;
      if (asks && sequence.finalLength() !== undefined) break;
    }
    return sequence.result();
  }

  stream(ids: Tensor, options: StreamOptions): AsyncGenerator<number> {
    const { signal, ...settings } = readSettings("generateStream", STREAM_OPTIONS, [options]);
    const sequence = this.#begin("generateStream", ids, settings);
    if (ids.size(0) !== 1) throw new UsageRangeError(`generateStream continues one prompt, but got ${ids.size(0)}`);
    return this.#tokensOf(sequence, signal);
  }

  async *#tokensOf(given: Sequence, signal: AbortSignal | null): AsyncGenerator<number> {
    using sequence = given;
    signal?.throwIfAborted();
    for (let step = 1; sequence.length < sequence.settings.maxLength; step++) {
      if (step === 1) await this.#prefill.async(...sequence.advance(), scaleOf(sequence.prompt.size(1)));
      else await this.#decode.async(...sequence.advance());
      const token = Number((await sequence.state.tokens.index(0, sequence.length - 1).dataAsync())[0]);
      signal?.throwIfAborted();
      yield token;
      signal?.throwIfAborted();
      if (sequence.settings.eosTokenId.includes(token)) return;
    }
  }
}
