// The tokens and the cache of one call. They stay on the device.

import type { nn, SymInt, Tensor } from "../../index.js";
import * as torch from "../../index.js";
import { UsageRangeError } from "../../internal.js";
import { type Cache, type Cached, grownCache, type Past } from "../layers/cache.js";
import { type Sampling, samplingOf } from "./sampling.js";
import type { Resolved } from "./settings.js";

/** What generation asks of a decoder. */
export interface CachingDecoder extends Cached {
  readonly embed_positions?: nn.Embedding;
  hiddenStates(ids: Tensor, positions: Tensor, isToken: Tensor | null, past: Past): Tensor;
}

/** What a step reads and writes. */
export interface State {
  /** `[batch, capacity]`, with all of a row's padding at its start. A row that has ended goes on, unseen. */
  readonly tokens: Tensor;
  /** `[batch, 1]`: how much padding each row has. */
  readonly padding: Tensor | null;
  readonly cache: Cache;
  readonly source: Cache;
  readonly sampling: Sampling;
  /** `lengths` is 0 for a row that has not ended. */
  readonly ending: { readonly tokens: Tensor; readonly lengths: Tensor } | null;
}

/** Capacities are this, doubled as often as needed, so that most calls have the same. */
const LEAST_CAPACITY = 256;

/** Moves each row's padding to its start, so that all rows go on from the last column. */
function alignedRight(prompt: Tensor, isToken: Tensor, vocabSize: number): Pick<State, "tokens" | "padding"> {
  const [flags, order] = isToken.to("int64").sort({ dim: 1, stable: true });
  const tokens = prompt.gather(1, order);
  const isPadding = flags.eq(0);
  // Padding is looked up like any token, but need not be one.
  const isUnknown = isPadding.logicalAnd(tokens.lt(0).logicalOr(tokens.ge(vocabSize)));
  return {
    tokens: torch.where(isUnknown, tokens.narrow(1, -1, 1), tokens),
    padding: isPadding.sum(1, true).clampMax(prompt.size(1) - 1),
  };
}

export class Sequence {
  state: State;
  length: number;

  constructor(
    readonly caller: string,
    readonly decoder: CachingDecoder,
    readonly prompt: Tensor,
    isToken: Tensor | null,
    readonly settings: Resolved,
    source: Cache,
  ) {
    const [{ device }, [batch, length], { vocabSize }] = [prompt, prompt.shape, decoder.config];
    const ends = settings.eosTokenId;
    this.length = length;
    this.#requirePositions(ends.length > 0 ? length : settings.maxLength - 1);
    this.state = {
      ...(isToken ? alignedRight(prompt, isToken, vocabSize) : { tokens: prompt, padding: null }),
      cache: [],
      source,
      sampling: samplingOf(settings, length, vocabSize, device),
      ending:
        ends.length > 0
          ? { tokens: torch.tensor(ends, { dtype: "int64", device }), lengths: prompt.newZeros([batch, 1]) }
          : null,
    };
  }

  /** How many tokens the model can read. */
  get positions(): number {
    return this.decoder.embed_positions?.numEmbeddings ?? Infinity;
  }

  #requirePositions(needed: number): void {
    if (needed > this.positions)
      throw new UsageRangeError(
        `${this.caller}: the model has ${this.positions} positions, too few for a prompt of ${this.prompt.size(1)} ` +
          `tokens and ${this.settings.maxLength - this.prompt.size(1)} new ones`,
      );
  }

  /** The arguments of the step that adds one more token. */
  advance(): [State, SymInt] {
    this.#requirePositions(this.length);
    if (this.length === this.state.tokens.size(1)) torch.noGrad(() => this.#grow());
    return [this.state, torch.symInt(this.length++)];
  }

  #grow(): void {
    const [batch, length] = this.state.tokens.shape;
    const capacity = Math.max(LEAST_CAPACITY, 2 ** Math.ceil(Math.log2(length + 1)));
    const tokens = this.prompt.newEmpty([batch, capacity]);
    tokens.narrow(1, 0, length).copy_(this.state.tokens);
    this.state = { ...this.state, tokens, cache: grownCache(this.decoder, batch, capacity, this.state.cache) };
  }

  /** The length of the longest row, if all have ended. */
  finalLength(): number | undefined {
    const lengths = Array.from(this.state.ending?.lengths.data() ?? [0], Number);
    return lengths.includes(0) ? undefined : lengths.reduce((a, b) => Math.max(a, b), this.prompt.size(1));
  }

  /** The prompts as they were given, each followed by its new tokens and then by padding. */
  result(): Tensor {
    const { tokens, ending } = this.state;
    const [start, end] = [this.prompt.size(1), this.finalLength() ?? this.length];
    const text = tokens.narrow(1, 0, end).clone();
    text.narrow(1, 0, start).copy_(this.prompt);
    if (!ending || text.size(0) === 1) return text;
    const isPast = torch.arange(end, { device: text.device }).ge(ending.lengths).logicalAnd(ending.lengths.gt(0));
    return text.maskedFill_(isPast, this.settings.padTokenId as number);
  }

  [Symbol.dispose](): void {
    for (const part of this.state.cache.flat()) part.dispose();
  }
}
