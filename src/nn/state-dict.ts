import { UsageError, UsageTypeError } from "../base/errors.js";
import { isPlainObject } from "../base/tree.js";
import { describe } from "../frontend/tensor/describe.js";
import { withGradMode } from "../frontend/tensor/scope.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { allMembers, type Member } from "./members.js";
import { Parameter } from "./parameter.js";

/** Options of `Module#loadStateDict`. */
export interface LoadStateDictOptions {
  /** Whether a missing or an unexpected key is an error. The default is `true`. */
  readonly strict?: boolean;
  /** Takes the given tensors as they are, with their dtype and device, instead of copying from them. */
  readonly assign?: boolean;
}

/** The names that a module and a state dict did not share. */
export interface IncompatibleKeys {
  readonly missingKeys: string[];
  readonly unexpectedKeys: string[];
}

export const savedMembers = (module: object): Member[] =>
  allMembers(module).filter(({ role }) => role === "parameter" || role === "buffer");

const MOST_LISTED = 8;

function listed(title: string, items: readonly string[]): string[] {
  const rest = items.length > MOST_LISTED ? `, and ${items.length - MOST_LISTED} more` : "";
  return items.length > 0 ? [`${title}: ${items.slice(0, MOST_LISTED).join(", ")}${rest}`] : [];
}

/** Changes nothing unless everything fits. */
export function loadState(
  module: object,
  state: Readonly<Record<string, Tensor>>,
  { strict = true, assign = false }: LoadStateDictOptions,
): IncompatibleKeys {
  if (!isPlainObject(state)) {
    const cure = (state as unknown) instanceof Promise ? "; await it first" : "";
    throw new UsageTypeError(`loadStateDict takes a plain object of tensors, but got ${describe(state)}${cure}`);
  }
  const members = savedMembers(module);
  const names = new Set(members.map(({ name }) => name));
  const present = members.filter(({ name }) => Object.hasOwn(state, name));
  const missingKeys = [...names].filter((name) => !Object.hasOwn(state, name));
  const unexpectedKeys = Object.keys(state).filter((name) => !names.has(name));
  const misfits = present.flatMap(({ name, field }) => {
    const [given, { shape }] = [state[name], field.own as Tensor];
    const fits = given instanceof Tensor && `${given.shape}` === `${shape}`;
    return fits ? [] : [`${name} must have the shape [${shape.join(", ")}] but is ${describe(given)}`];
  });
  const faults = [
    ...listed("wrong values", misfits),
    ...(strict ? [...listed("missing keys", missingKeys), ...listed("unexpected keys", unexpectedKeys)] : []),
  ];
  if (faults.length > 0)
    throw new UsageError(
      `loadStateDict: this state does not fit ${module.constructor.name}:\n  ${faults.join("\n  ")}`,
    );

  if (assign) assignAll(present, state);
  else {
    withGradMode(false, () => {
      for (const { name, field } of present) (field.get() as Tensor).copy_(state[name]);
    });
  }
  return { missingKeys, unexpectedKeys };
}

/** What was tied stays so. */
function assignAll(members: readonly Member[], state: Readonly<Record<string, Tensor>>): void {
  const replacements = new Map<unknown, Tensor>();
  for (const { name, role, field } of members) {
    const old = field.own as Tensor;
    const replacement =
      replacements.get(old) ?? (role === "parameter" ? new Parameter(state[name], old.requiresGrad) : state[name]);
    replacements.set(old, replacement);
    field.set(replacement);
  }
}
