// Calls an overload as Python would have: with its types of numbers, on the program's device, and under autocast.

import { inverse, range } from "../../base/arrays.js";
import { type DType, isFloat, isHalf } from "../../base/dtype.js";
import { pin } from "../../frontend/tensor/scope.js";
import { scalarTensor } from "../../ops/functions.js";
import { type param, S, Tensor, workingType } from "../../ops/toolkit/index.js";
import { SymFloat } from "./numbers.js";
import type { Overload } from "./overloads.js";
import { type Context, RECORDED, type Recorded, type RecordedTensor } from "./recorded.js";

/** One call in a graph. */
export interface CallSite {
  readonly name: string;
  readonly overload: Overload;
  /** The ATen names of the arguments. */
  readonly names: readonly string[];
  /** Which arguments Python had as floats, since JavaScript can't tell `1.0` from `1`. */
  readonly floats: readonly boolean[];
  readonly recorded: Recorded;
}

/** The arguments that take part in type promotion. */
const PROMOTED = new Set(["self", "other", "exponent", "min", "max"]);

const REDUCTIONS = ["none", "mean", "sum"];

/** An argument as the library takes it, where ATen has a convention of its own. */
function respelt(name: string, value: unknown, parameter: param.Parameter): unknown {
  if (name === "reduction" && typeof value === "number") return REDUCTIONS[value];
  if (name === "stride" && Array.isArray(value) && value.length === 0 && parameter.traits.fallback) return null;
  // A slice's open end is the greatest or least int64.
  if (typeof value === "bigint" && parameter.accept(value) === undefined && (name === "start" || name === "end")) {
    const isOpen = value > 0 === (name === "end");
    return isOpen ? null : Math.sign(Number(value)) * Number.MAX_SAFE_INTEGER;
  }
  // What the library must know while it traces, such as a number of groups, costs a program for each value.
  const items = [value].flat();
  if (!items.some((item) => item instanceof S.Polynomial) || parameter.accept(value) !== undefined) return value;
  return Array.isArray(value) ? value.map(pin) : pin(value as S.Size);
}

/** What autocast runs in 16 bits. Of the rest, the recorded dtype says which it runs in float32. */
const LOWER_PRECISION =
  /^(conv(olution|(_transpose)?\dd)|linear|matmul|einsum|b?mm|mv|b?addb?mm|addmv|addr|prelu|scaled_dot_product_attention|lstm|gru|rnn_(tanh|relu))(_cell)?$/;

function autocast(value: unknown, name: string, dtype: DType): unknown {
  if (Array.isArray(value)) return value.map((item) => autocast(item, name, dtype));
  if (!(value instanceof Tensor) || !isFloat(value.dtype) || value.dtype === "float64") return value;
  const isCast = isHalf(dtype) ? LOWER_PRECISION.test(name) : dtype === "float32" && !name.endsWith("_");
  return isCast ? value.to(dtype) : value;
}

/** What later views alias, and what `as_strided` reads, depend on how a result lies in memory. */
function inRecordedOrder(result: Tensor, { sizes, order }: RecordedTensor): Tensor {
  const own = result.layout.order.filter((dim) => order.includes(dim) && result.layout.movesAlong(dim));
  if (result.ndim !== sizes.length || own.every((dim, i) => i === 0 || order.indexOf(own[i - 1]) < order.indexOf(dim)))
    return result;
  const dims = [...range(result.ndim).filter((dim) => !order.includes(dim)), ...order];
  return result.permute(dims).contiguous().permute(inverse(dims));
}

/** The overload's results, as one flat list. */
export function callOverload(site: CallSite, values: readonly unknown[], { device, isAutocast }: Context): unknown[] {
  const { overload, recorded } = site;
  const dtype = recorded.results[0]?.dtype as DType | undefined;
  const hasFloatTensor = recorded.operands.some((operand) => isFloat(operand.dtype));
  const args: Record<string, unknown> = {};
  let hasSymFloat = false;
  /** `full` and its kin take no tensor, so they are filled afterwards. */
  let filling: Tensor | undefined;
  for (const [i, name] of site.names.entries()) {
    const parameter = overload.targets.get(name);
    if (!parameter) continue;
    let value = isAutocast && dtype ? autocast(values[i], site.name, dtype) : values[i];
    if (value instanceof SymFloat) {
      const tensor = dtype && isFloat(dtype) ? value.tensor.to(workingType(dtype)) : value.tensor;
      hasSymFloat = true;
      if (name === "fill_value") [filling, value] = [tensor, 0];
      // The tensors that `arange` takes are integers.
      else value = site.name !== "arange" && overload.takes(name, tensor) ? tensor : value.pinned();
    } else if (Number.isInteger(value) && PROMOTED.has(name) && !hasFloatTensor) {
      const typed = site.floats[i] ? scalarTensor(value as number, { device }) : BigInt(value as number);
      if (overload.takes(name, typed)) value = typed;
    } else value = respelt(name, value, parameter);
    args[parameter.name] = value;
  }

  for (const parameter of overload.parameters) {
    if (parameter === RECORDED) args.recorded = recorded;
    // Without a tensor to follow, a factory would take this process's defaults rather than the exporter's.
    else if (recorded.operands.length === 0 && parameter.name === "dtype") args.dtype ??= dtype;
    else if (recorded.operands.length === 0 && parameter.name === "device") args.device = device;
  }
  const result = overload.call(args);
  if (filling) (result as Tensor).fill_(filling);
  // As a tensor, a symbolic float may have promoted what a number would not have.
  const results = [hasSymFloat && dtype && result instanceof Tensor ? result.to(dtype) : result].flat(2);
  const aliased = site.names.includes("memory_format") ? [] : values.filter((value) => value instanceof Tensor);
  let next = 0;
  return results.map((each) => {
    if (!(each instanceof Tensor)) return typeof each === "boolean" ? Number(each) : each;
    const like = recorded.results[next++];
    const isAlias = aliased.some(({ variable }) => variable.storage === each.variable.storage);
    return like && !isAlias ? inRecordedOrder(each, like) : each;
  });
}
