// A plan with its kernels and constants on their devices.

import { memoized, unique } from "../base/arrays.js";
import type { Device } from "../base/device.js";
import { bytesOf } from "../base/elements.js";
import { times } from "../base/metrics.js";
import type { Backend, Launcher, Memory } from "../device/backend.js";
import type { Stream } from "../device/stream.js";
import { type Action, launchesOf, type Plan, type PlannedLaunch } from "../schedule/plan.js";

export interface LoadedPlan {
  readonly plan: Plan;
  /** The backend of each buffer. */
  readonly backends: readonly Backend[];
  /** Each backend that it or one of its bodies uses, and those that run its own kernels. */
  readonly devices: readonly Backend[];
  readonly launching: readonly Backend[];
  readonly launchers: ReadonlyMap<Action, Launcher>;
  readonly bodies: ReadonlyMap<Action, readonly LoadedPlan[]>;
  readonly constants: readonly (Memory | undefined)[];
}

/** The result serves every stream. `stream` is the one that waits for the compilers. */
export function load(plan: Plan, backendOf: (device: Device) => Backend, stream: Stream): LoadedPlan {
  const kernels = new Map<Backend, PlannedLaunch[]>();
  const bodies = new Map<Action, LoadedPlan[]>();
  for (const { action } of plan.steps) {
    for (const launch of launchesOf(action)) memoized(kernels, backendOf(launch.device), () => []).push(launch);
    if ("bodies" in action)
      bodies.set(
        action,
        action.bodies.map((body) => load(body, backendOf, stream)),
      );
  }
  const launchers = new Map<Action, Launcher>();
  for (const [backend, actions] of kernels) {
    const distinct = unique(actions.map(({ kernel }) => kernel));
    const compiled = times.kernels.time(() => backend.compile(distinct, stream));
    const byKernel = new Map(distinct.map((kernel, i) => [kernel, compiled[i]]));
    for (const action of actions) launchers.set(action, byKernel.get(action.kernel) as Launcher);
  }
  const backends = plan.buffers.map(({ device }) => backendOf(device));
  const devices = unique([...backends, ...[...bodies.values()].flat().flatMap((body) => body.devices)]);
  const constants: (Memory | undefined)[] = plan.buffers.map(() => undefined);
  const loaded = { plan, backends, devices, launching: [...kernels.keys()], launchers, bodies, constants };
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
