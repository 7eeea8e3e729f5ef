import { guarded, supplied } from "../frontend/tracing/host-numbers.js";
import { defineMutation, param } from "../ops/toolkit/index.js";
import { ElementwiseOptimizer, slopeOf, type Update, wide } from "./elementwise.js";
import { amount } from "./groups.js";
import type { Params } from "./optimizer.js";

/** The settings of `Adam` and `AdamW`. */
export interface AdamOptions {
  /** 0.001 by default. */
  readonly lr?: number;
  /** `[0.9, 0.999]` by default. */
  readonly betas?: readonly [number, number];
  /** 1e-8 by default. */
  readonly eps?: number;
  /** By default 0 for `Adam`, and 0.01 for `AdamW`. */
  readonly weightDecay?: number;
  readonly amsgrad?: boolean;
  readonly maximize?: boolean;
}

const betas = param.kind<readonly number[]>("two numbers from 0 to below 1", (given) =>
  Array.isArray(given) && given.length === 2 && given.every((beta) => typeof beta === "number" && beta >= 0 && beta < 1)
    ? [...given]
    : undefined,
);

const settingsWith = (weightDecay: number) => [
  amount("lr").or(1e-3),
  betas("betas").or([0.9, 0.999]),
  amount("eps").or(1e-8),
  amount("weightDecay").or(weightDecay),
  ...(["amsgrad", "maximize"] as const).map((name) => param.flag(name).or(false)),
];

const adamStep = defineMutation(
  "adam",
  [
    ...([
      param.tensor("parameter"),
      param.tensor("grad"),
      param.tensor("mean"),
      param.tensor("square"),
      param.tensor("peak").or(null),
    ] as const),
    ...([
      param.scalar("beta1"),
      param.scalar("meanShare"),
      param.scalar("beta2"),
      param.scalar("squareShare"),
    ] as const),
    ...([param.scalar("stepSize"), param.scalar("gain"), param.scalar("eps")] as const),
    ...([param.scalar("decay").or(null), param.scalar("kept").or(null), param.flag("maximize")] as const),
  ],
  (
    parameter,
    grad,
    mean,
    square,
    peak,
    beta1,
    meanShare,
    beta2,
    squareShare,
    stepSize,
    gain,
    eps,
    decay,
    kept,
    maximize,
  ): void => {
    const slope = slopeOf(parameter, grad, decay, maximize);
    // In this order nothing overflows unless the result does, and an infinite square stays so rather than become NaN.
    mean.copy_(wide(mean).mul(beta1).add(slope.mul(meanShare)));
    square.copy_(wide(square).mul(beta2).add(slope.mul(squareShare).mul(slope)));
    const spread = wide(peak ? peak.copy_(peak.maximum(square)) : square)
      .sqrt()
      .mul(gain)
      .add(eps);
    parameter.copy_(
      wide(parameter)
        .mul(kept ?? 1)
        .sub(wide(mean).div(spread).mul(stepSize)),
    );
  },
);

/** `isDecoupled` shrinks the weights themselves, where otherwise their decay is part of the gradient. */
function update(
  { parameter, grad, group, state, lr, momentum, step }: Update<AdamOptions>,
  isDecoupled: boolean,
): void {
  const decays = guarded("whether weights decay", () => group.weightDecay !== 0);
  adamStep(parameter, grad, state.tensor("exp_avg"), state.tensor("exp_avg_sq"), {
    peak: guarded("amsgrad", () => group.amsgrad) ? state.tensor("max_exp_avg_sq") : null,
    beta1: supplied("beta1", momentum),
    beta2: supplied("beta2", () => group.betas[1]),
    meanShare: supplied("meanShare", () => 1 - momentum()),
    squareShare: supplied("squareShare", () => 1 - group.betas[1]),
    stepSize: supplied("stepSize", () => lr() / (1 - momentum() ** step())),
    gain: supplied("gain", () => (1 - group.betas[1] ** step()) ** -0.5),
    eps: supplied("eps", () => group.eps),
    decay: decays && !isDecoupled ? supplied("decay", () => group.weightDecay) : null,
    kept: decays && isDecoupled ? supplied("kept", () => 1 - lr() * group.weightDecay) : null,
    maximize: guarded("maximize", () => group.maximize),
  });
}

const STATE = ["exp_avg", "exp_avg_sq", "max_exp_avg_sq"];

type Settings = [options?: AdamOptions] | [lr: number, options?: AdamOptions];

/** Steps by the gradient's running mean, over the root of its running square. */
export class Adam extends ElementwiseOptimizer<AdamOptions> {
  constructor(params: Params<AdamOptions>, ...settings: Settings) {
    super(params, settingsWith(0), settings, STATE);
  }

  /** @internal */
  protected update(step: Update<AdamOptions>): void {
    update(step, false);
  }
}

/** Adam whose weights decay apart from the gradient. */
export class AdamW extends ElementwiseOptimizer<AdamOptions> {
  constructor(params: Params<AdamOptions>, ...settings: Settings) {
    super(params, settingsWith(0.01), settings, STATE);
  }

  /** @internal */
  protected update(step: Update<AdamOptions>): void {
    update(step, true);
  }
}
