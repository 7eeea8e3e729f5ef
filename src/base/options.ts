import { UsageTypeError } from "./errors.js";
import { isPlainObject } from "./tree.js";

/** Refuses options that a function does not have, which would otherwise be ignored without a word. */
export function checkOptions(caller: string, options: object, names: readonly string[]): void {
  if (!isPlainObject(options))
    throw new UsageTypeError(`${caller}: the options must be a plain object, with any of ${names.join(", ")}`);
  const unknown = Object.keys(options).find((name) => !names.includes(name));
  if (unknown)
    throw new UsageTypeError(`${caller}: there is no option "${unknown}"; the names are ${names.join(", ")}`);
}
