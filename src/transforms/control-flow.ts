// Branches and loops.

import { isFloat, workingType } from "../base/dtype.js";
import { build, nextNodeId } from "../ir/graph.js";
import { type DerivativeMode, is, type Node, type Primitive } from "../ir/node.js";
import type { Rule } from "../ir/rewrite.js";
import * as P from "../primitives/index.js";
import { apart, type Bodies, close, excused, mapBody, type OpenBody, outputTypes, reopen, results } from "./bodies.js";
import { type Change, pullBack } from "./differentiate.js";
import { sumOf } from "./gradient-sums.js";

/** `condition` has the first dimensions of the choices, and may be on another device. */
function choose(condition: Node, ifTrue: Node, ifFalse: Node): Node {
  const added = [...ifTrue.shape.keys()].slice(condition.shape.length);
  return P.where(P.broadcastAlong(P.transfer(condition, ifTrue.device), ifTrue.shape, added), ifTrue, ifFalse);
}

/** Lets the checks in a body fail, and its loops go on, only where `taken` is true. */
function onlyIf(taken: Node): Rule {
  const rule: Rule = (node) => {
    if (!hasBodies(node)) return excused(node, taken);
    const { operands, attributes } = node;
    const since = nextNodeId();
    const leading = operands.slice(0, is(node, COND) ? 1 : carriedCount(attributes));
    const state = is(node, COND) ? [] : leading.map((x) => P.input(x, isFloat(x.dtype)));
    const open = attributes.bodies.map((_, which) =>
      apart(() => {
        const body = reopen(attributes, which, [...state, ...operands.slice(leading.length)], rule);
        if (!is(node, WHILE) || which !== 0) return body;
        const [goesOn] = body.outputs;
        return { ...body, outputs: [P.and(goesOn, P.transfer(taken, goesOn.device))] };
      }),
    );
    const titles = attributes.bodies.map(({ title }) => title);
    const { bodies, captured, sizes } = close(open, titles, state, since);
    return build(node.primitive, [...leading, ...captured], { bodies, sizes });
  };
  return rule;
}

/** Opens a body for an example that may not run it. One that does not gets no gradient from it, which might be NaN. */
function reopenIf(taken: Node, attributes: Bodies, which: number, operands: readonly Node[]): OpenBody {
  const guarded = operands.map((x) => (x.differentiable ? choose(taken, x, P.stopGradient(x)) : x));
  return { ...reopen(attributes, which, guarded, onlyIf(taken)), taken };
}

/** `(predicate, ...captured)`: runs the first body if the 0-d predicate is true, and otherwise the second. */
export const COND: Primitive<Bodies> = {
  name: "cond",
  opaque: true,
  type: (_, attributes) => outputTypes(attributes, 0),
  simplify([predicate, ...captured], attributes) {
    const known = P.literalOf(predicate);
    // An opened body's checks would have nothing to keep them.
    if (known === undefined || attributes.bodies[known ? 0 : 1].parts.checks.length > 0) return undefined;
    return P.tuple(reopen(attributes, known ? 0 : 1, captured).outputs);
  },
  gradients(cotangents, { operands: [predicate, ...captured], attributes }, [, ...wanted], mode) {
    const since = nextNodeId();
    const branch = (which: number): OpenBody => {
      const operands = captured.map((x, i) => (wanted[i] ? P.mark(x) : x));
      const targets = operands.filter((_, i) => wanted[i]);
      const gradients = pullBack(reopen(attributes, which, operands).outputs, cotangents, targets, mode);
      return { outputs: gradients.map((gradient, i) => gradient ?? P.fillLike(targets[i], 0)), checks: [] };
    };
    const gradients = cond(
      predicate,
      apart(() => branch(0)),
      apart(() => branch(1)),
      since,
    );
    return [undefined, ...wanted.map((isWanted) => (isWanted ? gradients.shift() : undefined))];
  },
  batch(operands, attributes, batch) {
    const since = nextNodeId();
    if (!batch.mapped[0]) {
      const branch = (which: number) =>
        apart(() => mapBody(operands, batch, ([, ...captured]) => reopen(attributes, which, captured)));
      return P.tuple(cond(operands[0], branch(0), branch(1), since));
    }
    // Examples disagree, so both bodies run.
    const [ifTrue, ifFalse] = [0, 1].map((which) =>
      mapBody(operands, batch, ([predicate, ...captured]) =>
        reopenIf(which === 0 ? predicate : P.not(predicate), attributes, which, captured),
      ),
    );
    batch.keep([...ifTrue.checks, ...ifFalse.checks]);
    return P.tuple(ifTrue.outputs.map((value, i) => choose(operands[0], value, ifFalse.outputs[i])));
  },
  element: null,
};

