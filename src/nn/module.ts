import type { Device } from "../base/device.js";
import { type DType, isDType, isFloat } from "../base/dtype.js";
import { UsageError, UsageTypeError } from "../base/errors.js";
import { checkOptions } from "../base/options.js";
import { isCollection } from "../base/tree.js";
import { describe } from "../frontend/tensor/describe.js";
import { ambient } from "../frontend/tensor/scope.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { CHECK_FIELD, Fields, Followed, GUARD_ITEMS } from "../frontend/tracing/fields.js";
import { hasNoCounters } from "../frontend/tracing/source-text.js";
import { addHook, type HookHandle } from "./hooks.js";
import {
  allMembers,
  bufferRoles,
  byName,
  distinct,
  guardParameters,
  type Member,
  ownMembers,
  parameterCure,
  parameterFields,
  type Role,
  valuesOf,
} from "./members.js";
import { Parameter } from "./parameter.js";
import { PLACEMENT, readSettings } from "./settings.js";
import { type IncompatibleKeys, type LoadStateDictOptions, loadState, savedMembers } from "./state-dict.js";

/** Where a module looks for its parameters or buffers. */
export interface Search {
  /** With `false`, only what this very module holds. */
  readonly recurse?: boolean;
}

/** The device and the dtype of a module's parameters. */
export interface Placement {
  readonly device?: Device | null;
  readonly dtype?: DType | null;
}

function find(module: Module, search: Search, ...roles: Role[]): Member[] {
  checkOptions(module.constructor.name, search, ["recurse"]);
  return distinct(search.recurse === false ? ownMembers(module) : allMembers(module), ...roles);
}

function placementFrom(target: Device | DType | Tensor | Placement, dtype: DType | undefined): Placement {
  const args =
    target instanceof Tensor ? [target.device, target.dtype] : isDType(target) ? [null, target] : [target, dtype];
  const placement = readSettings("to", PLACEMENT, args.at(-1) === undefined ? [target] : args);
  if (placement.dtype && !isFloat(placement.dtype))
    throw new UsageTypeError(`to: a module can only be cast to a float dtype, but got ${placement.dtype}`);
  return placement;
}

/**
 * A part of a network. A subclass owns the modules and parameters in its fields, also inside arrays and plain objects,
 * and what it passes to `registerBuffer`. A jitted function follows every field that it reads or writes.
 */
export class Module extends Followed {
  /** Whether layers such as `Dropout` and `BatchNorm2d` act as in training. */
  training = true;

  /** The module's computation, which a subclass defines. */
  forward(..._inputs: unknown[]): unknown {
    throw new UsageError(`${this.constructor.name} has no forward method`);
  }

  /** Calls `hook` before each `forward`. An array or a tensor that it returns takes the place of the arguments. */
  registerForwardPreHook<Args extends unknown[] = Tensor[]>(hook: (module: Module, args: Args) => unknown): HookHandle {
    return addHook("registerForwardPreHook", this, { when: "before", run: hook });
  }

  /** Calls `hook` after each `forward`. A tensor or another object that it returns takes the place of the output. */
  registerForwardHook<Args extends unknown[] = Tensor[], Output = Tensor>(
    hook: (module: Module, args: Args, output: Output) => unknown,
  ): HookHandle {
    return addHook("registerForwardHook", this, { when: "after", run: hook });
  }

  /** Makes `tensor` the field `name`, and a part of the module's state that is not trained. */
  registerBuffer(name: string, tensor: Tensor | null, options: { readonly persistent?: boolean } = {}): void {
    checkOptions("registerBuffer", options, ["persistent"]);
    if (tensor !== null && !(tensor instanceof Tensor))
      throw new UsageTypeError(`registerBuffer: ${name} must be a tensor or null, but got ${describe(tensor)}`);
    this.#register("registerBuffer", name, tensor);
    bufferRoles.set(Fields.of(this).field(name), options.persistent === false ? "transient" : "buffer");
  }

  /** Makes `parameter` the field `name`. */
  registerParameter(name: string, parameter: Parameter | null): void {
    if (parameter !== null && !(parameter instanceof Parameter))
      throw new UsageTypeError(
        `registerParameter: ${name} must be a Parameter or null, but got ${describe(parameter)}`,
      );
    this.#register("registerParameter", name, parameter);
    parameterFields.add(Fields.of(this).field(name));
  }

