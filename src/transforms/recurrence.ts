// A state that takes one step for each row of some sequences.

import { range } from "../base/arrays.js";
import type { Node } from "../ir/node.js";
import * as P from "../primitives/index.js";
import * as M from "../sizes/index-map.js";
import { type OpenBody, only } from "./bodies.js";
import { clock, rowAt, whileLoop } from "./control-flow.js";

/** The rows that a loop stacked have a count of their own, which here is known. */
const withLength = (stack: Node, [length]: Node["shape"]): Node => P.gather(stack, [0], [P.iota(length, stack.device)]);

/** One loop for any length. `step` gives the next state, and then any values that are to be stacked. */
export function scan(
  initial: readonly Node[],
  sequences: readonly Node[],
  step: (state: readonly Node[], rows: readonly Node[]) => OpenBody,
): { readonly time: Node; readonly last: Node[]; readonly stacks: Node[] } {
  const { shape } = sequences[0];
  const [time, ...results] = whileLoop(
    [clock(0), ...initial],
    ([now]) => only(P.lt(now, clock(shape[0]))),
    ([now, ...state]) => {
      const body = step(
        state,
        sequences.map((sequence) => rowAt(sequence, now)),
      );
      return { ...body, outputs: [P.add(now, 1), ...body.outputs] };
    },
  );
  const last = results.splice(0, initial.length);
  return { time, last, stacks: results.map((stack) => withLength(stack, shape)) };
}

/** Unrolled steps run more quickly than a loop's, but each adds to the time that compiling takes. */
const MOST_STEPS_UNROLLED = 32;

type Step = (state: readonly Node[], row: Node) => Node[];

/** For each part of the state, its value after each row. There is at least one row. */
export function historiesOf(initial: readonly Node[], rows: Node, step: Step): Node[] {
  const [length] = rows.shape;
  if (typeof length !== "number" || length > MOST_STEPS_UNROLLED) {
    return scan(initial, [rows], (state, [row]) => {
      const next = step(state, row);
      return only(...next, ...next);
    }).stacks;
  }
  const states = [initial];
  for (const time of range(length)) states.push(step(states[time], P.view(rows, M.pick(rows.shape, 0, time))));
  const asRow = (part: Node) => P.reshape(part, [1, ...part.shape]);
  return initial.map((_, i) =>
    P.concat(
      states.slice(1).map((state) => asRow(state[i])),
      0,
    ),
  );
}
