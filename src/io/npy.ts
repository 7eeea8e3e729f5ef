// NumPy's format: a magic string, a version, a header that is a Python dict, and the elements. An `.npz` file is a
// zip archive of such files.

import { UsageTypeError } from "../base/errors.js";
import { checkOptions } from "../base/options.js";
import type { Tensor } from "../frontend/tensor/tensor.js";
import { contiguousStrides } from "../sizes/index.js";
import { dtypeFor, type ElementType, typeOfCode } from "./element-types.js";
import { byteLength, isShape, readTensor, type StoredTensor } from "./elements.js";
import type { Path, Source } from "./file-system.js";
import {
  isZip,
  type JsonObject,
  openSource,
  type PathOrBytes,
  pathOf,
  quote,
  readBytes,
  refuse,
  refuseZip,
  requireBytes,
} from "./sources.js";
import { type LoadOptions, requireTensor, targetDevice, writeTensors } from "./tensor-files.js";
import { openZip } from "./zip.js";

const CODES: Record<Exclude<ElementType, "bfloat16" | `float8_${string}`>, string> = {
  bool: "b1",
  uint8: "u1",
  uint16: "u2",
  uint32: "u4",
  uint64: "u8",
  int8: "i1",
  int16: "i2",
  int32: "i4",
  int64: "i8",
  float16: "f2",
  float32: "f4",
  float64: "f8",
  complex64: "c8",
  complex128: "c16",
};

const MAGIC = "\x93NUMPY";
const LENGTH_POSITION = MAGIC.length + 2;
const ALIGNMENT = 64;
/** What version 1 can hold. Only records, which no tensor has, need more. */
const MAX_HEADER_BYTES = 0xffff;

const AS_JSON: Record<string, string> = { "(": "[", ")": "]", True: "true", False: "false" };

/** The dict is made of strings, booleans and tuples of numbers, which differ from JSON only in spelling. */
function parseDict(source: Source, text: string): JsonObject {
  const json = text.replace(/'([^']*)'|(\d)L|,(?=\s*[)}\]])|[()]|True|False/g, (token, string, digit) =>
    string === undefined ? (digit ?? AS_JSON[token] ?? "") : JSON.stringify(string),
  );
  try {
    return { ...JSON.parse(json) };
  } catch {
    refuse(source, `the header is not a dict as NumPy writes it: ${quote(text.trim())}`);
  }
}

/** The header's fields, and where the elements start. */
async function readHeader(source: Source): Promise<{ fields: JsonObject; position: number }> {
  const start = await readBytes(source, 0, LENGTH_POSITION, "the version");
  if (String.fromCharCode(...start.subarray(0, MAGIC.length)) !== MAGIC) {
    await refuseZip(source);
    refuse(source, "this is no .npy file: it does not start with \\x93NUMPY");
  }
  const [major, minor] = start.subarray(MAGIC.length);
  if (major < 1 || major > 3 || minor !== 0) refuse(source, `version ${major}.${minor} of the format is unknown`);
  const digits = await readBytes(source, LENGTH_POSITION, major === 1 ? 2 : 4, "the header's length");
  const length = digits.reduceRight((high, byte) => high * 256 + byte, 0);
  if (length > MAX_HEADER_BYTES)
    refuse(source, `the header would take ${length} bytes, of ${MAX_HEADER_BYTES} at most`);
  const text = await readBytes(source, LENGTH_POSITION + digits.length, length, "the header");
  return {
    fields: parseDict(source, new TextDecoder().decode(text)),
    position: LENGTH_POSITION + digits.length + length,
  };
}

async function openArray(source: Source): Promise<StoredTensor> {
  const { fields, position } = await readHeader(source);
  const { descr, fortran_order: isFortran, shape } = fields;
  const [, order, code] = (typeof descr === "string" && /^([<>|=]?)(\w\d)$/.exec(descr)) || [];
  const type = typeOfCode(CODES, code);
  if (!type) refuse(source, `descr is ${quote(descr)}, but must stand for one of ${Object.keys(CODES).join(", ")}`);
  if (typeof isFortran !== "boolean") refuse(source, `fortran_order is ${quote(isFortran)}, but must be True or False`);
  if (!isShape(shape)) refuse(source, `the shape is ${quote(shape)}, which no tensor can have`);
  const strides = isFortran ? (contiguousStrides(shape.toReversed()).toReversed() as number[]) : undefined;
  const stored = {
    source,
    position,
    dtype: dtypeFor(type),
    storedAs: type,
    shape,
    strides,
    isBigEndian: order === ">",
  };
  requireBytes(source, position + byteLength(stored), `the array, ${type}${quote(shape)},`);
  return stored;
}

/** The array in an `.npy` file. One in Fortran order gives a tensor with such strides. */
export async function loadNpy(file: PathOrBytes, options: LoadOptions = {}): Promise<Tensor> {
  checkOptions("loadNpy", options, ["device"]);
  const device = await targetDevice(options);
  return readTensor(await openArray(await openSource("loadNpy", file)), device);
}

/** The arrays in an `.npz` file by name, as `numpy.savez` or `numpy.savez_compressed` wrote them. */
export async function loadNpz(file: PathOrBytes, options: LoadOptions = {}): Promise<Record<string, Tensor>> {
  checkOptions("loadNpz", options, ["device"]);
  const [device, source] = [await targetDevice(options), await openSource("loadNpz", file)];
  if (!(await isZip(source))) refuse(source, "this is no .npz file, which is a zip archive; loadNpy reads one array");
  const zip = await openZip(source);
  const arrays: [string, Tensor][] = [];
  for (const name of zip.names)
    arrays.push([name.replace(/\.npy$/, ""), await readTensor(await openArray(await zip.open(name)), device)]);
  return Object.fromEntries(arrays);
}

/** Saves a tensor as it is at the call, for `numpy.load`. The file appears whole or not at all. */
export async function saveNpy(tensor: Tensor, path: Path): Promise<void> {
  requireTensor("saveNpy", "the first argument", tensor);
  const { dtype, shape } = tensor;
  if (dtype === "bfloat16")
    throw new UsageTypeError(`saveNpy: NumPy has no ${dtype}; cast with to("float32"), or use saveSafetensors`);
  const code = CODES[dtype];
  const tuple = `(${shape.join(", ")}${shape.length === 1 ? "," : ""})`;
  const dict = `{'descr': '${code.endsWith("1") ? "|" : "<"}${code}', 'fortran_order': False, 'shape': ${tuple}, }`;
  const before = LENGTH_POSITION + 2;
  const length = Math.ceil((before + dict.length + 1) / ALIGNMENT) * ALIGNMENT - before;
  const header = `${MAGIC}${String.fromCharCode(1, 0, length % 256, length >> 8)}${dict.padEnd(length - 1)}\n`;
  const bytes = Uint8Array.from(header, (character) => character.charCodeAt(0));
  await writeTensors(pathOf("saveNpy", path), bytes, [tensor]);
}
