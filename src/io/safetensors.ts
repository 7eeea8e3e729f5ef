import { bytesPerElement } from "../base/dtype.js";
import { UsageTypeError } from "../base/errors.js";
import { checkOptions } from "../base/options.js";
import { isPlainObject } from "../base/tree.js";
import { describe } from "../frontend/tensor/describe.js";
import type { Tensor } from "../frontend/tensor/tensor.js";
import { openCheckpoint } from "./checkpoint.js";
import type { Path } from "./file-system.js";
import { encodeHeader, METADATA_KEY, readHeader, readMetadata } from "./safetensors-header.js";
import { isPath, openSource, type PathOrBytes, pathOf, quote } from "./sources.js";
import { type LoadProgress, readTensors } from "./storages.js";
import { type LoadOptions, requireTensor, targetDevice, writeTensors } from "./tensor-files.js";

/** Options of `load` and `loadSafetensors`. */
export interface LoadSafetensorsOptions extends LoadOptions {
  /** Called after each tensor, or storage that several share. */
  readonly onProgress?: (progress: LoadProgress) => void;
}

/** Options of `saveSafetensors`. */
export interface SaveSafetensorsOptions {
  /** Text to keep in the header. The default, `{ format: "pt" }`, is what transformers looks for. */
  readonly metadata?: Readonly<Record<string, string>>;
}

/** The tensors of a safetensors file by name. A path may also name a Hugging Face folder, or its index of shards. */
export async function loadSafetensors(
  source: PathOrBytes,
  options: LoadSafetensorsOptions = {},
): Promise<Record<string, Tensor>> {
  checkOptions("loadSafetensors", options, ["device", "onProgress"]);
  const device = await targetDevice(options);
  const checkpoint = isPath(source)
    ? await openCheckpoint(pathOf("loadSafetensors", source))
    : await readHeader(await openSource("loadSafetensors", source));
  return Object.fromEntries(await readTensors(checkpoint, device, options.onProgress));
}

/** The text in a safetensors file's header, which is empty if it has none. No tensor is read. */
export async function loadSafetensorsMetadata(file: PathOrBytes): Promise<Record<string, string>> {
  return readMetadata(await openSource("loadSafetensorsMetadata", file));
}

/** Saves tensors as they are at the call. The file appears whole or not at all. */
export async function saveSafetensors(
  tensors: Readonly<Record<string, Tensor>>,
  path: Path,
  options: SaveSafetensorsOptions = {},
): Promise<void> {
  checkOptions("saveSafetensors", options, ["metadata"]);
  const { metadata = { format: "pt" } } = options;
  if (!isPlainObject(metadata) || Object.values(metadata).some((value) => typeof value !== "string"))
    throw new UsageTypeError("saveSafetensors: metadata must be a plain object of strings");
  if (!isPlainObject(tensors))
    throw new UsageTypeError(
      `saveSafetensors: expected tensors by name, as stateDict() gives, but got ${describe(tensors)}`,
    );
  const entries = Object.entries(tensors);
  for (const [name, tensor] of entries) {
    requireTensor("saveSafetensors", quote(name), tensor);
    if (name === METADATA_KEY) throw new UsageTypeError(`saveSafetensors: no tensor can be named ${METADATA_KEY}`);
  }
  // With the widest elements first, each tensor is aligned for those who map the file into memory.
  entries.sort(([, a], [, b]) => bytesPerElement(b.dtype) - bytesPerElement(a.dtype));
  const ordered = entries.map(([, tensor]) => tensor);
  await writeTensors(pathOf("saveSafetensors", path), encodeHeader(entries, metadata), ordered);
}
