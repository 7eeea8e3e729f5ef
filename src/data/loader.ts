import { UsageError, UsageTypeError } from "../base/errors.js";
import * as param from "../frontend/tensor/parameters.js";
import { count, positiveCount, readSettings, type Settings } from "../nn/settings.js";
import { GENERATOR, type Generator as RandomGenerator } from "../ops/creation/generator.js";
import { type Collated, defaultCollate } from "./collate.js";
import { type Dataset, exampleOf, type Indexed, isIndexed } from "./datasets.js";
import {
  batchCount,
  batchesOf,
  isIterable,
  RandomSampler,
  type Sampler,
  SequentialSampler,
  sampler,
} from "./samplers.js";

/** The settings of a `DataLoader`. */
export interface DataLoaderOptions<Example, Batch> {
  /** How many examples make a batch: 1 by default. */
  readonly batchSize?: number;
  /** Whether each pass has a new random order. */
  readonly shuffle?: boolean;
  /** The positions of the examples to take, in their order. */
  readonly sampler?: Sampler;
  /** The positions of each batch's examples. */
  readonly batchSampler?: Sampler<readonly number[]>;
  /** Makes a batch of examples: `defaultCollate` by default. */
  readonly collateFn?: (examples: Example[]) => Batch | PromiseLike<Batch>;
  /** Whether to leave out a last batch that is short. */
  readonly dropLast?: boolean;
  /** What `shuffle` draws from. */
  readonly generator?: RandomGenerator;
  /** How many batches `for await` has on their way beyond the one in use: 2 by default. */
  readonly prefetchFactor?: number;
}

/** Examples by position, or as a stream: any other iterable, which may be asynchronous. */
export type DataSource<Example> = Indexed<Example> | Iterable<Example> | AsyncIterable<Example>;

const isAsync = (given: unknown): given is AsyncIterable<unknown> => Symbol.asyncIterator in Object(given);
const isPromise = (given: unknown): given is PromiseLike<unknown> => typeof Object(given).then === "function";

const source = param.kind<DataSource<unknown>>("a Dataset, an array or an iterable", (given) =>
  isIndexed(given) || isIterable(given) || isAsync(given) ? given : undefined,
);
const collation = param.kind<(examples: unknown[]) => unknown>("a function", (given) =>
  typeof given === "function" ? (given as (examples: unknown[]) => unknown) : undefined,
);

const SETTINGS = [
  source("dataset"),
  positiveCount("batchSize").or(1),
  param.flag("shuffle").or(false),
  sampler<number>()("sampler").or(null),
  sampler<readonly number[]>()("batchSampler").or(null),
  collation("collateFn").or(null),
  param.flag("dropLast").or(false),
  GENERATOR,
  count("prefetchFactor").or(2),
] as const;

/** Its failure is thrown where it is awaited, which may be much later, or never. */
function quietly<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}

/** Goes through a dataset in batches. With `for await` the next ones load meanwhile; a plain `for` waits for nothing. */
export class DataLoader<Example = unknown, Batch = Collated<Example>> {
  /** Where the examples come from. */
  readonly dataset: DataSource<Example>;
  readonly #settings: Settings<typeof SETTINGS>;
  /** For a dataset that has positions. */
  readonly #order: Sampler | undefined;

  constructor(dataset: DataSource<Example>, options: DataLoaderOptions<Example, Batch> = {}) {
    this.dataset = dataset;
    this.#settings = readSettings("DataLoader", SETTINGS, [dataset, options]);
    const { batchSize, shuffle, sampler, batchSampler, dropLast, generator } = this.#settings;
    const orders = [shuffle, sampler, batchSampler].filter(Boolean).length;
    if (orders > 1) throw new UsageError("DataLoader takes only one of shuffle, sampler and batchSampler");
    if (batchSampler && (batchSize !== 1 || dropLast))
      throw new UsageError("DataLoader: a batchSampler makes the batches, so it goes without batchSize and dropLast");
    if (isIndexed(dataset))
      this.#order = sampler ?? (shuffle ? new RandomSampler(dataset, { generator }) : new SequentialSampler(dataset));
    else if (orders > 0) throw new UsageError("DataLoader: a stream of examples has an order of its own");
  }

  /** The number of batches in a pass, if that is known. */
  get length(): number | undefined {
    const { batchSampler, batchSize, dropLast } = this.#settings;
    const { length } = this.#order ?? (this.dataset as Sampler<unknown>);
    return batchSampler ? batchSampler.length : batchCount(length, batchSize, dropLast);
  }

  /** One pass, over a dataset that gives no promises. */
  *[Symbol.iterator](): Iterator<Batch> {
    const advice = "DataLoader: these batches come asynchronously; use for await";
    if (!this.#order && !isIterable(this.dataset)) throw new UsageTypeError(advice);
    for (const batch of this.#batches()) {
      if (isPromise(batch)) throw new UsageTypeError(advice);
      yield batch as Batch;
    }
  }

  /** One pass, in order, however the examples arrive. */
  async *[Symbol.asyncIterator](): AsyncIterator<Batch> {
    // Each batch is wrapped, or a generator that yields its promise would wait for it.
    const batches = this.#started();
    const ahead: Promise<IteratorResult<[unknown]>>[] = [];
    try {
      for (;;) {
        while (ahead.length <= this.#settings.prefetchFactor) ahead.push(quietly(batches.next()));
        const { done, value } = await (ahead.shift() as (typeof ahead)[number]);
        if (done) return;
        yield (await value[0]) as Batch;
      }
    } finally {
      // A stream that has stalled must not hold up a loop that is leaving.
      quietly(batches.return(undefined));
    }
  }

  async *#started(): AsyncGenerator<[unknown]> {
    const { dataset, batchSize, dropLast } = this.#settings;
    if (this.#order || !isAsync(dataset)) {
      for (const batch of this.#batches()) yield [batch];
      return;
    }
    let examples: unknown[] = [];
    for await (const example of dataset) {
      if (examples.push(example) < batchSize) continue;
      yield [this.#collated(examples)];
      examples = [];
    }
    if (examples.length > 0 && !dropLast) yield [this.#collated(examples)];
  }

  /** Each batch, or its promise. */
  *#batches(): Iterable<unknown> {
    const { dataset, batchSize, dropLast, batchSampler, collateFn } = this.#settings;
    if (!this.#order) {
      for (const examples of batchesOf(dataset as Iterable<unknown>, batchSize, dropLast))
        yield this.#collated(examples);
      return;
    }
    for (const indices of batchSampler ?? batchesOf(this.#order, batchSize, dropLast)) {
      const whole = collateFn ? undefined : (dataset as Dataset).collated?.(indices);
      yield whole ?? this.#collated(indices.map((index) => exampleOf(dataset as Indexed, index)));
    }
  }

  #collated(examples: unknown[]): unknown {
    const collate = this.#settings.collateFn ?? defaultCollate;
    const batch = examples.some(isPromise) ? Promise.all(examples).then(collate) : collate(examples);
    return isPromise(batch) ? quietly(Promise.resolve(batch)) : batch;
  }
}
