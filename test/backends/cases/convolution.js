// Holds a backend's routines for convolution and its gradients to the definition. The operands are small whole numbers,
// so that sums are exact in any order.

import assert from "node:assert/strict";
import { test } from "node:test";
import { pick } from "../../../dist/base/arrays.js";
import { isHalf } from "../../../dist/base/dtype.js";
import { HALF_CODECS } from "../../../dist/base/half.js";
import { channelsLast } from "../../../dist/composites/convolution.js";
import { defaultStream } from "../../../dist/device/stream.js";
import { contiguous } from "../calls.js";
import { filled, runOn, scrambled } from "./compare.js";

const sizeOf = (shape) => shape.reduce((a, b) => a * b, 1);

/** Every index of `shape`, in row-major order. */
const indicesOf = (shape) =>
  shape.reduce((all, size) => all.flatMap((index) => Array.from({ length: size }, (_, i) => [...index, i])), [[]]);

const dot = (index, strides) => index.reduce((sum, i, dim) => sum + i * strides[dim], 0);

const denseStrides = (shape) => contiguous("float32", null, shape).strides;

const LAYOUTS = {
  dense: denseStrides,
  "channels last": ([batch, channels, ...sizes]) => {
    const [first, ...others] = denseStrides([batch, ...sizes, channels]);
    return [first, 1, ...others.slice(0, -1)];
  },
  sliced: (shape) => denseStrides(shape.map((size) => size + 1)),
  broadcast: (shape) => denseStrides(shape).with(0, 0).with(-1, 0),
};

function tensor(dtype, shape, layout, valueAt) {
  const [strides, offset] = [LAYOUTS[layout](shape), layout === "sliced" ? 3 : 0];
  const last = dot(
    shape.map((size) => size - 1),
    strides,
  );
  return { dtype, shape, strides, offset, array: filled(dtype, shape.includes(0) ? 1 : offset + last + 1, valueAt) };
}

const decoded = ({ dtype, data }) => Array.from(data, isHalf(dtype) ? HALF_CODECS[dtype].decode : Number);

/** The elements of a tensor in row-major order. */
function valuesOf({ shape, strides, offset, array }) {
  const values = decoded(array);
  const places = shape.reduce(
    (outer, size, dim) => outer.flatMap((at) => Array.from({ length: size }, (_, i) => at + i * strides[dim])),
    [offset],
  );
  return places.map((at) => values[at]);
}

/** Runs a routine whose first result is dense in `order`, if the call `isLaidOut`. */
function runInOrder(routine, attributes, operands, [first, ...others], isLaidOut, order) {
  const layout = isLaidOut ? { operands: [], results: [order] } : undefined;
  const result = order ? contiguous(first.dtype, first.memory, pick(first.shape, order)) : first;
  routine.run({ stream: defaultStream, attributes: { ...attributes, layout }, operands, results: [result, ...others] });
}

/** Each of the three tensors as the other two make it. As in the decomposition, padding is zeros that are multiplied. */
function byDefinition(tensors, { groups, slidings }) {
  const [images, features, weight] = tensors.map(valuesOf);
  const made = tensors.map(({ shape }) => new Float64Array(sizeOf(shape)));
  const [[batch, allChannels, ...sizes], [, outputs, ...counts], [, channels, ...taps]] = tensors.map((t) => t.shape);
  const [area, positions, tapCount, strides] = [sizeOf(sizes), sizeOf(counts), sizeOf(taps), denseStrides(sizes)];
  const tapIndices = indicesOf(taps);
  for (const [p, position] of indicesOf(counts).entries())
    for (const [t, tap] of tapIndices.entries()) {
      const at = slidings.map(
        ({ stride, dilation, margins }, d) => position[d] * stride + tap[d] * dilation - margins[0],
      );
      const [isInside, pixel] = [at.every((i, d) => i >= 0 && i < sizes[d]), dot(at, strides)];
      for (let n = 0; n < batch; n++)
        for (let o = 0; o < outputs; o++)
          for (let c = 0; c < channels; c++) {
            const i = (n * allChannels + Math.floor((o * groups) / outputs) * channels + c) * area + pixel;
            const [f, w] = [(n * outputs + o) * positions + p, (o * channels + c) * tapCount + t];
            const element = isInside ? images[i] : 0;
            if (isInside) made[0][i] += features[f] * weight[w];
            made[1][f] += element * weight[w];
            made[2][w] += element * features[f];
          }
    }
  return made;
}

