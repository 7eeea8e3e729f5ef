// The short-time Fourier transform and its inverse. As in PyTorch they are `torch.stft` and `torch.istft`.

import { isComplex, isContinuous, realTypeOf } from "../../base/dtype.js";
import { overlapped, type Sliding, windowed } from "../../composites/windows.js";
import { squaredSize } from "../../ops/complex/formulas.js";
import { fft, ifft, irfft, rfft } from "../../ops/complex/transforms.js";
import {
  checked,
  defineOperator,
  fail,
  type Node,
  nodeOf,
  P,
  param,
  requireSameShape,
  requireThat,
  S,
  type Tensor,
  tensorOf,
} from "../../ops/toolkit/index.js";
import { pad } from "./padding.js";

const FRAMING = [
  param.tensor("input"),
  param.int("nFft"),
  param.int("hopLength").or(null),
  param.int("winLength").or(null),
  param.tensor("window").or(null),
  param.flag("center").or(true),
] as const;

const SCALING = [param.flag("normalized").or(false), param.flag("onesided").or(null)] as const;

/** The distance between frames, and the window in the middle of `nFft` zeros. */
function framing(
  input: Tensor,
  nFft: number,
  hopLength: number | null,
  winLength: number | null,
  window: Tensor | null,
) {
  const [hop, width] = [hopLength ?? Math.floor(nFft / 4), winLength ?? nFft];
  if (hop < 1) fail(`hopLength must be positive, but is ${hop}`, RangeError);
  if (width < 1 || width > nFft) fail(`winLength must be from 1 to nFft, ${nFft}, but is ${width}`, RangeError);
  if (window)
    requireSameShape(window.sizes, [width], S.message`window must have shape [${width}], but has ${window.sizes}`);
  const before = Math.floor((nFft - width) / 2);
  const taper = window ?? input.newOnes([width], { dtype: realTypeOf(input.dtype) });
  return { hop, taper: pad(taper, [before, nFft - width - before]) };
}

const slidingOf = (taps: S.Size, stride: number): Sliding[] => [{ taps, stride, dilation: 1, margins: [0, 0] }];

/**
 * The spectrum of each frame of `nFft` samples, as `[frequencies, frames]` after any batch. Frames start `hopLength` apart,
 * and are multiplied by `window`. With `center` the signal is first padded by half a frame at each end.
 */
export const stft = defineOperator(
  "stft",
  [
    ...FRAMING,
    param.choice("reflect", "constant", "replicate", "circular")("padMode").or("reflect"),
    ...SCALING,
    param.flag("returnComplex").or(true),
  ],
  (input, nFft, hopLength, winLength, window, center, padMode, normalized, onesided, returnComplex): Tensor => {
    if (!isContinuous(input.dtype) || input.ndim < 1 || input.ndim > 2)
      fail(S.message`input must be floats of shape [length] or [batch, length], but is ${input.dtype}${input.sizes}`);
    const { hop, taper } = framing(input, nFft, hopLength, winLength, window);
    const [rows, margin] = [input.ndim === 1 ? input.unsqueeze(0) : input, Math.floor(nFft / 2)];
    const signals = nodeOf(center ? pad(rows, [margin, margin], padMode) : rows);
    const room = S.sub(signals.shape[1], nFft);
    requireThat(S.le(0, room), S.message`nFft is ${nFft}, but there are only ${signals.shape[1]} samples`);
    const count = S.add(S.floorDiv(room, hop), 1);
    const frames = tensorOf(windowed(signals, slidingOf(nFft, hop), [count])).mul(taper);
    const transform = (onesided ?? !isComplex(frames.dtype)) ? rfft : fft;
    const spectra = transform(frames, { norm: normalized ? "ortho" : "backward" }).transpose(1, 2);
    const result = nodeOf(input.ndim === 1 ? spectra.squeeze(0) : spectra);
    return tensorOf(returnComplex ? result : P.toPairs(result));
  },
);

/** The sum of `frames`, `[rows, count, nFft]`, each in its place. */
function overlapAdd(frames: Node, hop: number): Node {
  const [, count, nFft] = frames.shape;
  return overlapped(frames, slidingOf(nFft, hop), [S.add(nFft, S.mul(hop, S.sub(count, 1)))]);
}

/** The signal whose `stft` with these settings is nearest to `input`, cut or filled with zeros to any `length`. */
export const istft = defineOperator(
  "istft",
  [...FRAMING, ...SCALING, param.size("length").or(null), param.flag("returnComplex").or(false)],
  (input, nFft, hopLength, winLength, window, center, normalized, onesided, length, returnComplex): Tensor => {
    if (!isComplex(input.dtype) || input.ndim < 2 || input.ndim > 3)
      fail(
        S.message`input must be complex, of shape [frequencies, frames] after any batch, but is ${input.dtype}${input.sizes}`,
      );
    const { hop, taper } = framing(input, nFft, hopLength, winLength, window);
    const spectra = (input.ndim === 2 ? input.unsqueeze(0) : input).transpose(1, 2);
    const [isHalf, half] = [onesided ?? spectra.size(2) !== nFft, Math.floor(nFft / 2)];
    const wanted = isHalf ? half + 1 : nFft;
    requireThat(
      S.eq(spectra.sizes[2], wanted),
      S.message`input must have ${wanted} frequencies, but has shape ${input.sizes}`,
    );
    requireThat(S.gt(spectra.sizes[1], 0), "input has no frames");
    if (returnComplex && isHalf) fail("returnComplex needs all the frequencies, but input is onesided");
    const frames = (returnComplex ? ifft : irfft)(spectra, nFft, { norm: normalized ? "ortho" : "backward" }).mul(
      taper,
    );

    const sums = overlapAdd(nodeOf(frames), hop);
    const start = center ? half : 0;
    const kept = S.min(length ?? S.sub(sums.shape[1], 2 * start), S.sub(sums.shape[1], start));
    const squares = P.broadcast(nodeOf(taper.square()), [1, ...frames.sizes.slice(1)]);
    const weights = P.slice(overlapAdd(squares, hop), 1, start, kept);
    const [real, imaginary] = P.partsOf(weights);
    const covering = checked(
      real,
      P.le(1e-22, squaredSize(weights)),
      "the windows leave a gap, where the signal is lost",
    );
    const divisors = isComplex(weights.dtype) ? P.complex(covering, imaginary) : covering;
    const signals = tensorOf(P.slice(sums, 1, start, kept)).div(tensorOf(divisors));
    const whole = length === null ? signals : pad(signals, [0, S.sub(length, kept)]);
    return input.ndim === 2 ? whole.squeeze(0) : whole;
  },
);
