// The programs of one function. `jit` and every eager operator keep one of these: an eager call is a cached program of
// one operator, so there is no second set of kernels to disagree with the first.

import { BoundedMap } from "../base/bounded-map.js";
import { times } from "../base/metrics.js";
import { compile } from "../compiler/compile.js";
import type { Argument } from "../ir/node.js";
import type { Trace } from "../ir/trace.js";
import { KernelHistory } from "../kernel/generalize.js";
import type { Executable } from "../runtime/executable.js";
import { evaluate, formatSize, type Size } from "../sizes/index.js";
import { type Capture, captureThrough, type Transform } from "./call-trace.js";
import { type Compilation, CompilationLog } from "./causes.js";
import { type Compiler, Recording } from "./recording.js";
import { type CallHook, Session } from "./session.js";
import { type NumberKind, Signature } from "./signature.js";
import { Surroundings } from "./surroundings.js";
import type { Tensor } from "./tensor.js";

export interface ProgramOptions {
  readonly name: string;
  /** Whether sizes start symbolic (`true`), never are (`false`), or become so once they change. */
  readonly dynamic?: boolean;
  readonly foldConstants: boolean;
  /** Keeps the traces, with the user's lines. */
  readonly keepsTraces: boolean;
  /** Which arguments hold numbers that the function only computes with. */
  readonly operands?: readonly boolean[];
  readonly transforms?: readonly Transform[];
  /** Told of each call, before it runs. */
  readonly onCall?: (program: Program, isNew: boolean) => void;
}

export interface Program {
  /** The signature's numbers; `undefined` where they are symbolic. */
  readonly numbers: readonly (number | undefined)[];
  readonly arguments: readonly Argument[];
  readonly guards: readonly Size[];
  readonly surroundings: Surroundings;
  readonly recording: Recording;
  readonly executable: Executable;
  readonly traces: readonly Trace[];
  /** Why it was made. It is kept along with the traces. */
  readonly compilation: Compilation | undefined;
}

/** A call that is ready to run. */
export interface Prepared {
  readonly program: Program;
  /** The arguments' tensors, and then those that the function reaches in other ways. */
  readonly tensors: readonly Tensor[];
  readonly values: readonly number[];
}

/** The programs for one key. */
interface Family {
  readonly tokens: Signature["tokens"];
  readonly first: readonly number[];
  readonly changed: boolean[];
  readonly programs: Program[];
}

const MOST_FAMILIES = 128;
/** So many families are found without spelling out a key. */
const RECENT_FAMILIES = 8;
const MOST_IN_A_FAMILY = 64;

export class Programs {
  readonly log = new CompilationLog();
  /** That of the last call. */
  latest: Program | undefined;
  readonly #families = new BoundedMap<string, Family>(MOST_FAMILIES);
  readonly #recent: Family[] = [];
  readonly #history = new KernelHistory();
  readonly #compile: Compiler = (trace) => this.#compileWithStages(trace).executable;

  constructor(
    readonly fn: (...args: unknown[]) => unknown,
    readonly options: ProgramOptions,
  ) {}

  call(args: readonly unknown[]): unknown {
    return this.run(this.prepare(args));
  }

