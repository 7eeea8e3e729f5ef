// What callers give a model, checked. No size is read, so none is pinned under `jit`.

import * as torch from "../index.js";
import { Tensor } from "../index.js";
import { describe, requireThat, S, UsageTypeError } from "../internal.js";

/** What a model takes beside the tokens. */
export interface ForwardOptions {
  /** `[batch, length]`, 0 for padding, which no token attends to. */
  readonly attentionMask?: Tensor | null;
  /** `[batch, length]` or `[1, length]`. By default they count from the start of each row, padding included. */
  readonly positionIds?: Tensor | null;
  /** For an encoder, the segment that each token is in: `[batch, length]`, 0 by default. */
  readonly tokenTypeIds?: Tensor | null;
}

/** What Whisper takes beside the features. */
export interface SpeechForwardOptions {
  /** `int64[batch, length]`: the text so far, from its start token on. */
  readonly decoderInputIds: Tensor;
}

export function requireIds(caller: string, ids: unknown, name = "ids"): void {
  if (!(ids instanceof Tensor) || ids.ndim !== 2 || !["int64", "int32"].includes(ids.dtype))
    throw new UsageTypeError(`${caller}: ${name} must be an int64 tensor [batch, length], but got ${describe(ids)}`);
}

/** The option `name`, which has one value for each of `ids`. With `mayShareRow`, one row can stand for all. */
export function perToken(
  caller: string,
  name: string,
  given: unknown,
  ids: Tensor,
  mayShareRow = false,
): Tensor | null {
  if (given === undefined || given === null) return null;
  if (!(given instanceof Tensor) || given.ndim !== 2)
    throw new UsageTypeError(`${caller}: ${name} must be a tensor [batch, length], but got ${describe(given)}`);
  const [rows, length] = given.sizes;
  const fits = S.and(S.or(S.eq(rows, ids.sizes[0]), mayShareRow ? S.eq(rows, 1) : 0), S.eq(length, ids.sizes[1]));
  requireThat(fits, S.message`${name} has the shape ${given.sizes}, but ids have ${ids.sizes}`);
  return given.to(ids.device);
}

/** `[1, length]`: the place of each of `ids` in its row. */
export const placesOf = (ids: Tensor): Tensor => torch.arange(ids.symSize(1), { device: ids.device }).unsqueeze(0);

/** For a model that has learnt an embedding for each position. */
export function requireWithin(ids: Tensor, limit: number): void {
  const [, length] = ids.sizes;
  requireThat(S.le(length, limit), S.message`the model has ${limit} positions, but got ${length} tokens`);
}
