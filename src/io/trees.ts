// `save` and `load`: nested data with tensors in it, such as a whole training state. The file is safetensors, with the
// rest as JSON in its metadata, so loading one runs no code.

import { checkOptions } from "../base/options.js";
import { checkNesting, isPlainObject } from "../base/tree.js";
import { describe } from "../frontend/binding.js";
import { Tensor } from "../frontend/tensor.js";
import type { Path } from "./file-system.js";
import { loadPyTorch } from "./pytorch.js";
import { type LoadSafetensorsOptions, saveSafetensors } from "./safetensors.js";
import { isSafetensors, readHeader, readMetadata } from "./safetensors-header.js";
import { openSource, type PathOrBytes, parseJsonObject, quote, refuse } from "./sources.js";
import { readTensors } from "./storages.js";
import { targetDevice } from "./tensor-files.js";

const VERSION = 1;

/** What JSON has stands for itself. Everything else is a pair of its kind and its contents. */
type Encoded = string | number | boolean | null | readonly [kind: string, contents?: unknown];

function encode(value: unknown, path: readonly string[], names: Map<Tensor, string>): Encoded {
  checkNesting(path.length);
  const entriesOf = (parent: object) =>
    Object.entries(parent).map(([key, item]) => [key, encode(item, [...path, key], names)]);
  if (value instanceof Tensor) {
    if (!names.has(value)) names.set(value, `${names.size}:${path.join(".")}`);
    return ["tensor", names.get(value)];
  }
  if (Array.isArray(value)) return ["array", entriesOf([...value]).map(([, item]) => item)];
  if (isPlainObject(value)) return ["object", entriesOf(value)];
  if (value === undefined) return ["undefined"];
  if (typeof value === "bigint") return ["bigint", `${value}`];
  if (Object.is(value, -0)) return ["number", "-0"];
  if (typeof value === "number") return Number.isFinite(value) ? value : ["number", `${value}`];
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  throw new TypeError(
    `save: ${path.join(".") || "the value"} is ${describe(value)}, but only tensors and plain data can be saved; pass a stateDict()`,
  );
}

function decode(encoded: unknown, tensors: Readonly<Record<string, Tensor>>, depth = 0): unknown {
  checkNesting(depth);
  if (!Array.isArray(encoded)) return encoded;
  const [kind, contents] = encoded;
  const inner = (item: unknown) => decode(item, tensors, depth + 1);
  if (kind === "tensor" && Object.hasOwn(tensors, contents)) return tensors[contents];
  if (kind === "array") return (contents as unknown[]).map(inner);
  if (kind === "object")
    return Object.fromEntries((contents as [string, unknown][]).map(([key, item]) => [key, inner(item)]));
  if (kind === "bigint" || kind === "number") return kind === "bigint" ? BigInt(contents) : Number(contents);
  if (kind === "undefined") return undefined;
  throw new Error(`it holds ${quote(encoded)}`);
}

/** Saves tensors and plain data, nested in arrays and plain objects. The file appears whole or not at all. */
export async function save(value: unknown, path: Path): Promise<void> {
  const names = new Map<Tensor, string>();
  const tree = encode(value, [], names);
  const tensors = Object.fromEntries([...names].map(([tensor, name]) => [name, tensor]));
  await saveSafetensors(tensors, path, {
    metadata: { format: "pt", fulmen: JSON.stringify({ version: VERSION, tree }) },
  });
}

/** What `save`, or PyTorch's, was given. Any other safetensors file gives its tensors by name. */
export async function load<T = unknown>(given: PathOrBytes, options: LoadSafetensorsOptions = {}): Promise<T> {
  checkOptions("load", options, ["device", "onProgress"]);
  const [device, source] = [targetDevice(options), await openSource("load", given)];
  if (!(await isSafetensors(source))) return (await loadPyTorch(source, device, options.onProgress)) as T;
  const { fulmen: text } = await readMetadata(source);
  const saved =
    text === undefined ? undefined : parseJsonObject(source, new TextEncoder().encode(text), "its metadata");
  if (saved && saved.version !== VERSION)
    refuse(source, `its format has the version ${quote(saved.version)}, which this release of fulmen can't read`);
  const tensors = Object.fromEntries(await readTensors(await readHeader(source), device, options.onProgress));
  try {
    return (saved ? decode(saved.tree, tensors) : tensors) as T;
  } catch (error) {
    return refuse(source, `its metadata is damaged: ${(error as Error).message}`);
  }
}
