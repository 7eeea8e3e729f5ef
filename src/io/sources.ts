// Opens what users name, and reads the small things in it.

import { files } from "#files";
import { bytesOf } from "../base/elements.js";
import { FileError, UsageTypeError } from "../base/errors.js";
import { isPlainObject } from "../base/tree.js";
import { describe } from "../frontend/tensor/describe.js";
import { type Path, type Source, sourceOfBytes } from "./file-system.js";
import { parseJson } from "./json.js";

/** A file by its path, or its contents. */
export type PathOrBytes = Path | ArrayBuffer | ArrayBufferView;

export type JsonObject = Readonly<Record<string, unknown>>;

const LFS_POINTER = "version https://git-lfs";
/** The largest tokenizers take a fifth of this. */
const MAX_TEXT_BYTES = 2 ** 28;
const MAX_QUOTE_LENGTH = 200;

export const isPath = (value: unknown): value is Path => typeof value === "string" || value instanceof URL;

export function pathOf(caller: string, path: unknown): string {
  if (!isPath(path) || path === "") throw new UsageTypeError(`${caller}: expected a path, but got ${describe(path)}`);
  return files.nameOf(path);
}

/** A value from a file as errors quote it. Only its start is visited, since a pickle's may be vast or contain itself. */
export function quote(value: unknown): string {
  let budget = MAX_QUOTE_LENGTH;
  function abridged(_: string, part: unknown): unknown {
    if (budget-- <= 0) return undefined;
    if (typeof part === "bigint") return `${part}`;
    if (typeof part === "string" || Array.isArray(part)) return part.slice(0, MAX_QUOTE_LENGTH);
    if (part instanceof Uint8Array) return [...part.subarray(0, MAX_QUOTE_LENGTH)];
    return typeof part === "object" && part !== null ? { ...part } : part;
  }
  const text = typeof value === "number" || typeof value === "bigint" ? `${value}` : JSON.stringify(value, abridged);
  if (text === undefined) return "missing";
  return text.length > MAX_QUOTE_LENGTH ? `${text.slice(0, MAX_QUOTE_LENGTH)}…` : text;
}

export function refuse(source: { readonly name: string }, cause: string): never {
  throw new FileError(`${source.name}: ${cause}`);
}

/** `length` bytes from `position` on, which hold `what`. */
export async function readBytes(source: Source, position: number, length: number, what: string): Promise<Uint8Array> {
  requireBytes(source, position + length, what);
  const bytes = new Uint8Array(length);
  await source.read(position, bytes);
  return bytes;
}

/** The first `length` bytes, or all if there are fewer, as one character each. */
export const readStart = async (source: Source, length: number): Promise<string> =>
  String.fromCharCode(...(await readBytes(source, 0, Math.min(source.size, length), "its start")));

export function requireBytes(source: Source, end: number, what: string): void {
  if (end > source.size)
    refuse(source, `the file is truncated: ${what} ends at byte ${end}, but there are only ${source.size} bytes`);
}

/** Refuses what a download leaves behind in the place of a file. */
export async function checked(source: Source): Promise<Source> {
  if (source.size === 0) refuse(source, "the file is empty");
  const start = new TextDecoder().decode(await readBytes(source, 0, Math.min(source.size, 64), "its start"));
  if (start.startsWith(LFS_POINTER))
    refuse(source, 'this is a Git LFS pointer, not the file itself; run "git lfs pull" in its repository');
  if (/^\s*<(!doctype html|html)/i.test(start)) refuse(source, "this is a web page, not the file that it shows");
  return source;
}

/** Whether it starts as a zip archive does, with an entry or, if it has none, with its end. */
export async function isZip(source: Source): Promise<boolean> {
  return ["PK\x03\x04", "PK\x05\x06"].includes(await readStart(source, 4));
}

/** For the readers of other formats. */
export async function refuseZip(source: Source): Promise<void> {
  if (await isZip(source))
    refuse(
      source,
      "this is a zip archive; load reads PyTorch's checkpoints, export.load its .pt2, and loadNpz NumPy's",
    );
}

/** The file at `path`, or `undefined` if there is none. */
export async function findFile(path: string): Promise<Source | undefined> {
  const source = await files.find(path);
  return source && checked(source);
}

export const openFile = async (path: string): Promise<Source> =>
  (await findFile(path)) ?? refuse({ name: path }, "there is no such file");

export function openSource(caller: string, given: PathOrBytes): Promise<Source> {
  if (isPath(given)) return openFile(pathOf(caller, given));
  if (!ArrayBuffer.isView(given) && !(given instanceof ArrayBuffer))
    throw new UsageTypeError(`${caller}: expected a path or bytes, but got ${describe(given)}`);
  return checked(sourceOfBytes(caller, ArrayBuffer.isView(given) ? bytesOf(given) : new Uint8Array(given)));
}

function parseJsonValue(source: Source, bytes: Uint8Array, what: string): unknown {
  try {
    return parseJson(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch (error) {
    return refuse(source, `${what} is not JSON in UTF-8: ${(error as Error).message}`);
  }
}

const asObject = (source: Source, value: unknown, what: string): JsonObject =>
  isPlainObject(value) ? value : refuse(source, `${what} must be a JSON object, but is ${quote(value)}`);

/** The object in `bytes`, which are `what` in `source`. */
export const parseJsonObject = (source: Source, bytes: Uint8Array, what: string): JsonObject =>
  asObject(source, parseJsonValue(source, bytes, what), what);

export async function readJsonValue(source: Source): Promise<unknown> {
  if (source.size > MAX_TEXT_BYTES) refuse(source, `${source.size} bytes are too many for a JSON file`);
  return parseJsonValue(source, await readBytes(source, 0, source.size, "its text"), "the file");
}

export const readJson = async (source: Source): Promise<JsonObject> =>
  asObject(source, await readJsonValue(source), "the file");

export async function readText(source: Source): Promise<string> {
  if (source.size > MAX_TEXT_BYTES) refuse(source, `${source.size} bytes are too many for a text file`);
  const bytes = await readBytes(source, 0, source.size, "its text");
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return refuse(source, "the file is not text in UTF-8");
  }
}
