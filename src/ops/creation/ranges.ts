// Evenly spaced numbers.

import type { Device } from "../../base/device.js";
import { type DType, isFloat } from "../../base/dtype.js";
import { pin } from "../../frontend/tensor/scope.js";
import {
  commonDevice,
  DEFAULT_FLOAT,
  decide,
  defineDirect,
  defineOperator,
  fail,
  getDefaultDevice,
  type Node,
  newType,
  nodeOf,
  type Operand,
  overloaded,
  P,
  param,
  requireThat,
  S,
  type Size,
  Tensor,
  tensorOf,
  toNode,
} from "../toolkit/index.js";
import { defineFactory, leafIf, PLACEMENT, REQUIRES_GRAD } from "./placement.js";

/** The device that is named, or else that of any tensors among `operands`. */
const deviceFor = (device: Device | null, operands: readonly Operand[]): Device =>
  device ?? (operands.some((operand) => operand instanceof Tensor) ? commonDevice(operands) : getDefaultDevice());

function requireNumeric(dtype: DType): DType {
  return dtype === "bool" ? fail("dtype can't be bool", TypeError) : dtype;
}

/** `start + step * i` for each `i` below `length`, computed in `working`. */
function ramp(start: P.Scalar, step: P.Scalar, length: Size, working: DType, dtype: DType, device: Device): Tensor {
  newType([length], requireNumeric(dtype), device);
  const positions = P.cast(P.iota(length, device), working);
  const values = P.add(P.mul(positions, P.fillLike(positions, step)), P.fillLike(positions, start));
  return tensorOf(P.cast(values, dtype));
}

/** A bound as a size. That of a tensor depends on its value, and is the difference of two counts to have a sign. */
function asBound(name: string, bound: Size | Tensor): Size {
  if (!(bound instanceof Tensor)) return bound;
  if (bound.ndim > 0 || isFloat(bound.dtype))
    fail(S.message`${name} must be a 0-d integer tensor, but is ${bound.dtype} of shape ${bound.sizes}`, TypeError);
  const value = P.cast(nodeOf(bound), "int64");
  const [above, below] = [value, P.neg(value)].map((part) => P.sizeOf(P.pointwise("max", part, 0)));
  return S.sub(above, below);
}

const misdirected = (start: string | Size, end: string | Size, step: string | Size) =>
  S.message`a step of ${step} does not lead from ${start} to ${end}`;

function wholeRange(
  start: Size | Tensor,
  end: Size | Tensor,
  step: Size,
  dtype: DType | null,
  device: Device | null,
): Tensor {
  const [first, last] = [asBound("start", start), asBound("end", end)];
  const sign = decide(S.lt(step, 0)) ? -1 : 1;
  const [distance, stride] = [S.mul(S.sub(last, first), sign), S.mul(step, sign)];
  requireThat(S.and(S.gt(stride, 0), S.ge(distance, 0)), misdirected(first, last, step));
  const length = S.max(S.ceilDiv(distance, stride), 0);
  return ramp(first, step, length, "int64", dtype ?? "int64", deviceFor(device, [start, end]));
}

const rampOfLength = defineOperator(
  "arange",
  [
    param.scalar("start"),
    param.scalar("step"),
    param.size("length"),
    param.dtype("working"),
    param.dtype("dtype"),
    param.device("device"),
  ],
  ramp,
);

type Exact = number | bigint;

const isWhole = (value: Exact): boolean => typeof value === "bigint" || Number.isSafeInteger(value);

/** A range with a fraction or a very large integer in it, whose length the algebra of sizes can't give. */
function otherRange(start: Exact, end: Exact, step: Exact, dtype: DType | null, device: Device | null): Tensor {
  const areWhole = [start, end, step].every(isWhole);
  const distance = areWhole ? Number(BigInt(end) - BigInt(start)) : Number(end) - Number(start);
  const steps = distance / Number(step);
  if (!(steps >= 0 && steps < Infinity && Number.isFinite(Number(step))))
    fail(misdirected(`${start}`, `${end}`, `${step}`), RangeError);
  if (steps > Number.MAX_SAFE_INTEGER) fail(`there are too many steps of ${step} from ${start} to ${end}`, RangeError);
  const [working, natural]: DType[] = areWhole ? ["int64", "int64"] : ["float64", DEFAULT_FLOAT];
  return rampOfLength(start, step, Math.ceil(steps), working, dtype ?? natural, device ?? getDefaultDevice());
}

