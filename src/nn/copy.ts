import { memoized } from "../base/arrays.js";
import { isCollection } from "../base/tree.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { Fields } from "../frontend/tracing/fields.js";
import { bufferRoles, parameterFields } from "./members.js";
import { Module } from "./module.js";
import { Parameter } from "./parameter.js";

function copyOf(value: unknown, copies: Map<unknown, unknown>): unknown {
  if (value instanceof Tensor) {
    return memoized(copies, value, () => {
      const data = value.detach().clone();
      return (value instanceof Parameter ? new Parameter(data, false) : data).requiresGrad_(value.requiresGrad);
    });
  }
  if (copies.has(value) || !(value instanceof Module || isCollection(value))) return copies.get(value) ?? value;
  const isModule = value instanceof Module;
  const copy = isModule ? Reflect.construct(Module, [], value.constructor) : Array.isArray(value) ? [] : {};
  copies.set(value, copy);
  for (const [key, item] of Object.entries(value)) {
    copy[key] = copyOf(item, copies);
    if (!isModule) continue;
    const [from, to] = [value, copy].map((module) => Fields.of(module).field(key));
    const role = bufferRoles.get(from);
    if (role) bufferRoles.set(to, role);
    if (parameterFields.has(from)) parameterFields.add(to);
  }
  return copy;
}

/**
 * A module like `module`, with its own copy of each tensor and submodule, as Python's `copy.deepcopy` gives. Tied weights
 * stay tied. No constructor runs, so the copy lacks a class's `#private` fields.
 */
export const deepCopy = <T extends Module>(module: T): T => copyOf(module, new Map()) as T;
