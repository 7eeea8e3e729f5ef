// The base of the built-in optimizers that update each element by itself. They read every number through a formula, so
// a jitted step is traced once whatever the settings and the number of steps.

import { memoized } from "../base/arrays.js";
import type { DType } from "../base/dtype.js";
import { describe } from "../frontend/tensor/describe.js";
import { withGradMode, withRecorder } from "../frontend/tensor/scope.js";
import { type Formula, guarded, HostNumber } from "../frontend/tracing/host-numbers.js";
import { hasNoCounters } from "../frontend/tracing/source-text.js";
import type { Signature } from "../nn/settings.js";
import { full } from "../ops/creation/factories.js";
import { type Operand, Tensor, workingType } from "../ops/toolkit/index.js";
import { momentumOf, rateOf } from "./groups.js";
import { CheckedDefaults, Optimizer, type ParamGroup, type Params } from "./optimizer.js";

/** Sums of gradients overflow in float16, and their squares vanish, which makes a step infinite. */
const stateTypeOf = (dtype: DType): DType => (dtype === "float16" ? "float32" : dtype);

export const wide = (tensor: Tensor): Tensor => tensor.to(workingType(tensor.dtype));

/** The gradient to descend, with the decay of the weights if there is any. */
export function slopeOf(parameter: Tensor, grad: Tensor, decay: Operand | null, maximize: boolean): Tensor {
  const slope = wide(maximize ? grad.neg() : grad);
  return decay === null ? slope : slope.add(wide(parameter).mul(decay));
}

/** What such an optimizer remembers of one parameter. */
export class ParameterState {
  readonly steps = new HostNumber("the number of steps", 0, () => this.parameter.device);
  readonly tensors = new Map<string, Tensor>();
  readonly #starts = new Map<string, number>();

  constructor(readonly parameter: Tensor) {}

  /** It is made outside any trace, so that the first step is the same program as the later ones. */
  tensor(name: string, start = 0): Tensor {
    const [{ shape, device }, dtype] = [this.parameter, stateTypeOf(this.parameter.dtype)];
    return memoized(this.tensors, name, () => {
      this.#starts.set(name, start);
      return withRecorder(undefined, () => full(shape, start, { dtype, device }));
    });
  }

  /** A tensor that was not saved starts again. */
  load(step: number, saved: ReadonlyMap<string, Tensor>): void {
    this.steps.value = step;
    for (const name of new Set([...this.tensors.keys(), ...saved.keys()]))
      withGradMode(false, () => this.tensor(name).copy_(saved.get(name) ?? (this.#starts.get(name) as number)));
  }
}

/** One parameter's step. Under `jit` a setting must be read through a formula, or the trace would keep its first value. */
export interface Update<Options> {
  readonly parameter: Tensor;
  readonly grad: Tensor;
  readonly group: ParamGroup<Options>;
  readonly state: ParameterState;
  readonly lr: Formula;
  /** The group's `momentum`, or the first of its `betas`. */
  readonly momentum: Formula;
  /** The number of this step, from 1. */
  readonly step: Formula;
}

/** What `SGD`, `Adam` and the other built-in optimizers that update each element by itself have in common. */
export abstract class ElementwiseOptimizer<Options extends object> extends Optimizer<Options> {
  readonly #states = new Map<Tensor, ParameterState>();
  readonly #tensorNames: readonly string[];

  /** @internal */
  constructor(params: Params<Options>, signature: Signature, args: readonly unknown[], tensorNames: readonly string[]) {
    super(params, new CheckedDefaults(signature, args) as Options);
    this.#tensorNames = tensorNames;
  }

  #stateOf(parameter: Tensor): ParameterState {
    return memoized(this.#states, parameter, () => withRecorder(undefined, () => new ParameterState(parameter)));
  }

  /** Updates each parameter that has a gradient. A `closure` is called first, and its result returned. */
  step<Loss = undefined>(closure?: () => Loss): Loss {
    const loss = closure && withGradMode(true, closure);
    withGradMode(false, () => {
      for (const group of this.ownGroups) {
        const [lr, momentum] = [rateOf(group).formula, momentumOf(group)];
        for (const parameter of group.params) {
          const [{ grad }, state] = [parameter, this.#stateOf(parameter)];
          if (grad) this.update({ parameter, grad, group, state, lr, momentum, step: state.steps.increment() });
        }
      }
    });
    return loss as Loss;
  }

  /** @internal */
  protected abstract update(update: Update<Options>): void;

  /** @internal Programs hold on to the tensors, so users may write into them but not replace them. */
  protected override stateOf(parameter: Tensor): Record<string, unknown> {
    const [shown, { steps, tensors }] = [super.stateOf(parameter), this.#stateOf(parameter)];
    const count = steps.formula;
    const hasStepped = guarded("whether it has taken a step", () => count() > 0);
    const getters = new Map<string, () => unknown>([["step", () => steps.value]]);
    for (const [name, tensor] of tensors) getters.set(name, () => tensor);
    for (const [name, get] of getters)
      Object.defineProperty(shown, name, { get, enumerable: hasStepped, configurable: true });
    return shown;
  }

  /** @internal */
  protected override loaderOf(
    parameter: Tensor,
    { step = 0, ...saved }: Record<string, unknown>,
    refuse: (cause: string) => never,
  ) {
    if (!Number.isSafeInteger(step)) refuse(`the step is ${describe(step)}`);
    const tensors = new Map<string, Tensor>();
    for (const name of this.#tensorNames.filter((each) => each in saved)) {
      const tensor = saved[name];
      if (!(tensor instanceof Tensor) || `${tensor.shape}` !== `${parameter.shape}`)
        refuse(`which is ${describe(parameter)}, ${name} is ${describe(tensor)}`);
      tensors.set(name, tensor as Tensor);
      delete saved[name];
    }
    // What is left belongs to a subclass.
    const loadOthers = super.loaderOf(parameter, saved, refuse);
    return (): void => {
      loadOthers();
      this.#stateOf(parameter).load(step as number, tensors);
    };
  }
}

hasNoCounters(ElementwiseOptimizer);