  run({ program, tensors, values }: Prepared): unknown {
    return program.recording.run(program.executable, tensors, values, this.#compile);
  }

  /** The same off the event loop. Only one such call may be in progress. */
  callInBackground(args: readonly unknown[]): Promise<unknown> {
    const { program, tensors, values } = this.prepare(args);
    return program.recording.runInBackground(program.executable, tensors, values, this.#compile);
  }

  /** Finds or makes the program for a call. */
  prepare(args: readonly unknown[]): Prepared {
    const signature = new Signature(args, this.options.operands);
    const family = this.#familyOf(signature);
    for (const program of family.programs) {
      const values = argumentsFor(program, signature.numbers);
      const tensors = values && program.surroundings.tensors(signature.tensors);
      if (!values || !tensors) continue;
      this.latest = program;
      this.options.onCall?.(program, false);
      return { program, tensors, values };
    }

    const { program, session } = this.#trace(signature, family);
    if (family.programs.push(program) > MOST_IN_A_FAMILY) family.programs.shift();
    this.latest = program;
    this.options.onCall?.(program, true);
    return { program, tensors: session.tensors, values: session.arguments.map(({ hint }) => hint) };
  }

  #familyOf(signature: Signature): Family {
    for (const family of this.#recent) if (signature.has(family.tokens)) return family;
    const { key, tokens, numbers } = signature;
    const family =
      this.#families.get(key) ?? this.#families.set(key, { tokens, first: numbers, changed: [], programs: [] });
    if (this.#recent.unshift(family) > RECENT_FAMILIES) this.#recent.pop();
    return family;
  }

  #trace(signature: Signature, { first, changed, programs }: Family): { program: Program; session: Session } {
    const { name, dynamic, keepsTraces, transforms = [] } = this.options;
    const numbers: (number | undefined)[] = [...signature.numbers];
    // `instantiate` asks about every number in turn, and so leaves those that are written into the program.
    const makesSymbolic = (i: number, kind: NumberKind): boolean => {
      changed[i] ||= signature.numbers[i] !== first[i];
      if (kind === "symInt" || (kind === "size" ? (dynamic ?? changed[i]) : dynamic || changed[i]))
        numbers[i] = undefined;
      return numbers[i] === undefined;
    };
    const objection = keepsTraces ? objectionOf(programs, signature) : undefined;
    const capture = (calls?: CallHook): Capture => {
      const session = new Session({ transform: name, locates: keepsTraces, calls });
      const record = () => new Recording(session, this.fn(...signature.instantiate(session, makesSymbolic)));
      return { session, recording: times.trace.time(() => session.record(record)) };
    };
    const { session, recording, stages } =
      transforms.length > 0 ? captureThrough(transforms, capture) : { ...capture(), stages: undefined };
    const { executable, traces } = this.#compileWithStages(recording.unified());
    const program = {
      numbers,
      arguments: session.arguments,
      guards: [...session.assumptions.guards.values()],
      surroundings: new Surroundings(session, signature.tensors.length),
      recording,
      executable,
      traces: keepsTraces ? [...(stages ?? [recording.trace]), ...traces] : [],
      compilation: keepsTraces ? this.log.add(signature.args, objection) : undefined,
    };
    return { program, session };
  }

  #compileWithStages(trace: Trace) {
    return compile(trace, { history: this.#history, foldConstants: this.options.foldConstants });
  }
}

/** What the latest of a family's programs has against a call, other than a size that is written into it. */
function objectionOf(programs: readonly Program[], { numbers, tensors }: Signature): string | undefined {
  const fitting = programs.findLast((program) => argumentsFor(program, numbers));
  if (fitting) return fitting.surroundings.change(tensors);
  const program = programs.at(-1);
  const values = program && argumentsFor({ ...program, guards: [] }, numbers);
  if (!program || !values) return undefined;
  const broken = brokenGuards(program, values).map((guard) => formatSize(guard));
  return `the last program relies on ${broken.join(" and ")}`;
}

/** The values of a program's arguments for a call with these numbers, if the program fits it. */
function argumentsFor(program: Program, numbers: readonly number[]): number[] | undefined {
  const values: number[] = [];
  for (let i = 0; i < numbers.length; i++) {
    const expected = program.numbers[i];
    if (expected === undefined) values.push(numbers[i]);
    else if (expected !== numbers[i]) return undefined;
  }
  program.surroundings.addCounters(values);
  return program.guards.length === 0 || brokenGuards(program, values).length === 0 ? values : undefined;
}

function brokenGuards(program: Program, values: readonly number[]): Size[] {
  const bindings = new Map(program.arguments.map((argument, i) => [argument, values[i]]));
  return program.guards.filter((guard) => !evaluate(guard, bindings));
}
