// A safetensors file is a 64-bit length, a JSON header of that length, and the tensors' bytes end to end.

import { UsageRangeError } from "../base/errors.js";
import { isPlainObject } from "../base/tree.js";
import type { Tensor } from "../frontend/tensor/tensor.js";
import { dtypeFor, type ElementType, typeOfCode } from "./element-types.js";
import { byteLength, isCount, isShape, type StoredTensor } from "./elements.js";
import type { Source } from "./file-system.js";
import {
  isZip,
  type JsonObject,
  parseJsonObject,
  quote,
  readBytes,
  refuse,
  refuseZip,
  requireBytes,
} from "./sources.js";

const CODES: Record<ElementType, string> = {
  bool: "BOOL",
  uint8: "U8",
  int8: "I8",
  int16: "I16",
  int32: "I32",
  int64: "I64",
  float16: "F16",
  bfloat16: "BF16",
  float32: "F32",
  float64: "F64",
  complex64: "C64",
  complex128: "C128",
  uint16: "U16",
  uint32: "U32",
  uint64: "U64",
  float8_e4m3fn: "F8_E4M3",
  float8_e4m3fnuz: "F8_E4M3FNUZ",
  float8_e5m2: "F8_E5M2",
  float8_e5m2fnuz: "F8_E5M2FNUZ",
  float8_e8m0fnu: "F8_E8M0",
};

export const METADATA_KEY = "__metadata__";
const LENGTH_BYTES = 8;
/** The format's own limit. */
const MAX_HEADER_BYTES = 100_000_000;

function parseEntry(source: Source, dataStart: number, name: string, entry: unknown): StoredTensor {
  const tensor = `tensor ${quote(name)}`;
  if (!isPlainObject(entry)) refuse(source, `the header describes ${tensor} as ${quote(entry)}, which is no object`);
  const { dtype: code, shape, data_offsets: offsets } = entry;
  const type = typeOfCode(CODES, code);
  if (!type)
    refuse(source, `the dtype of ${tensor} is ${quote(code)}, but must be one of ${Object.values(CODES).join(", ")}`);
  if (!isShape(shape)) refuse(source, `the shape of ${tensor} is ${quote(shape)}, which no tensor can have`);
  if (!Array.isArray(offsets) || offsets.length !== 2 || !offsets.every(isCount))
    refuse(source, `the data_offsets of ${tensor} are ${quote(offsets)}, but must be two positions`);
  const stored = { source, position: dataStart + offsets[0], dtype: dtypeFor(type), storedAs: type, shape };
  if (offsets[1] - offsets[0] !== byteLength(stored)) {
    const needs = `${tensor}, ${type}${quote(shape)}, takes ${byteLength(stored)} bytes`;
    refuse(source, `${needs}, but its data_offsets are ${quote(offsets)}`);
  }
  requireBytes(source, dataStart + offsets[1], tensor);
  return stored;
}

async function readLength(source: Source): Promise<bigint> {
  const prefix = await readBytes(source, 0, LENGTH_BYTES, "the header's length");
  return new DataView(prefix.buffer).getBigUint64(0, true);
}

/** The format has no magic number, but the start of any other is too large for a header's length. */
export const isSafetensors = async (source: Source): Promise<boolean> =>
  !(await isZip(source)) && (await readLength(source)) <= MAX_HEADER_BYTES;

/** The header as it stands, and where the tensors' bytes start. */
async function readFields(source: Source): Promise<{ fields: JsonObject; start: number }> {
  await refuseZip(source);
  const length = await readLength(source);
  if (length > MAX_HEADER_BYTES)
    refuse(
      source,
      `this is no safetensors file: its header would take ${length} bytes, of ${MAX_HEADER_BYTES} at most`,
    );
  const text = await readBytes(source, LENGTH_BYTES, Number(length), "the header");
  return { fields: parseJsonObject(source, text, "the header"), start: LENGTH_BYTES + text.length };
}

/** Some writers put other JSON than the format's strings there, which is given as its text. */
export async function readMetadata(source: Source): Promise<Record<string, string>> {
  const metadata = (await readFields(source)).fields[METADATA_KEY] ?? {};
  if (!isPlainObject(metadata)) refuse(source, `its metadata must be an object, but is ${quote(metadata)}`);
  return Object.fromEntries(
    Object.entries(metadata).map(([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)]),
  );
}

/** The tensors of a file in the order of their bytes, which have been found to fill it exactly. */
export async function readHeader(source: Source): Promise<Map<string, StoredTensor>> {
  const { fields, start } = await readFields(source);
  let end = start;
  const entries = Object.entries(fields)
    .filter(([name]) => name !== METADATA_KEY)
    .map(([name, entry]) => [name, parseEntry(source, end, name, entry)] as const)
    .sort(([, a], [, b]) => a.position - b.position || byteLength(a) - byteLength(b));
  for (const [name, stored] of entries) {
    if (stored.position !== end)
      refuse(source, `tensor ${quote(name)} ${stored.position < end ? "overlaps another" : "follows a gap"}`);
    end += byteLength(stored);
  }
  if (end < source.size) refuse(source, `${source.size - end} bytes at the end belong to no tensor`);
  return new Map(entries);
}

/** All that comes before the bytes of `tensors`, which then start at a multiple of 8. */
export function encodeHeader(tensors: readonly (readonly [string, Tensor])[], metadata: object): Uint8Array {
  let end = 0;
  const entries = tensors.map(([name, { dtype, shape }]) => {
    const start = end;
    end += byteLength({ dtype, shape });
    return [name, { dtype: CODES[dtype], shape, data_offsets: [start, end] }];
  });
  const text = new TextEncoder().encode(JSON.stringify(Object.fromEntries([[METADATA_KEY, metadata], ...entries])));
  const length = Math.ceil(text.length / 8) * 8;
  if (length > MAX_HEADER_BYTES)
    throw new UsageRangeError(`saveSafetensors: the header would take ${length} bytes, of ${MAX_HEADER_BYTES} at most`);
  const header = new Uint8Array(LENGTH_BYTES + length).fill(" ".charCodeAt(0));
  new DataView(header.buffer).setBigUint64(0, BigInt(length), true);
  header.set(text, LENGTH_BYTES);
  return header;
}
