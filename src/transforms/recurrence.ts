// A state that takes one step for each row of a sequence.

import { range } from "../base/arrays.js";
import type { Node } from "../ir/node.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import * as M from "../sizes/index-map.js";
import type { OpenBody } from "./bodies.js";
import { whileLoop } from "./control-flow.js";
import { withGradient } from "./custom-gradient.js";
import { pullBack } from "./differentiate.js";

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

const only = (...outputs: Node[]): OpenBody => ({ outputs, checks: [] });

const rowAt = (rows: Node, time: Node): Node => P.gather(rows, [0], [P.transfer(time, rows.device)]);

const withRow = (rows: Node, time: Node, row: Node): Node => P.scatter(rows, [0], [P.transfer(time, rows.device)], row);

/** Steps are counted on the host, which thus never waits for a device to know whether to go on. */
const clock = (time: S.Size): Node => P.scalar(time, "int64", "cpu");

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
  const [length] = rows.shape;
  return whileLoop(
    [clock(0), ...initial.map((part) => P.broadcast(part, [S.add(length, 1), ...part.shape]))],
    ([time]) => only(P.lt(time, clock(length))),
    ([time, ...histories]) => {
      const state = histories.map((history) => rowAt(history, time));
      const [next, later] = [step(state, rowAt(rows, time), weights), P.add(time, 1)];
      return only(later, ...histories.map((history, i) => withRow(history, later, next[i])));
    },
  ).slice(1);
}

/** The gradients of the rows, the initial state and the weights. Unlike a plain loop's, no step is taken twice. */
function backThroughTime(recurrence: Recurrence, histories: readonly Node[], cotangents: readonly Node[]): Node[] {
  const { initial, rows, weights, step } = recurrence;
  const [end, parts] = [clock(rows.shape[0]), initial.length];
  return whileLoop(
    [end, P.fillLike(rows, 0), ...cotangents.map((all) => rowAt(all, end)), ...weights.map((w) => P.fillLike(w, 0))],
    ([left]) => only(P.lt(0, left)),
    ([left, ofRows, ...sofar]) => {
      const time = P.sub(left, 1);
      const given = [...[rows, ...histories].map((all) => rowAt(all, time)), ...weights].map((x) => P.mark(x));
      const next = step(given.slice(1, 1 + parts), given[0], given.slice(1 + parts));
      const [ofRow, ...changes] = pullBack(next, sofar, given).map((change, i) => change ?? P.fillLike(given[i], 0));
      const totals = changes.map((change, i) => P.add(change, i < parts ? rowAt(cotangents[i], time) : sofar[i]));
      return only(time, withRow(ofRows, time, ofRow), ...totals);
    },
  ).slice(1);
}

/** For each part of the state its history: its initial value, and then its value after each row. */
export function historiesOf(recurrence: Recurrence): Node[] {
  const { initial, rows, weights } = recurrence;
  const [length] = rows.shape;
  if (typeof length === "number" && length <= MOST_STEPS_UNROLLED) return unrolled(recurrence, length);
  const histories = looped(recurrence);
  return withGradient(histories, [rows, ...initial, ...weights], (cotangents) =>
    only(...backThroughTime(recurrence, histories, cotangents)),
  );
}
