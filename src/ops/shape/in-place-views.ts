// Methods that change what a handle shows of its storage. Other handles stay as they are.

import { leafOf, makeLeaf } from "../../frontend/operator/leaves.js";
import { ambient, withRecorder } from "../../frontend/tensor/scope.js";
import { currentSession } from "../../frontend/tracing/session.js";
import { withOrigin } from "../../ir/graph.js";
import { fail, type Tensor } from "../toolkit/index.js";
import { squeeze, t, transpose, unsqueeze } from "./views.js";

function inPlace<Args extends unknown[]>(operator: string, view: (input: Tensor, ...args: Args) => Tensor) {
  const apply = (input: Tensor, ...args: Args): Tensor => {
    const refuse = (cause: string) =>
      withOrigin({ operator }, () => fail(`${cause}; use ${operator.slice(0, -1)}, which gives a view`));
    const session = currentSession();
    const isReal = !session || session.options.lazy?.endStep([input]);
    // A function that has gone on from its first read still holds what stood for its argument.
    if (isReal && input.original && !input.scope) {
      input.settle(apply(input.original.tensor, ...args).layout);
      return input;
    }
    if (input.original || !(isReal || input.scope))
      refuse(`the shape of a tensor from outside ${session?.scope.transform ?? "jit"} can't be changed inside it`);
    const leaf = leafOf(input);
    if (ambient.isGradEnabled && leaf?.isFrozen === false)
      refuse("a leaf tensor that requires grad can't be changed in place");
    withRecorder(isReal ? undefined : session, () => {
      input.show(view(input, ...args));
      if (!leaf) return;
      // A leaf belongs to one layout.
      const grad = leaf.grad.get();
      makeLeaf(input, !leaf.isFrozen).grad.set(grad && view(grad, ...args));
    });
    return input;
  };
  return apply;
}

/** `squeeze` of this very handle. */
export const squeeze_ = inPlace("squeeze_", (input, dim?: number | readonly number[]) => squeeze(input, dim));

/** `unsqueeze` of this very handle. */
export const unsqueeze_ = inPlace("unsqueeze_", (input, dim: number) => unsqueeze(input, dim));

/** `transpose` of this very handle. */
export const transpose_ = inPlace("transpose_", (input, dim0: number, dim1: number) => transpose(input, dim0, dim1));

/** `t` of this very handle. */
export const t_ = inPlace("t_", (input) => t(input));
