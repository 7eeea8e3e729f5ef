import { UsageError, UsageTypeError } from "../base/errors.js";
import { snakeCase } from "../base/names.js";
import { holdsData } from "../base/places.js";
import { isPlainObject, mapTree } from "../base/tree.js";
import { leafOf, requiresGrad } from "../frontend/operator/leaves.js";
import { describe } from "../frontend/tensor/describe.js";
import * as param from "../frontend/tensor/parameters.js";
import type { SymInt } from "../frontend/tensor/sym-int.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { Followed } from "../frontend/tracing/fields.js";
import { HostNumber, supplied } from "../frontend/tracing/host-numbers.js";
import { currentSession } from "../frontend/tracing/session.js";
import { hasNoCounters } from "../frontend/tracing/source-text.js";
import { clearGradients } from "../nn/module.js";
import { readSettings, type Signature } from "../nn/settings.js";
import { amount, openGroup, rateOf } from "./groups.js";

/** Parameters with their settings, which may be changed between steps, and any keys of yours. Schedulers add `initialLr`. */
export type ParamGroup<Options> = { readonly params: readonly Tensor[]; lr: number; initialLr?: number } & {
  -readonly [Name in keyof Options]-?: Options[Name];
} & Record<string, unknown>;

/** Parameters, with the settings in which they differ from the optimizer's. */
type GroupSpec<Options> = { readonly params: Tensor | Iterable<Tensor> } & Options & Readonly<Record<string, unknown>>;

/** Tensors, as `parameters()` or `namedParameters()` give them, or groups of them with settings of their own. */
export type Params<Options> = Iterable<Tensor> | Readonly<Record<string, Tensor>> | readonly GroupSpec<Options>[];

/** Parameters go by their position among all groups. */
export interface OptimizerState {
  readonly state: Readonly<Record<number, Readonly<Record<string, unknown>>>>;
  readonly paramGroups: readonly ({ readonly params: readonly number[] } & Readonly<Record<string, unknown>>)[];
}

/** A name without its case and underscores. */
const gist = (name: string): string => name.replaceAll("_", "").toLowerCase().replace("learningrate", "lr");

const copyOf = <T>(tree: T): T => mapTree(tree, (leaf) => leaf) as T;

const anything = param.kind<unknown>("given", (given) => given);

/** What a built-in optimizer passes in the place of its defaults, so that each group's settings are checked. */
export class CheckedDefaults {
  constructor(
    readonly signature: Signature,
    readonly args: readonly unknown[],
  ) {}
}

/** Of a user's settings, only the rate is known to the library. */
function checkedDefaults(name: string, defaults: unknown): CheckedDefaults {
  if (defaults instanceof CheckedDefaults) return defaults;
  if (!isPlainObject(defaults))
    throw new UsageTypeError(`${name}: its defaults must be an object such as { lr }, but are ${describe(defaults)}`);
  const stated = Object.entries(defaults).filter(([, value]) => value !== undefined);
  return new CheckedDefaults(
    stated.map(([key, value]) => (key === "lr" ? amount("lr") : anything(key).or(value))),
    [Object.fromEntries(stated)],
  );
}

/** What an optimizer remembers of its parameters. */
export interface ParameterStates<State> {
  /** The state of one parameter: a plain object that starts empty, and whose fields a jitted function follows. */
  get(parameter: Tensor): State;
}

/**
 * The base of the optimizers. A subclass passes its parameters and default settings to `super`, and writes `step` with
 * `paramGroups` and `state`. A jitted function follows every setting, all state and the subclass's public fields.
 */
export abstract class Optimizer<
  Options extends object = { readonly lr?: number },
  State extends object = Record<string, Tensor | undefined>,
