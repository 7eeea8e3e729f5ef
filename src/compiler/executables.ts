// The executables of one function. Traces that differ only in the numbers written into them share one: a number that
// is seen to change is an argument from then on.

import { BoundedMap } from "../base/bounded-map.js";
import { mapSizes } from "../ir/attributes.js";
import { build, inGraph } from "../ir/graph.js";
import { Argument, type Node, type NumberMap } from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import { Trace } from "../ir/trace.js";
import type { Size } from "../sizes/index.js";
import { hasBodies } from "../transforms/control-flow.js";
import { type Compiled, type CompileOptions, compile } from "./compile.js";

export interface Instance extends Compiled {
  /** The values of the executable's arguments that follow the trace's own. */
  readonly literals: readonly number[];
}

/** `trace`, with one more argument for each of its numbers that `isLifted` picks. */
function lift(trace: Trace, isLifted: (value: number) => boolean): { trace: Trace; added: Argument[] } {
  const added: Argument[] = [];
  const declare = (value: number, domain: Argument["domain"]): Size =>
    added[added.push(new Argument(`c${added.length}`, value, domain)) - 1].size;
  const replace: NumberMap = (value, domain) => (isLifted(value) ? declare(value, domain) : value);

  function attributesOf(node: Node): unknown {
    if (!hasBodies(node)) return node.primitive.mapNumbers?.(node.attributes, replace) ?? node.attributes;
    // The bodies of one node have the same arguments.
    const lifted = node.attributes.bodies.map((body) => lift(body, isLifted));
    const inner = lifted.flatMap((body) => body.added);
    const parameters = [...node.attributes.bodies[0].parts.arguments, ...inner];
    return {
      ...node.attributes,
      bodies: lifted.map(({ trace: body }) => new Trace(body.title, { ...body.parts, arguments: parameters })),
      sizes: [...node.attributes.sizes, ...inner.map(({ hint, domain }) => declare(hint, domain))],
    };
  }
  const rewrite: Rewrite = new Rewrite((_, original) => {
    const attributes = attributesOf(original);
    if (attributes === original.attributes) return undefined;
    return build(original.primitive, original.operands.map(rewrite.node), mapSizes(attributes, rewrite.size));
  });
  const { parts } = inGraph(new Map(), () => rewrite.trace(trace, trace.title));
  return { trace: new Trace(trace.title, { ...parts, arguments: [...parts.arguments, ...added] }), added };
}

/** A trace's numbers, and a key for all the rest of it. */
function outlineOf(trace: Trace): { key: string; numbers: number[] } {
  const { trace: bare, added } = lift(trace, () => true);
  return { key: bare.key, numbers: added.map(({ hint }) => hint) };
}

class Entry {
  #outline: ReturnType<typeof outlineOf> | undefined;

  constructor(
    readonly trace: Trace,
    readonly compiled: Compiled,
    /** Which of the trace's numbers the executable takes as arguments. */
    readonly isLifted: readonly boolean[] = [],
  ) {}

  /** Worked out late, since most functions have one trace. */
  get outline(): ReturnType<typeof outlineOf> {
    this.#outline ??= outlineOf(this.trace);
    return this.#outline;
  }
}

const MOST_LENGTHS = 64;
const MOST_OF_ONE_LENGTH = 64;

export class Executables {
  /** By their numbers of nodes. */
  readonly #entries = new BoundedMap<number, Entry[]>(MOST_LENGTHS);

  constructor(readonly options: CompileOptions) {}

  /** What runs `trace`, and whether that had to be compiled. */
  instanceFor(trace: Trace): { instance: Instance; isNew: boolean } {
    const entries = this.#entries.get(trace.nodes.length) ?? this.#entries.set(trace.nodes.length, []);
    const { key, numbers = [] } = entries.length > 0 ? outlineOf(trace) : {};
    const like = entries.find(({ outline }) => outline.key === key);
    const isLifted = like ? numbers.map((value, i) => like.isLifted[i] || value !== like.outline.numbers[i]) : [];
    const literals = numbers.filter((_, i) => isLifted[i]);
    if (like && isLifted.every((flag, i) => flag === (like.isLifted[i] ?? false)))
      return { instance: { ...like.compiled, literals }, isNew: false };

    let position = 0;
    const compiled = compile(like ? lift(trace, () => isLifted[position++]).trace : trace, this.options);
    if (like) entries.splice(entries.indexOf(like), 1);
    if (entries.push(new Entry(trace, compiled, isLifted)) > MOST_OF_ONE_LENGTH) entries.shift();
    return { instance: { ...compiled, literals }, isNew: true };
  }
}
