// Turns the actions that a device does by itself into functions. Each states the sizes that it needs beforehand.

import { counters } from "../base/metrics.js";
import type { Backend, Launch, Launcher, Memory } from "../device/backend.js";
import { type ActionOf, type PlannedBuffer, writtenBy } from "../schedule/plan.js";
import * as S from "../sizes/index.js";
import { CheckError } from "./failures.js";
import { BOUNDED, type Numbers } from "./numbers.js";

/** What an action finds in the run that it is part of. */
export interface RunState {
  readonly memories: readonly (Memory | undefined)[];
  readonly values: S.Bindings;
  /** What the run adds to the numbers of its checks. */
  firstSite(): number;
}

export type Perform = (run: RunState) => void;

export function launching(
  action: ActionOf<"launch">,
  numbers: Numbers,
  launcher: Launcher,
  planned: readonly PlannedBuffer[],
): Perform {
  const { values } = numbers;
  const { buffers } = action;
  const rows = numbers.add(action.rows, BOUNDED);
  const steps = action.steps.map((size) => numbers.add(size, BOUNDED));
  const scalars = action.scalars.map((size) => numbers.add(size));
  const givesResults = writtenBy(action).every((id) => planned[id].role === "result");
  const launch: Launch = {
    buffers: [],
    scalars: new Float64Array(scalars.length),
    rows: 0,
    steps: 0,
    firstSite: 0,
    givesResults,
    isWrite: writtenBy(action).some((id) => planned[id].role === "input"),
  };
  return (run) => {
    launch.rows = values[rows];
    if (launch.rows === 0) return;
    launch.steps = 0;
    for (let i = 0; i < steps.length; i++) launch.steps = Math.max(launch.steps, values[steps[i]]);
    for (let i = 0; i < buffers.length; i++) launch.buffers[i] = run.memories[buffers[i]] as Memory;
    for (let i = 0; i < scalars.length; i++) launch.scalars[i] = values[scalars[i]];
    launch.firstSite = run.firstSite();
    launcher(launch);
    counters.kernelLaunches++;
  };
}

/** A copy within one device. */
export function copying(
  { target, source, bytes }: ActionOf<"copy">,
  numbers: Numbers,
  backend: Backend,
  isWrite: boolean,
): Perform {
  const most = numbers.add(bytes, BOUNDED);
  return ({ memories }) => {
    const [to, from] = [memories[target] as Memory, memories[source] as Memory];
    backend.copy(to, from, Math.min(numbers.values[most], to.bytes, from.bytes), isWrite);
  };
}

export function requiring({ holds, message }: ActionOf<"require">, numbers: Numbers): Perform {
  const fails = numbers.add(S.sub(1, holds), 0);
  return ({ values }) => {
    if (numbers.values[fails] > 0) throw new CheckError(S.formatMessage(message, values));
  };
}
