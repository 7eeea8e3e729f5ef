// The operators whose arguments are graphs.

import { cond, scan, whileLoop } from "../../api/control-flow.js";
import { symInt } from "../../api/sym-int.js";
import { vmap } from "../../api/vmap.js";
import { withGradMode } from "../../frontend/tensor/scope.js";
import { currentSession } from "../../frontend/tracing/session.js";
import { withOrigin } from "../../ir/graph.js";
import { scalarTensor } from "../../ops/functions.js";
import { integerIn, requireThat, S, type Size, Tensor } from "../../ops/toolkit/index.js";
import type { Context } from "../aten/recorded.js";
import { Graph, type Implementation } from "./graph.js";

/** Branches and loops pass on only tensors, so an integer goes through them as one. */
const boxed = (value: unknown, { device }: Context): Tensor =>
  value instanceof Tensor ? value : scalarTensor(value as Size, { dtype: "int64", device });

const areNumbers = (values: readonly unknown[]): boolean[] => values.map((value) => !(value instanceof Tensor));

const unboxed = (tensors: readonly Tensor[], numbers: readonly boolean[]): unknown[] =>
  tensors.map((tensor, i) => (numbers[i] ? integerIn(tensor, "a number") : tensor));

const predicateOf = (value: unknown, context: Context): Tensor | boolean =>
  typeof value === "number" || typeof value === "boolean" ? Boolean(value) : boxed(value, context);

/** The places where the results of two graphs may have different sizes. */
const unevenDims = (a: Graph, b: Graph): [result: number, dim: number][] =>
  a.shapes.flatMap((shape, result) =>
    shape.flatMap((size, dim): [number, number][] => (size === b.shapes[result]?.[dim] ? [] : [[result, dim]])),
  );

/** Both sides of `cond` must give the same sizes. Where these don't, a first `cond` computes only what they will be. */
function branch([predicate, onTrue, onFalse, operands]: [unknown, Graph, Graph, unknown[]], context: Context) {
  const condition = predicateOf(predicate, context);
  function choose(run: (graph: Graph) => unknown[]): unknown[] {
    const taking = (graph: Graph) => () => {
      const results = run(graph);
      return { tensors: results.map((value) => boxed(value, context)), numbers: areNumbers(results) };
    };
    const { tensors, numbers } = cond(condition, taking(onTrue), taking(onFalse));
    return unboxed(tensors, numbers);
  }

  const uneven = currentSession() && condition instanceof Tensor ? unevenDims(onTrue, onFalse) : [];
  if (uneven.length === 0) return choose((graph) => graph.run(operands, context));
  const sizes = choose((graph) => {
    const copies = operands.map((value) => (value instanceof Tensor ? value.clone() : value));
    const results = graph.run(copies, context) as Tensor[];
    return uneven.map(([result, dim]) => boxed(results[result].sizes[dim], context));
  }).map((size) => symInt(size as Tensor));
  return choose((graph) => {
    const results = graph.run(operands, context) as Tensor[];
    for (const [i, [result, dim]] of uneven.entries()) {
      const isSame = S.eq(results[result].sizes[dim], sizes[i].size);
      requireThat(isSame, "the size of a branch's result can't depend on random numbers that are drawn inside");
      results[result] = results[result].narrow(dim, 0, sizes[i]);
    }
    return results;
  });
}

function loop([condition, body, carried, others]: [Graph, Graph, unknown[], unknown[]], context: Context) {
  const run = (graph: Graph, state: Tensor[]) =>
    graph.run([...unboxed(state, areNumbers(carried)), ...others], context);
  const box = (values: unknown[]) => values.map((value) => boxed(value, context));
  const last = whileLoop<Tensor[]>(
    (...state) => predicateOf(run(condition, state)[0], context),
    (...state) => box(run(body, state)),
    box(carried),
  );
  return unboxed(last, areNumbers(carried));
}

const map = ([body, mapped, others]: [Graph, Tensor[], unknown[]], context: Context) =>
  vmap((...rows: Tensor[]) => body.run([...rows, ...others], context) as Tensor[], { randomness: "different" })(
    ...mapped,
  );

function scanned([body, initial, sequences, others]: [Graph, Tensor[], Tensor[], unknown[]], context: Context) {
  const step = (carry: Tensor[], rows: Tensor[]): [Tensor[], Tensor[]] => {
    const results = body.run([...carry, ...rows, ...others], context) as Tensor[];
    return [results.slice(0, initial.length), results.slice(initial.length)];
  };
  return scan(step, initial, sequences).flat();
}

const inGradMode = ([enabled, body, ...operands]: [boolean, Graph, ...unknown[]], context: Context) =>
  withGradMode(enabled, () => body.run(operands, context));

/** The dtypes that it chose are recorded with each result. */
const inAutocast = (
  [, , enabled, , body, ...operands]: [unknown, unknown, boolean, unknown, Graph, ...unknown[]],
  context: Context,
) => body.run(operands, { ...context, isAutocast: enabled });

const KINDS = {
  any: () => true,
  flag: (arg: unknown) => typeof arg === "boolean",
  graph: (arg: unknown) => arg instanceof Graph,
  list: Array.isArray,
};

const OPERATORS = new Map<string, readonly [(args: never, context: Context) => unknown[], ...(keyof typeof KINDS)[]]>([
  ["cond", [branch, "any", "graph", "graph", "list"]],
  ["while_loop", [loop, "graph", "graph", "list", "list"]],
  ["map_impl", [map, "graph", "list", "list"]],
  ["scan", [scanned, "graph", "list", "list", "list"]],
  ["wrap_with_set_grad_enabled", [inGradMode, "flag", "graph"]],
  ["wrap_with_autocast", [inAutocast, "any", "any", "flag", "any", "graph"]],
]);

/** What runs `higher_order.name` with arguments such as these, if anything does. */
export function findHigherOrder(name: string, args: readonly unknown[]): Implementation | undefined {
  const [run, ...kinds] = OPERATORS.get(name) ?? [];
  if (!run || !kinds.every((kind, i) => KINDS[kind](args[i]))) return undefined;
  // The nodes of its graphs speak for themselves.
  return (values, context) => withOrigin(undefined, () => run(values as never, context));
}
