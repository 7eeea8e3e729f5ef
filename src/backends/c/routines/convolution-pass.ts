// A pass of a convolution makes one of four tensors from the others: images, the features that a weight finds in their
// windows, that weight, and a bias. There are two sources: one whose vectors run along the last axis, which takes any
// strides, and one for a call that has been laid out with its channels last.

import { bytesPerElement } from "../../../base/dtype.js";
import type { ConvolutionAttributes } from "../../../composites/convolution.js";
import type { Sliding } from "../../../composites/windows.js";
import type { HostMemory } from "../../../device/memory/host.js";
import type { Call, LaidOut, Strided } from "../../../device/routine.js";
import * as S from "../../../sizes/index.js";
import type { Template } from "../backend.js";
import { addressOf, startOf } from "../call.js";
import CHANNELS_LAST from "../native/channels-last.c.js";
import CONVOLUTION from "../native/convolution.c.js";
import type { NativeQueue } from "../queue.js";
import { vectorTemplate, WIDEST_PANEL_BYTES } from "./routine.js";

/** As in native/windows.h. */
const AXES = 3;
const WINDOWS_ARGUMENTS = 3 + 7 * AXES;
/** As in native/convolution-job.h. */
const ROLES = ["features", "images", "weight", "bias"] as const;
const [WEIGHT_AT, BIAS_AT, LENT_AT, PACKS_AT] = [0, 1, 7, 10].map((at) => 2 * WINDOWS_ARGUMENTS + at);
/** From so many multiplications on, a call in the background is worth another thread. */
const LONG_CONVOLUTION = 2 ** 22;
/** In JavaScript, storing an element of a window takes as long as so many multiplications. */
const WINDOW_COST = 4;
/** A small weight's gradient is summed in parts, so that threads can share it. These bound the parts. */
const [MOST_PARTS, LEAST_PLACES_IN_PART, MOST_PARTIAL_SUMS] = [64, 2 ** 10, 2 ** 20];

/** With fewer channels, the microkernel would mostly be fetching pointers to them. */
const LEAST_CHANNELS = 8;

export const convolutionUnit = vectorTemplate("convolution", CONVOLUTION);
export const channelsLastUnit = vectorTemplate("convolve_channels_last", CHANNELS_LAST);

export interface Tensors<Each = Strided> {
  readonly images: Each;
  readonly features: Each;
  readonly weight: Each;
  readonly bias?: Each;
}

export type Role = keyof Tensors;

export const sizeOf = (shape: readonly number[]): number => S.product(shape) as number;
const placesOf = (features: Strided): number => sizeOf(features.shape.toSpliced(1, 1));

const costOf = ({ features, weight }: Tensors, { groups }: ConvolutionAttributes): number =>
  placesOf(features) * sizeOf(weight.shape.slice(1)) * (weight.shape[0] + groups * WINDOW_COST);

/** The fields of an `Axis` with one element, and of one on which each element is a window. */
const [UNIT_AXIS, ONE_TAP] = [
  [1, 0, 1, 1, 1, 1, 0],
  [1, 1, 1, 0],
];

/** The arguments of `read_windows` for the images, and then for the features, but for the addresses. */
function windowsOf({ images, features }: Tensors, slidings: readonly Sliding[]): number[] {
  const axes = slidings
    .map(({ taps, stride, dilation, margins: [before] }, i) => {
      const [size, count] = [images.shape[2 + i], features.shape[2 + i]];
      const ofImages = [size, images.strides[2 + i], count, ...([taps, stride, dilation, before] as number[])];
      const isUnit = size === 1 && count === 1 && taps === 1 && before === 0;
      return isUnit ? undefined : [ofImages, [count, features.strides[2 + i], count, ...ONE_TAP]];
    })
    .filter((axis) => axis !== undefined);
  // Vectors run along the last axis, so those with one element go first.
  while (axes.length < AXES) axes.unshift([UNIT_AXIS, UNIT_AXIS]);
  return [images, features].flatMap((x, i) => [0, x.strides[0], x.strides[1], ...axes.flatMap((axis) => axis[i])]);
}

