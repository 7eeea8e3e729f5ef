// What all derivatives of functions have in common: a call that is recorded with some of its arguments marked.

import { isContinuous } from "../base/dtype.js";
import { UsageRangeError, UsageTypeError } from "../base/errors.js";
import { leavesOf, mapTree, withLeaves } from "../base/tree.js";
import { describe } from "../frontend/tensor/describe.js";
import { ambient, callSynchronously, withGradMode } from "../frontend/tensor/scope.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import type { Session } from "../frontend/tracing/session.js";
import { fail } from "../frontend/tracing/tracing.js";
import { withOrigin } from "../ir/graph.js";
import type { DerivativeMode, Node } from "../ir/node.js";
import { requireSameShape } from "../ops/toolkit/index.js";
import * as P from "../primitives/index.js";
import * as S from "../sizes/index.js";
import type { Change } from "../transforms/differentiate.js";

/** A call whose result can be differentiated. */
interface Linearized {
  readonly sources: readonly Node[];
  /** The result, with a `Value` in the place of each tensor. */
  readonly result: unknown;
}

export class Value {
  constructor(readonly node: Node) {}
}

export function linearize(
  session: Session,
  transform: string,
  primals: unknown,
  call: (primals: unknown) => unknown,
  mode: DerivativeMode = "reverse",
): Linearized {
  const leaves = leavesOf(primals);
  const sources = leaves.map((leaf) => {
    if (leaf instanceof Tensor && isContinuous(leaf.dtype)) return P.mark(session.read(leaf));
    throw new UsageTypeError(`${transform}: only float tensors can be differentiated, but got ${describe(leaf)}`);
  });
  const outer = session.values.forwardScope;
  try {
    return session.nest(transform, (scope) =>
      withGradMode(true, () => {
        if (mode === "forward") session.values.forwardScope ??= scope;
        const marked = sources.map((source, i) => session.copyOf(leaves[i] as Tensor, source));
        const result = callSynchronously(transform, call, withLeaves(primals, marked));
        return {
          sources,
          result: mapTree(result, (leaf) => (leaf instanceof Tensor ? new Value(session.read(leaf)) : leaf)),
        };
      }),
    );
  } finally {
    session.values.forwardScope = outer;
  }
}

export const toTensor = (session: Session, node: Node): Tensor =>
  session.tensorOf(ambient.isGradEnabled ? node : session.values.forwardScope ? P.noGrad(node) : P.stopGradient(node));

export const toTensors = (session: Session, tree: unknown): unknown =>
  mapTree(tree, (leaf) => (leaf instanceof Value ? toTensor(session, leaf.node) : leaf));

export function nodesOf(transform: string, result: unknown): Node[] {
  return leavesOf(result).map((leaf) => {
    if (leaf instanceof Value) return leaf.node;
    throw new UsageTypeError(`${transform}: the function must return tensors, but gave ${describe(leaf)}`);
  });
}

/** `changes` as tensors in a tree shaped as `like`, with zeros where there is none. */
export const changeTree = (session: Session, like: unknown, changes: readonly Change[], of: readonly Node[]): unknown =>
  withLeaves(
    like,
    changes.map((change, i) => toTensor(session, change ?? P.fillLike(of[i], 0))),
  );

/** The tensors in `given`, which must match the nodes that they are changes `of`. */
export function readChanges(
  session: Session,
  transform: string,
  what: string,
  given: unknown,
  of: readonly Node[],
): Node[] {
  return withOrigin({ operator: transform }, () => {
    const leaves = leavesOf(given);
    if (leaves.length !== of.length) fail(`there must be ${of.length} ${what}s, but there are ${leaves.length}`);
    return leaves.map((leaf, i) => {
      if (!(leaf instanceof Tensor)) fail(`a ${what} must be a tensor, but got ${describe(leaf)}`, TypeError);
      requireSameShape(
        leaf.sizes,
        of[i].shape,
        S.message`a ${what} has shape ${leaf.sizes}, but must have ${of[i].shape}`,
      );
      return P.transfer(P.cast(session.read(leaf), of[i].dtype), of[i].device);
    });
  });
}

/** Options of `grad` and `gradAndValue`. */
export interface GradOptions {
  /** The argument to differentiate with respect to, or an array of them. The default is 0. */
  readonly argnums?: number | readonly number[];
  /** Whether the function returns `[value, aux]`, of which `aux` is only passed on. */
  readonly hasAux?: boolean;
}

/** The type of a gradient, which is that of the arguments that `argnums` picks. */
export type Gradient<Args extends unknown[], Options extends GradOptions> = Options extends { argnums: infer At }
  ? At extends readonly number[]
    ? { -readonly [K in keyof At]: Args[At[K] & number] }
    : Args[At & number]
  : Args[0];

/** The second item of a function's result, which `hasAux` passes on. */
export type Aux<Result> = Result extends readonly [unknown, infer Second]
  ? Second
  : Result extends readonly (infer Item)[]
    ? Item
    : never;

/** Calls `fn` with the arguments `argnums` marked. `primals` is those arguments, or the one. */
export function linearizeAt(
  session: Session,
  transform: string,
  fn: (...args: never) => unknown,
  { argnums = 0, hasAux = false }: GradOptions,
  args: readonly unknown[],
  mode: DerivativeMode = "reverse",
): Linearized & { readonly primals: unknown; readonly value: unknown; readonly aux: unknown } {
  const positions = [argnums].flat().map((position) => {
    if (Number.isInteger(position) && position >= -args.length && position < args.length)
      return position < 0 ? position + args.length : position;
    throw new UsageRangeError(`${transform}: argnums has ${position}, but there are ${args.length} arguments`);
  });
  if (new Set(positions).size < positions.length)
    throw new UsageRangeError(`${transform}: argnums has an argument twice`);
  const primals = positions.map((position) => args[position]);
  const call = (marked: unknown) => {
    const all = args.map((arg, i) => (positions.includes(i) ? (marked as unknown[])[positions.indexOf(i)] : arg));
    return callSynchronously(transform, fn, ...(all as never));
  };
  const { sources, result } = linearize(session, transform, primals, call, mode);
  if (hasAux && !(Array.isArray(result) && result.length === 2))
    throw new UsageTypeError(`${transform}: with hasAux the function must return [value, aux]`);
  const [value, aux] = hasAux ? (result as unknown[]) : [result];
  return { sources, result, primals: Array.isArray(argnums) ? primals : primals[0], value, aux };
}
