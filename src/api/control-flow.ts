// Branches and loops. Outside a trace `cond` and `whileLoop` read their conditions; inside one they become part of the program.

import { unique } from "../base/arrays.js";
import { UsageError, UsageTypeError } from "../base/errors.js";
import { leavesOf, mapTree, withLeaves } from "../base/tree.js";
import { dataOf } from "../frontend/operator/reading.js";
import { traced } from "../frontend/programs/deferred.js";
import { describe } from "../frontend/tensor/describe.js";
import { ambient, callSynchronously, withGradMode } from "../frontend/tensor/scope.js";
import { nextStorageSerial } from "../frontend/tensor/storage.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { BodyWrites, joinWrites, startOfBody } from "../frontend/tracing/branches.js";
import { currentSession, type Session } from "../frontend/tracing/session.js";
import { outerWritesOf } from "../frontend/tracing/source-text.js";
import { fail, requireThat } from "../frontend/tracing/tracing.js";
import { undoWrites } from "../frontend/tracing/values.js";
import { nextNodeId, withOrigin } from "../ir/graph.js";
import { Count, type Node, reachable } from "../ir/node.js";
import { formatType } from "../ir/print.js";
import { contiguousCopy, requireSameShape } from "../ops/toolkit/index.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import { apart } from "../transforms/bodies.js";
import * as flow from "../transforms/control-flow.js";
import * as recurrence from "../transforms/recurrence.js";
import type { TensorTree } from "./derivatives.js";

const named = <T>(operator: string, body: () => T): T => withOrigin({ operator }, body);

function requireOneElement(transform: string, predicate: unknown): Tensor {
  return named(transform, () => {
    if (!(predicate instanceof Tensor))
      fail(`the condition must be a boolean or a tensor, but is ${describe(predicate)}`, TypeError);
    requireThat(
      S.eq(S.product(predicate.sizes), 1),
      S.message`the condition must have one element, but has shape ${predicate.sizes}`,
    );
    return predicate;
  });
}

const holdsNow = (transform: string, predicate: unknown): boolean =>
  typeof predicate === "boolean" ? predicate : Number(dataOf(requireOneElement(transform, predicate))[0]) !== 0;

const flagOf = (session: Session, transform: string, predicate: unknown): Node =>
  typeof predicate === "boolean"
    ? P.scalar(predicate, "bool", "cpu")
    : P.cast(P.reshape(session.read(requireOneElement(transform, predicate)), []), "bool");

/** Whether to read the condition and call these bodies as JavaScript would, since they have effects and it can be read. */
const runsOnHost = (session: Session, ...bodies: unknown[]): boolean =>
  session.options.evaluate !== undefined &&
  !session.isMapped &&
  !session.scopes.some(({ transform }) => transform === "whileLoop" || transform === "scan") &&
  bodies.some((body) => typeof body === "function" && outerWritesOf(body).length > 0);

/** What `make` gives, with copies of the tensors whose memory is older. A trace can't share memory on a condition. */
function unshared<T>(make: () => T): T {
  const firstNew = nextStorageSerial();
  const isOlder = (leaf: unknown): leaf is Tensor => leaf instanceof Tensor && leaf.variable.storage.serial < firstNew;
  return mapTree(make(), (leaf) => (isOlder(leaf) ? contiguousCopy(leaf) : leaf)) as T;
}

/** Records `body`, which calls `code`, in a scope of its own, and takes back what it wrote to cells and to tensors from outside. */
function recordBody(session: Session, transform: string, code: object, body: () => unknown) {
  const [firstCheck, before] = [session.checks.count, startOfBody(session)];
  return session.nest(transform, (scope) => {
    const returned = body();
    const outputs = leavesOf(returned).flatMap((leaf) => (leaf instanceof Tensor ? session.read(leaf) : []));
    const written = new Map([...scope.written.keys()].map((variable) => [variable, session.values.tracked(variable)]));
    const [cells, rebased] = [new BodyWrites(session, code, before), session.values.rebasedIn(scope)];
    undoWrites(scope);
    return {
      template: mapTree(returned, (leaf) => (leaf instanceof Tensor ? Tensor : leaf)),
      outputs,
      written,
      rebased,
      cells,
      admitted: [...session.inputs.nodes.values(), ...session.values.marks.values()],
      checks: session.checks.removeFrom(firstCheck),
    };
  });
}

/** The same for a part of a loop, which is traced once however often it runs, and so may have no effects. */
function recordStep(session: Session, transform: string, code: object, since: number, step: () => unknown) {
  const recorded = recordBody(session, transform, code, step);
  if (recorded.written.size > 0)
    throw new UsageError(`${transform}: it can't write to a tensor from outside; carry that tensor instead`);
  if (reachable(recorded.outputs, since).some((node) => node.primitive === P.UNIFORM))
    throw new UsageError(`${transform}: every step would draw the same random numbers; draw them before the loop`);
  const [cell] = recorded.cells.cells;
  if (cell)
    throw new UsageError(
      `${transform}: it can't change ${cell.name}; carry a tensor instead, and store that afterwards`,
    );
  return recorded;
}