function partsOf({ features, weight }: Tensors): number {
  const most = Math.min(
    MOST_PARTS,
    placesOf(features) / LEAST_PLACES_IN_PART,
    MOST_PARTIAL_SUMS / sizeOf(weight.shape),
  );
  return Math.max(Math.floor(most), 1);
}

export const isDepthwise = ([outputs, channels]: S.Shape, groups: number): boolean =>
  channels === 1 && outputs === groups;

/** Whether the images have too few channels for those to be last. Their windows are then gathered. */
export const isGathered = (weight: readonly number[], groups: number): boolean =>
  groups === 1 && weight[1] < LEAST_CHANNELS;

/** An upper bound on the weight's size once it is packed for this role. */
function packedBytes({ dtype, shape }: Strided, groups: number, role: Role): number {
  const width = isDepthwise(shape, groups) ? groups : role === "images" ? shape[1] : shape[0] / groups;
  const panels = Math.ceil((width * bytesPerElement(dtype)) / WIDEST_PANEL_BYTES);
  return (1 + (panels * sizeOf(shape)) / width) * WIDEST_PANEL_BYTES;
}

/** All that the sizes decide is worked out once. */
export class Pass {
  readonly cost: number;
  readonly #unit: Template;
  readonly #arguments: Float64Array;
  /** What it needs for a packed weight, which the key then names, or else for partial sums. */
  readonly #bytes: number;
  readonly #key: string | undefined;

  /** `places` says where each tensor is among `all`, whose dimensions are as the operation has them. */
  constructor(
    role: Role,
    readonly places: Tensors<number>,
    all: readonly Strided[],
    attributes: LaidOut<ConvolutionAttributes>,
  ) {
    const { groups, slidings, layout, isTransposed } = attributes;
    const [images, features, weight] = [all[places.images], all[places.features], all[places.weight]];
    const tensors = { images, features, weight };
    const { dtype, shape, offset } = weight;
    const [parts, gathers] = [role === "weight" ? partsOf(tensors) : 1, isGathered(shape, groups)];
    const isOfImages = role === "images" || (role === "bias" && isTransposed);
    this.cost = role === "bias" ? sizeOf(features.shape) : costOf(tensors, attributes);
    this.#unit = layout && !(gathers && isOfImages) ? channelsLastUnit : convolutionUnit;
    const packs = this.#unit === channelsLastUnit && (role === "images" || role === "features");
    this.#key = packs ? `panels for ${role} ${dtype} ${offset} ${shape} ${groups}` : undefined;
    this.#bytes = packs ? packedBytes(weight, groups, role) : (parts - 1) * sizeOf(shape) * bytesPerElement(dtype);
    const sizes = [features.shape[0], groups, shape[1], features.shape[1] / groups, parts];
    this.#arguments = Float64Array.of(
      ...windowsOf(tensors, slidings),
      0,
      0,
      ...sizes,
      0,
      ROLES.indexOf(role),
      Number(gathers),
      0,
    );
  }

  run(queue: NativeQueue, call: Call): void {
    const { images, features, weight, bias } = this.places;
    const all = [...call.operands, ...call.results];
    const [key, bytes, values] = [this.#key, this.#bytes, this.#arguments];
    const symbol = queue.instantiate(this.#unit, all[0].dtype);
    values[0] = startOf(all[images]);
    values[WINDOWS_ARGUMENTS] = startOf(all[features]);
    values[WEIGHT_AT] = startOf(all[weight]);
    values[BIAS_AT] = bias === undefined ? 0 : startOf(all[bias]);
    const invoke = (lent?: HostMemory, packs = false): void => {
      values[LENT_AT] = lent ? addressOf(lent) : 0;
      values[PACKS_AT] = Number(packs);
      queue.arguments.set(values);
      queue.invoke(symbol, queue.passEpilogue(key && !packs ? call : {}, values.length), this.cost >= LONG_CONVOLUTION);
    };
    const convolve = (kept?: HostMemory): void => {
      if (kept || bytes === 0) invoke(kept);
      else
        queue.withScratch(bytes, (lent) => {
          if (key) invoke(lent, true);
          invoke(lent);
        });
    };
    if (!key) convolve();
    else
      queue.withDerived({ source: all[weight].memory, key, bytes, fill: (panels) => invoke(panels, true) }, convolve);
  }
}
