// `optim.lrScheduler`. A rate is a formula of the number of steps, so `step()` may be called inside a jitted function too.

import { UsageError, UsageRangeError, UsageTypeError } from "../base/errors.js";
import { describe } from "../frontend/tensor/describe.js";
import * as param from "../frontend/tensor/parameters.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { type Formula, HostNumber } from "../frontend/tracing/host-numbers.js";
import { currentSession } from "../frontend/tracing/session.js";
import { type Arguments, count, numberThat, positiveCount, readSettings } from "../nn/settings.js";
import { amount, deviceOf, Optimizer, rateOf } from "./optimizer.js";

/** A group's rate at an epoch, from the one that it started with. */
type Curve = (epoch: number, initial: number, group: number) => number;

/** A group's next rate, from its present one. */
type Advance = (epoch: number, rate: number, initial: number, group: number) => number;

/** What a scheduler needs to resume. */
export interface SchedulerState {
  readonly lastEpoch: number;
  readonly lastLr: readonly number[];
}

function requireOptimizer(name: string, optimizer: unknown): void {
  if (!(optimizer instanceof Optimizer))
    throw new UsageTypeError(`${name} takes an optimizer, but got ${describe(optimizer)}`);
}

/** The base of the schedulers that go by the number of steps. */
export class LRScheduler {
  readonly #epoch = new HostNumber("lastEpoch", 0, () => deviceOf(this.optimizer.paramGroups[0].params));

  /** @internal Without `advance` a step sets the rate. With it, it changes the rate, and so combines with other changes. */
  constructor(
    readonly optimizer: Optimizer,
    /** @internal */
    readonly curve: Curve,
    /** @internal */
    readonly advance: Advance = (epoch, _, initial, group) => curve(epoch, initial, group),
  ) {
    requireOptimizer(new.target.name, optimizer);
    if (typeof curve !== "function" || "getLr" in this)
      throw new UsageTypeError("LRScheduler can't be extended; give LambdaLR your own function");
    for (const group of optimizer.paramGroups) group.initialLr ??= group.lr;
    this.#setRates(() => 0);
  }

  #setRates(epoch: Formula): void {
    for (const [i, group] of this.optimizer.paramGroups.entries()) {
      const rate = rateOf(group).formula;
      rateOf(group).formula = () => {
        // A group that was added later starts from the rate that it came with.
        group.initialLr ??= rate();
        return this.advance(epoch(), rate(), group.initialLr, i);
      };
    }
  }

  /** How often `step` has been called. */
  get lastEpoch(): number {
    return this.#epoch.value;
  }

  /** Moves on by one, after the optimizer's step. */
  step(): void {
    this.#setRates(this.#epoch.increment());
  }

  /** Each group's rate. */
  getLastLr(): number[] {
    return this.optimizer.paramGroups.map(({ lr }) => lr);
  }

  /** Where it stands. A scheduler with the same settings resumes from this. */
  stateDict(): SchedulerState {
    return { lastEpoch: this.lastEpoch, lastLr: this.getLastLr() };
  }

  /** Resumes from what `stateDict` gave. */
  loadStateDict(state: SchedulerState): void {
    const { lastEpoch, lastLr } = readSettings(
      "loadStateDict",
      [count("lastEpoch"), param.listOf(amount)("lastLr")],
      [state],
    );
    if (lastLr.length !== this.optimizer.paramGroups.length)
      throw new UsageError(`loadStateDict: this state has the rates of ${lastLr.length} groups`);
    this.#epoch.value = lastEpoch;
    for (const [i, group] of this.optimizer.paramGroups.entries()) group.lr = lastLr[i];
  }
}

/** For a rate that is a factor of the initial one. `change` is the factor's ratio to the one before. */
const scaling = (
  factor: (epoch: number) => number,
  change = (epoch: number) => factor(epoch) / factor(epoch - 1) || 0,
): [Curve, Advance] => [
  (epoch, initial) => initial * factor(epoch),
  (epoch, rate) => rate * (epoch === 0 ? factor(0) : change(epoch)),
];

const fraction = numberThat("a number above 0, and at most 1", (value) => value > 0 && value <= 1);

/** The initial rate times `lrLambda(epoch)`: one function for all groups, or one for each. */
export class LambdaLR extends LRScheduler {
  constructor(optimizer: Optimizer, lrLambda: ((epoch: number) => number) | readonly ((epoch: number) => number)[]) {
    requireOptimizer("LambdaLR", optimizer);
    const factors = [lrLambda].flat();
    if (factors.some((f) => typeof f !== "function") || ![1, optimizer.paramGroups.length].includes(factors.length))
      throw new UsageTypeError(`LambdaLR takes a function, or one for each group, but got ${describe(lrLambda)}`);
    super(optimizer, (epoch, initial, group) => {
      if (factors.length > 1 && !factors[group])
        throw new UsageRangeError(
          `LambdaLR has ${factors.length} functions, and none for a group that was added later`,
        );
      const factor = (factors[group] ?? factors[0])(epoch);
      if (Number.isFinite(factor)) return initial * factor;
      throw new UsageTypeError(
        `LambdaLR: the function must return a finite number, but gave ${describe(factor)} at step ${epoch}`,
      );
    });
  }
}

