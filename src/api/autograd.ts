// `torch.autograd`: gradients as results, where `backward()` adds them to the `grad` of leaves.

import { defineDirect } from "../frontend/operator/operator.js";
import { readThrough } from "../frontend/tensor/layout.js";
import * as param from "../frontend/tensor/parameters.js";
import { withGradMode, withRecorder } from "../frontend/tensor/scope.js";
import type { History } from "../frontend/tensor/storage.js";
import type { Tensor } from "../frontend/tensor/tensor.js";
import { currentSession, type Session } from "../frontend/tracing/session.js";
import { fail } from "../frontend/tracing/tracing.js";
import { toNode } from "../ops/toolkit/index.js";
import * as P from "../primitives/index.js";
import { gradientsForLeaves } from "../transforms/differentiate.js";
import { seedFor } from "./backward.js";
import { followLeafHooks, requireOwnGradient, throughHooks } from "./gradient-hooks.js";
import { toTensor } from "./linearize.js";
import { backThroughTape, shownAs } from "./tape-walk.js";

type Found = (Tensor | undefined)[];

function inGraph(session: Session, outputs: Tensor[], seeds: Tensor[], inputs: Tensor[]): Found {
  const { values } = session;
  const wholeOf = (tensor: Tensor) => values.tracked(session.variableOf(tensor));
  const results = outputs.map((output) => readThrough(wholeOf(output), output.steps));
  // Any other node may stand for several equal tensors, or have been simplified away in its readers.
  const targets = inputs.map((input) => {
    const [whole, mark] = [wholeOf(input), values.marks.get(input.variable)];
    return (
      mark ?? (whole.primitive === P.MARK ? whole : fail(`inside ${session.scope.transform} each input must be a leaf`))
    );
  });
  const isFromOutside = inputs.some(({ variable }) => variable.storage.block);
  const exits = [...values.marks].flatMap(([{ history }, mark]) =>
    isFromOutside && !history?.isLeaf && !targets.includes(mark) ? mark : [],
  );
  const cotangents = seeds.map((seed, i) => toNode(seed, results[i].dtype, results[i].device));
  const gradients = gradientsForLeaves(results, cotangents, [...targets, ...exits]);
  if (gradients.slice(targets.length).some(Boolean))
    fail(
      "the gradient might have to leave the trace, through a tensor that was computed outside; call this outside too",
    );
  followLeafHooks();
  return inputs.map(({ variable, steps }, i) => {
    const gradient = gradients[i] && toTensor(session, readThrough(gradients[i], steps));
    if (!gradient || !variable.history) return gradient;
    session.inputs.pinned.add(variable);
    return throughHooks(variable.history, gradient);
  });
}

function onTape(
  outputs: Tensor[],
  seeds: Tensor[],
  inputs: Tensor[],
  retainGraph: boolean,
  createGraph: boolean,
): Found {
  const histories = inputs.map(({ variable }) => variable.history as History);
  const found = backThroughTape(outputs, seeds, { retainGraph, createGraph, wanted: new Set(histories) });
  return inputs.map(({ layout }, i) => {
    const gradient = found.get(histories[i]);
    return gradient && shownAs(gradient, layout);
  });
}

const tensors = param.oneOrMore(param.tensor);

/**
 * The gradient of `outputs`, weighted by `gradOutputs`, with respect to each of `inputs`. No `grad` changes.
 * With `createGraph` the gradients can be differentiated in turn. With `allowUnused`, an input that plays no part gets `null`.
 */
export const grad = defineDirect(
  "autograd.grad",
  [
    tensors("outputs"),
    tensors("inputs"),
    tensors("gradOutputs").or(null),
    param.flag("retainGraph").or(null),
    param.flag("createGraph").or(false),
    param.flag("allowUnused").or(false),
  ],
  (outputs, inputs, gradOutputs, retainGraph, createGraph, allowUnused): Tensor[] => {
    if (gradOutputs && gradOutputs.length !== outputs.length)
      fail(`there are ${outputs.length} outputs, but ${gradOutputs.length} gradOutputs`);
    for (const input of inputs) requireOwnGradient("autograd.grad", input);
    const session = currentSession();
    const found = withGradMode(createGraph, () => {
      const seeds = outputs.map((output, i) => seedFor(output, gradOutputs?.[i] ?? null));
      if (session && !session.options.lazy?.endStep([...outputs, ...seeds, ...inputs]))
        return inGraph(session, outputs, seeds, inputs);
      return withRecorder(undefined, () => onTape(outputs, seeds, inputs, retainGraph ?? createGraph, createGraph));
    });
    const unused = found.indexOf(undefined);
    if (unused >= 0 && !allowUnused)
      fail(`the outputs do not depend on input ${unused}; pass { allowUnused: true } to get null for it`);
    return found.map((gradient) => gradient ?? null) as Tensor[];
  },
);
