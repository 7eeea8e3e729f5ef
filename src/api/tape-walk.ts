// `backward()` outside a trace: runs the pullbacks of the tape's entries, the latest first, and adds up what they give.

import { memoized } from "../base/arrays.js";
import { type DType, workingType } from "../base/dtype.js";
import { Derived, type Edge, type Entry, Leaf } from "../frontend/autograd/tape.js";
import { defineOperator } from "../frontend/operator/operator.js";
import { refuseIfVoid, unconfirmedRun } from "../frontend/programs/after-failure.js";
import { readThrough } from "../frontend/tensor/layout.js";
import * as param from "../frontend/tensor/parameters.js";
import { ambient } from "../frontend/tensor/scope.js";
import { type History, Variable } from "../frontend/tensor/storage.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { currentSession, type Session } from "../frontend/tracing/session.js";
import { nodeOf, tensorOf } from "../frontend/tracing/tracing.js";
import { zeros } from "../ops/creation/factories.js";
import { to } from "../ops/pointwise/conversion.js";
import { clone } from "../ops/shape/views.js";
import { toNode } from "../ops/toolkit/index.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import { pullBack } from "../transforms/differentiate.js";
import { sumOf } from "../transforms/gradient-sums.js";

/** Adds to the `grad` of a leaf. */
export function accumulate(leaf: Leaf, gradient: Tensor): void {
  if (leaf.isFrozen) return;
  const sofar = leaf.grad.get();
  if (sofar) sofar.add_(gradient);
  else leaf.grad.set(gradient);
  const unconfirmed = sofar || ambient.recorder ? undefined : unconfirmedRun([gradient.device]);
  if (unconfirmed) refuseIfVoid(unconfirmed, [gradient.variable.storage]);
}

/** The gradient of the whole storage under `view`, given that of the view. */
const spreadOverStorage = defineOperator(
  "backward",
  [param.tensor("view"), param.tensor("gradient")],
  (view, gradient): Tensor => {
    const whole = P.mark((currentSession() as Session).values.of(view.variable.storage));
    const [spread] = pullBack([readThrough(whole, view.steps)], [toNode(gradient, view.dtype, view.device)], [whole]);
    return tensorOf(P.reshape(spread ?? P.fillLike(whole, 0), [S.product(whole.shape)]));
  },
);

const addWidened = defineOperator(
  "backward",
  [param.tensor("sum"), param.tensor("gradient")],
  (sum, gradient): Tensor => tensorOf(sumOf(nodeOf(sum), nodeOf(gradient))),
);

/** The gradient of one storage while it is added up. It owns the flat tensors that it is given. */
class Total {
  /** How many of the entries still to run add to it. */
  senders = 0;
  /** A sum of 16-bit floats stays in float32 until it is complete. */
  #sum: Tensor | undefined;

  constructor(readonly dtype: DType) {}

  add(gradient: Tensor): void {
    const sum = this.#sum;
    this.#sum = sum ? addWidened(sum, gradient) : gradient;
    if (!sum) return;
    sum.dispose();
    gradient.dispose();
  }

  /** Hands over the sum so far, in `dtype`. */
  take(dtype = this.dtype): Tensor | undefined {
    const sum = this.#sum;
    this.#sum = undefined;
    if (!sum || sum.dtype === dtype) return sum;
    const converted = to(sum, dtype);
    sum.dispose();
    return converted;
  }

  /** The same for a sender that adds in place and hands it back. The only sender has nothing to add to. */
  lend({ device, length }: Edge): Tensor | undefined {
    const dtype = workingType(this.dtype);
    return this.take(dtype) ?? (this.senders > 1 ? zeros([length as number], { dtype, device }) : undefined);
  }
}

export function backThroughTape(output: Tensor, seed: Tensor, retainGraph: boolean): void {
  const totals = new Map<History, Total>();
  /** For each entry on the way, the totals of its results. */
  const reached = new Map<Entry, (Total | undefined)[]>();
  const totalOf = (history: History, dtype: DType): Total =>
    memoized(totals, history, () => {
      const total = new Total(dtype);
      if (history instanceof Derived) memoized(reached, history.entry, () => [])[history.position] = total;
      return total;
    });
  function deliver(leaf: History, total: Total): void {
    const gradient = leaf instanceof Leaf && total.senders === 0 && total.take();
    if (!gradient) return;
    const { storage } = gradient.variable;
    const shown = new Tensor(new Variable(storage), leaf.layout);
    gradient.dispose();
    accumulate(leaf, leaf.layout.fills(storage.length) ? shown : clone(shown));
  }

  const last = output.variable.history as History;
  const first = totalOf(last, output.dtype);
  for (const { sources } of reached.keys()) for (const { history, dtype } of sources) totalOf(history, dtype).senders++;
  first.add(spreadOverStorage(output, seed));
  deliver(last, first);

  for (const [entry, results] of [...reached].sort(([a], [b]) => b.serial - a.serial)) {
    const { sources } = entry;
    const targets = sources.map(({ history }) => totals.get(history) as Total);
    const cotangents = Array.from(results, (total) => total?.take());
    const gradients = cotangents.some(Boolean) ? entry.pull(cotangents, (i) => targets[i].lend(sources[i])) : [];
    for (const cotangent of cotangents) if (!gradients.includes(cotangent)) cotangent?.dispose();
    if (!retainGraph) entry.free();
    for (const [i, total] of targets.entries()) {
      const gradient = gradients[i];
      if (gradient) total.add(gradient);
      total.senders--;
      deliver(sources[i].history, total);
    }
  }
}
