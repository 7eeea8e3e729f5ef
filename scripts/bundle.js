// Joins what tsc wrote into dist/node, since Node takes several times as long to import hundreds of files as one.
//
// The core is a script, since V8 keeps the bytecode of those (src/host/code-cache.ts), and a module of the same name
// hands on its exports. The code generators are scripts too. Each such part is loaded when it is first called, and is
// given the modules that it shares with the core, which has a stub for each of its functions.

import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "rolldown";
import { writeCodeCache } from "../dist/host/code-cache.js";

/** The modules through which each part is reached. What the rest imports from them must be functions or classes. */
const PARTS = Object.entries({
  c: ["dist/backends/c/render/kernel.js", "dist/backends/c/routines/vectors.js"],
  wasm: ["dist/backends/wasm/backend.js"],
  cuda: ["dist/backends/cuda/backend.js", "dist/backends/cuda/api/driver.js"],
  webgpu: ["dist/backends/webgpu/open-node.js"],
}).map(([name, entries]) => ({
  id: `part:${name}`,
  file: `bundled-${name}.cjs`,
  entries: entries.map((path) => resolve(path)),
}));

/** These and all that they import stay files of their own, so that explanations can name their lines. */
const NETWORKS = ["dist/models/decoder.js", "dist/models/encoder.js"];

const outdir = "dist/node";
const CODE_CACHE = resolve("dist/host/code-cache.js");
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

/** The paths of the modules that a bundle would hold, if it stopped at those that are `outside`. */
async function modulesOf(options, outside) {
  const found = new Set();
  const plugin = {
    name: "list",
    resolveId: (id, importer) => (importer && outside.includes(resolve(dirname(importer), id)) ? false : null),
    moduleParsed: ({ id }) => void found.add(id),
  };
  await build({ ...options, plugins: [plugin], write: false });
  return found;
}

/** Writes a script whose value is a function, which takes what a CommonJS module would find and gives its exports. */
async function buildScript(file, options) {
  const { output } = await build({
    ...options,
    platform: "node",
    transform: { define: { "import.meta.url": "moduleUrl" } },
    write: false,
    output: { ...OUTPUT, format: "cjs", strict: true },
  });
  // A script has no `import()` of its own.
  const body = output[0].code.replaceAll('import("', 'importModule("');
  const path = join(outdir, file);
  writeFileSync(path, `(function (require, exports, moduleUrl, importModule) {${body}\nreturn exports;\n});\n`);
  writeCodeCache(pathToFileURL(path));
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
  await buildScript(file, { input, plugins: [supplying(new Map([[input, entry]])), plugin] });
  return [...shared];
}

const loaderText = (file, shared) => `
import { createRequire } from "node:module";
import { runScript } from ${quoted(CODE_CACHE)};
${shared.map((path, i) => `import * as shared${i} from ${quoted(path)};`).join("\n")}
let part;
export function loadPart() {
  if (part) return part;
  const [require, shared] = [createRequire(import.meta.url), [${shared.map((_, i) => `{ ...shared${i} }`)}]];
  const find = (id) => (id.startsWith("shared:") ? shared[id.slice(7)] : require(id));
  return (part = runScript(new URL("${file}", import.meta.url))(find, {}, import.meta.url));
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

/** Moves the code of a chunk to a script, and leaves a module that runs it. */
async function moveToScript({ fileName, exports, dynamicImports }) {
  const [input, file] = [resolve(outdir, fileName), fileName.replace(/js$/, "cjs")];
  // It takes a copy of the bundler's helpers, which is all that it imports from other chunks at once.
  await buildScript(file, { input, external: (id) => [...MAIN.external, ...dynamicImports].includes(basename(id)) });
  const run = `runScript(new URL("${file}", import.meta.url))(require, {}, import.meta.url, (id) => import(id))`;
  const bindings = exports.map((name) => `${name}: $${name}`);
  const names = exports.map((name) => `$${name} as ${name}`);
  writeFileSync(input, `${readFileSync(CODE_CACHE, "utf8")}const { ${bindings} } = ${run};\nexport { ${names} };\n`);
}

async function buildModels() {
  const library = MAIN.input.map((path) => resolve(path));
  const networks = await modulesOf({ input: NETWORKS }, library);
  for (const path of networks) cpSync(path, join(outdir, relative("dist", path)));
  const plugin = {
    name: "keep",
    resolveId(id, importer) {
      const path = importer && resolve(dirname(importer), id);
      if (!networks.has(path) && !library.includes(path)) return null;
      return { id: `./${relative("dist/models", path).replaceAll("\\", "/")}`, external: "absolute" };
    },
  };
  const options = { input: "dist/models/index.js", platform: "node", external: /^@huggingface/, plugins: [plugin] };
  await build({ ...options, output: { ...OUTPUT, dir: join(outdir, "models") } });
}

rmSync(outdir, { recursive: true, force: true });
mkdirSync(outdir);
const entries = PARTS.flatMap((part) => part.entries);
const [main, stubs] = [await modulesOf(MAIN, entries), new Map()];
for (const part of PARTS) {
  stubs.set(part.id, loaderText(part.file, await buildPart(part, main)));
  for (const path of part.entries) stubs.set(path, await stubText(path, part.id));
}
const { output: chunks } = await build({
  ...MAIN,
  plugins: [supplying(stubs)],
  output: {
    ...OUTPUT,
    chunkFileNames: "bundled-[hash].js",
    hashCharacters: "base36",
    // What every import needs is one file, with no bindings to link between its parts.
    codeSplitting: { groups: [{ name: "core", tags: ["$initial"] }] },
  },
});
await moveToScript(chunks.find(({ name }) => name === "core"));
await buildModels();
