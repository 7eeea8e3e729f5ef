import { lstatSync, readlinkSync, realpathSync, type Stats } from "node:fs";
import * as fs from "node:fs/promises";
import { basename, dirname, isAbsolute, join, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { FileError } from "../base/errors.js";
import { nodeCrypto } from "../host/builtins.js";
import type { FileSystem } from "./file-system.js";

const isMissing = (error: unknown): boolean =>
  ["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "");

async function statIfThere(path: string): Promise<Stats | undefined> {
  try {
    return await fs.stat(path);
  } catch (error) {
    if (isMissing(error)) return undefined;
    throw error;
  }
}

/** Opens the file anew, so that a source holds nothing that must be closed, and checks that it is still the same. */
async function readFrom(path: string, found: Stats, position: number, target: Uint8Array): Promise<void> {
  const file = await fs.open(path);
  try {
    const { ino, size, mtimeMs } = await file.stat();
    let isSame = ino === found.ino && size === found.size && mtimeMs === found.mtimeMs;
    for (let filled = 0; isSame && filled < target.length; ) {
      const { bytesRead } = await file.read(target, filled, target.length - filled, position + filled);
      isSame = bytesRead > 0;
      filled += bytesRead;
    }
    if (!isSame) throw new FileError(`${path} changed while it was being read`);
  } finally {
    await file.close();
  }
}

async function writeNew(path: string, chunks: Iterable<Uint8Array>, mode: number | undefined): Promise<void> {
  const file = await fs.open(path, "wx", mode);
  try {
    await fs.writeFile(file, chunks);
    await file.sync();
  } finally {
    await file.close();
  }
}

/** As many as Linux follows. */
const MAX_LINKS = 40;
/** A file in the cache of the Hugging Face hub, where revisions share a blob that is named by its hash. */
const IN_HUB_CACHE = /[/\\](models|datasets|spaces)--[^/\\]+[/\\](blobs|snapshots)[/\\]/;

function inRealFolder(path: string): string {
  try {
    return join(realpathSync.native(dirname(path)), basename(path));
  } catch (error) {
    throw isMissing(error) ? new FileError(`its folder does not exist: ${dirname(path)}`) : error;
  }
}

/** The file that a write to `path` replaces. That is where its links lead, but never past one into the hub's cache. */
function destinationOf(path: string): string {
  let current = inRealFolder(path);
  for (let links = 0; lstatSync(current, { throwIfNoEntry: false })?.isSymbolicLink(); links++) {
    if (links === MAX_LINKS) throw new FileError("its symbolic links form a loop");
    const text = readlinkSync(current);
    // Joining would drop `folder/..`, which leads elsewhere if that folder is a link.
    const target = isAbsolute(text) ? text : dirname(current) + sep + text;
    if (IN_HUB_CACHE.test(resolve(target)) || IN_HUB_CACHE.test(inRealFolder(target))) break;
    current = inRealFolder(target);
  }
  return current;
}

async function replaceNow(path: string, chunks: Iterable<Uint8Array>): Promise<void> {
  const old = await statIfThere(path);
  if (old && !old.isFile()) throw new FileError("it is there already, and is no plain file");
  const part = join(dirname(path), `.${nodeCrypto().randomUUID()}.part`);
  try {
    await writeNew(part, chunks, old?.mode);
    await fs.rename(part, path);
  } catch (error) {
    await fs.rm(part, { force: true });
    throw error;
  }
}

/** Writes to one file take turns, so that the last to be asked for is the one that stays. */
const latestWrites = new Map<string, Promise<void>>();

function replaceInTurn(path: string, chunks: Iterable<Uint8Array>): Promise<void> {
  const write = () => replaceNow(path, chunks);
  const writing = (latestWrites.get(path)?.then(write, write) ?? write()).finally(() => {
    if (latestWrites.get(path) === writing) latestWrites.delete(path);
  });
  latestWrites.set(path, writing);
  return writing;
}

export const files: FileSystem = {
  nameOf: (path) => (typeof path === "string" ? path : fileURLToPath(path)),
  join,
  folderOf: dirname,
  isFolder: async (path) => (await statIfThere(path))?.isDirectory() ?? false,

  async find(path) {
    const found = await statIfThere(path);
    if (!found) return undefined;
    if (!found.isFile())
      throw new FileError(`${path} is ${found.isDirectory() ? "a folder, not a file" : "no plain file"}`);
    return { name: path, size: found.size, read: (position, target) => readFrom(path, found, position, target) };
  },

  list: (folder) => fs.readdir(folder),
  remove: (path) => fs.rm(path, { force: true }),

  async makeFolder(path) {
    await fs.mkdir(path, { recursive: true });
  },

  async replace(path, chunks) {
    try {
      if (path.endsWith("/") || path.endsWith(sep)) throw new FileError("it names a folder");
      await replaceInTurn(destinationOf(path), chunks);
    } catch (cause) {
      throw new FileError(`${path} can't be written: ${(cause as Error).message}`, { cause });
    }
  },
};
