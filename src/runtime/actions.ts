// Turns a plan's actions into functions. Each adds the sizes that it needs to its step's `Numbers` beforehand.

import { counters } from "../base/metrics.js";
import type { Backend, Launch, Launcher, Memory } from "../device/backend.js";
import { CheckError } from "../device/checks.js";
import type { Stream } from "../device/stream.js";
import { type ActionOf, writtenBy } from "../schedule/plan.js";
import * as S from "../sizes/index.js";
import { upload } from "./devices.js";
import type { Running } from "./drivers.js";
import type { LoadedPlan } from "./load.js";
import { BOUNDED, type Numbers } from "./numbers.js";

/** What an action finds in the run that it is part of. */
export interface RunState {
  readonly stream: Stream;
  readonly memories: (Memory | undefined)[];
  readonly values: S.Bindings;
  /** What the run adds to the numbers of its checks. */
  readonly firstSite: number;
  readonly isStepped: boolean;
}

/** Queues an action. One in which the host takes part gives the generator that does so. */
export type Operation = (run: RunState) => Running<void> | undefined;

export function launching(action: ActionOf<"launch">, numbers: Numbers, loaded: LoadedPlan, stream: Stream): Operation {
  const [launcher, planned] = [loaded.launchers.get(action) as Launcher, loaded.plan.buffers];
  const { values } = numbers;
  const { buffers } = action;
  const rows = numbers.add(action.rows, BOUNDED);
  const steps = action.steps.map((size) => numbers.add(size, BOUNDED));
  const scalars = action.scalars.map((size) => numbers.add(size));
  const givesResults = writtenBy(action).every((id) => planned[id].role === "result");
  const launch: Launch = {
    stream,
    buffers: [],
    scalars: new Float64Array(scalars.length),
    rows: 0,
    steps: 0,
    firstSite: 0,
    givesResults,
    isWrite: writtenBy(action).some((id) => planned[id].role === "input"),
  };
  return (run): undefined => {
    launch.rows = values[rows];
    if (launch.rows === 0) return;
    launch.steps = 0;
    for (let i = 0; i < steps.length; i++) launch.steps = Math.max(launch.steps, values[steps[i]]);
    for (let i = 0; i < buffers.length; i++) launch.buffers[i] = run.memories[buffers[i]] as Memory;
    for (let i = 0; i < scalars.length; i++) launch.scalars[i] = values[scalars[i]];
    launch.firstSite = run.firstSite;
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
): Operation {
  const most = numbers.add(bytes, BOUNDED);
  return ({ memories, stream }): undefined => {
    const [to, from] = [memories[target] as Memory, memories[source] as Memory];
    backend.copy(to, from, Math.min(numbers.values[most], to.bytes, from.bytes), stream, isWrite);
  };
}

/** A copy between devices, through the host. */
export function transferring(action: ActionOf<"copy">, numbers: Numbers, backends: readonly Backend[]): Operation {
  const bytes = numbers.add(action.bytes);
  const [sender, receiver] = [backends[action.source], backends[action.target]];
  return function* ({ memories }) {
    const [memory, staged] = [memories[action.source] as Memory, new Uint8Array(numbers.values[bytes])];
    if (sender.synchronous) sender.read(memory, 0, staged);
    else yield { kind: "read", backend: sender, memory, target: staged, toMark: false };
    upload(receiver, memories[action.target] as Memory, staged);
  };
}

export function requiring({ holds, message }: ActionOf<"require">, numbers: Numbers): Operation {
  const fails = numbers.add(S.sub(1, holds), 0);
  return ({ values }): undefined => {
    if (numbers.values[fails] > 0) throw new CheckError(S.formatMessage(message, values));
  };
}
