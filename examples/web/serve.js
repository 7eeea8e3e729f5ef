// Builds the demo into a folder of static files, and serves that on this machine.
//
//   node examples/web/serve.js [--port 8080] [--out FOLDER]
//
// With --out it only builds. Any server of files can host the folder, but for threads it must send the headers ISOLATED.

import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { build } from "esbuild";
import { ISOLATED, serveFolders } from "./files.js";

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const { values } = parseArgs({ options: { port: { type: "string", default: "8080" }, out: { type: "string" } } });
const outdir = values.out ?? mkdtempSync(join(tmpdir(), "fulmen-demo-"));

await build({
  entryPoints: ["page.js", "page.css", "worker.js"].map(here),
  outdir,
  bundle: true,
  minify: true,
  splitting: true,
  format: "esm",
  define: { "process.env.HF_ENDPOINT": JSON.stringify(process.env.HF_ENDPOINT ?? "") },
});
cpSync(here("index.html"), join(outdir, "index.html"));
cpSync(here("../mixtral-small"), join(outdir, "mixtral-small"), { recursive: true });

if (!values.out) {
  process.on("exit", () => rmSync(outdir, { recursive: true }));
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit());
  console.log((await serveFolders({ "/": outdir }, ISOLATED, Number(values.port))).url);
}
