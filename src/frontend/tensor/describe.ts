// Values as error messages show them, and operators' calls as a trace's listing does.

import { userLocation } from "../../base/location.js";
import { formatAttribute } from "../../ir/attributes.js";
import { HINTS, type Origin } from "../../ir/node.js";
import { formatType } from "../../ir/print.js";
import { formatShape } from "../../sizes/index.js";
import type { Parameter } from "./parameters.js";
import { Tensor } from "./tensor.js";

/** A few words on any value, for an error message. */
export function describe(value: unknown): string {
  if (value instanceof Tensor) return `a ${value.dtype} tensor of shape ${formatShape(value.sizes, HINTS)}`;
  if (Array.isArray(value))
    return `[${value
      .slice(0, 8)
      .map((item) => (Array.isArray(item) ? "[…]" : describe(item)))
      .join(", ")}${value.length > 8 ? ", …" : ""}]`;
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "function") return "a function";
  return typeof value === "object" && value !== null
    ? `an object (${value.constructor?.name ?? "Object"})`
    : String(value);
}

const MOST_ITEMS = 6;

function formatValue(value: unknown, depth = 0): string {
  if (value instanceof Tensor) return formatType({ dtype: value.dtype, shape: value.sizes, device: value.device });
  if (ArrayBuffer.isView(value)) return value.constructor.name;
  if (typeof value === "function") return "function";
  if (typeof value === "string") return JSON.stringify(value);
  if (!Array.isArray(value)) return formatAttribute(value);
  const shown = value.slice(0, depth < 2 ? MOST_ITEMS : 0).map((item) => formatValue(item, depth + 1));
  return `[${[...shown, ...(value.length > shown.length ? ["…"] : [])].join(", ")}]`;
}

/** Tensors by their types, and what else differs from its default by name. */
const formatArguments = (parameters: readonly Parameter[], values: readonly unknown[]): string =>
  parameters
    .flatMap(({ name, traits }, i) => {
      if (traits.fallback && Object.is(traits.fallback.value, values[i])) return [];
      return (i === 0 || values[i] instanceof Tensor ? "" : `${name}: `) + formatValue(values[i]);
    })
    .join(", ");

/** Enough frames to get from here through an operator, and a layer around it, to the user's code. */
const OPERATOR_FRAMES = 10;

/** The call of an operator that the user is making now. */
export const locatedCall = (
  operator: string,
  parameters: readonly Parameter[],
  values: readonly unknown[],
): Origin => ({
  operator,
  arguments: formatArguments(parameters, values),
  location: userLocation(OPERATOR_FRAMES),
});
