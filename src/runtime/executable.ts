// The ways to run a plan. It is loaded when it first runs.

import type { Device } from "../base/device.js";
import { Stopwatch } from "../base/durations.js";
import { times } from "../base/metrics.js";
import type { Backend, Memory } from "../device/backend.js";
import { defaultStream, PerStream, Stream } from "../device/stream.js";
import type { Plan } from "../schedule/plan.js";
import { arenaSlots } from "./arena.js";
import { BACKLOG, drive, driveAsync, type Running } from "./drivers.js";
import { Frame, type Results } from "./frame.js";
import { type LoadedPlan, load } from "./load.js";

export type { Results } from "./frame.js";

const asyncStream = new Stream({ mayBlock: false });

export class Executable {
  readonly #stopwatch = new Stopwatch(times.run);
  #loaded: LoadedPlan | undefined;
  readonly #frames = new PerStream((stream) => {
    const loaded = this.load(stream);
    return new Frame(loaded, stream, arenaSlots(loaded, stream));
  });

  constructor(
    readonly plan: Plan,
    readonly backendOf: (device: Device) => Backend,
  ) {}

  load(stream: Stream): LoadedPlan {
    this.#loaded ??= load(this.plan, this.backendOf, stream);
    return this.#loaded;
  }

  run(inputs: readonly Memory[], args: readonly number[]): Results {
    const frame = this.#frames.of(defaultStream);
    const start = this.#stopwatch.start();
    const results = drive(frame.run(inputs, args, false), defaultStream);
    this.#stopwatch.stop(start);
    return results;
  }

  /** A run for the caller to drive, which also reports each step. */
  stepThrough(inputs: readonly Memory[], args: readonly number[], stream: Stream): Running<Results> {
    return this.#frames.of(stream).run(inputs, args, true);
  }

  /** Resolves when the devices have finished, and rejects if one of its checks failed. One may run at a time. */
  async runAsync(inputs: readonly Memory[], args: readonly number[]): Promise<Results> {
    const frame = await driveAsync(this.#compile(asyncStream), asyncStream);
    const start = performance.now();
    const [outcome] = await Promise.allSettled([driveAsync(frame.run(inputs, args, false), asyncStream)]);
    const errors = await finishOn(this.load(asyncStream).devices, asyncStream);
    if (outcome.status === "rejected") throw outcome.reason;
    if (errors.length > 0) {
      frame.releaseResults(outcome.value.outputs);
      throw errors[0];
    }
    times.run.add(performance.now() - start);
    return outcome.value;
  }

  *#compile(stream: Stream): Running<Frame> {
    const frame = this.#frames.of(stream);
    yield BACKLOG;
    return frame;
  }
}

/** Waits for all of `devices`, and takes their failures, so that the stream's next run finds none. */
async function finishOn(devices: readonly Backend[], stream: Stream): Promise<unknown[]> {
  const errors: unknown[] = [];
  for (const backend of devices) {
    const finished = stream.checks.arePending(backend) ? stream.raiseFailureAsync(backend) : backend.whenIdle();
    await finished.catch((error) => errors.push(error));
  }
  return errors;
}
