// Hand-written C and CUDA take their parameters as macros.

import { bytesPerElement, type DType, infinityBits, isFloat, isSigned } from "../../base/dtype.js";

/** The text of each macro. The name of one that takes arguments includes them: `"twice(x)"`. */
export type Macros = Readonly<Record<string, string | number | boolean>>;

/** `source`, after the definitions of `macros`. */
export function withMacros(macros: Macros, source: string): string {
  const lines = Object.entries(macros).map(
    ([name, text]) => `#define ${name} ${typeof text === "boolean" ? Number(text) : text}\n`,
  );
  return lines.join("") + source;
}

/** The parameters of native/sort-keys.h. */
export const sortKeyMacros = (dtype: DType): Macros => ({
  KEY: `u${8 * bytesPerElement(dtype)}`,
  IS_SIGNED: isSigned(dtype),
  INFINITY_BITS: isFloat(dtype) ? `0x${infinityBits(dtype).toString(16)}` : 0,
});
