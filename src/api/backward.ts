// PyTorch's autograd. Outside a trace `backward()` walks the tape; inside one it differentiates the graph so far.

import { memoized } from "../base/arrays.js";
import type { DType } from "../base/dtype.js";
import { Derived, type Entry, Leaf } from "../frontend/autograd/tape.js";
import { leafOf, makeLeaf, requiresGrad } from "../frontend/operator/leaves.js";
import { defineDirect, defineOperator } from "../frontend/operator/operator.js";
import { readThrough } from "../frontend/tensor/layout.js";
import * as p from "../frontend/tensor/parameters.js";
import { ambient, callSynchronously, type Scope, withGradMode, withRecorder } from "../frontend/tensor/scope.js";
import { type History, type Storage, Variable } from "../frontend/tensor/storage.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { currentSession, type Session } from "../frontend/tracing/session.js";
import { fail, nodeOf, requireThat, tensorOf } from "../frontend/tracing/tracing.js";
import { withOrigin } from "../ir/graph.js";
import { onesLike } from "../ops/creation/factories.js";
import { to } from "../ops/pointwise/conversion.js";
import { clone } from "../ops/shape/views.js";
import { requireSameShape, toNode } from "../ops/toolkit/index.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import { gradientsForLeaves, pullBack } from "../transforms/differentiate.js";
import { sumOf } from "../transforms/gradient-sums.js";

export { requiresGrad, requiresGrad_ } from "../frontend/operator/leaves.js";

/** Calls `fn` with gradients off: nothing that it computes is followed by `backward()` or `grad`. */
export const noGrad = <T>(fn: () => T): T => withGradMode(false, () => callSynchronously("noGrad", fn));

/** Whether gradients are on. */
export const isGradEnabled = (): boolean => ambient.isGradEnabled;

/** A handle on the same elements that gradients do not pass through. */
export const detach = (input: Tensor): Tensor => input.detached();

export const gradOf = (input: Tensor): Tensor | null => leafOf(input)?.grad.get() ?? null;

export function setGrad(input: Tensor, grad: Tensor | null): void {
  let leaf = leafOf(input);
  if (grad !== null) {
    if (!leaf && requiresGrad(input))
      throw new Error("grad: only a leaf has one, and this tensor was computed from another");
    if (!(grad instanceof Tensor) || grad.dtype !== input.dtype || grad.device !== input.device) {
      throw new TypeError(`grad: it must be null, or a ${input.dtype} tensor on ${input.device}`);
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

function accumulate(leaf: Leaf, gradient: Tensor): void {
  if (leaf.isFrozen) return;
  const sofar = leaf.grad.get();
  if (sofar) sofar.add_(gradient);
  else leaf.grad.set(gradient);
}

/** Adds the gradient of this tensor, weighted by `gradient` unless it has one element, to the `grad` of every leaf. */
export const backward = defineDirect(
  "backward",
  [p.tensor("input"), p.tensor("gradient").or(null), p.flag("retainGraph").or(false)],
  (input, gradient, retainGraph): void => {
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
    const session = currentSession();
    withGradMode(false, () => {
      const seed = gradient ?? onesLike(input);
      // Under `lazy` the way back may lead through steps that have run.
      const leavesTrace = session && [...session.values.marks.keys()].some(({ history }) => !history?.isLeaf);
      if (session && !(leavesTrace && session.options.lazy?.endStep([input, seed])))
        backThroughGraph(session, input, seed, retainGraph);
      else withRecorder(undefined, () => backThroughTape(input, seed, retainGraph));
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
    accumulate(leaf, session.tensorInOrder(readThrough(P.stopGradient(gradient), leaf.steps), leaf.layout.order));
  }
}

/** The gradient of the whole storage under `view`, given that of the view. */
const spreadOverStorage = defineOperator(
  "backward",
  [p.tensor("view"), p.tensor("gradient")],
  (view, gradient): Tensor => {
    const whole = P.mark((currentSession() as Session).values.of(view.variable.storage));
    const [spread] = pullBack([readThrough(whole, view.steps)], [toNode(gradient, view.dtype, view.device)], [whole]);
    return tensorOf(spread ?? P.fillLike(whole, 0));
  },
);

const flat = (storage: Storage): Tensor => Tensor.over(storage, [storage.length]);

const addWidened = defineOperator(
  "backward",
  [p.tensor("sum"), p.tensor("gradient")],
  (sum, gradient): Tensor => tensorOf(sumOf(nodeOf(sum), nodeOf(gradient))),
);

/** A sum of gradients of `dtype`. That of 16-bit floats stays in float32 until it is complete. */
interface Total {
  readonly sum: Storage;
  readonly dtype: DType;
}

const added = (total: Total | undefined, gradient: Storage): Total => ({
  sum: total ? addWidened(flat(total.sum), flat(gradient)).variable.storage : gradient,
  dtype: gradient.dtype,
});

const completed = ({ sum, dtype }: Total): Storage =>
  sum.dtype === dtype ? sum : to(flat(sum), dtype).variable.storage;

function backThroughTape(output: Tensor, seed: Tensor, retainGraph: boolean): void {
  const last = output.variable.history as History;
  const reached = new Set(last instanceof Derived ? [last.entry] : []);
  for (const { sources } of reached)
    for (const { history } of sources) if (history instanceof Derived) reached.add(history.entry);
  const entries = [...reached].sort((a, b) => b.serial - a.serial);
  const lastSenders = new Map(
    entries.flatMap((entry) => entry.sources.map(({ history }) => [history, entry] as const)),
  );

  // For each entry or leaf, the gradient of each of its results.
  const pending = new Map<Entry | History, (Total | undefined)[]>();
  function send(history: History, gradient: Storage): void {
    const [owner, position] = history instanceof Derived ? [history.entry, history.position] : [history, 0];
    const totals = memoized(pending, owner, () => []);
    totals[position] = added(totals[position], gradient);
  }
  function take(owner: Entry | History): (Storage | undefined)[] | undefined {
    const totals = pending.get(owner);
    pending.delete(owner);
    return totals?.map((total) => total && completed(total));
  }
  function deliver(leaf: History): void {
    const [gradient] = take(leaf) ?? [];
    if (!gradient || !(leaf instanceof Leaf)) return;
    const shown = new Tensor(new Variable(gradient), leaf.layout);
    accumulate(leaf, leaf.layout.fills(gradient.length) ? shown : clone(shown));
  }

  send(last, spreadOverStorage(output, seed).variable.storage);
  deliver(last);
  for (const entry of entries) {
    const cotangents = take(entry);
    for (const [i, gradient] of (cotangents ? entry.pull(cotangents) : []).entries())
      if (gradient) send(entry.sources[i].history, gradient);
    for (const { history } of entry.sources) if (lastSenders.get(history) === entry) deliver(history);
    if (!retainGraph) entry.free();
  }
}