/** A branch or a loop that can fail runs even if nothing uses its `results`. */
function keepChecks(session: Session, results: readonly Node[], since: number): void {
  for (const node of unique(P.sourcesOf(results, since)))
    if (node.primitive.hasEffect?.(node)) session.checks.add(node);
}

const outline = (template: unknown): string =>
  JSON.stringify(mapTree(template, (leaf) => (leaf === Tensor ? "tensor" : String(leaf))));

const structure = (tree: unknown): string => outline(mapTree(tree, (leaf) => (leaf instanceof Tensor ? Tensor : leaf)));

/** `like`, with a tensor for each of `nodes` in the places of its own. */
const treeOf = <T>(session: Session, like: T, nodes: readonly Node[]): T =>
  withLeaves(
    like,
    nodes.map((node) => session.tensorOf(node)),
  ) as T;

/** Requires `a` and `b` to be tensors of the same types, with no size that only a body knows. */
function requireAlike(transform: string, what: string, a: readonly Node[], b: readonly Node[], since: number): void {
  named(transform, () => {
    for (const [i, x] of a.entries()) {
      const misfit = `${what} must agree, but have ${formatType(x)} on ${x.device} and ${formatType(b[i])} on ${b[i].device}`;
      if (
        [...x.shape, ...b[i].shape]
          .flatMap(S.unknownsOf)
          .some((unknown) => unknown instanceof Count && unknown.node.id >= since)
      ) {
        fail("a result's size can't depend on values that are computed inside");
      }
      if (x.dtype !== b[i].dtype || x.device !== b[i].device) fail(misfit, TypeError);
      requireSameShape(x.shape, b[i].shape, misfit);
    }
  });
}

/** `onTrue(...operands)` if `predicate` holds, and otherwise `onFalse(...operands)`. Both give tensors of the same types. */
export function cond<Operands extends unknown[], Result>(
  predicate: Tensor | boolean,
  onTrue: (...operands: Operands) => Result,
  onFalse: (...operands: Operands) => Result,
  operands: readonly [...Operands] = [] as never,
): Result {
  const session = currentSession();
  const call = (branch: typeof onTrue) => callSynchronously("cond", branch, ...(operands as Operands));
  if (!(predicate instanceof Tensor)) return call(holdsNow("cond", predicate) ? onTrue : onFalse);
  // The host must wait for the condition in any case, so `lazy` loses little by reading it.
  if (!session || session.options.lazy?.endStep([predicate]) || runsOnHost(session, onTrue, onFalse))
    return unshared(() => call(holdsNow("cond", predicate) ? onTrue : onFalse));

  const flag = flagOf(session, "cond", predicate);
  const since = nextNodeId();
  const branches = [onTrue, onFalse].map((branch) =>
    apart(() => recordBody(session, "cond", branch, () => call(branch))),
  );
  const [first, second] = branches.map(({ template }) => outline(template));
  if (first !== second)
    throw new UsageTypeError(`cond: the branches must return the same structure, but give ${first} and ${second}`);
  requireAlike("cond", "the branches", branches[0].outputs, branches[1].outputs, since);

  // A write in either branch is one more result of both.
  const written = unique(branches.flatMap((branch) => [...branch.written.keys()]));
  const stored = branches.flatMap(({ cells }) => cells.outputs);
  requireAlike("cond", "the branches", stored, stored, since);
  const [ifTrue, ifFalse] = branches.map(({ outputs, written: own, cells, ...rest }) => ({
    ...rest,
    outputs: [
      ...outputs,
      ...written.map((variable) => own.get(variable) ?? session.values.tracked(variable)),
      ...branches.flatMap((branch) =>
        branch.cells.outputs.map((node) => (branch.cells === cells ? node : P.fillLike(node, 0))),
      ),
    ],
  }));
  const all = named("cond", () => flow.cond(flag, ifTrue, ifFalse, since));
  keepChecks(session, all, since);
  const results = all.map((result, i) =>
    ifTrue.outputs[i].differentiable || ifFalse.outputs[i].differentiable ? result : P.stopGradient(result),
  );
  const returned = mapTree(branches[0].template, (leaf) =>
    leaf === Tensor ? session.tensorOf(results.shift() as Node) : leaf,
  );
  for (const variable of written) {
    // A write under `noGrad`, as an optimizer's is, leaves a tensor's history as it was.
    const isFollowed = !variable.history || branches.some(({ rebased }) => rebased.includes(variable));
    const value = results.shift() as Node;
    withGradMode(ambient.isGradEnabled && isFollowed, () =>
      session.replace(variable, isFollowed ? value : P.stopGradient(value)),
    );
  }
  const [whenTrue, whenFalse] = branches.map(({ cells }) => cells.outside(results.splice(0, cells.outputs.length)));
  joinWrites(session, flag, whenTrue, whenFalse);
  return returned as Result;
}

