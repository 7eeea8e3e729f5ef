// Compiled kernels on disk, shared by processes without a lock.
//
// An artefact is a file named after the digest of its bytes, so it can be checked, and its name never means anything
// else. A key is a small file that names an artefact. Both appear by a rename, whole or not at all.

import * as fs from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { environment, warnOnce } from "../base/environment.js";
import { UnavailableError } from "../base/errors.js";
import { nodeCrypto } from "./builtins.js";

/** Past this size the files that have gone unused for longest are removed. */
const MAX_BYTES = 2 ** 30;
/** About how much is stored, by all processes together, between two looks at the cache's size. */
const BYTES_BETWEEN_PRUNES = MAX_BYTES / 16;
/** The least that a file takes on disk. */
const DISK_BLOCK = 4096;
/** How precisely a file's time tells its last use. Refreshing it on each one would make every read a write. */
const USE_RESOLUTION_MS = 3_600_000;

const DIGEST = /^[0-9a-f]{32}$/;
const CACHE_FILE = /^[0-9a-f-]{32,36}\.(key|bin|part)$/;

export interface Artefact {
  readonly path: string;
  readonly bytes: Uint8Array;
}

const digest = (data: string | Uint8Array): string =>
  nodeCrypto().createHash("sha256").update(data).digest("hex").slice(0, 32);

/** A key for whatever `parts` determine. Where one part ends and the next begins counts too. */
export const cacheKey = (...parts: string[]): string => digest(parts.map((part) => `${part.length}:${part}`).join(""));

/** The artefact that was stored under `key`, unless it is missing or damaged. */
export function findCached(key: string): Artefact | undefined {
  try {
    const name = readAndMarkUsed(join(cacheFolder(), `${key}.key`)).toString();
    if (!DIGEST.test(name)) return undefined;
    const path = join(cacheFolder(), `${name}.bin`);
    const bytes = readAndMarkUsed(path);
    return digest(bytes) === name ? { path, bytes } : undefined;
  } catch {
    return undefined;
  }
}

/** Stores one artefact under each of `keys`, and gives its path. */
export function storeCached(keys: readonly string[], bytes: Uint8Array): string {
  try {
    return store(cacheFolder(), keys, bytes);
  } catch (error) {
    folder = giveUp(error);
    return store(folder, keys, bytes);
  }
}

let scratch: string | undefined;

/** A folder for this thread alone, which is removed when it ends. */
export function scratchFolder(): string {
  if (scratch === undefined) {
    const path = fs.mkdtempSync(join(tmpdir(), "fulmen-"));
    process.once("exit", () => fs.rmSync(path, { recursive: true, force: true, maxRetries: 3 }));
    scratch = path;
  }
  return scratch;
}

/** The files of a cache folder that are the cache's own. */
export const cachedFiles = (path: string): { name: string; bytes: number; used: number }[] =>
  fs
    .readdirSync(path)
    .filter((name) => CACHE_FILE.test(name))
    .flatMap((name) => {
      const stats = fs.statSync(join(path, name), { throwIfNoEntry: false });
      return stats ? [{ name, bytes: Math.max(stats.size, DISK_BLOCK), used: stats.mtimeMs }] : [];
    });

/** Removes the least recently used files of a cache folder until the rest take at most `maxBytes`. */
export function pruneCache(path: string, maxBytes: number): void {
  let kept = 0;
  for (const { name, bytes } of cachedFiles(path).sort((a, b) => b.used - a.used)) {
    kept += bytes;
    if (kept > maxBytes) fs.rmSync(join(path, name), { force: true });
  }
}

let folder: string | undefined;

/** Where kernels are kept: the scratch folder, if there is no better. */
export function cacheFolder(): string {
  try {
    folder ??= openPrivateFolder(join(resolve(environment("FULMEN_CACHE_DIR") ?? userCacheFolder()), "kernels"));
  } catch (error) {
    folder = giveUp(error);
  }
  return folder;
}

function userCacheFolder(): string {
  if (process.platform === "darwin") return join(homedir(), "Library", "Caches", "fulmen");
  const variable = process.platform === "win32" ? "LOCALAPPDATA" : "XDG_CACHE_HOME";
  return join(environment(variable) ?? join(homedir(), ".cache"), "fulmen");
}

/** The cache holds code that will be run, so nobody else may be able to write to it. */
function openPrivateFolder(path: string): string {
  fs.mkdirSync(path, { recursive: true, mode: 0o700 });
  const { uid, mode } = fs.statSync(path);
  if (process.getuid && (uid !== process.getuid() || mode & 0o022))
    throw new UnavailableError(`others can write to ${path}`);
  return path;
}

function giveUp(error: unknown): string {
  const cause = error instanceof Error ? error.message : String(error);
  warnOnce("cache", `compiled kernels won't be kept (${cause}). Set FULMEN_CACHE_DIR to a folder of your own.`);
  return scratchFolder();
}

function store(path: string, keys: readonly string[], bytes: Uint8Array): string {
  // Chance spreads the pruning over processes that know nothing of each other, and that may each store little.
  if (Math.random() * BYTES_BETWEEN_PRUNES < bytes.length + keys.length * DISK_BLOCK) pruneCache(path, MAX_BYTES);
  const name = digest(bytes);
  writeAtomically(path, `${name}.bin`, bytes);
  for (const key of keys) writeAtomically(path, `${key}.key`, name);
  return join(path, `${name}.bin`);
}

function writeAtomically(path: string, name: string, data: string | Uint8Array): void {
  const part = join(path, `${nodeCrypto().randomUUID()}.part`);
  fs.writeFileSync(part, data, { mode: 0o600 });
  fs.renameSync(part, join(path, name));
}

function readAndMarkUsed(path: string): Buffer {
  const now = new Date();
  if (now.getTime() - fs.statSync(path).mtimeMs > USE_RESOLUTION_MS) {
    // A cache that is read-only still serves.
    fs.utimes(path, now, now, () => {});
  }
  return fs.readFileSync(path);
}
