// Constructors take their arguments as operators do: by position in PyTorch's order, then by name.

import { UsageTypeError } from "../base/errors.js";
import { bind, Misfit } from "../frontend/operator/binding.js";
import type { Described, Parameter } from "../frontend/tensor/parameters.js";
import * as param from "../frontend/tensor/parameters.js";

export type Signature = readonly Parameter[];

type Given<P extends Parameter> = P["types"]["given"];
type IsOptional<P extends Parameter> = P["types"]["optional"];

type Options<P extends Parameter> = { [Q in P as IsOptional<Q> extends true ? Q["name"] : never]?: Given<Q> } & {
  [Q in P as IsOptional<Q> extends true ? never : Q["name"]]: Given<Q>;
};

type Calls<Ps extends Signature, Before extends unknown[] = []> = Ps extends readonly [
  infer First extends Parameter,
  ...infer Rest extends Signature,
]
  ?
      | (false extends IsOptional<Ps[number]> ? never : Before)
      | [...Before, options: Options<Ps[number]>]
      | Calls<Rest, [...Before, Given<First>]>
  : Before;

/** Every way to pass `Ps`. */
export type Arguments<Ps extends Signature> = Calls<Ps> | [Described<Ps, 0>];

/** The value of each of `Ps`, by name. */
export type Settings<Ps extends Signature> = {
  [P in Ps[number] as P["name"]]: Exclude<ReturnType<P["accept"]>, undefined>;
};

export function readSettings<Ps extends Signature>(
  owner: string,
  signature: Ps,
  args: readonly unknown[],
): Settings<Ps> {
  const values = bind(signature, args);
  if (values instanceof Misfit) throw new UsageTypeError(`${owner}: ${values.explain()}`);
  return Object.fromEntries(signature.map(({ name }, i) => [name, values[i]])) as Settings<Ps>;
}

export const numberThat = (expected: string, fits: (value: number) => boolean) =>
  param.kind<number>(expected, (given) => (typeof given === "number" && fits(given) ? given : undefined));

export const count = numberThat("a whole number, 0 or more", (value) => Number.isSafeInteger(value) && value >= 0);
export const positiveCount = numberThat("a whole number above 0", (value) => Number.isSafeInteger(value) && value > 0);
export const probability = numberThat("a number from 0 to 1", (value) => value >= 0 && value <= 1);

export const PLACEMENT = [param.device("device").or(null), param.dtype("dtype").or(null)] as const;
