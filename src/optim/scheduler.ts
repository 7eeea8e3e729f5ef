// The base of the schedulers. A rate is a formula of the number of steps, so `step()` may be called inside a jitted
// function too, and needs no new trace.

import { UsageError, UsageTypeError } from "../base/errors.js";
import { mapTree } from "../base/tree.js";
import { describe } from "../frontend/tensor/describe.js";
import * as param from "../frontend/tensor/parameters.js";
import { withRecorder } from "../frontend/tensor/scope.js";
import { Followed } from "../frontend/tracing/fields.js";
import { type Formula, HostNumber } from "../frontend/tracing/host-numbers.js";
import { currentSession } from "../frontend/tracing/session.js";
import { hasNoCounters, outerWritesOf } from "../frontend/tracing/source-text.js";
import { numberThat, readSettings } from "../nn/settings.js";
import { amount, deviceOf, rateOf, scheduledMomentumOf } from "./groups.js";
import { Optimizer } from "./optimizer.js";

/** An optimizer with any settings and state. */
export type AnyOptimizer = Pick<Optimizer<object, object>, "paramGroups">;

/** How the settings of the group at a position follow from an epoch and their present values. */
export interface Rule {
  rate(epoch: number, rate: number, initial: number, group: number): number;
  readonly momentum?: (epoch: number, momentum: number, group: number) => number;
}

/** Where a scheduler stands. That of a subclass also has its public fields. */
export interface SchedulerState {
  /** How often `step` has been called. */
  readonly lastEpoch: number;
  /** Each group's rate. */
  readonly lastLr: readonly number[];
  readonly [field: string]: unknown;
}

export const fraction = numberThat("a number above 0, and at most 1", (value) => value > 0 && value <= 1);

export function requireOptimizer(name: string, optimizer: unknown): void {
  if (!(optimizer instanceof Optimizer))
    throw new UsageTypeError(`${name} takes an optimizer, but got ${describe(optimizer)}`);
}

/** The base of the schedulers that go by the number of steps. A subclass writes `getLr`. */
export abstract class LRScheduler extends Followed {
  readonly #optimizer: AnyOptimizer;
  readonly #epoch = new HostNumber("lastEpoch", 0, () => deviceOf(this.#optimizer.paramGroups[0].params));
  /** The epoch whose rates are to be set first, until they have been. */
  #firstEpoch: number | undefined;

