// The programs of one function. `jit` and every eager operator keep one of these: an eager call is a cached program of
// one operator, so there is no second set of kernels to disagree with the first.

import { BoundedMap } from "../../base/bounded-map.js";
import { times } from "../../base/metrics.js";
import { WeakTrie } from "../../base/weak-trie.js";
import { compile } from "../../compiler/compile.js";
import type { Instance } from "../../compiler/executables.js";
import type { Argument } from "../../ir/node.js";
import type { Trace } from "../../ir/trace.js";
import { KernelHistory } from "../../kernel/generalize.js";
import type { Cell } from "../tensor/cell.js";
import type { Assumptions } from "../tracing/assumptions.js";
import { Session } from "../tracing/session.js";
import { Captures } from "./captures.js";
import { pullbacksCompiledBy } from "./pullback.js";
import { Recording } from "./recording.js";
import type { Call } from "./results.js";
import { Changes, type Pattern, Signature } from "./signature.js";

export class Program {
  readonly arguments: readonly Argument[];
  readonly assumptions: Assumptions;
  readonly captures: Captures;

  constructor(
    session: Session,
    signature: Signature,
    readonly pattern: Pattern,
    readonly recording: Recording,
    readonly instance: Instance,
    fields?: ReadonlyMap<Cell<unknown>, Pattern>,
  ) {
    this.arguments = session.inputs.numbers;
    this.assumptions = session.assumptions;
    this.captures = new Captures(session, signature, fields);
  }

  /** The call with this signature, if its numbers and the captures fit. The guards on sizes are not tested. */
  gather(signature: Signature): Call | undefined {
    const values: number[] = [];
    return this.pattern.take(signature.numbers, values) ? this.captures.complete(signature, values) : undefined;
  }

  /** The same, if those guards hold too. */
  match(signature: Signature): Call | undefined {
    const call = this.gather(signature);
    return call && this.assumptions.holdFor(this.arguments, call.values) ? call : undefined;
  }
}

/** A call that is ready to run. */
export interface Prepared<P extends Program = Program> {
  readonly program: P;
  readonly call: Call;
}

const MOST_IN_A_FAMILY = 64;

/** The programs whose signatures have the same tokens. They differ in sizes, guards or captures. */
export class Family<P extends Program> {
  /** The arguments whose `grad` its programs use. Such a program serves one tensor, and goes when that does. */
  #pinned: readonly number[] = [];
  readonly #programs = new WeakTrie<P[]>();

  constructor(
    readonly tokens: Signature["tokens"],
    readonly changes: Changes,
  ) {}

  programsFor({ tensors }: Signature): P[] {
    const pinned = this.#pinned;
    return this.#programs.at(pinned.length > 0 ? pinned.map((at) => tensors[at].variable) : NONE, newList<P>);
  }

  add(program: P, session: Session, signature: Signature): void {
    const pinned = signature.tensors.flatMap(({ variable }, at) => (session.inputs.pinned.has(variable) ? at : []));
    this.#pinned = [...new Set([...this.#pinned, ...pinned])];
    const programs = this.programsFor(signature);
    if (programs.push(program) > MOST_IN_A_FAMILY) programs.shift();
  }
}

const NONE: readonly object[] = [];
const newList = <T>(): T[] => [];

const MOST_FAMILIES = 128;
/** How many families are compared token by token, before a key is made for the lookup. */
const RECENT_FAMILIES = 8;

interface FamilyTable<P extends Program> {
  readonly byKey: BoundedMap<string, Family<P>>;
  readonly recent: Family<P>[];
}

const newTable = <P extends Program>(): FamilyTable<P> => ({ byKey: new BoundedMap(MOST_FAMILIES), recent: [] });

/** The families of one function. A family that is keyed on an object's identity is collected with that object. */
export class Families<P extends Program> {
  readonly #tables = new WeakTrie<FamilyTable<P>>();

  constructor(readonly changesFor: (signature: Signature) => Changes) {}

  of(signature: Signature): Family<P> {
    const { byKey, recent } = this.#tables.at(signature.identities, newTable<P>);
    for (const family of recent) if (signature.has(family.tokens)) return family;
    const { key, tokens } = signature;
    const family = byKey.get(key) ?? byKey.set(key, new Family(tokens, this.changesFor(signature)));
    if (recent.unshift(family) > RECENT_FAMILIES) recent.pop();
    return family;
  }
}

/** The call that `session` has recorded. */
export const callOf = ({ inputs: { tensors, numbers }, journal: { watches } }: Session, { made }: Recording): Call => ({
  tensors,
  objects: [...watches.objects, ...made.splice(0)],
  values: numbers.map(({ hint }) => hint),
});

/** The programs of an operator, which depends on its arguments and on cells alone. */
export class OperatorPrograms {
  readonly #families = new Families(() => new Changes());
  readonly #history = new KernelHistory();
  readonly #compile = (trace: Trace): Instance => ({
    ...compile(trace, { history: this.#history, foldConstants: false }),
    traces: [],
    literals: [],
  });
  readonly #makePullback = pullbacksCompiledBy(this.#compile);

  /** `operands` says which arguments hold numbers that the operator only computes with. */
  constructor(
    readonly name: string,
    readonly fn: (...args: unknown[]) => unknown,
    readonly operands: readonly boolean[],
  ) {}

  call(args: readonly unknown[]): unknown {
    const signature = new Signature(args, this.operands);
    const family = this.#families.of(signature);
    for (const program of family.programsFor(signature)) {
      const call = program.match(signature);
      if (call) return program.recording.run(program.instance, call, this.#makePullback);
    }

    const pattern = family.changes.patternFor(signature);
    const session = new Session({ transform: this.name, locates: false });
    const record = () => new Recording(session, this.fn(...signature.instantiate(session, pattern)));
    const recording = times.trace.time(() => session.record(record));
    const instance = this.#compile(recording.forward);
    family.add(new Program(session, signature, pattern, recording, instance), session, signature);
    return recording.run(instance, callOf(session, recording), this.#makePullback);
  }
}
