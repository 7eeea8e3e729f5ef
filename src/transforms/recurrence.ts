// A state that takes one step for each row of a sequence.

import { range } from "../base/arrays.js";
import type { Node } from "../ir/node.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import * as M from "../sizes/index-map.js";
import { only } from "./bodies.js";
import { clock, rowAt, whileLoop } from "./control-flow.js";

/** All of its nodes are floats. */
export interface Recurrence {
  readonly initial: readonly Node[];
  readonly rows: Node;
  readonly weights: readonly Node[];
  /** The next state. It may use no other nodes than those that it is given. */
  readonly step: (state: readonly Node[], row: Node, weights: readonly Node[]) => Node[];
}

/** Unrolled steps run more quickly than a loop's, but each adds to the time that compiling takes. */
const MOST_STEPS_UNROLLED = 32;

function unrolled({ initial, rows, weights, step }: Recurrence, length: number): Node[] {
  const states = [initial];
  for (const time of range(length)) states.push(step(states[time], P.view(rows, M.pick(rows.shape, 0, time)), weights));
  const asRow = (part: Node) => P.reshape(part, [1, ...part.shape]);
  return initial.map((_, i) =>
    P.concat(
      states.map((state) => asRow(state[i])),
      0,
    ),
  );
}

function looped({ initial, rows, weights, step }: Recurrence): Node[] {
  const [[length], parts] = [rows.shape, initial.length];
  return whileLoop(
    [clock(0), ...initial, ...initial.map((part) => P.broadcast(part, [S.add(length, 1), ...part.shape]))],
    ([time]) => only(P.lt(time, clock(length))),
    ([time, ...rest]) => {
      const [next, later] = [step(rest.slice(0, parts), rowAt(rows, time), weights), P.add(time, 1)];
      const histories = next.map((part, i) => P.scatter(rest[parts + i], [0], [P.transfer(later, part.device)], part));
      return only(later, ...next, ...histories);
    },
  ).slice(1 + parts);
}

/** For each part of the state its history: its initial value, and then its value after each row. */
export function historiesOf(recurrence: Recurrence): Node[] {
  const [length] = recurrence.rows.shape;
  return typeof length === "number" && length <= MOST_STEPS_UNROLLED
    ? unrolled(recurrence, length)
    : looped(recurrence);
}
