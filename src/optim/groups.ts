// The settings of a group that schedulers change: its rate, and perhaps its momentum. Each is a number that a traced
// function can read and write as a formula.

import type { Device } from "../base/device.js";
import { UsageError } from "../base/errors.js";
import { withRecorder } from "../frontend/tensor/scope.js";
import type { Tensor } from "../frontend/tensor/tensor.js";
import { type Formula, guardedRecord, HostNumber } from "../frontend/tracing/host-numbers.js";
import { numberThat, readSettings } from "../nn/settings.js";

export const amount = numberThat("a number, 0 or more", (value) => value >= 0 && value < Infinity);

interface Group {
  readonly params: readonly Tensor[];
  lr?: number;
  momentum?: unknown;
  betas?: unknown;
}

interface Scheduled {
  readonly owner: string;
  readonly own: Group;
  rate?: HostNumber;
  momentum?: HostNumber;
}

/** By each group, as formulas read it and as users see it. */
const records = new WeakMap<object, Scheduled>();

const recordOf = (group: object) => records.get(group) as Scheduled;

/** Where the steps of these parameters are taken. */
export const deviceOf = (params: readonly Tensor[]): Device => params[0]?.device ?? "cpu";

/** Puts a `HostNumber` behind a field of `holder`, which is a group or its betas. */
function hosted({ owner, own }: Scheduled, holder: object, key: string, name = key): HostNumber {
  const number = withRecorder(
    undefined,
    () => new HostNumber(name, Reflect.get(holder, key), () => deviceOf(own.params)),
  );
  Object.defineProperty(holder, key, {
    get: () => number.value,
    set(value: number) {
      number.value = readSettings(owner, [amount(name)], [value])[name];
    },
  });
  return number;
}

/** Gives a new group of the optimizer `owner` as users see it. */
export function openGroup<T extends Group>(owner: string, own: T): T {
  const [record, shown]: [Scheduled, T] = [{ owner, own }, guardedRecord(own)];
  if ("lr" in own) record.rate = hosted(record, own, "lr");
  records.set(own, record).set(shown, record);
  return shown;
}

/** What is behind a group's `lr`. */
export function rateOf(group: object): HostNumber {
  const { owner, rate } = recordOf(group);
  if (!rate) throw new UsageError(`${owner} has no lr among its defaults`);
  return rate;
}

/** What is behind a group's `momentum` or the first of its `betas`, from here on. */
export function scheduledMomentumOf(group: object): HostNumber {
  const record = recordOf(group);
  const { owner, own } = record;
  if (record.momentum) return record.momentum;
  if (Array.isArray(own.betas)) {
    const betas = guardedRecord([...own.betas], "betas");
    record.momentum = hosted(record, betas, "0", "beta1");
    Object.defineProperty(own, "betas", { get: () => betas, set: (given) => Object.assign(betas, given) });
  } else if (typeof own.momentum === "number") record.momentum = hosted(record, own, "momentum");
  else throw new UsageError(`${owner} has no momentum or betas to cycle; pass { cycleMomentum: false }`);
  return record.momentum;
}

/** A group's `momentum` or the first of its `betas`, at this point of any trace. */
export function momentumOf(group: object): Formula {
  const { own, momentum } = recordOf(group);
  return momentum?.formula ?? (() => (Array.isArray(own.betas) ? own.betas[0] : own.momentum));
}
