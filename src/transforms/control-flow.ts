// Branches and loops. Besides their results they give the residuals that their derivatives might read, so that no
// derivative runs a body again. `dead-results.ts` removes those that none does.

import { isContinuous, workingType } from "../base/dtype.js";
import { build, nextNodeId } from "../ir/graph.js";
import { type DerivativeMode, is, type Node, type Primitive, type TupleType } from "../ir/node.js";
import type { Rule } from "../ir/rewrite.js";
import * as P from "../primitives/index.js";
import type { Size } from "../sizes/index.js";
import {
  anyBodyCanFail,
  apart,
  type Bodies,
  canFail,
  close,
  excused,
  mapBody,
  type OpenBody,
  only,
  outputTypes,
  reopen,
} from "./bodies.js";
import { pullBackBody, residualsBeyond, withOutputs } from "./body-gradients.js";
import type { Change } from "./differentiate.js";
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
    const leading = operands.slice(0, isLoop(node) ? node.attributes.carried : 1);
    const state = is(node, COND) ? [] : leading.map((x) => P.input(x, isContinuous(x.dtype)));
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
    return build(node.primitive, [...leading, ...captured], { ...attributes, bodies, sizes });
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
  hasEffect: anyBodyCanFail,
  opaque: true,
  type: (_, attributes) => outputTypes(attributes, 0),
  simplify([predicate, ...captured], attributes) {
    const known = P.literalOf(predicate);
    // An opened body's checks would have nothing to keep them.
    if (known === undefined || canFail(attributes.bodies[known ? 0 : 1])) return undefined;
    return P.tuple(reopen(attributes, known ? 0 : 1, captured).outputs);
  },
  gradients(cotangents, node, [, ...wanted], mode) {
    const [[predicate, ...operands], saved] = [node.operands, P.resultsOf(node)];
    const since = nextNodeId();
    const [ifTrue, ifFalse] = [0, 1].map((which) =>
      apart(() => {
        const changes = pullBackBody(node.attributes, which, { operands, saved, cotangents, wanted, mode });
        return only(...operands.flatMap((x, i) => (wanted[i] ? (changes[i] ?? P.fillLike(x, 0)) : [])));
      }),
    );
    const gradients = cond(predicate, ifTrue, ifFalse, since);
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
  const isDifferentiable = captured.some((operand) => operand.differentiable);
  const residuals = bodies.map((body) => (isDifferentiable ? residualsBeyond(body, body.parts.outputs) : []));
  // Each branch gives zeros for the residuals of the other.
  const extended = bodies.map((body, which) =>
    withOutputs(
      body,
      residuals.flatMap((own, i) => (i === which ? own : apart(() => own.map((node) => P.fillLike(node, 0))))),
    ),
  );
  const node = build(COND, [predicate, ...captured], { bodies: extended, sizes });
  return ifTrue.outputs.map((_, position) => P.result(node, position));
}

export interface Loop extends Bodies {
  /** How many values it carries. The last is a count of the steps, until a pass finds that nothing reads it. */
  readonly carried: number;
}

/**
 * `(...carried, ...captured)`: replaces what is carried by the second body's first results while the first body gives true.
 * Each further result of the second body is *stacked*: the loop gives its values from all steps, as the rows of a tensor.
 */
export const WHILE: Primitive<Loop> = {
  name: "while",
  hasEffect: anyBodyCanFail,
  stacks: true,
  opaque: true,
  type: (operands, attributes) =>
    outputTypes(attributes, 1).map((type, i) => (i < attributes.carried ? P.typeOf(operands[i]) : type)),
  gradients: backThroughLoop,
  batch(operands, attributes, batch) {
    const { carried } = attributes;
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
        const outputs = step.outputs.map((next, i) => (i < carried ? choose(going, next, examples[i]) : next));
        return { ...step, outputs };
      });
    return P.tuple(whileLoop(initial, test, body).map((x, i) => (i < carried ? x : P.moveDim(x, 1, 0))));
  },
  element: null,
};

