// Calls with complex numbers: the operators' samples with imaginary parts added, and the transforms.

import * as torch from "../../dist/index.js";
import { make } from "../support/tensors.js";
import { functionOf, CALLS as SAMPLED } from "../sweep/calls.js";

const input =
  (dtype) =>
  (...shape) => ({ dtype, shape });
const [z, x] = [input("complex64"), input("float32")];

// biome-ignore format: a table
const OWN = [
  ...["real", "imag", "conj", "conjPhysical", "angle", "viewAsReal", "isreal", "adjoint"].map((op) => [`(a) => torch.${op}(a)`, z(2, 3)]),
  ["(a) => torch.viewAsComplex(a)", x(3, 2)],
  ["(a, b) => torch.complex(a, b)", x(3, 1), x(2)],
  ["(a, b) => torch.polar(a.abs(), b)", x(3), x(3)],
  ["(a, b) => a.mul(b).div(b.add(2)).sub(b, { alpha: 3 })", z(2, 3), x(3)],
  ["(a, b) => a.pow(b).add(a.pow(3)).add(a.pow(-2)).add(a.pow(0.5))", z(5), z(5)],
  ['(a) => [a.to("complex128").to("complex64"), a.to("float32"), a.to("bool"), a.real.to("complex64")]', z(3)],
  ["(a) => a.sgn()", z(5)],
  ...["1", "-1", "Infinity", '"fro"'].map((ord) => [`(a) => [torch.linalg.norm(a, ${ord}), torch.linalg.matrixNorm(a, ${ord})]`, z(3, 4)]),
  ...[1, 6, 64, 67, 134, 400, 2048, 4489].flatMap((n) => [["(a) => torch.fft.fft(a)", z(2, n)], [`(a) => torch.fft.irfft(torch.fft.rfft(a).exp().sgn(), ${n})`, x(n)]].slice(0, n > 400 ? 1 : 2)),
  ...["fft", "ifft", "irfft", "hfft", "rfft", "ihfft"].flatMap((op, i) => {
    const given = (i < 4 ? z : x)(3, 4, 5);
    return [
      [`(a) => torch.fft.${op}(a)`, given],
      [`(a) => torch.fft.${op}(a, 7, 1, "ortho")`, given],
      [`(a) => torch.fft.${op}2(a, [3, 4], { norm: "forward" })`, given],
      [`(a) => torch.fft.${op}n(a, [-1, 5], [2, 0])`, given],
    ];
  }),
  ["(a) => [torch.fft.fftfreq(5, 0.5).mul(a), torch.fft.rfftfreq(8).mul(a)]", x(5)],
  ["(a, w) => torch.stft(a, 8, 3, 6, w, { returnComplex: true })", x(2, 30), x(6)],
  ['(a) => torch.stft(a, 7, { center: false, normalized: true, returnComplex: true })', z(20)],
  ['(a) => torch.stft(a, 8, { padMode: "constant", onesided: false, returnComplex: true })', x(20)],
  ["(a, w) => torch.istft(a, 8, 3, 6, w.abs().add(1), { length: 20 })", z(2, 5, 8), x(6)],
  ["(a) => torch.istft(a, 7, 2, { center: false, normalized: true, returnComplex: true })", z(7, 4)],
].map(([source, ...inputs]) => ({ source, inputs }));

const complexified = ({ source, inputs }) => ({
  source,
  inputs: inputs.map((given) => (given.dtype === "float32" ? z(...given.shape) : given)),
});

// PyTorch gives no gradient to what `asStrided` reads outside its input.
const isCompared = ({ source }) => !source.includes(".asStrided(");

export const CALLS = [...OWN, ...SAMPLED.filter(isCompared).map(complexified)].map((call, i) => ({
  ...call,
  mayBeRefused: i >= OWN.length,
  name: `${call.source} of ${call.inputs.map(({ dtype, shape }) => `${dtype}[${shape}]`).join(", ")}`,
}));

const wave = (shape, phase) =>
  torch.tensor(
    Array.from({ length: shape.reduce((a, b) => a * b, 1) }, (_, i) => Math.sin(1.7 * i + 0.01 * i * i + phase)),
    { shape },
  );

/** `oracle.py` makes the same. */
function tensorOf(given, position) {
  if (given.values) return make(given);
  const [real, imaginary] = [0.3, 2].map((phase) => wave(given.shape, phase + position));
  return (given.dtype === "complex64" ? torch.complex(real, imaginary) : real).requiresGrad_();
}

function digest(tensor) {
  const parts = tensor.isComplex() ? torch.viewAsReal(tensor) : tensor.float();
  return parts.mul(wave(parts.shape, 1)).sum();
}

/** The results' types, one number for all their elements, and one for the gradients of that. */
export function answerTo({ source, inputs }, wrap = (fn) => fn) {
  const tensors = inputs.map(tensorOf);
  const results = [wrap(functionOf(source))(...tensors)].flat();
  const total = torch.stack(results.map(digest)).sum();
  if (total.requiresGrad) total.backward();
  const slope = tensors.reduce((sum, { grad }) => sum + (grad ? digest(grad).item() : 0), 0);
  return [results.map(({ dtype, shape }) => `${dtype}[${shape}]`).join(" "), total.item(), slope];
}

export const agree = ([type, ...numbers], [wanted, ...others]) =>
  type === wanted && numbers.every((number, i) => Math.abs(number - others[i]) <= 2e-4 * (1 + Math.abs(others[i])));
