// The discrete Fourier transform of a node's last dimension, in n log n for any length. Short transforms are products with
// a constant matrix, so every backend's fastest routine does the work, and derivatives and `vmap` need no rules.

import { range } from "../../base/arrays.js";
import { complexTypeOf, isComplex, newElements } from "../../base/dtype.js";
import { type Node, P, S } from "../toolkit/index.js";
import { partwise } from "./formulas.js";

/** The longest transform that is one product, and the length that longer ones are split towards. */
const [MOST_DIRECT, BEST_RADIX] = [64, 32];

/** The sign of the exponent: -1 forwards, and 1 backwards. */
export type Direction = -1 | 1;

/** `exp(2πi * step / period)` for the step of each position, as a constant that goes with `like`. Quarter turns are exact. */
function turns(like: Node, shape: readonly number[], period: number, stepAt: (position: number) => number): Node {
  const dtype = complexTypeOf(like.dtype);
  const pairs = newElements(dtype, S.product(shape) as number) as Float64Array;
  for (let i = 0; i < pairs.length; i += 2) {
    const quarters = 4 * (((stepAt(i / 2) % period) + period) % period);
    const angle = ((Math.PI / 2) * (quarters % period)) / period;
    let [real, imaginary] = [Math.cos(angle), Math.sin(angle)];
    for (let left = Math.floor(quarters / period); left > 0; left--) [real, imaginary] = [0 - imaginary, real];
    [pairs[i], pairs[i + 1]] = [real, imaginary];
  }
  return P.constant(pairs, { dtype, shape, device: like.device });
}

const table = (like: Node, rows: number, columns: number, period: number, direction: Direction): Node =>
  turns(like, [rows, columns], period, (i) => direction * Math.floor(i / columns) * (i % columns));

const times = (z: Node, factors: Node): Node => P.mul(P.cast(z, factors.dtype), P.broadcast(factors, z.shape));

function direct(rows: Node, length: number, direction: Direction): Node {
  const matrix = table(rows, length, length, length, direction);
  if (isComplex(rows.dtype)) return P.multiplyMatrices(rows, matrix);
  return partwise(matrix, (part) => P.multiplyMatrices(rows, part));
}

/** The divisor that splits `length` most evenly into few short transforms, if it has a short one. */
function radixOf(length: number): number | undefined {
  const even = length ** (1 / Math.ceil(Math.log2(length) / Math.log2(BEST_RADIX)));
  const misfit = (radix: number) => Math.abs(Math.log(radix / even));
  const divisors = range(MOST_DIRECT + 1).filter((radix) => radix > 1 && length % radix === 0);
  return divisors.sort((a, b) => misfit(a) - misfit(b))[0];
}

/** Cooley and Tukey: transforms of length `radix` across each row, twiddle factors, and transforms of the rest. */
function split(rows: Node, length: number, radix: number, direction: Direction): Node {
  const [[count], rest] = [rows.shape, length / radix];
  const first = fourier(P.moveDim(P.reshape(rows, [count, radix, rest]), 1, 2), direction);
  const second = fourier(P.moveDim(times(first, table(rows, rest, radix, length, direction)), 1, 2), direction);
  return P.moveDim(second, 1, 2);
}

/** Bluestein: a length with only large factors is a convolution with a chirp, which is done at a power of two. */
function byChirps(rows: Node, length: number, direction: Direction): Node {
  const wide = 2 ** Math.ceil(Math.log2(2 * length - 1));
  const square = (i: number) => Number(BigInt(i) ** 2n % BigInt(2 * length));
  const chirp = turns(rows, [length], 2 * length, (i) => direction * square(i));
  const filter = turns(rows, [wide], 2 * length, (i) => -direction * square(Math.min(i, wide - i)));
  const spectrum = times(fourier(resized(times(rows, chirp), wide), -1), fourier(filter, -1));
  return times(scaled(resized(fourier(spectrum, 1), length), 1 / wide), chirp);
}

/** `x` with its last dimension cut to `length`, or filled with zeros. */
export function resized(x: Node, length: number): Node {
  const last = x.shape.length - 1;
  const kept = S.min(x.shape[last], length);
  const zeros = P.fill(0, { ...x, shape: x.shape.with(last, S.sub(length, kept)) });
  return P.reshape(P.concat([P.slice(x, last, 0, kept), zeros], last), x.shape.with(last, length));
}

export const scaled = (x: Node, factor: number): Node =>
  isComplex(x.dtype) ? partwise(x, (part) => P.mul(part, factor)) : P.mul(x, factor);

/** `x` is real or complex, and its last size a number. The result is not scaled. */
export function fourier(x: Node, direction: Direction): Node {
  const length = x.shape.at(-1) as number;
  const rows = P.reshape(x, [S.product(x.shape.slice(0, -1)), length]);
  if (length <= MOST_DIRECT) return P.reshape(direct(rows, length, direction), x.shape);
  const radix = radixOf(length);
  return P.reshape(radix ? split(rows, length, radix, direction) : byChirps(rows, length, direction), x.shape);
}