/** Replaces `carried` by `body(...carried)` while `condition(...carried)` holds, and gives what it ends as. */
export function whileLoop<Carried extends TensorTree[]>(
  condition: (...carried: Carried) => Tensor | boolean,
  body: (...carried: Carried) => readonly [...Carried],
  carried: readonly [...Carried],
): Carried {
  const session = currentSession();
  if (!Array.isArray(carried) || !leavesOf(carried).every((leaf) => leaf instanceof Tensor))
    throw new UsageTypeError("whileLoop: what is carried must be an array of tensors");
  const test = (state: unknown) => callSynchronously("whileLoop", condition, ...(state as Carried));
  const step = (state: unknown) => {
    const next = callSynchronously("whileLoop", body, ...(state as Carried));
    if (structure(next) === structure(carried)) return next;
    throw new UsageTypeError(
      `whileLoop: the body must return ${structure(carried)}, as is carried, but gives ${structure(next)}`,
    );
  };
  if (!session || runsOnHost(session, condition, body)) {
    return unshared(() => {
      let state: unknown = unshared(() => carried);
      while (holdsNow("whileLoop", test(state))) state = step(state);
      return state as Carried;
    });
  }

  const initial = (leavesOf(carried) as Tensor[]).map((tensor) => session.read(tensor));
  const since = nextNodeId();
  const record = (part: (state: unknown) => unknown) => (state: readonly Node[]) => {
    const code = part === step ? body : condition;
    const recorded = recordStep(session, "whileLoop", code, since, () => part(treeOf(session, carried, state)));
    if (part === step)
      requireAlike("whileLoop", "what is carried and the body's results", initial, recorded.outputs, since);
    return recorded;
  };
  const results = flow.whileLoop(
    initial,
    record((state) => session.tensorOf(flagOf(session, "whileLoop", test(state)))),
    record(step),
  );
  keepChecks(session, results, since);
  return treeOf(session, carried, results) as Carried;
}

function requireTensors(what: string, tree: unknown): Tensor[] {
  return leavesOf(tree).map((leaf) =>
    leaf instanceof Tensor ? leaf : fail(`${what} must hold only tensors, but has ${describe(leaf)}`, TypeError),
  );
}

function sequencesIn(xs: unknown): Tensor[] {
  const sequences = requireTensors("xs", xs);
  if (sequences.length === 0 || sequences.some(({ ndim }) => ndim === 0))
    fail("xs must hold one or more tensors, each with a dimension");
  const [length, ...others] = sequences.map(({ sizes }) => sizes[0]);
  for (const other of others)
    requireThat(S.eq(other, length), S.message`the tensors of xs differ in length: ${length} and ${other}`);
  return sequences;
}

/**
 * Calls `body(carry, x)` for each row `x` of `xs`, starting from `init`. It gives the next carry and a `y`, which may be
 * `null`. The results are the last carry, and each `y` as a row. One program serves every length.
 */
export function scan<Carry extends TensorTree, Xs extends TensorTree, Ys extends TensorTree | null>(
  body: (carry: Carry, x: Xs) => readonly [carry: Carry, y: Ys],
  init: Carry,
  xs: Xs,
): [carry: Carry, ys: Ys] {
  return traced("scan", (session) => {
    const [initial, sequences] = named("scan", () => [requireTensors("init", init), sequencesIn(xs)]).map((tensors) =>
      tensors.map((tensor) => session.read(tensor)),
    );
    const since = nextNodeId();
    let template: unknown;
    const { time, last, stacks } = recurrence.scan(initial, sequences, (state, rows) => {
      const recorded = recordStep(session, "scan", body, since, () => {
        const result = callSynchronously("scan", body, treeOf(session, init, state), treeOf(session, xs, rows));
        if (Array.isArray(result) && result.length === 2 && structure(result[0]) === structure(init)) return result;
        throw new UsageTypeError(`scan: the body must return [${structure(init)}, y], but gives ${structure(result)}`);
      });
      const ys = recorded.outputs.slice(initial.length);
      requireAlike("scan", "init and the body's carry", [...initial, ...ys], recorded.outputs, since);
      ({ template } = recorded);
      return recorded;
    });
    keepChecks(session, [time], since);
    const results = [...last, ...stacks];
    return mapTree(template, (leaf) => (leaf === Tensor ? session.tensorOf(results.shift() as Node) : leaf));
  }) as [Carry, Ys];
}