/** The bodies give values of the same types, whose sizes do not depend on anything inside them. */
export function cond(predicate: Node, ifTrue: OpenBody, ifFalse: OpenBody, since: number): Node[] {
  const { bodies, captured, sizes } = close([ifTrue, ifFalse], ["if true", "if false"], [], since);
  return results(COND, [predicate, ...captured], { bodies, sizes });
}

/** How many values a loop carries. */
export const carriedCount = ({ bodies }: Bodies): number => bodies[1].parts.outputs.length;

/** `(...carried, ...captured)`: replaces what is carried by the second body's results while the first gives true. */
export const WHILE: Primitive<Bodies> = {
  name: "while",
  opaque: true,
  type: (operands, attributes) => operands.slice(0, carriedCount(attributes)).map(P.typeOf),
  gradients: backThroughLoop,
  batch(operands, attributes, batch) {
    const carried = carriedCount(attributes);
    const initial = batch.all().slice(0, carried);
    const mapped = batch.mapped.map((isMapped, i) => isMapped || i < carried);
    const mapStep = (state: readonly Node[], step: (examples: Node[]) => OpenBody) =>
      mapBody([...state, ...operands.slice(carried)], { size: batch.size, mapped }, step);
    // The loop goes on while any example does; those that are done keep their values.
    const test = (state: readonly Node[]): OpenBody => {
      const { outputs, checks } = mapStep(state, (examples) => reopen(attributes, 0, examples));
      return { outputs: [P.reduce("or", outputs[0], [0])], checks };
    };
    const body = (state: readonly Node[]) =>
      mapStep(state, (examples) => {
        const [going] = reopen(attributes, 0, examples).outputs;
        const step = reopenIf(going, attributes, 1, examples);
        return { ...step, outputs: step.outputs.map((next, i) => choose(going, next, examples[i])) };
      });
    return P.tuple(whileLoop(initial, test, body));
  },
  element: null,
};

/** No buffer could be sized for the states of all steps, so the way back computes each of them anew from the first. */
function backThroughLoop(
  cotangents: readonly Change[],
  { operands, attributes }: Node<Bodies>,
  wanted: readonly boolean[],
  mode: DerivativeMode,
): Change[] {
  const [initial, captured] = [operands.slice(0, carriedCount(attributes)), operands.slice(carriedCount(attributes))];
  const only = (...outputs: Node[]): OpenBody => ({ outputs, checks: [] });
  const zero = P.scalar(0, "int64", attributes.bodies[0].parts.outputs[0].device);
  const counting = (goesOn: (count: Node, given: Node[]) => Node) =>
    whileLoop(
      [zero, ...initial],
      ([count, ...state]) => only(goesOn(count, [...state, ...captured])),
      ([count, ...state]) => only(P.add(count, 1), ...reopen(attributes, 1, [...state, ...captured]).outputs),
    );
  const [steps] = counting((_, given) => reopen(attributes, 0, given).outputs[0]);

  const followed = [...operands.keys()].filter((i) => (i < initial.length ? isFloat(operands[i].dtype) : wanted[i]));
  const start = (i: number) =>
    i < initial.length
      ? (cotangents[i] ?? P.fillLike(operands[i], 0))
      : P.fillLike(operands[i], 0, workingType(operands[i].dtype));
  const [, ...totals] = whileLoop(
    [steps, ...followed.map(start)],
    ([left]) => only(P.lt(0, left)),
    ([left, ...sofar]) => {
      const [, ...state] = counting((count) => P.lt(P.add(count, 1), left));
      const given = [...state, ...captured].map((x, i) => (followed.includes(i) ? P.mark(x) : x));
      const after = initial.map((_, i) => sofar[followed.indexOf(i)]);
      const before = pullBack(
        reopen(attributes, 1, given).outputs,
        after,
        followed.map((i) => given[i]),
        mode,
      );
      const changes = before.map((change, n) => change ?? P.fillLike(sofar[n], 0));
      return only(
        P.sub(left, 1),
        ...changes.map((change, n) => (followed[n] < initial.length ? change : sumOf(sofar[n], change))),
      );
    },
  );
  return operands.map(({ dtype }, i) =>
    followed.includes(i) ? P.cast(totals[followed.indexOf(i)], dtype) : undefined,
  );
}

type Step = (state: readonly Node[]) => OpenBody;

/** `test` gives one 0-d bool, and `body` values of the types of `initial`. */
export function whileLoop(initial: readonly Node[], test: Step, body: Step): Node[] {
  const since = nextNodeId();
  const state = initial.map((x) => P.input(P.typeOf(x), isFloat(x.dtype)));
  const open = [test, body].map((step) => apart(() => step(state)));
  const { bodies, captured, sizes } = close(open, ["while", "do"], state, since);
  return results(WHILE, [...initial, ...captured], { bodies, sizes });
}

export const hasBodies = (node: Node): node is Node<Bodies> => is(node, COND) || is(node, WHILE);