const whole = param.either(param.size, param.tensor);

const exact = param.kind<Exact | param.ScalarLike, Exact>("a number or a 0-d integer tensor", (given) => {
  const value = param.scalar.accept(given);
  return value instanceof S.Polynomial ? pin(value) : typeof value === "boolean" ? Number(value) : value;
});

/**
 * The numbers from `start`, or 0, up to but without `end`, `step` apart. They are `int64` if all three are whole, and
 * otherwise `float32`.
 */
export const arange = overloaded(
  defineFactory(
    "arange",
    [whole("end"), ...PLACEMENT],
    (end, dtype, device): Tensor => wholeRange(0, end, 1, dtype, device),
  ),
  defineFactory(
    "arange",
    [whole("start"), whole("end"), param.size("step").or(1), ...PLACEMENT],
    (start, end, step, dtype, device): Tensor => wholeRange(start, end, step, dtype, device),
  ),
  defineDirect(
    "arange",
    [exact("end"), ...PLACEMENT, REQUIRES_GRAD],
    (end, dtype, device, requiresGrad): Tensor => leafIf(requiresGrad, otherRange(0, end, 1, dtype, device)),
  ),
  defineDirect(
    "arange",
    [exact("start"), exact("end"), exact("step").or(1), ...PLACEMENT, REQUIRES_GRAD],
    (start, end, step, dtype, device, requiresGrad): Tensor =>
      leafIf(requiresGrad, otherRange(start, end, step, dtype, device)),
  ),
);

/** `steps` float64s from `start` to `end`. Each half is measured from its own end, so both ends are exact. */
function spaced(start: Operand, end: Operand, steps: Size, device: Device | null, truncates = false): Node {
  requireThat(S.ge(steps, 0), S.message`steps can't be negative, but is ${steps}`);
  const type = newType([steps], "float64", deviceFor(device, [start, end]));
  const [first, last] = Object.entries({ start, end }).map(([name, bound]) => {
    if (bound instanceof Tensor && bound.ndim > 0) fail(S.message`${name} must be 0-d, but has shape ${bound.sizes}`);
    const value = P.stopGradient(toNode(bound, type.dtype, type.device));
    return P.broadcast(truncates ? P.pointwise("trunc", value) : value, type.shape);
  });
  const [fromFirst, count] = [P.cast(P.iota(steps, type.device), type.dtype), P.fill(steps, type)];
  const intervals = P.pointwise("max", P.sub(count, 1), 1);
  const step = P.div(P.sub(last, first), intervals);
  return P.where(
    P.lt(P.mul(fromFirst, 2), intervals),
    P.add(first, P.mul(step, fromFirst)),
    P.sub(last, P.mul(step, P.sub(intervals, fromFirst))),
  );
}

const SPACING = [param.operand("start"), param.operand("end"), param.size("steps")] as const;

/** `steps` evenly spaced numbers from `start` to `end`, both included. */
export const linspace = defineFactory(
  "linspace",
  [...SPACING, ...PLACEMENT],
  (start, end, steps, dtype, device): Tensor => {
    const type = requireNumeric(dtype ?? DEFAULT_FLOAT);
    return tensorOf(P.cast(spaced(start, end, steps, device, !isFloat(type)), type));
  },
);

/** `base` to the power of each of `linspace(start, end, steps)`. */
export const logspace = defineFactory(
  "logspace",
  [...SPACING, param.scalar("base").or(10), ...PLACEMENT],
  (start, end, steps, base, dtype, device): Tensor => {
    const type = requireNumeric(dtype ?? DEFAULT_FLOAT);
    const exponents = spaced(start, end, steps, device, !isFloat(type));
    return tensorOf(P.cast(P.pointwise("pow", P.fillLike(exponents, base), exponents), type));
  },
);
