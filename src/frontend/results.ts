// How to make a call's results from what its program leaves. A result may be a new tensor, a view of another result or
// of an input, or an argument itself, and is so again on every call.

import { memoized } from "../base/arrays.js";
import { leavesOf, mapTree } from "../base/tree.js";
import type { Node } from "../ir/node.js";
import type { Results } from "../runtime/executable.js";
import type { Shape, Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import { Layout, readThrough } from "./layout.js";
import type { Session } from "./session.js";
import { Block, Storage, Variable } from "./storage.js";
import { SymInt } from "./sym-int.js";
import { Tensor } from "./tensor.js";

/** What one run has made so far. `tensors` are those that it was given. */
export interface Made {
  readonly tensors: readonly Tensor[];
  readonly results: Results;
  /** By the slots of their recipes. */
  readonly objects: unknown[];
}

/** Makes one object of a run's results, once however often it is asked. */
export class Recipe<T> {
  constructor(
    readonly make: (made: Made) => T,
    readonly slot: number,
    readonly isSize = false,
  ) {}

  of(made: Made): T {
    made.objects[this.slot] ??= this.make(made);
    return made.objects[this.slot] as T;
  }
}

/** Works out the recipes while the session is still open. They refer to nothing of the traced call. */
export class Exporter {
  readonly outputs: Node[] = [];
  readonly sizes: Size[] = [];
  /** Variables that the call made, as the session knows them. */
  readonly newVariables = new Map<Variable, Recipe<Variable>>();
  readonly #storages = new Map<Storage, Recipe<Storage>>();
  readonly #tensors = new Map<Tensor, Recipe<Tensor>>();

  #slots = 0;

  constructor(readonly session: Session) {}

  /** `tree` with a recipe in the place of each tensor and size. */
  export(tree: unknown): unknown {
    const handles = new Map<Storage, Set<Tensor>>();
    for (const leaf of leavesOf(tree)) {
      if (leaf instanceof Tensor) memoized(handles, this.session.variableOf(leaf).storage, () => new Set()).add(leaf);
    }
    return mapTree(tree, (leaf) => {
      if (leaf instanceof SymInt) return new Recipe(newSize(this.#report([leaf.size])), this.#slots++, true);
      if (!(leaf instanceof Tensor)) return leaf;
      return memoized(this.#tensors, leaf, () => this.#tensor(leaf, handles.get(leaf.variable.storage)?.size === 1));
    });
  }

  variable(variable: Variable): Recipe<Variable> {
    const given = this.session.tensors.findIndex((tensor) => tensor.variable === variable);
    if (given >= 0) return this.#recipe(givenVariable(given));
    return memoized(this.newVariables, variable, () => this.#recipe(newVariable(this.#storage(variable.storage))));
  }

  #tensor(tensor: Tensor, isOnlyHandle: boolean): Recipe<Tensor> {
    const given = tensor.original?.position ?? this.session.tensors.lastIndexOf(tensor);
    if (given >= 0) return this.#recipe(givenTensor(given));
    const { layout, variable } = tensor;
    if (layout.covers(variable.storage.length))
      return this.#recipe(newTensor(this.variable(variable), this.#layout(layout.shape)));
    // A copy serves as well as a lone view of part of a new storage, the rest of which need not be computed.
    if (isOnlyHandle && !variable.storage.block && !layout.fills(variable.storage.length)) {
      const value = readThrough(this.session.tracked(variable), tensor.steps);
      return this.#tensor(this.session.tensorInOrder(value, layout.order), false);
    }
    return this.#recipe(
      newTensor(this.variable(variable), this.#layout(layout.shape, layout.strides, [layout.offset])),
    );
  }

  #storage(storage: Storage): Recipe<Storage> {
    return memoized(this.#storages, storage, () => {
      const given = this.session.tensors.findIndex((tensor) => tensor.variable.storage === storage);
      if (given >= 0) return this.#recipe(givenStorage(given));
      const output = this.outputs.push(this.session.valueOf(storage)) - 1;
      return this.#recipe(newStorage(output, storage.dtype, storage.device, this.#report([storage.length])));
    });
  }

  #recipe<T>(make: (made: Made) => T): Recipe<T> {
    return new Recipe(make, this.#slots++);
  }

  #layout(...parts: Shape[]): (made: Made) => Layout {
    return layoutFrom(
      parts.map((part) => this.#report(part)),
      parts.every(S.isStatic),
    );
  }

  #report(sizes: Shape): Reported {
    if (S.isStatic(sizes)) return always(sizes);
    return reportedAt(this.sizes.push(...sizes) - sizes.length, sizes.length);
  }
}

// The closures that outlive the trace are made out here, where they can't keep its session alive.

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
const givenTensor = (at: number) => (made: Made) => made.tensors[at];
const givenVariable = (at: number) => (made: Made) => made.tensors[at].variable;
const givenStorage = (at: number) => (made: Made) => made.tensors[at].variable.storage;
const newVariable = (storage: Recipe<Storage>) => (made: Made) => new Variable(storage.of(made));

const newTensor = (variable: Recipe<Variable>, layout: (made: Made) => Layout) => (made: Made) =>
  new Tensor(variable.of(made), layout(made));

const newStorage =
  (output: number, dtype: Storage["dtype"], device: Storage["device"], length: Reported) => (made: Made) =>
    new Storage(dtype, device, length(made)[0], new Block(device, made.results.outputs[output]));

export function makeTree(template: unknown, made: Made): unknown {
  if (template instanceof Recipe) return template.of(made);
  return mapTree(template, (leaf) => (leaf instanceof Recipe ? leaf.of(made) : leaf));
}
