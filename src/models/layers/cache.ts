// The keys and values of earlier tokens. A layer with a sliding window keeps them in a ring of that many slots: attention
// does not depend on their order, so position `i` simply takes the slot `i % window`.

import type { nn, SymInt, Tensor } from "../../index.js";
import * as torch from "../../index.js";
import { headsOf, type ModelConfig, windowOf } from "../config/config.js";

/** For each layer, its keys and its values as `[batch, heads, slots, width]`. */
export type Cache = readonly (readonly Tensor[])[];

/** What a model remembers of the tokens before those of a call. */
export interface Past {
  readonly cache: Cache;
  /** How many there are, if the call adds one token. `null` if it reads the prompt. */
  readonly length: SymInt | null;
  /** The keys and values of an encoder's output, if the model attends to one. */
  readonly source: Cache;
}

/** What a decoder's cache is shaped by. */
export interface Cached {
  readonly config: ModelConfig;
  readonly embed_tokens: nn.Embedding;
  readonly layers: readonly nn.Module[];
}

/** A cache for `capacity` positions, which takes over what `old` holds. */
export function grownCache(
  { config, embed_tokens, layers }: Cached,
  batch: number,
  capacity: number,
  old: Cache,
): Cache {
  const { numKeyValueHeads, headDim } = headsOf(config);
  return layers.map((_, layer) => {
    const slots = Math.min(capacity, windowOf(config, layer) ?? capacity);
    if (old[layer]?.[0].size(2) === slots) return old[layer];
    return [0, 1].map((i) => {
      const grown = embed_tokens.weight.newEmpty([batch, numKeyValueHeads, slots, headDim]);
      using held = old[layer]?.[i];
      if (held) grown.narrow(2, 0, held.size(2)).copy_(held);
      return grown;
    });
  });
}

/** The position that each slot in use holds, when the text has `length` tokens. */
export function heldPositions(length: SymInt, window: number, device: torch.Device): Tensor {
  const slots = torch.arange(length.min(window), { device });
  const laps = slots.neg().add(length.sub(1)).floorDivide(window);
  return slots.add(laps.mul(window));
}

function storePrompt(slots: Tensor, prompt: Tensor, window: number | null): void {
  const kept = window ? prompt.indexSelect(2, heldPositions(prompt.symSize(2), window, prompt.device)) : prompt;
  slots.narrow(2, 0, kept.symSize(2)).copy_(kept);
}

/** Stores what belongs to the token at `position`, and gives all that this token attends to. */
function storeToken(slots: Tensor, added: Tensor, position: SymInt, window: number | null): Tensor {
  const length = position.add(1);
  slots.narrow(2, window ? position.mod(window) : position, 1).copy_(added);
  return slots.narrow(2, 0, window ? length.min(window) : length);
}

/** Stores the keys and the values of a call's tokens, and gives all those that they attend to. */
export function withPast(own: readonly Tensor[], past: Past | null, layer: number, window: number | null): Tensor[] {
  return own.map((part, i) => {
    if (past?.length) return storeToken(past.cache[layer][i], part, past.length, window);
    if (past) storePrompt(past.cache[layer][i], part, window);
    return part;
  });
}
