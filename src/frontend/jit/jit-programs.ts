// The programs of a jitted function. Such a function may also depend on JavaScript state that no trace can see, such as
// a variable that it closes over. So a program is on trial at first: a call that fits it is traced all the same, and
// runs what that trace says. The program is trusted once the two agree. No trace runs but that of the call in hand, so
// nothing is written or drawn twice.

import { BoundedMap } from "../../base/bounded-map.js";
import { UsageError } from "../../base/errors.js";
import { counters, times } from "../../base/metrics.js";
import { Executables, type Instance } from "../../compiler/executables.js";
import type { Trace } from "../../ir/trace.js";
import { KernelHistory } from "../../kernel/generalize.js";
import * as S from "../../sizes/index.js";
import { callOf, Families, type Family, type Prepared, Program } from "../programs/programs.js";
import { pullbacksCompiledBy } from "../programs/pullback.js";
import { Recording } from "../programs/recording.js";
import { Changes, type Pattern, Signature } from "../programs/signature.js";
import type { Job } from "../programs/turns.js";
import type { Tensor } from "../tensor/tensor.js";
import { ViewNeeded } from "../tracing/copies.js";
import { type CallHook, Session } from "../tracing/session.js";
import type { Slot } from "../tracing/watches.js";
import { type Capture, captureThrough, type Rule, type Transform, type Transformed } from "./call-trace.js";
import { type Compilation, CompilationLog } from "./causes.js";
import { Trial } from "./trial.js";

export interface JitProgramOptions {
  /** Whether sizes start symbolic (`true`), never are (`false`), or become so once they change. */
  readonly dynamic?: boolean;
  readonly foldConstants: boolean;
  readonly transforms: readonly Transform[];
  /** Whether a trace may have to run as it is, without being traced again. */
  readonly mayRunInPieces: boolean;
  /** Whether the function is known to depend on nothing that a trace can't follow. */
  readonly isPure: boolean;
  /** Told of each trace that does not just confirm a program. */
  readonly onTrace: (cause: string) => void;
}

/** What there is to show of a program. It holds on to no tensor. */
export interface Listing {
  readonly instance: Instance;
  readonly traces: readonly Trace[];
  /** Why its executable was made. */
  readonly compilation: Compilation | undefined;
}

export class JitProgram extends Program {
  trial: Trial | undefined;
  /** The name of state that the function changes and the program can't, so that each call must be traced. */
  unrepeatable: string | undefined;
  listing!: Listing;
  /** The replacements that the user's transforms asked for. */
  rules!: readonly Rule[];
  /** The patterns of the tensors in fields, by path. */
  fields!: ReadonlyMap<string, Pattern>;
}

interface Traced extends Transformed {
  readonly fields: ReadonlyMap<Slot, Pattern>;
}

const MOST_REMEMBERED = 4096;

const UNSEEN_CHANGE = "a JavaScript value that it closes over has changed, or it makes an instance of a class";

export class JitPrograms {
  readonly log = new CompilationLog();
  /** That of the last call. */
  latest: Listing | undefined;
  /** By the outline of a call, or the path of a field. */
  readonly #changes = new BoundedMap<string, Changes>(MOST_REMEMBERED);
  readonly #families = new Families<JitProgram>(({ outline }) => this.#changesOf(outline));
  readonly #executables: Executables;
  readonly #compilations = new WeakMap<object, Compilation>();
  readonly #makePullback = pullbacksCompiledBy((trace) => this.#executables.instanceFor(trace).instance);
  #keepsViews: boolean;

