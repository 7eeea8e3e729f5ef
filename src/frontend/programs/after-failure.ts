// What a failed check does to the host's state. A device with a queue reports one only at the next read, and by then
// the host has stored what that run and later ones gave. Numbers and flags go back. A tensor can't, since keeping each
// old one until the next read would fill the device, so the new one is marked, and throws when it is used.

import type { Device } from "../../base/device.js";
import { load, store } from "../../base/places.js";
import { isObject } from "../../base/tree.js";
import { CheckError, type SiteRange } from "../../device/checks.js";
import { defaultStream } from "../../device/stream.js";
import { backendOf } from "../../runtime/devices.js";
import type { Storage } from "../tensor/storage.js";

const LOST_WRITES =
  ". Compiled, the call may also have left out writes from before this check; make those that must last in a call of their own";

/** A program makes each write once, in the state that it ends in, so one that fails may lack even the earlier ones. */
export function warnOfLostWrites<T>(error: T): T {
  if (!(error instanceof CheckError) || error.message.endsWith(LOST_WRITES)) return error;
  error.stack = error.stack?.replace(error.message, (message) => message + LOST_WRITES);
  error.message += LOST_WRITES;
  return error;
}

/** The latest run that one of `devices` has yet to report on. If a check has failed by then, what follows is void. */
export function unconfirmedRun(devices: readonly Device[]): SiteRange | undefined {
  for (const device of devices) {
    const run = defaultStream.checks.latestOn(backendOf(device));
    if (run) return run;
  }
  return undefined;
}

/** Call this before a run that sets fields, to bound what is kept for taking them back. */
export function confirmIfOverdue(devices: readonly Device[]): void {
  for (const device of devices)
    if (defaultStream.checks.areOverdue(backendOf(device))) defaultStream.raiseFailure(backendOf(device));
}

/** Call this before storing `value`, which comes after `run`, in the field of an object. */
export function restoreIfVoid(run: SiteRange, owner: object, key: string, value: unknown): void {
  const before = load(owner, key);
  if (isObject(before) || isObject(value) || Object.is(before, value)) return;
  defaultStream.checks.undoIfVoid(run, owner, key, () => store(owner, key, before), true);
}

/** Marks new storages, which come after `run`, and are kept in fields or as gradients. */
export function refuseIfVoid(run: SiteRange, storages: readonly Storage[]): void {
  for (const storage of storages) storage.verdict = run.verdict;
}
