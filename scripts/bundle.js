// Joins what tsc wrote into dist/node, since Node takes several times as long to import hundreds of files as one.
//
// The code is CommonJS, which both `require` and `import` can reach, so a process that does both has one library. The
// core is one file. A backend's code generator is a *part*: the core has a stub for each of its functions, which loads it.

import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, posix, relative, resolve, sep } from "node:path";
import { pathToFileURL } from "node:url";
import { setFlagsFromString } from "node:v8";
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

const CORE = ["dist/index.js", "dist/internal.js"].map((path) => resolve(path));
/** These and the models' modules that they import stay files of their own, so that explanations can name them. */
const NETWORKS = ["dist/models/decoder.js", "dist/models/encoder.js", "dist/models/whisper/network.js"].map((path) =>
  resolve(path),
);
/** The folders, in `dist` and in `dist/node`, whose `index.js` the package exports. */
const EXPORTED = [".", "models"];

const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const outdir = "dist/node";
const INPUT = {
  platform: "node",
  // `unzipit` is bundled, since it is an ES module alone.
  external: ["@dagrejs/dagre", "cli-progress", /^@huggingface\//, /^\.\/bundled-/],
  makeAbsoluteExternalsRelative: false,
  // The file's name is enough, and its URL would take a millisecond to make.
  transform: { define: { "import.meta.url": "undefined" } },
};
const OUTPUT = {
  dir: outdir,
  format: "cjs",
  strict: true,
  entryFileNames: "[name].cjs",
  // Jest has no `import()` unless it is given a flag.
  dynamicImportInCjs: false,
  // Unlike esbuild, Rolldown keeps names without a call at each closure, which would slow every eager operator.
  keepNames: true,
  comments: false,
  // One character beyond ASCII doubles the size of a file's text in memory.
  charset: "ascii",
};

const quoted = JSON.stringify;
const slashed = (path) => path.replaceAll(sep, "/");

/** For each module, those that it imports at once. The parts are left out. */
async function importGraph() {
  const [graph, entries] = [new Map(), PARTS.flatMap((part) => part.entries)];
  const plugin = {
    name: "list",
    resolveId: (id, importer) => (importer && entries.includes(resolve(dirname(importer), id)) ? false : null),
    moduleParsed: ({ id, importedIds }) => void graph.set(id, importedIds),
  };
  const input = [...CORE, "dist/models/index.js"];
  await build({ ...INPUT, input, plugins: [plugin], treeshake: false, write: false });
  return graph;
}

function reachedFrom(roots, graph) {
  const found = new Set(roots);
  for (const id of found) for (const next of graph.get(id)) if (graph.has(next)) found.add(next);
  return found;
}

async function stubText(path, { file }) {
  const exported = Object.entries(await import(pathToFileURL(path)));
  const stubs = exported
    .filter(([, value]) => typeof value === "function")
    .map(
      ([name]) => `export function ${name}(...args) {
  part ??= require("./${file}");
  return new.target ? new part.${name}(...args) : part.${name}(...args);
}`,
    );
  return ["let part;", ...stubs].join("\n");
}

/** Supplies each part's entry, and gives the modules outside the parts their stubs. */
async function partsPlugin(graph) {
  const texts = new Map();
  for (const part of PARTS) {
    texts.set(part.id, part.entries.map((path) => `export * from ${quoted(path)};`).join("\n"));
    for (const path of part.entries) texts.set(`\0stub:${path}`, await stubText(path, part));
  }
  return {
    name: "parts",
    resolveId(id, importer) {
      const meant = graph.has(importer) ? `\0stub:${resolve(dirname(importer), id)}` : id;
      return texts.has(meant) ? meant : null;
    },
    load: (id) => texts.get(id),
  };
}

/** Hands on tsc's maps, so that the bundle's lead to `src`. */
const mapsPlugin = {
  name: "maps",
  load(id) {
    if (!id.startsWith(resolve("dist"))) return null;
    const code = readFileSync(id, "utf8");
    return code.endsWith(".js.map") ? { code, map: readFileSync(`${id}.map`, "utf8") } : code;
  },
};

function buildChunks(graph, parts) {
  const [core, networks] = [reachedFrom(CORE, graph), reachedFrom(NETWORKS, graph)];
  const isCore = (id) => core.has(id) || id.startsWith("\0stub:");
  const networkName = (id) => (networks.has(id) ? slashed(relative("dist", id)).replace(/\.js$/, "") : null);
  const licence = readFileSync("node_modules/unzipit/LICENSE.md", "utf8");
  return build({
    ...INPUT,
    input: Object.fromEntries([
      ...EXPORTED.map((folder) => [posix.join(folder, "bundled-index"), join("dist", folder, "index.js")]),
      ...PARTS.map(({ id, file }) => [file.replace(".cjs", ""), id]),
    ]),
    plugins: [parts, mapsPlugin],
    // The core also exports what the other files need of it.
    preserveEntrySignatures: "allow-extension",
    output: {
      ...OUTPUT,
      sourcemap: true,
      sourcemapExcludeSources: true,
      chunkFileNames: ({ name }) => (name.startsWith("models/") ? "[name].cjs" : "bundled-[name].cjs"),
      postFooter: ({ name }) => (name.startsWith("unzipit") ? `/* unzipit\n${licence}*/` : ""),
      codeSplitting: {
        groups: [
          { name: "core", test: isCore, priority: 1 },
          { name: networkName, debugName: "networks" },
        ],
        includeDependenciesRecursively: false,
      },
    },
  });
}

/** Writes the files that `require` and `import` resolve to. Their paths are literal, for tools that trace a program's files. */
async function writeEntries(folder) {
  const loader = posix.relative(posix.join("/", folder), "/code-cache.cjs");
  const names = Object.keys(await import(pathToFileURL(join("dist", folder, "index.js"))));
  writeFileSync(
    join(outdir, folder, "index.cjs"),
    `const { requireCached } = require("./${loader}");
const all = requireCached(require.resolve("./bundled-index.cjs"), require) ?? require("./bundled-index.cjs");
module.exports = { ${names.map((name) => `${name}: all.${name}`)} };
`,
  );
  writeFileSync(
    join(outdir, folder, "index.js"),
    `import { createRequire } from "node:module";
const require = createRequire(import.meta.url);
const { ${names.map((name) => `${name}: $${name}`)} } = require("./index.cjs");
export { ${names.map((name) => `$${name} as ${name}`)} };
`,
  );
  const types = manifest.exports[folder === "." ? folder : `./${folder}`].types.default.replace(/d\.ts$/, "js");
  writeFileSync(
    join(outdir, folder, "index.d.cts"),
    `// @ts-ignore: the declarations are written as ES modules, but hold for this CommonJS module too.
export * from "${posix.relative(posix.join(outdir, folder), types)}";
`,
  );
}

rmSync(outdir, { recursive: true, force: true });
mkdirSync(outdir);
const graph = await importGraph();
const { output } = await buildChunks(graph, await partsPlugin(graph));
for (const { type, fileName } of output)
  if (type === "chunk") writeCodeCache(resolve(outdir, fileName), setFlagsFromString);
await build({ ...INPUT, input: "dist/host/code-cache.js", output: OUTPUT });
for (const folder of EXPORTED) await writeEntries(folder);
