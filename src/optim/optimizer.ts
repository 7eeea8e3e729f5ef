import type { Device } from "../base/device.js";
import type { DType } from "../base/dtype.js";
import { UsageError, UsageTypeError } from "../base/errors.js";
import { snakeCase } from "../base/names.js";
import { isPlainObject, mapTree } from "../base/tree.js";
import { leafOf, requiresGrad } from "../frontend/operator/leaves.js";
import { describe } from "../frontend/tensor/describe.js";
import { withGradMode, withRecorder } from "../frontend/tensor/scope.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { type Formula, guardedRecord, HostNumber } from "../frontend/tracing/host-numbers.js";
import { currentSession } from "../frontend/tracing/session.js";
import { hasNoCounters } from "../frontend/tracing/source-text.js";
import { clearGradients } from "../nn/module.js";
import { numberThat, readSettings, type Signature } from "../nn/settings.js";
import { zeros } from "../ops/creation/factories.js";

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
  readonly state: Readonly<Record<number, Readonly<Record<string, Tensor | number>>>>;
  readonly paramGroups: readonly ({ readonly params: readonly number[] } & Readonly<Record<string, unknown>>)[];
}

export const amount = numberThat("a number, 0 or more", (value) => value >= 0 && value < Infinity);

const rates = new WeakMap<object, HostNumber>();

/** What is behind a group's `lr`. */
export const rateOf = (group: object): HostNumber => rates.get(group) as HostNumber;

/** Where the steps of these parameters are taken. */
export const deviceOf = (params: readonly Tensor[]): Device => params[0]?.device ?? "cpu";

/** A name without its case and underscores. */
const gist = (name: string): string => name.replaceAll("_", "").toLowerCase().replace("learningrate", "lr");

const copyOf = <T>(tree: T): T => mapTree(tree, (leaf) => leaf) as T;

/** Sums of gradients overflow in float16, and their squares vanish, which makes a step infinite. */
const stateTypeOf = (dtype: DType): DType => (dtype === "float16" ? "float32" : dtype);

/** What an optimizer remembers of one parameter. */
export class ParameterState {
  readonly steps = new HostNumber("the number of steps", 0, () => this.parameter.device);
  readonly tensors = new Map<string, Tensor>();

  constructor(readonly parameter: Tensor) {}

  /** Starts as zeros, which are made outside any trace, so that the first step is the same program as the later ones. */
  tensor(name: string): Tensor {
    const [{ shape, device }, dtype] = [this.parameter, stateTypeOf(this.parameter.dtype)];
    const tensor = this.tensors.get(name) ?? withRecorder(undefined, () => zeros(shape, { dtype, device }));
    this.tensors.set(name, tensor);
    return tensor;
  }
}

/** One parameter's step. Under `jit` a setting must be read through a formula, or the trace would keep its first value. */
export interface Update<Options> {
  readonly parameter: Tensor;
  readonly grad: Tensor;
  readonly group: ParamGroup<Options>;
  readonly state: ParameterState;
  readonly lr: Formula;
  /** The number of this step, from 1. */
  readonly step: Formula;
}

/** The base of the optimizers. A jitted function follows every setting, and is compiled once whatever their values. */
export abstract class Optimizer<Options extends { readonly lr?: number } = { readonly lr?: number }> {
  /** Each group as formulas read it, and as users see it. */
  readonly #groups: { readonly own: ParamGroup<Options>; readonly shown: ParamGroup<Options> }[] = [];
  readonly #groupCount = new HostNumber("the number of parameter groups", 0);
  readonly #states = new Map<Tensor, ParameterState>();
  readonly #signature: Signature;
  readonly #defaults: object;

