// Random numbers are a pure function of a seed, the number of the draw and an element's position, so they fuse with
// their neighbours and are the same in every mode and on every device. A generator only counts the draws.

import type { Device } from "../../base/device.js";
import { UsageRangeError, UsageTypeError } from "../../base/errors.js";
import { dataOf } from "../../frontend/operator/reading.js";
import { Cell } from "../../frontend/tensor/cell.js";
import { describe } from "../../frontend/tensor/describe.js";
import { pin } from "../../frontend/tensor/scope.js";
import { SymInt } from "../../frontend/tensor/sym-int.js";
import type { TensorType } from "../../ir/node.js";
import { parseDevice } from "../../runtime/devices.js";
import { defineOperator, type Node, P, param, Tensor, tensorOf } from "../toolkit/index.js";

/** A program's argument holds this many bits. The other 11 of a seed say where the count of draws starts. */
const KEY_BITS = 53n;
const COUNT_BITS = 42n;

/** PyTorch's seed for a generator that was given none. */
const UNSEEDED = 67280421310721;

const packed = defineOperator(
  "getState",
  [param.sizes("numbers")],
  (numbers): Tensor =>
    tensorOf(
      P.concat(
        numbers.map((number) => P.fill(number, { dtype: "int64", shape: [1], device: "cpu" })),
        0,
      ),
    ),
);

/** A stream of random numbers, for the `generator` option. It serves all devices, with the same numbers on each. */
export class Generator {
  /** The device that it was made for. */
  readonly device: Device;
  readonly #key = new Cell("seed", new SymInt(UNSEEDED));
  readonly #draws = new Cell("draws", new SymInt(0));

  constructor(device: Device | { readonly device?: Device } = "cpu") {
    this.device = parseDevice(typeof device === "object" ? (device.device ?? "cpu") : device);
  }

  /** Starts the stream again from `seed`, a whole number of up to 64 bits. */
  manualSeed(seed: number | bigint): this {
    if (typeof seed !== "bigint" && !Number.isInteger(seed))
      throw new UsageTypeError(`manualSeed: seed must be a whole number, but got ${describe(seed)}`);
    if (seed < -(2n ** 63n) || seed >= 2n ** 64n)
      throw new UsageRangeError(`manualSeed: ${seed} does not fit in 64 bits`);
    const bits = BigInt.asUintN(64, BigInt(seed));
    return this.#start(bits % 2n ** KEY_BITS, (bits >> KEY_BITS) << COUNT_BITS);
  }

  /** Starts the stream again from a seed that nobody can foresee, and returns that. */
  seed(): bigint {
    const [seed] = crypto.getRandomValues(new BigUint64Array(1));
    this.manualSeed(seed);
    return seed;
  }

  /** The seed that the stream started from. */
  initialSeed(): bigint {
    const highBits = this.#draws.get().floorDiv(Number(2n ** COUNT_BITS));
    return (BigInt(pin(highBits.size)) << KEY_BITS) | BigInt(pin(this.#key.get().size));
  }

  /** Where the stream is now, as two `int64`s on the CPU that can be saved like any tensor. */
  getState(): Tensor {
    return packed([this.#key.get(), this.#draws.get()]);
  }

  /** Goes on from what `getState` gave. */
  setState(state: Tensor): this {
    const isPair = state instanceof Tensor && state.dtype === "int64" && String(state.shape) === "2";
    const numbers = isPair ? [...(dataOf(state) as BigInt64Array)] : [];
    if (!isPair || numbers.some((number) => number >> KEY_BITS !== 0n))
      throw new UsageTypeError(`setState: state must be what getState gave, but got ${describe(state)}`);
    return this.#start(numbers[0], numbers[1]);
  }

  /** @internal Fresh float64s in [0, 1), with the shape and device of `type`. */
  draw(type: Omit<TensorType, "dtype">): Node {
    const count = this.#draws.get();
    this.#draws.set(count.add(1));
    return P.uniform(type, this.#key.get().size, count.size);
  }

  #start(key: bigint, draws: bigint): this {
    this.#key.set(new SymInt(Number(key)));
    this.#draws.set(new SymInt(Number(draws)));
    return this;
  }
}

/** The generator of all calls that name none. Until it is given a seed, each process draws other numbers. */
export const defaultGenerator = new Generator();
// `seed()` would add the loading of Web Crypto to every import.
defaultGenerator.manualSeed(Math.floor(Math.random() * 2 ** 53));

export const GENERATOR = param
  .kind<Generator>("a Generator", (given) => (given instanceof Generator ? given : undefined))("generator")
  .or(defaultGenerator);

/** Starts the default generator again from `seed`, and returns it. */
export const manualSeed = (seed: number | bigint): Generator => defaultGenerator.manualSeed(seed);

/** Starts the default generator again from a seed that nobody can foresee, and returns that. */
export const seed = (): bigint => defaultGenerator.seed();

/** The seed that the default generator started from. */
export const initialSeed = (): bigint => defaultGenerator.initialSeed();

/** Where the default generator is now, for `setRngState`. */
export const getRngState = (): Tensor => defaultGenerator.getState();

/** Has the default generator go on from what `getRngState` gave. */
export const setRngState = (state: Tensor): void => void defaultGenerator.setState(state);
