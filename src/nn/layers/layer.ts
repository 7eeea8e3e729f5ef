// What the built-in layers have in common: settings that become fields, and parameters that start as in PyTorch.

import { bytesPerElement } from "../../base/dtype.js";
import { UsageTypeError } from "../../base/errors.js";
import { snakeCase } from "../../base/names.js";
import { describe } from "../../frontend/tensor/describe.js";
import * as param from "../../frontend/tensor/parameters.js";
import { callSynchronously } from "../../frontend/tensor/scope.js";
import { Block, Storage } from "../../frontend/tensor/storage.js";
import { Tensor } from "../../frontend/tensor/tensor.js";
import { CHECK_FIELD, Fields } from "../../frontend/tracing/fields.js";
import { DEFAULT_FLOAT, newType } from "../../ops/toolkit/index.js";
import { backendOf, checkDType } from "../../runtime/devices.js";
import { uniform_ } from "../init.js";
import { parameterFields } from "../members.js";
import { Module, type Placement } from "../module.js";
import { Parameter } from "../parameter.js";
import { type Arguments, readSettings, type Settings, type Signature } from "../settings.js";

export const BIAS = param.flag("bias").or(true);

/** The settings that only say how to make the parameters, which show them from then on. */
export interface Making extends Placement {
  readonly bias?: boolean;
}

const makings = new WeakMap<Module, Making>();

export type Layer<Ps extends Signature> = new (...args: Arguments<Ps>) => Module & Omit<Settings<Ps>, keyof Making>;

/** A base class whose constructor takes `signature`, and keeps each setting in a field. Tensors become buffers. */
export function layer<const Ps extends Signature>(signature: Ps): Layer<Ps> {
  return class extends Module {
    constructor(...args: unknown[]) {
      super();
      const { bias, device, dtype, ...settings } = readSettings<Signature>(new.target.name, signature, args);
      makings.set(this, { bias, device, dtype } as Making);
      for (const [name, value] of Object.entries(settings)) {
        // A buffer is spelt as in PyTorch's checkpoints.
        if (value instanceof Tensor) this.registerBuffer(snakeCase(name), value);
        else Reflect.set(this, name, value);
      }
    }

    /** Under its other spelling a setting or a buffer would be a new field, which nothing reads. */
    override [CHECK_FIELD](key: string, value: unknown): void {
      const meant = key in this ? undefined : Object.keys(this).find((own) => snakeCase(own) === snakeCase(key));
      if (meant) throw new UsageTypeError(`${this.constructor.name} has no ${key}; it is spelt ${meant}`);
      super[CHECK_FIELD](key, value);
    }

    override extraRepr(): string {
      const shown = signature.flatMap(({ name, traits }) => {
        const value = name === "bias" ? makings.get(this)?.bias : Reflect.get(this, name);
        if (value === undefined || describe(value) === describe(traits.fallback?.value)) return [];
        return [traits.fallback ? `${name}: ${describe(value)}` : describe(value)];
      });
      return shown.join(", ");
    }
  } as unknown as Layer<Ps>;
}

/** What a layer passes on to those that it is made of. */
export const makingOf = (module: Module): Making => makings.get(module) as Making;

export function placementOf(module: Module): Placement {
  const { device, dtype } = makingOf(module);
  return { device, dtype };
}

/** A parameter whose elements are whatever the memory held. */
export function allocateParameter(shape: readonly number[], placement: Placement): Parameter {
  const { dtype, device } = newType(shape, placement.dtype ?? DEFAULT_FLOAT, placement.device ?? null);
  const length = shape.reduce((a, b) => a * b, 1);
  checkDType(dtype, device);
  const block = new Block(device, backendOf(device).allocate(length * bytesPerElement(dtype)));
  return new Parameter(Tensor.over(new Storage(dtype, device, length, block), shape));
}

/** The same, where `module` was asked to put them. */
export const newParameter = (module: Module, shape: readonly number[]): Parameter =>
  allocateParameter(shape, placementOf(module));

/** The same, unless `module` was made with `bias: false`. */
export function newBias(module: Module, shape: readonly number[]): Parameter | null {
  parameterFields.add(Fields.of(module).field("bias"));
  return makings.get(module)?.bias === false ? null : newParameter(module, shape);
}

let isSkipping = false;

/** Gives a new layer's parameters their first values. */
export function initialize(module: { resetParameters(): void }): void {
  if (!isSkipping) module.resetParameters();
}

/** Calls `make`, and leaves the parameters of the layers that it constructs with arbitrary values, to be loaded next. */
export function skipInit<T>(make: () => T): T {
  const outer = isSkipping;
  isSkipping = true;
  try {
    return callSynchronously("skipInit", make);
  } finally {
    isSkipping = outer;
  }
}

/** PyTorch's start for products and convolutions: uniform within `1 / √fanIn`. */
export function resetByFanIn(fanIn: number, ...parameters: (Tensor | null)[]): void {
  const bound = fanIn > 0 ? fanIn ** -0.5 : 0;
  for (const parameter of parameters) if (parameter) uniform_(parameter, -bound, bound);
}
