// The jitted functions that can be looked into.

import type { JitPrograms } from "../frontend/jit/jit-programs.js";

export interface Subject {
  readonly name: string;
  readonly programs: JitPrograms;
  /** What made it fall back to running in pieces, if anything has. */
  fallback?: string;
}

const subjects = new WeakMap<object, Subject>();

export function register(jitted: object, name: string, programs: JitPrograms): void {
  subjects.set(jitted, { name: name || "anonymous", programs });
}

/** `caller` is for the error. */
export function subjectOf(caller: string, jitted: object): Subject {
  const subject = subjects.get(jitted);
  if (!subject) throw new TypeError(`${caller} takes a function that jit returned`);
  return subject;
}
