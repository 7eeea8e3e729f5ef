// How to make a call's results from what its program leaves. A result may be a new tensor, a view of another result or
// of an input, or an argument itself, and is so again on every call.

import { memoized } from "../../base/arrays.js";
import { UsageError } from "../../base/errors.js";
import { peek } from "../../base/observed.js";
import { store } from "../../base/places.js";
import { checkNesting, isCollection, isObject, isRigid, mapItems } from "../../base/tree.js";
import { identityOf } from "../../ir/attributes.js";
import type { Node } from "../../ir/node.js";
import { checkDType } from "../../runtime/devices.js";
import type { Results } from "../../runtime/executable.js";
import type { Shape, Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";
import { Layout, readThrough } from "../tensor/layout.js";
import { Block, Storage, Variable } from "../tensor/storage.js";
import { SymInt } from "../tensor/sym-int.js";
import { Tensor } from "../tensor/tensor.js";
import { Choice, isWhole } from "../tracing/branches.js";
import type { Session } from "../tracing/session.js";
import { hasFields } from "../tracing/watches.js";

/** What a program is given. In each list those of the arguments come first, and then what the function reached. */
export interface Call {
  readonly tensors: readonly Tensor[];
  /** In the call that was traced, the objects that it made come last. */
  readonly objects: readonly object[];
  readonly values: readonly number[];
}

/** What one run has made so far. */
export interface Made {
  readonly call: Call;
  readonly results: Results;
  /** By the slots of their recipes. */
  readonly objects: unknown[];
}

/** Makes one object of a run's results, once however often it is asked. */
export class Recipe<T> {
  constructor(
    readonly make: (made: Made) => T,
    readonly slot: number,
    /** Whether it makes a whole `SymInt`. */
    readonly isCount = false,
  ) {}

  of(made: Made): T {
    made.objects[this.slot] ??= this.make(made);
    return made.objects[this.slot] as T;
  }
}

/** Works out the recipes while the session is still open. They refer to nothing of the traced call. */
export class Exporter {
  readonly outputs: Node[] = [];
  /** The storage that each of those becomes. */
  readonly storages: Recipe<Storage>[] = [];
  readonly sizes: Size[] = [];
  /** Variables that the call made, as the session knows them. */
  readonly newVariables = new Map<Variable, Recipe<Variable>>();
  /** The collections among the results that the trace did not watch. */
  readonly made: object[] = [];
  /** What each recipe does, as templates that are spelt alike where they are equal. */
  readonly lines: (readonly unknown[])[] = [];
  readonly #storages = new Map<Storage, Recipe<Storage>>();
  readonly #recipes = new Map<object, Recipe<unknown>>();
  readonly #handles = new Map<Storage, number>();
  /** The handles that stand for tensors in cells. */
  readonly #standIns: ReadonlySet<unknown>;

  /** `recurring` has the identities of the collections that an earlier trace gave. */
  constructor(
    readonly session: Session,
    roots: readonly unknown[],
    readonly recurring?: ReadonlySet<number>,
  ) {
    const reads = [...session.journal.inputs.keys()].map((cell) => session.journal.reads.get(cell));
    this.#standIns = new Set(reads.filter((standIn) => standIn?.constructor === Tensor));
    for (const part of this.#partsOf(roots)) {
      if (!(part instanceof Tensor && part.scope)) continue;
      const { storage } = session.variableOf(part);
      this.#handles.set(storage, (this.#handles.get(storage) ?? 0) + 1);
    }
  }

  /** Whether a tensor on a new storage is among the results. */
  shows(storage: Storage): boolean {
    return this.#handles.has(storage);
  }

  /** `roots`, and all that can be reached from them without passing through a watched object. */
  #partsOf(roots: readonly unknown[]): Set<unknown> {
    const parts = new Set(roots);
    for (const part of parts) {
      if (part instanceof Choice) parts.add(part.ifTrue).add(part.ifFalse);
      else if (hasFields(part) && !this.session.journal.watches.of(part))
        for (const [, item] of fieldsOf(part)) if (typeof item === "object") parts.add(item);
    }
    return parts;
  }

  /** Whether `value` means something only in the trace, or holds what does. */
  #isTraced(value: unknown): boolean {
    if (typeof value !== "object") return false;
    return [...this.#partsOf([value])].some((part) =>
      part instanceof Tensor
        ? part.scope !== undefined || this.#standIns.has(part)
        : part instanceof SymInt && typeof part.size !== "number",
    );
  }

  /** A recipe for `value`, or the value itself if that is the same on each call. */
  export(value: unknown, depth = 0): unknown {
    if (typeof value !== "object" || value === null) return value;
    checkNesting(depth);
    const recipe = this.#recipes.get(value) ?? this.#recipeFor(value, (item) => this.export(item, depth + 1));
    if (recipe) this.#recipes.set(value, recipe);
    return recipe ?? value;
  }

  #recipeFor(value: object, exported: (item: unknown) => unknown): Recipe<unknown> | undefined {
    if (value instanceof Tensor)
      return this.#tensor(value, this.#handles.get(this.session.variableOf(value).storage) === 1);
    if (value instanceof SymInt)
      return this.#recipe(newSize(this.#report([value.size])), ["size", formatKnown([value.size])], isWhole(value));
    if (value instanceof Choice) {
      const sides = [value.ifTrue, value.ifFalse].map(exported);
      return this.#recipe(chosen(this.#report([value.size]), sides), ["choice", ...sides]);
    }
    const watch = this.session.journal.watches.of(value);
    if (watch) return this.#recipe(givenObject(watch.position), ["object", watch.position]);
    const isTraced = hasFields(value) && this.#isTraced(value);
    const traced = isTraced ? fieldsOf(value).filter(([, item]) => this.#isTraced(item)) : [];
    const fields = traced.map(([key, item]) => [key, exported(item)] as const);
    // No copy of an instance would have its private fields, so each call that makes one is traced.
    if (!isCollection(value))
      return isTraced ? this.#recipe(filled(value, fields), [value, ...fields.flat()]) : undefined;

    const items = mapItems(value, exported);
    const text = [Array.isArray(value) ? "array" : "record", ...Object.entries(items).flat()];
    if (isTraced && isRigid(value)) return this.#recipe(newCollection(items, -1, []), text);
    const at = this.session.journal.watches.objects.length + this.made.push(value) - 1;
    return this.#recipe(
      this.recurring?.has(identityOf(value)) ? filled(value, fields) : newCollection(items, at, fields),
      text,
    );
  }

  variable(variable: Variable): Recipe<Variable> {
    const given = this.session.inputs.tensors.findIndex((tensor) => tensor.variable === variable);
    if (given >= 0) return this.#recipe(givenVariable(given), ["variable", given]);
    return memoized(this.newVariables, variable, () => {
      const storage = this.#storage(variable.storage);
      return this.#recipe(newVariable(storage), ["variable", storage]);
    });
  }

  #tensor(tensor: Tensor, isOnlyHandle: boolean): Recipe<Tensor> {
    const given = (tensor.scope && tensor.original?.position) ?? this.session.inputs.tensors.lastIndexOf(tensor);
    if (given >= 0) return this.#recipe(givenTensor(given), ["tensor", given]);
    if (tensor.constructor !== Tensor && !this.session.options.evaluate)
      throw new UsageError(
        `jit: a ${tensor.constructor.name} that is made inside can't leave the trace; make it before the first call`,
      );
    const { layout, variable } = tensor;
    if (layout.covers(variable.storage.length)) return this.#view(variable, layout.shape);
    // A copy serves as well as a lone view of part of a new storage, the rest of which need not be computed.
    if (isOnlyHandle && !variable.storage.block && !layout.fills(variable.storage.length)) {
      const value = readThrough(this.session.values.tracked(variable), tensor.steps);
      return this.#tensor(this.session.tensorInOrder(value, layout.order), false);
    }
    return this.#view(variable, layout.shape, layout.strides, [layout.offset]);
  }

  #view(variable: Variable, ...layout: Shape[]): Recipe<Tensor> {
    const base = this.variable(variable);
    const reported = layout.map((part) => this.#report(part));
    return this.#recipe(newTensor(base, layoutFrom(reported, layout.every(S.isStatic))), [
      "tensor",
      base,
      ...layout.map(formatKnown),
    ]);
  }

  #storage(storage: Storage): Recipe<Storage> {
    return memoized(this.#storages, storage, () => {
      const given = this.session.inputs.tensors.findIndex((tensor) => tensor.variable.storage === storage);
      if (given >= 0) return this.#recipe(givenStorage(given), ["storage", given]);
      const output = this.outputs.push(this.session.values.of(storage)) - 1;
      const make = newStorage(output, storage.dtype, storage.device, this.#report([storage.length]));
      this.storages.push(this.#recipe(make, ["output", output]));
      return this.storages[output];
    });
  }

  #recipe<T>(make: (made: Made) => T, parts: readonly unknown[], isCount = false): Recipe<T> {
    return new Recipe(make, this.lines.push(parts) - 1, isCount);
  }

  #report(sizes: Shape): Reported {
    if (S.isStatic(sizes)) return always(sizes);
    return reportedAt(this.sizes.push(...sizes) - sizes.length, sizes.length);
  }
}

