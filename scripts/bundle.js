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
  // Unlike esbuild, Rolldown keeps names without a call at each closure, which would slow every eager operator.
  output: { dir: outdir, chunkFileNames: "bundled-[hash].js", hashCharacters: "base36", keepNames: true },
});
cpSync("dist/models", `${outdir}/models`, { recursive: true, filter: (path) => !path.endsWith(".d.ts") });
