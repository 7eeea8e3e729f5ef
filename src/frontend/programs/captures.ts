// What a traced function reached beyond its arguments: tensors that it closes over, cells, and the fields of objects.
// A program is reused only while these are still as it found them.

import { type Container, itemsIn } from "../../base/containers.js";
import { holdsValue } from "../../base/observed.js";
import { ABSENT, announced, load, notesOnAnnounced } from "../../base/places.js";
import { isPlainObject } from "../../base/tree.js";
import { identityOf } from "../../ir/attributes.js";
import { domainOf } from "../../ir/node.js";
import type { Cell } from "../tensor/cell.js";
import { describe } from "../tensor/describe.js";
import type { Layout } from "../tensor/layout.js";
import type { History, Storage, Variable } from "../tensor/storage.js";
import { SymInt } from "../tensor/sym-int.js";
import { Tensor } from "../tensor/tensor.js";
import type { Contents } from "../tracing/journal.js";
import type { Session } from "../tracing/session.js";
import { hasFields, Slot, type Watch } from "../tracing/watches.js";
import type { Call } from "./results.js";
import { historyKey, type Pattern, type Signature } from "./signature.js";

/** A call whose parts are being gathered. */
interface Gathered {
  readonly tensors: Tensor[];
  readonly objects: object[];
  readonly values: number[];
}

/** Says whether a value fits the program, and adds to the call what the program needs of it. */
type Take = (value: unknown, call: Gathered) => boolean;

/** One read of a cell, or else of the field `name` of one of the call's objects. */
interface Read {
  readonly cell: Cell<unknown> | undefined;
  readonly object: number;
  readonly name: string;
  readonly take: Take;
  /** The module that it reads, if only the identity of the value counts. It then holds until a module is changed. */
  readonly module: object | undefined;
  /** Where among the call's tensors it puts the value, if that is one. */
  readonly at: number | undefined;
  /** What the trace found, as text for `explain`. */
  readonly found: string;
}

// These closures are made at the top level, and know objects by their identity numbers, so as to keep no session alive.

const constant =
  (found: unknown): Take =>
  (value) =>
    Object.is(value, found);

const identical =
  (identity: number): Take =>
  (value) =>
    typeof value === "object" && value !== null && identityOf(value) === identity;

/** `objects` take the items at some positions. */
const holding =
  (contents: Contents, fits: Take, objects: readonly (readonly [number, Take])[]): Take =>
  (value, call) => {
    const items = fits(value, call) && itemsIn(value as Container);
    return items && contents.are(items) && objects.every(([i, take]) => take(items[i], call));
  };

const size =
  (domain: string | undefined): Take =>
  (value, { values }) => {
    if (!(value instanceof SymInt)) return false;
    values.push(value.size as number);
    return domain === undefined || domainOf(value.size as number) === domain;
  };

const tensorAt =
  (at: number, fits: Take | undefined): Take =>
  (value, call) => {
    if (!(value instanceof Tensor)) return false;
    call.tensors[at] = value;
    return fits ? fits(value, call) : value.constructor === Tensor;
  };

const laidOutAs =
  (pattern: Pattern): Take =>
  (value, { values }) =>
    pattern.takeTensor(value as Tensor, values);

const objectAt =
  (at: number, fits: Take): Take =>
  (value, call) => {
    call.objects[at] ??= value as object;
    return call.objects[at] === value && fits(value, call);
  };

const isArray: Take = (value) => Array.isArray(value);

function hasKeys(object: object, keys: readonly string[] | number): boolean {
  if (typeof keys === "number") return (object as unknown[]).length === keys;
  const own = Object.keys(object);
  return own.length === keys.length && own.every((key, i) => key === keys[i]);
}

const show = (value: unknown): string => (value === ABSENT ? "missing" : describe(value));

/** A variable that must be the same one, with the same kind of history. */
interface Fixed {
  readonly at: number;
  readonly serial: number;
  readonly leaf: History | boolean;
}

/** The captured tensors that last passed the guards, none aliasing an argument. Serial numbers keep none of them alive. */
interface Verified {
  readonly facts: readonly { readonly serial: number; readonly history: string; readonly layout: Layout }[];
  readonly storages: ReadonlySet<number>;
}

/** What a call need not read again while no module has been changed. Most reads of a model are of that kind. */
interface Shortcut {
  /** The tensors that follow those of the arguments, with those from modules filled in. */
  readonly tensors: readonly (Tensor | undefined)[];
  /** The reads that are left. */
  readonly reads: readonly Read[];
}

const leafOf = ({ history }: Variable): History | boolean => (history?.isLeaf ? history : history !== undefined);

