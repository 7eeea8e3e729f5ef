// The optimizers that divide each gradient by a measure of the earlier ones, and keep no mean of them as Adam does.

import { guarded, supplied } from "../frontend/tracing/host-numbers.js";
import { probability } from "../nn/settings.js";
import { defineMutation, type Operand, param, type Tensor } from "../ops/toolkit/index.js";
import { ElementwiseOptimizer, slopeOf, type Update, wide } from "./elementwise.js";
import { amount } from "./groups.js";
import type { Params } from "./optimizer.js";

/** The settings that `RMSprop`, `Adagrad` and `Adadelta` share. */
export interface AdaptiveOptions {
  /** The learning rate: 0.01 by default, and 1 for `Adadelta`. */
  readonly lr?: number;
  /** Keeps the divisor above 0: by default 1e-8 for `RMSprop`, 1e-10 for `Adagrad`, and 1e-6 for `Adadelta`. */
  readonly eps?: number;
  /** This multiple of each weight is added to its gradient. It is 0 by default. */
  readonly weightDecay?: number;
  /** Whether to climb the gradient. */
  readonly maximize?: boolean;
}

const [WEIGHT_DECAY, MAXIMIZE] = [amount("weightDecay").or(0), param.flag("maximize").or(false)];

const SHARED = [
  param.tensor("parameter"),
  param.tensor("grad"),
  param.scalar("lr"),
  param.scalar("eps"),
  param.scalar("decay").or(null),
  param.flag("maximize"),
] as const;

const sharedOf = ({ group, lr }: Update<AdaptiveOptions>) => ({
  lr: supplied("lr", lr),
  eps: supplied("eps", () => group.eps),
  decay: guarded("whether weights decay", () => group.weightDecay !== 0)
    ? supplied("decay", () => group.weightDecay)
    : null,
  maximize: guarded("maximize", () => group.maximize),
});

/** Takes the square of `value` into a running mean, which it gives. In this order nothing overflows needlessly. */
const averageSquare = (mean: Tensor, value: Tensor, kept: Operand, share: Operand): Tensor =>
  wide(mean.copy_(wide(mean).mul(kept).add(value.mul(share).mul(value))));

/** The settings of `RMSprop`. */
export interface RMSpropOptions extends AdaptiveOptions {
  /** The share of the running square that each step keeps: 0.99 by default. */
  readonly alpha?: number;
  /** The share of the last step that the next one keeps: 0 by default. */
  readonly momentum?: number;
  /** Whether to divide by the gradient's deviation from its running mean. */
  readonly centered?: boolean;
}

const RMSPROP = [
  amount("lr").or(0.01),
  amount("alpha").or(0.99),
  amount("eps").or(1e-8),
  WEIGHT_DECAY,
  amount("momentum").or(0),
  param.flag("centered").or(false),
  MAXIMIZE,
];

const rmspropStep = defineMutation(
  "rmsprop",
  [
    ...SHARED,
    ...([param.tensor("square"), param.tensor("mean").or(null), param.tensor("velocity").or(null)] as const),
    ...([param.scalar("alpha"), param.scalar("share"), param.scalar("momentum")] as const),
  ],
  (parameter, grad, lr, eps, decay, maximize, square, mean, velocity, alpha, share, momentum): void => {
    const slope = slopeOf(parameter, grad, decay, maximize);
    let variance = averageSquare(square, slope, alpha, share);
    if (mean) variance = variance.sub(wide(mean.copy_(wide(mean).mul(alpha).add(slope.mul(share)))).square());
    const change = slope.div(variance.sqrt().add(eps));
    parameter.sub_((velocity ? wide(velocity.copy_(wide(velocity).mul(momentum).add(change))) : change).mul(lr));
  },
);

/** Steps by the gradient over the root of its running square. */
export class RMSprop extends ElementwiseOptimizer<RMSpropOptions> {
  constructor(
    params: Params<RMSpropOptions>,
    ...settings: [options?: RMSpropOptions] | [lr: number, options?: RMSpropOptions]
  ) {
    super(params, RMSPROP, settings, ["square_avg", "grad_avg", "momentum_buffer"]);
  }

