import { UsageRangeError } from "../base/errors.js";
import { guarded, supplied } from "../frontend/tracing/host-numbers.js";
import { defineMutation, param } from "../ops/toolkit/index.js";
import { ElementwiseOptimizer, slopeOf, type Update, wide } from "./elementwise.js";
import { amount } from "./groups.js";
import type { Params } from "./optimizer.js";

/** The settings of `SGD`. */
export interface SGDOptions {
  /** 0.001 by default. The other numbers are 0. */
  readonly lr?: number;
  readonly momentum?: number;
  readonly dampening?: number;
  readonly weightDecay?: number;
  readonly nesterov?: boolean;
  readonly maximize?: boolean;
}

const SETTINGS = [
  amount("lr").or(1e-3),
  ...(["momentum", "dampening", "weightDecay"] as const).map((name) => amount(name).or(0)),
  ...(["nesterov", "maximize"] as const).map((name) => param.flag(name).or(false)),
];

const sgdStep = defineMutation(
  "sgd",
  [
    ...([param.tensor("parameter"), param.tensor("grad"), param.tensor("velocity").or(null)] as const),
    ...([param.scalar("lr"), param.scalar("momentum"), param.scalar("share"), param.scalar("decay").or(null)] as const),
    ...([param.flag("nesterov"), param.flag("maximize")] as const),
  ],
  (parameter, grad, velocity, lr, momentum, share, decay, nesterov, maximize): void => {
    let change = slopeOf(parameter, grad, decay, maximize);
    if (velocity) {
      velocity.copy_(wide(velocity).mul(momentum).add(change.mul(share)));
      change = nesterov ? change.add(wide(velocity).mul(momentum)) : wide(velocity);
    }
    parameter.sub_(change.mul(lr));
  },
);

/** Stochastic gradient descent, with momentum if that is given. */
export class SGD extends ElementwiseOptimizer<SGDOptions> {
  constructor(params: Params<SGDOptions>, ...settings: [options?: SGDOptions] | [lr: number, options?: SGDOptions]) {
    super(params, SETTINGS, settings, ["momentum_buffer"]);
    if (this.paramGroups.some(({ nesterov, momentum, dampening }) => nesterov && (momentum === 0 || dampening !== 0)))
      throw new UsageRangeError("SGD: nesterov needs a momentum, and no dampening");
  }

  /** @internal */
  protected update({ parameter, grad, group, state, lr, momentum, step }: Update<SGDOptions>): void {
    const velocity = guarded("whether there is a momentum", () => momentum() !== 0)
      ? state.tensor("momentum_buffer")
      : null;
    sgdStep(parameter, grad, velocity, {
      lr: supplied("lr", lr),
      momentum: supplied("momentum", momentum),
      share: supplied("share", () => (step() === 1 ? 1 : 1 - group.dampening)),
      decay: guarded("whether weights decay", () => group.weightDecay !== 0)
        ? supplied("decay", () => group.weightDecay)
        : null,
      nesterov: guarded("nesterov", () => group.nesterov),
      maximize: guarded("maximize", () => group.maximize),
    });
  }
}
