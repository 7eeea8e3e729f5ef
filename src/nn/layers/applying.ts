// Layers that only call a function with their settings.

import { snakeCase } from "../../base/names.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import type { Module } from "../module.js";
import type { Arguments, Settings, Signature } from "../settings.js";
import { layer } from "./layer.js";

type Applying<Ps extends Signature, Inputs extends unknown[]> = new (
  ...args: Arguments<Ps>
) => { forward(...inputs: Inputs): Tensor } & Module & Settings<Ps>;

type AnyFunction = (...args: never) => unknown;

/** `fields` are passed on beside the settings. */
function calling(fn: AnyFunction, signature: Signature, inputCount: number, fields: readonly string[] = []): never {
  const names = [...signature.map(({ name }) => name), ...fields];
  return class extends layer(signature) {
    override forward(...inputs: unknown[]): unknown {
      const settings = names.map((name) => [name, Reflect.get(this, name) ?? Reflect.get(this, snakeCase(name))]);
      const given = Array.from({ length: inputCount }, (_, i) => inputs[i]);
      return fn(...([...given, Object.fromEntries(settings)] as never));
    }
  } as never;
}

/** A layer whose `forward(input)` is `fn(input, settings)`. */
export const applying = <const Ps extends Signature>(
  fn: AnyFunction,
  signature: Ps,
  fields?: readonly string[],
): Applying<Ps, [input: Tensor]> => calling(fn, signature, 1, fields);

/** A layer whose `forward(input, target)` is `fn(input, target, settings)`. */
export const comparing = <const Ps extends Signature>(
  fn: AnyFunction,
  signature: Ps,
): Applying<Ps, [input: Tensor, target: Tensor]> => calling(fn, signature, 2);

/** The same for layers whose `forward` takes `count` other arguments. */
export const taking =
  <Inputs extends unknown[]>(count: Required<Inputs>["length"]) =>
  <const Ps extends Signature>(fn: AnyFunction, signature: Ps): Applying<Ps, Inputs> =>
    calling(fn, signature, count);
