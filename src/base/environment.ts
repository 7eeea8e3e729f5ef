import { UsageError } from "./errors.js";

/** A page has no environment, so it may define `FULMEN_ENV`. */
const host = globalThis as { readonly FULMEN_ENV?: Readonly<Record<string, string | undefined>> };

/** An environment variable. An empty one counts as unset. */
export const environment = (name: string): string | undefined =>
  (host.FULMEN_ENV ?? globalThis.process?.env)?.[name] || undefined;

/** An environment variable that takes one of a few words. The first is its default. */
export function environmentChoice<const Choice extends string>(name: string, choices: readonly Choice[]): Choice {
  const value = environment(name) ?? choices[0];
  if (!choices.includes(value as Choice))
    throw new UsageError(`${name} is "${value}", but must be ${choices.join(", ")}`);
  return value as Choice;
}

const warned = new Set<string>();

/** Warns about each `topic` once in a process. */
export function warnOnce(topic: string, message: string): void {
  if (warned.has(topic)) return;
  warned.add(topic);
  console.warn(`fulmen: ${message}`);
}
