// The jitted functions that can be looked into.

import { UsageTypeError } from "../base/errors.js";
import type { JitPrograms } from "../frontend/jit/jit-programs.js";
import type { Fallback } from "../frontend/lazy/fallback.js";

export interface Subject {
  readonly name: string;
  readonly programs: JitPrograms;
  readonly fallback: Fallback;
}

const subjects = new WeakMap<object, Subject>();

export function register(jitted: object, name: string, programs: JitPrograms, fallback: Fallback): void {
  subjects.set(jitted, { name: name || "anonymous", programs, fallback });
}

/** `caller` is for the error. */
export function subjectOf(caller: string, jitted: object): Subject {
  const subject = subjects.get(jitted);
  if (!subject) throw new UsageTypeError(`${caller} takes a function that jit returned`);
  return subject;
}
