// Compiled kernels on disk, shared by processes without a lock.
//
// An artefact is a file named after the digest of its bytes, so it can be checked, and its name never means anything
// else. A key is a small file that names an artefact. Both appear by a rename, whole or not at all.
// Where the cache can't be written, as in a container's image, it is still read, and new files go to a temporary folder.

import * as fs from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { environment, warnOnce } from "../base/environment.js";
import { UnavailableError } from "../base/errors.js";
import { nodeCrypto } from "./builtins.js";
import { removeAtThreadEnd } from "./thread-end.js";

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
  readonly bytes: Buffer;
}

const digest = (data: string | Uint8Array): string =>
  nodeCrypto().createHash("sha256").update(data).digest("hex").slice(0, 32);

/** A key for whatever `parts` determine. Where one part ends and the next begins counts too. */
export const cacheKey = (...parts: string[]): string => digest(parts.map((part) => `${part.length}:${part}`).join(""));

function findIn(folder: string | undefined, key: string): Artefact | undefined {
  if (folder === undefined) return undefined;
  try {
    const name = readAndMarkUsed(join(folder, `${key}.key`)).toString();
    if (!DIGEST.test(name)) return undefined;
    const path = join(folder, `${name}.bin`);
    const bytes = readAndMarkUsed(path);
    return digest(bytes) === name ? { path, bytes } : undefined;
  } catch (error) {
    const { code, path } = error as NodeJS.ErrnoException;
    if (code === "EACCES") warnOnce("cache", `the cache of kernels is not used: ${unreadable(path as string)}`);
    return undefined;
  }
}

/** The artefact that was stored under `key`, unless it is missing or damaged. */
export const findCached = (key: string): Artefact | undefined => findIn(trustedFolder(), key) ?? findIn(overflow, key);

/** Takes new files once the cache has refused one. */
let overflow: string | undefined;

/** Stores one artefact under each of `keys`, and gives its path, unless there is no place at all to write to. */
export function storeCached(keys: readonly string[], bytes: Uint8Array): string | undefined {
  const folder = trustedFolder();
  try {
    if (folder !== undefined && overflow === undefined) return store(folder, keys, bytes);
  } catch (error) {
    warnOnce("cache", `newly compiled kernels won't be kept (${(error as Error).message}). ${NAME_ANOTHER}`);
  }
  try {
    overflow = scratchFolder();
    return store(overflow, keys, bytes);
  } catch {
    return undefined;
  }
}

let scratch: string | undefined;

/** A folder for this thread alone, which is removed when it ends. */
export function scratchFolder(): string {
  if (scratch !== undefined) return scratch;
  let path: string;
  try {
    path = resolve(fs.mkdtempSync(join(tmpdir(), "fulmen-")));
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    throw new UnavailableError(
      `the temporary folder ${tmpdir()} can't be written (${code}). Set TMPDIR to one that can.`,
      {
        cause,
      },
    );
  }
  scratch = path;
  process.once("exit", () => fs.rmSync(path, { recursive: true, force: true, maxRetries: 3 }));
  removeAtThreadEnd(path);
  return path;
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

const NAME_ANOTHER = "Set FULMEN_CACHE_DIR to a folder of your own.";

const unreadable = (path: string): string =>
  `this user can't read ${path}. Run "chmod -R a+rX" on the cache, or set FULMEN_CACHE_DIR to a folder of your own.`;

/** Where kernels are kept. Makes it if it can, and throws with the cause and a cure if it must not or can't be read. */
export function openCache(): string {
  const named = environment("FULMEN_CACHE_DIR");
  const path = join(resolve(named ?? userCacheFolder()), "kernels");
  const user = process.getuid?.();
  try {
    // Root names a folder to fill it for whoever runs the image, and other users trust only root's.
    fs.mkdirSync(path, { recursive: true, mode: named && user === 0 ? 0o755 : 0o700 });
    fs.accessSync(path, fs.constants.X_OK);
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    const isHidden = [path, dirname(path)].some((folder) => fs.existsSync(folder) && !allows(folder, "X_OK"));
    throw new UnavailableError(isHidden ? unreadable(path) : `${path} can't be made (${code}). ${NAME_ANOTHER}`, {
      cause,
    });
  }
  if (user === undefined) return path;
  // It holds code that will be run, so only this user and root may be able to change it.
  const { uid, mode } = fs.statSync(path);
  if (uid !== user && uid !== 0)
    throw new UnavailableError(`${path} belongs to user ${uid}, who could change the code in it. ${NAME_ANOTHER}`);
  if (mode & 0o022)
    throw new UnavailableError(
      `others can write to ${path}. Run "chmod go-w" on it, or set FULMEN_CACHE_DIR to another folder.`,
    );
  return path;
}

/** Whether this user may enter, or write to, `path`. */
export function allows(path: string, access: "X_OK" | "W_OK"): boolean {
  try {
    fs.accessSync(path, fs.constants[access]);
    return true;
  } catch {
    return false;
  }
}

let opened: { readonly folder?: string } | undefined;

function trustedFolder(): string | undefined {
  try {
    opened ??= { folder: openCache() };
  } catch (error) {
    opened = {};
    warnOnce("cache", `compiled kernels won't be kept or reused: ${(error as Error).message}`);
  }
  return opened.folder;
}

function userCacheFolder(): string {
  if (process.platform === "darwin") return join(homedir(), "Library", "Caches", "fulmen");
  const variable = process.platform === "win32" ? "LOCALAPPDATA" : "XDG_CACHE_HOME";
  return join(environment(variable) ?? join(homedir(), ".cache"), "fulmen");
}

function store(path: string, keys: readonly string[], bytes: Uint8Array): string {
  // Chance spreads the pruning over processes that know nothing of each other, and that may each store little.
  if (Math.random() * BYTES_BETWEEN_PRUNES < bytes.length + keys.length * DISK_BLOCK) pruneCache(path, MAX_BYTES);
  const name = digest(bytes);
  // Whoever may read the folder may read its files.
  const mode = fs.statSync(path).mode & 0o644;
  writeAtomically(path, `${name}.bin`, bytes, mode);
  for (const key of keys) writeAtomically(path, `${key}.key`, name, mode);
  return join(path, `${name}.bin`);
}

function writeAtomically(path: string, name: string, data: string | Uint8Array, mode: number): void {
  const part = join(path, `${nodeCrypto().randomUUID()}.part`);
  fs.writeFileSync(part, data, { mode });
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
