// A run never waits. It is a generator that yields what it needs, and a driver serves each request in its own way: by
// blocking, or by awaiting. The profiler is a third driver.

import type { Backend, Memory } from "../device/backend.js";
import type { Stream } from "../device/stream.js";
import type { Step } from "../schedule/plan.js";
import type { Size } from "../sizes/index.js";

export type Request =
  /** Fill `target` from the start of `memory`. With `toMark`, only the work before the last mark need be done. */
  | {
      readonly kind: "read";
      readonly backend: Backend;
      readonly memory: Memory;
      readonly target: Uint8Array;
      readonly toMark: boolean;
    }
  /** Throw if a check has failed on `backend`. */
  | { readonly kind: "failures"; readonly backend: Backend }
  /** Work off the stream's backlog. */
  | { readonly kind: "backlog" }
  /** `step` has been queued. Only a run that is stepped through says so. */
  | { readonly kind: "step"; readonly step: Step; sizeOf(size: Size): Running<number> };

export type Running<T> = Generator<Request, T, void>;

export const BACKLOG: Request = { kind: "backlog" };

/** Serves one request by blocking. An error goes to the run, which cleans up and throws it on. */
export function serve(run: Running<unknown>, request: Request, stream: Stream): void {
  try {
    if (request.kind === "read") stream.download(request.backend, request.memory, 0, request.target, request.toMark);
    else if (request.kind === "failures") stream.raiseFailure(request.backend);
  } catch (error) {
    run.throw(error);
  }
}

export function drive<T>(run: Running<T>, stream: Stream): T {
  for (;;) {
    const { done, value } = run.next();
    if (done) return value;
    serve(run, value, stream);
  }
}

export async function driveAsync<T>(run: Running<T>, stream: Stream): Promise<T> {
  try {
    for (;;) {
      const { done, value } = run.next();
      if (done) return value;
      try {
        if (stream.isBehind) await stream.catchUp();
        if (value.kind === "read") await stream.downloadAsync(value.backend, value.memory, 0, value.target);
        else if (value.kind === "failures") await stream.raiseFailureAsync(value.backend);
      } catch (error) {
        run.throw(error);
      }
    }
  } finally {
    stream.clear();
  }
}