  constructor(
    readonly fn: (receiver: unknown, args: readonly unknown[]) => unknown,
    readonly options: JitProgramOptions,
  ) {
    this.#keepsViews = options.mayRunInPieces;
    this.#executables = new Executables(
      { history: new KernelHistory(), foldConstants: options.foldConstants },
      options.dynamic === false,
    );
  }

  run({ program, call }: Prepared): unknown {
    return program.recording.run(program.instance, call, this.#makePullback);
  }

  /** The same, to run off the event loop. */
  schedule({ program, call }: Prepared): Job<unknown> {
    return program.recording.schedule(program.instance, call, this.#makePullback);
  }

  /** Finds or makes the program for a call. One that `isLate` has waited while its caller went on. */
  prepare(receiver: unknown, args: readonly unknown[], isLate = false): Prepared<JitProgram> {
    const signature = new Signature(args, undefined, receiver);
    const family = this.#families.of(signature);
    for (const program of family.programsFor(signature)) {
      const call = program.match(signature);
      if (!call) continue;
      if (program.unrepeatable || program.trial?.vouchesFor(call) === false)
        return this.#make(signature, family, { program, call }, isLate);
      this.latest = program.listing;
      counters.cacheHits++;
      return { program, call };
    }
    return this.#make(signature, family);
  }

  #changesOf(key: string): Changes {
    return this.#changes.get(key) ?? this.#changes.set(key, new Changes());
  }

  /** Traces a call. The program takes the place of one that `fitted` the call but is on trial. */
  #make(
    signature: Signature,
    family: Family<JitProgram>,
    fitted?: Prepared<JitProgram>,
    isLate = false,
  ): Prepared<JitProgram> {
    const programs = family.programsFor(signature);
    const objection = fitted ? UNSEEN_CHANGE : objectionOf(programs, signature);
    const earlier = fitted?.program;
    const pattern = earlier?.pattern ?? family.changes.patternFor(signature, this.options.dynamic);
    const traced = this.#trace(signature, pattern, fitted);
    const { session, recording, stages, fields } = traced;
    const agrees = fitted !== undefined && agree(fitted, traced);
    if (fitted && isLate && !agrees)
      throw new UsageError(
        `jit: this async call had to wait for another, and ${UNSEEN_CHANGE}; pass the value as an argument, or await that call first`,
      );

    const { instance, isNew } = agrees
      ? { instance: fitted.program.instance, isNew: false }
      : this.#executables.instanceFor(recording.forward, session.journal.volatileNumbers);
    if (agrees) recording.shareDerivativeOf(fitted.program.recording);
    counters[isNew ? "compiles" : "cacheHits"]++;
    if (!agrees) {
      const compilation = this.log.add(signature, objection, isNew);
      if (isNew) this.#compilations.set(instance.executable, compilation);
      this.options.onTrace(compilation.cause);
    } else if (earlier?.unrepeatable)
      this.options.onTrace(`it changes ${earlier.unrepeatable}, which is no public field of an argument or a Module`);

    const program = new JitProgram(session, signature, pattern, recording, instance, fields);
    program.rules = traced.rules;
    program.unrepeatable = session.journal.unrepeatable;
    // No call of such a function may be traced twice, as one that finds a copy where it needs a view would be.
    if (program.unrepeatable) this.#keepsViews = true;
    program.fields = new Map([...fields].map(([{ path }, own]) => [path, own]));
    program.trial = this.options.isPure ? undefined : new Trial(session, earlier?.trial, agrees);
    this.latest = program.listing = agrees
      ? fitted.program.listing
      : { instance, traces: [...stages, ...instance.traces], compilation: this.#compilations.get(instance.executable) };
    if (earlier) programs.splice(programs.indexOf(earlier), 1);
    family.add(program, session, signature);
    return { program, call: callOf(session, recording) };
  }

  /** It makes the choices that the trace of a program which `fitted` made. */
  #trace(signature: Signature, pattern: Pattern, fitted: Prepared<JitProgram> | undefined): Traced {
    const earlier = fitted?.program;
    const { dynamic, transforms } = this.options;
    const fields = new Map<Session, Map<Slot, Pattern>>();
    const capture = (calls?: CallHook): Capture => {
      const patterns = new Map<Slot, Pattern>();
      // A size in a field starts fixed whatever `dynamic` says, since most are those of weights.
      const standFor = (slot: Slot, tensor: Tensor): Tensor | undefined => {
        const own = Signature.of(tensor);
        const field = earlier
          ? earlier.fields.get(slot.path)
          : this.#changesOf(`${slot.path} ${own.key}`).patternFor(own, dynamic && undefined);
        if (!field?.isSymbolic || !field.takeTensor(tensor, [])) return undefined;
        patterns.set(slot, field);
        return own.instantiate(session, field)[0] as Tensor;
      };
      const typical = earlier?.arguments.map((argument) => argument.typical);
      const session: Session = new Session({
        transform: "jit",
        locates: true,
        calls,
        standFor,
        typical,
        standIns: fitted?.program.trial?.standInsFor(fitted.call),
        keepsViews: this.#keepsViews,
      });
      const record = () => new Recording(session, this.fn(...signature.enter(session, pattern)), earlier?.recording);
      fields.set(session, patterns);
      return { session, recording: times.trace.time(() => session.record(record)) };
    };
    try {
      const trial = fitted && { rules: fitted.program.rules, agrees: (later: Capture) => agree(fitted, later) };
      const last = captureThrough(transforms, capture, trial);
      return { ...last, fields: fields.get(last.session) as Map<Slot, Pattern> };
    } catch (error) {
      if (!(error instanceof ViewNeeded)) throw error;
      this.#keepsViews = true;
      // The function now runs more than once for one call, which is harmless only if that changes nothing.
      const again = () => this.#trace(signature, pattern, fitted);
      if (this.options.isPure) return again();
      const traced = [...fields.keys()].some(({ journal }) => journal.unrepeatable) ? undefined : again();
      if (traced && again().recording.key === traced.recording.key) return traced;
      throw new UsageError(
        `jit: a reshape made it trace this call again, and ${UNSEEN_CHANGE}; keep that state in an argument or a Module`,
      );
    }
  }
}

const isSameTensor = (a: Tensor, b: Tensor): boolean =>
  a.variable === b.variable &&
  S.sameShape([a.layout.offset, ...a.sizes, ...a.layout.strides], [b.layout.offset, ...b.sizes, ...b.layout.strides]);

/** Whether a program would have done with a call just what a later trace of that call says. */
const agree = ({ program, call }: Prepared, { session, recording }: Capture): boolean =>
  program.recording.key === recording.key &&
  call.tensors.length === session.inputs.tensors.length &&
  call.tensors.every((tensor, i) => isSameTensor(tensor, session.inputs.tensors[i])) &&
  call.objects.every((object, i) => object === session.journal.watches.objects[i]) &&
  call.values.every((value, i) => Object.is(value, session.inputs.numbers[i].hint));

/** What the latest of a family's programs has against a call, other than a size that is written into it. */
function objectionOf(programs: readonly Program[], signature: Signature): string | undefined {
  const program = programs.findLast(({ pattern }) => pattern.take(signature.numbers, []));
  if (!program) return undefined;
  const call = program.gather(signature);
  if (!call) return program.captures.change(signature);
  return `the last program relies on ${program.assumptions.brokenBy(program.arguments, call.values).join(" and ")}`;
}
