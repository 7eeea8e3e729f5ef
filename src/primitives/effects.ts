// The IR is pure, so what must happen in an order is threaded on a chain of tokens. Each link takes the token of the one
// before it, and a trace holds the last. That keeps an effect alive though nothing reads it, and any rewrite carries the
// order along without knowing of it.

import { build } from "../ir/graph.js";
import { is, type Node, type Primitive, TOKEN } from "../ir/node.js";

const link = (name: string): Primitive<undefined> => ({
  name,
  opaque: true,
  type: () => TOKEN,
  gradient: null,
  batch: null,
  element: null,
});

const START = link("start");

/** `(token, node)`: `node` runs. It leaves the chain once it has no effect, as when a check is found to hold. */
export const RUN: Primitive<undefined> = {
  ...link("run"),
  simplify: ([token, node]) => (node.primitive.hasEffect?.(node) ? undefined : token),
};

/** `(token, input)`: the input's buffer gets the value that the trace leaves it with. */
export const WRITE = link("write");

export const thenRun = (token: Node | undefined, node: Node): Node =>
  build(RUN, [token ?? build(START, [], undefined), node], undefined);

export const thenWrite = (token: Node, input: Node): Node => build(WRITE, [token, input], undefined);

/** The chain on which `checks` run in turn. */
export const chainOf = (checks: readonly Node[]): Node | undefined => checks.reduce(thenRun, undefined);

/** The links that lead to `token`, in order. */
export function linksTo(token: Node | undefined): Node[] {
  const links: Node[] = [];
  for (let next = token; next && !is(next, START); next = next.operands[0]) links.push(next);
  return links.reverse();
}

/** The nodes that run on the way to `token`, in order. */
export const checksOf = (token: Node | undefined): Node[] =>
  linksTo(token).flatMap((each) => (is(each, RUN) ? each.operands[1] : []));

/** The same chain, with other checks in the places of its own. */
export function withChecks(token: Node | undefined, checks: readonly Node[]): Node | undefined {
  let next = 0;
  const relink = (sofar: Node | undefined, each: Node) =>
    is(each, RUN) ? thenRun(sofar, checks[next++]) : sofar && thenWrite(sofar, each.operands[1]);
  return linksTo(token).reduce(relink, undefined);
}
