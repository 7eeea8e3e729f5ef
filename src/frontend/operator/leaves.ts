// The leaves of autograd: tensors whose `grad` is filled by `backward()`.

import { isContinuous } from "../../base/dtype.js";
import { Leaf } from "../autograd/tape.js";
import { noteOverwrite } from "../tensor/edits.js";
import * as param from "../tensor/parameters.js";
import { Variable } from "../tensor/storage.js";
import type { Tensor } from "../tensor/tensor.js";
import { behindHandles } from "../tracing/journal.js";
import { currentSession } from "../tracing/session.js";
import { fail } from "../tracing/tracing.js";
import { defineDirect } from "./operator.js";

export function requiresGrad(input: Tensor): boolean {
  const session = currentSession();
  return session
    ? session.values.tracked(session.variableOf(input)).differentiable
    : input.variable.history !== undefined;
}

/** The very handle that was passed, which nothing may stand in for. */
const handle = param.kind<Tensor>(param.tensor.expected, param.tensor.accept);

/** Makes the tensor a leaf whose `grad` is filled by `backward()`, or with `false` ends that. `grad` stays. */
export const requiresGrad_ = defineDirect(
  "requiresGrad_",
  [handle("input"), param.flag("requiresGrad").or(true)],
  (input, wanted): Tensor => {
    if (wanted === requiresGrad(input)) return input;
    if (!wanted && !leafOf(input)) fail("only a leaf can stop requiring grad; use detach()");
    makeLeaf(input, wanted);
    return input;
  },
);

/** Makes `tensor` a leaf, or the one that it was, which requires grad or only holds one. */
export function makeLeaf(tensor: Tensor, requiresGrad: boolean): Leaf {
  if (!isContinuous(tensor.dtype))
    fail(`only a float tensor can require grad, but this one is ${tensor.dtype}`, TypeError);
  const session = currentSession();
  // Gradients reach only real tensors from a later step, and a trace with a fallback may yet become the first step.
  if (session?.onRead && tensor.scope && session.scopes.length === 1 && !session.options.lazy)
    session.options = session.onRead("jit: a tensor was made a leaf, which has to outlast any read.");
  if (session && !session.options.lazy?.endStep([tensor]) && !tensor.scope)
    fail("call this outside the transform, for a tensor that is from outside it");
  // Such a function goes on with what stood for an argument or a field in that step.
  const own = (!tensor.scope && (tensor.original?.tensor ?? behindHandles.get(tensor))) || tensor;
  const leaf = leafOf(own) ?? new Leaf(own.layout, own.steps);
  const { storage } = own.variable;
  noteOverwrite(storage);
  leaf.isFrozen = !requiresGrad;
  own.variable = requiresGrad ? new Variable(storage, leaf) : new Variable(storage, undefined, leaf);
  tensor.variable = own.variable;
  return leaf;
}

/** The leaf that `tensor` is, rather than is a view of. It may be frozen. */
export function leafOf(tensor: Tensor): Leaf | undefined {
  const session = currentSession();
  const variable = session?.variableOf(tensor) ?? tensor.variable;
  const history = variable.history ?? variable.frozen;
  if (
    !(history instanceof Leaf) ||
    (history.layout !== tensor.layout && history.layout !== tensor.original?.tensor.layout)
  )
    return undefined;
  session?.inputs.pinned.add(variable);
  return history;
}
