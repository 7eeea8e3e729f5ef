// Primitives that hold programs. Their bodies are closed traces: what a body uses from outside comes in as operands and
// sizes. Their rules are the transforms themselves, applied to the bodies.

import { attributeKey, mapSizes } from "../ir/attributes.js";
import { inGraph, nextNodeId } from "../ir/graph.js";
import { Argument, type Batch, Count, estimate, is, type Node, type TupleType } from "../ir/node.js";
import { inline, Rewrite, type Rule } from "../ir/rewrite.js";
import { Trace } from "../ir/trace.js";
import { MaskRewrite } from "../passes/masks.js";
import * as P from "../primitives/index.js";
import type { Size, Unknown } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import { Batching } from "./batch.js";

export interface Bodies {
  readonly bodies: readonly Trace[];
  /** The value of each of the bodies' arguments. */
  readonly sizes: readonly Size[];
}

/** A body as it was built, still referring to the nodes around it. */
export interface OpenBody {
  readonly outputs: readonly Node[];
  readonly checks: readonly Node[];
  /** Under `vmap`, whether an example runs it. */
  readonly taken?: Node;
  /** Nodes that belong outside although they were built with the body: a trace admits an input when it is first used. */
  readonly admitted?: readonly Node[];
}

export const only = (...outputs: Node[]): OpenBody => ({ outputs, checks: [] });

/** Builds a body in a graph of its own, so that none of its nodes is merged with one that runs unconditionally. */
export const apart = <T>(body: () => T): T => inGraph(new Map(), body);

/** Closes bodies that were built from the id `since` on. Each takes `parameters`, then everything `captured`. */
export function close(
  open: readonly OpenBody[],
  titles: readonly string[],
  parameters: readonly Node[],
  since: number,
) {
  const roots = open.flatMap(({ outputs, checks }) => [...outputs, ...checks]);
  const admitted = new Set(open.flatMap((body) => body.admitted ?? []));
  const [inside, captured]: Node[][] = [[], []];
  const met = new Set(roots);
  for (const node of met) {
    const isOutside = node.id < since || admitted.has(node);
    (isOutside ? captured : inside).push(node);
    if (!isOutside)
      for (const next of [...node.operands, ...node.counts.map((count) => count.node).filter(({ id }) => id >= since)])
        met.add(next);
  }
  const free = new Set<Unknown>();
  attributeKey(
    [inside.map((node) => node.attributes), [...parameters, ...captured].map((node) => node.shape)],
    (size) => {
      for (const unknown of S.unknownsOf(size))
        if (!(unknown instanceof Count) || unknown.node.id < since) free.add(unknown);
    },
  );

  const rewrite = new Rewrite();
  const given = [...free].map((unknown) => {
    const argument = new Argument(
      unknown.name,
      estimate(unknown.size),
      unknown instanceof Argument ? unknown.domain : "size",
    );
    rewrite.unknowns.set(unknown, argument.size);
    return argument;
  });
  const bodies = apart(() => {
    const inputs = [...parameters, ...captured].map((node) => {
      const inner = P.input(mapSizes(P.typeOf(node), rewrite.size), node.differentiable);
      rewrite.nodes.set(node, inner);
      return inner;
    });
    return open.map(({ outputs, checks }, i) => {
      const rewritten = { outputs: rewrite.run(outputs, since), effects: P.chainOf(rewrite.run(checks, since)) };
      return new Trace(titles[i], { arguments: given, inputs, ...rewritten, writes: [], sizes: [] });
    });
  });
  return { bodies, captured, sizes: [...free].map((unknown) => unknown.size) };
}

export function reopen({ bodies, sizes }: Bodies, which: number, operands: readonly Node[], rule?: Rule): OpenBody {
  const { outputs, effects } = inline(bodies[which], operands, sizes, rule).parts;
  return { outputs, checks: P.checksOf(effects) };
}

export const canFail = ({ parts }: Trace): boolean => P.linksTo(parts.effects).length > 0;

/** The `hasEffect` rule of a primitive with bodies. */
export const anyBodyCanFail = ({ attributes }: Node<Bodies>): boolean => attributes.bodies.some(canFail);

/** Builds a body on one example of each mapped operand, and maps it. */
export function mapBody(
  operands: readonly Node[],
  { size, mapped }: Pick<Batch, "size" | "mapped">,
  body: (examples: Node[]) => OpenBody,
): OpenBody {
  const since = nextNodeId();
  const examples = operands.map((x, i) =>
    mapped[i] ? P.input({ ...x, shape: x.shape.slice(1) }, x.differentiable) : x,
  );
  const { taken, ...open } = body(examples);
  const masks = new MaskRewrite();
  const outputs = masks.run(open.outputs, since);
  const checks = masks.checks(masks.run(open.checks, since), outputs);
  const pairs = examples.flatMap((example, i): [Node, Node][] => (mapped[i] ? [[example, operands[i]]] : []));
  const batching = new Batching(pairs, size).run(
    [...outputs, ...checks, ...(taken ? masks.run([taken], since) : [])],
    since,
  );
  // A requirement on sizes that differ between examples has only now become a check.
  const relaxed = checks.map((check) => {
    const mapped = batching.mapped(check);
    return taken && mapped && is(check, P.REQUIRE) ? excused(mapped, batching.all(masks.node(taken))) : undefined;
  });
  return {
    outputs: outputs.map((x) => batching.all(x)),
    checks: [
      ...batching.checksFor(checks.filter((_, i) => !relaxed[i])),
      ...relaxed.filter((check) => check !== undefined),
    ],
  };
}

/** `node`, if it is a check, as one that can fail only where `taken` is true. */
export function excused(node: Node, taken: Node): Node | undefined {
  if (!is(node, P.CHECK)) return undefined;
  const [value, ok, witness] = node.operands;
  const isSkipped = P.broadcast(P.not(P.transfer(taken, ok.device)), ok.shape);
  return P.check(value, P.or(ok, isSkipped), node.attributes.message, witness);
}

/** The types of what a body gives, in the sizes outside it. */
export function outputTypes({ bodies, sizes }: Bodies, which: number): TupleType {
  const { outputs, arguments: parameters } = bodies[which].parts;
  const outside = (unknown: Unknown) => sizes[parameters.indexOf(unknown as Argument)];
  return outputs.map((output) => mapSizes(P.typeOf(output), (size) => S.substitute(size, outside)));
}
