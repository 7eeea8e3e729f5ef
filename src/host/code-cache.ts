// Scripts with V8's bytecode beside them. Parsing is most of an import, and compiling each function at its first call is
// most of a small program's first run. The build writes the bytecode, and any other Node compiles the text as usual.

import { createRequire } from "node:module";

// Importing these as ES modules would load all that their lazy getters stand for.
const require = createRequire(import.meta.url);
const fs: typeof import("node:fs") = require("node:fs");
const vm: typeof import("node:vm") = require("node:vm");

const cacheOf = (script: URL): URL => new URL(`${script}.${process.version}-${process.platform}-${process.arch}.cache`);

/** Compiles all of a script's functions. V8 would know the text only by its length, so a copy of that comes first. */
export function writeCodeCache(script: URL): void {
  const [text, v8]: [Buffer, typeof import("node:v8")] = [fs.readFileSync(script), require("node:v8")];
  v8.setFlagsFromString("--no-lazy");
  const compiled = new vm.Script(text.toString(), { filename: script.href });
  // V8 takes only a cache that was written under its present flags.
  v8.setFlagsFromString("--lazy");
  fs.writeFileSync(cacheOf(script), Buffer.concat([text, compiled.createCachedData()]));
}

export function compileScript(script: URL): import("node:vm").Script {
  const [text, path] = [fs.readFileSync(script), cacheOf(script)];
  const cache = fs.existsSync(path) ? fs.readFileSync(path) : undefined;
  const cachedData = cache?.subarray(0, text.length).equals(text) ? cache.subarray(text.length) : undefined;
  return new vm.Script(text.toString(), { filename: script.href, cachedData });
}

/** The value of a script's last expression. */
export function runScript(script: URL): unknown {
  if (vm.runInThisContext("Object") === Object) return compileScript(script).runInThisContext();
  // A test runner may give each module a realm of its own, which only `eval` can reach.
  // biome-ignore lint/security/noGlobalEval: the text is the library's own
  return globalThis.eval(`${fs.readFileSync(script, "utf8")}\n//# sourceURL=${script}`);
}
