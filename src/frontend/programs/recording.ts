// A finished trace, with all that it takes to run it on tensors: which go in, what comes out, which cells change, and
// what autograd must remember.

import { unique } from "../../base/arrays.js";
import type { Device } from "../../base/device.js";
import { UsageError } from "../../base/errors.js";
import { withUsersFrames } from "../../base/location.js";
import { type Place, store } from "../../base/places.js";
import type { Instance } from "../../compiler/executables.js";
import type { Memory } from "../../device/backend.js";
import type { SiteRange } from "../../device/checks.js";
import { identityOf } from "../../ir/attributes.js";
import { inGraph } from "../../ir/graph.js";
import { type Node, reachable } from "../../ir/node.js";
import { Rewrite } from "../../ir/rewrite.js";
import { Trace } from "../../ir/trace.js";
import type { Executable, Results } from "../../runtime/executable.js";
import { evaluate, type Size, type Unknown } from "../../sizes/index.js";
import { Derivative, type Differentiable } from "../autograd/derivative.js";
import { Derived, Entry, type Pullback, Saved } from "../autograd/tape.js";
import type { Cell } from "../tensor/cell.js";
import { isInTurn, storeUpdate } from "../tensor/edits.js";
import { Block, type History, keepingAlive, Lease, Storage, type Variable } from "../tensor/storage.js";
import type { SymInt } from "../tensor/sym-int.js";
import type { Tensor } from "../tensor/tensor.js";
import { UNCHANGED } from "../tracing/branches.js";
import type { Session } from "../tracing/session.js";
import { Slot } from "../tracing/watches.js";
import { confirmIfOverdue, refuseIfVoid, restoreIfVoid, unconfirmedRun, warnOfLostWrites } from "./after-failure.js";
import { type Call, Exporter, type Made, make, Recipe, spellTemplate } from "./results.js";
import type { AsMade, Job } from "./turns.js";

/** An executable, with the values of the arguments that it has beyond those of its trace. */
export interface Runnable {
  readonly executable: Pick<Executable, "run">;
  readonly literals: readonly number[];
}

/** Makes what runs the backward graph of a call, with the compiler that made the forward program. */
export type MakePullback = (derivative: Differentiable) => Pullback;

/** A write to the field `key` of a cell, or of one of the call's objects. */
interface Write {
  readonly owner: Cell<unknown> | number;
  readonly key: string;
  readonly value: unknown;
}

const ownerOf = ({ owner }: Write, { objects }: Call): object => (typeof owner === "number" ? objects[owner] : owner);

/** Random draws may be counted in any order, so asynchronous calls and other code never race over these. */
const isDrawCount = ({ owner, value }: Write): boolean =>
  typeof owner !== "number" && value instanceof Recipe && value.isCount;

/** For each unfinished asynchronous call, the objects whose fields it has yet to set. */
const unsettled = new Set<readonly object[]>();

/** A call that went ahead would work from the old fields, and one of the two updates would be lost. */
function requireSettled({ objects }: Call): void {
  for (const owners of unsettled)
    if (!isInTurn() && owners.some((owner) => objects.includes(owner)))
      throw new UsageError(
        "an async call has yet to set a field of an object that this call uses; await that call first",
      );
}

const withLiterals = (values: readonly number[], literals: readonly number[]): readonly number[] =>
  literals.length > 0 ? [...values, ...literals] : values;

export class Recording {
  /** As it was captured. */
  readonly trace: Trace;
  /** For each input of the trace, the first of the call's tensors on that storage. */
  readonly #inputs: readonly number[];
  readonly #result: unknown;
  readonly #writes: readonly Write[];
  /** The collections that the traced call made, until that call has taken them, and their identities. */
  readonly made: object[];
  readonly identities: ReadonlySet<number>;
  readonly #lines: Exporter["lines"];
  readonly #equalities: ReadonlyMap<Unknown, Size>;
  /** The call's tensors that gradients go to, and the variables that they come from. */
  readonly #sources: readonly { tensor: number; mark: Node }[];
  readonly #derived: readonly { variable: Recipe<Variable>; node: Node }[];
  /** Whether `backward()` has been through the history of all of them, so that nothing need be saved. */
  readonly #isFreed: boolean;
  readonly #isTrainingStep: boolean;
  /** The storage of each of the trace's outputs. */
  readonly #outputs: readonly Recipe<Storage>[];
  /** Whether a failed check may cost a write that comes before it. */
  readonly #mayLoseWrites: boolean;
  /** Those that it uses, if it has to know how their checks came out. */
  readonly #devices: readonly Device[];
  #derivative: Derivative | undefined;
  #pullback: Pullback | undefined;

