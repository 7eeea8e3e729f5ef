// `save` and `load`: nested data with tensors in it, such as a whole training state. The file is safetensors, with the
// rest as JSON in its metadata, so loading one runs no code.

import { FileError, UsageTypeError } from "../base/errors.js";
import { checkOptions } from "../base/options.js";
import { checkNesting, isPlainObject } from "../base/tree.js";
import { describe } from "../frontend/tensor/describe.js";
import { withRecorder } from "../frontend/tensor/scope.js";
import { Tensor } from "../frontend/tensor/tensor.js";
import { currentSession } from "../frontend/tracing/session.js";
import { asStrided } from "../ops/shape/strided.js";
import type { StoredTensor } from "./elements.js";
import type { Path, Source } from "./file-system.js";
import { loadPyTorch } from "./pytorch.js";
import { type LoadSafetensorsOptions, saveSafetensors } from "./safetensors.js";
import { isSafetensors, readHeader, readMetadata } from "./safetensors-header.js";
import { openSource, type PathOrBytes, parseJsonObject, quote, refuse } from "./sources.js";
import { type ClaimedView, extentsOf, readTensors, storedView, type View } from "./storages.js";
import { targetDevice } from "./tensor-files.js";

/** Version 1 has no `views`, and no maps, sets or bytes. */
const VERSION = 2;

/** What JSON has stands for itself. Everything else is a pair of its kind and its contents. */
type Encoded = string | number | boolean | null | readonly [kind: string, contents?: unknown];

const toBase64 = (bytes: Uint8Array): string => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
const fromBase64 = (text: string): Uint8Array => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));

function encode(value: unknown, path: readonly string[], names: Map<Tensor, string>): Encoded {
  checkNesting(path.length);
  const inner = (item: unknown, key: string | number) => encode(item, [...path, `${key}`], names);
  if (value instanceof Tensor) {
    if (!names.has(value)) names.set(value, `${names.size}:${path.join(".")}`);
    return ["tensor", names.get(value)];
  }
  if (Array.isArray(value)) return ["array", Array.from(value, inner)];
  if (isPlainObject(value)) return ["object", Object.entries(value).map(([key, item]) => [key, inner(item, key)])];
  if (value instanceof Map) return ["map", Array.from(value, ([key, item], i) => [inner(key, i), inner(item, i)])];
  if (value instanceof Set) return ["set", Array.from(value, inner)];
  if (value instanceof Uint8Array) return ["bytes", toBase64(value)];
  if (value === undefined) return ["undefined"];
  if (typeof value === "bigint") return ["bigint", `${value}`];
  if (Object.is(value, -0)) return ["number", "-0"];
  if (typeof value === "number") return Number.isFinite(value) ? value : ["number", `${value}`];
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  throw new UsageTypeError(
    `save: ${path.join(".") || "the value"} is ${describe(value)}, but only tensors and plain data can be saved; pass a stateDict()`,
  );
}

function decode(encoded: unknown, tensors: ReadonlyMap<string, Tensor>, depth = 0): unknown {
  checkNesting(depth);
  if (!Array.isArray(encoded)) return encoded;
  const [kind, contents] = encoded;
  const inner = (item: unknown) => decode(item, tensors, depth + 1);
  const entries = () => (contents as unknown[][]).map(([key, item]) => [inner(key), inner(item)] as const);
  if (kind === "tensor" && tensors.has(contents)) return tensors.get(contents);
  if (kind === "array") return (contents as unknown[]).map(inner);
  if (kind === "object") return Object.fromEntries(entries());
  if (kind === "map") return new Map(entries());
  if (kind === "set") return new Set((contents as unknown[]).map(inner));
  if (kind === "bytes") return fromBase64(contents);
  if (kind === "bigint" || kind === "number") return kind === "bigint" ? BigInt(contents) : Number(contents);
  if (kind === "undefined") return undefined;
  throw new FileError(`it holds ${quote(encoded)}`);
}

