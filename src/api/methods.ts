// Gives `Tensor` its methods. Each comes from an operator's one definition, as do its in-place form and its type.

import { range } from "../base/arrays.js";
import { complexForms, inPlaceForm } from "../frontend/operator/operator.js";
import type { Described, Parameter } from "../frontend/tensor/parameters.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { fail } from "../frontend/tracing/tracing.js";
import { currentOrigin, withOrigin } from "../ir/graph.js";
import { complexFormOf } from "../ops/complex/forms.js";
import { imag, real } from "../ops/complex/parts.js";
import * as functionsAndMethods from "../ops/functions-and-methods.js";
import { IN_PLACE } from "../ops/in-place.js";
import * as onlyMethods from "../ops/methods.js";
import { wrappingFormOf } from "../ops/pointwise/ambiguity.js";
import { storeResult } from "../ops/toolkit/index.js";
import { message } from "../sizes/index.js";
import * as autograd from "./backward.js";
import { fingerprint, teachMatchers } from "./fingerprint.js";
import { formatTensor } from "./printing.js";
import * as reading from "./reading.js";
import { catchSlips } from "./slips.js";

const { backward, detach, registerHook, requiresGrad_, retainGrad } = autograd;
const operators = { ...functionsAndMethods, ...onlyMethods };
const others = { backward, detach, registerHook, requiresGrad_, retainGrad };

type WithoutFirst<Args> = Args extends [Described<infer Ps, 1>]
  ? [Described<Ps extends readonly [Parameter, ...infer Rest extends Parameter[]] ? Rest : [], 0>]
  : Args extends [unknown, ...infer Rest]
    ? Rest
    : never;

type Either<Given, Otherwise> = [Given] extends [never] ? Otherwise : Given;

/** The method for a function of up to four overloads, with their own results unless a `Result` is given. */
type Method<F, Result = never> = F extends {
  (...args: infer A): infer RA;
  (...args: infer B): infer RB;
  (...args: infer C): infer RC;
  (...args: infer D): infer RD;
}
  ? ((...args: WithoutFirst<A>) => Either<Result, RA>) &
      ((...args: WithoutFirst<B>) => Either<Result, RB>) &
      ((...args: WithoutFirst<C>) => Either<Result, RC>) &
      ((...args: WithoutFirst<D>) => Either<Result, RD>)
  : never;

type Methods<Functions> = { readonly [Name in keyof Functions]: Method<Functions[Name]> };

type Operators = typeof functionsAndMethods & typeof onlyMethods;
type Storing = Pick<Operators, (typeof IN_PLACE)[number]>;
type InPlaceMethods = { readonly [Name in keyof Storing as `${Name}_`]: Method<Storing[Name], Tensor> };
type OtherMethods = Methods<
  Pick<typeof autograd, "backward" | "detach" | "registerHook" | "requiresGrad_" | "retainGrad">
> &
  typeof reading;

declare module "../frontend/tensor/tensor.js" {
  interface Tensor
    extends Methods<typeof functionsAndMethods>,
      Methods<typeof onlyMethods>,
      InPlaceMethods,
      OtherMethods {
    /** A view with the order of the dimensions reversed. */
    readonly T: Tensor;
    /** A view with the last two dimensions swapped. */
    readonly mT: Tensor;
    /** `adjoint()`: `mT`, with complex numbers conjugated. */
    readonly mH: Tensor;
    /** The real parts, as a copy that can't be written. A real tensor gives itself. */
    readonly real: Tensor;
    /** The imaginary parts, as a copy that can't be written. */
    readonly imag: Tensor;
    /** Whether `backward()` follows what is computed from this tensor. */
    requiresGrad: boolean;
    /** What `backward()` has added up for this leaf. */
    grad: Tensor | null;
    /** The slices along the first dimension. */
    [Symbol.iterator](): Iterator<Tensor>;
  }
}

function define(name: string | symbol, method: unknown): void {
  Object.defineProperty(Tensor.prototype, name, { value: method, writable: true, configurable: true });
}

function addMethod(name: string | symbol, fn: (...args: never[]) => unknown): void {
  define(name, function method(this: Tensor, ...args: unknown[]): unknown {
    return fn(this as never, ...(args as never[]));
  });
}

function addProperty<T>(
  name: string | symbol,
  get: (tensor: Tensor) => T,
  set?: (tensor: Tensor, value: T) => void,
): void {
  Object.defineProperty(Tensor.prototype, name, {
    get(this: Tensor) {
      return get(this);
    },
    set:
      set &&
      function (this: Tensor, value: T) {
        set(this, value);
      },
    configurable: true,
  });
}

for (const [name, fn] of Object.entries({ ...operators, ...others })) addMethod(name, fn);
for (const [name, method] of Object.entries(reading)) define(name, method);
for (const name of IN_PLACE) addMethod(`${name}_`, inPlaceForm(wrappingFormOf(operators[name]), storeResult));
addMethod("toString", formatTensor);
addMethod(Symbol.for("nodejs.util.inspect.custom"), formatTensor);
addMethod(Symbol.iterator, (x: Tensor) => operators.unbind(x).values());

addProperty("T", (x) => operators.permute(x, range(x.ndim).reverse()));
addProperty("mT", (x) =>
  withOrigin({ operator: currentOrigin()?.operator ?? "mT" }, () =>
    x.ndim === 1 ? fail(message`a tensor of shape ${x.sizes} is no matrix`) : operators.transpose(x, x.ndim && -2, -1),
  ),
);
addProperty("mH", (x) => operators.adjoint(x));
addProperty("real", (x) => real(x));
addProperty("imag", (x) => imag(x));
complexForms.of = complexFormOf;
addProperty("requiresGrad", autograd.requiresGrad, requiresGrad_);
// Bound to its tensor, since Jest shows a copy, which lacks the private fields.
addProperty("toJSON", (x) => () => x.tolist());
addProperty("grad", autograd.gradOf, autograd.setGrad);
// `assert.deepStrictEqual` and its kin see no private fields, but they compare this, so a tensor need carry nothing for them.
addProperty(Symbol.toStringTag, fingerprint);
teachMatchers();

catchSlips(Tensor.prototype);