/** Its own data, read without calling a getter. */
const fieldsOf = (object: object): [string, unknown][] => Object.keys(object).map((key) => [key, peek(object, key)]);

/** Symbolic sizes are reported by the trace, which has them in its key. */
const formatKnown = (sizes: Shape): string => sizes.map((size) => (typeof size === "number" ? size : "?")).join(" ");

/** Text that is equal for equal templates of two traces. */
export function spellTemplate(template: unknown): string {
  if (template instanceof Recipe) return `%${template.slot}`;
  if (isObject(template)) return `#${identityOf(template)}`;
  return typeof template === "string"
    ? JSON.stringify(template)
    : `${typeof template} ${Object.is(template, -0) ? "-0" : String(template)}`;
}

// The closures that outlive the trace are made at the top level, so that they keep no session alive.

type Reported = (made: Made) => readonly number[];

const always =
  (sizes: readonly number[]): Reported =>
  () =>
    sizes;
const reportedAt =
  (start: number, count: number): Reported =>
  (made) =>
    made.results.sizes.slice(start, start + count);

function layoutFrom([shape, strides, offset]: Reported[], isStatic: boolean): (made: Made) => Layout {
  let kept: Layout | undefined;
  return (made) => {
    const layout = kept ?? new Layout(shape(made), strides?.(made), offset?.(made)[0]);
    if (isStatic) kept = layout;
    return layout;
  };
}

