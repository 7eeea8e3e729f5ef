import { memoized } from "../../base/arrays.js";
import { UsageError, UsageTypeError } from "../../base/errors.js";
import { mapTree } from "../../base/tree.js";
import { Cell } from "../../frontend/tensor/cell.js";
import { describe } from "../../frontend/tensor/describe.js";
import * as param from "../../frontend/tensor/parameters.js";
import { withGradMode, withRecorder } from "../../frontend/tensor/scope.js";
import { Tensor } from "../../frontend/tensor/tensor.js";
import { hasNoCounters } from "../../frontend/tracing/source-text.js";
import { type Arguments, count, numberThat, positiveCount, readSettings } from "../../nn/settings.js";
import { scalarTensor, where } from "../../ops/functions.js";
import { getDefaultDevice } from "../../ops/toolkit/factory.js";
import type { Optimizer } from "../../optim/optimizer.js";
import { cond } from "../control-flow.js";
import type { TensorTree } from "../derivatives.js";

const aScale = numberThat("a finite number above 0", (value) => value > 0 && value < Infinity);
const GROWTH_FACTOR = numberThat("a number above 1", (value) => value > 1)("growthFactor");
const BACKOFF_FACTOR = numberThat("a number between 0 and 1", (value) => value > 0 && value < 1)("backoffFactor");

const SCALER = [
  param.device("device").or(null),
  aScale("initScale").or(2 ** 16),
  GROWTH_FACTOR.or(2),
  BACKOFF_FACTOR.or(0.5),
  positiveCount("growthInterval").or(2000),
  param.flag("enabled").or(true),
] as const;

const SAVED = [
  aScale("scale"),
  GROWTH_FACTOR,
  BACKOFF_FACTOR,
  positiveCount("growthInterval"),
  count("growthTracker"),
] as const;

/** What a `GradScaler` needs to resume. */
export interface GradScalerState {
  /** What losses are multiplied by. */
  readonly scale: number;
  /** What the scale is multiplied by after `growthInterval` good steps. */
  readonly growthFactor: number;
  /** What it is multiplied by after a step that overflowed. */
  readonly backoffFactor: number;
  /** How many good steps in a row make it grow. */
  readonly growthInterval: number;
  /** How many of them there have been. */
  readonly growthTracker: number;
}

/** Where an optimizer is between two calls of `update`. */
interface Progress {
  readonly stage: Cell<"ready" | "unscaled" | "stepped">;
  readonly hasOverflowed: Tensor;
}

/**
 * Multiplies a loss so that small `float16` gradients don't vanish, and divides the gradients again before a step. A step
 * whose gradients overflowed is skipped, and the scale then shrinks. All of it works under `jit`.
 */
export class GradScaler {
  readonly #isEnabled: boolean;
  readonly #scale: Tensor;
  readonly #goodSteps: Tensor;
  /** The two factors and the interval. As a tensor they can be loaded without a new program. */
  readonly #settings: Tensor;
  readonly #progress = new Map<Optimizer, Progress>();

  constructor(...args: Arguments<typeof SCALER>) {
    const { device, initScale, enabled, ...settings } = readSettings("GradScaler", SCALER, args);
    const placement = { device: enabled ? (device ?? getDefaultDevice()) : "cpu", dtype: "float32" } as const;
    this.#isEnabled = enabled;
    this.#scale = scalarTensor(0, placement);
    this.#goodSteps = this.#scale.int();
    this.#settings = this.#scale.newZeros([3]);
    this.loadStateDict({ ...settings, scale: initScale, growthTracker: 0 });
  }

