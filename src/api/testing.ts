// `torch.testing`.

import { type DType, isComplex, promoteTypes } from "../base/dtype.js";
import { type ErrorCode, UsageTypeError } from "../base/errors.js";
import { checkOptions } from "../base/options.js";
import { isPlainObject } from "../base/tree.js";
import { dataOf } from "../frontend/operator/reading.js";
import { describe } from "../frontend/tensor/describe.js";
import { Tensor } from "../frontend/tensor/tensor.js";

/** Options of `assertClose`. */
export interface AssertCloseOptions {
  /** Give both tolerances or neither. By default they are PyTorch's for the dtype, and 0 for integers. */
  readonly rtol?: number | null;
  readonly atol?: number | null;
  /** Whether a NaN is close to another. The default is `false`. */
  readonly equalNan?: boolean;
  /** These two are `true` by default. */
  readonly checkDevice?: boolean;
  readonly checkDtype?: boolean;
  readonly checkStride?: boolean;
  /** The error's message, or a function from the usual one to it. */
  readonly msg?: string | ((message: string) => string) | null;
}

/** Has the name by which test runners know a failed assertion. */
class AssertionError extends Error {
  override name = "AssertionError";
  readonly code: ErrorCode = "FULMEN_ASSERTION";
}

type Tolerances = readonly [rtol: number, atol: number];

const EXACT: Tolerances = [0, 0];

const TOLERANCES: Record<DType, Tolerances> = {
  bool: EXACT,
  uint8: EXACT,
  int8: EXACT,
  int16: EXACT,
  int32: EXACT,
  int64: EXACT,
  float16: [1e-3, 1e-5],
  bfloat16: [1.6e-2, 1e-5],
  float32: [1.3e-6, 1e-5],
  float64: [1e-7, 1e-7],
  complex64: [1.3e-6, 1e-5],
  complex128: [1e-7, 1e-7],
};

/** A tensor or a number, on the host. */
interface Compared {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly elements: ArrayLike<number | bigint>;
}

const SCALAR_TYPES: Readonly<Record<string, DType>> = { number: "float64", bigint: "int64", boolean: "bool" };

const spell = (numbers: readonly number[]): string => `[${numbers.join(", ")}]`;

function indexAt(position: number, shape: readonly number[]): string {
  const strides = shape.map((_, dim) => shape.slice(dim + 1).reduce((a, b) => a * b, 1));
  return shape.length > 0
    ? ` at index ${spell(shape.map((size, dim) => Math.floor(position / strides[dim]) % size))}`
    : "";
}

function differenceOfElements(actual: Compared, expected: Compared, options: AssertCloseOptions): string | undefined {
  const loosest = (i: number) => Math.max(TOLERANCES[actual.dtype][i], TOLERANCES[expected.dtype][i]);
  const [rtol, atol] = [options.rtol ?? loosest(0), options.atol ?? loosest(1)];
  const { length } = actual.elements;
  const worst = [
    { kind: "absolute", allowed: atol, error: -1, at: 0 },
    { kind: "relative", allowed: rtol, error: -1, at: 0 },
  ];
  let mismatched = 0;
  for (let at = 0; at < length; at++) {
    const [a, b] = [actual.elements[at], expected.elements[at]];
    if (a === b || (options.equalNan && Object.is(a, b))) continue;
    const distance = Math.abs(typeof a === "bigint" && typeof b === "bigint" ? Number(a - b) : Number(a) - Number(b));
    const size = Math.abs(Number(b));
    if (Number.isFinite(distance) && distance <= atol + rtol * size) continue;
    mismatched++;
    for (const [i, error] of [distance, distance / size].entries())
      if (error > worst[i].error || (Number.isNaN(error) && !Number.isNaN(worst[i].error)))
        Object.assign(worst[i], { error, at });
  }
  if (mismatched === 0) return undefined;
  return [
    `${mismatched} of ${length} elements (${((100 * mismatched) / length).toFixed(1)}%) are not close`,
    ...worst.map(
      ({ kind, allowed, error, at }) =>
        `  greatest ${kind} difference: ${error}${indexAt(at, actual.shape)}, of ${actual.elements[at]} from ${expected.elements[at]} (up to ${allowed} allowed)`,
    ),
  ].join("\n");
}

