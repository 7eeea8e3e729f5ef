import { UsageError, UsageTypeError } from "../base/errors.js";
import { describe } from "../frontend/tensor/describe.js";
import * as param from "../frontend/tensor/parameters.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { currentSession } from "../frontend/tracing/session.js";
import { type Arguments, count, readSettings } from "../nn/settings.js";
import { amount } from "./groups.js";
import { type AnyOptimizer, fraction, requireOptimizer } from "./scheduler.js";

const PLATEAU = [
  param.choice("min", "max")("mode").or("min"),
  fraction("factor").or(0.1),
  count("patience").or(10),
  amount("threshold").or(1e-4),
  param.choice("rel", "abs")("thresholdMode").or("rel"),
  count("cooldown").or(0),
  amount("minLr").or(0),
  amount("eps").or(1e-8),
] as const;

/** What `ReduceLROnPlateau` needs to resume. */
export interface PlateauState {
  readonly best: number | null;
  readonly numBadEpochs: number;
  readonly cooldownCounter: number;
}

/** Multiplies the rate by `factor` when a metric has not improved for more than `patience` steps. */
export class ReduceLROnPlateau {
  readonly #settings;
  #state: PlateauState = { best: null, numBadEpochs: 0, cooldownCounter: 0 };

  constructor(
    readonly optimizer: AnyOptimizer,
    ...args: Arguments<typeof PLATEAU>
  ) {
    requireOptimizer("ReduceLROnPlateau", optimizer);
    this.#settings = readSettings("ReduceLROnPlateau", PLATEAU, args);
  }

  /** Takes the metric's latest value. It reads that, so it is for use outside `jit`. */
  step(metric: number | Tensor): void {
    const value = metric instanceof Tensor ? metric.item() : metric;
    if (currentSession() && !currentSession()?.options.evaluate)
      throw new UsageError("ReduceLROnPlateau: its step decides on the host; call it outside jit");
    if (typeof value !== "number") throw new UsageTypeError(`step takes the metric, but got ${describe(metric)}`);
    const { mode, factor, patience, threshold, thresholdMode, cooldown, minLr, eps } = this.#settings;
    const { best, numBadEpochs, cooldownCounter } = this.#state;
    const sign = mode === "min" ? -1 : 1;
    const record = best ?? -sign * Infinity;
    const bar = thresholdMode === "rel" ? record * (1 + sign * threshold) : record + sign * threshold;
    const isBetter = sign * value > sign * bar;
    const bad = isBetter || cooldownCounter > 0 ? 0 : numBadEpochs + 1;
    this.#state = {
      best: isBetter ? value : best,
      numBadEpochs: bad > patience ? 0 : bad,
      cooldownCounter: bad > patience ? cooldown : Math.max(cooldownCounter - 1, 0),
    };
    for (const group of bad > patience ? this.optimizer.paramGroups : []) {
      const lower = Math.max(group.lr * factor, minLr);
      if (group.lr - lower > eps) group.lr = lower;
    }
  }

  /** Each group's rate. */
  getLastLr(): number[] {
    return this.optimizer.paramGroups.map(({ lr }) => lr);
  }

  /** Where it stands. */
  stateDict(): PlateauState {
    return { ...this.#state };
  }

  /** Resumes from what `stateDict` gave. */
  loadStateDict(state: PlateauState): void {
    const fields = [param.number("best").or(null), count("numBadEpochs"), count("cooldownCounter")] as const;
    this.#state = readSettings("loadStateDict", fields, [state]);
  }
}