export class Captures {
  readonly #argumentCount: number;
  readonly #reads: Read[] = [];
  /** The tensors and the objects that follow those of the arguments; `undefined` where a read supplies one. */
  readonly #tensors: readonly (Tensor | undefined)[];
  readonly #objects: (object | undefined)[] = [];
  /** The keys, or for an array the length, that each of these objects must have. */
  readonly #keys: (readonly [at: number, keys: readonly string[] | number])[] = [];
  /** Objects among the arguments that are there twice, and how many distinct ones there must be if some are written. */
  readonly #repeats: (readonly [at: number, first: number])[];
  readonly #distinct: number | undefined;
  readonly #fixed: Fixed[] = [];
  /** A method such as `t_` gives a captured tensor another layout. */
  readonly #layouts: (readonly [Tensor, Layout])[];
  readonly #captured = new Map<Storage | Variable, number>();
  /** Positions of the tensors that may be others on each call, and of those among them whose layouts are fixed here. */
  readonly #varying: number[] = [];
  readonly #described = new Set<number>();
  readonly #description: string;
  /** Whether there is nothing to test, as for most operators. */
  readonly #isEmpty: boolean;
  readonly #readsModules: boolean;
  #verified: Verified | undefined;

  /** `patterns` are for the tensors from fields that have symbolic sizes. */
  constructor(session: Session, signature: Signature, patterns?: ReadonlyMap<Cell<unknown>, Pattern>) {
    this.#argumentCount = signature.tensors.length;
    const supplied = new Set<number>();
    for (const [cell, standIn] of session.journal.reads) {
      if (cell instanceof Slot && cell.isGiven) continue;
      const [found, at] = [cell.value, session.journal.inputs.get(cell)];
      if (at !== undefined) supplied.add(at);
      const pattern = patterns?.get(cell);
      const take = at === undefined ? takeFor(session, cell, standIn) : this.#takeTensor(at, found, standIn, pattern);
      const isPlain = at === undefined ? take === undefined : pattern === undefined;
      this.#reads.push({
        cell: cell instanceof Slot ? undefined : cell,
        object: cell instanceof Slot ? cell.watch.position : -1,
        name: cell.name,
        take: take ?? constant(found),
        module: isPlain && cell instanceof Slot && announced.has(cell.watch.owner) ? cell.watch.owner : undefined,
        at,
        found: show(found),
      });
    }
    this.#readsModules = this.#reads.some(({ module }) => module);
    this.#tensors = session.inputs.tensors
      .map((tensor, at) => (supplied.has(at) ? undefined : tensor))
      .slice(this.#argumentCount);
    this.#layouts = this.#tensors.flatMap((tensor) => (tensor ? [[tensor, tensor.layout]] : []));
    for (const [at, { variable }] of session.inputs.tensors.entries()) {
      const isCaptured = at >= this.#argumentCount && !supplied.has(at);
      if (isCaptured) this.#captured.set(variable, at).set(variable.storage, at);
      else this.#varying.push(at);
      if (isCaptured || session.inputs.pinned.has(variable))
        this.#fixed.push({ at, serial: variable.serial, leaf: leafOf(variable) });
    }
    this.#description = this.#describe(session.inputs.tensors);

    const given = signature.objects;
    for (const { owner, position, isRoot, keys } of session.journal.watches.all) {
      if (position >= given.length) this.#objects[position - given.length] = isRoot ? owner : undefined;
      if (keys) this.#keys.push([position, Array.isArray(owner) ? owner.length : keys]);
    }
    const { all, objects } = session.journal.watches;
    const firsts = all.length > 0 ? given.map((object) => given.indexOf(object)) : [];
    this.#repeats = firsts.flatMap((first, at) => (first < at ? [[at, first]] : []));
    const isWritten = [...session.journal.writes.keys()].some((cell) => cell instanceof Slot);
    this.#distinct = isWritten ? new Set(objects).size : undefined;
    this.#isEmpty =
      !isWritten &&
      [this.#reads, this.#tensors, this.#objects, this.#keys, this.#repeats, this.#fixed].every(
        ({ length }) => length === 0,
      );
  }

  #takeTensor(at: number, found: unknown, standIn: unknown, pattern: Pattern | undefined): Take {
    if (pattern) return tensorAt(at, laidOutAs(pattern));
    this.#described.add(at);
    return tensorAt(at, standIn === found ? identical(identityOf(found as object)) : undefined);
  }

  /** The call with all that the program needs, or `undefined` if something has changed. `values` is added to. */
  complete({ tensors, objects }: Signature, values: number[]): Call | undefined {
    const call = { tensors, objects, values };
    if (this.#isEmpty) return call;
    const notes = this.#readsModules ? notesOnAnnounced<Shortcut | null>() : undefined;
    const shortcut = notes?.get(this);
    if (this.#tensors.length > 0) call.tensors = tensors.concat((shortcut?.tensors ?? this.#tensors) as Tensor[]);
    if (this.#objects.length > 0) call.objects = objects.concat(this.#objects as object[]);
    for (const read of shortcut?.reads ?? this.#reads) if (!read.take(valueFor(read, call), call)) return undefined;
    // Not at the first pass, since a function that changes a module would make one for each call.
    if (!shortcut) notes?.set(this, shortcut === null ? this.#shortcutFor(call) : null);
    return this.#objectsFit(call.objects) && this.#tensorsFit(call.tensors) ? call : undefined;
  }

  #shortcutFor(call: Call): Shortcut {
    const [tensors, reads] = [[...this.#tensors], [] as Read[]];
    for (const read of this.#reads) {
      // What an accessor or a prototype supplies can change unannounced.
      if (!read.module || !holdsValue(read.module, read.name)) reads.push(read);
      else if (read.at !== undefined) tensors[read.at - this.#argumentCount] = call.tensors[read.at];
    }
    return { tensors, reads };
  }

  #objectsFit(objects: readonly object[]): boolean {
    for (const [at, keys] of this.#keys) if (!hasKeys(objects[at], keys)) return false;
    for (const [at, first] of this.#repeats) if (objects[at] !== objects[first]) return false;
    return this.#distinct === undefined || new Set(objects).size === this.#distinct;
  }

  #tensorsFit(tensors: readonly Tensor[]): boolean {
    for (const [tensor, layout] of this.#layouts) if (tensor.layout !== layout) return false;
    for (const { at, serial, leaf } of this.#fixed)
      if (tensors[at].variable.serial !== serial || leafOf(tensors[at].variable) !== leaf) return false;
    if (this.#tensors.length === 0 || this.#isAsVerified(tensors)) return true;
    if (this.#describe(tensors) !== this.#description) return false;
    const reached = tensors.slice(this.#argumentCount);
    const storages = new Set(reached.map(({ variable }) => variable.storage.serial));
    const facts = reached.map(({ variable, layout }) => ({
      serial: variable.serial,
      history: historyKey(variable),
      layout,
    }));
    const isShared = tensors.some(
      ({ variable }, at) => at < this.#argumentCount && storages.has(variable.storage.serial),
    );
    this.#verified = isShared ? undefined : { facts, storages };
    return true;
  }

  #isAsVerified(tensors: readonly Tensor[]): boolean {
    if (!this.#verified) return false;
    const { facts, storages } = this.#verified;
    for (let at = 0; at < this.#argumentCount; at++)
      if (storages.has(tensors[at].variable.storage.serial)) return false;
    return facts.every(({ serial, history, layout }, i) => {
      const tensor = tensors[this.#argumentCount + i];
      const { variable } = tensor;
      return variable.serial === serial && tensor.layout === layout && historyKey(variable) === history;
    });
  }

  /** Why `complete` refused the call, as text for `explain`. */
  change({ tensors, objects }: Signature): string {
    const call = {
      tensors: tensors.concat(this.#tensors as Tensor[]),
      objects: objects.concat(this.#objects as object[]),
      values: [],
    };
    for (const read of this.#reads) {
      const value = valueFor(read, call);
      const now = show(value) === read.found ? "another" : show(value);
      if (!read.take(value, call)) return `${read.name} was ${read.found} and is now ${now}`;
    }
    if (!this.#objectsFit(call.objects)) return "an array or an object that it uses has other keys, items or aliases";
    if (this.#fixed.some(({ at, serial }) => at < tensors.length && tensors[at].variable.serial !== serial))
      return "it uses the grad of an argument, which is now another tensor";
    return "a tensor that it closes over, or one in a field or a gradient, has changed its type, aliases or requiresGrad";
  }

  /** How the varying tensors alias the others, and the layout of those that came from cells. */
  #describe(tensors: readonly Tensor[]): string {
    if (this.#tensors.length === 0) return "";
    const seen = new Map<Storage | Variable, number>();
    const first = (shared: Storage | Variable, at: number) =>
      this.#captured.get(shared) ?? seen.get(shared) ?? seen.set(shared, at).get(shared);
    let text = "";
    for (const at of this.#varying) {
      const { variable, layout, dtype, device } = tensors[at];
      text += `${first(variable.storage, at)} ${first(variable, at)};`;
      if (!this.#described.has(at)) continue;
      text += `${dtype} ${device} ${historyKey(variable)} ${layout.shape} ${layout.strides} ${layout.offset} ${variable.storage.length};`;
    }
    return text;
  }
}

const valueFor = ({ cell, object, name }: Read, { objects }: Gathered): unknown =>
  cell ? cell.value : load(objects[object], name);

/** For a read that made no input. Gives nothing if it must find the very same value. */
function takeFor({ journal: { watches, contents } }: Session, cell: Cell<unknown>, standIn: unknown): Take | undefined {
  const found = cell.value;
  if (standIn instanceof SymInt)
    return size(cell instanceof Slot ? domainOf((found as SymInt).size as number) : undefined);
  const held = contents.get(cell);
  if (held) {
    const objects = itemsIn(found as Container).flatMap((item, i) => {
      const watch = hasFields(item) ? watches.of(item) : undefined;
      return watch ? [[i, takeObject(watch)] as const] : [];
    });
    return holding(held, identical(identityOf(found as object)), objects);
  }
  const watch = cell instanceof Slot ? watches.of(found as object) : undefined;
  return watch && takeObject(watch);
}

/** Any array or plain object can take the place of another, but an instance is known by its identity. */
function takeObject({ owner, position }: Watch): Take {
  if (Array.isArray(owner)) return objectAt(position, isArray);
  return objectAt(position, isPlainObject(owner) ? isPlainObject : identical(identityOf(owner)));
}