  /** Call this at the end of `session.record`. `earlier` is the last trace of the same kind of call. */
  constructor(session: Session, result: unknown, earlier?: Recording) {
    const cells = session.journal.save();
    const exporter = new Exporter(session, [result, ...cells.values()], earlier?.identities);
    this.#result = exporter.export(result);
    this.#writes = [...cells].map(([cell, value]) => ({
      owner: cell instanceof Slot ? cell.watch.position : cell,
      key: cell instanceof Slot ? cell.key : "value",
      value: exporter.export(value),
    }));
    session.copies.settle(session.assumptions, (storage) => storage.block !== undefined || exporter.shows(storage));
    this.made = exporter.made;
    this.identities = new Set(exporter.made.map(identityOf));
    this.#lines = exporter.lines;
    this.#equalities = session.assumptions.equalities;

    const changed = [...session.values.rebasedIn(session.scope), ...exporter.newVariables.keys()];
    const derived = changed.map((variable) => ({
      variable: exporter.variable(variable),
      node: session.values.tracked(variable),
      hadHistory: variable.history !== undefined,
    }));
    const [byStorage, byVariable] = [new Map<Storage, number>(), new Map<Variable, number>()];
    for (const [i, { variable }] of [...session.inputs.tensors.entries()].reverse()) {
      byStorage.set(variable.storage, i);
      byVariable.set(variable, i);
    }
    this.#inputs = [...session.inputs.nodes.keys()].map((storage) => byStorage.get(storage) as number);
    this.#sources = [...session.values.marks].flatMap(([variable, mark]) =>
      byVariable.has(variable) ? { tensor: byVariable.get(variable) as number, mark } : [],
    );
    this.#derived =
      this.#sources.length > 0 ? derived.filter(({ node, hadHistory }) => node.differentiable || hadHistory) : [];
    const spent = new Set(session.values.freed);
    for (const node of spent.size > 0 ? reachable(this.#derived.map(({ node }) => node)) : [])
      if (node.differentiable && node.operands.some((operand) => spent.has(operand))) spent.add(node);
    this.#isFreed = this.#derived.every(({ node }) => spent.has(node));
    this.#isTrainingStep = session.values.freed.size > 0;
    this.#outputs = exporter.storages;

    const writes = [...session.inputs.nodes].map(([storage, input]) =>
      session.values.of(storage) === input ? undefined : session.values.of(storage),
    );
    const { outputs, sizes } = exporter;
    const parts = {
      arguments: session.inputs.numbers,
      inputs: [...session.inputs.nodes.values()],
      outputs,
      writes,
      effects: session.checks.chain(session.inputs.nodes),
      sizes,
    };
    this.trace = new Trace("as captured", parts, session.options.locates ? [...session.graph.values()] : []);
    const setsFields = !this.#writes.every(isDrawCount);
    this.#mayLoseWrites = session.checks.count > 0 && (setsFields || session.checks.followWrites);
    this.#devices = setsFields || this.#mayLoseWrites ? unique(this.trace.roots.map(({ device }) => device)) : [];
  }

  /** Equal for recordings that do the same with the same call. */
  get key(): string {
    const writes = this.#writes.flatMap(({ owner, key, value }) => [owner, key, value]);
    const gradients = [
      this.#isFreed,
      ...this.#sources.map(({ tensor }) => tensor),
      ...this.#derived.map(({ variable }) => variable),
    ];
    return [
      this.trace.key,
      this.#inputs,
      ...[...this.#lines, [this.#result, ...writes, ...gradients]].map((line) => line.map(spellTemplate)),
    ].join(";");
  }

  /** What to compile: the trace, with equal sizes spelt alike, and with the further results that `backward()` needs. */
  get forward(): Trace {
    if (!this.#isFreed) return this.#differentiate().forward;
    if (this.#equalities.size === 0) return this.trace;
    const rewrite = new Rewrite();
    for (const [unknown, size] of this.#equalities) rewrite.unknowns.set(unknown, size);
    return inGraph(new Map(), () => rewrite.trace(this.trace, this.trace.title));
  }

  /** Call this to run the executable that was compiled for `other`, which has the same key. */
  shareDerivativeOf(other: Recording): void {
    this.#derivative = other.#derivative;
    this.#pullback = other.#pullback;
  }

  /** `call` stands for the session's. */
  run({ executable, literals }: Runnable, call: Call, makePullback: MakePullback): unknown {
    if (unsettled.size > 0) requireSettled(call);
    confirmIfOverdue(this.#devices);
    const storages = this.storagesOf(call.tensors);
    const entry = this.#derived.length > 0 ? this.#remember(call, storages, makePullback) : undefined;
    const [memories, args] = [this.#memoriesOf(storages), withLiterals(call.values, literals)];
    let results: Results;
    try {
      results = keepingAlive(storages, () => executable.run(memories, args));
    } catch (error) {
      throw this.#explained(error);
    }
    const unconfirmed = unconfirmedRun(this.#devices);
    if (unconfirmed && this.#mayLoseWrites) unconfirmed.annotate = warnOfLostWrites;
    return this.#conclude({ call, results, objects: [] }, this.#writes, entry, unconfirmed);
  }

  #explained(error: unknown): unknown {
    return this.#mayLoseWrites ? warnOfLostWrites(error) : error;
  }

  /** The same off the event loop. The tensors that it writes are locked until it settles. */
  schedule({ executable, literals }: Instance, call: Call, makePullback: MakePullback): Job<unknown> {
    const [storages, args] = [this.storagesOf(call.tensors), withLiterals(call.values, literals)];
    const written = storages.filter((_, i) => this.trace.parts.writes[i]);
    // A count of draws moves on at once, so that other code draws other random numbers meanwhile.
    const bindings = new Map(executable.plan.arguments.map((argument, i) => [argument, args[i]]));
    const known = {
      call,
      results: { outputs: [], sizes: executable.plan.sizes.map((size) => evaluate(size, bindings)) },
      objects: [],
    };
    const later = this.#writes.filter((write) => {
      const count = isDrawCount(write) && (write.value as Recipe<SymInt>).of(known);
      if (!count || Number.isNaN(count.size)) return true;
      store(ownerOf(write, call), write.key, count);
      return false;
    });
    const run = async (asMade: AsMade) => {
      const entry = this.#derived.length > 0 ? this.#remember(call, storages, makePullback) : undefined;
      const memories = this.#memoriesOf(storages);
      // What it reads is copied on a write.
      const snapshots = Lease.all(storages.map((storage) => storage.snapshot()));
      const results = await executable
        .runAsync(memories, args)
        .catch((error) => Promise.reject(this.#explained(error)))
        .finally(() => snapshots.release());
      return asMade(() => this.#conclude({ call, results, objects: [] }, later, entry));
    };
    const owners = later.flatMap(({ owner }) => (typeof owner === "number" ? [call.objects[owner]] : []));
    unsettled.add(owners);
    const locks = Lease.all(written.map((storage) => storage.lock()));
    return {
      tensors: call.tensors,
      objects: call.objects,
      changesState: later.length > 0 || (this.#derived.length > 0 && written.length > 0),
      run: (asMade) =>
        run(asMade).finally(() => {
          unsettled.delete(owners);
          locks.release();
        }),
    };
  }

  /** The fields that a run sets. */
  placesOf(call: Call): Place[] {
    return this.#writes.map((write) => [ownerOf(write, call), write.key]);
  }

  /** The storage of each of the trace's inputs. */
  storagesOf(tensors: readonly Tensor[]): Storage[] {
    return this.#inputs.map((at) => tensors[at].variable.storage);
  }

  #memoriesOf(storages: readonly Storage[]): Memory[] {
    const { writes } = this.trace.parts;
    return storages.map((storage, i) => {
      if (writes[i]) storage.own();
      return storage.ready.memory;
    });
  }

  #conclude(made: Made, writes: readonly Write[], entry: Entry | undefined, unconfirmed?: SiteRange): unknown {
    for (const write of writes) {
      const [owner, value] = [ownerOf(write, made.call), make(write.value, made)];
      if (value === UNCHANGED) continue;
      if (unconfirmed) restoreIfVoid(unconfirmed, owner, write.key, value);
      (isDrawCount(write) ? store : storeUpdate)(owner, write.key, value);
    }
    // So far only the storages have been made that those writes keep.
    if (unconfirmed)
      refuseIfVoid(
        unconfirmed,
        this.#outputs.flatMap(({ slot }) => (made.objects[slot] as Storage) ?? []),
      );
    const result = make(this.#result, made);
    if (!entry) return result;
    if (this.#derivative) this.#saveOutputs(this.#derivative, made, entry.saved);
    for (const [position, { variable }] of this.#derived.entries())
      variable.of(made).history = new Derived(entry, position);
    return result;
  }

  /** The call's entry on the tape. It borrows the inputs that it needs before the call can write to them. */
  #remember({ tensors, values }: Call, storages: readonly Storage[], makePullback: MakePullback): Entry {
    const saved = new Saved(values);
    if (this.#isFreed) return new Entry(undefined, saved, []);
    const derivative = this.#differentiate();
    this.#pullback ??= makePullback(derivative);
    for (const { position } of derivative.savedInputs) saved.add(storages[position].snapshot());
    const sources = this.#sources.map(({ tensor }) => {
      const { history, storage } = tensors[tensor].variable;
      return { history: history as History, dtype: storage.dtype, device: storage.device, length: storage.length };
    });
    return new Entry(this.#pullback, saved, sources);
  }

  #saveOutputs({ savedOutputs, counts }: Derivative, made: Made, saved: Saved): void {
    const { outputs, sizes } = made.results;
    const first = this.trace.parts.sizes.length;
    for (const [i, { node, position }] of savedOutputs.entries()) {
      const borrowed = this.#outputs[position]?.of(made).snapshot();
      saved.add(
        borrowed ?? new Storage(node.dtype, node.device, sizes[first + i], new Block(node.device, outputs[position])),
      );
    }
    if (counts.length > 0) saved.numbers = [...saved.numbers, ...sizes.slice(-counts.length)];
  }

  #differentiate(): Derivative {
    try {
      this.#derivative ??= new Derivative({
        trace: this.trace,
        results: this.#derived.map(({ node }) => node),
        sources: this.#sources.map(({ mark }) => mark),
        equalities: this.#equalities,
        isTrainingStep: this.#isTrainingStep,
      });
    } catch (error) {
      throw withUsersFrames(error);
    }
    return this.#derivative;
  }
}