  /** Makes `module` the field `name`. */
  addModule(name: string, module: Module | null): void {
    if (module !== null && !(module instanceof Module))
      throw new UsageTypeError(`${this.constructor.name}: ${name} must be a module, but got ${describe(module)}`);
    this.#register("addModule", name, module);
  }

  #register(method: string, name: string, value: unknown): void {
    if (typeof name !== "string" || name === "" || name.includes("."))
      throw new UsageTypeError(`${method}: the name must be a string without dots, but got ${describe(name)}`);
    if (name === "training" || (name in this && !Object.hasOwn(this, name)))
      throw new UsageTypeError(`${method}: ${this.constructor.name} already has a member named "${name}"`);
    Reflect.set(this, name, value);
  }

  /** @internal A parameter or a buffer that became something else would drop out of training and of the state dict. */
  override [CHECK_FIELD](key: string, value: unknown): void {
    if (value === null || value === undefined || value instanceof Parameter || value instanceof Module) return;
    const field = Fields.of(this).field(key);
    const refuse = (role: string, cure: string) =>
      new UsageTypeError(`${this.constructor.name}: ${key} is a ${role}, and can't become ${describe(value)}; ${cure}`);
    const { own } = field;
    // One that was deleted is free for anything.
    if (own === undefined) parameterFields.delete(field);
    if (own instanceof Parameter || parameterFields.has(field)) throw refuse("parameter", parameterCure(key));
    if (own instanceof Module && value instanceof Tensor)
      throw refuse("module", "assign a module, or a new nn.Parameter");
    if (isCollection(own) && isCollection(value)) {
      const isLost = ([item, next]: [string, unknown]) =>
        Reflect.get(own, item) instanceof Parameter && next instanceof Tensor && !(next instanceof Parameter);
      if (Object.entries(value).some(isLost)) throw refuse("list of parameters", "make each item a new nn.Parameter");
    }
    if (bufferRoles.has(field) && !(value instanceof Tensor))
      throw refuse("buffer", `assign a tensor, or write ${key}.fill_(value)`);
  }

  /** @internal */
  override [GUARD_ITEMS](key: string, collection: object): void {
    guardParameters(collection, key);
  }

  /** Every parameter, a tied one once. */
  parameters(search: Search = {}): Parameter[] {
    return valuesOf(find(this, search, "parameter"));
  }

  /** Every parameter under its dotted name, a tied one under its first. */
  namedParameters(search: Search = {}): Record<string, Parameter> {
    return byName(find(this, search, "parameter"));
  }

  /** Every buffer. */
  buffers(search: Search = {}): Tensor[] {
    return valuesOf(find(this, search, "buffer", "transient"));
  }

  /** Every buffer under its dotted name. */
  namedBuffers(search: Search = {}): Record<string, Tensor> {
    return byName(find(this, search, "buffer", "transient"));
  }

  /** The modules directly in this one. */
  children(): Module[] {
    return valuesOf(find(this, { recurse: false }, "module"));
  }

  /** The modules directly in this one, by name. */
  namedChildren(): Record<string, Module> {
    return byName(find(this, { recurse: false }, "module"));
  }

  /** This module and all beneath it. */
  modules(): Module[] {
    return [this, ...valuesOf<Module>(find(this, {}, "module"))];
  }

  /** This module, under `""`, and all beneath it under their dotted names. */
  namedModules(): Record<string, Module> {
    return { "": this, ...byName(find(this, {}, "module")) };
  }

  /** The module with this dotted name. */
  getSubmodule(name: string): Module {
    return name === "" ? this : this.#member(name, "module");
  }

  /** The parameter with this dotted name. */
  getParameter(name: string): Parameter {
    return this.#member(name, "parameter");
  }

  /** The buffer with this dotted name. */
  getBuffer(name: string): Tensor {
    return this.#member(name, "buffer", "transient");
  }

  #member<T>(name: string, ...roles: Role[]): T {
    const member = allMembers(this).find((each) => each.name === name && roles.includes(each.role));
    if (!member) throw new UsageError(`${this.constructor.name} has no ${roles[0]} named ${describe(name)}`);
    return member.field.get() as T;
  }

  /** Calls `fn` on every module, each after those beneath it. */
  apply(fn: (module: Module) => void): this {
    const seen = new Set<Module>();
    const visit = (module: Module): void => {
      if (seen.has(module)) return;
      seen.add(module);
      module.children().forEach(visit);
      fn(module);
    };
    visit(this);
    return this;
  }

  #isSwitching = false;

  /** Sets `training`, here and beneath. */
  train(mode = true): this {
    if (typeof mode !== "boolean")
      throw new UsageTypeError(`train: mode must be true or false, but got ${describe(mode)}`);
    // Children are called, so that they can override this; one of them may refer back here.
    if (this.#isSwitching) return this;
    this.#isSwitching = true;
    try {
      this.training = mode;
      for (const child of this.children()) child.train(mode);
    } finally {
      this.#isSwitching = false;
    }
    return this;
  }

  /** The same as `train(false)`. */
  eval(): this {
    return this.train(false);
  }

  /** Sets whether `backward()` computes gradients for the parameters. */
  requiresGrad_(requiresGrad = true): this {
    for (const parameter of this.parameters()) parameter.requiresGrad_(requiresGrad);
    return this;
  }

  /** Sets the parameters' gradients to `null`, or with `setToNone: false` to zero. */
  zeroGrad(options: { readonly setToNone?: boolean } = {}): void {
    clearGradients(this.parameters(), options);
  }

  /** Moves parameters and buffers, and casts those of floats. Parameters stay the same objects. */
  to(target: Device | DType | Tensor | Placement, dtype?: DType): this {
    if (ambient.recorder) throw new UsageError("to: move or cast a module outside jit, lazy and the other transforms");
    const wanted = placementFrom(target, dtype);
    const convert = (tensor: Tensor): Tensor =>
      tensor.detach().to(wanted.device, isFloat(tensor.dtype) ? wanted.dtype : null);
    for (const { role, field } of distinct(allMembers(this), "parameter", "buffer", "transient", "constant")) {
      const tensor = field.own as Tensor;
      const converted = convert(tensor);
      if (converted.dtype === tensor.dtype && converted.device === tensor.device) continue;
      const { grad } = tensor;
      tensor.become(converted.requiresGrad_(role === "parameter" && tensor.requiresGrad));
      if (grad) tensor.grad = convert(grad);
    }
    return this;
  }

  /** The same as `to("cpu")`. */
  cpu(): this {
    return this.to("cpu");
  }

  /** The same as `to("cuda")`. */
  cuda(): this {
    return this.to("cuda");
  }

  /** The same as `to("float32")`. */
  float(): this {
    return this.to("float32");
  }

  /** The same as `to("float64")`. */
  double(): this {
    return this.to("float64");
  }

  /** The same as `to("float16")`. */
  half(): this {
    return this.to("float16");
  }

  /** The same as `to("bfloat16")`. */
  bfloat16(): this {
    return this.to("bfloat16");
  }

  /** The parameters and persistent buffers under all their names. They are detached, and share the module's memory. */
  stateDict(): Record<string, Tensor> {
    return Object.fromEntries(savedMembers(this).map(({ name, field }) => [name, (field.get() as Tensor).detach()]));
  }

  /** Copies `state` into the module. If a key or a shape does not fit, it throws and changes nothing. */
  loadStateDict(state: Readonly<Record<string, Tensor>>, options: LoadStateDictOptions = {}): IncompatibleKeys {
    checkOptions("loadStateDict", options, ["strict", "assign"]);
    return loadState(this, state, options);
  }

  /** What `toString` shows between the parentheses, beside the children. */
  extraRepr(): string {
    return "";
  }

  /** The tree of modules. */
  override toString(): string {
    return outline(this, []);
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.toString();
  }
}

hasNoCounters(Module);

function outline(module: Module, ancestors: readonly Module[]): string {
  const { name } = module.constructor;
  if (ancestors.includes(module)) return `${name}(…)`;
  const children = Object.entries(module.namedChildren());
  const lines = children.map(([key, child]) => `(${key}): ${outline(child, [...ancestors, module])}`);
  if (lines.length === 0) return `${name}(${module.extraRepr()})`;
  return `${name}(\n${[module.extraRepr(), ...lines].filter(Boolean).join("\n").replace(/^/gm, "  ")}\n)`;
}

export function clearGradients(parameters: readonly Tensor[], options: { readonly setToNone?: boolean }): void {
  checkOptions("zeroGrad", options, ["setToNone"]);
  for (const parameter of parameters) {
    if (options.setToNone === false) parameter.grad?.zero_();
    else parameter.grad = null;
  }
}
