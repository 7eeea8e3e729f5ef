// A plan with its kernels and constants on their devices.

import { memoized, unique } from "../base/arrays.js";
import type { Device } from "../base/device.js";
import { Stopwatch } from "../base/durations.js";
import { bytesOf } from "../base/elements.js";
import { times } from "../base/metrics.js";
import type { Backend, Launcher, Memory } from "../device/backend.js";
import { background } from "../device/background.js";
import type { Action, ActionOf, Plan } from "../schedule/plan.js";
import { Frame, type Loaded, type Results, type Running } from "./frame.js";

export type { Results } from "./frame.js";

export class Executable {
  /** By lane. */
  readonly #frames: Frame[] = [];
  readonly #stopwatch = new Stopwatch(times.run);
  #loaded: Loaded | undefined;

  constructor(
    readonly plan: Plan,
    readonly backendOf: (device: Device) => Backend,
  ) {}

  /** Compiles what has not been. In the background that may throw `NotReady`. */
  load(): Loaded {
    this.#loaded ??= load(this.plan, this.backendOf);
    return this.#loaded;
  }

  run(inputs: readonly Memory[], args: readonly number[]): Results {
    const frame = this.#frame();
    const start = this.#stopwatch.start();
    const results = frame.run(inputs, args, false).next().value as Results;
    this.#stopwatch.stop(start);
    return results;
  }

  /** A run that stops after each step, and before each wait. */
  stepThrough(inputs: readonly Memory[], args: readonly number[]): Running<Results> {
    return this.#frame().run(inputs, args, true);
  }

  #frame(): Frame {
    this.#frames[background.lane] ??= new Frame(this.load(), background.lane === 0);
    return this.#frames[background.lane];
  }
}

function load(plan: Plan, backendOf: (device: Device) => Backend): Loaded {
  const kernels = new Map<Backend, ActionOf<"launch">[]>();
  const bodies = new Map<Action, Loaded[]>();
  for (const { action } of plan.steps) {
    if (action.kind === "launch") memoized(kernels, backendOf(action.device), () => []).push(action);
    if ("bodies" in action)
      bodies.set(
        action,
        action.bodies.map((body) => load(body, backendOf)),
      );
  }
  const launchers = new Map<Action, Launcher>();
  for (const [backend, actions] of kernels) {
    const distinct = unique(actions.map(({ kernel }) => kernel));
    const compiled = times.kernels.time(() => backend.compile(distinct));
    const byKernel = new Map(distinct.map((kernel, i) => [kernel, compiled[i]]));
    for (const action of actions) launchers.set(action, byKernel.get(action.kernel) as Launcher);
  }
  const backends = plan.buffers.map(({ device }) => backendOf(device));
  const constants: (Memory | undefined)[] = plan.buffers.map(() => undefined);
  const loaded = { plan, backends, launching: [...kernels.keys()], launchers, bodies, constants };
  for (const [id, { contents }] of plan.buffers.entries()) {
    if (!contents) continue;
    const memory = backends[id].allocate(contents.byteLength);
    // Each run holds `loaded`, while the executable may be gone before the run is.
    backends[id].releaseWith(loaded, memory);
    backends[id].write(memory, 0, bytesOf(contents));
    constants[id] = memory;
  }
  return loaded;
}
