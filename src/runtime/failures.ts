// A kernel reports a failed check by its site's number alone. Each run of a program takes a range of numbers, and is
// remembered until its device has been asked, so that the error can name the operator, the line and the sizes.

import { memoized } from "../base/arrays.js";
import { withUsersFrames } from "../base/location.js";
import type { Backend } from "../device/backend.js";
import { background } from "../device/background.js";
import { type Bindings, formatMessage, type Message } from "../sizes/index.js";

/** A check on values or sizes that failed while a program ran. */
export class CheckError extends Error {
  constructor(message: string) {
    super(message);
    withUsersFrames(this);
  }
}

interface Run {
  readonly firstSite: number;
  readonly sites: readonly Message[];
  readonly bindings: Bindings;
  /** How to take back what the host has counted between this run and the next, for each owner of a count. */
  undo?: Map<object, () => void>;
}

/** A loop that never reads a value waits for its device once in this many checked runs, or counts to take back. */
const MOST_UNASKED_RUNS = 8192;
const MOST_UNDOS = 2 ** 18;

/** By lane. */
const unasked = [new Map<Backend, Run[]>(), new Map<Backend, Run[]>()];
let nextSite = 0;
let undos = 0;

/** Gives the number of the first of `sites` in a run that is about to start on `backends`. */
export function expectChecks(backends: readonly Backend[], sites: readonly Message[], bindings: Bindings): number {
  const run = { firstSite: nextSite, sites, bindings };
  nextSite += sites.length;
  for (const backend of backends) {
    const runs = memoized(unasked[background.lane], backend, () => []);
    if (runs.length >= MOST_UNASKED_RUNS || undos >= MOST_UNDOS) raiseFailure(backend);
    runs.push(run);
  }
  return run.firstSite;
}

/** Has `undo` called if `backend` turns out to have skipped the writes queued now, since a check had failed. */
export function undoIfSkipped(backend: Backend, owner: object, undo: () => void): void {
  const run = backend.synchronous ? undefined : unasked[background.lane].get(backend)?.at(-1);
  if (!run || run.undo?.has(owner)) return;
  run.undo = (run.undo ?? new Map()).set(owner, undo);
  undos++;
}

/** Throws if a check has failed on `backend` since it was last asked. Waits only if there were any checks. */
export function raiseFailure(backend: Backend): void {
  const runs = unasked[background.lane].get(backend);
  if (!runs?.length) return;
  const failure = backend.takeFailure();
  const run = failure && runs.findLast(({ firstSite }) => firstSite <= failure.site);
  const skipped = run ? runs.slice(runs.indexOf(run)) : [];
  for (const { undo } of runs) undos -= undo?.size ?? 0;
  runs.length = 0;
  if (!failure || !run) return;
  for (const { undo } of skipped.reverse()) for (const takeBack of undo?.values() ?? []) takeBack();
  throw new CheckError(
    formatMessage(run.sites[failure.site - run.firstSite], run.bindings).replace("{}", String(failure.witness)),
  );
}
