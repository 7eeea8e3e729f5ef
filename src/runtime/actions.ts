// Turns a plan's actions into functions. Each adds the sizes that it needs to its step's `Numbers` beforehand.

import { counters } from "../base/metrics.js";
import type { Backend, Launch, Launcher, Memory } from "../device/backend.js";
import { CheckError } from "../device/checks.js";
import type { Stream } from "../device/stream.js";
import type { Kernel } from "../kernel/kernel.js";
import { type ActionOf, type BufferId, type PlannedLaunch, writtenBy } from "../schedule/plan.js";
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
  /** The integers that the host has read in this run, by their buffers. */
  readonly tables: Map<BufferId, readonly number[]>;
  /** What the run adds to the numbers of its checks. */
  readonly firstSite: number;
  readonly isStepped: boolean;
}

/** Queues an action. One in which the host takes part gives the generator that does so. */
export type Operation = (run: RunState) => Running<void> | undefined;

/** A kernel's launch, as the present run has it. */
export class BoundLaunch {
  readonly kernel: Kernel;
  readonly launch: Launch;
  readonly #launcher: Launcher;
  readonly #buffers: readonly BufferId[];
  readonly #values: readonly number[];
  /** Where its sizes are among the values. */
  readonly #rows: number;
  readonly #steps: readonly number[];
  readonly #scalars: readonly number[];

  constructor(action: PlannedLaunch, numbers: Numbers, loaded: LoadedPlan, stream: Stream) {
    const roles = writtenBy(action).map((id) => loaded.plan.buffers[id].role);
    this.kernel = action.kernel;
    this.#launcher = loaded.launchers.get(action) as Launcher;
    this.#buffers = action.buffers;
    this.#values = numbers.values;
    this.#rows = numbers.add(action.rows, BOUNDED);
    this.#steps = action.steps.map((size) => numbers.add(size, BOUNDED));
    this.#scalars = action.scalars.map((size) => numbers.add(size));
    this.launch = {
      stream,
      buffers: [],
      scalars: new Float64Array(action.scalars.length),
      rows: 0,
      steps: 0,
      firstSite: 0,
      givesResults: roles.every((role) => role === "result"),
      isWrite: roles.includes("input"),
    };
  }

  bind({ memories, firstSite }: RunState): void {
    const { launch } = this;
    const values = this.#values;
    const steps = this.#steps;
    const buffers = this.#buffers;
    const scalars = this.#scalars;
    launch.rows = values[this.#rows];
    launch.steps = 0;
    for (let i = 0; i < steps.length; i++) launch.steps = Math.max(launch.steps, values[steps[i]]);
    for (let i = 0; i < buffers.length; i++) launch.buffers[i] = memories[buffers[i]] as Memory;
    for (let i = 0; i < scalars.length; i++) launch.scalars[i] = values[scalars[i]];
    launch.firstSite = firstSite;
  }

  run(): void {
    if (this.launch.rows === 0) return;
    this.#launcher(this.launch);
    counters.kernelLaunches++;
  }
}

export function launching(action: PlannedLaunch, numbers: Numbers, loaded: LoadedPlan, stream: Stream): Operation {
  const bound = new BoundLaunch(action, numbers, loaded, stream);
  return (run): undefined => {
    bound.bind(run);
    bound.run();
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
