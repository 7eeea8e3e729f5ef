// A convolution as its kernels see it, and the structs of native/convolution.cuh.

import { bytesPerElement, type DType } from "../../../../base/dtype.js";
import { UsageRangeError } from "../../../../base/errors.js";
import { gcd } from "../../../../sizes/index.js";
import { TARGET } from "../../target.js";
import { inlined } from "../epilogue.js";
import type { OutlinedEpilogue, Pointer, Script, ScriptField, ScriptLaunch } from "../script.js";

/** `[outer, groups, channels, ...sizes]` in memory. The outer dimension is the batch, or the channels that a weight makes. */
export interface View extends Pointer {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly strides: readonly number[];
}

export const [OUTER, GROUP, CHANNEL, FIRST_AXIS] = [0, 1, 2, 3];

/** How windows lie along one axis. */
export interface Axis {
  readonly stride: number;
  readonly dilation: number;
  readonly before: number;
}

/** Each pixel is a window. */
export const UNIT_AXIS: Axis = { stride: 1, dilation: 1, before: 0 };

/** The windows are on the source. If it `isTransposed`, they are on the target. */
export interface Convolution {
  readonly source: View;
  readonly weight: View;
  readonly target: View;
  readonly bias?: View;
  /** That of the target. */
  readonly epilogue?: OutlinedEpilogue;
  readonly axes: readonly Axis[];
  readonly isTransposed: boolean;
  /** How many true groups each of its groups is. The weight is zero between them. */
  readonly bundle?: number;
}

export const productOf = (numbers: readonly number[]): number => numbers.reduce((a, b) => a * b, 1);
export const vectorOf = (dtype: DType): number => TARGET.vectorBytes / bytesPerElement(dtype);
export const sizesOf = ({ shape }: View): number[] => shape.slice(FIRST_AXIS);

/** Gives `view` with two of its dimensions exchanged. */
export function swapped(view: View, a: number, b: number): View {
  const swap = (numbers: readonly number[]): number[] => numbers.with(a, numbers[b]).with(b, numbers[a]);
  return { ...view, shape: swap(view.shape), strides: swap(view.strides) };
}

/** Whether the channels of each pixel are contiguous, and start at an aligned vector. */
export function startsVectors({ dtype, offset, shape, strides }: View): boolean {
  const vector = vectorOf(dtype);
  const suits = (stride: number, dim: number): boolean => (dim === CHANNEL ? stride === 1 : stride % vector === 0);
  return offset % TARGET.vectorBytes === 0 && strides.every((stride, dim) => shape[dim] === 1 || suits(stride, dim));
}

/** Whether they also end with one. */
export const hasWholeVectors = (view: View): boolean =>
  startsVectors(view) && view.shape[CHANNEL] % vectorOf(view.dtype) === 0;

/** The kernels count in 32 bits. */
export function counted(count: number): number {
  if (count >= 2 ** 31 - 2 ** 16) throw new UsageRangeError("this convolution is too large for CUDA: split its batch");
  return count;
}

export function divisorFields(given: number): number[] {
  const value = Math.max(given, 1);
  const shift = 32 - Math.clz32(value - 1);
  // Two steps keep each quotient exact.
  const high = (2 ** shift - value) * 2 ** 16;
  return [value, Math.floor(high / value) * 2 ** 16 + Math.floor(((high % value) * 2 ** 16) / value) + 1, shift];
}

/** A dimension of one element may have any stride, which would misalign the addresses of its padding. */
export const tensorFields = ({ slot, offset, isWritten, shape, strides }: View): ScriptField[] => [
  { slot, offset, isWritten },
  ...strides.map((stride, dim) => (shape[dim] === 1 ? 0 : stride)),
];

/** How many convolutions with a stride of 1 a transposed one is. */
export const phasesOf = ({ axes, isTransposed }: Convolution): number =>
  isTransposed ? productOf(axes.map(({ stride }) => stride)) : 1;

/** The places of one phase along each axis. Along the last, each has `span` pixels. */
export const placeCounts = ({ target, axes, isTransposed }: Convolution, span = 1): number[] =>
  sizesOf(target).map((size, d) =>
    Math.ceil(size / (isTransposed ? axes[d].stride : 1) / (d === axes.length - 1 ? span : 1)),
  );

export const placesOf = (work: Convolution, span = 1): number =>
  counted(work.target.shape[OUTER] * productOf(placeCounts(work, span)));

export function convolutionFields(work: Convolution, span = 1): ScriptField[] {
  const { source, weight, target, bias, axes } = work;
  for (const { dtype, shape, strides } of [source, weight, target])
    counted(shape.reduce((reach, size, dim) => reach + (size - 1) * strides[dim], 0) / vectorOf(dtype));
  const fields = [
    ...tensorFields(source),
    ...tensorFields(weight),
    ...tensorFields(target),
    bias ? tensorFields(bias)[0] : 0,
  ];
  fields.push(source.shape[GROUP], source.shape[CHANNEL], target.shape[CHANNEL], placesOf(work, span));
  for (const [d, places] of placeCounts(work, span).entries()) {
    const [{ stride, dilation, before }, dim] = [axes[d], FIRST_AXIS + d];
    fields.push(source.shape[dim], target.shape[dim], weight.shape[dim], stride, dilation, before);
    fields.push(stride / gcd(stride, dilation), ...divisorFields(places));
  }
  return fields;
}

/** After the fields of `launch`, the kernel takes whether it stores vectors, and then an epilogue. */
export function launchForTarget(script: Script, launch: ScriptLaunch, { target, epilogue }: Convolution): void {
  const [storesVectors, columns] = [hasWholeVectors(target), target.shape[GROUP] * target.shape[CHANNEL]];
  const finish = epilogue && storesVectors ? inlined(epilogue, target, columns) : undefined;
  const fields = [...launch.fields, Number(storesVectors), ...(finish?.fields ?? [0])];
  script.launch({ ...launch, file: finish?.variantOf(launch.file) ?? launch.file, fields });
  script.appliesEpilogue = finish !== undefined;
}
