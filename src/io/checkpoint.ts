// The tensors of a safetensors file, of a Hugging Face folder, or of the shards that an index lists.

import { files } from "#files";
import type { Device } from "../base/device.js";
import { type DType, isFloat } from "../base/dtype.js";
import { isPlainObject } from "../base/tree.js";
import type { Tensor } from "../frontend/tensor.js";
import { byteLength, readTensor, type StoredTensor } from "./elements.js";
import type { Source } from "./file-system.js";
import { readHeader } from "./safetensors-header.js";
import { findFile, openFile, quote, readJson, refuse } from "./sources.js";

export const WEIGHTS_FILE = "model.safetensors";
const INDEX_FILE = `${WEIGHTS_FILE}.index.json`;

/** Tensors by name, none of them read yet. */
export type Checkpoint = Map<string, StoredTensor>;

/** How much of a checkpoint has been read. */
export interface LoadProgress {
  readonly loadedBytes: number;
  readonly totalBytes: number;
}

/** Files by their names in a folder. Those of a model on the hub are downloaded as they are asked for. */
export interface Directory {
  /** What errors call it. */
  readonly name: string;
  find(name: string): Promise<Source | undefined>;
}

const directoryAt = (path: string): Directory => ({ name: path, find: (name) => findFile(files.join(path, name)) });

/** A name that comes with a download may not lead out of its folder. */
export const isInsideFolder = (name: unknown): name is string =>
  typeof name === "string" && name.split(/[/\\]/).every((part) => !/^(\.|%2e){0,2}$|[:\0]/i.test(part));

async function openShards(index: Source, folder: Directory): Promise<Checkpoint> {
  const { weight_map: weightMap } = await readJson(index);
  if (!isPlainObject(weightMap))
    refuse(index, `weight_map must name a file for each tensor, but is ${quote(weightMap)}`);
  const shards = new Map<string, Checkpoint>();
  const checkpoint: Checkpoint = new Map();
  for (const [name, file] of Object.entries(weightMap)) {
    const claim = `weight_map puts ${quote(name)} in ${quote(file)}`;
    if (!isInsideFolder(file)) refuse(index, `${claim}, which is no file of its folder`);
    if (!shards.has(file)) {
      const source = await folder.find(file);
      shards.set(file, await readHeader(source ?? refuse(index, `${claim}, but there is no such file`)));
    }
    checkpoint.set(name, shards.get(file)?.get(name) ?? refuse(index, `${claim}, which has no such tensor`));
  }
  return checkpoint;
}

/** Reads and checks every header, so that a damaged shard is found before any tensor is loaded. */
export async function openCheckpointIn(folder: Directory): Promise<Checkpoint> {
  const whole = await folder.find(WEIGHTS_FILE);
  if (whole) return readHeader(whole);
  const index = await folder.find(INDEX_FILE);
  return openShards(index ?? refuse(folder, `the folder has neither ${WEIGHTS_FILE} nor ${INDEX_FILE}`), folder);
}

export async function openCheckpoint(path: string): Promise<Checkpoint> {
  if (await files.isFolder(path)) return openCheckpointIn(directoryAt(path));
  const source = await openFile(path);
  return path.endsWith(".json") ? openShards(source, directoryAt(files.folderOf(path))) : readHeader(source);
}

/** With a `dtype`, each tensor of floats is cast as it comes, so that only one is ever held twice. */
export async function readCheckpoint(
  checkpoint: Checkpoint,
  device: Device,
  { dtype, onProgress }: { readonly dtype?: DType; readonly onProgress?: (progress: LoadProgress) => void },
): Promise<Record<string, Tensor>> {
  const totalBytes = [...checkpoint.values()].reduce((sum, stored) => sum + byteLength(stored), 0);
  const tensors: [string, Tensor][] = [];
  let loadedBytes = 0;
  for (const [name, stored] of checkpoint) {
    const tensor = await readTensor(stored, device);
    const isCast = dtype !== undefined && dtype !== tensor.dtype && isFloat(tensor.dtype);
    tensors.push([name, isCast ? tensor.to({ dtype }) : tensor]);
    if (isCast) tensor.dispose();
    loadedBytes += byteLength(stored);
    onProgress?.({ loadedBytes, totalBytes });
  }
  return Object.fromEntries(tensors);
}
