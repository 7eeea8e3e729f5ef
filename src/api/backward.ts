import { UsageError, UsageTypeError } from "../base/errors.js";
import { Leaf } from "../frontend/autograd/tape.js";
import { leafOf, makeLeaf, requiresGrad } from "../frontend/operator/leaves.js";
import { defineDirect } from "../frontend/operator/operator.js";
import { readThrough } from "../frontend/tensor/layout.js";
import * as param from "../frontend/tensor/parameters.js";
import { ambient, callSynchronously, type Scope, withGradMode, withRecorder } from "../frontend/tensor/scope.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { currentSession, type Session } from "../frontend/tracing/session.js";
import { fail, requireThat } from "../frontend/tracing/tracing.js";
import { withOrigin } from "../ir/graph.js";
import { onesLike } from "../ops/creation/factories.js";
import { requireSameShape, toNode } from "../ops/toolkit/index.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import { gradientsForLeaves } from "../transforms/differentiate.js";
import { followLeafHooks, retainedOf, throughHooks } from "./gradient-hooks.js";
import { accumulate, backThroughTape } from "./tape-walk.js";

export { requiresGrad, requiresGrad_ } from "../frontend/operator/leaves.js";
export { registerHook, retainGrad } from "./gradient-hooks.js";

/** Calls `fn` with gradients off: nothing that it computes is followed by `backward()` or `grad`. */
export const noGrad = <T>(fn: () => T): T => withGradMode(false, () => callSynchronously("noGrad", fn));

/** Whether gradients are on. */
export const isGradEnabled = (): boolean => ambient.isGradEnabled;

/** A handle on the same elements that gradients do not pass through. */
export const detach = (input: Tensor): Tensor => input.detached();

export const gradOf = (input: Tensor): Tensor | null => (leafOf(input)?.grad ?? retainedOf(input))?.get() ?? null;

export function setGrad(input: Tensor, grad: Tensor | null): void {
  let leaf = leafOf(input);
  if (grad === null) retainedOf(input)?.set(null);
  if (grad !== null) {
    if (!leaf && requiresGrad(input))
      throw new UsageError("grad: only a leaf has one, and this tensor was computed from another");
    if (!(grad instanceof Tensor) || grad.dtype !== input.dtype || grad.device !== input.device) {
      throw new UsageTypeError(`grad: it must be null, or a ${input.dtype} tensor on ${input.device}`);
    }
    requireSameShape(
      grad.sizes,
      input.sizes,
      S.message`grad has shape ${grad.sizes}, but the tensor has ${input.sizes}`,
    );
    leaf ??= withOrigin({ operator: "grad" }, () => makeLeaf(input, false));
  }
  leaf?.grad.set(grad);
}

/** The gradient that the way back from `input` starts with. */
export function seedFor(input: Tensor, gradient: Tensor | null): Tensor {
  if (!requiresGrad(input)) fail("this tensor does not depend on any that requires grad");
  if (gradient)
    requireSameShape(
      gradient.sizes,
      input.sizes,
      S.message`gradient has shape ${gradient.sizes}, but the tensor has ${input.sizes}`,
    );
  else
    requireThat(
      S.eq(S.product(input.sizes), 1),
      S.message`a tensor of shape ${input.sizes} needs a gradient argument; or take its sum first`,
    );
  return gradient ?? onesLike(input);
}

/** Adds the gradient of this tensor, weighted by `gradient` unless it has one element, to the `grad` of every leaf. */
export const backward = defineDirect(
  "backward",
  [param.tensor("input"), param.tensor("gradient").or(null), param.flag("retainGraph").or(false)],
  (input, gradient, retainGraph): void => {
    const session = currentSession();
    withGradMode(false, () => {
      const seed = seedFor(input, gradient);
      // Under `lazy` the way back may lead through steps that have run.
      const leavesTrace = session && [...session.values.marks.keys()].some(({ history }) => !history?.isLeaf);
      if (session && !(leavesTrace && session.options.lazy?.endStep([input, seed])))
        backThroughGraph(session, input, seed, retainGraph);
      else withRecorder(undefined, () => backThroughTape([input], [seed], { retainGraph }));
    });
  },
);

function backThroughGraph(session: Session, output: Tensor, seed: Tensor, retainGraph: boolean): void {
  const whole = session.values.tracked(output.variable);
  const value = readThrough(whole, output.steps);
  if (!retainGraph && output.layout.fills(output.variable.storage.length) && !output.variable.history)
    session.values.freed.add(whole);
  const marks = [...session.values.marks];
  const gradients = gradientsForLeaves(
    [value],
    [toNode(seed, value.dtype, value.device)],
    marks.map(([, mark]) => mark),
  );
  followLeafHooks();
  for (const [i, [variable]] of marks.entries()) {
    const [gradient, leaf] = [gradients[i], variable.history];
    if (!gradient) continue;
    if (!(leaf instanceof Leaf))
      fail(
        "the gradient would have to leave the trace, through a tensor that was computed outside; call backward() outside too",
      );
    const { transform } = session.scopes.findLast((scope) => scope.transform !== "cond") as Scope;
    if (variable.storage.block && transform !== "jit" && transform !== "lazy")
      fail(`inside ${transform} it can't set the grad of a tensor from outside; return the loss, or use grad`);
    session.inputs.pinned.add(variable);
    const found = session.tensorInOrder(readThrough(P.stopGradient(gradient), leaf.steps), leaf.layout.order);
    const changed = throughHooks(leaf, found);
    accumulate(leaf, changed === found ? found : found.copy_(changed));
  }
}
