// Joins what tsc wrote into dist/node, since Node takes several times as long to import hundreds of files as one.
// The models stay as they are, so that explanations can name their lines.
//
// Most of an import is parsing, so the code generators are parts of their own, which load when they are first called.
// That happens in synchronous code, where only CommonJS can be loaded. A part is therefore a CommonJS function, which is
// handed the modules that it shares with the rest, and the main bundle has a stub for each of its functions.

import { cpSync, rmSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "rolldown";

/** The modules through which each part is reached. What the rest imports from them must be functions or classes. */
const PARTS = Object.entries({
  c: ["dist/backends/c/render/kernel.js", "dist/backends/c/routines/vectors.js"],
  cuda: ["dist/backends/cuda/backend.js", "dist/backends/cuda/api/driver.js"],
}).map(([name, entries]) => ({
  id: `part:${name}`,
  file: `bundled-${name}.cjs`,
  entries: entries.map((path) => resolve(path)),
}));

const outdir = "dist/node";
const MAIN = {
  input: ["dist/index.js", "dist/internal.js"],
  platform: "node",
  external: ["@dagrejs/dagre", "cli-progress", "unzipit"],
};
const OUTPUT = {
  dir: outdir,
  // Unlike esbuild, Rolldown keeps names without a call at each closure, which would slow every eager operator.
  keepNames: true,
  comments: false,
  // One character beyond ASCII doubles the size of a file's text in memory.
  charset: "ascii",
};

const quoted = JSON.stringify;

/** A plugin that supplies the texts of some modules. */
const supplying = (texts) => ({
  name: "supply",
  resolveId: (id) => (texts.has(id) ? id : null),
  load: (id) => texts.get(id),
});

/** The modules that the main bundle reaches other than through a part. */
async function mainModules() {
  const entries = PARTS.flatMap((part) => part.entries);
  const found = new Set();
  const plugin = {
    name: "list",
    resolveId: (id, importer) => (importer && entries.includes(resolve(dirname(importer), id)) ? false : null),
    moduleParsed: ({ id }) => void found.add(id),
  };
  await build({ ...MAIN, plugins: [plugin], write: false });
  return found;
}

/** Writes a part, and gives the paths of the modules that it must be handed, in their order. */
async function buildPart({ id: input, file, entries }, main) {
  const shared = new Set();
  const plugin = {
    name: "share",
    resolveId(id, importer) {
      const path = importer && resolve(dirname(importer), id);
      // An embedded source is a default export, which `require` can't give. It is only a string, so each has a copy.
      if (!main.has(path) || /[\\/]native[\\/]/.test(path)) return null;
      return { id: `shared:${[...shared.add(path)].indexOf(path)}`, external: true };
    },
  };
  const entry = entries.map((path) => `export * from ${quoted(path)};`).join("\n");
  await build({
    input,
    platform: "node",
    plugins: [supplying(new Map([[input, entry]])), plugin],
    output: {
      ...OUTPUT,
      format: "cjs",
      entryFileNames: file,
      strict: true,
      intro: "module.exports = (require, exports) => {",
      outro: "return exports;\n};",
    },
  });
  return [...shared];
}

const loaderText = (file, shared) => `
import { createRequire } from "node:module";
${shared.map((path, i) => `import * as shared${i} from ${quoted(path)};`).join("\n")}
let part;
export function loadPart() {
  if (part) return part;
  const [require, shared] = [createRequire(import.meta.url), [${shared.map((_, i) => `{ ...shared${i} }`)}]];
  return (part = require("./${file}")((id) => (id.startsWith("shared:") ? shared[id.slice(7)] : require(id)), {}));
}`;

async function stubText(path, loader) {
  const functions = Object.entries(await import(pathToFileURL(path))).filter(
    ([, value]) => typeof value === "function",
  );
  const stubs = functions.map(
    ([name]) => `export function ${name}(...args) {
  return new.target ? new (loadPart().${name})(...args) : loadPart().${name}(...args);
}`,
  );
  return [`import { loadPart } from ${quoted(loader)};`, ...stubs].join("\n");
}

rmSync(outdir, { recursive: true, force: true });
const [main, stubs] = [await mainModules(), new Map()];
for (const part of PARTS) {
  stubs.set(part.id, loaderText(part.file, await buildPart(part, main)));
  for (const path of part.entries) stubs.set(path, await stubText(path, part.id));
}
await build({
  ...MAIN,
  plugins: [supplying(stubs)],
  output: {
    ...OUTPUT,
    chunkFileNames: "bundled-[hash].js",
    hashCharacters: "base36",
    // What every import needs is one file, with no bindings to link between its parts.
    codeSplitting: { groups: [{ name: "core", tags: ["$initial"], test: (id) => !/dist.(hub|internal)/.test(id) }] },
  },
});
cpSync("dist/models", `${outdir}/models`, { recursive: true, filter: (path) => !path.endsWith(".d.ts") });