/** Steps are counted on the host, which thus never waits for a device to know whether to go on. */
export const clock = (time: Size): Node => P.scalar(time, "int64", "cpu");

export const rowAt = (rows: Node, time: Node): Node => P.gather(rows, [0], [P.transfer(time, rows.device)]);

function resultOfLoop(loop: Node<Loop>, position: number): Node {
  const { carried } = loop.attributes;
  return P.result(loop, position, position < carried ? undefined : P.paddableSizeOf(P.result(loop, carried - 1)));
}

/** A second loop, which takes the steps in reverse, each from its row of the stacks. */
function backThroughLoop(
  cotangents: readonly Change[],
  loop: Node<Loop>,
  isAskedFor: readonly boolean[],
  mode: DerivativeMode,
): Change[] {
  const { operands, attributes } = loop;
  const { carried } = attributes;
  const results = (loop.elements as TupleType).map((_, position) => resultOfLoop(loop, position));
  const wanted = operands.map(({ dtype }, i) => (i < carried ? isContinuous(dtype) : isAskedFor[i]));
  const followed = [...operands.keys()].filter((i) => wanted[i]);
  const start = (i: number) =>
    i < carried
      ? (cotangents[i] ?? P.fillLike(operands[i], 0))
      : P.fillLike(operands[i], 0, workingType(operands[i].dtype));
  const [, ...totals] = whileLoop(
    [results[carried - 1], ...followed.map(start)],
    ([left]) => only(P.lt(0, left)),
    ([left, ...sofar]) => {
      const time = P.sub(left, 1);
      const changes = pullBackBody(attributes, 1, {
        operands: operands.map((operand, i) => (i < carried ? undefined : operand)),
        saved: results.map((stack, i) => (i < carried ? undefined : rowAt(stack, time))),
        cotangents: results.map((_, i) =>
          i < carried ? sofar[followed.indexOf(i)] : cotangents[i] && rowAt(cotangents[i], time),
        ),
        wanted,
        mode,
      });
      const next = followed.map((i, n) => {
        const change = changes[i] ?? P.fillLike(sofar[n], 0);
        return i < carried ? change : sumOf(sofar[n], change);
      });
      return only(time, ...next);
    },
  );
  return operands.map(({ dtype }, i) => (wanted[i] ? P.cast(totals[followed.indexOf(i)], dtype) : undefined));
}

type Step = (state: readonly Node[]) => OpenBody;

/** `test` gives one 0-d bool. `body` gives values of the types of `initial`, and then any that are to be stacked. */
export function whileLoop(initial: readonly Node[], test: Step, body: Step): Node[] {
  const since = nextNodeId();
  const parameters = [...initial, clock(0)].map((x) => P.input(P.typeOf(x), isContinuous(x.dtype)));
  const [state, count, carried] = [parameters.slice(0, -1), parameters[initial.length], parameters.length];
  const [tested, stepped] = [test, body].map((step) => apart(() => step(state)));
  const outputs = stepped.outputs.toSpliced(
    initial.length,
    0,
    apart(() => P.add(count, 1)),
  );
  const { bodies, captured, sizes } = close([tested, { ...stepped, outputs }], ["while", "do"], parameters, since);

  const [stacked, before] = [bodies[1].parts.outputs.slice(carried), bodies[1].parts.inputs.slice(0, initial.length)];
  const residuals = [...before.filter((x) => !stacked.includes(x)), ...residualsBeyond(bodies[1], stacked)];
  const attributes = { bodies: [bodies[0], withOutputs(bodies[1], residuals)], sizes, carried };
  const loop = build(WHILE, [...initial, clock(0), ...captured], attributes) as Node<Loop>;
  return [...outputs.keys()].flatMap((position) => (position === initial.length ? [] : resultOfLoop(loop, position)));
}

export const isLoop = (node: Node): node is Node<Loop> => is(node, WHILE);

export const hasBodies = (node: Node): node is Node<Bodies> => is(node, COND) || isLoop(node);
