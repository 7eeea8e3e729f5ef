// Drives a run between turns of the event loop.

import { times } from "../base/metrics.js";
import type { Backend, Memory } from "../device/backend.js";
import { background, NotReady } from "../device/background.js";
import type { Executable, Results } from "./executable.js";
import { raiseFailure } from "./failures.js";
import type { Loaded, Running } from "./frame.js";

async function loaded(executable: Executable): Promise<Loaded> {
  for (;;) {
    try {
      return background.during(() => executable.load());
    } catch (error) {
      if (!(error instanceof NotReady)) throw error;
      await error.ready;
    }
  }
}

async function drive(run: Running<Results>): Promise<Results> {
  for (;;) {
    const { done, value } = background.during(() => run.next());
    if (done) return value;
    try {
      if (background.isBehind) await background.catchUp();
      if (value.kind !== "queued") await (value.kind === "compiling" ? value.ready : value.backend.whenIdle());
    } catch (error) {
      run.throw(error);
    }
  }
}

/** Waits for all of `backends`, and takes their failures, so that the next run finds none. */
async function failuresOn(backends: readonly Backend[]): Promise<unknown[]> {
  const errors: unknown[] = [];
  for (const backend of new Set(backends)) {
    try {
      await backend.whenIdle();
      background.during(() => raiseFailure(backend));
    } catch (error) {
      errors.push(error);
    }
  }
  return errors;
}

/** Resolves when the devices have finished, and rejects if one of this run's checks failed. One runs at a time. */
export async function runInBackground(
  executable: Executable,
  inputs: readonly Memory[],
  args: readonly number[],
): Promise<Results> {
  const { backends, plan } = await loaded(executable);
  const start = performance.now();
  const [outcome] = await Promise.allSettled([drive(background.during(() => executable.stepThrough(inputs, args)))]);
  const failures = await failuresOn(backends);
  if (outcome.status === "rejected") throw outcome.reason;
  if (failures.length > 0) {
    for (const [i, memory] of outcome.value.outputs.entries()) backends[plan.outputs[i]].release(memory);
    throw failures[0];
  }
  times.run.add(performance.now() - start);
  return outcome.value;
}