  /** @internal */
  protected update(update: Update<RMSpropOptions>): void {
    const { parameter, grad, group, state, momentum } = update;
    rmspropStep(parameter, grad, {
      ...sharedOf(update),
      square: state.tensor("square_avg"),
      mean: guarded("centered", () => group.centered) ? state.tensor("grad_avg") : null,
      velocity: guarded("whether there is a momentum", () => momentum() !== 0) ? state.tensor("momentum_buffer") : null,
      alpha: supplied("alpha", () => group.alpha),
      share: supplied("share", () => 1 - group.alpha),
      momentum: supplied("momentum", momentum),
    });
  }
}

/** The settings of `Adagrad`. */
export interface AdagradOptions extends AdaptiveOptions {
  /** The rate is divided by 1 plus this times the number of earlier steps. It is 0 by default. */
  readonly lrDecay?: number;
  /** What the sum of squares starts from: 0 by default. */
  readonly initialAccumulatorValue?: number;
}

const ADAGRAD = [
  amount("lr").or(0.01),
  amount("lrDecay").or(0),
  WEIGHT_DECAY,
  amount("initialAccumulatorValue").or(0),
  amount("eps").or(1e-10),
  MAXIMIZE,
];

const adagradStep = defineMutation(
  "adagrad",
  [...SHARED, param.tensor("sum")],
  (parameter, grad, lr, eps, decay, maximize, sum): void => {
    const slope = slopeOf(parameter, grad, decay, maximize);
    parameter.sub_(slope.div(averageSquare(sum, slope, 1, 1).sqrt().add(eps)).mul(lr));
  },
);

/** Steps by the gradient over the root of the sum of all its squares so far. */
export class Adagrad extends ElementwiseOptimizer<AdagradOptions> {
  constructor(
    params: Params<AdagradOptions>,
    ...settings: [options?: AdagradOptions] | [lr: number, options?: AdagradOptions]
  ) {
    super(params, ADAGRAD, settings, ["sum"]);
  }

  /** @internal */
  protected update(update: Update<AdagradOptions>): void {
    const { parameter, grad, group, state, lr, step } = update;
    adagradStep(parameter, grad, {
      ...sharedOf({ ...update, lr: () => lr() / (1 + (step() - 1) * group.lrDecay) }),
      sum: state.tensor("sum", group.initialAccumulatorValue),
    });
  }
}

/** The settings of `Adadelta`. */
export interface AdadeltaOptions extends AdaptiveOptions {
  /** The share of the running squares that each step keeps: 0.9 by default. */
  readonly rho?: number;
}

const ADADELTA = [amount("lr").or(1), probability("rho").or(0.9), amount("eps").or(1e-6), WEIGHT_DECAY, MAXIMIZE];

const adadeltaStep = defineMutation(
  "adadelta",
  [...SHARED, param.tensor("square"), param.tensor("stepSquare"), param.scalar("rho"), param.scalar("share")],
  (parameter, grad, lr, eps, decay, maximize, square, stepSquare, rho, share): void => {
    const slope = slopeOf(parameter, grad, decay, maximize);
    const spread = averageSquare(square, slope, rho, share).add(eps).sqrt();
    const change = wide(stepSquare).add(eps).sqrt().div(spread).mul(slope);
    averageSquare(stepSquare, change, rho, share);
    parameter.sub_(change.mul(lr));
  },
);

/** Steps by the gradient, scaled by the typical size of the recent steps over that of the recent gradients. */
export class Adadelta extends ElementwiseOptimizer<AdadeltaOptions> {
  constructor(
    params: Params<AdadeltaOptions>,
    ...settings: [options?: AdadeltaOptions] | [lr: number, options?: AdadeltaOptions]
  ) {
    super(params, ADADELTA, settings, ["square_avg", "acc_delta"]);
  }

  /** @internal */
  protected update(update: Update<AdadeltaOptions>): void {
    const { parameter, grad, group, state } = update;
    adadeltaStep(parameter, grad, {
      ...sharedOf(update),
      square: state.tensor("square_avg"),
      stepSquare: state.tensor("acc_delta"),
      rho: supplied("rho", () => group.rho),
      share: supplied("share", () => 1 - group.rho),
    });
  }
}
