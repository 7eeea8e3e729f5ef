// The shards that an earlier save left in a folder.

import { files, isPlainObject, WEIGHTS_FILE } from "../internal.js";
import type { Folder } from "./folder.js";

const INDEX_FILE = `${WEIGHTS_FILE}.index.json`;
const SHARD = /^model-\d+-of-\d+\.safetensors$/;

/** Removes what `model.safetensors` has replaced: the index, the files that it lists, and any named as shards are. */
export async function removeShards(folder: Folder): Promise<void> {
  // A damaged index lists nothing, and must go all the same.
  const weightMap = (await folder.findJson(INDEX_FILE).catch(() => undefined))?.fields.weight_map;
  const listed = new Set(isPlainObject(weightMap) ? Object.values(weightMap) : []);
  const isShard = (name: string) =>
    SHARD.test(name) || (listed.has(name) && name.endsWith(".safetensors") && name !== WEIGHTS_FILE);
  for (const name of [...(await files.list(folder.path)).filter(isShard), INDEX_FILE])
    await files.remove(folder.file(name));
}
