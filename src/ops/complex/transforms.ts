// The Fourier transforms of `torch.fft`. Under `jit` each length that is transformed is pinned.

import { range } from "../../base/arrays.js";
import { workingType } from "../../base/dtype.js";
import { pin } from "../../frontend/tensor/scope.js";
import { defineFactory, PLACEMENT } from "../creation/placement.js";
import {
  DEFAULT_FLOAT,
  defineOperator,
  fail,
  floatTypeFor,
  type Node,
  newType,
  nodeOf,
  P,
  param,
  S,
  type Tensor,
  tensorOf,
  wrapDims,
} from "../toolkit/index.js";
import { type Direction, fourier, resized, scaled } from "./fourier.js";

/** The transform of real numbers mirrors its first half, so along the last dimension only that half is given or taken. */
type Symmetry = "none" | "givesHalf" | "takesHalf";

const NORM = param.choice("backward", "forward", "ortho")("norm").or("backward");

const halfOf = (length: number): number => Math.floor(length / 2) + 1;

function alongLast(x: Node, length: number, direction: Direction, symmetry: Symmetry): Node {
  const [last, half] = [x.shape.length - 1, halfOf(length)];
  if (symmetry !== "takesHalf") {
    const whole = fourier(resized(x, length), direction);
    return symmetry === "givesHalf" ? P.slice(whole, last, 0, half) : whole;
  }
  const given = resized(x, half);
  const mirrored = P.conjugate(P.flip(P.slice(given, last, 1, length - half), last));
  return P.partsOf(fourier(P.concat([given, mirrored], last), direction))[0];
}

interface Request {
  readonly direction: Direction;
  readonly symmetry: Symmetry;
  readonly norm: string;
  readonly dims: readonly number[] | null;
  /** -1 stands for the length that the input has. */
  readonly lengths: readonly number[] | null;
}

function transformed(input: Tensor, { direction, symmetry, norm, lengths, ...request }: Request): Tensor {
  const { ndim, dtype, sizes } = input;
  const count = request.dims?.length ?? lengths?.length ?? ndim;
  if (count > ndim) fail(S.message`a tensor of shape ${sizes} has too few dimensions to transform ${count}`);
  if (count === 0 && symmetry !== "none") fail("there must be a dimension to transform");
  if (lengths && lengths.length !== count) fail(`s has ${lengths.length} sizes, but dim has ${count}`);
  const steps = wrapDims(request.dims ?? range(count).map((i) => i - count), ndim).map((dim, i) => {
    const [own, asked] = [i === count - 1 ? symmetry : "none", lengths?.[i] ?? -1];
    const length = asked !== -1 ? asked : own === "takesHalf" ? 2 * (pin(sizes[dim]) - 1) : pin(sizes[dim]);
    if (length < 1) fail(`a transform takes at least one point, but this one would take ${length}`, RangeError);
    return { dim, length, own };
  });

  let x = P.cast(nodeOf(input), workingType(floatTypeFor(dtype)));
  for (const { dim, length, own } of symmetry === "givesHalf" ? steps.toReversed() : steps)
    x = P.moveDim(alongLast(P.moveDim(x, dim, ndim - 1), length, direction, own), ndim - 1, dim);
  const points = steps.reduce((product, { length }) => product * length, 1);
  const isDivided = norm === (direction === 1 ? "backward" : "forward");
  return tensorOf(scaled(x, norm === "ortho" ? points ** -0.5 : isDivided ? 1 / points : 1));
}

const alongOne = (name: string, direction: Direction, symmetry: Symmetry) =>
  defineOperator(
    `fft.${name}`,
    [param.tensor("input"), param.int("n").or(null), param.int("dim").or(-1), NORM],
    (input, n, dim, norm): Tensor =>
      transformed(input, { direction, symmetry, norm, dims: [dim], lengths: n === null ? null : [n] }),
  );

