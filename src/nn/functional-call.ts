import { UsageError, UsageTypeError } from "../base/errors.js";
import { checkOptions } from "../base/options.js";
import { isPlainObject } from "../base/tree.js";
import { describe } from "../frontend/tensor/describe.js";
import { callSynchronously } from "../frontend/tensor/scope.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { type Field, withStandIns } from "../frontend/tracing/fields.js";
import { allMembers } from "./members.js";
import { Module } from "./module.js";

/** Tensors by their dotted names. */
type Tensors = Readonly<Record<string, Tensor>>;

/** Options of `functionalCall`. */
export interface FunctionalCallOptions {
  /** Whether a value for a tied weight serves under its other names too. The default is `true`. */
  readonly tieWeights?: boolean;
  /** Whether every parameter and buffer must be given. */
  readonly strict?: boolean;
}

/**
 * Calls `module.forward(...args)` with `tensors` in place of the parameters and buffers of those names, which makes a
 * module a function of its weights for `grad` and `vmap`. The module itself is left as it was.
 */
export function functionalCall<M extends Module>(
  module: M,
  tensors: Tensors | readonly Tensors[],
  args: Readonly<Parameters<M["forward"]>> | Tensor | readonly [] = [],
  options: FunctionalCallOptions = {},
): ReturnType<M["forward"]> {
  checkOptions("functionalCall", options, ["tieWeights", "strict"]);
  if (!(module instanceof Module))
    throw new UsageTypeError(`functionalCall takes a module, but got ${describe(module)}`);
  const members = allMembers(module).filter(({ role }) => role !== "module" && role !== "constant");
  const fields = new Map(members.map(({ name, field }) => [name, field]));
  const tie = (field: Field): unknown => (options.tieWeights === false ? field : field.own);

  const given = new Map<unknown, Tensor>();
  for (const named of [tensors].flat()) {
    if (!isPlainObject(named))
      throw new UsageTypeError(`functionalCall takes a plain object of tensors by name, but got ${describe(named)}`);
    for (const [name, tensor] of Object.entries(named)) {
      const field = fields.get(name);
      if (!field)
        throw new UsageError(`functionalCall: ${module.constructor.name} has no parameter or buffer "${name}"`);
      if (!(tensor instanceof Tensor))
        throw new UsageTypeError(`functionalCall: ${name} must be a tensor, but got ${describe(tensor)}`);
      if ((given.get(tie(field)) ?? tensor) !== tensor)
        throw new UsageError(
          `functionalCall: ${name} is tied to a weight with another value; pass { tieWeights: false }`,
        );
      given.set(tie(field), tensor);
    }
  }

  const standIns = new Map<Field, unknown>();
  for (const { name, field } of members) {
    if (given.has(tie(field))) standIns.set(field, given.get(tie(field)));
    else if (options.strict) throw new UsageError(`functionalCall: ${name} is missing`);
  }
  const forward = () => module.forward(...(Array.isArray(args) ? args : [args]));
  return withStandIns(standIns, () => callSynchronously("functionalCall", forward)) as ReturnType<M["forward"]>;
}