/** Of tensors that share memory, one that shows all of it is written, or else a flat one. The others are its views. */
function write(tree: Encoded, names: ReadonlyMap<Tensor, string>, path: Path): Promise<void> {
  const written: Record<string, Tensor> = {};
  const views: Record<string, View & { base: string }> = {};
  const flats: Tensor[] = [];
  const nameOf = (tensor: Tensor) => names.get(tensor) ?? `storage:${flats.indexOf(tensor)}`;
  for (const { start, end, tensors } of extentsOf([...names.keys()])) {
    let base = tensors.find((each) => tensors.length === 1 || (each.isContiguous() && each.numel() === end - start));
    if (!base) {
      using detached = tensors[0].detached();
      base = asStrided(detached, [end - start], [1], start);
      flats.push(base);
    }
    written[nameOf(base)] = base;
    for (const view of tensors) {
      const place = { shape: view.shape, strides: view.stride(), offset: view.storageOffset() - start };
      if (view !== base) views[nameOf(view)] = { base: nameOf(base), ...place };
    }
  }
  const metadata = { format: "pt", fulmen: JSON.stringify({ version: VERSION, tree, views }) };
  return saveSafetensors(written, path, { metadata }).finally(() => {
    for (const flat of flats) flat.dispose();
  });
}

/**
 * Saves tensors and plain data, nested in arrays, plain objects, maps and sets. Tensors that share memory do so again
 * when they are loaded. The file appears whole or not at all.
 */
export async function save(value: unknown, path: Path): Promise<void> {
  const names = new Map<Tensor, string>();
  const tree = encode(value, [], names);
  // The tensors of a lazy step have no storages yet.
  const isSettled = currentSession()?.options.lazy?.endStep([...names.keys()]);
  await (isSettled ? withRecorder(undefined, () => write(tree, names, path)) : write(tree, names, path));
}

/** The tensors that a file holds, and the `views` of them that its metadata lists. */
function withViews(
  source: Source,
  written: ReadonlyMap<string, StoredTensor>,
  views: unknown,
): Map<string, StoredTensor> {
  if (!isPlainObject(views)) refuse(source, `its metadata is damaged: its views are ${quote(views)}`);
  const all = new Map(written);
  for (const [name, view] of Object.entries(views)) {
    const base = isPlainObject(view) && written.get(view.base as string);
    if (!base) refuse(source, `its metadata is damaged: ${quote(view)} is a view of no tensor`);
    all.set(name, storedView(source, base, view as ClaimedView));
  }
  return all;
}

/**
 * What `save` was given, or what PyTorch's was, as it loads with `weights_only=True`. Any other safetensors file gives
 * its tensors by name. That is the type of the result, unless `T` says what else the file holds; nothing checks it.
 */
export async function load<T = Record<string, Tensor>>(
  given: PathOrBytes,
  options: LoadSafetensorsOptions = {},
): Promise<T> {
  checkOptions("load", options, ["device", "onProgress"]);
  const [device, source] = [await targetDevice(options), await openSource("load", given)];
  if (!(await isSafetensors(source))) return (await loadPyTorch(source, device, options.onProgress)) as T;
  const { fulmen: text } = await readMetadata(source);
  const saved =
    text === undefined ? undefined : parseJsonObject(source, new TextEncoder().encode(text), "its metadata");
  if (saved && saved.version !== 1 && saved.version !== VERSION)
    refuse(source, `its format has the version ${quote(saved.version)}, which this release of fulmen can't read`);
  const stored = withViews(source, await readHeader(source), saved?.views ?? {});
  const tensors = await readTensors(stored, device, options.onProgress);
  if (!saved) return Object.fromEntries(tensors) as T;
  try {
    return decode(saved.tree, tensors) as T;
  } catch (error) {
    return refuse(source, `its metadata is damaged: ${(error as Error).message}`);
  }
}
