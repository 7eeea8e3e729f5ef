// A convolution as a matrix product whose right factor is gathered from the image as it is needed.

import { workingType } from "../../../base/dtype.js";
import type { ConvolutionAttributes } from "../../../composites/convolution.js";
import type { Sliding } from "../../../composites/windows.js";
import type { Call, Routine, Signature } from "../../../device/routine.js";
import * as S from "../../../sizes/index.js";
import type { Gpu } from "../gpu.js";
import CONVOLUTION from "../native/convolution.wgsl.js";
import { multiply, withAddends } from "./product.js";
import { type Queue, routineOf } from "./queue.js";

const SOURCE = { name: "convolution", text: CONVOLUTION };

/** A tile has places of one image. With fewer than this it is mostly empty, and the decomposition is quicker. */
const LEAST_PLACES = 9;

const productOf = (sizes: readonly number[]): number => sizes.reduce((a, b) => a * b, 1);

/** For the shader's three dimensions, from the innermost. */
const inward = (values: readonly number[], missing: number): number[] =>
  [-1, -2, -3].map((dim) => values.at(dim) ?? missing);

function convolve(queue: Queue, call: Call<ConvolutionAttributes>): void {
  const [[x, weight, bias], [out], { groups, slidings }] = [call.operands, call.results, call.attributes];
  const [{ dtype }, [channels, inputs, ...taps], extents] = [x, weight.shape, out.shape.slice(2)];
  // An image without elements has only margins.
  const [m, n, k] = [channels / groups, productOf(extents), x.shape.includes(0) ? 0 : inputs * productOf(taps)];
  const [TAPS_X, TAPS_Y, TAPS_Z] = inward(taps, 1);
  const each = (of: (sliding: Sliding) => S.Size): number[] => inward(slidings.map(of) as number[], 0);
  const biases = bias ? [{ dtype, memory: bias.memory, offset: bias.offset, length: channels, repeat: n }] : [];
  multiply(queue, {
    source: SOURCE,
    batch: x.shape[0] * groups,
    m,
    n,
    k,
    a: { dtype, memories: [weight.memory], offset: weight.offset, strides: [m * k, k, 1] },
    b: {
      dtype,
      memories: [x.memory],
      offset: x.offset,
      strides: [x.strides[0], 0, x.strides[1]],
      isAlongDepth: false,
      isGathered: true,
    },
    out: [out.memory],
    outDtype: dtype,
    addends: withAddends(biases, call.epilogue, n),
    constants: { TAPS_X, TAPS_Y, TAPS_Z, IS_VOLUME: slidings.length === 3 },
    args: {
      groups,
      group_stride: inputs * x.strides[1],
      sizes: inward(x.shape.slice(2), 1),
      steps: inward(x.strides.slice(2), 0),
      extents: inward(extents, 1),
      strides: each(({ stride }) => stride),
      margins: each(({ margins }) => margins[0]),
      dilations: each(({ dilation }) => dilation),
    },
  });
}

export function convolution({ operands, attributes }: Signature<ConvolutionAttributes>, gpu: Gpu): Routine | undefined {
  const { isTransposed, slidings, extents } = attributes;
  if (isTransposed || slidings.length > 3 || workingType(operands[0].dtype) !== "float32") return undefined;
  return S.provesAtMost(S.product(extents), LEAST_PLACES - 1) ? undefined : routineOf(gpu, convolve);
}
