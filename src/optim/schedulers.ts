// `optim.lrScheduler`.

import { UsageRangeError, UsageTypeError } from "../base/errors.js";
import { describe } from "../frontend/tensor/describe.js";
import * as param from "../frontend/tensor/parameters.js";
import { type Arguments, count, positiveCount, readSettings } from "../nn/settings.js";
import { amount } from "./groups.js";
import { type AnyOptimizer, fraction, LRScheduler, type Rule, RuledLR, requireOptimizer } from "./scheduler.js";

export { CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR } from "./cycles.js";
export { type PlateauState, ReduceLROnPlateau } from "./plateau.js";
export { LRScheduler, type SchedulerState } from "./scheduler.js";

/** For a rate that is a factor of the initial one. `change` is the factor's ratio to the one before. */
const scaling = (
  factor: (epoch: number) => number,
  change = (epoch: number) => factor(epoch) / factor(epoch - 1) || 0,
): Rule => ({ rate: (epoch, rate) => rate * (epoch === 0 ? factor(0) : change(epoch)) });

/** A factor of the rate at an epoch: one function for all groups, or one for each. */
type Lambdas = ((epoch: number) => number) | readonly ((epoch: number) => number)[];

function factorsOf(name: string, optimizer: AnyOptimizer, lrLambda: Lambdas): (epoch: number, group: number) => number {
  requireOptimizer(name, optimizer);
  const factors = [lrLambda].flat();
  if (factors.some((f) => typeof f !== "function") || ![1, optimizer.paramGroups.length].includes(factors.length))
    throw new UsageTypeError(`${name} takes a function, or one for each group, but got ${describe(lrLambda)}`);
  return (epoch, group) => {
    if (factors.length > 1 && !factors[group])
      throw new UsageRangeError(`${name} has ${factors.length} functions, and none for a group that was added later`);
    const factor = (factors[group] ?? factors[0])(epoch);
    if (Number.isFinite(factor)) return factor;
    throw new UsageTypeError(
      `${name}: the function must return a finite number, but gave ${describe(factor)} at step ${epoch}`,
    );
  };
}

/** The initial rate times `lrLambda(epoch)`: one function for all groups, or one for each. */
export class LambdaLR extends RuledLR {
  constructor(optimizer: AnyOptimizer, lrLambda: Lambdas) {
    const factor = factorsOf("LambdaLR", optimizer, lrLambda);
    super(optimizer, { rate: (epoch, _, initial, group) => initial * factor(epoch, group) });
  }
}

/** Multiplies the rate by `lrLambda(epoch)` at every step: one function for all groups, or one for each. */
export class MultiplicativeLR extends RuledLR {
  constructor(optimizer: AnyOptimizer, lrLambda: Lambdas) {
    const factor = factorsOf("MultiplicativeLR", optimizer, lrLambda);
    super(optimizer, { rate: (epoch, rate, _, group) => (epoch === 0 ? rate : rate * factor(epoch, group)) });
  }
}

const STEP = [positiveCount("stepSize"), amount("gamma").or(0.1)] as const;

/** Multiplies the rate by `gamma` every `stepSize` steps. */
export class StepLR extends RuledLR {
  constructor(optimizer: AnyOptimizer, ...args: Arguments<typeof STEP>) {
    const { stepSize, gamma } = readSettings("StepLR", STEP, args);
    super(
      optimizer,
      scaling(
        (epoch) => gamma ** Math.floor(epoch / stepSize),
        (epoch) => (epoch % stepSize ? 1 : gamma),
      ),
    );
  }
}

const MULTI_STEP = [param.listOf(count)("milestones"), amount("gamma").or(0.1)] as const;

/** Multiplies the rate by `gamma` at each of the `milestones`. */
export class MultiStepLR extends RuledLR {
  constructor(optimizer: AnyOptimizer, ...args: Arguments<typeof MULTI_STEP>) {
    const { milestones, gamma } = readSettings("MultiStepLR", MULTI_STEP, args);
    super(
      optimizer,
      scaling((epoch) => gamma ** milestones.filter((milestone) => milestone <= epoch).length),
    );
  }
}

const EXPONENTIAL = [amount("gamma")] as const;

