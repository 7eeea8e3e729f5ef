// The orders in which a `DataLoader` takes examples. Any iterable of positions will do as one.

import { UsageRangeError } from "../base/errors.js";
import { type Arguments, positiveCount, readSettings } from "../nn/settings.js";
import { tensor } from "../ops/creation/from-data.js";
import { GENERATOR, type Generator } from "../ops/creation/generator.js";
import { randint, randperm } from "../ops/creation/random-integers.js";
import { param, Tensor } from "../ops/toolkit/index.js";

/** Positions of examples, or batches of them, given anew for each pass. Its `length` is their number, if that is known. */
export type Sampler<Item = number> = Iterable<Item> & { readonly length?: number };

export const isIterable = (given: unknown): given is Iterable<never> => Symbol.iterator in Object(given);

export const sampler = <Item>() =>
  param.kind<Sampler<Item>>("an iterable", (given) => (isIterable(given) ? given : undefined));

const sized = param.kind<{ readonly length: number }>("something with a length", (given) =>
  Number.isSafeInteger(Object(given).length) ? (given as unknown[]) : undefined,
);

const positionsIn = (drawn: Tensor): number[] => drawn.tolist() as number[];

/** The numbers below `count`, in a random order. */
export const shuffled = (count: number, generator: Generator): number[] =>
  positionsIn(randperm(count, { generator, device: "cpu" }));

/** Each position of a dataset, in order. */
export class SequentialSampler {
  readonly #source: { readonly length: number };

  constructor(dataSource: { readonly length: number }) {
    this.#source = readSettings("SequentialSampler", [sized("dataSource")], [{ dataSource }]).dataSource;
  }

  /** The number of positions. */
  get length(): number {
    return this.#source.length;
  }

  /** One pass. */
  *[Symbol.iterator](): Iterator<number> {
    for (let i = 0; i < this.length; i++) yield i;
  }
}

const RANDOM = [param.flag("replacement").or(false), positiveCount("numSamples").or(null), GENERATOR] as const;

/** Positions of a dataset in a new random order for each pass: each once, unless they are drawn with `replacement`. */
export class RandomSampler {
  readonly #source: { readonly length: number };
  readonly #settings;

  constructor(dataSource: { readonly length: number }, ...args: Arguments<typeof RANDOM>) {
    this.#source = readSettings("RandomSampler", [sized("dataSource")], [{ dataSource }]).dataSource;
    this.#settings = readSettings("RandomSampler", RANDOM, args);
  }

  /** The number of positions: `numSamples`, or else the dataset's length. */
  get length(): number {
    return this.#settings.numSamples ?? this.#source.length;
  }

  /** One pass. */
  *[Symbol.iterator](): Iterator<number> {
    const [{ replacement, generator }, { length: choices }, { length }] = [this.#settings, this.#source, this];
    if (length === 0) return;
    if (choices === 0) throw new UsageRangeError("RandomSampler: the dataset is empty");
    if (replacement) yield* positionsIn(randint(choices, [length], { generator, device: "cpu" }));
    else for (let left = length; left > 0; left -= choices) yield* shuffled(choices, generator).slice(0, left);
  }
}

const SUBSET = [param.listOf(param.int)("indices"), GENERATOR] as const;

/** Each of `indices` once, in a new random order for each pass. */
export class SubsetRandomSampler {
  readonly #settings;

  constructor(...args: Arguments<typeof SUBSET>) {
    this.#settings = readSettings("SubsetRandomSampler", SUBSET, args);
  }

  /** The number of positions. */
  get length(): number {
    return this.#settings.indices.length;
  }

  /** One pass. */
  *[Symbol.iterator](): Iterator<number> {
    const { indices, generator } = this.#settings;
    for (const place of shuffled(indices.length, generator)) yield indices[place];
  }
}

const WEIGHTED = [
  param.either(param.tensor, param.listOf(param.number))("weights"),
  positiveCount("numSamples"),
  param.flag("replacement").or(true),
  GENERATOR,
] as const;

/** `numSamples` positions, each drawn with a chance in proportion to its weight. */
export class WeightedRandomSampler {
  readonly #settings;

  constructor(...args: Arguments<typeof WEIGHTED>) {
    const { weights, ...others } = readSettings("WeightedRandomSampler", WEIGHTED, args);
    const given = weights instanceof Tensor ? weights.detach() : tensor(Float64Array.from(weights), { device: "cpu" });
    if (given.ndim !== 1) throw new UsageRangeError("WeightedRandomSampler: weights must have one dimension");
    this.#settings = { weights: given.to("cpu", "float64"), ...others };
  }

  /** The number of positions. */
  get length(): number {
    return this.#settings.numSamples;
  }

  /** One pass. */
  *[Symbol.iterator](): Iterator<number> {
    const { weights, numSamples, replacement, generator } = this.#settings;
    yield* positionsIn(weights.multinomial(numSamples, replacement, { generator }));
  }
}

export function* batchesOf<Item>(items: Iterable<Item>, batchSize: number, dropLast: boolean): Iterable<Item[]> {
  let batch: Item[] = [];
  for (const item of items) {
    if (batch.push(item) < batchSize) continue;
    yield batch;
    batch = [];
  }
  if (batch.length > 0 && !dropLast) yield batch;
}

export const batchCount = (length: number | undefined, batchSize: number, dropLast: boolean): number | undefined =>
  length && (dropLast ? Math.floor : Math.ceil)(length / batchSize);

const BATCHES = [sampler<number>()("sampler"), positiveCount("batchSize"), param.flag("dropLast").or(false)] as const;

/** Another sampler's positions in arrays of `batchSize`. The last may be shorter, unless `dropLast` leaves it out. */
export class BatchSampler {
  readonly #settings;

  constructor(...args: Arguments<typeof BATCHES>) {
    this.#settings = readSettings("BatchSampler", BATCHES, args);
  }

  /** The number of batches, if the sampler has a length. */
  get length(): number | undefined {
    const { sampler, batchSize, dropLast } = this.#settings;
    return batchCount(sampler.length, batchSize, dropLast);
  }

  /** One pass. */
  *[Symbol.iterator](): Iterator<number[]> {
    const { sampler, batchSize, dropLast } = this.#settings;
    yield* batchesOf(sampler, batchSize, dropLast);
  }
}
