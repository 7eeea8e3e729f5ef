// Derivatives of functions, as in `torch.func`.

import { UsageTypeError } from "../base/errors.js";
import { checkOptions } from "../base/options.js";
import { mapTree } from "../base/tree.js";
import { keepRecorded } from "../frontend/lazy/kept.js";
import { traced } from "../frontend/programs/deferred.js";
import { describe } from "../frontend/tensor/describe.js";
import { callSynchronously } from "../frontend/tensor/scope.js";
import type { Tensor } from "../frontend/tensor/tensor.js";
import * as P from "../primitives/index.js";
import { pullBack, pushForward } from "../transforms/differentiate.js";
import {
  type Aux,
  changeTree,
  type Gradient,
  type GradOptions,
  linearize,
  linearizeAt,
  nodesOf,
  readChanges,
  toTensors,
  Value,
} from "./linearize.js";

/** A tensor, or arrays and plain objects of them. */
export type TensorTree = Tensor | readonly TensorTree[] | { readonly [key: string]: TensorTree };

function differentiate(
  transform: string,
  fn: (...args: never) => unknown,
  options: GradOptions,
  args: unknown[],
  withValue: boolean,
): unknown {
  return traced(transform, (session) => {
    const { sources, result, primals, value, aux } = linearizeAt(session, transform, fn, options, args);
    if (!(value instanceof Value) || value.node.shape.length > 0) {
      throw new UsageTypeError(
        `${transform}: the function must return a 0-d tensor, but gave ${describe(toTensors(session, value))}`,
      );
    }
    const gradient = changeTree(
      session,
      primals,
      pullBack([value.node], [P.fillLike(value.node, 1)], sources),
      sources,
    );
    if (withValue) return [gradient, toTensors(session, result)];
    return options.hasAux ? [gradient, toTensors(session, aux)] : gradient;
  });
}

/** The function that gives the gradient of `fn`, whose result is a 0-d tensor. */
export function grad<Args extends unknown[], Result, const Options extends GradOptions = GradOptions>(
  fn: (...args: Args) => Result,
  options: Options = {} as Options,
): (
  ...args: Args
) => Options extends { hasAux: true } ? [Gradient<Args, Options>, Aux<Result>] : Gradient<Args, Options> {
  checkOptions("grad", options, ["argnums", "hasAux"]);
  return (...args) => differentiate("grad", fn, options, args, false) as never;
}

/** The function that gives the gradient of `fn`, and its result. */
export function gradAndValue<Args extends unknown[], Result, const Options extends GradOptions = GradOptions>(
  fn: (...args: Args) => Result,
  options: Options = {} as Options,
): (...args: Args) => [Gradient<Args, Options>, Result] {
  checkOptions("gradAndValue", options, ["argnums", "hasAux"]);
  return (...args) => differentiate("gradAndValue", fn, options, args, true) as never;
}

/** The result of `fn`, and a function that takes a gradient of that result to one for each of `primals`. */
export function vjp<Primals extends TensorTree[], Result extends TensorTree>(
  fn: (...primals: Primals) => Result,
  ...primals: Primals
): [result: Result, pullback: (cotangent: Result) => Primals] {
  return traced("vjp", (session) => {
    const { sources, result } = linearize(session, "vjp", primals, (marked) =>
      callSynchronously("vjp", fn, ...(marked as Primals)),
    );
    const like = mapTree(primals, () => null);
    const kept = [...sources, ...nodesOf("vjp", result)];
    const recall = keepRecorded(session, kept);
    const pullback = (cotangent: Result) =>
      traced("vjp", (later) => {
        const nodes = kept.map(recall(later, kept).node);
        const [targets, outputs] = [nodes.slice(0, sources.length), nodes.slice(sources.length)];
        const cotangents = readChanges(later, "vjp", "cotangent", cotangent, outputs);
        return changeTree(later, like, pullBack(outputs, cotangents, targets), targets) as Primals;
      });
    return [toTensors(session, result) as Result, pullback];
  });
}

/** The result of `fn`, and how it changes as `primals` change by `tangents`. */
export function jvp<Primals extends TensorTree[], Result extends TensorTree>(
  fn: (...primals: Primals) => Result,
  primals: readonly [...Primals],
  tangents: readonly [...Primals],
): [result: Result, tangent: Result] {
  if (!Array.isArray(primals) || !Array.isArray(tangents))
    throw new UsageTypeError("jvp: primals and tangents must be arrays, with one item for each argument");
  return traced("jvp", (session) => {
    const call = (marked: unknown) => callSynchronously("jvp", fn, ...(marked as Primals));
    const { sources, result } = linearize(session, "jvp", primals, call, "forward");
    const outputs = nodesOf("jvp", result);
    const changes = pushForward(outputs, sources, readChanges(session, "jvp", "tangent", tangents, sources));
    return [toTensors(session, result), changeTree(session, result, changes, outputs)] as [Result, Result];
  });
}