const newSize = (size: Reported) => (made: Made) => new SymInt(size(made)[0]);
const givenTensor = (at: number) => (made: Made) => made.call.tensors[at];
const givenVariable = (at: number) => (made: Made) => made.call.tensors[at].variable;
const givenStorage = (at: number) => (made: Made) => made.call.tensors[at].variable.storage;
const newVariable = (storage: Recipe<Storage>) => (made: Made) => new Variable(storage.of(made));

const newTensor = (variable: Recipe<Variable>, layout: (made: Made) => Layout) => (made: Made) =>
  new Tensor(variable.of(made), layout(made));

function newStorage(output: number, dtype: Storage["dtype"], device: Storage["device"], length: Reported) {
  checkDType(dtype, device);
  return (made: Made) => new Storage(dtype, device, length(made)[0], new Block(device, made.results.outputs[output]));
}

const givenObject = (at: number) => (made: Made) => made.call.objects[at];

const chosen =
  (flag: Reported, [ifTrue, ifFalse]: unknown[]) =>
  (made: Made) =>
    make(flag(made)[0] ? ifTrue : ifFalse, made);

type Fields = readonly (readonly [key: string, template: unknown])[];

/** `object`, with real values in the fields that held traced ones. */
const filled = (object: object, fields: Fields) => (made: Made) => {
  for (const [key, template] of fields) store(object, key, make(template, made));
  return object;
};

/** The call that was traced gives the very collection that the function made, which other code may hold too. */
const newCollection = (items: object, at: number, fields: Fields) => (made: Made) => {
  const original = made.call.objects[at];
  return original ? filled(original, fields)(made) : mapItems(items, (item) => make(item, made));
};

export const make = (template: unknown, made: Made): unknown =>
  template instanceof Recipe ? template.of(made) : template;