const alongSeveral = (name: string, direction: Direction, symmetry: Symmetry, usual: number[] | null) =>
  defineOperator(
    `fft.${name}`,
    [param.tensor("input"), param.ints("s").or(null), param.ints("dim").or(usual), NORM],
    (input, s, dim, norm): Tensor => transformed(input, { direction, symmetry, norm, dims: dim, lengths: s }),
  );

/** The Fourier transform along `dim`, which is first cut or filled with zeros to `n`. `norm` names the direction that divides by the length. */
export const fft = alongOne("fft", -1, "none");
/** The inverse of `fft`. */
export const ifft = alongOne("ifft", 1, "none");
/** The `fft` of real numbers, without the negative frequencies, which mirror the others. */
export const rfft = alongOne("rfft", -1, "givesHalf");
/** The inverse of `rfft`: `n` real numbers, by default an even count. */
export const irfft = alongOne("irfft", 1, "takesHalf");
/** The `fft`, which is real, of `n` numbers whose second half is the mirrored conjugate of `input`. */
export const hfft = alongOne("hfft", -1, "takesHalf");
/** The inverse of `hfft`. */
export const ihfft = alongOne("ihfft", 1, "givesHalf");

/** `fft` along the last two dimensions, or others, at the sizes `s`. */
export const fft2 = alongSeveral("fft2", -1, "none", [-2, -1]);
/** The inverse of `fft2`. */
export const ifft2 = alongSeveral("ifft2", 1, "none", [-2, -1]);
/** `fft2` of real numbers, with half of the last dimension, as in `rfft`. */
export const rfft2 = alongSeveral("rfft2", -1, "givesHalf", [-2, -1]);
/** The inverse of `rfft2`. */
export const irfft2 = alongSeveral("irfft2", 1, "takesHalf", [-2, -1]);
/** `fft2` of numbers of which half are given, as in `hfft`. */
export const hfft2 = alongSeveral("hfft2", -1, "takesHalf", [-2, -1]);
/** The inverse of `hfft2`. */
export const ihfft2 = alongSeveral("ihfft2", 1, "givesHalf", [-2, -1]);

/** `fft` along each of `dim`, at the sizes `s`. By default it takes as many last dimensions as `s` has, or all. */
export const fftn = alongSeveral("fftn", -1, "none", null);
/** The inverse of `fftn`. */
export const ifftn = alongSeveral("ifftn", 1, "none", null);
/** `fftn` of real numbers, with half of the last dimension, as in `rfft`. */
export const rfftn = alongSeveral("rfftn", -1, "givesHalf", null);
/** The inverse of `rfftn`. */
export const irfftn = alongSeveral("irfftn", 1, "takesHalf", null);
/** `fftn` of numbers of which half are given, as in `hfft`. */
export const hfftn = alongSeveral("hfftn", -1, "takesHalf", null);
/** The inverse of `hfftn`. */
export const ihfftn = alongSeveral("ihfftn", 1, "givesHalf", null);

const frequencies = (name: string, isHalved: boolean) =>
  defineFactory(
    `fft.${name}`,
    [param.int("n"), param.number("d").or(1), ...PLACEMENT],
    (n, d, dtype, device): Tensor => {
      if (n < 0) fail(`n must not be negative, but is ${n}`, RangeError);
      const type = newType([isHalved ? halfOf(n) : n], dtype ?? DEFAULT_FLOAT, device);
      const place = P.iotaAlong(type, 0);
      const signed = isHalved ? place : P.where(P.lt(place, Math.ceil(n / 2)), place, P.sub(place, n));
      return tensorOf(P.cast(P.mul(P.cast(signed, workingType(floatTypeFor(type.dtype))), 1 / (n * d)), type.dtype));
    },
  );

/** The frequency of each result of an `fft` of `n` samples that lie `d` apart. */
export const fftfreq = frequencies("fftfreq", false);
/** The same for `rfft`. */
export const rfftfreq = frequencies("rfftfreq", true);
