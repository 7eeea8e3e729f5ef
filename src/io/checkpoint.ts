// The tensors of a file of weights, of a Hugging Face folder, or of the shards that an index lists.

import { files } from "#files";
import { isPlainObject } from "../base/tree.js";
import type { StoredTensor } from "./elements.js";
import type { Source } from "./file-system.js";
import { openStateDict } from "./pytorch.js";
import { isSafetensors, readHeader } from "./safetensors-header.js";
import { findFile, openFile, quote, readJson, refuse } from "./sources.js";

export const WEIGHTS_FILE = "model.safetensors";

/** The files that may hold or list a folder's weights. The first that is there counts. */
const CHECKPOINT_FILES = [WEIGHTS_FILE, "pytorch_model.bin"].flatMap((name) => [name, `${name}.index.json`]);

/** Tensors by name, none of them read yet. */
export type Checkpoint = Map<string, StoredTensor>;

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

/** Only a file named as PyTorch's can be one, so that a damaged file is refused as what it should have been. */
const openWeights = async (source: Source): Promise<Checkpoint> =>
  /\.(bin|pth?)$/.test(source.name) && !(await isSafetensors(source)) ? openStateDict(source) : readHeader(source);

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
      shards.set(file, await openWeights(source ?? refuse(index, `${claim}, but there is no such file`)));
    }
    checkpoint.set(name, shards.get(file)?.get(name) ?? refuse(index, `${claim}, which has no such tensor`));
  }
  return checkpoint;
}

/** Reads and checks every header, so that a damaged shard is found before any tensor is loaded. */
export async function openCheckpointIn(folder: Directory): Promise<Checkpoint> {
  for (const name of CHECKPOINT_FILES) {
    const source = await folder.find(name);
    if (source) return name.endsWith(".json") ? openShards(source, folder) : openWeights(source);
  }
  return refuse(folder, `the folder has none of ${CHECKPOINT_FILES.join(", ")}`);
}

export async function openCheckpoint(path: string): Promise<Checkpoint> {
  if (await files.isFolder(path)) return openCheckpointIn(directoryAt(path));
  const source = await openFile(path);
  return path.endsWith(".json") ? openShards(source, directoryAt(files.folderOf(path))) : openWeights(source);
}