/** Multiplies the rate by `gamma` at every step. */
export class ExponentialLR extends RuledLR {
  constructor(optimizer: AnyOptimizer, ...args: Arguments<typeof EXPONENTIAL>) {
    const { gamma } = readSettings("ExponentialLR", EXPONENTIAL, args);
    super(
      optimizer,
      scaling(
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
export class LinearLR extends RuledLR {
  constructor(optimizer: AnyOptimizer, ...args: Arguments<typeof LINEAR>) {
    const { startFactor, endFactor, totalIters } = readSettings("LinearLR", LINEAR, args);
    super(
      optimizer,
      scaling((epoch) => startFactor + (endFactor - startFactor) * Math.min(epoch / totalIters, 1)),
    );
  }
}

const CONSTANT = [fraction("factor").or(1 / 3), count("totalIters").or(5)] as const;

/** Multiplies the rate by `factor` for the first `totalIters` steps. */
export class ConstantLR extends RuledLR {
  constructor(optimizer: AnyOptimizer, ...args: Arguments<typeof CONSTANT>) {
    const { factor, totalIters } = readSettings("ConstantLR", CONSTANT, args);
    super(
      optimizer,
      scaling((epoch) => (epoch < totalIters ? factor : 1)),
    );
  }
}

const POLYNOMIAL = [positiveCount("totalIters").or(5), amount("power").or(1)] as const;

/** Takes the rate to 0 in `totalIters` steps, as the share of the steps that are left, raised to `power`. */
export class PolynomialLR extends RuledLR {
  constructor(optimizer: AnyOptimizer, ...args: Arguments<typeof POLYNOMIAL>) {
    const { totalIters, power } = readSettings("PolynomialLR", POLYNOMIAL, args);
    const change = (epoch: number) =>
      epoch > totalIters ? 1 : ((totalIters - epoch) / (totalIters - epoch + 1)) ** power;
    super(
      optimizer,
      scaling(() => 1, change),
    );
  }
}

const COSINE = [positiveCount("tMax"), amount("etaMin").or(0)] as const;

/** Takes the initial rate to `etaMin` along half a cosine of `tMax` steps. */
export class CosineAnnealingLR extends RuledLR {
  constructor(optimizer: AnyOptimizer, ...args: Arguments<typeof COSINE>) {
    const { tMax, etaMin } = readSettings("CosineAnnealingLR", COSINE, args);
    const height = (epoch: number) => (1 + Math.cos((Math.PI * epoch) / tMax)) / 2;
    super(optimizer, {
      rate(epoch, rate, initial) {
        if (epoch === 0) return rate;
        const wasAtBottom = (epoch - 1) % (2 * tMax) === tMax;
        return wasAtBottom
          ? rate + (initial - etaMin) * height(epoch)
          : etaMin + ((rate - etaMin) * height(epoch)) / height(epoch - 1);
      },
    });
  }
}

const scheduler = param.kind<LRScheduler>("a scheduler", (given) => (given instanceof LRScheduler ? given : undefined));
const SEQUENTIAL = [param.listOf(scheduler)("schedulers"), param.listOf(count)("milestones")] as const;

/** Follows each of `schedulers` from its start, and moves to the next at each of the `milestones`. */
export class SequentialLR extends RuledLR {
  constructor(optimizer: AnyOptimizer, ...args: Arguments<typeof SEQUENTIAL>) {
    const { schedulers, milestones } = readSettings("SequentialLR", SEQUENTIAL, args);
    if (milestones.length !== schedulers.length - 1 || schedulers.some((each) => each.optimizer !== optimizer))
      throw new UsageRangeError(
        "SequentialLR takes schedulers of its own optimizer, and one milestone between each two",
      );
    const stageAt = (epoch: number): [Rule, number] => {
      const stage = milestones.filter((milestone) => milestone <= epoch).length;
      return [schedulers[stage].rule, epoch - (milestones[stage - 1] ?? 0)];
    };
    super(optimizer, {
      rate(epoch, rate, initial, group) {
        const [stage, since] = stageAt(epoch);
        return stage.rate(since, since === 0 ? initial : rate, initial, group);
      },
      momentum: schedulers.some(({ rule }) => rule.momentum)
        ? (epoch, momentum, group) => {
            const [stage, since] = stageAt(epoch);
            return stage.momentum?.(since, momentum, group) ?? momentum;
          }
        : undefined,
    });
  }
}

/** Takes a step of each of `schedulers`, in their order, at every step. */
export class ChainedScheduler extends RuledLR {
  constructor(schedulers: readonly LRScheduler[]) {
    const [first] = readSettings("ChainedScheduler", [SEQUENTIAL[0]], [schedulers]).schedulers;
    if (!first || schedulers.some(({ optimizer }) => optimizer !== first.optimizer))
      throw new UsageRangeError("ChainedScheduler takes one or more schedulers, all of one optimizer");
    const rules = schedulers.map(({ rule }) => rule);
    const chain: Rule = {
      rate: (epoch, rate, initial, group) => rules.reduce((last, rule) => rule.rate(epoch, last, initial, group), rate),
      momentum: rules.findLast(({ momentum }) => momentum)?.momentum,
    };
    super(first.optimizer, chain, { hasStarted: true });
  }
}
