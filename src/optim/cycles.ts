// The schedulers whose rates rise again.

import { UsageError, UsageRangeError } from "../base/errors.js";
import * as param from "../frontend/tensor/parameters.js";
import { type Arguments, numberThat, positiveCount, probability, readSettings } from "../nn/settings.js";
import { amount } from "./groups.js";
import { type AnyOptimizer, RuledLR, requireOptimizer } from "./scheduler.js";

const positive = numberThat("a number above 0", (value) => value > 0 && value < Infinity);
const amounts = param.oneOrMore(amount);

/** A setting that is given once, or for each group, by the position of a group. */
function perGroup(owner: string, optimizer: AnyOptimizer, name: string, values: readonly number[]) {
  requireOptimizer(owner, optimizer);
  const { length } = optimizer.paramGroups;
  if (values.length !== 1 && values.length !== length)
    throw new UsageRangeError(`${owner}: ${name} must be one number, or one for each of ${length} groups`);
  return (group: number): number => {
    if (values.length === 1 || group < length) return values[group] ?? values[0];
    throw new UsageRangeError(`${owner} has no ${name} for a group that was added later`);
  };
}

const linear = (from: number, to: number, share: number): number => from + (to - from) * share;
const cosine = (from: number, to: number, share: number): number =>
  linear(to, from, (1 + Math.cos(Math.PI * share)) / 2);

const RESTARTS = [positiveCount("t0"), positiveCount("tMult").or(1), amount("etaMin").or(0)] as const;

/** Takes the rate to `etaMin` along half a cosine of `t0` steps, then starts again with `tMult` times as many. */
export class CosineAnnealingWarmRestarts extends RuledLR {
  constructor(optimizer: AnyOptimizer, ...args: Arguments<typeof RESTARTS>) {
    const { t0, tMult, etaMin } = readSettings("CosineAnnealingWarmRestarts", RESTARTS, args);
    super(optimizer, {
      rate(epoch, _, initial) {
        let [since, period] = [tMult === 1 ? epoch % t0 : epoch, t0];
        for (; since >= period; period *= tMult) since -= period;
        return cosine(initial, etaMin, since / period);
      },
    });
  }

  /** Moves on by one, or to `epoch`, which may lie between two whole ones. */
  override step(epoch?: number): void {
    const given = readSettings("step", [amount("epoch").or(null)], epoch === undefined ? [] : [epoch]).epoch;
    this.moveTo((last) => given ?? Math.floor(last) + 1);
  }
}

const callback = param.kind<(x: number) => number>("a function", (given) =>
  typeof given === "function" ? (given as (x: number) => number) : undefined,
);

const CYCLIC = [
  amounts("baseLr"),
  amounts("maxLr"),
  positive("stepSizeUp").or(2000),
  positive("stepSizeDown").or(null),
  param.choice("triangular", "triangular2", "exp_range")("mode").or("triangular"),
  amount("gamma").or(1),
  callback("scaleFn").or(null),
  param.choice("cycle", "iterations")("scaleMode").or("cycle"),
  param.flag("cycleMomentum").or(true),
  amounts("baseMomentum").or([0.8]),
  amounts("maxMomentum").or([0.9]),
] as const;

/** Takes the rate from `baseLr` to `maxLr` and back, again and again, and the momentum the other way. */
export class CyclicLR extends RuledLR {
  constructor(optimizer: AnyOptimizer, ...args: Arguments<typeof CYCLIC>) {
    const settings = readSettings("CyclicLR", CYCLIC, args);
    const { stepSizeUp: up, mode, gamma, scaleFn, scaleMode } = settings;
    const down = settings.stepSizeDown ?? up;
    const [baseLr, maxLr, baseMomentum, maxMomentum] = (
      ["baseLr", "maxLr", "baseMomentum", "maxMomentum"] as const
    ).map((name) => perGroup("CyclicLR", optimizer, name, settings[name]));
    function height(epoch: number): number {
      const [cycle, since] = [Math.floor(epoch / (up + down)) + 1, epoch % (up + down)];
      const peak = { triangular: 1, triangular2: 2 ** (1 - cycle), exp_range: gamma ** epoch }[mode];
      return (
        (scaleFn?.(scaleMode === "cycle" ? cycle : epoch) ?? peak) * Math.min(since / up, (up + down - since) / down)
      );
    }
    for (const [i, group] of optimizer.paramGroups.entries()) group.lr = baseLr(i);
    super(optimizer, {
      rate: (epoch, _, __, i) => linear(baseLr(i), maxLr(i), height(epoch)),
      momentum: settings.cycleMomentum
        ? (epoch, _, i) => linear(maxMomentum(i), baseMomentum(i), height(epoch))
        : undefined,
    });
  }
}

const ONE_CYCLE = [
  amounts("maxLr"),
  positiveCount("totalSteps").or(null),
  positiveCount("epochs").or(null),
  positiveCount("stepsPerEpoch").or(null),
  probability("pctStart").or(0.3),
  param.choice("cos", "linear")("annealStrategy").or("cos"),
  param.flag("cycleMomentum").or(true),
  amounts("baseMomentum").or([0.85]),
  amounts("maxMomentum").or([0.95]),
  positive("divFactor").or(25),
  positive("finalDivFactor").or(1e4),
  param.flag("threePhase").or(false),
] as const;

/** Takes the rate up to `maxLr` and then far below its start, once in `totalSteps`, and the momentum the other way. */
export class OneCycleLR extends RuledLR {
  constructor(optimizer: AnyOptimizer, ...args: Arguments<typeof ONE_CYCLE>) {
    const settings = readSettings("OneCycleLR", ONE_CYCLE, args);
    const { pctStart, divFactor, finalDivFactor, threePhase } = settings;
    const total = settings.totalSteps ?? (settings.epochs ?? 0) * (settings.stepsPerEpoch ?? 0);
    if (total === 0) throw new UsageError("OneCycleLR needs totalSteps, or else both epochs and stepsPerEpoch");
    const [maxLr, baseMomentum, maxMomentum] = (["maxLr", "baseMomentum", "maxMomentum"] as const).map((name) =>
      perGroup("OneCycleLR", optimizer, name, settings[name]),
    );
    const anneal = settings.annealStrategy === "cos" ? cosine : linear;
    const turns = [0, pctStart * total - 1, ...(threePhase ? [2 * pctStart * total - 2] : []), total - 1];
    /** Passes through `start`, `peak`, with three phases `start` again, and `end`. */
    function valueAt(epoch: number, start: number, peak: number, end: number): number {
      if (epoch > total) throw new UsageRangeError(`OneCycleLR has ${total} steps, and this is step ${epoch}`);
      const values = [start, peak, ...(threePhase ? [start] : []), end];
      const to = turns.findIndex((turn, i) => i > 0 && (epoch <= turn || i === turns.length - 1));
      return anneal(values[to - 1], values[to], (epoch - turns[to - 1]) / (turns[to] - turns[to - 1]) || 0);
    }
    for (const [i, group] of optimizer.paramGroups.entries()) group.initialLr = maxLr(i) / divFactor;
    super(optimizer, {
      rate: (epoch, _, __, i) => valueAt(epoch, maxLr(i) / divFactor, maxLr(i), maxLr(i) / divFactor / finalDivFactor),
      momentum: settings.cycleMomentum
        ? (epoch, _, i) => valueAt(epoch, maxMomentum(i), baseMomentum(i), maxMomentum(i))
        : undefined,
    });
  }
}
