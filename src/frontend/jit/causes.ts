// Why a function was traced again: how the call differs from the nearest of those that it was traced for before.

import { userLocation } from "../../base/location.js";
import { isObject, isPlainObject } from "../../base/tree.js";
import { identityOf } from "../../ir/attributes.js";
import type { Signature } from "../programs/signature.js";
import { describe } from "../tensor/describe.js";
import { ambient } from "../tensor/scope.js";
import type { Storage } from "../tensor/storage.js";
import { SymInt } from "../tensor/sym-int.js";
import { Tensor } from "../tensor/tensor.js";

/** One trace of a function. */
export interface Compilation {
  /** Counts from 1. */
  readonly ordinal: number;
  readonly cause: string;
  /** The user's line that made the call. */
  readonly location: string | undefined;
}

/** What can select a program, by name: `args[0].dtype` is `float32`. It holds on to no argument. */
type Facts = Map<string, string>;

const REMEMBERED = 32;
const MOST_DIFFERENCES = 4;

function factsOf({ args, receiver }: Signature): Facts {
  const facts: Facts = new Map([
    ["the gradient mode", ambient.isGradEnabled ? "on" : "off"],
    ["autocast", ambient.casting?.key ?? "off"],
  ]);
  const owners = new Map<Storage, string>();
  function addTensor({ variable: { storage, history }, layout }: Tensor, path: string): void {
    const { shape, strides, offset } = layout;
    const whole = layout.isContiguous
      ? "contiguous"
      : `permuted, with the dimensions [${layout.order.join(", ")}] outermost first`;
    const view = `a view (offset ${offset}, strides [${strides.join(", ")}]) of ${storage.length} elements`;
    facts.set(path, "a tensor").set(`${path}.dtype`, storage.dtype).set(`${path}.device`, storage.device);
    facts.set(`${path}.shape`, `[${shape.join(", ")}]`);
    facts.set(`${path}.requiresGrad`, history ? `true (${history.isLeaf ? "a leaf" : "not a leaf"})` : "false");
    facts.set(`the layout of ${path}`, layout.fills(storage.length) ? whole : view);
    facts.set(`the memory of ${path}`, owners.has(storage) ? `shared with ${owners.get(storage)}` : "its own");
    if (!owners.has(storage)) owners.set(storage, path);
  }
  function add(value: unknown, path: string): void {
    if (value instanceof Tensor) addTensor(value, path);
    else if (value instanceof SymInt) facts.set(path, "a symInt").set(`the value of ${path}`, String(value.size));
    else if (Array.isArray(value)) {
      facts.set(path, "an array").set(`${path}.length`, String(value.length));
      for (const [i, item] of value.entries()) add(item, `${path}[${i}]`);
    } else if (isPlainObject(value)) {
      facts.set(path, "a plain object").set(`the key list of ${path}`, `[${Object.keys(value).join(", ")}]`);
      for (const [key, item] of Object.entries(value)) add(item, `${path}.${key}`);
    } else if (isObject(value)) facts.set(path, `${describe(value)} #${identityOf(value)}`);
    else facts.set(path, typeof value === "bigint" ? `${value}n` : Object.is(value, -0) ? "-0" : describe(value));
  }
  add(args, "args");
  if (isObject(receiver)) facts.set("this", `${describe(receiver)} #${identityOf(receiver)}`);
  return facts;
}

/** A fact that only one side has follows from another that differs, such as a length. */
const differences = (before: Facts, now: Facts): string[] =>
  [...now].flatMap(([name, value]) =>
    (before.get(name) ?? value) === value ? [] : `${name} was ${before.get(name)} and is now ${value}`,
  );

/** The latest traces of one function. */
export class CompilationLog {
  readonly entries: Compilation[] = [];
  /** The traces that needed no compile, and the latest of those. */
  reuses: { readonly count: number; readonly latest: Compilation } | undefined;
  readonly #facts: Facts[] = [];

  /** `objection` is what a program for the same kind of arguments had against the call, besides its sizes. */
  add(signature: Signature, objection: string | undefined, isCompiled: boolean): Compilation {
    const facts = factsOf(signature);
    const [nearest] = this.#facts
      .map((before) => differences(before, facts))
      .reverse()
      .sort((a, b) => a.length - b.length);
    const reasons = nearest?.slice(0, MOST_DIFFERENCES) ?? ["the first call"];
    if (nearest?.length > MOST_DIFFERENCES) reasons.push(`${nearest.length - MOST_DIFFERENCES} more differences`);
    if (objection) reasons.push(objection);
    const entry = {
      ordinal: (this.entries.at(-1)?.ordinal ?? 0) + 1,
      cause: reasons.join("; ") || "its program had been dropped from the cache",
      location: userLocation(),
    };
    if (this.#facts.push(facts) > REMEMBERED) this.#facts.shift();
    if (!isCompiled) this.reuses = { count: (this.reuses?.count ?? 0) + 1, latest: entry };
    else if (this.entries.push(entry) > REMEMBERED) this.entries.shift();
    return entry;
  }
}