  #progressOf(optimizer: Optimizer): Progress {
    return memoized(this.#progress, optimizer, () => ({
      stage: new Cell("the stage of a GradScaler", "ready"),
      hasOverflowed: withRecorder(undefined, () => this.#scale.newZeros([], { dtype: "bool" })),
    }));
  }

  /** Each of `losses` times the scale. */
  scale<Losses extends TensorTree>(losses: Losses): Losses {
    return mapTree(losses, (loss) => {
      if (!(loss instanceof Tensor)) throw new UsageTypeError(`scale takes tensors, but got ${describe(loss)}`);
      return this.#isEnabled ? loss.mul(this.#scale.to(loss.device)) : loss;
    }) as Losses;
  }

  /** Divides the gradients of `optimizer` by the scale, as before clipping them. Otherwise `step` does. */
  unscale_(optimizer: Optimizer): void {
    if (!this.#isEnabled) return;
    const { stage, hasOverflowed } = this.#progressOf(optimizer);
    if (stage.get() !== "ready")
      throw new UsageError(`GradScaler: this optimizer has been ${stage.get()} since the last update()`);
    const gradients = optimizer.paramGroups.flatMap(({ params }) => params.flatMap(({ grad }) => grad ?? []));
    if (gradients.some(({ dtype }) => dtype === "float16"))
      throw new UsageTypeError("GradScaler: float16 gradients would vanish again; keep the parameters in float32");
    withGradMode(false, () => {
      const inverse = this.#scale.reciprocal();
      let areFinite = hasOverflowed.newOnes([]);
      for (const grad of gradients)
        areFinite = areFinite.logicalAnd(grad.mul_(inverse.to(grad.device)).isfinite().all().to(areFinite.device));
      hasOverflowed.copy_(areFinite.logicalNot());
    });
    stage.set("unscaled");
  }

  /** Takes a step of `optimizer`, unless one of its gradients is infinite or NaN. */
  step(optimizer: Optimizer): void {
    if (!this.#isEnabled) return void optimizer.step();
    const { stage, hasOverflowed } = this.#progressOf(optimizer);
    if (stage.get() !== "unscaled") this.unscale_(optimizer);
    cond(
      hasOverflowed,
      () => {},
      () => void optimizer.step(),
    );
    stage.set("stepped");
  }

  /** Ends an iteration, after every optimizer's `step`: adjusts the scale, or sets it to `newScale`. */
  update(newScale?: number | Tensor): void {
    if (!this.#isEnabled) return;
    const used = [...this.#progress.values()].filter(({ stage }) => stage.get() !== "ready");
    if (used.length === 0 && newScale === undefined)
      throw new UsageError("GradScaler: update() must follow step(optimizer)");
    for (const { stage } of used) stage.set("ready");
    withGradMode(false, () => {
      if (newScale !== undefined) return this.#scale.fill_(newScale);
      const hasOverflowed = used.map((each) => each.hasOverflowed).reduce((a, b) => a.logicalOr(b));
      const [growth, backoff, interval] = this.#settings.unbind(0);
      const goodSteps = where(hasOverflowed, 0, this.#goodSteps.add(1));
      const [isDue, grown] = [goodSteps.ge(interval), this.#scale.mul(growth)];
      const kept = where(isDue.logicalAnd(grown.isfinite()), grown, this.#scale);
      this.#scale.copy_(where(hasOverflowed, this.#scale.mul(backoff), kept));
      this.#goodSteps.copy_(where(isDue, 0, goodSteps));
    });
  }

  /** The scale, which waits for the device. It is 1 where the scaler is not enabled. */
  getScale(): number {
    return this.#isEnabled ? Number(this.#scale.item()) : 1;
  }

  /** Whether it scales. If not, `step` only calls the optimizer's. */
  isEnabled(): boolean {
    return this.#isEnabled;
  }

  /** The scale and its settings, as `torch.save` takes them. */
  stateDict(): GradScalerState {
    const [growthFactor, backoffFactor, growthInterval] = this.#settings.tolist() as number[];
    const [scale, growthTracker] = [this.#scale, this.#goodSteps].map((tensor) => Number(tensor.item()));
    return { scale, growthFactor, backoffFactor, growthInterval, growthTracker };
  }

  /** Resumes from what `stateDict` gave. */
  loadStateDict(state: GradScalerState): void {
    const { scale, growthTracker, ...settings } = readSettings("loadStateDict", SAVED, [state]);
    this.#scale.fill_(scale);
    this.#goodSteps.fill_(growthTracker);
    for (const [i, value] of Object.values(settings).entries()) this.#settings.select(0, i).fill_(value);
  }
}

hasNoCounters(GradScaler);
