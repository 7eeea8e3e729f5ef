import { UsageError, UsageTypeError } from "../base/errors.js";
import { describe } from "../frontend/tensor/describe.js";
import * as param from "../frontend/tensor/parameters.js";
import { withGradMode } from "../frontend/tensor/scope.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { currentSession } from "../frontend/tracing/session.js";
import { positiveCount } from "../nn/settings.js";
import { cat } from "../ops/shape/joining.js";
import { amount } from "./groups.js";
import { type Probe, strongWolfe } from "./line-search.js";
import { CheckedDefaults, Optimizer, type Params } from "./optimizer.js";

/** The settings of `LBFGS`. */
export interface LBFGSOptions {
  /** The length of a move, or the first one that a line search tries: 1 by default. */
  readonly lr?: number;
  /** The most moves in one step: 20 by default. */
  readonly maxIter?: number;
  /** The most calls of the closure in one step: by default a quarter more than `maxIter`. */
  readonly maxEval?: number | null;
  /** A step ends when no element of the gradient is larger: 1e-7 by default. */
  readonly toleranceGrad?: number;
  /** A step ends when the loss or the parameters change by less: 1e-9 by default. */
  readonly toleranceChange?: number;
  /** How many moves it remembers: 100 by default. */
  readonly historySize?: number;
  /** Whether to search along each direction for a good length. By default it does not. */
  readonly lineSearchFn?: "strong_wolfe" | null;
}

/** What `LBFGS` keeps with its first parameter, under PyTorch's names. All parameters count as one flat vector. */
export interface LBFGSState {
  /** The calls of the closure so far. */
  func_evals?: number;
  /** The moves so far. */
  n_iter?: number;
  /** The last move's direction. */
  d?: Tensor;
  /** The last move's length. */
  t?: number;
  /** How the gradient changed in each remembered move. */
  old_dirs?: Tensor[];
  /** The remembered moves. */
  old_stps?: Tensor[];
  /** For each of them, 1 over its product with the gradient's change. */
  ro?: Tensor[];
  /** The multiple of the identity that the estimate of the inverse Hessian starts from. */
  H_diag?: Tensor | number;
  /** The gradient before the last move. */
  prev_flat_grad?: Tensor;
  /** The loss before the last move. */
  prev_loss?: number;
}

const SETTINGS = [
  amount("lr").or(1),
  positiveCount("maxIter").or(20),
  positiveCount("maxEval").or(null),
  amount("toleranceGrad").or(1e-7),
  amount("toleranceChange").or(1e-9),
  positiveCount("historySize").or(100),
  param.choice("strong_wolfe")("lineSearchFn").or(null),
];

/** A move along which the loss curves less than this tells nothing about the Hessian. */
const LEAST_CURVATURE = 1e-10;

const numberOf = (tensor: Tensor): number => Number(tensor.item());
const largestOf = (tensor: Tensor): number => numberOf(tensor.abs().max());

/** Takes in the last move, and gives the next direction: the inverse Hessian's estimate times minus the gradient. */
function directionFor(grad: Tensor, state: LBFGSState, historySize: number): Tensor {
  const { d, t = 0, prev_flat_grad: lastGrad } = state;
  let { old_dirs: changes = [], old_stps: moves = [], ro = [], H_diag: scale = 1 } = state;
  if (d && lastGrad) {
    const [change, move] = [grad.sub(lastGrad), d.mul(t)];
    const curvature = change.dot(move);
    if (numberOf(curvature) > LEAST_CURVATURE) {
      const added = (list: Tensor[], item: Tensor) => [...list, item].slice(-historySize);
      [changes, moves, ro] = [added(changes, change), added(moves, move), added(ro, curvature.reciprocal())];
      scale = curvature.div(change.dot(change));
    }
  }
  Object.assign(state, { old_dirs: changes, old_stps: moves, ro, H_diag: scale });

  let direction = grad.neg();
  const weights: Tensor[] = [];
  for (let i = moves.length - 1; i >= 0; i--) {
    weights[i] = moves[i].dot(direction).mul(ro[i]);
    direction = direction.sub(changes[i].mul(weights[i]));
  }
  direction = direction.mul(scale);
  for (const [i, move] of moves.entries())
    direction = direction.add(move.mul(weights[i].sub(changes[i].dot(direction).mul(ro[i]))));
  return direction;
}

