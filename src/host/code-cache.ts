// Loads CommonJS files from V8's bytecode. Parsing is most of an import, and compiling each function at its first call is
// most of a small program's first run. The build writes the bytecode, which serves only the Node that ran the build.

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { runInThisContext, Script } from "node:vm";

const ENGINE = [process.versions.bun ?? process.versions.v8, process.version, process.platform, process.arch].join("-");

const cacheOf = (path: string): string => `${path}.${ENGINE}.cache`;

const wrapped = (text: Buffer): string => `(function (exports, require, __filename) {${text}\n})`;

const scriptOf = (path: string, text: Buffer, cachedData?: Buffer): Script =>
  new Script(wrapped(text), { filename: path, cachedData });

/** Compiles all of a file's functions. V8 would know the text only by its length, so a copy of that comes first. */
export function writeCodeCache(path: string, setFlags: (flags: string) => void): void {
  const text = readFileSync(path);
  setFlags("--no-lazy");
  const script = scriptOf(path, text);
  // V8 takes only a cache that was written under its present flags.
  setFlags("--lazy");
  writeFileSync(cacheOf(path), Buffer.concat([text, script.createCachedData()]));
}

export function compileCached(path: string): Script {
  const [text, cache] = [readFileSync(path), readFileSync(cacheOf(path))];
  return scriptOf(path, text, cache.subarray(0, text.length).equals(text) ? cache.subarray(text.length) : undefined);
}

/** A test runner may give each test file a realm of its own, which only `eval` can reach. */
const isSandboxed = (): boolean => runInThisContext("Object") !== Object;

/** A sandbox takes a hundred times as long to find a global as a variable, so these are looked up once. */
const HOT_GLOBALS = "Array, BigInt, Infinity, Map, Math, NaN, Number, Object, Set, String, Symbol";

function functionOf(path: string): (exports: object, require: (id: string) => unknown, path: string) => void {
  if (!isSandboxed()) return compileCached(path).runInThisContext();
  // biome-ignore lint/security/noGlobalEval: the text is the library's own
  return globalThis.eval(`(({ ${HOT_GLOBALS} }) => ${wrapped(readFileSync(path))})(globalThis)\n//# sourceURL=${path}`);
}

const loaded = new Map<string, object>();

function load(path: string, others: (id: string) => unknown): object {
  let exports = loaded.get(path);
  if (exports) return exports;
  exports = {};
  loaded.set(path, exports);
  const find = (id: string) => (id.startsWith(".") ? load(join(dirname(path), id), others) : others(id));
  try {
    functionOf(path)(exports, find, path);
  } catch (error) {
    loaded.delete(path);
    throw error;
  }
  return exports;
}

let serves: boolean | undefined;

/**
 * The exports of the file at `path`, or `undefined` where `require` must load it: on another engine, or for source maps
 * to apply. A sandbox's `require` won't do, since it may forget the core before a part asks for that. The first answer
 * holds for all files, which thus share one copy of each.
 */
export function requireCached(path: string, others: (id: string) => unknown): object | undefined {
  serves ??= isSandboxed() || (!process.sourceMapsEnabled && existsSync(cacheOf(path)));
  return serves ? load(path, others) : undefined;
}
