// The keys and values of earlier tokens. A layer with a sliding window keeps them in a ring of that many slots: attention
// does not depend on their order, so position `i` simply takes the slot `i % window`.

import type { SymInt, Tensor } from "../../index.js";
import * as torch from "../../index.js";

/** For each layer, its keys and its values as `[batch, heads, slots, width]`. */
export type Cache = readonly (readonly Tensor[])[];

/** What a model remembers of the tokens before those of a call. */
export interface Past {
  readonly cache: Cache;
  /** How many there are, if the call adds one token. `null` if it reads the prompt. */
  readonly length: SymInt | null;
}

/** The position that each slot in use holds, when the text has `length` tokens. */
export function heldPositions(length: SymInt, window: number, device: torch.Device): Tensor {
  const slots = torch.arange(length.min(window), { device });
  const laps = slots.neg().add(length.sub(1)).floorDivide(window);
  return slots.add(laps.mul(window));
}

export function storePrompt(slots: Tensor, prompt: Tensor, window: number | null): void {
  const kept = window ? prompt.indexSelect(2, heldPositions(prompt.symSize(2), window, prompt.device)) : prompt;
  slots.narrow(2, 0, kept.symSize(2)).copy_(kept);
}

/** Stores what belongs to the token at `position`, and gives all that this token attends to. */
export function storeToken(slots: Tensor, added: Tensor, position: SymInt, window: number | null): Tensor {
  const length = position.add(1);
  slots.narrow(2, window ? position.mod(window) : position, 1).copy_(added);
  return slots.narrow(2, 0, window ? length.min(window) : length);
}