/** A routine that was claimed for unknown sizes gets calls of any size, so these are claimed as large ones. */
export function claim(backend, name, dtype) {
  const [large, attributes] = [
    { dtype, shape: [64, 64, 64] },
    { groups: 1, slidings: [], extents: [64], wanted: [true] },
  ];
  return backend.routine(name, { operands: [large, large, large], results: [large], attributes });
}

/**
 * `channels` and `outputs` are those of a group, and each of `axes` is `[size, taps, stride, dilation, before, after]`.
 * Gives the output and the gradients, and what they should be.
 */
export function convolve(backend, [batch, groups, channels, outputs, ...axes], options) {
  const { dtype = "float32", layout = "dense", isTransposed = false, wanted = [true, true, true], valueAt } = options;
  const slidings = axes.map(([, taps, stride = 1, dilation = 1, before = 0, after = before]) => {
    return { taps, stride, dilation, margins: [before, after] };
  });
  const counts = slidings.map(
    ({ taps, stride, dilation, margins: [before, after] }, d) =>
      Math.floor((axes[d][0] + before + after - (taps - 1) * dilation - 1) / stride) + 1,
  );
  const operand = (shape, seed, lies = "dense") =>
    tensor(dtype, shape, lies, (i) => valueAt?.(i, seed) ?? scrambled(4 * i + seed, 7) - 3);
  const images = operand(
    [batch, groups * channels, ...axes.map(([size]) => size)],
    0,
    options.hasDenseImages ? "dense" : layout,
  );
  const features = operand([batch, groups * outputs, ...counts], 1, layout);
  const weight = operand([groups * outputs, channels, ...axes.map(([, taps]) => taps)], 2);
  const [x, cotangent] = isTransposed ? [features, images] : [images, features];
  const bias = operand([cotangent.shape[1]], 3);
  const attributes = { groups, slidings, extents: cotangent.shape.slice(2), isTransposed, wanted };

  const [madeImages, madeFeatures, dWeight] = byDefinition([images, features, weight], attributes);
  const [dx, out] = isTransposed ? [madeFeatures, madeImages] : [madeImages, madeFeatures];
  const [dBias, area] = [new Float64Array(bias.shape[0]), sizeOf(attributes.extents)];
  const biases = valuesOf(bias);
  for (const [i, value] of valuesOf(cotangent).entries()) {
    const channel = Math.floor(i / area) % dBias.length;
    dBias[channel] += value;
    if (wanted.length > 2) out[i] += biases[channel];
  }

  // One more element shows an overrun.
  const given = [cotangent, x, weight, bias].slice(0, 1 + wanted.length);
  const isMade = (_, i) => i === 0 || wanted[i - 1];
  const { givesChannelsLast, hasDenseImages } = options;
  const orders = [cotangent, x].map((each) =>
    givesChannelsLast && !(hasDenseImages && each === images) ? channelsLast(x.shape.length) : undefined,
  );
  const expected = [out, dx, dWeight, dBias]
    .map((values, i) => {
      if (!orders[i]) return values;
      const [shape, strides] = [given[i].shape, denseStrides(given[i].shape)].map((each) => pick(each, orders[i]));
      return indicesOf(shape).map((index) => values[dot(index, strides)]);
    })
    .filter(isMade)
    .map((values) => decoded(filled(dtype, values.length + 1, (i) => values[i] ?? 7777)));
  const blanks = expected.map(({ length }) => filled(dtype, length, () => 7777));
  const arrays = runOn(backend, [...blanks, ...given.map(({ array }) => array)], (_, memories) => {
    const [result, ...results] = given.filter(isMade).map(({ shape }, i) => contiguous(dtype, memories[i], shape));
    const operands = given.map((each, i) => ({ ...each, memory: memories[blanks.length + i] }));
    const [forward, backward] = ["convolution", "convolutionBackward"].map((name) => claim(backend, name, dtype));
    runInOrder(forward, attributes, operands.slice(1), [result], givesChannelsLast, orders[0]);
    if (results.length > 0)
      runInOrder(backward, attributes, operands, results, givesChannelsLast, wanted[0] ? orders[1] : undefined);
  });
  return { actual: blanks.map((_, i) => decoded(arrays[i])), expected };
}