  /** @internal */
  constructor(signature: Signature, params: Params<Options>, args: readonly unknown[]) {
    const { name } = new.target;
    if (!Array.isArray(args))
      throw new UsageTypeError("Optimizer can't be extended; update the parameters in a function, under noGrad");
    if (currentSession() && !currentSession()?.options.lazy)
      throw new UsageError(`${name}: make an optimizer outside jit`);
    this.#signature = signature;
    this.#defaults = readSettings(name, signature, args);
    if (params instanceof Tensor || typeof params !== "object" || params === null)
      throw new UsageTypeError(`${name} takes an array of tensors, as parameters() gives, but got ${describe(params)}`);
    const items: unknown[] = Symbol.iterator in params ? [...params] : Object.values(params);
    if (items.length === 0) throw new UsageError(`${name} got no parameters`);
    for (const group of isPlainObject(items[0]) ? items : [{ params: items }]) this.addParamGroup(group as never);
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
    const { lr, ...settings } = this.#checked({ ...this.#defaults, ...Object.fromEntries(stated) });
    const rate = new HostNumber("lr", lr, () => deviceOf(params));
    const group = Object.defineProperty({ params: Object.freeze(params), ...settings }, "lr", {
      enumerable: true,
      get: () => rate.value,
      set(value: number) {
        rate.value = readSettings(name, [amount("lr")], [value]).lr;
      },
    });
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
    const shown = guardedRecord(own);
    rates.set(own, rate).set(shown, rate);
    for (const parameter of params) this.#states.set(parameter, new ParameterState(parameter));
    this.#groupCount.value = this.#groups.push({ own, shown });
  }

  /** A group's settings, and its other keys. One that is a setting in another spelling would be ignored, so it throws. */
  #checked(given: object): { lr: number } {
    const { name } = this.constructor;
    const [settings, others]: [string, unknown][][] = [[], []];
    for (const [key, value] of Object.entries(given)) {
      const meant = this.#signature.find((setting) => gist(setting.name) === gist(key))?.name;
      if (meant && meant !== key) throw new UsageTypeError(`${name}: a group has no ${key}; it is spelt ${meant}`);
      (meant ? settings : others).push([key, value]);
    }
    const read = readSettings(name, this.#signature, [Object.fromEntries(settings)]) as unknown as { lr: number };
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
  step<Loss = undefined>(closure?: () => Loss): Loss {
    const loss = closure && withGradMode(true, closure);
    withGradMode(false, () => {
      for (const { own: group } of this.#groups.slice(0, this.#groupCount.value)) {
        for (const parameter of group.params) {
          const [{ grad }, state] = [parameter, this.#states.get(parameter) as ParameterState];
          if (grad)
            this.update({ parameter, grad, group, state, lr: rateOf(group).formula, step: state.steps.increment() });
        }
      }
    });
    return loss as Loss;
  }

  /** Its name, and each group's settings. */
  toString(): string {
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

  /** @internal */
  protected abstract update(update: Update<Options>): void;

  /** The settings, and the state under PyTorch's names. Its tensors are the optimizer's own. `torch.save` takes it. */
  stateDict(): OptimizerState {
    const states = [...this.#states.values()];
    const positions = new Map(states.map(({ parameter }, position) => [parameter, position]));
    const entries = states.flatMap(({ steps, tensors }, position) =>
      steps.value > 0 ? [[position, { step: steps.value, ...Object.fromEntries(tensors) }]] : [],
    );
    return {
      state: Object.fromEntries(entries),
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
    const loads = [...this.#states.values()].map((state, position) => {
      const { step = 0, ...tensors } = saved.state[position] ?? {};
      if (!Number.isSafeInteger(step)) refuse(`the step of parameter ${position} is ${describe(step)}`);
      for (const [name, tensor] of Object.entries(tensors)) {
        if (!(tensor instanceof Tensor) || `${tensor.shape}` !== `${state.parameter.shape}`)
          refuse(`${name} of parameter ${position}, ${describe(state.parameter)}, is ${describe(tensor)}`);
      }
      return { state, step: step as number, tensors };
    });

    for (const [i, group] of this.paramGroups.entries()) Object.assign(group, settings[i]);
    for (const { state, step, tensors } of loads) {
      state.steps.value = step;
      for (const name of new Set([...state.tensors.keys(), ...Object.keys(tensors)]))
        withGradMode(false, () => state.tensor(name).copy_(tensors[name] ?? 0));
    }
  }
}

hasNoCounters(Optimizer);
