// Choosing the next token, by transformers' rules and in its order.

import type { SymInt, Tensor } from "../../index.js";
import * as torch from "../../index.js";
import type { Resolved } from "./settings.js";

interface Drawing {
  readonly temperature: Tensor;
  readonly topK: SymInt | null;
  readonly topP: Tensor | null;
  readonly minP: Tensor | null;
}

/** Its numbers are tensors and `SymInt`s, so that other values need no other program. `null` is a rule left out. */
export interface Sampling {
  readonly repetitionPenalty: Tensor | null;
  readonly noRepeatNgramSize: SymInt | null;
  /** For each token, the first position that it may take. */
  readonly firstPositions: Tensor | null;
  readonly drawing: Drawing | null;
}

function firstPositionsOf(settings: Resolved, promptLength: number, vocabSize: number): Float64Array | null {
  const bans = [
    { tokens: settings.eosTokenId, until: settings.minLength },
    { tokens: settings.beginSuppressTokens, until: promptLength + 1 },
    { tokens: settings.suppressTokens, until: Infinity },
  ].filter(({ tokens, until }) => tokens.length > 0 && until > promptLength);
  if (bans.length === 0) return null;
  const positions = new Float64Array(vocabSize);
  for (const { tokens, until } of bans)
    for (const token of tokens) positions[token] = Math.max(positions[token], until);
  return positions;
}

export function samplingOf(
  settings: Resolved,
  promptLength: number,
  vocabSize: number,
  device: torch.Device,
): Sampling {
  const { repetitionPenalty, noRepeatNgramSize, doSample, temperature, topK, topP, minP } = settings;
  const unless = (neutral: number, value: number) => (value === neutral ? null : torch.tensor(value, { device }));
  const firstPositions = firstPositionsOf(settings, promptLength, vocabSize);
  return {
    repetitionPenalty: unless(1, repetitionPenalty),
    noRepeatNgramSize: noRepeatNgramSize > 0 ? torch.symInt(noRepeatNgramSize) : null,
    firstPositions: firstPositions && torch.tensor(firstPositions, { device }),
    drawing: doSample
      ? {
          temperature: torch.tensor(Math.min(Math.max(temperature, 1e-30), 1e30), { device }),
          topK: topK > 0 ? torch.symInt(Math.min(topK, vocabSize)) : null,
          topP: unless(1, topP),
          minP: unless(0, minP),
        }
      : null,
  };
}

function penalized(scores: Tensor, text: Tensor, penalty: Tensor): Tensor {
  const seen = scores.gather(1, text);
  return scores.scatter(1, text, torch.where(seen.lt(0), seen.mul(penalty), seen.div(penalty)));
}

/** Rules out each token that followed the last `size - 1` tokens at an earlier place. */
function withoutRepeats(scores: Tensor, text: Tensor, size: SymInt): Tensor {
  const [{ device }, length] = [text, text.symSize(1)];
  const [places, back] = [torch.arange(length, { device }), torch.arange(size.sub(1).min(length), { device }).add(1)];
  const before = text.index(torch.slice(), places.unsqueeze(1).sub(back).clampMin(0));
  const last = text.indexSelect(1, back.neg().add(length)).unsqueeze(1);
  const isRepeat = before
    .eq(last)
    .all(2)
    .logicalAnd(places.ge(size.sub(1)));
  return scores.scatterAdd(1, text, torch.where(isRepeat, -Infinity, 0));
}

function draw(logits: Tensor, { temperature, topK, topP, minP }: Drawing): Tensor {
  // With the greatest at zero, no temperature is too small.
  const scores = logits.sub(logits.amax(1, true)).div(temperature);
  if (!topK && !topP && !minP) return scores.softmax(1).multinomial(1, true);

  const [ranked, tokens] = scores.sort(1, true);
  const leading = topK ? ranked.maskedFill(ranked.lt(ranked.narrow(1, topK.sub(1), 1)), -Infinity) : ranked;
  let shares = leading.softmax(1);
  if (topP) {
    const isAfterFirst = torch.arange(ranked.symSize(1), { device: ranked.device }).gt(0);
    shares = shares.maskedFill(shares.cumsum(1).sub(shares).ge(topP).logicalAnd(isAfterFirst), 0);
  }
  if (minP) shares = shares.maskedFill(ranked.exp().lt(minP), 0);
  return tokens.gather(1, shares.multinomial(1, true));
}

/** `[batch, 1]`: the token that follows each row of `text`, from its `logits`. */
export function chooseTokens(logits: Tensor, text: Tensor, sampling: Sampling): Tensor {
  const { repetitionPenalty, noRepeatNgramSize, firstPositions, drawing } = sampling;
  let scores = logits.to("float32");
  if (repetitionPenalty) scores = penalized(scores, text, repetitionPenalty);
  if (noRepeatNgramSize) scores = withoutRepeats(scores, text, noRepeatNgramSize);
  if (firstPositions) scores = scores.maskedFill(firstPositions.gt(text.symSize(1)), -Infinity);
  return drawing ? draw(scores, drawing) : scores.argmax(1, true);
}