> extends Followed {
  /** Each group as formulas read it, and as users see it. */
  readonly #groups: { readonly own: ParamGroup<Options>; readonly shown: ParamGroup<Options> }[] = [];
  readonly #groupCount = new HostNumber("the number of parameter groups", 0);
  readonly #states = new Map<Tensor, Record<string, unknown>>();
  readonly #signature: Signature;
  readonly #defaults: object;

  constructor(params: Params<Options>, defaults: Options) {
    super();
    const { name } = new.target;
    if (currentSession() && !currentSession()?.options.lazy)
      throw new UsageError(`${name}: make an optimizer outside jit`);
    const { signature, args } = checkedDefaults(name, defaults);
    this.#signature = signature;
    this.#defaults = Object.freeze(readSettings(name, signature, args));
    if (params instanceof Tensor || typeof params !== "object" || params === null)
      throw new UsageTypeError(`${name} takes an array of tensors, as parameters() gives, but got ${describe(params)}`);
    const items: unknown[] = Symbol.iterator in params ? [...params] : Object.values(params);
    if (items.length === 0) throw new UsageError(`${name} got no parameters`);
    for (const group of isPlainObject(items[0]) ? items : [{ params: items }]) this.addParamGroup(group as never);
  }

  /** The settings of a group that states none. */
  get defaults(): Required<Options> {
    return this.#defaults as Required<Options>;
  }

  /** What it remembers of each parameter. */
  get state(): ParameterStates<State> {
    return { get: (parameter) => this.stateOf(parameter) as State };
  }

  /** @internal */
  protected stateOf(parameter: Tensor): Record<string, unknown> {
    const state = this.#states.get(parameter);
    if (!state) throw new UsageError(`${this.constructor.name}: ${describe(parameter)} is none of its parameters`);
    currentSession()?.journal.watches.follow(state, "state");
    return state;
  }

  /** A group's `lr` as an operand. Under `jit` a new rate then needs no new trace, as it does if read as a number. */
  rate(group: ParamGroup<Options>): SymInt | number {
    return supplied("lr", rateOf(group).formula);
  }

  /** @internal The groups as formulas must read them. */
  protected get ownGroups(): ParamGroup<Options>[] {
    return this.#groups.slice(0, this.#groupCount.value).map(({ own }) => own);
  }

  /** The groups, in the order that they were given. */
  get paramGroups(): readonly ParamGroup<Options>[] {
    return Object.freeze(this.#groups.slice(0, this.#groupCount.value).map(({ shown }) => shown));
  }

  /** Adds parameters, with settings that differ from the optimizer's where they are given. */
  addParamGroup({ params: given, ...options }: GroupSpec<Options>): void {
    const { name } = this.constructor;
    const params = given instanceof Tensor ? [given] : [...(given ?? [undefined])];
    for (const [i, parameter] of params.entries()) {
      if (!(parameter instanceof Tensor))
        throw new UsageTypeError(`${name}: a parameter must be a tensor, but one is ${describe(parameter)}`);
      if (requiresGrad(parameter) && !leafOf(parameter))
        throw new UsageError(
          `${name}: a parameter must be a leaf, but one was computed from another; use detach().requiresGrad_()`,
        );
      if (this.#states.has(parameter) || params.indexOf(parameter) < i)
        throw new UsageError(`${name}: a parameter is given more than once`);
    }
    const stated = Object.entries(options).filter(([, value]) => value !== undefined);
    const group = {
      params: Object.freeze(params),
      ...this.#checked({ ...this.#defaults, ...Object.fromEntries(stated) }),
    };
    Object.defineProperty(group, "params", {
      get: () => params,
      set() {
        throw new UsageTypeError(
          `${name}: a group's params can't be replaced; use addParamGroup, or make a new optimizer`,
        );
      },
    });
    for (const { name: setting } of this.#signature) {
      const python = snakeCase(setting);
      if (python !== setting) Object.defineProperty(group, python, { set: () => this.#checked({ [python]: null }) });
    }
    const own = group as ParamGroup<Options>;
    const shown = openGroup(name, own);
    for (const parameter of params) this.#states.set(parameter, {});
    this.#groupCount.value = this.#groups.push({ own, shown });
  }

  /** A group's settings, and its other keys. One that is a setting in another spelling would be ignored, so it throws. */
  #checked(given: object): object {
    const { name } = this.constructor;
    const [settings, others]: [string, unknown][][] = [[], []];
    for (const [key, value] of Object.entries(given)) {
      const meant = this.#signature.find((setting) => gist(setting.name) === gist(key))?.name;
      if (meant && meant !== key) throw new UsageTypeError(`${name}: a group has no ${key}; it is spelt ${meant}`);
      (meant ? settings : others).push([key, value]);
    }
    const read = readSettings(name, this.#signature, [Object.fromEntries(settings)]);
    return { ...read, ...Object.fromEntries(others) };
  }

  /** Sets the gradients to `null`, or with `setToNone: false` to zero. */
  zeroGrad(options: { readonly setToNone?: boolean } = {}): void {
    clearGradients(
      this.paramGroups.flatMap(({ params }) => params),
      options,
    );
  }

  /** Updates each parameter that has a gradient. A `closure` is called first, and its result returned. */
  abstract step(closure?: () => unknown): unknown;

  /** Its name, and each group's settings. */
  override toString(): string {
    const show = (leaf: unknown) =>
      typeof leaf === "bigint" || (leaf && typeof leaf === "object") ? describe(leaf) : leaf;
    const groups = this.paramGroups.map(
      ({ params, ...settings }) => `  ${params.length} tensors: ${JSON.stringify(mapTree(settings, show))}`,
    );
    return `${this.constructor.name}(\n${groups.join("\n")}\n)`;
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.toString();
  }

  /** @internal Checks what was saved of a parameter, and gives the function that loads it. */
  protected loaderOf(parameter: Tensor, saved: Readonly<Record<string, unknown>>, _refuse: (cause: string) => never) {
    const state = this.#states.get(parameter) as Record<string, unknown>;
    const owned = (leaf: unknown) => (leaf instanceof Tensor ? leaf.detach().to(parameter.device).clone() : leaf);
    const copy = mapTree(saved, owned);
    return (): void => {
      for (const key of Object.keys(state)) if (holdsData(state, key)) delete state[key];
      Object.assign(state, copy);
    };
  }

  /** The settings, and the state under PyTorch's names. Its tensors are the optimizer's own. `torch.save` takes it. */
  stateDict(): OptimizerState {
    const parameters = [...this.#states.keys()];
    const positions = new Map(parameters.map((parameter, position) => [parameter, position]));
    const entries = parameters.map(
      (parameter, position) => [position, copyOf({ ...this.stateOf(parameter) })] as const,
    );
    return {
      state: Object.fromEntries(entries.filter(([, state]) => Object.keys(state).length > 0)),
      paramGroups: this.paramGroups.map(({ params, ...settings }) => ({
        ...copyOf(settings),
        params: params.map((parameter) => positions.get(parameter) as number),
      })),
    };
  }

  /** Copies what `stateDict` gave into the optimizer. If that does not fit, it throws and changes nothing. */
  loadStateDict(saved: OptimizerState): void {
    const refuse = (cause: string): never => {
      throw new UsageError(`loadStateDict: this state does not fit ${this.constructor.name}: ${cause}`);
    };
    if (!isPlainObject(saved?.state) || !Array.isArray(saved.paramGroups)) refuse("it must have state and paramGroups");
    const sizes = [saved.paramGroups, this.paramGroups].map(
      (groups) => `[${groups.map(({ params }) => params?.length)}]`,
    );
    if (sizes[0] !== sizes[1]) refuse(`its groups have ${sizes[0]} parameters, not ${sizes[1]}`);
    const settings = saved.paramGroups.map(({ params: _, ...given }) => {
      const lacking = this.#signature.flatMap(({ name }) => (name in given ? [] : name));
      if (lacking.length > 0) refuse(`its groups have no ${lacking.join(", ")}`);
      return this.#checked(copyOf(given));
    });
    const loads = [...this.#states.keys()].map((parameter, position) =>
      this.loaderOf(parameter, saved.state[position] ?? {}, (cause) => refuse(`for parameter ${position}, ${cause}`)),
    );
    for (const [i, group] of this.paramGroups.entries()) Object.assign(group, settings[i]);
    for (const load of loads) load();
  }
}

hasNoCounters(Optimizer);
