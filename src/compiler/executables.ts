// The executables of one function. Traces that differ only in the numbers written into them share one: a number that
// is seen to change is an argument from then on.

import { memoized } from "../base/arrays.js";
import { BoundedMap } from "../base/bounded-map.js";
import { mapSizes } from "../ir/attributes.js";
import { build, inGraph } from "../ir/graph.js";
import { Argument, type NumberMap } from "../ir/node.js";
import { Rewrite } from "../ir/rewrite.js";
import { Trace } from "../ir/trace.js";
import { hasBodies } from "../transforms/control-flow.js";
import { type Compiled, type CompileOptions, compile } from "./compile.js";

export interface Instance extends Compiled {
  /** The values of the executable's arguments that follow the trace's own. */
  readonly literals: readonly number[];
}

/** For each of a trace's numbers in turn, the argument that is to stand for it. `undefined` leaves it written in. */
type Choose = (value: number, domain: Argument["domain"]) => Argument | undefined;

/** `trace` with the arguments that `choose` gives. They follow its own, in the order that they first come up. */
function lift(trace: Trace, choose: Choose): { trace: Trace; added: Set<Argument> } {
  const added = new Set<Argument>();
  const replace: NumberMap = (value, domain) => {
    const argument = choose(value, domain);
    if (argument) added.add(argument);
    return argument?.size ?? value;
  };
  const rewrite: Rewrite = new Rewrite((_, original) => {
    if (!hasBodies(original) && !original.primitive.withNumbers) return undefined;
    const operands = original.operands.map(rewrite.node);
    if (!hasBodies(original))
      return original.primitive.withNumbers?.(operands, mapSizes(original.attributes, rewrite.size), replace);

    // The bodies of one node have the same arguments, which stand for sizes outside.
    const { bodies, sizes } = mapSizes(original.attributes, rewrite.size);
    const inner = new Map<Argument, Argument>();
    const chooseInner: Choose = (value, domain) => {
      const outer = choose(value, domain);
      if (outer) added.add(outer);
      return outer && memoized(inner, outer, () => new Argument(outer.name, value, domain));
    };
    const lifted = bodies.map((body) => lift(body, chooseInner).trace);
    const parameters = [...bodies[0].parts.arguments, ...inner.values()];
    return build(original.primitive, operands, {
      ...original.attributes,
      bodies: lifted.map(({ title, parts }) => new Trace(title, { ...parts, arguments: parameters })),
      sizes: [...sizes, ...[...inner.keys()].map(({ size }) => size)],
    });
  });
  const { parts } = inGraph(new Map(), () => rewrite.trace(trace, trace.title));
  return { trace: new Trace(trace.title, { ...parts, arguments: [...parts.arguments, ...added] }), added };
}

/** A trace's numbers, and a key for all the rest of it. */
interface Outline {
  readonly key: string;
  readonly numbers: readonly number[];
}

class Entry {
  /** Worked out late, since most functions have one trace. */
  outline: Outline | undefined;

  constructor(
    readonly trace: Trace,
    readonly compiled: Compiled,
    /** For each of the trace's numbers, which of the executable's further arguments stands for it, if any. */
    readonly slots: readonly (number | undefined)[] = [],
  ) {}

  /** The values of those arguments for a trace with these numbers, if it fits. */
  literalsFor({ numbers }: Outline): number[] | undefined {
    const literals: number[] = [];
    const fits = numbers.every((value, i) => {
      const slot = this.slots[i];
      if (slot !== undefined) literals[slot] ??= value;
      return value === (slot === undefined ? this.outline?.numbers[i] : literals[slot]);
    });
    return fits ? literals : undefined;
  }
}

const MOST_LENGTHS = 64;
const MOST_OF_ONE_LENGTH = 64;

export class Executables {
  /** By their numbers of nodes. */
  readonly #entries = new BoundedMap<number, Entry[]>(MOST_LENGTHS);

  /** With `keepsSizes`, no size becomes an argument. */
  constructor(
    readonly options: CompileOptions,
    readonly keepsSizes: boolean,
  ) {}

  #lift(trace: Trace, choose: Choose): ReturnType<typeof lift> {
    return lift(trace, (value, domain) => (this.keepsSizes && domain === "size" ? undefined : choose(value, domain)));
  }

  #outlineOf(trace: Trace): Outline {
    const { trace: bare, added } = this.#lift(trace, (value, domain) => new Argument("c", value, domain));
    return { key: bare.key, numbers: [...added].map(({ hint }) => hint) };
  }

  /** What runs `trace`, and whether that had to be compiled. Real numbers with a `volatile` magnitude start as arguments. */
  instanceFor(trace: Trace, volatile: readonly number[] = []): { instance: Instance; isNew: boolean } {
    const entries = this.#entries.get(trace.nodes.length) ?? this.#entries.set(trace.nodes.length, []);
    for (const entry of entries) entry.outline ??= this.#outlineOf(entry.trace);
    const outline = entries.length > 0 ? this.#outlineOf(trace) : undefined;
    const like = entries.find((entry) => entry.outline?.key === outline?.key);
    const known = outline && like?.literalsFor(outline);
    if (like && known) return { instance: { ...like.compiled, literals: known }, isNew: false };

    // Numbers that have always been equal share an argument, so the compiler still sees that they are.
    const slots: (number | undefined)[] = [];
    const shared = new Map<string, { slot: number; argument: Argument }>();
    const generalize: Choose = (value, domain) => {
      const [slot, before] = [like?.slots[slots.length], like?.outline?.numbers[slots.length]];
      const make = () => ({ slot: shared.size, argument: new Argument(`c${shared.size}`, value, domain) });
      const isLike = (other: number) => Math.fround(other) === Math.fround(Math.abs(value));
      const varies = like ? slot !== undefined || value !== before : domain === "real" && volatile.some(isLike);
      const own = varies ? memoized(shared, `${domain} ${slot} ${before} ${value}`, make) : undefined;
      slots.push(own?.slot);
      return own?.argument;
    };
    const compiled = compile(like || volatile.length > 0 ? this.#lift(trace, generalize).trace : trace, this.options);
    if (like) entries.splice(entries.indexOf(like), 1);
    if (entries.push(Object.assign(new Entry(trace, compiled, slots), { outline })) > MOST_OF_ONE_LENGTH)
      entries.shift();
    return {
      instance: { ...compiled, literals: [...shared.values()].map(({ argument }) => argument.hint) },
      isNew: true,
    };
  }
}
