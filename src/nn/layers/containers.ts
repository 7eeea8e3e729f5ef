import { UsageError, UsageRangeError, UsageTypeError } from "../../base/errors.js";
import { isPlainObject } from "../../base/tree.js";
import { describe } from "../../frontend/tensor/describe.js";
import { Tensor } from "../../frontend/tensor/tensor.js";
import { Module } from "../module.js";
import { Parameter } from "../parameter.js";

/** A module that holds items in fields of its own, so that their keys are PyTorch's: `layers.0.weight`. */
abstract class Container<Item> extends Module {
  /** Stores an item, or throws if it is of another kind. */
  protected abstract store(key: string, item: Item): void;

  /** The keys of the items, in order. */
  keys(): string[] {
    return Object.keys(this).filter((key) => {
      const item = Reflect.get(this, key);
      return item instanceof Module || item instanceof Tensor;
    });
  }

  /** The items, in order. */
  values(): Item[] {
    return this.keys().map((key) => Reflect.get(this, key) as Item);
  }

  /** The number of items. */
  get length(): number {
    return this.keys().length;
  }
}

abstract class List<Item> extends Container<Item> {
  [index: number]: Item;

  /** The item at `index`, counted from the end if negative. */
  at(index: number): Item {
    const item = this.values().at(index);
    if (!item)
      throw new UsageRangeError(`${this.constructor.name}: index ${index} is out of range for ${this.length} items`);
    return item;
  }

  /** Adds an item at the end. */
  append(item: Item): this {
    return this.insert(this.length, item);
  }

  /** Adds items at the end. */
  extend(items: Iterable<Item>): this {
    if (typeof items?.[Symbol.iterator] !== "function")
      throw new UsageTypeError(`${this.constructor.name} takes an array, but got ${describe(items)}`);
    for (const item of [...items]) this.append(item);
    return this;
  }

  /** Adds an item before the one at `index`. */
  insert(index: number, item: Item): this {
    const [keys, items] = [this.keys(), this.values()];
    this.store(`${keys.length}`, item);
    const added = Reflect.get(this, keys.length) as Item;
    for (const [i, each] of items.toSpliced(index, 0, added).entries()) if (index < keys.length) this[i] = each;
    return this;
  }

  /** An array of what `fn` gives for each item. */
  map<T>(fn: (item: Item, index: number) => T): T[] {
    return this.values().map(fn);
  }

  /** Each item with its index. */
  entries(): [number, Item][] {
    return this.map((item, i) => [i, item]);
  }

  [Symbol.iterator](): Iterator<Item> {
    return this.values()[Symbol.iterator]();
  }
}

abstract class Dict<Item> extends Container<Item> {
  constructor(items: Readonly<Record<string, Item>> = {}) {
    super();
    this.update(items);
  }

  /** Whether there is an item under `key`. */
  has(key: string): boolean {
    return this.keys().includes(key);
  }

  /** The item under `key`. */
  get(key: string): Item {
    if (!this.has(key))
      throw new UsageError(`${this.constructor.name} has no "${key}"; the keys are ${this.keys().join(", ")}`);
    return Reflect.get(this, key) as Item;
  }

  /** Adds or replaces an item. */
  set(key: string, item: Item): this {
    this.store(key, item);
    return this;
  }

  /** Adds or replaces items. */
  update(items: Readonly<Record<string, Item>>): this {
    if (!isPlainObject(items))
      throw new UsageTypeError(`${this.constructor.name} takes a plain object, but got ${describe(items)}`);
    for (const [key, item] of Object.entries(items)) this.store(key, item);
    return this;
  }

  /** Each item with its key. */
  entries(): [string, Item][] {
    return this.keys().map((key) => [key, this.get(key)]);
  }
}

const asParameter = (tensor: Tensor): Parameter => (tensor instanceof Parameter ? tensor : new Parameter(tensor));

/** Modules by index: `list[0]`, `list.at(-1)`, `for (const module of list)`. */
export class ModuleList<Item extends Module = Module> extends List<Item> {
  constructor(modules: Iterable<Item> = []) {
    super();
    this.extend(modules);
  }

  protected store(key: string, module: Item): void {
    this.addModule(key, module);
  }
}

/** Parameters by index. */
export class ParameterList extends List<Tensor> {
  constructor(parameters: Iterable<Tensor> = []) {
    super();
    this.extend(parameters);
  }

  protected store(key: string, tensor: Tensor): void {
    this.registerParameter(key, asParameter(tensor));
  }
}

/** Modules by name: `dict.get("head")`. Each is also a field. */
export class ModuleDict<Item extends Module = Module> extends Dict<Item> {
  protected store(key: string, module: Item): void {
    this.addModule(key, module);
  }
}

/** Parameters by name. Each is also a field. */
export class ParameterDict extends Dict<Tensor> {
  protected store(key: string, tensor: Tensor): void {
    this.registerParameter(key, asParameter(tensor));
  }
}

/** Feeds each module what the one before gave. They are numbered, or named by the keys of one plain object. */
export class Sequential extends ModuleList {
  constructor(...modules: Module[] | [Readonly<Record<string, Module>>]) {
    super();
    const [first] = modules;
    for (const [key, module] of Object.entries(isPlainObject(first) ? first : modules))
      this.store(key, module as Module);
  }

  override forward(input: Tensor): Tensor {
    return this.values().reduce((x, module) => module.forward(x) as Tensor, input);
  }
}