const STEP = [positiveCount("stepSize"), amount("gamma").or(0.1)] as const;

/** Multiplies the rate by `gamma` every `stepSize` steps. */
export class StepLR extends LRScheduler {
  constructor(optimizer: Optimizer, ...args: Arguments<typeof STEP>) {
    const { stepSize, gamma } = readSettings("StepLR", STEP, args);
    super(
      optimizer,
      ...scaling(
        (epoch) => gamma ** Math.floor(epoch / stepSize),
        (epoch) => (epoch % stepSize ? 1 : gamma),
      ),
    );
  }
}

const MULTI_STEP = [param.listOf(count)("milestones"), amount("gamma").or(0.1)] as const;

/** Multiplies the rate by `gamma` at each of the `milestones`. */
export class MultiStepLR extends LRScheduler {
  constructor(optimizer: Optimizer, ...args: Arguments<typeof MULTI_STEP>) {
    const { milestones, gamma } = readSettings("MultiStepLR", MULTI_STEP, args);
    super(optimizer, ...scaling((epoch) => gamma ** milestones.filter((milestone) => milestone <= epoch).length));
  }
}

const EXPONENTIAL = [amount("gamma")] as const;

/** Multiplies the rate by `gamma` at every step. */
export class ExponentialLR extends LRScheduler {
  constructor(optimizer: Optimizer, ...args: Arguments<typeof EXPONENTIAL>) {
    const { gamma } = readSettings("ExponentialLR", EXPONENTIAL, args);
    super(
      optimizer,
      ...scaling(
        (epoch) => gamma ** epoch,
        () => gamma,
      ),
    );
  }
}

const LINEAR = [
  fraction("startFactor").or(1 / 3),
  amount("endFactor").or(1),
  positiveCount("totalIters").or(5),
] as const;

/** Takes the rate's factor from `startFactor` to `endFactor` in `totalIters` steps. */
export class LinearLR extends LRScheduler {
  constructor(optimizer: Optimizer, ...args: Arguments<typeof LINEAR>) {
    const { startFactor, endFactor, totalIters } = readSettings("LinearLR", LINEAR, args);
    super(optimizer, ...scaling((epoch) => startFactor + (endFactor - startFactor) * Math.min(epoch / totalIters, 1)));
  }
}

const CONSTANT = [fraction("factor").or(1 / 3), count("totalIters").or(5)] as const;

/** Multiplies the rate by `factor` for the first `totalIters` steps. */
export class ConstantLR extends LRScheduler {
  constructor(optimizer: Optimizer, ...args: Arguments<typeof CONSTANT>) {
    const { factor, totalIters } = readSettings("ConstantLR", CONSTANT, args);
    super(optimizer, ...scaling((epoch) => (epoch < totalIters ? factor : 1)));
  }
}

const COSINE = [positiveCount("tMax"), amount("etaMin").or(0)] as const;

/** Takes the initial rate to `etaMin` along half a cosine of `tMax` steps. */
export class CosineAnnealingLR extends LRScheduler {
  constructor(optimizer: Optimizer, ...args: Arguments<typeof COSINE>) {
    const { tMax, etaMin } = readSettings("CosineAnnealingLR", COSINE, args);
    const height = (epoch: number) => (1 + Math.cos((Math.PI * epoch) / tMax)) / 2;
    const curve = (epoch: number, initial: number) => etaMin + (initial - etaMin) * height(epoch);
    super(optimizer, curve, (epoch, rate, initial) => {
      if (epoch === 0) return rate;
      const wasAtBottom = (epoch - 1) % (2 * tMax) === tMax;
      return wasAtBottom
        ? rate + curve(epoch, initial) - etaMin
        : etaMin + ((rate - etaMin) * height(epoch)) / height(epoch - 1);
    });
  }
}

const scheduler = param.kind<LRScheduler>("a scheduler", (given) => (given instanceof LRScheduler ? given : undefined));
const SEQUENTIAL = [param.listOf(scheduler)("schedulers"), param.listOf(count)("milestones")] as const;

/** Follows each of `schedulers` from its start, and moves to the next at each of the `milestones`. */
export class SequentialLR extends LRScheduler {
  constructor(optimizer: Optimizer, ...args: Arguments<typeof SEQUENTIAL>) {
    const { schedulers, milestones } = readSettings("SequentialLR", SEQUENTIAL, args);
    if (milestones.length !== schedulers.length - 1 || schedulers.some((each) => each.optimizer !== optimizer))
      throw new UsageRangeError(
        "SequentialLR takes schedulers of its own optimizer, and one milestone between each two",
      );
    const stageAt = (epoch: number): [LRScheduler, number] => {
      const stage = milestones.filter((milestone) => milestone <= epoch).length;
      return [schedulers[stage], epoch - (milestones[stage - 1] ?? 0)];
    };
    const curve: Curve = (epoch, initial, group) => {
      const [stage, since] = stageAt(epoch);
      return stage.curve(since, initial, group);
    };
    super(optimizer, curve, (epoch, rate, initial, group) => {
      const [stage, since] = stageAt(epoch);
      return since === 0 ? stage.curve(0, initial, group) : stage.advance(since, rate, initial, group);
    });
  }
}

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
    readonly optimizer: Optimizer,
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
