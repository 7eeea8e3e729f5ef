// Inputs at the edges: zeros, ties, tiny, huge and infinite values, saturated ranges and constant rows.

import { make, range } from "../support/tensors.js";
import { isFloat } from "./quantities.js";

const WIDE = { tiny: [1e-30, 1e-20, 1e-10], huge: [1e10, 1e20, 1e30, 3e38] };
const EXTREMES = { float32: WIDE, bfloat16: WIDE, float16: { tiny: [1e-7, 1e-4], huge: [300, 6e4] } };

export const DTYPES = Object.keys(EXTREMES);

const bothSigns = (values) => values.flatMap((value) => [value, -value]);

/** Fewer values for more operands, since every combination is tried. */
function edgeValues(dtype, operands) {
  const { tiny, huge } = EXTREMES[dtype];
  const few = [0, tiny[0], 0.5, 1, 3, huge.at(-2), Infinity];
  const more = operands > 2 ? [] : [tiny[1], 0.3, 2, 18, 100, huge.at(-1)];
  const most =
    operands > 1 ? [] : [...tiny, 1e-3, 0.02, 0.999, 1 - 2 ** -24, 1.001, 2.5, 6, 9, 25, 50, 88, 1e4, ...huge];
  return [...bothSigns([...new Set([...few, ...more, ...most])]), Number.NaN];
}

/** One example of a pointwise call, whose elements are every combination of edge values. */
export function grid(inputs, dtype) {
  const edges = edgeValues(dtype, inputs.length);
  const length = edges.length ** inputs.length;
  const digit = (i, place) => Math.floor(i / edges.length ** place) % edges.length;
  return inputs.map((_, place) => ({ dtype, shape: [length], values: range(length, (i) => edges[digit(i, place)]) }));
}

/** Ways to take a sample's values to an edge. Each maps an element and its position. */
function distortions(dtype) {
  const { tiny, huge } = EXTREMES[dtype];
  const [small, large] = [tiny[0], huge.at(-2)];
  const planted = (value, period) => (x, i) => (i % period === 1 ? value : x);
  return [
    (x) => x,
    ...[0, 1, 0.1, -77.7, small, large, Infinity, -Infinity].map((value) => () => value),
    ...[small, 1e-4, 10, 100, large].map((scale) => (x) => x * scale),
    ...[0, large, Infinity, -Infinity].flatMap((value) => [planted(value, Infinity), planted(value, 2)]),
    (x, i) => (i % 3 === 2 ? x : 0),
    (x) => Math.sign(x),
    (x) => x + 1000,
  ];
}

/** Examples of any call: each distortion of the first float input, and of all. */
export function distorted(inputs, dtype) {
  const first = inputs.findIndex(isFloat);
  const choices = inputs.filter(isFloat).length > 1 ? [(i) => i === first, () => true] : [() => true];
  return choices.flatMap((isChosen) =>
    distortions(dtype).map((distort) =>
      inputs.map((input, i) =>
        isFloat(input) ? { ...input, dtype, values: isChosen(i) ? input.values.map(distort) : input.values } : input,
      ),
    ),
  );
}

/** Whether `call` of vectors is the same as that of each element alone. */
export function isPointwise(call, inputs) {
  const on = (values) => call(...inputs.map((_, i) => make(vector(values.map((value) => value / (i + 1))))));
  const vector = (values) => ({ dtype: "float32", shape: [values.length], values });
  const probes = [0.7, 0.2, 0.9, 0.4, 0.6];
  try {
    const [whole, parts] = [on(probes), probes.map((value) => on([value]).item())];
    return inputs.every(isFloat) && `${whole.shape}` === `${probes.length}` && `${whole.tolist()}` === `${parts}`;
  } catch {
    return false;
  }
}
