// Tensors as text, the way that PyTorch prints them.

import { range } from "../base/arrays.js";
import { isComplex, isFloat } from "../base/dtype.js";
import { UsageRangeError } from "../base/errors.js";
import { checkOptions } from "../base/options.js";
import { requiresGrad } from "../frontend/operator/leaves.js";
import { dataOf } from "../frontend/operator/reading.js";
import { withGradMode } from "../frontend/tensor/scope.js";
import type { Tensor } from "../frontend/tensor/tensor.js";
import { currentSession } from "../frontend/tracing/session.js";
import { cat } from "../ops/shape/joining.js";
import { narrow } from "../ops/shape/parts.js";
import { formatShape } from "../sizes/index.js";

/** Options of `setPrintoptions`. */
export interface PrintOptions {
  /** Digits after the point: 4 by default. */
  readonly precision?: number;
  /** A tensor with more elements is shortened: 1,000 by default. */
  readonly threshold?: number;
  /** How many items are then kept at each end of a dimension: 3 by default. */
  readonly edgeitems?: number;
  /** 80 by default. */
  readonly linewidth?: number;
}

const settings = { precision: 4, threshold: 1000, edgeitems: 3, linewidth: 80 };

/** Changes how tensors print. */
export function setPrintoptions(options: PrintOptions): void {
  checkOptions("setPrintoptions", options, Object.keys(settings));
  for (const [name, value] of Object.entries(options)) {
    if (!(value >= Number(name === "edgeitems")) || (name === "precision" && value > 100))
      throw new UsageRangeError(`setPrintoptions: ${name} can't be ${value}`);
  }
  Object.assign(settings, options);
}

const PREFIX = "tensor(";

/** All floats of a tensor are written one way, which suits the largest and the smallest. */
function floatsAsText(values: readonly number[]): string[] {
  const magnitudes = values.filter((value) => Number.isFinite(value) && value !== 0).map(Math.abs);
  const least = magnitudes.reduce((a, b) => Math.min(a, b), Infinity);
  const greatest = magnitudes.reduce((a, b) => Math.max(a, b), 0);
  const isScientific = greatest / least > 1000 || greatest > 1e8 || least < 1e-4;
  const areWhole = magnitudes.every(Number.isInteger);
  return values.map((value) => {
    if (Number.isNaN(value)) return "nan";
    const [sign, magnitude] = [value < 0 || Object.is(value, -0) ? "-" : "", Math.abs(value)];
    if (magnitude === Infinity) return `${sign}inf`;
    if (isScientific) return sign + magnitude.toExponential(settings.precision).replace(/(?<=e.)\d$/, "0$&");
    return sign + (areWhole ? `${magnitude}.` : magnitude.toFixed(settings.precision));
  });
}

/** `pairs` has each number's real part, and then its imaginary one. */
function complexAsText(pairs: readonly number[]): string[] {
  const [real, imaginary] = [0, 1].map((part) => floatsAsText(pairs.filter((_, i) => i % 2 === part)));
  return real.map((text, i) => `${text}${imaginary[i].replace(/^(?!-)/, "+")}j`);
}

function formatElements(tensor: Tensor): string {
  const { threshold, edgeitems, linewidth } = settings;
  const isCut = tensor.shape.map((size) => tensor.numel() > threshold && size > 2 * edgeitems);
  const ends = (x: Tensor, dim: number) =>
    cat([narrow(x, dim, 0, edgeitems), narrow(x, dim, -edgeitems, edgeitems)], dim);
  const shown = withGradMode(false, () => isCut.reduce((x, cut, dim) => (cut ? ends(x, dim) : x), tensor));
  const values = Array.from<number | bigint>(dataOf(shown));
  const texts = isComplex(tensor.dtype)
    ? complexAsText(values as number[])
    : isFloat(tensor.dtype)
      ? floatsAsText(values as number[])
      : values.map((value) => String(tensor.dtype === "bool" ? value !== 0 : value));
  const sets = (i: number) => !isFloat(tensor.dtype) || (Number.isFinite(values[i]) && values[i] !== 0);
  const width = texts.reduce((widest, text, i) => Math.max(widest, sets(i) ? text.length : 1), 1);

  let next = 0;
  function nest(dim: number): string {
    if (dim === shown.ndim) return texts[next++].padStart(width);
    const [indent, isRow] = [PREFIX.length + dim, dim === shown.ndim - 1];
    const items = range(shown.size(dim)).map(() => nest(dim + 1));
    if (isCut[dim]) items.splice(edgeitems, 0, isRow ? " ..." : "...");
    const perLine = isRow ? Math.max(1, Math.floor((linewidth - indent) / (width + 2))) : 1;
    const lines = range(Math.ceil(items.length / perLine)).map((i) =>
      items.slice(i * perLine, (i + 1) * perLine).join(", "),
    );
    return `[${lines.join(`,${"\n".repeat(Math.max(1, shown.ndim - dim - 1))}${" ".repeat(indent + 1)}`)}]`;
  }
  return nest(0);
}

/** Where values can't be read, as under `jit`, it gives the type alone. */
export function formatTensor(tensor: Tensor): string {
  const { dtype, device, sizes, scope } = tensor;
  const session = currentSession();
  const canBeRead = session ? session.options.evaluate && session.scope.transform !== "vmap" : !scope;
  if (tensor.isDisposed || !canBeRead)
    return `${PREFIX}${tensor.isDisposed ? "disposed" : "traced"}, shape=${formatShape(sizes)}, dtype=${dtype})`;
  const isEmpty = tensor.numel() === 0;
  const notes = [
    device !== "cpu" && `device=${device}`,
    isEmpty && tensor.ndim !== 1 && `shape=[${tensor.shape.join(", ")}]`,
    !(isEmpty ? ["float32"] : ["float32", "int64", "bool", "complex64"]).includes(dtype) && `dtype=${dtype}`,
    requiresGrad(tensor) && "requiresGrad=true",
  ];
  return `${PREFIX}${[isEmpty ? "[]" : formatElements(tensor), ...notes].filter(Boolean).join(", ")})`;
}