export function assertConvolution(backend, sizes, options = {}) {
  const { actual, expected } = convolve(backend, sizes, options);
  for (const [i, values] of expected.entries()) {
    const at = values.findIndex((value, j) => !Object.is(value + 0, actual[i][j] + 0));
    if (at >= 0)
      assert.fail(`${JSON.stringify([sizes, options])}: result ${i} has ${actual[i][at]} at ${at}, not ${values[at]}`);
  }
}

export function randomSizes(seed) {
  let draws = 0;
  const upTo = (most) => 1 + scrambled(64 * seed + draws++, most);
  const rank = 1 + (seed % 3);
  const axes = Array.from({ length: rank }, () => {
    const [taps, stride, dilation, before, after] = [upTo(6 - rank), upTo(3), upTo(2), upTo(4) - 1, upTo(4) - 1];
    const least = Math.max((taps - 1) * dilation + 1 - before - after, 1);
    return [least + upTo([150, 24, 5][rank - 1]) - 1, taps, stride, dilation, before, after];
  });
  const isDepthwise = seed % 4 === 0;
  return [upTo(3), upTo(3), isDepthwise ? 1 : upTo(5), isDepthwise ? 1 : upTo(9), ...axes];
}

/** Sizes beyond each kind of block. */
export const LARGE = {
  "many lines": [2, 1, 67, 7, [5, 3, 1, 1, 1], [7, 3, 1, 1, 1]],
  "many outputs": [1, 1, 2, 541, [21, 2]],
  "many taps": [1, 1, 2, 2, [620, 601, 1, 1, 2]],
  "many places": [3, 2, 2, 3, [33, 3, 1, 1, 1], [37, 3, 1, 1, 1]],
  "many images": [300, 1, 3, 2, [2, 2], [1, 1]],
  "one tap": [3, 1, 50, 50, [7, 1], [7, 1]],
  depthwise: [3, 11, 1, 1, [29, 3, 1, 1, 1], [31, 3, 1, 1, 1]],
  "depthwise and strided": [2, 2, 1, 1, [71, 5, 2, 1, 2], [75, 3, 2, 1, 1]],
};

const EMPTY = [
  [0, 1, 2, 3, [5, 3]],
  [0, 2, 1, 1, [5, 3]],
  [2, 1, 0, 3, [5, 3]],
  [2, 1, 2, 3, [0, 3, 1, 1, 2]],
];

export function testDType(backend, dtype) {
  const bothWays = (sizes, options) => {
    for (const isTransposed of [false, true]) assertConvolution(backend, sizes, { dtype, isTransposed, ...options });
  };

  test(`${dtype} with any stride, padding, dilation, groups and layout`, () => {
    const wishes = [
      [true, true, true],
      [true, true],
      [false, true, false],
      [true, false, true],
      [true, true, true],
    ];
    for (let seed = 0; seed < 48; seed++)
      bothWays(randomSizes(seed), { layout: Object.keys(LAYOUTS)[scrambled(seed, 4)], wanted: wishes[seed % 5] });
  });

  test(`${dtype} across blocks, and with nothing to add`, () => {
    for (const sizes of [...Object.values(LARGE), ...EMPTY]) bothWays(sizes);
  });

  test(`${dtype} with channels last`, () => {
    for (const sizes of [
      LARGE["many lines"],
      LARGE["one tap"],
      LARGE.depthwise,
      [2, 2, 19, 13, [21, 3, 2, 1, 1], [1, 1]],
    ])
      bothWays(sizes, { layout: "channels last" });
  });

  test(`${dtype} with NaN and infinities beside the padding`, () => {
    for (const operand of [0, 1, 2])
      for (const special of [NaN, Infinity, -Infinity])
        for (const [channels, stride] of [
          [1, 1],
          [1, 2],
          [3, 1],
          [3, 2],
        ]) {
          const valueAt = (i, seed) => (seed === operand && (i === 0 || i === 17) ? special : undefined);
          bothWays([2, 2, channels, channels, [5, 3, stride, 1, 1], [9, 3, stride, 1, 1]], { valueAt });
        }
  });
}
