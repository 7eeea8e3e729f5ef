// The leaves of PyTorch's export schema: its enumerations, literals and descriptions of tensors.

import { range } from "../../base/arrays.js";
import { dtypeFor, type ElementType } from "../../io/element-types.js";
import { refuse } from "../../io/sources.js";
import type { RecordedTensor } from "../aten/recorded.js";
import type { Json } from "./json.js";

/** Minor versions only add to the schema, and an addition that a file uses is refused where it is met. */
const SCHEMA_MAJOR = 8;

export function checkVersion(program: Json): void {
  const [major, minor] = ["major", "minor"].map((part) => program.get("schema_version").get(part).integer());
  if (major !== SCHEMA_MAJOR)
    refuse(program.source, `its schema has the version ${major}.${minor}, but only ${SCHEMA_MAJOR}.x can be read`);
}

/** PyTorch 2.7 recorded the dtypes that results would have had without autocast. */
export const recordsAutocast = (program: Json): boolean => program.get("schema_version").get("minor").integer() >= 8;

const SCALAR_TYPES: Readonly<Record<number, ElementType>> = {
  ...{ 1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 12: "bool" },
  ...{ 6: "float16", 7: "float32", 8: "float64", 13: "bfloat16", 10: "complex64", 11: "complex128" },
  ...{ 28: "uint16", 34: "uint32", 35: "uint64" },
  ...{ 29: "float8_e4m3fn", 30: "float8_e5m2", 31: "float8_e4m3fnuz", 32: "float8_e5m2fnuz", 33: "float8_e8m0fnu" },
};

export const elementTypeOf = (json: Json): ElementType =>
  json.among(SCALAR_TYPES, "the code of a dtype that tensors can hold (complex32 is none)");

const MEMORY_FORMATS = { 1: "contiguous", 2: "channelsLast", 3: "channelsLast3d", 4: "preserve" };

export const layoutOf = (json: Json): string =>
  json.among({ 7: "strided" }, "7, the layout of dense tensors (sparse ones are not supported)");

/** The archive's reader quotes integers that a number would round. */
function integerOf(json: Json): number | bigint {
  const isQuoted = typeof json.value === "string" && /^-?\d{1,20}$/.test(json.value);
  const exact = BigInt(isQuoted ? json.text() : json.integer());
  return Number.isSafeInteger(Number(exact)) ? Number(exact) : exact;
}

const floatOf = (json: Json): number =>
  typeof json.value === "number" ? json.value : json.among({ Infinity, "-Infinity": -Infinity, NaN }, "a number");

/** Casting to a type that tensors only widen would not round or wrap as the program expects. */
function dtypeOf(json: Json): string {
  const type = elementTypeOf(json);
  return dtypeFor(type) === type ? type : refuse(json.source, `it computes in ${type}, which tensors can't hold`);
}

/** How to read each kind of literal, by its tag. */
export const LITERALS: Readonly<Record<string, (json: Json) => unknown>> = {
  as_none: () => null,
  as_int: integerOf,
  as_float: floatOf,
  as_bool: (json) => json.flag(),
  as_string: (json) => json.text(),
  as_scalar_type: dtypeOf,
  as_memory_format: (json) => json.among(MEMORY_FORMATS, "the code of a memory format"),
  as_layout: layoutOf,
};

/** A size's value in the example that was exported. One that depends on values has none. */
function hintOf(size: Json): number | undefined {
  const [tag, value] = size.variant();
  return tag === "as_int" ? Number(integerOf(value)) : value.get("hint").optional?.get("as_int").integer();
}

export const staticOf = (size: Json): number | undefined => (size.variant()[0] === "as_int" ? hintOf(size) : undefined);

/** Sizes that are spelt alike are equal. */
export const spellingOf = (size: Json): string => String(staticOf(size) ?? size.get("as_expr").get("expr_str").text());

export function recordedTensor(meta: Json): RecordedTensor {
  layoutOf(meta.get("layout"));
  const sizes = meta.get("sizes").items().map(staticOf);
  const strides = meta.get("strides").items().map(hintOf);
  const moving = range(sizes.length).filter((dim) => sizes[dim] !== 1 && strides[dim] !== 0);
  const isKnown = moving.every((dim) => strides[dim] !== undefined);
  return {
    dtype: dtypeFor(elementTypeOf(meta.get("dtype"))),
    sizes,
    order: isKnown ? moving.sort((a, b) => (strides[b] as number) - (strides[a] as number)) : [],
  };
}
