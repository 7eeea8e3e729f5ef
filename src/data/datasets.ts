import { UsageError, UsageRangeError, UsageTypeError } from "../base/errors.js";
import { describe } from "../frontend/tensor/describe.js";
import { readSettings } from "../nn/settings.js";
import { tensor } from "../ops/creation/from-data.js";
import { GENERATOR, type Generator } from "../ops/creation/generator.js";
import { param, type Tensor } from "../ops/toolkit/index.js";
import { amount } from "../optim/groups.js";
import { shuffled } from "./samplers.js";

/** Examples that are found by their position. A subclass writes `length` and `get`. */
export abstract class Dataset<Example = unknown> {
  /** The number of examples. */
  abstract readonly length: number;

  // biome-ignore lint/complexity/noUselessConstructor: the declarations take a class without one to have an internal one
  constructor() {}

  /** One example. It may be a promise, and a `DataLoader` then has several on their way at once. */
  abstract get(index: number): Example | PromiseLike<Example>;

  /** @internal The examples at these positions as `defaultCollate` would join them, if there is a quicker way to that. */
  collated?(indices: readonly number[]): unknown;
}

/** A `Dataset`, an object with the same two members, or an array. */
export type Indexed<Example = unknown> = Pick<Dataset<Example>, "length" | "get"> | readonly Example[];

export const isIndexed = (given: unknown): given is Indexed =>
  Array.isArray(given) ||
  (typeof (given as Dataset)?.get === "function" && Number.isSafeInteger((given as Dataset).length));

export const indexed = param.kind<Indexed>("an array, or a Dataset with a length and a method get", (given) =>
  isIndexed(given) ? given : undefined,
);

/** A position among `length`, which counts from the end if it is negative. */
function placeOf(index: number, { length }: { readonly length: number }): number {
  if (Number.isInteger(index) && index >= -length && index < length) return index < 0 ? index + length : index;
  throw new UsageRangeError(`there is no example ${describe(index)} among ${length}`);
}

export const exampleOf = <Example>(dataset: Indexed<Example>, index: number): Example | PromiseLike<Example> =>
  "get" in dataset ? dataset.get(index) : dataset[placeOf(index, dataset)];

/** Tensors of one length. An example is an array with one row of each. */
export class TensorDataset extends Dataset<Tensor[]> {
  /** The tensors. */
  readonly tensors: readonly Tensor[];
  readonly length: number;

  constructor(...tensors: Tensor[]) {
    super();
    this.tensors = readSettings("TensorDataset", [param.tensors("tensors")], [tensors]).tensors;
    this.length = tensors[0]?.shape[0];
    if (this.length === undefined || tensors.some(({ shape }) => shape[0] !== this.length))
      throw new UsageError(
        `TensorDataset takes tensors of one length, but got ${tensors.map(describe).join(", ") || "none"}`,
      );
  }

  get(index: number): Tensor[] {
    return this.tensors.map((each) => each.select(0, placeOf(index, this)));
  }

  /** @internal */
  override collated(indices: readonly number[]): Tensor[] | undefined {
    if (this.get !== TensorDataset.prototype.get) return undefined;
    const places = BigInt64Array.from(indices, (index) => BigInt(placeOf(index, this)));
    return this.tensors.map((each) => each.indexSelect(0, tensor(places, { device: each.device })));
  }
}

/** The examples of a dataset at some positions. */
export class Subset<Example = unknown> extends Dataset<Example> {
  /** All the examples. */
  readonly dataset: Indexed<Example>;
  /** The positions of these among them. */
  readonly indices: readonly number[];
  readonly length: number;

  constructor(dataset: Indexed<Example>, indices: readonly number[]) {
    super();
    this.indices = readSettings(
      "Subset",
      [indexed("dataset"), param.listOf(param.int)("indices")],
      [{ dataset, indices }],
    ).indices;
    [this.dataset, this.length] = [dataset, indices.length];
  }

  get(index: number): Example | PromiseLike<Example> {
    return exampleOf(this.dataset, this.indices[placeOf(index, this)]);
  }

  /** @internal */
  override collated(indices: readonly number[]): unknown {
    if (this.get !== Subset.prototype.get) return undefined;
    return (this.dataset as Dataset).collated?.(indices.map((index) => this.indices[placeOf(index, this)]));
  }
}

/** The examples of several datasets, one after another. */
export class ConcatDataset<Example = unknown> extends Dataset<Example> {
  /** The parts. */
  readonly datasets: readonly Indexed<Example>[];
  readonly length: number;

  constructor(datasets: readonly Indexed<Example>[]) {
    super();
    readSettings("ConcatDataset", [param.listOf(indexed)("datasets")], [datasets]);
    [this.datasets, this.length] = [[...datasets], datasets.reduce((sum, { length }) => sum + length, 0)];
  }

  get(index: number): Example | PromiseLike<Example> {
    let [part, place] = [0, placeOf(index, this)];
    for (; place >= this.datasets[part].length; part++) place -= this.datasets[part].length;
    return exampleOf(this.datasets[part], place);
  }
}

/** Deals a dataset's examples out at random into subsets of these `lengths`: counts, or shares that add up to 1. */
export function randomSplit<Example>(
  dataset: Indexed<Example>,
  lengths: readonly number[],
  options: { readonly generator?: Generator } = {},
): Subset<Example>[] {
  const signature = [indexed("dataset"), param.listOf(amount)("lengths"), GENERATOR] as const;
  const { generator } = readSettings("randomSplit", signature, [{ dataset, lengths, ...options }]);
  const sumOf = (numbers: readonly number[]) => numbers.reduce((sum, each) => sum + each, 0);
  const areShares = Math.abs(sumOf(lengths) - 1) < 1e-9;
  const counts = lengths.map((each) => (areShares ? Math.floor(each * dataset.length) : each));
  if (areShares) for (let i = 0; sumOf(counts) < dataset.length; i++) counts[i % counts.length]++;
  if (!counts.every(Number.isInteger) || sumOf(counts) !== dataset.length)
    throw new UsageTypeError(
      `randomSplit: lengths must add up to 1 or to ${dataset.length}, but are ${lengths.join(", ")}`,
    );
  const order = shuffled(dataset.length, generator);
  return counts.map((count) => new Subset(dataset, order.splice(0, count)));
}