function differenceOfTensors(actual: Tensor, expected: Tensor, options: AssertCloseOptions): string | undefined {
  const { checkDevice = true, checkDtype = true, checkStride = false } = options;
  const attributes: [string, boolean, (tensor: Tensor) => string][] = [
    ["shape", true, ({ shape }) => spell(shape)],
    ["device", checkDevice, ({ device }) => device],
    ["dtype", checkDtype, ({ dtype }) => dtype],
    ["stride", checkStride, (tensor) => spell(tensor.stride())],
  ];
  for (const [name, isChecked, of] of attributes)
    if (isChecked && of(actual) !== of(expected)) return `the ${name} is ${of(actual)}, not ${of(expected)}`;
  const common = promoteTypes(actual.dtype, expected.dtype);
  const [a, b] = [actual, expected].map((tensor) => ({
    dtype: tensor.dtype,
    shape: isComplex(common) ? [...tensor.shape, 2] : tensor.shape,
    elements: dataOf(tensor.detach().to(common)),
  }));
  return differenceOfElements(a, b, options);
}

/** Throws for the first pair of leaves that differ. `path` leads to these two. */
function compare(actual: unknown, expected: unknown, options: AssertCloseOptions, path: string): void {
  const where = `assertClose: ${path && `in ${path}, `}`;
  const both = <T>(fits: (value: unknown) => T) => fits(actual) && fits(expected);
  let difference: string | undefined;
  if (actual instanceof Tensor && expected instanceof Tensor)
    difference = differenceOfTensors(actual, expected, options);
  else if (both((value) => SCALAR_TYPES[typeof value])) {
    const [a, b] = [actual, expected].map((value) => ({
      dtype: SCALAR_TYPES[typeof value],
      shape: [],
      elements: [typeof value === "bigint" ? value : Number(value)],
    }));
    difference = differenceOfElements(a, b, options);
  } else if (both((value) => Array.isArray(value) || ArrayBuffer.isView(value)) || both(isPlainObject)) {
    const [a, b] = [actual, expected] as Record<string, unknown>[];
    const lone = [...Object.keys(a), ...Object.keys(b)].filter(
      (key) => !Object.hasOwn(a, key) || !Object.hasOwn(b, key),
    );
    if (lone.length === 0) for (const key of Object.keys(b)) compare(a[key], b[key], options, `${path}[${key}]`);
    else
      difference = isPlainObject(actual)
        ? `only one side has ${lone.join(", ")}`
        : `the length is ${a.length}, not ${b.length}`;
  } else if (!both((value) => value === null || value === undefined))
    throw new UsageTypeError(`${where}${describe(actual)} can't be compared with ${describe(expected)}`);
  if (difference === undefined) return;
  const { msg } = options;
  throw new AssertionError(typeof msg === "function" ? msg(where + difference) : (msg ?? where + difference));
}

/**
 * Throws unless `|actual - expected| <= atol + rtol * |expected|` for each element, and shapes, dtypes and devices agree.
 * It takes tensors, numbers, and arrays and plain objects of them.
 */
export function assertClose(actual: unknown, expected: unknown, options: AssertCloseOptions = {}): void {
  checkOptions("assertClose", options, ["rtol", "atol", "equalNan", "checkDevice", "checkDtype", "checkStride", "msg"]);
  const given = [options.rtol, options.atol].filter((tolerance) => tolerance !== undefined && tolerance !== null);
  if (given.length === 1 || given.some((tolerance) => typeof tolerance !== "number" || !(tolerance >= 0)))
    throw new UsageTypeError("assertClose: give both rtol and atol, as numbers that are 0 or more, or neither");
  compare(actual, expected, options, "");
}
