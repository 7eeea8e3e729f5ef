// The frequencies of rotary position embeddings, and the scalings that stretch them over longer texts.

import { isPlainObject, param, positiveCount } from "../../internal.js";
import { amount, type FieldReader, isEmpty, positive } from "./fields.js";

/** `linear` slows all frequencies by `factor`. The others spare those that turn often within the original length. */
export type RopeScaling =
  | { readonly ropeType: "linear"; readonly factor: number }
  | {
      readonly ropeType: "llama3";
      readonly factor: number;
      readonly originalMaxPositionEmbeddings: number;
      readonly lowFreqFactor: number;
      readonly highFreqFactor: number;
    }
  | {
      readonly ropeType: "yarn";
      readonly factor: number;
      readonly originalMaxPositionEmbeddings: number;
      /** Multiplies queries and keys. */
      readonly attentionFactor: number;
      readonly betaFast: number;
      readonly betaSlow: number;
      readonly truncate: boolean;
    };

interface Rope {
  readonly ropeTheta: number;
  readonly ropeScaling: RopeScaling | null;
}

function yarnAttentionFactor(rope: FieldReader, factor: number): number {
  const gain = (scale: number) => 1 + 0.1 * scale * Math.log(Math.max(factor, 1));
  const [scale, scaleOfAll] = [rope.read("mscale", amount, 0), rope.read("mscaleAllDim", amount, 0)];
  return rope.read("attentionFactor", positive, scale && scaleOfAll ? gain(scale) / gain(scaleOfAll) : gain(1));
}

function readScaling(config: FieldReader, rope: FieldReader, maxPositions: number): RopeScaling | null {
  const typeField = rope.valueOf("ropeType") === undefined ? "type" : "ropeType";
  const ropeType = rope.read(typeField, param.choice("default", "linear", "llama3", "yarn"), "default" as const);
  if (ropeType === "default") return null;
  if (ropeType === "linear") return { ropeType, factor: rope.read("factor", positive) };

  const ORIGINAL = "originalMaxPositionEmbeddings";
  const original = config.read(ORIGINAL, positiveCount, rope.read(ORIGINAL, positiveCount, maxPositions));
  if (ropeType === "llama3") {
    const [lowFreqFactor, highFreqFactor] = [
      rope.read("lowFreqFactor", positive),
      rope.read("highFreqFactor", positive),
    ];
    if (highFreqFactor < lowFreqFactor) rope.reject("highFreqFactor", `at least ${rope.keyOf("lowFreqFactor")}`);
    return { ropeType, factor: rope.read("factor", positive), [ORIGINAL]: original, lowFreqFactor, highFreqFactor };
  }
  const factor = rope.read("factor", positive, maxPositions / original);
  return {
    ropeType,
    factor,
    [ORIGINAL]: original,
    attentionFactor: yarnAttentionFactor(rope, factor),
    betaFast: rope.read("betaFast", amount, 0) || 32,
    betaSlow: rope.read("betaSlow", amount, 0) || 1,
    truncate: rope.read("truncate", param.flag, true),
  };
}

/** As in transformers, the older `rope_scaling` replaces `rope_parameters` whole, theta and all. */
export function readRope(config: FieldReader, ropeTheta: number, maxPositions: number): Rope {
  const rope = config.within(isEmpty(config.within("ropeScaling").source.fields) ? "ropeParameters" : "ropeScaling");
  const perLayerType = Object.keys(rope.source.fields).filter((key) => isPlainObject(rope.source.fields[key]));
  rope.requireNeutral({
    partialRotaryFactor: [1],
    mropeSection: [],
    ...Object.fromEntries(perLayerType.map((key) => [key, []])),
  });
  const scaling = readScaling(config, rope, maxPositions);
  return { ropeTheta: rope.read("ropeTheta", positive, ropeTheta), ropeScaling: scaling && Object.freeze(scaling) };
}

/** Rises from 0 at `start` to 1 at `end`. */
const ramp = (x: number, start: number, end: number): number =>
  x <= start ? 0 : x >= end ? 1 : (x - start) / (end - start);

/** How much of the scaling a pair of elements takes, from 0 to 1. */
function scaledShare(scaling: RopeScaling, theta: number, width: number, pair: number): number {
  if (scaling.ropeType === "linear") return 1;
  const fastestTurns = scaling.originalMaxPositionEmbeddings / (2 * Math.PI);
  if (scaling.ropeType === "llama3")
    return 1 - ramp(fastestTurns / theta ** ((2 * pair) / width), scaling.lowFreqFactor, scaling.highFreqFactor);
  const pairThatTurns = (turns: number) => (width * Math.log(fastestTurns / turns)) / (2 * Math.log(theta));
  const [first, last] = [pairThatTurns(scaling.betaFast), pairThatTurns(scaling.betaSlow)];
  const start = Math.max(scaling.truncate ? Math.floor(first) : first, 0);
  const end = Math.min(scaling.truncate ? Math.ceil(last) : last, width - 1);
  return end < start ? 1 - ramp(pair, end, start) : ramp(pair, start, end);
}

/** The angle that each pair of a head's `width` elements turns by from one position to the next. */
export function rotaryFrequencies(theta: number, scaling: RopeScaling | null, width: number): Float32Array {
  return Float32Array.from({ length: width / 2 }, (_, pair) => {
    // Rounded where transformers rounds, since a far position multiplies the difference.
    const frequency = Math.fround(1 / Math.fround(theta ** Math.fround((2 * pair) / width)));
    const share = scaling ? scaledShare(scaling, theta, width, pair) : 0;
    return frequency * (1 - share + share / (scaling?.factor ?? 1));
  });
}
