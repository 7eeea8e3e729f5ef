// Lets recorded nodes be used after their session has run, as the pullback that `vjp` returns needs.

import { memoized } from "../../base/arrays.js";
import { UsageError } from "../../base/errors.js";
import { HINTS, type Node, reachable } from "../../ir/node.js";
import { Rewrite } from "../../ir/rewrite.js";
import * as P from "../../primitives/index.js";
import { evaluate } from "../../sizes/index.js";
import { Layout } from "../tensor/layout.js";
import { withRecorder } from "../tensor/scope.js";
import { type Storage, Variable } from "../tensor/storage.js";
import { Tensor } from "../tensor/tensor.js";
import type { Session } from "../tracing/session.js";

/** Builds what was kept, or part of it, in a later session. */
export type Recall = (later: Session, nodes: readonly Node[]) => Rewrite;

/** Keeps the values that `session`'s inputs have now, as far as `nodes` need them. */
export function keepRecorded(session: Session, nodes: readonly Node[]): Recall {
  const needed = new Set(reachable(nodes));
  const isReal = session.options.evaluate !== undefined;
  const copies = new Map<Storage, Storage>();
  const keep = (node: Node, { storage, history }: Variable): [Node, Tensor][] => {
    if (!isReal || !needed.has(node) || !storage.block) return [];
    const copy = new Variable(
      memoized(copies, storage, () => storage.snapshot()),
      history,
    );
    const shape = node.shape.map((size) => evaluate(size, HINTS));
    return [[node, withRecorder(undefined, () => new Tensor(copy, new Layout(shape)))]];
  };
  const inputs = new Map([...session.inputs.nodes].flatMap(([storage, input]) => keep(input, new Variable(storage))));
  const marks = new Map([...session.values.marks].flatMap(([variable, mark]) => keep(mark, variable)));
  const isComplete = isReal && [...needed].every((node) => node.primitive !== P.INPUT || inputs.has(node));
  const { scope } = session;
  const { numbers } = session.inputs;

  return (later, wanted) => {
    if (scope.isOpen) return new Rewrite();
    if (!isComplete)
      throw new UsageError(`this pullback was made inside ${scope.transform}, whose trace has ended; call it in there`);
    const rewrite = new Rewrite((node, original) => {
      const [input, marked] = [inputs.get(original), marks.get(original)];
      // A mark that stood for a tensor's history leads to that history again.
      return input ? later.read(input) : marked && P.reroute(node, later.read(marked));
    });
    for (const number of numbers)
      rewrite.unknowns.set(number, later.inputs.addNumber(number.hint, number.name, number.domain));
    rewrite.run(wanted);
    return rewrite;
  };
}