/** A quasi-Newton method, which estimates the curvature from its last moves. It is for losses without noise. */
export class LBFGS extends Optimizer<LBFGSOptions, LBFGSState> {
  constructor(
    params: Params<LBFGSOptions>,
    ...settings: [options?: LBFGSOptions] | [lr: number, options?: LBFGSOptions]
  ) {
    super(params, new CheckedDefaults(SETTINGS, settings) as LBFGSOptions);
    this.#group();
  }

  #group() {
    if (this.paramGroups.length !== 1) throw new UsageError("LBFGS takes one group of parameters");
    return this.paramGroups[0];
  }

  /**
   * Makes several moves, and gives the loss before them. `closure` must clear the gradients, compute the loss, call
   * `backward()` and return the loss. It may be jitted, but the step decides on the host, and is for use outside `jit`.
   */
  step<Loss>(closure: () => Loss): Loss {
    if (typeof closure !== "function")
      throw new UsageTypeError(`LBFGS: step takes a function that computes the loss, but got ${describe(closure)}`);
    if (currentSession() && !currentSession()?.options.evaluate)
      throw new UsageError("LBFGS: its step decides on the host; call it outside jit, and jit the closure");
    const loss = withGradMode(true, closure);
    withGradMode(false, () => this.#descend(loss, () => withGradMode(true, closure)));
    return loss;
  }

  #descend(firstLoss: unknown, closure: () => unknown): void {
    const { params, lr, maxIter, maxEval, toleranceGrad, toleranceChange, historySize, lineSearchFn } = this.#group();
    const [state, mostCalls] = [this.state.get(params[0]), maxEval ?? Math.floor(1.25 * maxIter)];
    let calls = 0;
    function measured(loss: unknown): { loss: number; grad: Tensor } {
      if (!(loss instanceof Tensor) && typeof loss !== "number")
        throw new UsageTypeError(`LBFGS: the closure must return the loss, but gave ${describe(loss)}`);
      calls++;
      state.func_evals = (state.func_evals ?? 0) + 1;
      const grad = cat(params.map((each) => each.grad?.flatten() ?? each.newZeros([each.numel()])));
      return { loss: loss instanceof Tensor ? numberOf(loss) : loss, grad };
    }
    function place(point: Tensor): void {
      const parts = point.split(params.map((each) => each.numel()));
      for (const [i, each] of params.entries()) each.copy_(parts[i].view(each.shape));
    }

    let here = measured(firstLoss);
    state.n_iter ??= 0;
    for (let moves = 1; largestOf(here.grad) > toleranceGrad; moves++) {
      const { loss, grad } = here;
      const direction = directionFor(grad, state, historySize);
      let t = state.n_iter++ === 0 ? lr * Math.min(1, 1 / numberOf(grad.abs().sum())) : lr;
      Object.assign(state, { d: direction, t, prev_flat_grad: grad, prev_loss: loss });
      const slope = numberOf(grad.dot(direction));
      if (slope > -toleranceChange) return;

      const [origin, reach] = [cat(params.map((each) => each.flatten())), largestOf(direction)];
      const moveBy = (length: number) => place(origin.add(direction.mul(length)));
      if (lineSearchFn) {
        const probe = (length: number): Probe & typeof here => {
          moveBy(length);
          const there = measured(closure());
          return { ...there, t: length, slope: numberOf(there.grad.dot(direction)) };
        };
        const limits = { mostProbes: mostCalls - calls, resolution: 1e-9 / reach };
        const found = strongWolfe(probe, { ...here, t: 0, slope }, t, limits);
        [here, t, state.t] = [found, found.t, found.t];
      }
      moveBy(t);
      if (moves === maxIter) return;
      if (!lineSearchFn) here = measured(closure());
      if (calls >= mostCalls || reach * t <= toleranceChange || Math.abs(here.loss - loss) < toleranceChange) return;
    }
  }
}
