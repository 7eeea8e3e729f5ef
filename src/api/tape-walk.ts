// `backward()` outside a trace: runs the pullbacks of the tape's entries, the latest first, and adds up what they give.

import { memoized } from "../base/arrays.js";
import { type DType, workingType } from "../base/dtype.js";
import { Derived, type Edge, type Entry, type Gradients, Leaf } from "../frontend/autograd/tape.js";
import { defineOperator } from "../frontend/operator/operator.js";
import { refuseIfVoid, unconfirmedRun } from "../frontend/programs/after-failure.js";
import { type Layout, readThrough } from "../frontend/tensor/layout.js";
import * as param from "../frontend/tensor/parameters.js";
import { ambient, withGradMode } from "../frontend/tensor/scope.js";
import type { History } from "../frontend/tensor/storage.js";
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
import { attachedTo, throughHooks } from "./gradient-hooks.js";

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

  constructor(
    readonly history: History,
    readonly dtype: DType,
  ) {}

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

/** A flat gradient as a tensor that shows `layout`, with no more memory than that needs. */
export function shownAs(gradient: Tensor, layout: Layout): Tensor {
  const shown = new Tensor(gradient.variable, layout);
  return layout.fills(gradient.variable.storage.length) ? shown : clone(shown);
}

/** The complete gradient of a history, once its hooks have seen it. They get a copy, since the tape reuses its own. */
function completed(total: Total, retains: boolean): Tensor | undefined {
  const [gradient, attached] = [total.take(), attachedTo(total.history)];
  if (!gradient || !attached) return gradient;
  const view = new Tensor(gradient.variable, attached.layout);
  const changed = throughHooks(total.history, clone(view));
  if (retains) attached.retained?.set(attached.retained.get()?.add(changed) ?? clone(changed));
  return spreadOverStorage(view, changed);
}

/** A pull whose gradients have a history. It works on copies, since a pullback may overwrite its cotangents. */
function pullOnTape(entry: Entry, cotangents: Gradients): Gradients {
  const gradients = withGradMode(false, () =>
    entry.pull(
      cotangents.map((cotangent) => cotangent && clone(cotangent)),
      () => undefined,
    ),
  );
  entry.recordPull(cotangents, gradients);
  return gradients;
}

/** Those of `entries`, which come the latest first, that lead to a wanted history. */
function leadingTo(wanted: ReadonlySet<History>, entries: readonly Entry[]): Set<Entry> {
  const leading = new Set<Entry>();
  const leads = ({ history }: Edge) =>
    wanted.has(history) || (history instanceof Derived && leading.has(history.entry));
  for (const entry of entries.toReversed()) if (entry.sources.some(leads)) leading.add(entry);
  return leading;
}

interface Walk {
  readonly retainGraph: boolean;
  /** Whether the walk goes on the tape itself. */
  readonly createGraph?: boolean;
  /** The histories whose gradients are returned, flat. Without them the gradients are added to the leaves. */
  readonly wanted?: ReadonlySet<History>;
}

export function backThroughTape(
  outputs: readonly Tensor[],
  seeds: readonly Tensor[],
  { retainGraph, createGraph, wanted }: Walk,
): Map<History, Tensor> {
  const [totals, found] = [new Map<History, Total>(), new Map<History, Tensor>()];
  /** For each entry on the way, the totals of its results. */
  const reached = new Map<Entry, (Total | undefined)[]>();
  const totalOf = (history: History, dtype: DType): Total =>
    memoized(totals, history, () => {
      const total = new Total(history, dtype);
      if (history instanceof Derived) memoized(reached, history.entry, () => [])[history.position] = total;
      return total;
    });
  function deliver(total: Total): void {
    const { history: leaf } = total;
    if (!(leaf instanceof Leaf) || total.senders > 0 || wanted?.has(leaf) === false) return;
    const gradient = completed(total, false);
    if (!gradient) return;
    if (wanted) found.set(leaf, gradient);
    else {
      accumulate(leaf, shownAs(gradient, leaf.layout));
      gradient.dispose();
    }
  }
  function cotangentOf(total: Total | undefined): Tensor | undefined {
    const gradient = total && completed(total, !wanted);
    if (gradient && wanted?.has(total.history)) found.set(total.history, clone(gradient));
    return gradient;
  }

  const firsts = outputs.map(({ variable, dtype }) => totalOf(variable.history as History, dtype));
  for (const { sources } of reached.keys()) for (const { history, dtype } of sources) totalOf(history, dtype).senders++;
  for (const [i, first] of firsts.entries()) first.add(spreadOverStorage(outputs[i], seeds[i]));
  firsts.forEach(deliver);

  const entries = [...reached.keys()].sort((a, b) => b.serial - a.serial);
  const needed = wanted && leadingTo(wanted, entries);
  for (const entry of entries) {
    const { sources } = entry;
    const targets = sources.map(({ history }) => totals.get(history) as Total);
    const cotangents = Array.from(reached.get(entry) ?? [], cotangentOf);
    let gradients: Gradients = [];
    if (needed?.has(entry) !== false) {
      if (cotangents.some(Boolean))
        gradients = createGraph
          ? pullOnTape(entry, cotangents)
          : entry.pull(cotangents, (i) => targets[i].lend(sources[i]));
      if (!retainGraph) entry.free();
    }
    for (const cotangent of cotangents) if (!gradients.includes(cotangent)) cotangent?.dispose();
    for (const [i, total] of targets.entries()) {
      const gradient = gradients[i];
      if (gradient) total.add(gradient);
      total.senders--;
      deliver(total);
    }
  }
  return found;
}
