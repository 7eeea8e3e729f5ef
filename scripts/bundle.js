// Joins what tsc wrote into dist/node, since Node takes several times as long to import hundreds of files as one.
// The models stay as they are, so that explanations can name their lines.

import { cpSync, rmSync } from "node:fs";
import { build } from "rolldown";

const outdir = "dist/node";

rmSync(outdir, { recursive: true, force: true });
await build({
  input: ["dist/index.js", "dist/internal.js"],
  platform: "node",
  external: ["@dagrejs/dagre", "cli-progress", "unzipit"],
  output: {
    dir: outdir,
    chunkFileNames: "bundled-[hash].js",
    hashCharacters: "base36",
    // Unlike esbuild, Rolldown keeps names without a call at each closure, which would slow every eager operator.
    keepNames: true,
    // Most of an import is parsing, and one character beyond ASCII doubles the size of a file's text in memory.
    comments: false,
    charset: "ascii",
    // What every import needs is one file, with no bindings to link between its parts.
    codeSplitting: { groups: [{ name: "core", tags: ["$initial"], test: (id) => !/dist.(hub|internal)/.test(id) }] },
  },
});
cpSync("dist/models", `${outdir}/models`, { recursive: true, filter: (path) => !path.endsWith(".d.ts") });