  /** It starts at the epoch after `lastEpoch`. */
  constructor(optimizer: AnyOptimizer, lastEpoch = -1) {
    super();
    requireOptimizer(new.target.name, optimizer);
    if (typeof new.target.prototype.getLr !== "function")
      throw new UsageTypeError(`${new.target.name} must have a method getLr, which gives each group's rate`);
    if (!Number.isSafeInteger(lastEpoch) || lastEpoch < -1)
      throw new UsageTypeError(`${new.target.name}: lastEpoch must be -1 or a count, but is ${describe(lastEpoch)}`);
    [this.#optimizer, this.#firstEpoch] = [optimizer, lastEpoch + 1];
    for (const group of optimizer.paramGroups) {
      group.initialLr ??= group.lr;
      // `getLr` needs the fields of the subclass, which has yet to set them.
      rateOf(group).beforeNextUse(() => this.start());
    }
  }

  /** The optimizer whose rates it sets. */
  get optimizer(): AnyOptimizer {
    return this.#optimizer;
  }

  /** How often `step` has been called. */
  get lastEpoch(): number {
    return this.#firstEpoch ?? this.#epoch.value;
  }

  /** The rate that each group started with. */
  get baseLrs(): number[] {
    return this.#optimizer.paramGroups.map((group) => group.initialLr ?? group.lr);
  }

  /** Each group's rate for `lastEpoch`. While it runs, a group's `lr` is still that of the epoch before. */
  abstract getLr(): number[];

  /** Moves on by one, after the optimizer's step. */
  step(): void {
    this.moveTo((epoch) => epoch + 1);
  }

  /** Each group's rate. */
  getLastLr(): number[] {
    return this.#optimizer.paramGroups.map(({ lr }) => lr);
  }

  /** Where it stands. A scheduler with the same settings resumes from this. */
  stateDict(): SchedulerState {
    const fields = Object.entries(this).filter(([, value]) => typeof value !== "function");
    return {
      ...(mapTree(Object.fromEntries(fields), (leaf) => leaf) as object),
      lastEpoch: this.lastEpoch,
      lastLr: this.getLastLr(),
    };
  }

  /** Resumes from what `stateDict` gave. */
  loadStateDict(state: SchedulerState): void {
    const isField = ([name]: [string, unknown]) => Object.hasOwn(this, name);
    const entries = Object.entries(state ?? {});
    const signature = [amount("lastEpoch"), param.listOf(amount)("lastLr")] as const;
    const { lastEpoch, lastLr } = readSettings("loadStateDict", signature, [
      Object.fromEntries(entries.filter((entry) => !isField(entry))),
    ]);
    const groups = this.#optimizer.paramGroups;
    if (lastLr.length !== groups.length)
      throw new UsageError(`loadStateDict: this state has the rates of ${lastLr.length} groups`);
    this.start();
    Object.assign(
      this,
      mapTree(Object.fromEntries(entries.filter(isField)), (leaf) => leaf),
    );
    this.#epoch.value = lastEpoch;
    for (const [i, group] of groups.entries()) group.lr = lastLr[i];
    this.#setMomenta(() => lastEpoch);
  }

  /** @internal `getLr` as a function of what it reads. */
  get rule(): Rule {
    const rate: Rule["rate"] = (epoch, present, _, i) =>
      withRecorder(undefined, () =>
        this.#epoch.showing(epoch, () =>
          rateOf(this.#optimizer.paramGroups[i]).showing(present, () => this.#rates()[i]),
        ),
      );
    return { rate };
  }

  /** @internal Whether the rule can be left for each call of a program to work out, from the state that the call finds. */
  protected get isFormula(): boolean {
    return (
      currentSession() !== undefined &&
      this.step === LRScheduler.prototype.step &&
      outerWritesOf(this.getLr).length === 0 &&
      !this.#optimizer.paramGroups.some((group) => rateOf(group).isPending)
    );
  }

  /** @internal Sets the first rates, unless that has been done. */
  protected start(setsRates = true): void {
    const first = this.#firstEpoch;
    this.#firstEpoch = undefined;
    if (first !== undefined && setsRates) this.moveTo(() => first);
  }

  /** @internal */
  protected moveTo(next: (epoch: number) => number): void {
    withRecorder(undefined, () => this.start());
    const before = this.#epoch.formula;
    this.#epoch.formula = () => next(before());
    const [epoch, groups, { rule }] = [this.#epoch.formula, this.#optimizer.paramGroups, this];
    const rates = this.isFormula ? undefined : this.#rates();
    for (const [i, group] of groups.entries()) {
      const rate = rateOf(group).formula;
      rateOf(group).formula = () => {
        // A group that was added later starts from the rate that it came with.
        group.initialLr ??= rate();
        return rates?.[i] ?? rule.rate(epoch(), rate(), group.initialLr, i);
      };
    }
    this.#setMomenta(epoch);
  }

  #setMomenta(epoch: Formula): void {
    const { momentum: rule } = this.rule;
    if (!rule) return;
    for (const [i, group] of this.#optimizer.paramGroups.entries()) {
      const momentum = scheduledMomentumOf(group);
      const before = momentum.formula;
      momentum.formula = () => rule(epoch(), before(), i);
    }
  }

  #rates(): number[] {
    const [rates, { length }] = [this.getLr(), this.#optimizer.paramGroups];
    if (Array.isArray(rates) && rates.length === length && rates.every(Number.isFinite)) return rates;
    const given = Array.isArray(rates) ? `[${rates.map(describe).join(", ")}]` : describe(rates);
    throw new UsageTypeError(
      `${this.constructor.name}: getLr must give a finite number for each of ${length} groups, but gave ${given}`,
    );
  }
}

/** A built-in scheduler. */
export class RuledLR extends LRScheduler {
  readonly #rule: Rule;

  /** @internal One that `hasStarted` finds the rates of epoch 0 in place. */
  constructor(optimizer: AnyOptimizer, rule: Rule, { hasStarted = false } = {}) {
    super(optimizer);
    this.#rule = rule;
    if (hasStarted || !this.#isOverridden) this.start(!hasStarted);
  }

  get #isOverridden(): boolean {
    return Object.getPrototypeOf(this).getLr !== RuledLR.prototype.getLr;
  }

  /** Each group's rate for `lastEpoch`. */
  getLr(): number[] {
    const { lastEpoch, baseLrs } = this;
    return this.optimizer.paramGroups.map(({ lr }, i) => this.#rule.rate(lastEpoch, lr, baseLrs[i], i));
  }

  /** @internal */
  override get rule(): Rule {
    return this.#isOverridden ? { ...this.#rule, ...super.rule } : this.#rule;
  }

  /** @internal */
  protected override get isFormula(): boolean {
    return !this.#isOverridden || super.isFormula;
  }
}

hasNoCounters(LRScheduler);
hasNoCounters(RuledLR);
